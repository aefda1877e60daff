//! The register tiles.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;

use super::{Measure, PANEL, Panels};
use crate::Real;
use crate::math::{Lane, Vector, polynomial, splat};
use crate::skinny::dot;

/// The vectors across one register tile.
const ACROSS: usize = 3;

/// The left rows that pass over a panel before the next is loaded.
const BATCH: usize = 120;

const PRODUCT: u8 = 0;
const SQUARED: u8 = 1;
const ABSOLUTE: u8 = 2;

/// Where register tiles land. Its fixed shape lets the compiler keep a tile in registers until then.
#[repr(align(64))]
struct Sums<T>([[T; PANEL]; 8]);

pub(super) struct Job<'a, T> {
    pub(super) measure: Measure,
    pub(super) decay: Option<f64>,
    pub(super) left: &'a [T],
    pub(super) rows: &'a [u32],
    pub(super) right: &'a Panels<T>,
}

impl<T: Lane + Real> Job<'_, T> {
    #[inline(always)]
    fn line(&self, row: u32) -> &[T] {
        &self.left[row as usize * self.right.cols..][..self.right.cols]
    }

    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, simd: S, out: &mut [T]) {
        let stride = self.right.stride();
        // AVX-512 has 32 registers. With 16, a fourth row would spill a sum to memory.
        let tall = size_of::<Vector<T, S>>() >= 64;
        let height = if tall { 8 } else { 3 };
        let (mut norms, mut sums) = ([T::of(0.0); BATCH], Sums([[T::of(0.0); PANEL]; 8]));
        for (batch, rows) in self.rows.chunks(BATCH).enumerate() {
            if self.measure == Measure::Expanded {
                for (norm, &row) in norms.iter_mut().zip(rows) {
                    *norm = dot(simd, self.line(row), self.line(row));
                }
            }
            for first in (0..stride).step_by(PANEL) {
                let (panel, mut done) = (self.right.panel(first), 0);
                while done < rows.len() {
                    let remaining = rows.len() - done;
                    let group = &rows[done..]
                        [..if remaining < height / 4 + 1 { 1 } else { remaining.min(height) }];
                    let out = &mut out[(batch * BATCH + done) * stride + first..];
                    if group.len() == 1 {
                        self.measured::<S, 1>(simd, group, panel, &mut sums);
                    } else if tall {
                        self.measured::<S, 8>(simd, group, panel, &mut sums);
                    } else {
                        self.measured::<S, 3>(simd, group, panel, &mut sums);
                    }
                    for row in 0..group.len() {
                        let out = &mut out[row * stride..][..PANEL];
                        self.finish(simd, &sums.0[row], norms[done + row], first, out);
                    }
                    done += group.len();
                }
            }
        }
    }

    #[inline(always)]
    fn measured<S: Simd, const R: usize>(
        &self,
        simd: S,
        rows: &[u32],
        panel: &[[T; PANEL]],
        out: &mut Sums<T>,
    ) {
        match self.measure {
            Measure::Product | Measure::Expanded => {
                self.sums::<S, R, PRODUCT>(simd, rows, panel, out)
            }
            Measure::Squared => self.sums::<S, R, SQUARED>(simd, rows, panel, out),
            Measure::Absolute => self.sums::<S, R, ABSOLUTE>(simd, rows, panel, out),
        }
    }

    /// Up to `R` rows against one panel. A short group repeats its last row.
    #[inline(always)]
    fn sums<S: Simd, const R: usize, const TERM: u8>(
        &self,
        simd: S,
        rows: &[u32],
        panel: &[[T; PANEL]],
        out: &mut Sums<T>,
    ) {
        let (lanes, zero) = (Vector::<T, S>::LEN, splat::<S, T>(simd, 0.0));
        let mut lines = [self.left; R];
        for (r, line) in lines.iter_mut().enumerate() {
            *line = &self.line(rows[r.min(rows.len() - 1)])[..panel.len()];
        }
        for part in 0..PANEL / (ACROSS * lanes) {
            let offset = part * ACROSS * lanes;
            let mut sums = [[zero; ACROSS]; R];
            for col in 0..panel.len() {
                let mut right = [zero; ACROSS];
                for (v, right) in right.iter_mut().enumerate() {
                    *right = Vector::<T, S>::from_slice(
                        simd,
                        &panel[col][offset + v * lanes..][..lanes],
                    );
                }
                for r in 0..R {
                    let left = Vector::<T, S>::splat(simd, lines[r][col]);
                    for v in 0..ACROSS {
                        let gap = right[v] - left;
                        sums[r][v] = match TERM {
                            PRODUCT => right[v].mul_add(left, sums[r][v]),
                            SQUARED => gap.mul_add(gap, sums[r][v]),
                            _ => SimdBase::abs(gap) + sums[r][v],
                        };
                    }
                }
            }
            for (out, sums) in out.0.iter_mut().zip(&sums) {
                for (v, sum) in sums.iter().enumerate() {
                    sum.store_slice(&mut out[offset + v * lanes..][..lanes]);
                }
            }
        }
    }

    /// Completes one row's sums against the panel that begins at `first`.
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, sums: &[T; PANEL], norm: T, first: usize, out: &mut [T]) {
        let (lanes, zero) = (Vector::<T, S>::LEN, splat::<S, T>(simd, 0.0));
        let (out, norms) = (&mut out[..PANEL], &self.right.norms[first..][..PANEL]);
        for at in (0..PANEL).step_by(lanes) {
            let mut value = Vector::<T, S>::from_slice(simd, &sums[at..at + lanes]);
            if self.measure == Measure::Expanded {
                let both = Vector::<T, S>::from_slice(simd, &norms[at..at + lanes]) + norm;
                let squared = value.mul_add(T::of(-2.0), both);
                value = squared.simd_lt(zero).select(zero, squared);
            }
            if let Some(decay) = self.decay {
                value = decayed::<S, T>(simd, value, decay);
            }
            value.store_slice(&mut out[at..at + lanes]);
        }
    }
}

/// Taylor's coefficients of `2ˣ`.
const POWER_OF_TWO: [f64; 14] = {
    let (mut terms, mut k) = ([1.0; 14], 1);
    while k < terms.len() {
        terms[k] = terms[k - 1] * LN_2 / k as f64;
        k += 1;
    }
    terms
};

/// `exp(−decay · v)` for `v` of at least 0.
///
/// The exponent is rounded already and cannot overflow, which spares the general `exp`'s guards and
/// exact reduction.
#[inline(always)]
fn decayed<S: Simd, T: Lane>(simd: S, value: Vector<T, S>, decay: f64) -> Vector<T, S> {
    // Adding this rounds to an integer, and leaves a biased exponent in the lowest bits.
    let magic = splat::<S, T>(simd, 1.5 * (1_u64 << T::FRACTION_BITS) as f64 + T::BIAS);
    let factor = splat::<S, T>(simd, -decay * LOG2_E);
    let rounded = value.mul_add(factor, magic);
    let fraction = value.mul_add(factor, magic - rounded);
    let series = polynomial::<S, T>(simd, &POWER_OF_TWO[..=T::EXP_TERMS], fraction);
    let whole = Vector::<T, S>::from_bits(rounded.to_bits() << T::FRACTION_BITS);
    let tiny = rounded.simd_lt(magic + T::of(T::EXP_LOW * LOG2_E));
    tiny.select(splat::<S, T>(simd, 0.0), series * whole)
}
