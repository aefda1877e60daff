//! Exact sums of products of unsigned and signed bytes.
//!
//! A panel holds 16 columns. For every four rows it has one cache line, with each column's four
//! values side by side, which is what the dot-product instructions take.

use fearless_simd::{Level, dispatch};

/// The columns of a panel.
pub(crate) const LANES: usize = 16;

/// The most panels and rows of a tile.
pub(super) const PANELS: usize = 4;
pub(super) const ROWS: usize = 6;

/// Four rows of one panel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
pub(super) struct Line(pub(super) [i8; 4 * LANES]);

pub(super) type Sums = [[i32; LANES]; PANELS];

/// Up to [`ROWS`] rows of bytes, and up to [`PANELS`] panels that they are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    /// Rows of `depth` words. Each word is four bytes.
    pub(super) words: &'a [[u8; 4]],
    /// Panels of `depth` lines.
    pub(super) lines: &'a [Line],
    pub(super) depth: usize,
    /// Whether each pair of neighbouring weights, times any bytes, fits in 16 bits.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub(super) narrow: bool,
}

impl Tile<'_> {
    /// Sets one entry of `sums` for each row, as far as there are panels.
    pub(super) fn multiply(self, level: Level, sums: &mut [Sums]) {
        #[cfg(target_arch = "x86_64")]
        if x86::multiply(self, level, sums) {
            return;
        }
        dispatch!(level, _ => self.plainly(sums));
    }

    #[inline(always)]
    fn plainly(self, sums: &mut [Sums]) {
        for (sums, words) in sums.iter_mut().zip(self.words.chunks_exact(self.depth)) {
            for (sums, lines) in sums.iter_mut().zip(self.lines.chunks_exact(self.depth)) {
                *sums = [0; LANES];
                for (word, line) in words.iter().zip(lines) {
                    for (sum, weights) in sums.iter_mut().zip(line.0.as_chunks::<4>().0) {
                        *sum += (0..4)
                            .map(|at| i32::from(word[at]) * i32::from(weights[at]))
                            .sum::<i32>();
                    }
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(clippy::needless_range_loop)]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx512, Level, i8x32, i8x64, i32x8, i32x16};

    use super::{Line, PANELS, ROWS, Sums, Tile};

    /// Returns whether this processor has instructions that are exact for the tile.
    pub(super) fn multiply(tile: Tile<'_>, level: Level, sums: &mut [Sums]) -> bool {
        let whole = sums.len() == ROWS;
        match (level.as_avx512(), level.as_avx2()) {
            (Some(simd), _) if whole => any_panels::<ROWS>(simd, tile, 0, sums),
            (Some(simd), _) => {
                (0..sums.len()).for_each(|row| any_panels::<1>(simd, tile, row, sums))
            }
            (_, Some(simd)) if tile.narrow => {
                for first in (0..sums.len()).step_by(3) {
                    match sums.len() - first {
                        1 => with_pairs::<1>(simd, tile, first, sums),
                        2 => with_pairs::<2>(simd, tile, first, sums),
                        _ => with_pairs::<3>(simd, tile, first, sums),
                    }
                }
            }
            _ => return false,
        }
        true
    }

    fn any_panels<const R: usize>(simd: Avx512, tile: Tile<'_>, first: usize, out: &mut [Sums]) {
        match tile.lines.len() / tile.depth {
            1 => with_vnni::<R, 1>(simd, tile, first, out),
            2 => with_vnni::<R, 2>(simd, tile, first, out),
            3 => with_vnni::<R, 3>(simd, tile, first, out),
            _ => with_vnni::<R, PANELS>(simd, tile, first, out),
        }
    }

    fearless_simd::kernel!(
        fn with_vnni<const R: usize, const P: usize>(
            simd: Avx512,
            tile: Tile<'_>,
            first: usize,
            out: &mut [Sums],
        ) {
            let depth = tile.depth;
            let panels: [&[Line]; P] =
                std::array::from_fn(|panel| &tile.lines[panel * depth..][..depth]);
            let rows: [&[[u8; 4]]; R] =
                std::array::from_fn(|row| &tile.words[(first + row) * depth..][..depth]);
            let mut sums = [[_mm512_setzero_si512(); P]; R];
            for at in 0..depth {
                let mut right = [_mm512_setzero_si512(); P];
                for panel in 0..P {
                    right[panel] = i8x64::load_array_ref(simd, &panels[panel][at].0).into();
                }
                for row in 0..R {
                    let left = _mm512_set1_epi32(i32::from_le_bytes(rows[row][at]));
                    for panel in 0..P {
                        sums[row][panel] =
                            _mm512_dpbusd_epi32(sums[row][panel], left, right[panel]);
                    }
                }
            }
            for row in 0..R {
                for panel in 0..P {
                    out[first + row][panel] = i32x16::simd_from(simd, sums[row][panel]).into();
                }
            }
        }
    );

    fearless_simd::kernel!(
        /// Its first instruction adds pairs of products in 16 bits, and saturates unless the tile
        /// is narrow.
        fn with_pairs<const R: usize>(simd: Avx2, tile: Tile<'_>, first: usize, out: &mut [Sums]) {
            let (depth, ones) = (tile.depth, _mm256_set1_epi16(1));
            let rows: [&[[u8; 4]]; R] =
                std::array::from_fn(|row| &tile.words[(first + row) * depth..][..depth]);
            for (panel, lines) in tile.lines.chunks_exact(depth).enumerate() {
                let mut sums = [[_mm256_setzero_si256(); 2]; R];
                for at in 0..depth {
                    let line = &lines[at].0;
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
