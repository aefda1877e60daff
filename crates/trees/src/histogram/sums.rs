//! Gradients in fixed point, and their histograms.
#![allow(unsafe_code)]

use std::ops::{Add, Sub};

use fearless_simd::{Level, Simd, dispatch, i64x2, prelude::*};
use serde::{Deserialize, Serialize};
use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::prefetch;

use super::bins::{Binned, PANEL};
use crate::input::unit_near;
use crate::unchecked::at_mut;

/// Adding this rounds a number below 2⁵¹ to an integer, which then stands in the sum's low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// The rows that are gathered at a time. They stay in the second cache, and are enough to repay
/// bringing each pass's histograms into the first.
const BLOCK: usize = 4096;

/// How many rows ahead memory is asked for.
const AHEAD: usize = 48;

/// A row's gradient and curvature.
pub(crate) type Pair = [f32; 2];

/// A sum of gradients, and a count of rows above the bits of a sum of curvatures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(align(16))]
pub(super) struct Bin(pub(super) [i64; 2]);

impl Add for Bin {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self([self.0[0].wrapping_add(other.0[0]), self.0[1].wrapping_add(other.0[1])])
    }
}

impl Sub for Bin {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self([self.0[0].wrapping_sub(other.0[0]), self.0[1].wrapping_sub(other.0[1])])
    }
}

/// One output's derivatives, and their fixed-point form.
#[derive(Clone, Copy)]
pub(crate) struct Gradients<'a> {
    pairs: &'a [Pair],
    /// From a pair to integers.
    scales: [f64; 2],
    /// From integers to true values.
    units: [f64; 2],
    pub(super) count_shift: u32,
}

impl<'a> Gradients<'a> {
    /// `pairs` are in `units`, and the sums of their true absolute values are `totals`, over the
    /// `rows` of all processes.
    pub(crate) fn new(pairs: &'a [Pair], units: [f64; 2], totals: [f64; 2], rows: usize) -> Self {
        let count_shift = (62 - rows.ilog2()).min(51);
        // Totals stay below half of their range, which leaves room for rounding.
        let steps =
            [0, 1].map(|at| unit_near(totals[at]) / (1_u64 << ([51, count_shift][at] - 2)) as f64);
        Self {
            pairs,
            scales: [units[0] / steps[0], units[1] / steps[1]],
            units: steps,
            count_shift,
        }
    }

    #[inline(always)]
    fn bin(&self, row: u32) -> Bin {
        let (pair, offsets) = (self.pairs[row as usize], [0, 1 << self.count_shift]);
        Bin(std::array::from_fn(|at| {
            let rounded = (f64::from(pair[at]) * self.scales[at] + ROUNDER).to_bits();
            (rounded as i64).wrapping_add(offsets[at] - ROUNDER.to_bits() as i64)
        }))
    }

    #[inline(always)]
    pub(super) fn rows(&self, bin: Bin) -> usize {
        (bin.0[1] >> self.count_shift) as usize
    }

    /// The true gradient and curvature. AVX2 converts no integers this wide, hence the rounder.
    #[inline(always)]
    pub(super) fn values(&self, bin: Bin) -> (f64, f64) {
        let float =
            |integer: i64| f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(integer)) - ROUNDER;
        (
            float(bin.0[0]) * self.units[0],
            float(bin.0[1] & ((1 << self.count_shift) - 1)) * self.units[1],
        )
    }
}

/// A row's codes in one panel of columns.
type Word = [u8; PANEL];

/// Buffers into which a block of scattered rows is gathered.
#[derive(Default)]
pub(super) struct Block {
    bins: Vec<Bin>,
    words: Vec<Word>,
}

/// Evaluates `$body` with the constant `$width` set to a number of columns.
macro_rules! with_width {
    ($columns:expr, $width:ident => $body:expr) => { with_width!($columns, $width => $body, 1 2 3 4 5 6 7 8 9) };
    ($columns:expr, $width:ident => $body:expr, $($count:literal)*) => {
        match $columns.len() {
            $($count => { const $width: usize = $count; $body })*
            _ => unreachable!("a pass has at most `GROUP` columns"),
        }
    };
}

impl Block {
    /// Adds `rows` to the histograms of all columns.
    ///
    /// Summing is bound by its stores and gathering by memory, so a panel's first pass does both.
    pub(super) fn add(
        &mut self,
        binned: &Binned,
        gradients: &Gradients<'_>,
        rows: &[u32],
        histogram: &mut [Bin],
    ) {
        assert!(
            Some(&histogram.len()) == binned.byte_starts.last()
                && gradients.pairs.len() == binned.n_rows
        );
        let room = self.bins.len().max(rows.len().min(BLOCK));
        self.bins.resize(room, Bin::default());
        self.words.resize(room, [0; PANEL]);
        for block in blocks(0..rows.len(), BLOCK) {
            let (bins, words) = (&mut self.bins[..block.len()], &mut self.words[..block.len()]);
            for groups in &binned.panels {
                let (first, rows) = (groups[0].start, &rows[block.start..]);
                let gather = Gather {
                    codes: &binned.by_rows()[first..],
                    stride: binned.stride,
                    gradients: *gradients,
                    rows,
                };
                dispatch!(Level::new(), simd => {
                    let starts = &binned.byte_starts[groups[0].clone()];
                    // SAFETY: the codes are those of these columns, and stay within their bins. The
                    // histogram has all bins, and there is a word for each pair.
                    with_width!(starts, N => unsafe {
                        match groups.len() {
                            1 => gather.pass::<_, N, false>(simd, histogram, starts, words, bins),
                            _ => gather.pass::<_, N, true>(simd, histogram, starts, words, bins),
                        }
                    });
                    for columns in &groups[1..] {
                        let (starts, skipped) = (&binned.byte_starts[columns.clone()], columns.start - first);
                        with_width!(starts, N => {
                            let starts: [usize; N] = std::array::from_fn(|at| starts[at]);
                            for (word, &bin) in words.iter().zip(&*bins) {
                                // SAFETY: as above; the first pass has filled the words.
                                unsafe { scatter(simd, histogram, &starts, &word[skipped..][..N], bin) };
                            }
                        });
                    }
                });
            }
        }
    }
}

/// Where the rows of a block, and those after it, are read from.
struct Gather<'a> {
    codes: &'a [u8],
    stride: usize,
    gradients: Gradients<'a>,
    rows: &'a [u32],
}

impl Gather<'_> {
    /// Adds as many rows as there are `words` to the histograms of the first `N` columns. With
    /// `KEEP`, it leaves their codes and gradients in `words` and `bins`.
    ///
    /// # Safety
    /// There is a whole word of codes for each pair, and its first `N` are as [`scatter`] needs.
    #[inline(always)]
    unsafe fn pass<S: Simd, const N: usize, const KEEP: bool>(
        &self,
        simd: S,
        histogram: &mut [Bin],
        starts: &[usize],
        words: &mut [Word],
        bins: &mut [Bin],
    ) {
        let Self { codes, stride, gradients, rows } = *self;
        let starts: [usize; N] = std::array::from_fn(|at| starts[at]);
        for (position, ((kept, bin), &row)) in words.iter_mut().zip(bins).zip(rows).enumerate() {
            if let Some(&later) = rows.get(position + AHEAD) {
                prefetch(codes.as_ptr().wrapping_add(later as usize * stride));
                prefetch(gradients.pairs.as_ptr().wrapping_add(later as usize));
            }
            let own = gradients.bin(row);
            // SAFETY: the row has a pair, or `bin` would have panicked; then the caller's promise.
            unsafe {
                let word = &*codes.as_ptr().add(row as usize * stride).cast::<Word>();
                if KEEP {
                    (*kept, *bin) = (*word, own);
                }
                scatter(simd, histogram, &starts, word, own);
            }
        }
    }
}

/// Adds one row to the histograms of the columns that start at `starts`.
///
/// # Safety
/// Each start plus the matching code is an index of `histogram`.
#[inline(always)]
unsafe fn scatter<S: Simd, const N: usize>(
    simd: S,
    histogram: &mut [Bin],
    starts: &[usize; N],
    codes: &[u8],
    bin: Bin,
) {
    let bin = i64x2::from_slice(simd, &bin.0);
    for (start, &code) in starts.iter().zip(codes) {
        // SAFETY: the caller's promise.
        let sum = unsafe { at_mut(histogram, start + usize::from(code)) };
        (i64x2::from_slice(simd, &sum.0) + bin).store_slice(&mut sum.0);
    }
}
