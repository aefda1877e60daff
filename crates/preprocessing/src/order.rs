//! Statistics that need a column's values in order.

use wellfit_core::{AnyMatrix, Float, Result, with_view};
use wellfit_core_linalg::parallel::{self, blocks};

use wellfit_core_linalg::{Design, Lines};

use crate::numeric::Sample;

/// The values of a column that are present and have weight.
pub(crate) enum Present {
    Plain(Vec<f64>),
    /// Values with their weights.
    Weighted(Vec<(f64, f64)>),
}

impl Present {
    pub(crate) fn new(values: &[f64], weights: Option<&[f64]>) -> Self {
        let values = values.iter().copied();
        match weights {
            None => Self::Plain(values.filter(|value| !value.is_nan()).collect()),
            Some(weights) => {
                let mut pairs: Vec<_> = values
                    .zip(weights.iter().copied())
                    .filter(|&(v, w)| !v.is_nan() && w > 0.0)
                    .collect();
                pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                Self::Weighted(pairs)
            }
        }
    }

    /// The quantile by linear interpolation, as if each row were repeated by its weight.
    pub(crate) fn quantile(&mut self, share: f64) -> Option<f64> {
        match self {
            Self::Plain(values) => {
                let position = share * values.len().checked_sub(1)? as f64;
                let (_, &mut low, above) =
                    values.select_nth_unstable_by(position as usize, f64::total_cmp);
                let high = if position.fract() > 0.0 {
                    above.iter().copied().fold(f64::INFINITY, f64::min)
                } else {
                    low
                };
                Some(low + (high - low) * position.fract())
            }
            Self::Weighted(pairs) => {
                // Interpolating is averaging over a window one row wide. Where weights are below
                // 1, the lightest row sets that width.
                let unit = pairs.iter().fold(1.0, |least, pair| pair.1.min(least));
                let from = share * (pairs.iter().map(|pair| pair.1).sum::<f64>() - unit);
                let (mut below, mut quantile) = (0.0, pairs.first()?.0);
                for step in pairs.windows(2) {
                    below += step[0].1;
                    match (from - below) / unit + 1.0 {
                        past if past >= 1.0 => quantile = step[1].0,
                        past if past > 0.0 => quantile += (step[1].0 - step[0].0) * past,
                        _ => break,
                    }
                }
                Some(quantile)
            }
        }
    }

    /// The value with the most weight; the least of those that tie.
    pub(crate) fn mode(&mut self) -> Option<f64> {
        let heaviest = |a: &(f64, f64), b: &(f64, f64)| b.1.total_cmp(&a.1);
        let best = match self {
            Self::Plain(values) => {
                values.sort_unstable_by(f64::total_cmp);
                values
                    .chunk_by(|a, b| a == b)
                    .map(|run| (run[0], run.len() as f64))
                    .min_by(heaviest)
            }
            Self::Weighted(pairs) => (pairs.chunk_by(|a, b| a.0 == b.0))
                .map(|run| (run[0].0, run.iter().map(|pair| pair.1).sum()))
                .min_by(heaviest),
        };
        best.map(|(value, _)| value)
    }
}

/// Maps each column's values, in parallel. An infinite value is an error.
pub(crate) fn each_column<T: Send>(
    sample: Sample<'_>,
    map: impl Fn(usize, Present) -> T + Sync,
) -> Result<Vec<T>> {
    let AnyMatrix::Dense(x) = sample.x else { return each_sparse_column(sample, map) };
    // Eight columns at a time use each cache line of a row-major matrix whole.
    let (n, p) = (sample.x.n_rows(), sample.x.n_cols());
    let groups: Vec<_> = blocks(0..p, p.div_ceil(8).min(8)).collect();
    let mapped = parallel::map(groups.len(), 64 * n, |group| {
        let cols = groups[group].clone();
        let mut columns = vec![Vec::new(); cols.len()];
        columns.iter_mut().for_each(|column| column.reserve(n));
        for rows in blocks(0..n, 512) {
            for (column, col) in columns.iter_mut().zip(cols.clone()) {
                with_view!(x, x => column.extend(rows.clone().map(|row| x.get(row, col).as_f64())));
            }
        }
        let checked =
            |(values, col): (Vec<f64>, usize)| match values.iter().any(|value| value.is_infinite())
            {
                true => Err(sample.schema.blame(sample.x, true)),
                false => Ok(map(col, Present::new(&values, sample.weights))),
            };
        columns.into_iter().zip(cols).map(checked).collect::<Vec<_>>()
    });
    mapped.into_iter().flatten().collect()
}

/// A column's zeros enter as one value that weighs as much as them all.
fn each_sparse_column<T: Send>(
    sample: Sample<'_>,
    map: impl Fn(usize, Present) -> T + Sync,
) -> Result<Vec<T>> {
    let Sample { x, weights, .. } = sample;
    if x.find(f64::is_infinite).is_some() {
        return Err(sample.schema.blame(x, true));
    }
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let counted: Vec<f64> = (0..x.n_rows()).map(|row| f64::from(weight(row) > 0.0)).collect();
    let (total, rows) =
        (parallel::sum_by(x.n_rows(), weight), counted.iter().sum::<f64>() as usize);
    let columns = Lines::<f64>::columns(&Design::new(x, None, false), &counted);
    Ok(parallel::map(x.n_cols(), 64 * x.n_stored() / x.n_cols(), |col| {
        let (mut values, mut shares) = (Vec::new(), Vec::new());
        columns.line(col).each(|row, value| {
            values.push(value);
            shares.push(weight(row));
        });
        if values.len() < rows {
            values.push(0.0);
            shares.push(total - shares.iter().sum::<f64>());
        }
        map(col, Present::new(&values, Some(&shares)))
    }))
}
