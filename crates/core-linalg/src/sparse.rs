//! The sparse kernels behind [`Design`](crate::Design) and the column statistics.

use std::ops::Range;

use wellfit_core::AnyMatrix;

use crate::parallel::{Chunks, blocks};
use crate::{Lines, Moments, Real};

/// Chunks of rows, few enough that a vector of `len` sums for each costs less than the data.
pub(crate) fn chunks(n_rows: usize, stored: usize, len: usize) -> Chunks {
    let most = (stored / (6 * len.max(1))).max(2);
    Chunks::at_most(n_rows, 4 * stored / n_rows.max(1) + 4, most)
}

/// Scores from `dot(row, weights)`, one run for each output.
pub(crate) fn scores<T: Real>(
    x: AnyMatrix<'_>,
    parameters: &[f64],
    dot: impl Fn(usize, &[f64]) -> f64 + Sync,
) -> Vec<T> {
    let (n, p) = (x.n_rows(), x.n_cols());
    let outputs = parameters.len() / (p + 1);
    let mut out = vec![T::of(0.0); n * outputs];
    let work = outputs * (4 * x.n_stored() / n.max(1) + 4);
    Chunks::new(n, work).fill_columns(&mut out, |rows, columns| {
        for (column, run) in columns.iter_mut().zip(parameters.chunks_exact(p + 1)) {
            for (score, row) in column.iter_mut().zip(rows.clone()) {
                *score = T::of(dot(row, run) + run[p]);
            }
        }
        true
    });
    out
}

pub(crate) fn gradient<T: Real>(
    lines: &Lines<f64>,
    p: usize,
    parameters: &[f64],
    respond: &(dyn Fn(Range<usize>, &mut [T]) -> f64 + Sync),
) -> (f64, Vec<f64>) {
    let mut sums = chunks(lines.count(), lines.n_stored(), p).sum(|chunk| {
        let (mut sums, mut scores) = (vec![0.0; parameters.len() + 1], Vec::new());
        for rows in blocks(chunk, 256) {
            scores.clear();
            for run in parameters.chunks_exact(p + 1) {
                scores.extend(rows.clone().map(|row| T::of(lines.line(row).dot(run) + run[p])));
            }
            sums[parameters.len()] += respond(rows.clone(), &mut scores);
            for (sums, slopes) in sums.chunks_exact_mut(p + 1).zip(scores.chunks(rows.len())) {
                for (row, slope) in rows.clone().zip(slopes) {
                    lines.line(row).add_to(slope.as_f64(), sums);
                    sums[p] += slope.as_f64();
                }
            }
        }
        sums
    });
    (sums.pop().unwrap_or_default(), sums)
}

/// Adds up `terms(col, value, weight)` over each column's entries in rows of positive weight.
fn column_sums<const N: usize>(
    x: AnyMatrix<'_>,
    weights: Option<&[f64]>,
    terms: impl Fn(usize, f64, f64) -> [f64; N] + Sync,
) -> Vec<f64> {
    chunks(x.n_rows(), x.n_stored(), N * x.n_cols()).sum(|rows| {
        let mut sums = vec![[0.0; N]; x.n_cols()];
        for row in rows {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            if weight > 0.0 {
                x.each_in_row(row, |col, value| {
                    let sums = sums[col].iter_mut().zip(terms(col, value, weight));
                    sums.for_each(|(sum, term)| *sum += term);
                });
            }
        }
        sums.into_flattened()
    })
}

fn counted_rows(x: AnyMatrix<'_>, weights: Option<&[f64]>) -> f64 {
    weights.map_or(x.n_rows(), |weights| weights.iter().filter(|&&w| w > 0.0).count()) as f64
}

pub(crate) fn moments(x: AnyMatrix<'_>, weights: Option<&[f64]>) -> Vec<Moments> {
    let total = weights.map_or(x.n_rows() as f64, |weights| weights.iter().sum());
    let first = column_sums(x, weights, |_, value, weight| match value.is_nan() {
        true => [1.0, weight, weight, 0.0],
        false => [1.0, weight, 0.0, weight * value],
    });
    let rows = counted_rows(x, weights);
    let (mut zeros, mut moments) = (Vec::new(), Vec::new());
    for &[count, stored, missing, sum] in first.as_chunks().0 {
        let absent = if count == rows { 0.0 } else { (total - stored).max(0.0) };
        let weight = stored - missing + absent;
        zeros.push(absent);
        moments.push(Moments {
            weight,
            mean: if weight > 0.0 { sum / weight } else { 0.0 },
            scatter: 0.0,
        });
    }
    let second = column_sums(x, weights, |col, value, weight| {
        let gap = if value.is_nan() { 0.0 } else { value - moments[col].mean };
        [weight * gap, weight * gap * gap]
    });
    for ((m, zeros), &[gaps, squares]) in moments.iter_mut().zip(zeros).zip(second.as_chunks().0) {
        if m.weight > 0.0 {
            // What the gaps still sum to is the rounding of the first mean.
            let drift = (gaps - zeros * m.mean) / m.weight;
            let scatter = squares + zeros * m.mean * m.mean - drift * drift * m.weight;
            (m.mean, m.scatter) = (m.mean + drift, if scatter < 0.0 { 0.0 } else { scatter });
        }
    }
    moments
}

pub(crate) fn ranges(x: AnyMatrix<'_>, weights: Option<&[f64]>) -> Vec<(f64, f64)> {
    let mut found = vec![(f64::INFINITY, f64::NEG_INFINITY, 0.0); x.n_cols()];
    for row in (0..x.n_rows()).filter(|&row| weights.is_none_or(|weights| weights[row] > 0.0)) {
        x.each_in_row(row, |col, value| {
            let (least, most, count) = found[col];
            found[col] = (least.min(value), most.max(value), count + 1.0);
        });
    }
    let rows = counted_rows(x, weights);
    let with_zeros = |(least, most, count): (f64, f64, f64)| match count < rows {
        true => (least.min(0.0), most.max(0.0)),
        false => (least, most),
    };
    found.into_iter().map(with_zeros).collect()
}

/// For each column, the total weight of the rows in which it is not 0.
pub fn nonzero_weights(x: AnyMatrix<'_>, weights: Option<&[f64]>) -> Vec<f64> {
    column_sums(x, weights, |_, value, weight| [if value == 0.0 { 0.0 } else { weight }])
}

/// A typical value of each column that lies far from 0, and 0 for the others.
///
/// Such a column has a value in nearly every row, so shifting it costs no sparsity.
pub(crate) fn shift(x: AnyMatrix<'_>, weights: Option<&[f64]>) -> Vec<f64> {
    let counts = |&row: &usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let strips = blocks(0..x.n_rows(), x.n_rows().div_ceil(31).max(1));
    let (mut entries, mut sampled) = (Vec::new(), 0);
    for row in strips.filter_map(|mut strip| strip.find(counts)) {
        x.each_in_row(row, |col, value| entries.push((col, value)));
        sampled += 1;
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut shift = vec![0.0; x.n_cols()];
    for run in entries.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() == sampled) {
        let ((col, median), spread) = (run[sampled / 2], run[sampled - 1].1 - run[0].1);
        if median.is_finite() && median.abs() > 2.0 * spread {
            shift[col] = median;
        }
    }
    shift
}
