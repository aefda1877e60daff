//! Splitting one leaf: its rows, its children's histograms, and their best splits.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use wellfit_core::{Error, Result};

use super::bins::Binned;
use super::grow::Plan;
use super::owners::Owners;
use super::rows::Share;
use super::split::{Bounds, Found, Search};
use super::sums::{Bin, Block, Gradients};
use crate::tree::Split;

/// The simple operations from which one leaf's work is shared among threads.
pub(super) const SHARED_WORK: usize = 1 << 16;

/// Buffers that are used again and again.
#[derive(Default)]
pub(super) struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    fn take(&self) -> T {
        self.0.lock().ok().and_then(|mut unused| unused.pop()).unwrap_or_default()
    }

    pub(super) fn give(&self, item: T) {
        if let Ok(mut unused) = self.0.lock() {
            unused.push(item);
        }
    }
}

/// One thread's buffers. They stay with it, and so in its cache.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Buffers {
    work: Pool<(Vec<u32>, Block)>,
    histograms: Pool<Vec<Bin>>,
}

/// What the search of a node needs to know.
#[derive(Clone, Copy)]
struct Totals {
    sum: Bin,
    bounds: Bounds,
    depth: usize,
}

/// A leaf that has a split.
pub(super) struct Splittable<'r> {
    totals: Totals,
    found: Found,
    histogram: Vec<Bin>,
    shares: Vec<Share<'r>>,
}

impl Splittable<'_> {
    pub(super) fn gain(&self) -> f64 {
        self.found.gain
    }
}

pub(super) struct Leaf<'r> {
    pub(super) depth: usize,
    pub(super) weight: f64,
    pub(super) step: f64,
    /// Where its rows are, for each shard.
    pub(super) spans: Vec<[Range<usize>; 2]>,
    pub(super) next: Option<Splittable<'r>>,
}

/// Everything that is the same for all leaves of a tree.
pub(super) struct Expander<'a> {
    pub(super) binned: &'a Binned,
    pub(super) plan: &'a Plan,
    pub(super) gradients: &'a Gradients<'a>,
    /// The columns that this process searches.
    pub(super) columns: &'a [usize],
    pub(super) buffers: &'a [Buffers],
    pub(super) owners: &'a Owners<'a>,
    /// Why the processes could not exchange. No leaf gets a split after that.
    pub(super) failure: OnceLock<Error>,
}

impl Expander<'_> {
    fn own(&self) -> &Buffers {
        &self.buffers[rayon::current_thread_index().unwrap_or(0) % self.buffers.len()]
    }

    fn step(&self, totals: &Totals) -> f64 {
        self.plan.rules.step(self.gradients.values(totals.sum), totals.bounds).0
    }

    fn may_split(&self, totals: &Totals) -> bool {
        totals.depth < self.plan.max_depth
            && self.gradients.rows(totals.sum) / 2 >= self.plan.rules.min_leaf
    }

    /// Sums the rows that `pick` makes of each shard's item into a histogram, if one is `wanted`.
    fn pass<T: Send>(
        &self,
        items: &mut [T],
        work: usize,
        wanted: bool,
        pick: impl for<'t> Fn(&'t mut T, &mut Vec<u32>) -> &'t [u32] + Sync,
    ) -> Vec<Bin> {
        let sum = |items: &mut [T]| {
            let ((mut spare, mut block), mut histogram) = (self.own().work.take(), Vec::new());
            if wanted {
                histogram = self.own().histograms.take();
                self.binned.begin(&mut histogram);
            }
            for item in items {
                let rows = pick(item, &mut spare);
                if wanted {
                    block.add(self.binned, self.gradients, rows, &mut histogram);
                }
            }
            if wanted {
                self.binned.finish(&mut histogram);
            }
            self.own().work.give((spare, block));
            histogram
        };
        if items.len() == 1 || work < SHARED_WORK + 2 * self.binned.n_bins() {
            return sum(items);
        }
        let merge = |mut sums: Vec<Bin>, more: Vec<Bin>| {
            sums.iter_mut().zip(&more).for_each(|(sum, &bin)| *sum = *sum + bin);
            self.discard(more);
            sums
        };
        items.par_chunks_mut(1).map(sum).reduce_with(merge).unwrap_or_default()
    }

    fn exchanged<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.set(error)).ok()
    }

    fn discard(&self, histogram: Vec<Bin>) {
        // One thread may keep freeing what another takes, so a pool that is full lets go.
        let pool = &self.own().histograms;
        if !histogram.is_empty()
            && pool.0.lock().is_ok_and(|unused| {
                unused.len() <= self.plan.max_leaves.min(4096) / self.buffers.len() + 1
            })
        {
            pool.give(histogram);
        }
    }

    /// Takes back the buffer of a leaf that stays one.
    pub(super) fn abandon(&self, leaf: Splittable<'_>) {
        self.discard(leaf.histogram);
    }

    fn search(&self, totals: &Totals) -> Search<'_> {
        let Self { binned, gradients, plan, .. } = *self;
        Search { binned, gradients, rules: &plan.rules, total: totals.sum, bounds: totals.bounds }
    }

    /// The best split of each node, over all processes. An empty histogram is not searched.
    fn best<const N: usize>(&self, nodes: [(&Totals, &[Bin]); N]) -> [Option<Found>; N] {
        let own = nodes.map(|(totals, histogram)| {
            match !histogram.is_empty() && self.may_split(totals) {
                true => self.search(totals).contenders(histogram, self.columns),
                false => Vec::new(),
            }
        });
        let all = self.exchanged(self.owners.gather(own));
        std::array::from_fn(|at| self.search(nodes[at].0).choose(&all.as_ref()?[at]))
    }

    fn leaf<'r>(
        &self,
        totals: Totals,
        found: Option<Found>,
        histogram: Vec<Bin>,
        shares: Vec<Share<'r>>,
    ) -> Leaf<'r> {
        let spans = shares.iter().map(|share| share.each_ref().map(|run| run.span())).collect();
        let next = match found {
            Some(found) => Some(Splittable { totals, found, histogram, shares }),
            None => {
                self.discard(histogram);
                None
            }
        };
        let weight = self.gradients.values(totals.sum).1;
        Leaf { depth: totals.depth, weight, step: self.step(&totals), spans, next }
    }

    pub(super) fn root<'r>(&self, mut shares: Vec<Share<'r>>) -> Leaf<'r> {
        let work =
            shares.iter().map(|share| share[0].rows.len()).sum::<usize>() * self.binned.cuts.len();
        let mut histogram = self.pass(&mut shares, work, true, |share, _| share[0].rows);
        let sum = histogram
            .iter()
            .take(self.binned.starts[1])
            .fold(Bin::default(), |sum, &bin| sum + bin);
        let max_step = self.plan.rules.max_step;
        let sum = self.exchanged(self.owners.total(sum)).unwrap_or_default();
        let totals = Totals { sum, bounds: (-max_step, max_step), depth: 0 };
        self.exchanged(self.owners.sum(&mut histogram));
        let [found] = self.best([(&totals, &histogram)]);
        self.leaf(totals, found, histogram, shares)
    }

    /// Splits a leaf. Its children are searched only if the tree `goes_on`.
    pub(super) fn expand<'r>(&self, leaf: Splittable<'r>, goes_on: bool) -> (Split, [Leaf<'r>; 2]) {
        let (Splittable { totals, found, histogram: mut larger, shares }, binned) =
            (leaf, self.binned);
        let mut children = [found.left, totals.sum - found.left].map(|sum| Totals {
            sum,
            depth: totals.depth + 1,
            ..totals
        });
        let direction = self.plan.rules.directions[found.column];
        let steps = children.each_ref().map(|child| self.step(child));
        if direction != 0.0 {
            let (middle, lower) = (steps[0].midpoint(steps[1]), usize::from(direction < 0.0));
            (children[lower].bounds.1, children[1 - lower].bounds.0) = (middle, middle);
        }
        let split = found.split(binned);
        let missing_right =
            split.missing_side(children.map(|child| self.gradients.values(child.sum).1));
        let (codes, right) =
            binned.sides(found.column, found.goes_right(binned, &split, missing_right));

        let counts = children.map(|child| self.gradients.rows(child.sum));
        let small = usize::from(counts[1] < counts[0]);
        let wanted = goes_on && children.iter().any(|child| self.may_split(child));
        let work = 2 * (counts[0] + counts[1]) + counts[small] * binned.cuts.len();
        let mut sides: Vec<[Share<'r>; 2]> =
            shares.into_iter().map(|share| [share, Share::default()]).collect();
        let mut smaller = self.pass(&mut sides, work, wanted, |sides, spare| {
            sides[1] = sides[0].each_mut().map(|run| run.split_off(codes, &right, spare));
            sides[small][0].rows
        });
        if wanted {
            self.exchanged(self.owners.sum(&mut smaller));
            let own = self.owners.own_bins();
            let pairs = larger[own.clone()].iter_mut().zip(&smaller[own]);
            pairs.for_each(|(sum, &bin)| *sum = *sum - bin);
        } else {
            self.discard(std::mem::take(&mut larger));
        }
        let (on_left, on_right) = sides.into_iter().map(|[left, right]| (left, right)).unzip();
        let (left, right) = if small == 0 { (smaller, larger) } else { (larger, smaller) };
        let found = self.best([(&children[0], &left), (&children[1], &right)]);
        let left = self.leaf(children[0], found[0], left, on_left);
        (split, [left, self.leaf(children[1], found[1], right, on_right)])
    }
}
