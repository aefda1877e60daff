//! What single columns say of the target.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;
use wellfit_core::{FitUnsupervised, Rows, random};
use wellfit_data::{Column, Table};
use wellfit_preprocessing::TableEncoder;

use super::lab::{Lab, Truth};

/// More rows than this change no column's score enough to matter.
const MAX_ROWS: usize = 5000;

/// The most columns whose products are tried; they make 55 more.
const MAX_FACTORS: usize = 10;

/// The share of the target's variance that a suspect leaves, if it has many values and if it has
/// few. The second allows for a copy of the classes with 3% of mistakes.
const SUSPECT: [f64; 2] = [0.03, 0.12];

/// A column's values as keys that sort, with all missing ones equal.
fn keys(column: &Column, rows: &[usize]) -> Vec<f64> {
    match column.take(rows) {
        Column::Text(text) => text.codes().iter().map(|&code| f64::from(code)).collect(),
        other => {
            let key = |&value: &f64| if value.is_nan() { f64::INFINITY } else { value + 0.0 };
            other.numbers().unwrap_or_default().iter().map(key).collect()
        }
    }
}

/// Some rows in random order, with their targets.
struct Sample {
    rows: Vec<usize>,
    truth: Truth,
}

impl Sample {
    fn new(lab: &Lab<'_>, rows: &[usize]) -> Self {
        let rows =
            rows.take_rows(&random::permutation(rows.len(), lab.seed)[..rows.len().min(MAX_ROWS)]);
        let truth = match &lab.truth {
            Truth::Numbers(y) => Truth::Numbers(y.take_rows(&rows)),
            Truth::Classes { codes, count } => {
                Truth::Classes { codes: codes.take_rows(&rows), count: *count }
            }
        };
        Self { rows, truth }
    }

    fn all(&self) -> Vec<usize> {
        (0..self.rows.len()).collect()
    }

    /// The squared distances of these targets from their mean.
    fn scatter(&self, members: &[usize]) -> f64 {
        match &self.truth {
            Truth::Numbers(y) => scatter(members.iter().map(|&at| y[at])),
            Truth::Classes { codes, .. } => {
                let mut own = codes.take_rows(members);
                own.sort_unstable();
                let squares: usize = own.chunk_by(u32::eq).map(|class| class.len().pow(2)).sum();
                own.len() as f64 - squares as f64 / own.len() as f64
            }
        }
    }

    fn variance(&self) -> f64 {
        self.scatter(&self.all()) / (self.rows.len() as f64 - 1.0)
    }

    /// The share of the variance left within these sets. A row that is alone explains nothing.
    fn left_within<'a>(&self, sets: impl Iterator<Item = &'a [usize]>) -> f64 {
        let whole = self.variance();
        let left = |set: &[usize]| match set.len() as f64 {
            1.0 => whole,
            size => self.scatter(set) * size / (size - 1.0),
        };
        sets.map(left).sum::<f64>() / (self.rows.len() as f64 * whole)
    }

    /// The squared correlation with the target, or the share of `values` that the classes explain.
    fn linear(&self, values: &[f64]) -> f64 {
        let mut present: Vec<usize> =
            (0..values.len()).filter(|&at| values[at].is_finite()).collect();
        let of = |set: &[usize]| scatter(set.iter().map(|&at| values[at]));
        let share = match &self.truth {
            Truth::Numbers(y) => {
                let centre = |all: &[f64]| {
                    present.iter().map(|&at| all[at]).sum::<f64>() / present.len() as f64
                };
                let (a, b) = (centre(values), centre(y));
                let product: f64 = present.iter().map(|&at| (values[at] - a) * (y[at] - b)).sum();
                product / of(&present) * product / self.scatter(&present)
            }
            Truth::Classes { codes, .. } => {
                present.sort_by_key(|&at| codes[at]);
                1.0 - present.chunk_by(|&a, &b| codes[a] == codes[b]).map(of).sum::<f64>()
                    / of(&present)
            }
        };
        if share.is_finite() { share * present.len() as f64 / values.len() as f64 } else { 0.0 }
    }

    /// The column's keys, the order that sorts them, and whether it has few values.
    fn sorted(&self, column: &Column) -> (Vec<f64>, Vec<usize>, bool) {
        let (keys, mut order) = (keys(column, &self.rows), self.all());
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        let distinct = order.chunk_by(|&a, &b| keys[a] == keys[b]).count();
        let few = matches!(column, Column::Text(_))
            || distinct <= self.truth.n_classes().unwrap_or(0) + 3;
        (keys, order, few)
    }

    /// About the share of the target's variance that the column explains alone.
    fn relevance(&self, column: &Column) -> f64 {
        let (keys, order, few) = self.sorted(column);
        if few {
            return 1.0 - self.left_within(order.chunk_by(|&a, &b| keys[a] == keys[b]));
        }
        let (rows, bins) = (order.len() as f64, (order.len() / 25).clamp(3, 16));
        let stepped = 1.0 - self.left_within(order.chunks(order.len().div_ceil(bins)));
        // Steps catch curves, but are noisier than a line, so they pay one standard error.
        (self.linear(&keys) - 1.0 / rows).max(stepped - (2.0 * bins as f64).sqrt() / rows)
    }
}

fn scatter(values: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let mean = values.clone().sum::<f64>() / values.len() as f64;
    values.map(|value| (value - mean).powi(2)).sum()
}

fn each_column<T: Send>(lab: &Lab<'_>, job: impl Fn(&Column) -> T + Sync) -> Vec<T> {
    let columns: Vec<&Column> = lab.table.columns().map(|(_, column)| column).collect();
    columns.into_par_iter().map(&job).collect()
}

/// The columns, most relevant on these rows first.
pub(super) fn ranked(lab: &Lab<'_>, rows: &[usize]) -> Vec<usize> {
    let sample = Sample::new(lab, rows);
    let mut scores = each_column(lab, |column| sample.relevance(column).max(-1.0));
    // In a sorted file an identifier would rank first.
    scores.iter_mut().zip(&lab.identifiers).filter(|own| *own.1).for_each(|own| *own.0 = -2.0);
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order
}

/// The number of columns whose products are tried.
pub(super) fn n_factors(lab: &Lab<'_>) -> usize {
    let numeric = (lab.table.columns().zip(&lab.identifiers))
        .filter(|&((_, column), &id)| !id && !matches!(column, Column::Text(_)));
    numeric.count().min(MAX_FACTORS)
}

/// Squares and products of the numbers most relevant on `rows`, standardised on those rows.
pub(super) fn products(lab: &Lab<'_>, rows: &[usize]) -> Vec<(String, Vec<f64>)> {
    let columns: Vec<(&str, &Column)> = lab.table.columns().collect();
    let standardised = |col: usize| {
        let values = columns[col].1.numbers().filter(|_| !lab.identifiers[col])?;
        let known: Vec<f64> = rows.iter().map(|&row| values[row]).filter(|v| !v.is_nan()).collect();
        let mean = known.iter().sum::<f64>() / known.len() as f64;
        let spread = (scatter(known.iter().copied()) / known.len() as f64).sqrt();
        let scaled = values.iter().map(|value| (value - mean) / spread);
        Some((columns[col].0, scaled.map(|z| if z.is_finite() { z } else { 0.0 }).collect()))
    };
    let factors: Vec<(&str, Vec<f64>)> =
        ranked(lab, rows).into_iter().filter_map(standardised).take(MAX_FACTORS).collect();
    let pairs = (0..factors.len()).flat_map(|a| (a..factors.len()).map(move |b| (a, b)));
    let product = |(a, b): (usize, usize)| {
        let values = factors[a].1.iter().zip(&factors[b].1).map(|(a, b)| a * b).collect();
        (format!("({}) × ({})", factors[a].0, factors[b].0), values)
    };
    pairs.map(product).collect()
}

/// A hash of each working row's features.
pub(super) fn fingerprints(lab: &Lab<'_>) -> Vec<u64> {
    let mut hashers = vec![DefaultHasher::new(); lab.working().len()];
    for (_, column) in lab.table.columns() {
        let keys = keys(column, lab.working());
        hashers.iter_mut().zip(keys).for_each(|(hasher, key)| key.to_bits().hash(hasher));
    }
    hashers.iter().map(Hasher::finish).collect()
}

/// For each column, whether a [`TableEncoder`] takes it for an identifier.
pub(super) fn identifiers(table: &Table) -> Vec<bool> {
    let encoder = TableEncoder::new().fit_unsupervised(table).ok();
    let dropped = encoder.iter().flat_map(|encoder| encoder.dropped());
    let names: HashSet<&str> =
        dropped.filter(|own| own.1.contains("identifier")).map(|own| own.0).collect();
    table.names().iter().map(|name| names.contains(name.as_str())).collect()
}

/// Whether the column is whole numbers that never repeat, in the order of the rows.
pub(super) fn counts_rows(column: &Column, rows: &[usize]) -> bool {
    let Column::Numeric(values) = column.take(rows) else { return false };
    let distinct = || values.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len();
    let whole = values.len() >= 20 && values.iter().all(|value| value.fract() == 0.0);
    let span = || {
        values.iter().fold(f64::MIN, |a, &b| a.max(b))
            - values.iter().fold(f64::MAX, |a, &b| a.min(b))
    };
    whole
        && distinct() == values.len()
        && (values.is_sorted() || span() < 2.0 * values.len() as f64)
}

/// A column that predicts the target almost perfectly on its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Suspect {
    pub(super) col: usize,
    /// The share of the target's variance that it leaves.
    pub(super) left: f64,
    /// Whether it is the target itself under other names or in another unit.
    pub(super) copy: bool,
}

pub(super) fn suspects(lab: &Lab<'_>, fingerprints: &[u64]) -> Vec<Suspect> {
    let sample = Sample::new(lab, lab.working());
    let whole = sample.variance();
    // Copies of a row, and rows of one group, would make any column look perfect.
    let apart = |pair: &&[usize]| {
        let (a, b) = (sample.rows[pair[0]], sample.rows[pair[1]]);
        fingerprints[a] != fingerprints[b] && lab.groups.as_ref().is_none_or(|ids| ids[a] != ids[b])
    };
    let judge = |column: &Column| {
        let (keys, order, few) = sample.sorted(column);
        if few {
            let left = sample.left_within(order.chunk_by(|&a, &b| keys[a] == keys[b]));
            let limit = SUSPECT[usize::from(sample.truth.codes().is_some())];
            return (left <= limit).then_some((left, left <= limit / 20.0));
        }
        // Neighbours in the column differ in their targets only by what it does not explain.
        let pairs: Vec<f64> =
            order.windows(2).filter(apart).map(|pair| sample.scatter(pair)).collect();
        let linear = sample.linear(&keys);
        let mut left = pairs.iter().sum::<f64>() / pairs.len() as f64 / whole;
        let copy = linear >= if sample.truth.codes().is_some() { 0.99 } else { 0.9995 };
        match sample.truth.n_classes() {
            // Even a perfect column has a pair of neighbours at each border between classes.
            Some(count) => left = (left - (count - 1) as f64 / pairs.len() as f64 / whole).max(0.0),
            None => left = left.min(1.0 - linear),
        }
        (left <= SUSPECT[0] && pairs.len() >= 20).then_some((left, copy))
    };
    let found = each_column(lab, judge).into_iter().zip(0..);
    found.filter_map(|(found, col)| found.map(|(left, copy)| Suspect { col, left, copy })).collect()
}
