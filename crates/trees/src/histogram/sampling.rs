//! The values by which the cuts of each column are chosen.

use wellfit_core::rand::RngExt;
use wellfit_core::{Collective, Float, Result, random, with_view};
use wellfit_core_linalg::parallel::{self, blocks};

use super::Cuts;
use crate::input::{Sample, key_value, sort_key};

/// The most rows by which the thresholds of a column are chosen.
const SAMPLE: usize = 200_000;

/// The distinct values of `rows` that are present, sorted, with their weights.
fn distinct(
    sample: &Sample<'_>,
    col: usize,
    rows: &[u32],
    weights: Option<&[f64]>,
) -> Vec<(f64, f64)> {
    let mut keys: Vec<u64> = with_view!(sample.x, x => rows.iter().map(|&row| sort_key(x.get(row as usize, col).as_f64())).collect());
    let mut distinct: Vec<(f64, f64)> = if let Some(weights) = weights {
        let mut pairs: Vec<_> =
            keys.into_iter().zip(rows.iter().map(|&row| weights[row as usize])).collect();
        pairs.sort_unstable_by_key(|pair| pair.0);
        let runs = pairs.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| (key_value(run[0].0), run.iter().map(|pair| pair.1).sum())).collect()
    } else {
        keys.sort_unstable();
        keys.chunk_by(|a, b| a == b).map(|run| (key_value(run[0]), run.len() as f64)).collect()
    };
    distinct.pop_if(|last| last.0.is_nan());
    distinct
}

/// The distinct values of all processes, given this one's.
fn merged(own: Vec<(f64, f64)>, collective: &dyn Collective) -> Result<Vec<(f64, f64)>> {
    let all = collective.gather(own.into_iter().flat_map(<[f64; 2]>::from).collect())?.concat();
    let mut pairs = all.as_chunks::<2>().0.to_vec();
    pairs.sort_by_key(|pair| sort_key(pair[0]));
    Ok(pairs
        .chunk_by(|a, b| a[0] == b[0])
        .map(|run| (run[0][0], run.iter().map(|pair| pair[1]).sum()))
        .collect())
}

impl Cuts {
    /// At most `most` bins for each column, which suit `rows` and those of the other processes.
    pub(crate) fn of_sample(
        sample: &Sample<'_>,
        rows: &[u32],
        weights: Option<&[f64]>,
        most: usize,
        seed: u64,
    ) -> Result<Vec<Self>> {
        let (p, collective) = (sample.x.n_cols(), sample.context.collective);
        sample.context.limits.check_matrix::<u8>("the binned rows", sample.x.n_rows(), p)?;
        // Each row gets the draw that it would in one process.
        let (mut generator, (before, total)) =
            (random::generator(seed, u64::MAX), collective.running(rows.len() as f64)?);
        let mut draw = || generator.random::<f64>() < SAMPLE as f64 / total;
        (0..before as usize).for_each(|_| _ = draw());
        let some: Vec<u32> = rows.iter().copied().filter(|_| draw()).collect();
        let values = |col: usize| {
            distinct(sample, col, if sample.categorical[col] { rows } else { &some }, weights)
        };
        let cuts = |col: usize, values: Vec<(f64, f64)>| match sample.categorical[col] {
            true => Self::of_categories(values, most),
            false => Self::of_numbers(&values, most),
        };
        if collective.size() == 1 {
            return Ok(parallel::map(p, 32 * some.len(), |col| cuts(col, values(col))));
        }
        let mut all = Vec::new();
        for columns in blocks(0..p, 8) {
            let own =
                parallel::map(columns.len(), 32 * some.len(), |at| values(columns.start + at));
            for (col, own) in columns.zip(own) {
                all.push(cuts(col, merged(own, collective)?));
            }
        }
        Ok(all)
    }
}
