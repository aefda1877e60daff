//! Squared error. On targets of 0 and 1 it is half the Gini impurity, so it serves for that too.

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

pub(super) struct Squared<'a> {
    targets: &'a [f64],
    two_classes: bool,
    rows: Vec<Sums>,
    weight: f64,
}

impl<'a> Squared<'a> {
    pub(super) fn new(targets: &'a [f64], two_classes: bool) -> Self {
        Self { targets, two_classes, rows: Vec::new(), weight: 0.0 }
    }
}

impl Criterion for Squared<'_> {
    type Bins = Vec<Sums>;

    #[inline(always)]
    fn load(&mut self, rows: &[u32], weights: &[f64]) -> Summary {
        if self.rows.len() < rows.len() {
            self.rows.resize(rows.len(), Sums::default());
        }
        // Measuring from one of the targets keeps a large offset out of the sums.
        let (origin, items) = (self.targets[rows[0] as usize], &mut self.rows[..rows.len()]);
        let (mut weight, mut sum, mut impurity) = (0.0, 0.0, 0.0);
        for (item, &row) in items.iter_mut().zip(rows) {
            let (own, target) = (weights[row as usize], self.targets[row as usize] - origin);
            (weight, sum, *item) =
                (weight + own, sum + own * target, Sums([own, target, 1.0, 0.0]));
        }
        let mean = sum / weight;
        for Sums(item) in items {
            let deviation = item[1] - mean;
            item[1] = item[0] * deviation;
            impurity += item[1] * deviation;
        }
        self.weight = weight;
        Summary { weight, impurity }
    }

    #[inline(always)]
    fn fill(&self, bins: &mut Vec<Sums>, slots: &[u32], count: usize) {
        bins.clear();
        bins.resize(count, Sums::default());
        let bins = bins.as_mut_slice();
        for (&slot, &row) in slots.iter().zip(&self.rows) {
            bins[slot as usize].add(row);
        }
    }

    #[inline(always)]
    fn sweep(
        &self,
        bins: &mut Vec<Sums>,
        order: impl Iterator<Item = usize>,
        bar: &mut Bar,
    ) -> Option<usize> {
        let (mut left, mut found, mut best) = (Sums::default(), usize::MAX, bar.gain);
        let (total, fewest, most, bins) =
            (self.weight, bar.rows.0 as f64, bar.rows.1 as f64, bins.as_slice());
        for (position, slot) in order.enumerate() {
            left.add(bins[slot]);
            let [weight, sum, rows, _] = left.0;
            let right = if total - weight > LEAST_SHARE * total {
                total - weight
            } else {
                LEAST_SHARE * total
            };
            let gain = sum * sum * total / (weight * right);
            let cleared = (gain > best) & (rows >= fewest) & (rows <= most);
            found = std::hint::select_unpredictable(cleared, position, found);
            best = f64::from_bits(std::hint::select_unpredictable(
                cleared,
                (gain + bar.margin).to_bits(),
                best.to_bits(),
            ));
        }
        bar.gain = best;
        (found != usize::MAX).then_some(found)
    }

    fn key(&self, bins: &Vec<Sums>, slot: usize, _: usize) -> Option<f64> {
        let [weight, sum, rows, _] = bins[slot].0;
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
