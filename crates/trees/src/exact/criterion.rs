//! What the search for a split needs of a measure of impurity.

use fearless_simd::Simd;

use crate::tree::Entry;

/// The least share of a node's weight that a side is taken to have, against rounding.
pub(super) const LEAST_SHARE: f64 = 1e-15;

/// A node's total weight, and its impurity times that weight; exactly 0 if it is pure.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Summary {
    pub(super) weight: f64,
    pub(super) impurity: f64,
}

/// What a cut must beat.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bar {
    /// The best gain so far plus `margin`.
    pub(super) gain: f64,
    /// Gains this close are a tie, which the earlier cut wins however the sums were rounded.
    pub(super) margin: f64,
    /// The fewest and the most rows on the left.
    pub(super) rows: (usize, usize),
}

impl Bar {
    /// Raises the bar if `gain` clears it.
    #[inline(always)]
    pub(super) fn cleared_by(&mut self, gain: f64) -> bool {
        let cleared = gain > self.gain;
        self.gain = if cleared { gain + self.margin } else { self.gain };
        cleared
    }
}

pub(super) trait Criterion: Sync {
    /// The sums of each slot.
    type Bins: Default + Send + 'static;

    /// Takes up a node. The other methods, but for `leaf`, are about its rows.
    fn load(&mut self, rows: &[u32], weights: &[f64]) -> Summary;

    /// Sums the rows into `count` slots.
    fn fill(&self, bins: &mut Self::Bins, slots: &[u32], count: usize);

    /// Moves slots to the left, given the number that hold all rows and the slot at each position.
    /// Returns the position of the last slot on the left of the best cut, if that cleared the bar.
    fn sweep<S: Simd>(
        &self,
        simd: S,
        bins: &mut Self::Bins,
        slots: (usize, impl Fn(usize) -> usize),
        bar: &mut Bar,
    ) -> Option<usize>;

    /// The number of ways to order categories that are worth a sweep.
    fn orderings(&self) -> usize {
        1
    }

    /// What to sort a slot by in one of those, unless it is empty.
    fn key(&self, bins: &Self::Bins, slot: usize, ordering: usize) -> Option<f64>;

    /// Appends what a leaf of these rows predicts.
    fn leaf(&mut self, rows: &[u32], weights: &[f64], entries: &mut Vec<Entry>);
}
