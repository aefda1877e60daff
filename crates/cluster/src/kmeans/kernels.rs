//! The SIMD kernels of k-means.

use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;
use wellfit_core::View;
use wellfit_core_linalg::tiles::Tiled;

/// `f32` or `f64`.
pub(super) trait Scalar: Tiled + SimdFloatElement {}

impl<T: Tiled + SimdFloatElement> Scalar for T {}

pub(super) type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The most lanes of a vector.
const MAX_LANES: usize = 16;

/// Evaluates an expression with the token of the best instructions of this processor.
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}

pub(super) use with_simd;

/// The squared distance of two rows.
#[inline(always)]
pub(super) fn squared<S: Simd, T: Scalar>(simd: S, a: &[T], b: &[T]) -> f64 {
    let (lanes, mut done, mut total) = (Vector::<T, S>::LEN, 0, T::of(0.0));
    if a.len() >= lanes {
        let mut sums = [Vector::<T, S>::splat(simd, total); 4];
        for (a, b) in a.chunks_exact(4 * lanes).zip(b.chunks_exact(4 * lanes)) {
            for (at, sum) in sums.iter_mut().enumerate() {
                let gap = Vector::<T, S>::from_slice(simd, &a[at * lanes..][..lanes])
                    - Vector::<T, S>::from_slice(simd, &b[at * lanes..][..lanes]);
                *sum = gap.mul_add(gap, *sum);
            }
        }
        done = a.len() - a.len() % (4 * lanes);
        for (a, b) in a[done..].chunks_exact(lanes).zip(b[done..].chunks_exact(lanes)) {
            let gap = Vector::<T, S>::from_slice(simd, a) - Vector::<T, S>::from_slice(simd, b);
            sums[0] = gap.mul_add(gap, sums[0]);
        }
        (done, total) =
            (a.len() - a.len() % lanes, ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum());
    }
    for (&a, &b) in a[done..].iter().zip(&b[done..]) {
        total += (a - b) * (a - b);
    }
    total.as_f64()
}

/// [`squared`], outside a hot loop.
pub(super) fn squared_apart<T: Scalar>(a: &[T], b: &[T]) -> f64 {
    with_simd!(simd => squared(simd, a, b))
}

/// The least of the first `len` squares, its first index, and the least of the others. The slice
/// is padded to whole vectors. NaN counts as infinity.
#[inline(always)]
pub(super) fn two_least<S: Simd, T: Scalar>(
    simd: S,
    squares: &[T],
    len: usize,
) -> (f64, usize, f64) {
    let (lanes, infinity) =
        (Vector::<T, S>::LEN, Vector::<T, S>::splat(simd, T::of(f64::INFINITY)));
    let mut indices = Vector::<T, S>::from_fn(simd, |lane| T::of(lane as f64));
    let (mut least, mut at, mut second) = (infinity, indices, infinity);
    for values in squares[..len.next_multiple_of(lanes)].chunks_exact(lanes) {
        let values = indices
            .simd_lt(T::of(len as f64))
            .select(Vector::<T, S>::from_slice(simd, values), infinity);
        let lower = values.simd_lt(least);
        second = SimdBase::min(lower.select(least, values), second);
        (least, at) = (lower.select(values, least), lower.select(indices, at));
        indices += T::of(lanes as f64);
    }
    let best = least.reduce_min();
    let first = least.simd_eq(best).select(at, infinity).reduce_min();
    (
        best.as_f64(),
        first.as_f64() as usize,
        at.simd_eq(first).select(second, least).reduce_min().as_f64(),
    )
}

/// Copies the given rows, which are in rising order, to `out`, one after another.
pub(super) fn gather<T: Scalar>(x: View<'_, T>, rows: &[usize], out: &mut Vec<T>) {
    let p = x.n_cols();
    out.resize(out.len().max(rows.len() * p), T::of(0.0));
    with_simd!(simd => {
        if x.strides().1 == 1 {
            for (out, &row) in out.chunks_exact_mut(p).zip(rows) {
                copy(simd, x.row(row).unwrap_or_default(), out);
            }
            return;
        }
        let done = if x.strides().0 == 1 { transpose(simd, x, rows, out) } else { 0 };
        for col in done..p {
            for (out, &row) in out.chunks_exact_mut(p).zip(rows) {
                out[col] = x.get(row, col);
            }
        }
    });
}

/// A copy without the start-up cost of `memcpy`.
#[inline(always)]
fn copy<S: Simd, T: Scalar>(simd: S, from: &[T], to: &mut [T]) {
    let (lanes, len) = (Vector::<T, S>::LEN, from.len());
    if len >= lanes {
        for at in (0..len - lanes).step_by(lanes).chain([len - lanes]) {
            Vector::<T, S>::from_slice(simd, &from[at..at + lanes])
                .store_slice(&mut to[at..at + lanes]);
        }
    } else {
        for at in 0..lanes {
            if at < len {
                to[at] = from[at];
            }
        }
    }
}

/// Gathers from adjacent columns by turning squares of vectors. Returns how many columns it did.
#[inline(always)]
fn transpose<S: Simd, T: Scalar>(simd: S, x: View<'_, T>, rows: &[usize], out: &mut [T]) -> usize {
    let (n, p, lanes) = (x.n_rows(), x.n_cols(), Vector::<T, S>::LEN);
    if n < lanes || p < lanes {
        return 0;
    }
    for first in (0..p - lanes).step_by(lanes).chain([p - lanes]) {
        let mut columns: [&[T]; MAX_LANES] = [&[]; MAX_LANES];
        for (col, column) in columns[..lanes].iter_mut().enumerate() {
            *column = &x.transposed().row(first + col).unwrap_or_default()[..n];
        }
        let mut next = 0;
        while let Some(&row) = rows.get(next) {
            let top = (row - row % lanes).min(n - lanes);
            let mut square = [Vector::<T, S>::splat(simd, T::of(0.0)); MAX_LANES];
            for col in 0..lanes {
                square[col] = Vector::<T, S>::from_slice(simd, &columns[col][top..top + lanes]);
            }
            for _ in 0..lanes.ilog2() {
                let before = square;
                for at in 0..lanes / 2 {
                    (square[2 * at], square[2 * at + 1]) =
                        before[at].interleave(before[at + lanes / 2]);
                }
            }
            while let Some(&row) = rows.get(next).filter(|&&row| row < top + lanes) {
                square[row - top].store_slice(&mut out[next * p + first..][..lanes]);
                next += 1;
            }
        }
    }
    p
}
