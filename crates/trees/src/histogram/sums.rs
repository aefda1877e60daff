//! Gradients in fixed point, and their histograms.
#![allow(unsafe_code)]

use std::ops::{Add, Sub};

use fearless_simd::{Level, Simd, dispatch, i64x2, prelude::*};

use wellfit_core_linalg::parallel::blocks;

use super::bins::{Binned, GROUP};
use crate::input::unit_near;
use crate::unchecked::{at_mut, prefetch_far};

/// Adding this rounds a number below 2⁵¹ to an integer, which then stands in the sum's low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// The rows that are gathered at a time.
const BLOCK: usize = 1024;

/// The rows between two requests for memory.
const STRIP: usize = 16;

/// The bytes of codes that stay in the cache without such requests.
const CACHED: usize = 1 << 20;

/// A row's gradient and curvature.
pub(crate) type Pair = [f32; 2];

/// A sum of gradients, and a count of rows above the bits of a sum of curvatures.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    /// `pairs` are in `units`, and the sums of their true absolute values are `totals`.
    pub(crate) fn new(pairs: &'a [Pair], units: [f64; 2], totals: [f64; 2]) -> Self {
        let count_shift = (62 - pairs.len().ilog2()).min(51);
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

/// A row's codes in one group of columns.
type Word = [u8; GROUP];

/// Buffers into which a block of scattered rows is gathered, so that their loads overlap.
#[derive(Default)]
pub(super) struct Block {
    bins: Vec<Bin>,
    words: Vec<Word>,
}

impl Block {
    /// Adds `rows` to the histograms of all columns.
    pub(super) fn add(
        &mut self,
        binned: &Binned,
        gradients: &Gradients<'_>,
        rows: &[u32],
        histogram: &mut [Bin],
    ) {
        assert_eq!(histogram.len(), binned.n_bins());
        let (codes, stride, gradients) = (binned.by_rows(), binned.stride, *gradients);
        let fetch = |row: u32| {
            prefetch_far(codes.as_ptr().wrapping_add(row as usize * stride));
            prefetch_far(gradients.pairs.as_ptr().wrapping_add(row as usize));
        };
        let pace = if codes.len() < CACHED { 0 } else { STRIP.div_ceil(binned.groups.len()) };
        for block in blocks(0..rows.len(), BLOCK) {
            // While one block is summed, the next one is on its way, a few rows for each strip.
            let mut ahead = &rows[block.end..rows.len().min(block.end + block.len())];
            let (rows, Self { bins, words }) = (&rows[block], &mut *self);
            bins.resize(rows.len(), Bin::default());
            words.resize(rows.len(), [0; GROUP]);
            bins.iter_mut().zip(rows).for_each(|(bin, &row)| *bin = gradients.bin(row));
            for columns in &binned.groups {
                let (codes, starts) = (&codes[columns.start..], &binned.starts[columns.clone()]);
                for (word, &row) in words.iter_mut().zip(rows) {
                    word.copy_from_slice(&codes[row as usize * stride..][..GROUP]);
                }
                let between =
                    || ahead.split_off(..pace).into_iter().flatten().for_each(|&row| fetch(row));
                macro_rules! scatter {
                    ($($count:literal)*) => {
                        dispatch!(Level::new(), simd => match starts.len() {
                            // SAFETY: the words were just gathered from these columns, whose codes
                            // stay within their bins, and the histogram has all bins.
                            $($count => unsafe { scatter::<_, $count>(simd, histogram, starts, words, bins, between) },)*
                            _ => unreachable!("a group has at most `GROUP` columns"),
                        })
                    };
                }
                scatter!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
            }
        }
    }
}

/// Adds a block of rows to the histograms of the `N` columns that start at `starts`, and calls
/// `between` before each strip of rows.
///
/// # Safety
/// Each start plus the matching byte of any word is an index of `histogram`.
#[inline(always)]
unsafe fn scatter<S: Simd, const N: usize>(
    simd: S,
    histogram: &mut [Bin],
    starts: &[usize],
    words: &[Word],
    bins: &[Bin],
    mut between: impl FnMut(),
) {
    let starts: [usize; N] = std::array::from_fn(|at| starts[at]);
    for (words, bins) in words.chunks(STRIP).zip(bins.chunks(STRIP)) {
        between();
        for (word, bin) in words.iter().zip(bins) {
            let bin = i64x2::from_slice(simd, &bin.0);
            for (start, &code) in starts.iter().zip(word) {
                // SAFETY: the caller's promise.
                let sum = unsafe { at_mut(histogram, start + usize::from(code)) };
                (i64x2::from_slice(simd, &sum.0) + bin).store_slice(&mut sum.0);
            }
        }
    }
}
