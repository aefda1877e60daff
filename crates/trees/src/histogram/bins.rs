//! The training rows as bytes, by rows and perhaps also by columns.

use std::ops::Range;

use wellfit_core::AnyView;
use wellfit_core_linalg::on_huge_pages;
use wellfit_core_linalg::parallel::{self, Chunks, blocks};

use super::Cuts;
use super::bundles::Bundle;
use super::sums::Bin;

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
    pub(crate) n_rows: usize,
    pub(super) stride: usize,
    // Invariant: a row's byte plus the matching one of `byte_starts` is below the last of those.
    padded: Vec<u8>,
    offset: usize,
    /// The codes again by columns, which divide rows faster; empty where memory counts for more.
    columns: Vec<u8>,
}

/// The fewest runs of at most `most` columns, of about equal length.
fn evenly(all: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let (start, len, count) = (all.start, all.len(), all.len().div_ceil(most));
    (0..count).map(move |at| start + at * len / count..start + (at + 1) * len / count)
}

/// The codes of `x`, column after column.
fn encode(x: AnyView<'_>, cuts: &[Cuts]) -> Vec<u8> {
    let mut columns = on_huge_pages(vec![0; x.n_rows() * cuts.len()]);
    Chunks::new(x.n_rows(), 8 * cuts.len()).fill_columns(&mut columns, |rows, columns| {
        for block in blocks(0..rows.len(), 256) {
            let x = x.rows(rows.start + block.start..rows.start + block.end);
            for (col, (cuts, codes)) in cuts.iter().zip(&mut *columns).enumerate() {
                cuts.encode(x, col, cuts.n_bins() as u8, &mut codes[block.clone()]);
            }
        }
        true
    });
    columns
}

impl Binned {
    /// Bins every row of `x`.
    pub(crate) fn new(x: AnyView<'_>, cuts: Vec<Cuts>) -> Self {
        let (n, columns) = (x.n_rows(), encode(x, &cuts));
        let used = |col: usize| {
            usize::from(columns[col * n..][..n].iter().fold(0, |most, &code| code.max(most))) + 1
        };
        let mut binned = Self::for_codes(&parallel::map(cuts.len(), n / 16, used), cuts, n);
        binned.interleave(0, &columns);
        Self { columns, ..binned }
    }

    /// Room for `n_rows` rows, to be [filled](Self::fill) batch by batch.
    pub(crate) fn empty(cuts: Vec<Cuts>, n_rows: usize) -> Self {
        Self::for_codes(&Vec::from_iter(cuts.iter().map(|cuts| cuts.n_bins() + 1)), cuts, n_rows)
    }

    /// Bins `x` as the rows from `first` on. It is for a table that began [`empty`](Self::empty).
    pub(crate) fn fill(&mut self, first: usize, x: AnyView<'_>) {
        assert!(self.columns.is_empty());
        self.interleave(first, &encode(x, &self.cuts));
    }

    /// Rows of zeros, for columns that use `counts` codes each.
    fn for_codes(counts: &[usize], cuts: Vec<Cuts>, n_rows: usize) -> Self {
        let mut starts = vec![0];
        cuts.iter().for_each(|cuts| starts.push(starts[starts.len() - 1] + cuts.n_bins() + 1));
        let (bundles, len) = Bundle::pack(counts, &starts, n_rows);
        let (width, byte_starts) =
            (bundles.len(), bundles.iter().map(|bundle| bundle.start).chain([len]).collect());
        // Rows that nearly fill a power of two are padded to it, so that none crosses a cache line.
        let stride = Some(width.next_power_of_two())
            .filter(|&padded| padded <= LINE && 4 * width >= 3 * padded)
            .unwrap_or(width);
        let padded = on_huge_pages(vec![0_u8; n_rows * stride + LINE + PANEL]);
        let offset = padded.as_ptr().addr().wrapping_neg() % LINE;
        let panels = evenly(0..width, PANEL).map(|panel| evenly(panel, GROUP).collect()).collect();
        Self {
            cuts,
            starts,
            bundles,
            byte_starts,
            panels,
            n_rows,
            stride,
            padded,
            offset,
            columns: Vec::new(),
        }
    }

    /// Writes the codes of `columns` to the rows from `first` on.
    fn interleave(&mut self, first: usize, columns: &[u8]) {
        let (n, stride, bundles) = (columns.len() / self.cuts.len(), self.stride, &self.bundles);
        let rows = &mut self.padded[self.offset + first * stride..][..n * stride];
        Chunks::new(n, 8 * self.cuts.len()).fill_rows(rows, |rows, by_rows| {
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
    }

    /// The codes, with rows `stride` apart and `PANEL` spare bytes after the last.
    #[inline(always)]
    pub(super) fn by_rows(&self) -> &[u8] {
        &self.padded[self.offset..]
    }

    /// Bytes that hold a column, their stride, and the side of each, given the side of each code.
    pub(super) fn sides(&self, col: usize, right: [bool; 256]) -> ((&[u8], usize), [bool; 256]) {
        if !self.columns.is_empty() {
            return ((&self.columns[col * self.n_rows..][..self.n_rows], 1), right);
        }
        let find = |(byte, bundle): (usize, &Bundle)| {
            let at = bundle.digits.iter().position(|digit| digit.0 == col)?;
            Some((
                byte,
                bundle.digits[at + 1..].iter().map(|digit| digit.1).product(),
                bundle.digits[at].1,
            ))
        };
        let (byte, place, count): (usize, usize, usize) =
            self.bundles.iter().enumerate().find_map(find).expect("each column is in a bundle");
        (
            (&self.by_rows()[byte..], self.stride),
            std::array::from_fn(|joint| right[joint / place % count]),
        )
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
