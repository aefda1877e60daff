//! The training rows as bytes, both by columns and by rows.

use std::ops::Range;

use wellfit_core::rand::RngExt;
use wellfit_core::{Float, Result, random, with_view};
use wellfit_core_linalg::parallel::{self, Chunks, blocks};

use super::Cuts;
use crate::input::{Sample, key_value, sort_key};

/// The most rows by which the thresholds of a column are chosen.
const SAMPLE: usize = 200_000;

/// The most columns that are summed in one pass over a block of rows.
pub(super) const GROUP: usize = 16;

/// The bins that one such pass should stay within, which is about what the first cache holds.
const CACHED_BINS: usize = 2304;

/// The bytes of a cache line.
const LINE: usize = 64;

pub(crate) struct Binned {
    pub(super) cuts: Vec<Cuts>,
    /// Where each column's bins start in a histogram, and then its length. A column's last bin is
    /// for missing values.
    pub(super) starts: Vec<usize>,
    /// The columns of each pass, whose histograms fit in the first cache together.
    pub(super) groups: Vec<Range<usize>>,
    pub(super) n_rows: usize,
    pub(super) stride: usize,
    // Invariant: no code of a column is above that column's number of bins.
    padded: Vec<u8>,
    offset: usize,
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
        sample.context.limits.check_matrix::<u8>("the binned rows", n, p)?;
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
        // Rows that nearly fill a power of two are padded to it, so that none crosses a cache line.
        let stride = Some(p.next_power_of_two())
            .filter(|&padded| padded <= LINE && 4 * p >= 3 * padded)
            .unwrap_or(p);
        let mut padded = vec![0_u8; n * stride + LINE + GROUP];
        let offset = padded.as_ptr().addr().wrapping_neg() % LINE;
        chunks.fill_rows(&mut padded[offset..][..n * stride], |rows, by_rows| {
            for (start, block) in rows.step_by(256).zip(by_rows.chunks_mut(256 * stride)) {
                for (col, codes) in columns.chunks_exact(n).enumerate() {
                    block
                        .chunks_exact_mut(stride)
                        .zip(&codes[start..])
                        .for_each(|(row, &code)| row[col] = code);
                }
            }
            true
        });
        let count = p.div_ceil(GROUP).max(starts[p].div_ceil(CACHED_BINS)).min(p);
        let groups = (0..count).map(|group| group * p / count..(group + 1) * p / count).collect();
        Ok(Self { cuts, starts, groups, n_rows: n, stride, padded, offset, columns })
    }

    /// The codes, with rows `stride` apart and `GROUP` spare bytes after the last.
    #[inline(always)]
    pub(super) fn by_rows(&self) -> &[u8] {
        &self.padded[self.offset..]
    }

    pub(super) fn column(&self, col: usize) -> &[u8] {
        &self.columns[col * self.n_rows..][..self.n_rows]
    }

    /// The length of a histogram.
    pub(crate) fn n_bins(&self) -> usize {
        self.starts[self.cuts.len()]
    }
}
