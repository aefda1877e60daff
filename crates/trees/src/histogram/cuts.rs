//! How the values of one column map to bins.

use wellfit_core::{AnyView, Float, View, with_view};

use crate::tree::{between, category};

/// The searches that run side by side.
const LANES: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Cuts {
    /// The thresholds between bins, or each bin's category, sorted.
    pub(crate) values: Vec<f64>,
    table: Table,
}

#[derive(Clone, Debug)]
enum Table {
    /// The thresholds, padded with infinity.
    Thresholds(Box<[f64; 256]>),
    Categories,
}

impl Cuts {
    pub(crate) fn new(values: Vec<f64>, categorical: bool) -> Self {
        let padded = || std::array::from_fn(|at| values.get(at).copied().unwrap_or(f64::INFINITY));
        let table =
            if categorical { Table::Categories } else { Table::Thresholds(Box::new(padded())) };
        Self { values, table }
    }

    /// At most `most` bins of about equal weight, for distinct sorted values with their weights.
    pub(super) fn of_numbers(distinct: &[(f64, f64)], most: usize) -> Self {
        // A value that outweighs a bin gets its own, and the others share the bins that remain.
        let total: f64 = distinct.iter().map(|pair| pair.1).sum();
        let heavy = |weight: f64| weight * most as f64 >= total;
        let light = distinct.iter().filter(|pair| !heavy(pair.1));
        let (mut light_weight, mut heavy_ahead) =
            (light.clone().map(|pair| pair.1).sum::<f64>(), distinct.len() - light.count());
        let (mut thresholds, mut filled) = (Vec::new(), 0.0);
        for (at, pair) in distinct.windows(2).enumerate() {
            let ((value, weight), (next, next_weight), open) =
                (pair[0], pair[1], most - thresholds.len());
            (filled, heavy_ahead) = if heavy(weight) {
                (filled, heavy_ahead - 1)
            } else {
                (filled + weight, heavy_ahead)
            };
            let wanted = light_weight / open.saturating_sub(heavy_ahead).max(1) as f64;
            let full = heavy(weight) || filled + 0.5 * next_weight >= wanted;
            if open > 1 && (full || distinct.len() - at <= open) {
                thresholds.push(between(value, next));
                light_weight -= std::mem::take(&mut filled);
            }
        }
        Self::new(thresholds, false)
    }

    /// One bin for each of the `most` heaviest categories. The others count as missing.
    pub(super) fn of_categories(mut distinct: Vec<(f64, f64)>, most: usize) -> Self {
        distinct.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut codes: Vec<f64> = distinct.iter().take(most).map(|pair| pair.0).collect();
        codes.sort_by(f64::total_cmp);
        Self::new(codes, true)
    }

    pub(crate) fn is_categorical(&self) -> bool {
        matches!(self.table, Table::Categories)
    }

    /// The bins, without the one for missing values.
    pub(crate) fn n_bins(&self) -> usize {
        self.values.len() + usize::from(!self.is_categorical())
    }

    /// The bin of one of its thresholds or categories.
    pub(crate) fn position(&self, value: f64) -> usize {
        self.values.partition_point(|&other| other < value)
    }

    /// The bin of any value; missing ones have the bin after all others.
    #[inline(always)]
    pub(crate) fn bin(&self, value: f64) -> usize {
        let position = self.position(value);
        let known = if self.is_categorical() {
            self.values.get(position) == Some(&value)
        } else {
            !value.is_nan()
        };
        if known { position } else { self.n_bins() }
    }

    /// Writes the bin of each value in a column of `x`, or `missing`. There are at most 255 bins.
    pub(crate) fn encode(&self, x: AnyView<'_>, col: usize, missing: u8, codes: &mut [u8]) {
        with_view!(x, x => match &self.table {
            Table::Categories => self.look_up(x, col, missing, codes),
            Table::Thresholds(table) => match self.values.len() {
                ..2 => search::<1, _>(table, x, col, missing, codes),
                2..4 => search::<2, _>(table, x, col, missing, codes),
                4..16 => search::<4, _>(table, x, col, missing, codes),
                16..64 => search::<6, _>(table, x, col, missing, codes),
                _ => search::<8, _>(table, x, col, missing, codes),
            },
        });
    }

    fn look_up<F: Float>(&self, x: View<'_, F>, col: usize, missing: u8, codes: &mut [u8]) {
        let mut low = [missing; 256];
        self.values
            .iter()
            .enumerate()
            .take_while(|pair| *pair.1 < 256.0)
            .for_each(|(bin, &code)| low[code as usize] = bin as u8);
        for (row, out) in codes.iter_mut().enumerate() {
            let value = x.get(row, col).as_f64();
            *out = match category(value) {
                Some(code @ ..256) => low[code],
                Some(_) => Some(self.bin(value))
                    .filter(|&bin| bin < self.n_bins())
                    .map_or(missing, |bin| bin as u8),
                None => missing,
            };
        }
    }
}

fn search<const STEPS: usize, F: Float>(
    table: &[f64; 256],
    x: View<'_, F>,
    col: usize,
    missing: u8,
    codes: &mut [u8],
) {
    let bins = |values: [f64; LANES]| {
        let mut bins = [0_usize; LANES];
        for step in (0..STEPS).rev().map(|bit| 1 << bit) {
            for (bin, &value) in bins.iter_mut().zip(&values) {
                *bin = std::hint::select_unpredictable(
                    value > table[(*bin + step - 1) % 256],
                    *bin + step,
                    *bin,
                );
            }
        }
        std::array::from_fn::<u8, LANES, _>(|lane| {
            std::hint::select_unpredictable(values[lane].is_nan(), missing, bins[lane] as u8)
        })
    };
    let last = codes.len().saturating_sub(1);
    for (start, codes) in (0..).step_by(LANES).zip(codes.chunks_mut(LANES)) {
        let found = bins(std::array::from_fn(|lane| x.get(last.min(start + lane), col).as_f64()));
        match codes.first_chunk_mut() {
            Some(whole) => *whole = found,
            None => codes.iter_mut().zip(found).for_each(|(code, bin)| *code = bin),
        }
    }
}
