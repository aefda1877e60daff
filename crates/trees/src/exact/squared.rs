//! Squared error. On targets of 0 and 1 it is half the Gini impurity, so it serves for that too.

use fearless_simd::{Simd, f64x2, prelude::*};

use super::criterion::{Bar, Criterion, LEAST_SHARE, Summary};
use crate::tree::Entry;

/// Weight, and weighted deviation from the node's mean.
type Sums = [f64; 2];

#[derive(Default)]
pub(super) struct Bins {
    slots: Vec<Sums>,
    /// The rows of each slot; empty if a leaf needs only one.
    counts: Vec<u32>,
    /// A sweep's running sums, apart so that they load as vectors.
    running: [Vec<f64>; 2],
}

impl Bins {
    /// How many of `slots` it takes to fill a leaf.
    #[inline(always)]
    fn filling(&self, min_leaf: usize, mut slots: impl Iterator<Item = usize>) -> Option<usize> {
        let mut rows = 0;
        let last = slots.position(|slot| {
            rows += self
                .counts
                .get(slot)
                .map_or(usize::from(self.slots[slot][0] > 0.0), |&n| n as usize);
            rows >= min_leaf
        });
        Some(last? + 1)
    }
}

pub(super) struct Squared<'a> {
    targets: &'a [f64],
    two_classes: bool,
    min_leaf: usize,
    rows: Vec<Sums>,
    weight: f64,
}

impl<'a> Squared<'a> {
    pub(super) fn new(targets: &'a [f64], two_classes: bool, min_leaf: usize) -> Self {
        Self { targets, two_classes, min_leaf, rows: Vec::new(), weight: 0.0 }
    }
}

impl Criterion for Squared<'_> {
    type Bins = Bins;

    #[inline(always)]
    fn load(&mut self, rows: &[u32], weights: &[f64]) -> Summary {
        if self.rows.len() < rows.len() {
            self.rows.resize(rows.len(), [0.0; 2]);
        }
        // Measuring from one of the targets keeps a large offset out of the sums.
        let (origin, items) = (self.targets[rows[0] as usize], &mut self.rows[..rows.len()]);
        let (mut weight, mut sum, mut impurity) = (0.0, 0.0, 0.0);
        for (item, &row) in items.iter_mut().zip(rows) {
            let (own, target) = (weights[row as usize], self.targets[row as usize] - origin);
            (weight, sum, *item) = (weight + own, sum + own * target, [own, target]);
        }
        let mean = sum / weight;
        for item in items {
            let deviation = item[1] - mean;
            item[1] = item[0] * deviation;
            impurity += item[1] * deviation;
        }
        self.weight = weight;
        Summary { weight, impurity }
    }

    #[inline(always)]
    fn fill(&self, bins: &mut Bins, slots: &[u32], count: usize) {
        bins.slots.clear();
        bins.slots.resize(count, [0.0; 2]);
        let sums = bins.slots.as_mut_slice();
        for (&slot, &row) in slots.iter().zip(&self.rows) {
            let sum = &mut sums[slot as usize];
            *sum = [sum[0] + row[0], sum[1] + row[1]];
        }
        bins.counts.clear();
        if self.min_leaf > 1 {
            bins.counts.resize(count, 0);
            let counts = bins.counts.as_mut_slice();
            slots.iter().for_each(|&slot| counts[slot as usize] += 1);
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        bins: &mut Bins,
        (count, order): (usize, impl Fn(usize) -> usize),
        bar: &mut Bar,
    ) -> Option<usize> {
        let (lanes, all) = (S::f64s::LEN, (0..count).map(&order));
        let first = bins.filling(self.min_leaf, all.clone())? - 1;
        let end = count - bins.filling(self.min_leaf, all.rev())?;
        let len = end.checked_sub(first)?;
        let Bins { slots, running: [weights, sums], .. } = bins;
        if weights.len() < len + lanes {
            weights.resize(len + lanes, 0.0);
            sums.resize(len + lanes, 0.0);
        }
        let slots = slots.as_slice();
        let of = |at: usize| f64x2::from_slice(simd, &slots[order(at)]);
        let mut left = (0..first).fold(f64x2::splat(simd, 0.0), |sum, at| sum + of(at));
        for ((weight, sum), at) in weights[..len].iter_mut().zip(&mut sums[..len]).zip(first..) {
            left += of(at);
            (*weight, *sum) = (left[0], left[1]);
        }
        S::f64s::splat(simd, f64::NAN).store_slice(&mut sums[len..len + lanes]);

        // Gains take the place of the sums.
        let (total, gains) = (self.weight, &mut sums[..len.next_multiple_of(lanes)]);
        let never = S::f64s::splat(simd, f64::NEG_INFINITY);
        let mut tops = never;
        for (out, weight) in gains.chunks_exact_mut(lanes).zip(weights.chunks_exact(lanes)) {
            let (sum, weight) = (S::f64s::from_slice(simd, out), S::f64s::from_slice(simd, weight));
            let right = (S::f64s::splat(simd, total) - weight).max(LEAST_SHARE * total);
            let gain = sum * sum * total / (weight * right);
            let gain = gain.simd_ge(0.0).select(gain, never);
            gain.store_slice(out);
            tops = tops.max(gain);
        }
        let top = tops.reduce_max();
        bar.cleared_by(top)
            .then(|| first + gains.iter().take_while(|&&gain| gain < top - bar.margin).count())
    }

    fn key(&self, bins: &Bins, slot: usize, _: usize) -> Option<f64> {
        let [weight, sum] = bins.slots[slot];
        (weight > 0.0).then(|| sum / weight)
    }

    fn leaf(&mut self, rows: &[u32], weights: &[f64], entries: &mut Vec<Entry>) {
        let (origin, mut weight, mut sum) = (self.targets[rows[0] as usize], 0.0, 0.0);
        for &row in rows {
            weight += weights[row as usize];
            sum += weights[row as usize] * (self.targets[row as usize] - origin);
        }
        let mean = origin + sum / weight;
        if self.two_classes {
            entries.extend([(0, 1.0 - mean), (1, mean)].into_iter().filter(|entry| entry.1 > 0.0));
        } else {
            entries.push((0, mean));
        }
    }
}
