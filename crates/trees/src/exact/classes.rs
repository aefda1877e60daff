//! Gini impurity and entropy of any number of classes.

use fearless_simd::Simd;

use super::criterion::{Bar, Criterion, LEAST_SHARE, Summary};
use super::slots::Members;
use crate::tree::Entry;

const LANES: usize = 4;

/// The most classes by whose share categories are ordered.
const ORDERINGS: usize = 8;

const ABSENT: u32 = u32::MAX;

/// A node renumbers the classes that it has, so that deep nodes pay for few.
pub(super) struct Classes<'a, const ENTROPY: bool> {
    codes: &'a [u32],
    local: Vec<u32>,
    present: Vec<u32>,
    /// The weight of each class that is present, padded to whole vectors.
    totals: Vec<f64>,
    /// Each row's local class and weight.
    rows: Vec<(u32, f64)>,
    weight: f64,
    terms: f64,
}

/// Either a table of slots by classes or, if that would be mostly empty, lists of rows.
#[derive(Default)]
pub(super) struct Bins {
    tabled: bool,
    table: Vec<f64>,
    counts: Vec<u32>,
    members: Members,
    left: Vec<f64>,
}

impl<'a, const ENTROPY: bool> Classes<'a, ENTROPY> {
    pub(super) fn new(codes: &'a [u32], count: usize) -> Self {
        let (present, totals, rows) = Default::default();
        Self { codes, local: vec![ABSENT; count], present, totals, rows, weight: 0.0, terms: 0.0 }
    }

    /// What a class of this weight adds to the sum that `impurity` takes.
    #[inline(always)]
    fn term(weight: f64) -> f64 {
        match ENTROPY {
            true if weight > 0.0 => weight * weight.log2(),
            true => 0.0,
            false => weight * weight,
        }
    }

    /// The impurity times the weight. Rounding in `terms` must not make a tiny side look negative.
    #[inline(always)]
    fn impurity(weight: f64, terms: f64) -> f64 {
        let impurity = if ENTROPY { Self::term(weight) - terms } else { weight - terms / weight };
        if impurity > 0.0 { impurity } else { 0.0 }
    }
}

impl<const ENTROPY: bool> Criterion for Classes<'_, ENTROPY> {
    type Bins = Bins;

    #[inline(always)]
    fn load(&mut self, rows: &[u32], weights: &[f64]) -> Summary {
        self.present.drain(..).for_each(|class| self.local[class as usize] = ABSENT);
        self.totals.clear();
        self.rows.resize(rows.len(), (0, 0.0));
        for (item, &row) in self.rows.iter_mut().zip(rows) {
            let (class, weight) = (self.codes[row as usize], weights[row as usize]);
            let local = &mut self.local[class as usize];
            if *local == ABSENT {
                *local = self.present.len() as u32;
                self.present.push(class);
                self.totals.push(0.0);
            }
            self.totals[*local as usize] += weight;
            *item = (*local, weight);
        }
        self.weight = self.totals.iter().sum();
        self.terms = self.totals.iter().map(|&total| Self::term(total)).sum();
        self.totals.resize(self.present.len().next_multiple_of(LANES), 0.0);
        let impurity =
            if self.present.len() > 1 { Self::impurity(self.weight, self.terms) } else { 0.0 };
        Summary { weight: self.weight, impurity }
    }

    #[inline(always)]
    fn fill(&self, bins: &mut Bins, slots: &[u32], count: usize) {
        let width = self.totals.len();
        bins.tabled = count * width <= if ENTROPY { 1 } else { 8 } * slots.len();
        if !bins.tabled {
            return bins.members.fill(slots, count);
        }
        bins.table.clear();
        bins.table.resize(count * width, 0.0);
        bins.counts.clear();
        bins.counts.resize(count, 0);
        let (table, counts) = (bins.table.as_mut_slice(), bins.counts.as_mut_slice());
        for (&slot, &(class, weight)) in slots.iter().zip(&self.rows) {
            table[slot as usize * width + class as usize] += weight;
            counts[slot as usize] += 1;
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        _: S,
        bins: &mut Bins,
        order: impl Iterator<Item = usize>,
        bar: &mut Bar,
    ) -> Option<usize> {
        let (width, whole) = (self.totals.len(), Self::impurity(self.weight, self.terms));
        bins.left.clear();
        bins.left.resize(width, 0.0);
        let (mut rows, mut weight, mut terms, mut found) = (0, 0.0, [0.0, self.terms], None);
        for (position, slot) in order.enumerate() {
            if bins.tabled {
                let mut sums = [[0.0; LANES]; 3];
                let moved = bins.table[slot * width..][..width].as_chunks::<LANES>().0;
                let sides = bins
                    .left
                    .as_chunks_mut::<LANES>()
                    .0
                    .iter_mut()
                    .zip(self.totals.as_chunks::<LANES>().0);
                for ((left, total), moved) in sides.zip(moved) {
                    *left = std::array::from_fn(|lane| left[lane] + moved[lane]);
                    for lane in 0..LANES {
                        sums[0][lane] += left[lane];
                        sums[1][lane] += Self::term(left[lane]);
                        sums[2][lane] += Self::term(total[lane] - left[lane]);
                    }
                }
                let sum = |lanes: [f64; LANES]| (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
                (weight, terms) = (sum(sums[0]), [sum(sums[1]), sum(sums[2])]);
                rows += bins.counts[slot] as usize;
            } else {
                for (class, own) in bins.members.of(slot).map(|row| self.rows[row]) {
                    let (left, total) =
                        (&mut bins.left[class as usize], self.totals[class as usize]);
                    terms[0] += Self::term(*left + own) - Self::term(*left);
                    terms[1] += Self::term(total - *left - own) - Self::term(total - *left);
                    (*left, weight, rows) = (*left + own, weight + own, rows + 1);
                }
            }
            let right = (self.weight - weight).max(LEAST_SHARE * self.weight);
            let gain = whole - Self::impurity(weight, terms[0]) - Self::impurity(right, terms[1]);
            if (bar.rows.0..=bar.rows.1).contains(&rows) && bar.cleared_by(gain) {
                found = Some(position);
            }
        }
        found
    }

    fn orderings(&self) -> usize {
        if self.present.len() == 2 { 1 } else { self.present.len().min(ORDERINGS) }
    }

    fn key(&self, bins: &Bins, slot: usize, class: usize) -> Option<f64> {
        if !bins.tabled {
            let item =
                |row: usize| (self.rows[row].1, f64::from(self.rows[row].0 as usize == class));
            return bins.members.mean(slot, item);
        }
        let weights = &bins.table[slot * self.totals.len()..][..self.totals.len()];
        (bins.counts[slot] > 0).then(|| weights[class] / weights.iter().sum::<f64>())
    }

    fn leaf(&mut self, rows: &[u32], weights: &[f64], entries: &mut Vec<Entry>) {
        let weight = self.load(rows, weights).weight;
        entries.extend(
            self.present.iter().zip(&self.totals).map(|(&class, total)| (class, total / weight)),
        );
        entries.sort_unstable_by_key(|entry| entry.0);
    }
}
