//! Squared error. On targets of 0 and 1 it is half the Gini impurity, so it serves for that too.

use fearless_simd::{Simd, f64x8, prelude::*};

use super::criterion::{Bar, Criterion, LEAST_SHARE, Summary};
use crate::tree::Entry;

/// Weight, weighted deviation from the node's mean, rows, and a spare lane.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Sums([f64; 4]);

impl Sums {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|lane| self.0[lane] + other.0[lane]);
    }
}

const LANES: usize = 8;

#[derive(Default)]
pub(super) struct Bins {
    slots: Vec<Sums>,
    /// A sweep's running sums, apart so that they load as vectors.
    running: [Vec<f64>; 3],
}

pub(super) struct Squared<'a> {
    targets: &'a [f64],
    two_classes: bool,
    /// Not aligned: allocators reuse aligned blocks badly, and AdaBoost asks for one in each round.
    rows: Vec<[f64; 4]>,
    weight: f64,
}

impl<'a> Squared<'a> {
    pub(super) fn new(targets: &'a [f64], two_classes: bool) -> Self {
        Self { targets, two_classes, rows: Vec::new(), weight: 0.0 }
    }
}

impl Criterion for Squared<'_> {
    type Bins = Bins;

    #[inline(always)]
    fn load(&mut self, rows: &[u32], weights: &[f64]) -> Summary {
        if self.rows.len() < rows.len() {
            self.rows.resize(rows.len(), [0.0; 4]);
        }
        // Measuring from one of the targets keeps a large offset out of the sums.
        let (origin, items) = (self.targets[rows[0] as usize], &mut self.rows[..rows.len()]);
        let (mut weight, mut sum, mut impurity) = (0.0, 0.0, 0.0);
        for (item, &row) in items.iter_mut().zip(rows) {
            let (own, target) = (weights[row as usize], self.targets[row as usize] - origin);
            (weight, sum, *item) = (weight + own, sum + own * target, [own, target, 1.0, 0.0]);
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
        bins.slots.resize(count, Sums::default());
        let sums = bins.slots.as_mut_slice();
        for (&slot, &row) in slots.iter().zip(&self.rows) {
            sums[slot as usize].add(Sums(row));
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        bins: &mut Bins,
        order: impl Iterator<Item = usize>,
        bar: &mut Bar,
    ) -> Option<usize> {
        let Bins { slots, running } = bins;
        if running[0].len() < slots.len() + LANES {
            running.iter_mut().for_each(|run| run.resize(slots.len() + LANES, 0.0));
        }
        let ([weights, sums, counts], slots) = (running, slots.as_slice());
        let (mut left, mut len) = (Sums::default(), 0);
        for (slot, ((weight, sum), count)) in
            order.zip(weights.iter_mut().zip(sums.iter_mut()).zip(counts.iter_mut()))
        {
            left.add(slots[slot]);
            (*weight, *sum, *count, len) = (left.0[0], left.0[1], left.0[2], len + 1);
        }
        counts[len..len + LANES].fill(0.0);

        // Gains take the place of the sums.
        let (total, fewest, most) = (self.weight, bar.rows.0 as f64, bar.rows.1 as f64);
        let (gains, never) =
            (&mut sums[..len.next_multiple_of(LANES)], f64x8::splat(simd, f64::NEG_INFINITY));
        let mut tops = never;
        for (out, (weight, rows)) in gains
            .chunks_exact_mut(LANES)
            .zip(weights.chunks_exact(LANES).zip(counts.chunks_exact(LANES)))
        {
            let (sum, weight, rows) = (
                f64x8::from_slice(simd, out),
                f64x8::from_slice(simd, weight),
                f64x8::from_slice(simd, rows),
            );
            let right = (f64x8::splat(simd, total) - weight).max(LEAST_SHARE * total);
            let gain = sum * sum * total / (weight * right);
            let gain =
                (rows.simd_ge(fewest) & rows.simd_le(most) & gain.simd_ge(0.0)).select(gain, never);
            gain.store_slice(out);
            tops = tops.max(gain);
        }
        let top = tops.reduce_max();
        bar.cleared_by(top)
            .then(|| gains.iter().take_while(|&&gain| gain < top - bar.margin).count())
    }

    fn key(&self, bins: &Bins, slot: usize, _: usize) -> Option<f64> {
        let [weight, sum, rows, _] = bins.slots[slot].0;
        (rows > 0.0).then(|| sum / weight)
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
