//! Absolute error. Fenwick trees over the sorted targets give each side's median in `O(log n)`.

use fearless_simd::Simd;
use wellfit_optim::{AbsoluteLoss, Loss};

use super::criterion::{Bar, Criterion, Summary};
use super::slots::Members;
use crate::tree::Entry;

/// A weight, and a weighted sum of targets.
type Sums = [f64; 2];

#[derive(Default)]
pub(super) struct Absolute<'a> {
    targets: &'a [f64],
    /// The node's targets less their middle one, sorted.
    sorted: Vec<f64>,
    /// Each row's place among those, and its weight.
    rows: Vec<(usize, f64)>,
    whole: Vec<Sums>,
    total: Sums,
    impurity: f64,
}

#[derive(Default)]
pub(super) struct Bins {
    members: Members,
    left: Vec<Sums>,
}

fn plus(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}

fn minus(a: Sums, b: Sums) -> Sums {
    [a[0] - b[0], a[1] - b[1]]
}

fn insert(fenwick: &mut [Sums], mut place: usize, sums: Sums) {
    while let Some(cell) = fenwick.get_mut(place) {
        *cell = plus(*cell, sums);
        place |= place + 1;
    }
}

impl<'a> Absolute<'a> {
    pub(super) fn new(targets: &'a [f64]) -> Self {
        Self { targets, ..Self::default() }
    }

    /// The deviation from their median of the rows in the Fenwick tree whose cells are `cell`.
    fn deviation(&self, total: Sums, cell: impl Fn(usize) -> Sums) -> f64 {
        let (n, mut place, mut below) = (self.sorted.len(), 0, [0.0; 2]);
        for step in (0..=n.ilog2()).rev().map(|bit| 1 << bit) {
            if place + step < n {
                let further = plus(below, cell(place + step - 1));
                (place, below) = if 2.0 * further[0] < total[0] {
                    (place + step, further)
                } else {
                    (place, below)
                };
            }
        }
        total[1] - 2.0 * below[1] - self.sorted[place] * (total[0] - 2.0 * below[0])
    }
}

impl Criterion for Absolute<'_> {
    type Bins = Bins;

    fn load(&mut self, rows: &[u32], weights: &[f64]) -> Summary {
        let mut order: Vec<(f64, usize)> =
            rows.iter().map(|&row| self.targets[row as usize]).zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        self.sorted = order.iter().map(|pair| pair.0 - order[rows.len() / 2].0).collect();
        (self.whole, self.total) = (vec![[0.0; 2]; rows.len()], [0.0; 2]);
        self.rows.resize(rows.len(), (0, 0.0));
        for (place, &(_, position)) in order.iter().enumerate() {
            let weight = weights[rows[position] as usize];
            let sums = [weight, weight * self.sorted[place]];
            insert(&mut self.whole, place, sums);
            (self.rows[position], self.total) = ((place, weight), plus(self.total, sums));
        }
        self.impurity = self.deviation(self.total, |at| self.whole[at]);
        Summary { weight: self.total[0], impurity: self.impurity }
    }

    fn fill(&self, bins: &mut Bins, slots: &[u32], count: usize) {
        bins.members.fill(slots, count);
    }

    fn sweep<S: Simd>(
        &self,
        _: S,
        bins: &mut Bins,
        (count, order): (usize, impl Fn(usize) -> usize),
        bar: &mut Bar,
    ) -> Option<usize> {
        bins.left.clear();
        bins.left.resize(self.rows.len(), [0.0; 2]);
        let (mut rows, mut left, mut found) = (0, [0.0; 2], None);
        for (position, slot) in (0..count - 1).map(order).enumerate() {
            let before = rows;
            for (place, weight) in bins.members.of(slot).map(|row| self.rows[row]) {
                let sums = [weight, weight * self.sorted[place]];
                insert(&mut bins.left, place, sums);
                (rows, left) = (rows + 1, plus(left, sums));
            }
            if rows > before && (bar.rows.0..=bar.rows.1).contains(&rows) {
                let right = self
                    .deviation(minus(self.total, left), |at| minus(self.whole[at], bins.left[at]));
                if bar.cleared_by(self.impurity - self.deviation(left, |at| bins.left[at]) - right)
                {
                    found = Some(position);
                }
            }
        }
        found
    }

    fn key(&self, bins: &Bins, slot: usize, _: usize) -> Option<f64> {
        let rows = bins.members.of(slot).map(|row| self.rows[row]);
        let (targets, weights): (Vec<f64>, Vec<f64>) =
            rows.map(|(place, weight)| (self.sorted[place], weight)).unzip();
        (!targets.is_empty()).then(|| AbsoluteLoss.baseline(&targets, Some(&weights))[0])
    }

    fn leaf(&mut self, rows: &[u32], weights: &[f64], entries: &mut Vec<Entry>) {
        let of_rows =
            |values: &[f64]| rows.iter().map(|&row| values[row as usize]).collect::<Vec<_>>();
        entries
            .push((0, AbsoluteLoss.baseline(&of_rows(self.targets), Some(&of_rows(weights)))[0]));
    }
}
