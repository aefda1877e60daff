//! Exact sums of products of unsigned and signed bytes.
//!
//! A panel holds 16 columns. For every four rows it has one cache line, with each column's four
//! values side by side, which is what the dot-product instructions take.

use fearless_simd::Level;
use wellfit_core_linalg::vectorized;

/// The columns of a panel.
pub(super) const LANES: usize = 16;

/// The panels and the rows of a tile.
pub(super) const PANELS: usize = 4;
pub(super) const ROWS: usize = 6;

/// Four rows of one panel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
pub(super) struct Line(pub(super) [i8; 4 * LANES]);

pub(super) type Sums = [[i32; LANES]; PANELS];

/// Up to [`ROWS`] rows of bytes, and the [`PANELS`] panels that they are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    /// Rows of as many words as `lines` has entries. Each word is four bytes.
    pub(super) words: &'a [[u8; 4]],
    pub(super) lines: &'a [[Line; PANELS]],
    /// Whether each pair of neighbouring weights, times any bytes, fits in 16 bits.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub(super) narrow: bool,
}

impl Tile<'_> {
    /// Sets one entry of `sums` for each row.
    pub(super) fn multiply(self, level: Level, sums: &mut [Sums]) {
        #[cfg(target_arch = "x86_64")]
        if x86::multiply(self, level, sums) {
            return;
        }
        let _ = level;
        vectorized(
            #[inline(always)]
            || {
                for (sums, words) in sums.iter_mut().zip(self.words.chunks_exact(self.lines.len()))
                {
                    *sums = [[0; LANES]; PANELS];
                    for (word, lines) in words.iter().zip(self.lines) {
                        for (sums, line) in sums.iter_mut().zip(lines) {
                            for (sum, weights) in sums.iter_mut().zip(line.0.as_chunks::<4>().0) {
                                *sum += (0..4)
                                    .map(|at| i32::from(word[at]) * i32::from(weights[at]))
                                    .sum::<i32>();
                            }
                        }
                    }
                }
            },
        );
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(clippy::needless_range_loop)]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{Level, i8x32, i8x64, i32x8, i32x16};

    use super::{PANELS, ROWS, Sums, Tile};

    /// Returns whether this processor has instructions that are exact for the tile.
    pub(super) fn multiply(tile: Tile<'_>, level: Level, sums: &mut [Sums]) -> bool {
        let whole = sums.len() == ROWS;
        match (level.as_avx512(), level.as_avx2()) {
            (Some(simd), _) if whole => with_vnni::<ROWS>(simd, tile, 0, sums),
            (Some(simd), _) => {
                (0..sums.len()).for_each(|row| with_vnni::<1>(simd, tile, row, sums))
            }
            (_, Some(simd)) if tile.narrow && whole => {
                with_pairs::<{ ROWS / 2 }>(simd, tile, 0, sums);
                with_pairs::<{ ROWS / 2 }>(simd, tile, ROWS / 2, sums);
            }
            (_, Some(simd)) if tile.narrow => {
                (0..sums.len()).for_each(|row| with_pairs::<1>(simd, tile, row, sums))
            }
            _ => return false,
        }
        true
    }

    fearless_simd::kernel!(
        fn with_vnni<const R: usize>(simd: Avx512, tile: Tile<'_>, first: usize, out: &mut [Sums]) {
            let depth = tile.lines.len();
            let rows: [&[[u8; 4]]; R] =
                std::array::from_fn(|row| &tile.words[(first + row) * depth..][..depth]);
            let mut sums = [[_mm512_setzero_si512(); PANELS]; R];
            for at in 0..depth {
                let mut right = [_mm512_setzero_si512(); PANELS];
                for panel in 0..PANELS {
                    right[panel] = i8x64::load_array_ref(simd, &tile.lines[at][panel].0).into();
                }
                for row in 0..R {
                    let left = _mm512_set1_epi32(i32::from_le_bytes(rows[row][at]));
                    for panel in 0..PANELS {
                        sums[row][panel] =
                            _mm512_dpbusd_epi32(sums[row][panel], left, right[panel]);
                    }
                }
            }
            for row in 0..R {
                for panel in 0..PANELS {
                    out[first + row][panel] = i32x16::simd_from(simd, sums[row][panel]).into();
                }
            }
        }
    );

    fearless_simd::kernel!(
        /// Its first instruction adds pairs of products in 16 bits, and saturates unless the tile
        /// is narrow.
        fn with_pairs<const R: usize>(simd: Avx2, tile: Tile<'_>, first: usize, out: &mut [Sums]) {
            let (depth, ones) = (tile.lines.len(), _mm256_set1_epi16(1));
            let rows: [&[[u8; 4]]; R] =
                std::array::from_fn(|row| &tile.words[(first + row) * depth..][..depth]);
            for panel in 0..PANELS {
                let mut sums = [[_mm256_setzero_si256(); 2]; R];
                for at in 0..depth {
                    let line = &tile.lines[at][panel].0;
                    let right: [__m256i; 2] = [
                        i8x32::from_slice(simd, &line[..32]).into(),
                        i8x32::from_slice(simd, &line[32..]).into(),
                    ];
                    for row in 0..R {
                        let left = _mm256_set1_epi32(i32::from_le_bytes(rows[row][at]));
                        for half in 0..2 {
                            let quads =
                                _mm256_madd_epi16(_mm256_maddubs_epi16(left, right[half]), ones);
                            sums[row][half] = _mm256_add_epi32(sums[row][half], quads);
                        }
                    }
                }
                for row in 0..R {
                    for half in 0..2 {
                        i32x8::simd_from(simd, sums[row][half])
                            .store_slice(&mut out[first + row][panel][8 * half..][..8]);
                    }
                }
            }
        }
    );
}
