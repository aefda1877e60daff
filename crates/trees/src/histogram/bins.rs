//! The training rows as bytes, both by columns and by rows.

use std::ops::Range;

use wellfit_core::rand::RngExt;
use wellfit_core::{Float, Result, random, with_view};
use wellfit_core_linalg::parallel::{self, Chunks, blocks};

use super::Cuts;
use super::bundles::Bundle;
use super::sums::Bin;
use crate::input::{Sample, key_value, sort_key};

/// The most rows by which the thresholds of a column are chosen.
const SAMPLE: usize = 200_000;

/// The most bytes that are gathered from a row at a time.
pub(super) const PANEL: usize = 32;

/// The most bytes that are summed in one pass over a block of rows. Their histograms fit in the
/// first cache; and with many more, processors mispredict which stores a load depends on.
const GROUP: usize = 9;

/// The bytes of a cache line.
const LINE: usize = 64;

pub(crate) struct Binned {
    pub(super) cuts: Vec<Cuts>,
    /// Where each column's bins start in a histogram, and then its length. A column's last bin is
    /// for missing values.
    pub(super) starts: Vec<usize>,
    bundles: Vec<Bundle>,
    /// Where the bins of each byte of a row start, and then the length of a histogram while it is summed.
    pub(super) byte_starts: Vec<usize>,
    /// The bytes of each pass, by panel.
    pub(super) panels: Vec<Vec<Range<usize>>>,
    pub(super) n_rows: usize,
    pub(super) stride: usize,
    // Invariant: a row's byte plus the matching one of `byte_starts` is below the last of those.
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

/// The fewest runs of at most `most` columns, of about equal length.
fn evenly(all: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let (start, len, count) = (all.start, all.len(), all.len().div_ceil(most));
    (0..count).map(move |at| start + at * len / count..start + (at + 1) * len / count)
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
        let used = |col: usize| {
            usize::from(columns[col * n..][..n].iter().fold(0, |most, &code| code.max(most))) + 1
        };
        let (bundles, len) = Bundle::pack(&parallel::map(p, n / 16, used), &starts, n);
        let (width, byte_starts) =
            (bundles.len(), bundles.iter().map(|bundle| bundle.start).chain([len]).collect());
        // Rows that nearly fill a power of two are padded to it, so that none crosses a cache line.
        let stride = Some(width.next_power_of_two())
            .filter(|&padded| padded <= LINE && 4 * width >= 3 * padded)
            .unwrap_or(width);
        let mut padded = vec![0_u8; n * stride + LINE + PANEL];
        let offset = padded.as_ptr().addr().wrapping_neg() % LINE;
        chunks.fill_rows(&mut padded[offset..][..n * stride], |rows, by_rows| {
            for (start, block) in rows.step_by(256).zip(by_rows.chunks_mut(256 * stride)) {
                for (byte, bundle) in bundles.iter().enumerate() {
                    let mut joint = [0_u8; 256];
                    for &(col, count) in &bundle.digits {
                        let pairs = joint.iter_mut().zip(&columns[col * n..][start..n]);
                        pairs.for_each(|(joint, &code)| {
                            *joint = joint.wrapping_mul(count as u8) + code
                        });
                    }
                    block
                        .chunks_exact_mut(stride)
                        .zip(joint)
                        .for_each(|(row, code)| row[byte] = code);
                }
            }
            true
        });
        let panels = evenly(0..width, PANEL).map(|panel| evenly(panel, GROUP).collect()).collect();
        Ok(Self {
            cuts,
            starts,
            bundles,
            byte_starts,
            panels,
            n_rows: n,
            stride,
            padded,
            offset,
            columns,
        })
    }

    /// The codes, with rows `stride` apart and `PANEL` spare bytes after the last.
    #[inline(always)]
    pub(super) fn by_rows(&self) -> &[u8] {
        &self.padded[self.offset..]
    }

    pub(super) fn column(&self, col: usize) -> &[u8] {
        &self.columns[col * self.n_rows..][..self.n_rows]
    }

    /// Empties a histogram, and makes it long enough to be summed into.
    pub(super) fn begin(&self, histogram: &mut Vec<Bin>) {
        histogram.clear();
        histogram.resize(self.byte_starts[self.bundles.len()], Bin::default());
    }

    /// Turns the sums of bytes into those of columns.
    pub(super) fn finish(&self, histogram: &mut Vec<Bin>) {
        self.bundles.iter().for_each(|bundle| bundle.unpack(&self.starts, histogram));
        histogram.truncate(self.n_bins());
    }

    /// The length of a histogram.
    pub(crate) fn n_bins(&self) -> usize {
        self.starts[self.cuts.len()]
    }
}
