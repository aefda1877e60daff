//! The register tiles.

use fearless_simd::prelude::*;

use super::{Measure, PANEL, Panels};
use crate::Real;
use crate::math::{Exp, Kernel, Lane, Vector, splat};
use crate::skinny::dot;

/// The vectors across one register tile.
const ACROSS: usize = 3;

/// The left rows that pass over a panel before the next is loaded.
const BATCH: usize = 128;

const PRODUCT: u8 = 0;
const SQUARED: u8 = 1;
const ABSOLUTE: u8 = 2;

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
        // AVX-512 has 32 registers, room for tiles twice as tall.
        let tall = size_of::<Vector<T, S>>() >= 64;
        let height = if tall { 8 } else { 4 };
        let mut norms = [T::of(0.0); BATCH];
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
                    let group =
                        &rows[done..][..if remaining < 3 { 1 } else { remaining.min(height) }];
                    let out = &mut out[(batch * BATCH + done) * stride + first..];
                    if group.len() == 1 {
                        self.measured::<S, 1>(simd, group, panel, out);
                    } else if tall {
                        self.measured::<S, 8>(simd, group, panel, out);
                    } else {
                        self.measured::<S, 4>(simd, group, panel, out);
                    }
                    for row in 0..group.len() {
                        let out = &mut out[row * stride..][..PANEL];
                        self.finish(simd, norms[done + row], first, out);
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
        out: &mut [T],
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
        out: &mut [T],
    ) {
        let (lanes, stride, zero) =
            (Vector::<T, S>::LEN, self.right.stride(), splat::<S, T>(simd, 0.0));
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
            for (r, sums) in sums.into_iter().enumerate() {
                if r < rows.len() {
                    let out = &mut out[r * stride + offset..][..ACROSS * lanes];
                    for v in 0..ACROSS {
                        sums[v].store_slice(&mut out[v * lanes..][..lanes]);
                    }
                }
            }
        }
    }

    /// Completes one row's sums against one panel, while they are still in the first cache.
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, norm: T, first: usize, out: &mut [T]) {
        let (lanes, zero) = (Vector::<T, S>::LEN, splat::<S, T>(simd, 0.0));
        if self.measure == Measure::Expanded {
            let norms = self.right.norms[first..][..PANEL].chunks_exact(lanes);
            for (out, norms) in out.chunks_exact_mut(lanes).zip(norms) {
                let both = Vector::<T, S>::from_slice(simd, norms) + norm;
                let value = Vector::<T, S>::from_slice(simd, out).mul_add(T::of(-2.0), both);
                value.simd_lt(zero).select(zero, value).store_slice(out);
            }
        }
        if let Some(decay) = self.decay {
            for out in out.chunks_exact_mut(lanes) {
                let exponent = Vector::<T, S>::from_slice(simd, out) * T::of(-decay);
                Exp::apply::<S, T>(simd, exponent).store_slice(out);
            }
        }
    }
}
