//! Gradients in fixed point, and their histograms.
#![allow(unsafe_code)]

use std::ops::{Add, Sub};

use fearless_simd::{Level, Simd, dispatch, i64x2, prelude::*};

use super::bins::{Binned, GROUP};
use crate::input::unit_near;
use crate::unchecked::at_mut;

/// Adding this rounds a number below 2⁵¹ to an integer, which then stands in the sum's low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// The rows that are gathered at a time.
const BLOCK: usize = 1024;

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

/// Adds a block of rows to the histograms of the `N` columns that start at `starts`.
///
/// # Safety
/// Each start plus the matching byte of any word is an index of `histogram`.
#[inline(always)]
unsafe fn scatter<S: Simd, const N: usize>(
    simd: S,
    histogram: &mut [Bin],
    starts: &[usize],
    words: &[[u8; GROUP]],
    bins: &[Bin],
) {
    let starts: [usize; N] = std::array::from_fn(|at| starts[at]);
    for (word, bin) in words.iter().zip(bins) {
        let bin = i64x2::from_slice(simd, &bin.0);
        for (start, &code) in starts.iter().zip(word) {
            // SAFETY: the caller's promise.
            let sum = unsafe { at_mut(histogram, start + usize::from(code)) };
            (i64x2::from_slice(simd, &sum.0) + bin).store_slice(&mut sum.0);
        }
    }
}

/// Buffers into which a block of scattered rows is gathered, so that their loads overlap.
pub(super) struct Gatherer {
    bins: Vec<Bin>,
    words: Vec<[u8; GROUP]>,
}

impl Gatherer {
    pub(super) fn new() -> Self {
        Self { bins: vec![Bin::default(); BLOCK], words: vec![[0; GROUP]; 4 * (BLOCK + 8)] }
    }

    /// Adds `rows` to the histograms of all columns.
    pub(super) fn add(
        &mut self,
        binned: &Binned,
        gradients: &Gradients<'_>,
        rows: &[u32],
        histogram: &mut [Bin],
    ) {
        assert_eq!(histogram.len(), binned.n_bins());
        let width = binned.groups.len();
        for rows in rows.chunks(BLOCK) {
            let bins = &mut self.bins[..rows.len()];
            bins.iter_mut().zip(rows).for_each(|(bin, &row)| *bin = gradients.bin(row));
            for (first, groups) in (0..).step_by(4).zip(binned.groups.chunks(4)) {
                let (words, runs) = (&binned.words[first..], self.words.as_chunks_mut().0);
                match groups.len() {
                    1 => gather::<1>(words, width, rows, runs),
                    2 => gather::<2>(words, width, rows, runs),
                    3 => gather::<3>(words, width, rows, runs),
                    _ => gather::<4>(words, width, rows, runs),
                }
                for (columns, words) in groups.iter().zip(&*runs) {
                    let starts = &binned.starts[columns.clone()];
                    macro_rules! scatter {
                        ($($count:literal)*) => {
                            dispatch!(Level::new(), simd => match starts.len() {
                                // SAFETY: the words of these rows were just gathered from `binned`,
                                // whose codes stay within their columns' bins.
                                $($count => unsafe { scatter::<_, $count>(simd, histogram, starts, words, bins) },)*
                                _ => unreachable!("a group has one to eight columns"),
                            })
                        };
                    }
                    scatter!(1 2 3 4 5 6 7 8);
                }
            }
        }
    }
}

/// Copies `N` words of each row, each to a run of its own.
fn gather<const N: usize>(
    words: &[[u8; GROUP]],
    width: usize,
    rows: &[u32],
    runs: &mut [[[u8; GROUP]; BLOCK + 8]],
) {
    let runs: &mut [_; N] = runs.first_chunk_mut().expect("four runs");
    for (at, &row) in rows.iter().enumerate().take(BLOCK) {
        let own = &words[row as usize * width..][..N];
        for word in 0..N {
            runs[word][at] = own[word];
        }
    }
}
