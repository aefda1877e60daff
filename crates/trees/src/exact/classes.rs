//! Gini impurity and entropy of any number of classes.

use std::hint::select_unpredictable;

use fearless_simd::{Simd, f64x4, prelude::*};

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

    #[inline(always)]
    fn terms<S: Simd>(mut weights: f64x4<S>) -> f64x4<S> {
        if ENTROPY {
            weights.as_mut_slice().iter_mut().for_each(|weight| *weight = Self::term(*weight));
            weights
        } else {
            weights * weights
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
        self.rows.resize(rows.len(), (0, 0.0));
        let room = self.local.len().min(rows.len()) + 1;
        self.present.resize(room, 0);
        self.totals.clear();
        self.totals.resize(room, 0.0);
        let (present, totals) = (self.present.as_mut_slice(), self.totals.as_mut_slice());
        let (locals, codes, mut count) = (self.local.as_mut_slice(), self.codes, 0);
        // In a small node, many rows are the first of their class, so a branch would be a guess.
        for (item, &row) in self.rows.iter_mut().zip(rows) {
            let (class, weight) = (codes[row as usize], weights[row as usize]);
            let local = &mut locals[class as usize];
            let own = count.min(*local);
            present[count as usize] = class;
            (count, *local) = (count + u32::from(*local == ABSENT), own);
            totals[own as usize] += weight;
            *item = (own, weight);
        }
        self.present.truncate(count as usize);
        self.totals.truncate(count as usize);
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
        simd: S,
        bins: &mut Bins,
        (count, order): (usize, impl Fn(usize) -> usize),
        bar: &mut Bar,
    ) -> Option<usize> {
        let (width, whole) = (self.totals.len(), Self::impurity(self.weight, self.terms));
        let Bins { tabled, table, counts, members, left } = bins;
        left.clear();
        left.resize(width, 0.0);
        let (table, counts, left) = (table.as_slice(), counts.as_slice(), left.as_mut_slice());
        let (mut rows, mut weight, mut terms) = (0, 0.0, [0.0, self.terms]);
        let (mut best, mut found) = (bar.gain, usize::MAX);
        for (position, slot) in (0..count - 1).map(order).enumerate() {
            if *tabled {
                let mut sums = [f64x4::splat(simd, 0.0); 3];
                let moved = table[slot * width..][..width].chunks_exact(LANES);
                let sides = left.chunks_exact_mut(LANES).zip(self.totals.chunks_exact(LANES));
                for ((left, total), moved) in sides.zip(moved) {
                    let own = f64x4::from_slice(simd, left) + f64x4::from_slice(simd, moved);
                    own.store_slice(left);
                    sums[0] += own;
                    sums[1] += Self::terms(own);
                    sums[2] += Self::terms(f64x4::from_slice(simd, total) - own);
                }
                (weight, terms) =
                    (sums[0].reduce_sum(), [sums[1].reduce_sum(), sums[2].reduce_sum()]);
                rows += counts[slot] as usize;
            } else {
                for (class, own) in members.of(slot).map(|row| self.rows[row]) {
                    let (left, total) = (&mut left[class as usize], self.totals[class as usize]);
                    terms[0] += Self::term(*left + own) - Self::term(*left);
                    terms[1] += Self::term(total - *left - own) - Self::term(total - *left);
                    (*left, weight, rows) = (*left + own, weight + own, rows + 1);
                }
            }
            let right = (self.weight - weight).max(LEAST_SHARE * self.weight);
            let gain = whole - Self::impurity(weight, terms[0]) - Self::impurity(right, terms[1]);
            let better = (rows >= bar.rows.0) & (rows <= bar.rows.1) & (gain > best);
            // As integers, so that they move without a branch.
            let raised = (gain + bar.margin).to_bits();
            best = f64::from_bits(select_unpredictable(better, raised, best.to_bits()));
            found = select_unpredictable(better, position, found);
        }
        bar.gain = best;
        (found < count).then_some(found)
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
