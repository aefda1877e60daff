//! One row through many trees of up to 64 leaves, without walking them.
//!
//! As in QuickScorer (Lucchese et al., 2015), a split that sends the row right rules out the leaves
//! on its left, and the row reaches the leftmost leaf that remains. All splits on one column are
//! folded into one mask for each bin and tree.

use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::vectorized;

use super::Lanes;
use crate::tree::Tree;

/// The trees whose masks are combined at a time.
const RUN: usize = 256;

/// The most masks. Past this size, and for few trees, walking is as fast.
const MOST_MASKS: usize = 1 << 20;
const LEAST_TREES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Masks {
    /// For each input: a run over the trees for each bin, and last for missing values.
    tables: Vec<Vec<u64>>,
    /// For each tree: its output, and its leaves' values from left to right.
    leaves: Vec<(usize, [f64; 64])>,
}

impl Masks {
    /// Compiles the trees that `lanes` was compiled from, if they suit it.
    pub(crate) fn compile(trees: &[Tree], lanes: &Lanes) -> Option<Self> {
        let (count, inputs) = (trees.len(), &lanes.inputs);
        let bins: usize = inputs.iter().map(|input| input.1.n_bins() + 1).sum();
        let small = |tree: &Tree| tree.n_leaves() <= 64 && tree.outputs().len() == 1;
        if count < LEAST_TREES || bins * count > MOST_MASKS || !trees.iter().all(small) {
            return None;
        }
        let mut tables: Vec<_> =
            inputs.iter().map(|input| vec![u64::MAX; (input.1.n_bins() + 1) * count]).collect();
        let mut leaves = Vec::with_capacity(count);
        for (at, tree) in trees.iter().enumerate() {
            let (mut sizes, mut firsts, mut values) = ([1; 127], [0; 127], [0.0; 64]);
            for index in tree.splits().rev() {
                sizes[index] = sizes[tree.nodes()[index].left as usize..][..2].iter().sum();
            }
            for (index, node) in tree.nodes().iter().enumerate() {
                let (left, first) = (node.left as usize, firsts[index]);
                if tree.is_leaf(index) {
                    values[first] = tree.leaf(index).first().map_or(0.0, |entry| entry.1);
                    continue;
                }
                (firsts[left], firsts[left + 1]) = (first, first + sizes[left]);
                let input = lanes.input_of(node)?;
                let (cuts, mask) = (&inputs[input].1, !(((1_u64 << sizes[left]) - 1) << first));
                let mut goes_right = |bin: usize| tables[input][bin * count + at] &= mask;
                if node.missing_right() {
                    goes_right(cuts.n_bins());
                }
                if node.is_categorical() {
                    let right = |bin: &usize| tree.goes_right(node, cuts.values[*bin]);
                    (0..cuts.n_bins()).filter(right).for_each(goes_right);
                } else {
                    (cuts.position(node.threshold()) + 1..cuts.n_bins())
                        .take(1)
                        .for_each(goes_right);
                }
            }
            leaves.push((tree.entries()[0].0 as usize, values));
        }
        // What lies above a threshold also lies above all lower ones.
        for (table, (_, cuts)) in
            tables.iter_mut().zip(inputs).filter(|pair| !pair.1.1.is_categorical())
        {
            for bin in 1..cuts.n_bins() {
                let (lower, own) = table[(bin - 1) * count..].split_at_mut(count);
                own.iter_mut().zip(lower).for_each(|(own, lower)| *own &= *lower);
            }
        }
        Some(Self { tables, leaves })
    }

    /// Adds the leaves that one row reaches to `scores`.
    pub(crate) fn add_row(&self, lanes: &Lanes, row: &[f64], scores: &mut [f64]) {
        let count = self.leaves.len();
        for trees in blocks(0..count, RUN) {
            let remaining = &mut [u64::MAX; RUN][..trees.len()];
            vectorized(
                #[inline(always)]
                || {
                    for ((column, cuts), table) in lanes.inputs.iter().zip(&self.tables) {
                        let masks = &table[cuts.bin(row[*column]) * count..][trees.clone()];
                        remaining.iter_mut().zip(masks).for_each(|(left, mask)| *left &= mask);
                    }
                },
            );
            let reached = self.leaves[trees].iter().zip(&*remaining);
            super::add_entries(
                reached.map(|((output, values), left)| {
                    (*output, values[left.trailing_zeros() as usize % 64])
                }),
                scores,
            );
        }
    }
}
