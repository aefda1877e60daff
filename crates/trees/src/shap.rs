//! Exact Shapley values of trees: TreeSHAP, of Lundberg, Erion and Lee (2018).
//!
//! A leaf's share of a column's value is an integral over `t` in `0..1` of the product, over the
//! other columns on its path, of `(1 − t) · zero + t · one`. Here `zero` is the share of the training
//! weight that follows the path's splits on that column, and `one` tells whether the row does. The
//! product is a polynomial, so Gauss–Legendre quadrature is exact, and it stays accurate on deep
//! trees, where unwinding the polynomial's coefficients does not.

use std::collections::BTreeSet;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Features, Result};
use wellfit_core_linalg::parallel::{self, Chunks};

use crate::Ensemble;
use crate::input::inspect;
use crate::tree::Tree;

/// The SHAP values of one output. `expected` plus the sum of a row of `values` is that row's raw
/// score.
#[derive(Clone, Debug, PartialEq)]
pub struct Shap {
    /// The raw score when no column is known.
    pub expected: f64,
    /// What each column adds, with a row for each sample.
    pub values: DMatrix<f64>,
}

/// The points and weights on `0..1` that integrate polynomials below degree `2 · count` exactly.
fn quadrature(count: usize) -> Vec<(f64, f64)> {
    let n = count as f64;
    let point = |index: usize| {
        let (mut x, mut slope) =
            ((std::f64::consts::PI * (index as f64 + 0.75) / (n + 0.5)).cos(), 1.0);
        for _ in 0..8 {
            let next = |(value, lower): (f64, f64), k: f64| {
                (((2.0 * k + 1.0) * x * value - k * lower) / (k + 1.0), value)
            };
            let (value, lower) = (0..count).map(|k| k as f64).fold((1.0, 0.0), next);
            slope = n * (x * value - lower) / (x * x - 1.0);
            x -= value / slope;
        }
        (0.5 * (1.0 - x), 1.0 / ((1.0 - x * x) * slope * slope))
    };
    (0..count).map(point).collect()
}

/// A column's `zero` and `one` on the current path.
type Fractions = (f64, f64);

enum Visit {
    /// A node, and its parent.
    Enter(usize, usize),
    /// A column, and its fractions before the split.
    Leave(usize, Fractions),
}

/// A tree with what explaining it needs.
struct Plan<'a> {
    tree: &'a Tree,
    /// The outputs that its leaves add to, sorted.
    outputs: Vec<u32>,
    points: Vec<(f64, f64)>,
}

/// The share of the training weight at `parent` that went to `child`.
fn share(tree: &Tree, parent: usize, child: usize) -> f64 {
    let left = tree.nodes()[parent].left as usize;
    let share = tree.weight(child) / (tree.weight(left) + tree.weight(left + 1));
    if share.is_nan() { 0.5 } else { share }
}

#[derive(Default)]
struct Buffers {
    visits: Vec<Visit>,
    fractions: Vec<Fractions>,
    /// For each node on the path: the product at each point, then each output's sum over the
    /// leaves below of their value times their product.
    frames: Vec<f64>,
}

impl<'a> Plan<'a> {
    fn new(tree: &'a Tree) -> Self {
        let columns: BTreeSet<usize> = tree.splits().map(|at| tree.nodes()[at].column()).collect();
        let points = quadrature(columns.len().min(tree.depth()).div_ceil(2).max(1));
        Self { tree, outputs: tree.outputs(), points }
    }

    /// Calls `add(output, column, amount)` with the parts of the row's values.
    fn explain(&self, row: &[f64], buffers: &mut Buffers, mut add: impl FnMut(usize, usize, f64)) {
        let (Self { tree, outputs, points }, Buffers { visits, fractions, frames }) =
            (self, buffers);
        let (m, size) = (points.len(), points.len() * (1 + outputs.len()));
        let factor = |(zero, one): Fractions, t: f64| (1.0 - t) * zero + t * one;
        let ratio = |above: f64, below: f64| if below > 1e-300 { above / below } else { 0.0 };
        let branch = |node: usize, visits: &mut Vec<Visit>| {
            let left = tree.nodes()[node].left as usize;
            visits.extend([Visit::Enter(left + 1, node), Visit::Enter(left, node)]);
        };
        if tree.is_leaf(0) {
            return;
        }
        fractions.resize(row.len(), (1.0, 1.0));
        frames.clear();
        frames.resize(m, 1.0);
        frames.resize(size, 0.0);
        branch(0, visits);
        while let Some(visit) = visits.pop() {
            let top = frames.len() - size;
            match visit {
                Visit::Enter(node, parent) => {
                    let split = &tree.nodes()[parent];
                    let (column, before) = (split.column(), fractions[split.column()]);
                    let taken =
                        split.left as usize + usize::from(tree.goes_right(split, row[column]));
                    let after =
                        (before.0 * share(tree, parent, node), before.1 * f64::from(taken == node));
                    fractions[column] = after;
                    frames.resize(top + 2 * size, 0.0);
                    let (above, (products, sums)) = {
                        let (above, own) = frames[top..].split_at_mut(size);
                        (above, own.split_at_mut(m))
                    };
                    for ((product, above), &(t, _)) in products.iter_mut().zip(&*above).zip(points)
                    {
                        *product = above * ratio(factor(after, t), factor(before, t));
                    }
                    visits.push(Visit::Leave(column, before));
                    if !tree.is_leaf(node) {
                        branch(node, visits);
                        continue;
                    }
                    for &(output, value) in tree.leaf(node) {
                        let sums =
                            &mut sums[m * outputs.partition_point(|&other| other < output)..];
                        sums.iter_mut()
                            .zip(&*products)
                            .for_each(|(sum, product)| *sum += value * product);
                    }
                }
                Visit::Leave(column, before) => {
                    let after = std::mem::replace(&mut fractions[column], before);
                    let (above, own) = frames[top - size..].split_at_mut(size);
                    let (terms, sums) = own.split_at_mut(m);
                    // This split's term replaces that of the last one above on the same column.
                    for (term, &(t, weight)) in terms.iter_mut().zip(points) {
                        let of = |fractions: Fractions| {
                            ratio(fractions.1 - fractions.0, factor(fractions, t))
                        };
                        *term = weight * (of(after) - of(before));
                    }
                    for (&output, sums) in outputs.iter().zip(sums.chunks_exact(m)) {
                        add(
                            output as usize,
                            column,
                            sums.iter().zip(&*terms).map(|(a, b)| a * b).sum(),
                        );
                    }
                    above[m..].iter_mut().zip(&*sums).for_each(|(above, sum)| *above += sum);
                    frames.truncate(top);
                }
            }
        }
    }
}

impl Ensemble {
    /// The exact SHAP values of each output: how much each column moves each row's raw score away
    /// from the expected one. Unknown columns follow the training weight down each split.
    ///
    /// A row takes `O(nodes · depth)` time for each output of a tree.
    pub fn shap<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<Shap>> {
        self.shap_of(x.features_like(self.inputs())?.dense()?.erase())
    }

    fn shap_of(&self, x: AnyView<'_>) -> Result<Vec<Shap>> {
        inspect(x, self.inputs())?;
        let (n, p, trees, divisor) = (x.n_rows(), x.n_cols(), self.trees(), self.divisor());
        wellfit_core::Limits::default().check_matrix::<f64>(
            "the SHAP values",
            n,
            p * self.n_outputs(),
        )?;
        let plans = parallel::map(trees.len(), 1 << 12, |at| Plan::new(&trees[at]));
        let mut values = vec![0.0; n * p * self.n_outputs()];
        let work = trees.iter().map(|tree| 32 * tree.n_nodes()).sum();
        Chunks::new(n, work).fill_columns(&mut values, |rows, columns| {
            let (mut buffers, mut row) = (Buffers::default(), vec![0.0; p]);
            for (at, index) in rows.enumerate() {
                row.iter_mut().enumerate().for_each(|(col, value)| *value = x.get(index, col));
                for plan in &plans {
                    plan.explain(&row, &mut buffers, |output, col, amount| {
                        columns[output * p + col][at] += amount
                    });
                }
            }
            true
        });
        let of_output = |(output, expected): (usize, f64)| Shap {
            expected: expected / divisor,
            values: DMatrix::from_column_slice(n, p, &values[output * n * p..][..n * p]) / divisor,
        };
        Ok(self.expected_sums().into_iter().enumerate().map(of_output).collect())
    }

    fn expected_sums(&self) -> Vec<f64> {
        let mut sums = self.base.clone();
        for tree in self.trees() {
            let mut shares = vec![1.0; tree.n_nodes()];
            for (index, node) in tree.nodes().iter().enumerate() {
                if tree.is_leaf(index) {
                    tree.leaf(index).iter().for_each(|&(output, value)| {
                        sums[output as usize] += shares[index] * value
                    });
                } else {
                    for child in [node.left as usize, node.left as usize + 1] {
                        shares[child] = shares[index] * share(tree, index, child);
                    }
                }
            }
        }
        sums
    }
}
