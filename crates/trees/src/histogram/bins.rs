//! The training rows as bytes, both by columns and by rows.

use std::ops::Range;

use wellfit_core::rand::RngExt;
use wellfit_core::{Float, Result, random, with_view};
use wellfit_core_linalg::parallel::{self, Chunks, blocks};

use super::Cuts;
use crate::input::{Sample, key_value, sort_key};

/// The most rows by which the thresholds of a column are chosen.
const SAMPLE: usize = 200_000;

/// The most columns in a word. Their histograms fit in the first cache together.
pub(super) const GROUP: usize = 8;

pub(crate) struct Binned {
    pub(super) cuts: Vec<Cuts>,
    /// Where each column's bins start in a histogram, and then its length. A column's last bin is
    /// for missing values.
    pub(super) starts: Vec<usize>,
    /// The columns in each word of a row.
    pub(super) groups: Vec<Range<usize>>,
    pub(super) n_rows: usize,
    // Invariant: no code of a column is above that column's number of bins.
    pub(super) words: Vec<[u8; GROUP]>,
    columns: Vec<u8>,
}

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

impl Binned {
    /// Bins every row of the sample, by cuts that suit `rows`.
    pub(crate) fn new(
        sample: &Sample<'_>,
        rows: &[u32],
        weights: Option<&[f64]>,
        most: usize,
        seed: u64,
    ) -> Result<Self> {
        let (n, p) = (sample.x.n_rows(), sample.x.n_cols());
        sample.context.limits.check_matrix::<u8>(
            "the binned rows",
            n,
            p.next_multiple_of(GROUP),
        )?;
        let (mut generator, share) =
            (random::generator(seed, u64::MAX), SAMPLE as f64 / rows.len() as f64);
        let some: Vec<u32> =
            rows.iter().copied().filter(|_| generator.random::<f64>() < share).collect();
        let cuts = parallel::map(p, 32 * some.len(), |col| match sample.categorical[col] {
            true => Cuts::of_categories(distinct(sample, col, rows, weights), most),
            false => Cuts::of_numbers(&distinct(sample, col, &some, weights), most),
        });
        let mut starts = vec![0];
        cuts.iter().for_each(|cuts| starts.push(starts[starts.len() - 1] + cuts.n_bins() + 1));

        let (chunks, mut columns) = (Chunks::new(n, 8 * p), vec![0; n * p]);
        chunks.fill_columns(&mut columns, |rows, columns| {
            for block in blocks(0..rows.len(), 256) {
                let x = sample.x.rows(rows.start + block.start..rows.start + block.end);
                for (col, (cuts, codes)) in cuts.iter().zip(&mut *columns).enumerate() {
                    cuts.encode(x, col, cuts.n_bins() as u8, &mut codes[block.clone()]);
                }
            }
            true
        });
        let count = p.div_ceil(GROUP);
        let groups: Vec<_> =
            (0..count).map(|group| group * p / count..(group + 1) * p / count).collect();
        let mut words = vec![[0; GROUP]; n * count];
        chunks.fill_rows(&mut words, |rows, words| {
            for (start, words) in rows.step_by(256).zip(words.chunks_mut(256 * count)) {
                for (group, members) in groups.iter().enumerate() {
                    for (byte, col) in members.clone().enumerate() {
                        let codes = &columns[col * n + start..];
                        words
                            .chunks_exact_mut(count)
                            .zip(codes)
                            .for_each(|(row, &code)| row[group][byte] = code);
                    }
                }
            }
            true
        });
        Ok(Self { cuts, starts, groups, n_rows: n, words, columns })
    }

    pub(super) fn column(&self, col: usize) -> &[u8] {
        &self.columns[col * self.n_rows..][..self.n_rows]
    }

    /// The length of a histogram.
    pub(crate) fn n_bins(&self) -> usize {
        self.starts[self.cuts.len()]
    }
}
