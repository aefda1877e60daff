//! Products of a matrix with a few vectors.
//!
//! A general product packs its operands first, which costs as much as the arithmetic here.

use fearless_simd::prelude::*;
use wellfit_core::{Layout, View};

use crate::math::{Lane, Vector, splat};

/// The most vectors in one register tile.
const TILE: usize = 5;

/// The lines added in one sweep: few enough for the hardware prefetcher to follow.
const GROUP: usize = 8;

#[inline(always)]
fn load<S: Simd, T: Lane>(simd: S, values: &[T], at: usize) -> Vector<T, S> {
    Vector::<T, S>::from_slice(simd, &values[at..at + Vector::<T, S>::LEN])
}

#[inline(always)]
fn line<'a, T: Lane>(lines: &View<'a, T>, index: usize) -> &'a [T] {
    lines.row(index).expect("the matrix has adjacent rows or columns")
}

/// A run's last vector overlaps the one before. This is 1 in the lanes that are new, else 0.
#[inline(always)]
fn fresh_lanes<S: Simd, T: Lane>(simd: S, len: usize) -> Vector<T, S> {
    let lanes = Vector::<T, S>::LEN;
    Vector::<T, S>::from_fn(simd, |lane| T::from(lane + len % lanes >= lanes))
}

#[inline(always)]
fn scalar_dot<T: Lane>(a: &[T], b: &[T]) -> T {
    a.iter().zip(b).fold(T::of(0.0), |sum, (&a, &b)| sum + a * b)
}

#[inline(always)]
pub(crate) fn dot<S: Simd, T: Lane>(simd: S, a: &[T], b: &[T]) -> T {
    assert_eq!(a.len(), b.len());
    let lanes = Vector::<T, S>::LEN;
    let (a_steps, b_steps) = (a.chunks_exact(4 * lanes), b.chunks_exact(4 * lanes));
    let (a_rest, b_rest) = (a_steps.remainder(), b_steps.remainder());
    let mut sums = [splat::<S, T>(simd, 0.0); 4];
    for (a, b) in a_steps.zip(b_steps) {
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = load::<S, T>(simd, a, i * lanes).mul_add(load::<S, T>(simd, b, i * lanes), *sum);
        }
    }
    let whole = a_rest.len() - a_rest.len() % lanes;
    for at in (0..whole).step_by(lanes) {
        sums[0] = load::<S, T>(simd, a_rest, at).mul_add(load::<S, T>(simd, b_rest, at), sums[0]);
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
        + scalar_dot(&a_rest[whole..], &b_rest[whole..])
}

#[inline(always)]
pub(crate) fn multiply<S: Simd, T: Lane>(simd: S, x: View<'_, T>, vectors: &[T], out: &mut [T]) {
    let (n, p) = (x.n_rows(), x.n_cols());
    if n == 0 || p == 0 {
        return out.fill(T::of(0.0));
    }
    let count = vectors.len() / p;
    assert!(vectors.len() == count * p && out.len() == count * n);
    let by_rows = x.row(0).is_some() && (x.layout() == Layout::RowMajor || x.strides().0 != 1);
    let tile = count.div_ceil(count.div_ceil(TILE).max(1)).max(1);
    // AVX-512 has 32 registers, room for tiles twice as large.
    let wide = size_of::<Vector<T, S>>() >= 64;
    for (vectors, out) in vectors.chunks(tile * p).zip(out.chunks_mut(tile * n)) {
        macro_rules! tiles {
            ($($count:literal)*) => {
                match vectors.len() / p {
                    $(
                        $count if by_rows && (wide || $count <= 2) => {
                            dots::<S, T, 4, $count>(simd, x, vectors, out)
                        }
                        $count if by_rows => dots::<S, T, 2, $count>(simd, x, vectors, out),
                        $count if wide || $count <= 2 => {
                            sums::<S, T, 4, $count>(simd, x.transposed(), vectors, out)
                        }
                        $count => sums::<S, T, 2, $count>(simd, x.transposed(), vectors, out),
                    )*
                    _ => unreachable!("a tile holds 1 to TILE vectors"),
                }
            };
        }
        tiles!(1 2 3 4 5);
    }
}

/// `out[c][i]` is line `i` times vector `c`, in tiles of `R` lines by `C` vectors.
#[inline(always)]
fn dots<S: Simd, T: Lane, const R: usize, const C: usize>(
    simd: S,
    lines: View<'_, T>,
    vectors: &[T],
    out: &mut [T],
) {
    let (n, len, lanes) = (lines.n_rows(), lines.n_cols(), Vector::<T, S>::LEN);
    let mut runs = [vectors; C];
    for (c, run) in runs.iter_mut().enumerate() {
        *run = &vectors[c * len..][..len];
    }
    if len < lanes {
        for (run, out) in runs.iter().zip(out.chunks_exact_mut(n)) {
            out.iter_mut().enumerate().for_each(|(i, out)| *out = scalar_dot(line(&lines, i), run));
        }
        return;
    }
    let mut ends = [fresh_lanes::<S, T>(simd, len); C];
    for (end, run) in ends.iter_mut().zip(runs) {
        *end *= load::<S, T>(simd, run, len - lanes);
    }
    // Lines far apart are separate streams, which the prefetcher follows; neighbours are not.
    let apart = n.div_ceil(R);
    for first in 0..apart {
        let mut rows = [vectors; R];
        for (r, row) in rows.iter_mut().enumerate() {
            *row = &line(&lines, (first + r * apart).min(n - 1))[..len];
        }
        let mut tile = [[splat::<S, T>(simd, 0.0); C]; R];
        for step in 0..len / lanes {
            let mut factors = ends;
            for (factor, run) in factors.iter_mut().zip(runs) {
                *factor = load::<S, T>(simd, run, step * lanes);
            }
            add_outer::<S, T, R, C>(simd, &mut tile, &rows, step * lanes, &factors);
        }
        if len % lanes != 0 {
            add_outer::<S, T, R, C>(simd, &mut tile, &rows, len - lanes, &ends);
        }
        for (r, sums) in tile.iter().enumerate() {
            for (c, sum) in sums.iter().enumerate() {
                out[c * n + (first + r * apart).min(n - 1)] = sum.reduce_sum();
            }
        }
    }
}

#[inline(always)]
fn add_outer<S: Simd, T: Lane, const R: usize, const C: usize>(
    simd: S,
    tile: &mut [[Vector<T, S>; C]; R],
    rows: &[&[T]; R],
    at: usize,
    factors: &[Vector<T, S>; C],
) {
    for (sums, row) in tile.iter_mut().zip(rows) {
        let values = load::<S, T>(simd, row, at);
        for (sum, &factor) in sums.iter_mut().zip(factors) {
            *sum = values.mul_add(factor, *sum);
        }
    }
}

/// `out[c]` is the sum of the lines weighted by vector `c`, in tiles of `V` registers by `C`.
#[inline(always)]
fn sums<S: Simd, T: Lane, const V: usize, const C: usize>(
    simd: S,
    lines: View<'_, T>,
    vectors: &[T],
    out: &mut [T],
) {
    let (n, len, lanes) = (lines.n_rows(), lines.n_cols(), Vector::<T, S>::LEN);
    out.fill(T::of(0.0));
    for first in (0..n).step_by(GROUP) {
        let mut group = [(vectors, [T::of(0.0); C]); GROUP];
        let group = &mut group[..GROUP.min(n - first)];
        for (i, (values, factors)) in group.iter_mut().enumerate() {
            *values = line(&lines, first + i);
            factors.iter_mut().enumerate().for_each(|(c, f)| *f = vectors[c * n + first + i]);
        }
        if len < lanes {
            for (values, factors) in group.iter() {
                for (out, &factor) in out.chunks_exact_mut(len).zip(factors) {
                    out.iter_mut().zip(*values).for_each(|(out, &value)| *out += value * factor);
                }
            }
            continue;
        }
        let mut at = 0;
        while at + V * lanes <= len {
            add_lines::<S, T, V, C>(simd, group, at, None, out);
            at += V * lanes;
        }
        while at < len {
            let fresh = (at + lanes > len).then_some(fresh_lanes::<S, T>(simd, len));
            add_lines::<S, T, 1, C>(simd, group, at.min(len - lanes), fresh, out);
            at += lanes;
        }
    }
}

#[inline(always)]
fn add_lines<S: Simd, T: Lane, const V: usize, const C: usize>(
    simd: S,
    group: &[(&[T], [T; C])],
    at: usize,
    fresh: Option<Vector<T, S>>,
    out: &mut [T],
) {
    let (len, lanes) = (out.len() / C, Vector::<T, S>::LEN);
    let mut tile = [[splat::<S, T>(simd, 0.0); V]; C];
    for (values, factors) in group {
        let values = &values[at..at + V * lanes];
        for (sums, &factor) in tile.iter_mut().zip(factors) {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = load::<S, T>(simd, values, v * lanes).mul_add(factor, *sum);
            }
        }
    }
    for (c, sums) in tile.iter().enumerate() {
        let out = &mut out[c * len + at..][..V * lanes];
        for (out, &sum) in out.chunks_exact_mut(lanes).zip(sums) {
            let sum = if let Some(fresh) = fresh { sum * fresh } else { sum };
            (load::<S, T>(simd, out, 0) + sum).store_slice(out);
        }
    }
}
