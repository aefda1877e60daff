//! Growing one tree, without recursion.

use std::collections::BinaryHeap;
use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_core::{Context, Result};
use wellfit_core_linalg::parallel::sum_by;

use super::absolute::Absolute;
use super::classes::Classes;
use super::criterion::{Bar, Criterion, Summary};
use super::prune::{PruningPath, weakest_links};
use super::ranks::{Column, Ranks};
use super::search::Search;
use super::squared::Squared;
use crate::frontier::Keyed;
use crate::input::{Truth, unit_near, weighted_rows};
use crate::tree::{Split, Tree};

/// The share of a node's impurity within which gains are tied.
const TIE: f64 = 1e-11;

/// The values in a node from which several threads search it, and the most such searches.
const SHARED_VALUES: usize = 1 << 13;
const SEARCHES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Impurity {
    Gini,
    Entropy,
    Squared,
    Absolute,
}

/// The checked settings of a tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) impurity: Impurity,
    pub(crate) max_depth: usize,
    pub(crate) min_leaf: usize,
    pub(crate) max_leaves: Option<usize>,
    pub(crate) max_features: usize,
    pub(crate) random_cuts: bool,
    pub(crate) alpha: f64,
    /// Whether no other tree grows beside it, so that it should use the threads and report.
    pub(crate) alone: bool,
}

/// Grows trees of one shape on one sample.
pub(crate) struct Grower<'a> {
    ranks: &'a Ranks,
    truth: Truth<'a>,
    shape: Shape,
    context: Context<'a>,
    /// The targets as numbers in units of `unit`, whose squares are in range.
    numbers: Vec<f64>,
    unit: f64,
}

impl<'a> Grower<'a> {
    pub(crate) fn new(
        ranks: &'a Ranks,
        truth: Truth<'a>,
        shape: Shape,
        context: Context<'a>,
    ) -> Self {
        let (numbers, unit) = match truth {
            Truth::Numbers(targets) => {
                let unit =
                    unit_near(targets.iter().fold(0.0, |most, target| target.abs().max(most)));
                (targets.iter().map(|target| target / unit).collect(), unit)
            }
            Truth::Classes(codes, 2) => (codes.iter().map(|&code| code.into()).collect(), 1.0),
            Truth::Classes(..) => (Vec::new(), 1.0),
        };
        Self { ranks, truth, shape, context, numbers, unit }
    }

    /// A tree on the rows whose weight is above 0, and the pruning path if it is wanted.
    pub(crate) fn grow(
        &self,
        mut weights: Vec<f64>,
        random: Generator,
        path: Option<&mut PruningPath>,
    ) -> Result<Tree> {
        let weight_unit = unit_near(sum_by(weights.len(), |row| weights[row]));
        let scale = weight_unit.recip();
        weights.iter_mut().for_each(|weight| *weight *= scale);
        let (job, min_leaf) = ((&weights[..], weight_unit, random, path), self.shape.min_leaf);
        match (self.shape.impurity, self.truth) {
            (Impurity::Gini, Truth::Classes(_, 2)) => {
                self.run(Squared::new(&self.numbers, true, min_leaf), 2.0, job)
            }
            (Impurity::Gini, Truth::Classes(codes, count)) => {
                self.run(Classes::<false>::new(codes, count), 1.0, job)
            }
            (_, Truth::Classes(codes, count)) => {
                self.run(Classes::<true>::new(codes, count), 1.0, job)
            }
            (Impurity::Absolute, _) => self.run(Absolute::new(&self.numbers), self.unit, job),
            _ => self.run(Squared::new(&self.numbers, false, min_leaf), self.unit * self.unit, job),
        }
    }

    fn run<C: Criterion>(
        &self,
        criterion: C,
        impurity_unit: f64,
        (weights, weight_unit, random, path): (&[f64], f64, Generator, Option<&mut PruningPath>),
    ) -> Result<Tree> {
        let rows = weighted_rows(Some(weights), weights.len());
        let (n, p, shape) = (rows.len(), self.ranks.columns.len(), self.shape);

        let shared =
            shape.alone && shape.max_features == p && !shape.random_cuts && n * p >= SHARED_VALUES;

        let searches = (0..if shared { searches_for(p) } else { 1 })
            .map(|_| self.ranks.lend_search())
            .collect();
        let mut state = State {
            columns: &self.ranks.columns,
            shape,
            criterion,
            weights,
            rows,
            random,
            searches,
            order: (0..p).collect(),
        };

        let (weight, found) = state.evaluate(0..n, 0);
        let (mut tree, mut spans) = (Tree::new(weight * weight_unit), Vec::new());
        spans.push(0..n);
        let mut frontier = match shape.max_leaves {
            Some(_) => Frontier::Best(BinaryHeap::new()),
            None => Frontier::Latest(Vec::new()),
        };
        frontier.push(0, 0, found);
        let mut unreported = 0;
        while shape.max_leaves.is_none_or(|most| tree.n_leaves() < most)
            && let Some((node, depth, (middle, mut split))) = frontier.pop()
        {
            let span = spans[node].clone();
            let sides = [span.start..span.start + middle, span.start + middle..span.end];
            let (left_weight, on_left) = state.evaluate(sides[0].clone(), depth + 1);
            let (right_weight, on_right) = state.evaluate(sides[1].clone(), depth + 1);
            split.gain = (split.gain * weight_unit * impurity_unit).min(f64::MAX);
            let left =
                tree.split(node, &split, [left_weight * weight_unit, right_weight * weight_unit]);
            spans.extend(sides);
            frontier.push(left, depth + 1, on_left);
            frontier.push(left + 1, depth + 1, on_right);
            unreported += span.len() * p;
            if shape.alone && unreported > 1 << 22 {
                unreported = 0;
                self.context.report("decision tree", tree.n_leaves(), n, None)?;
            }
        }

        state.searches.drain(..).for_each(|search| self.ranks.take_back(search));

        if shape.alpha > 0.0 || path.is_some() {
            let root = state.criterion.load(&state.rows, weights);
            let (alphas, whole) = weakest_links(&tree, root.impurity / root.weight * impurity_unit);
            path.into_iter().for_each(|path| *path = whole.clone());
            let former;
            (tree, former) = tree.pruned(|node| alphas[node] > shape.alpha);
            spans = former.into_iter().map(|node| spans[node].clone()).collect();
        }
        let mut entries = Vec::new();
        for (node, span) in spans.into_iter().enumerate() {
            if tree.is_leaf(node) {
                entries.clear();
                state.criterion.leaf(&state.rows[span], weights, &mut entries);
                entries.iter_mut().for_each(|entry| entry.1 *= self.unit);
                tree.set_leaf(node, &entries);
            }
        }
        tree.shrink_to_fit();
        Ok(tree)
    }
}

/// A node, its depth, its rows on the left and its split.
type Waiting = (usize, usize, (usize, Split));

enum Frontier {
    Best(BinaryHeap<Keyed<Waiting>>),
    /// Without a limit on leaves any order will do, and this one keeps rows in the cache.
    Latest(Vec<Waiting>),
}

impl Frontier {
    #[inline(always)]
    fn push(&mut self, node: usize, depth: usize, found: Option<(usize, Split)>) {
        let Some(found) = found else { return };
        match self {
            Self::Best(heap) => {
                heap.push(Keyed { level: 0, gain: found.1.gain, node, item: (node, depth, found) })
            }
            Self::Latest(stack) => stack.push((node, depth, found)),
        }
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Waiting> {
        match self {
            Self::Best(heap) => heap.pop().map(|keyed| keyed.item),
            Self::Latest(stack) => stack.pop(),
        }
    }
}

struct State<'a, C: Criterion> {
    columns: &'a [Column],
    shape: Shape,
    criterion: C,
    weights: &'a [f64],
    /// Each node's rows are a span of these.
    rows: Vec<u32>,
    random: Generator,
    searches: Vec<Search<C::Bins>>,
    /// The columns, in the order of the last draw.
    order: Vec<usize>,
}

impl<C: Criterion> State<'_, C> {
    /// A node's weight. If it can be split, also its rows on the left, now first, and the split.
    fn evaluate(&mut self, span: Range<usize>, depth: usize) -> (f64, Option<(usize, Split)>) {
        let Self { columns, shape, criterion, weights, random, searches, order, .. } = self;
        let (rows, n, p) = (&mut self.rows[span.clone()], span.len(), columns.len());
        if depth >= shape.max_depth || n / 2 < shape.min_leaf {
            return (rows.iter().map(|&row| weights[row as usize]).sum(), None);
        }
        dispatch!(Level::new(), simd => {
                let Summary { weight, impurity } = criterion.load(rows, weights);
                if impurity <= 0.0 {
                    return (weight, None);
                }
                // A cut without gain is still taken: the next one may need it, as for exclusive or.
                let bar = Bar {
                    gain: -impurity,
                    margin: TIE * impurity,
                    rows: (shape.min_leaf, n - shape.min_leaf),
                };
                if searches.len() > 1 && n * p >= SHARED_VALUES {
                    let best = search_shared(searches, criterion, columns, rows, bar);
                    return (weight, searches[best].divide(columns, rows));
                }
                let search = &mut searches[0];
                search.begin(bar);
                for tried in 0..p {
                    if tried >= shape.max_features && search.found() {
                        break;
                    }
                    if shape.max_features < p || !shape.alone {
                        order.swap(tried, random.random_range(tried as u32..p as u32) as usize);
                    }
                    let column = (order[tried], &columns[order[tried]]);
                    search.try_column(simd, criterion,
                        column,
                        rows,
                        shape.random_cuts.then_some(&mut *random),
                    );
                }
                (weight, search.divide(columns, rows))
        })
    }
}

/// The searches that share `p` columns: an even number, unless there is one column.
fn searches_for(p: usize) -> usize {
    SEARCHES.min(p) & !1 | usize::from(p == 1)
}

/// Gives each search a run of the columns, and returns the one that found the best cut.
fn search_shared<C: Criterion>(
    searches: &mut [Search<C::Bins>],
    criterion: &C,
    columns: &[Column],
    rows: &[u32],
    bar: Bar,
) -> usize {
    let (count, p) = (searches.len(), columns.len());
    searches.par_iter_mut().enumerate().for_each(|(at, search)| {
        search.begin(bar);
        dispatch!(Level::new(), simd => {
                for column in
                    columns.iter().enumerate().take((at + 1) * p / count).skip(at * p / count)
                {
                    search.try_column(simd, criterion, column, rows, None);
                }
        });
    });
    let beats =
        |at: usize, best: usize| searches[at].bar.gain - bar.margin > searches[best].bar.gain;
    (1..count).fold(0, |best, at| if beats(at, best) { at } else { best })
}
