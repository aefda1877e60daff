//! Loops that several operations share. Each runs on one thread.

use wellfit_core::{Error, Result};
use wellfit_core_linalg::Real;
#[doc(hidden)]
pub use wellfit_core_linalg::vectorized;

use crate::{Scalar, Shape, Tensor, kernel};

const LANES: usize = 16;

/// Folds `term(a[i], b[i])` in lanes that the compiler turns into vectors.
#[inline(always)]
fn fold_lanes<T: Scalar>(
    [a, b]: [&[T]; 2],
    start: T,
    term: impl Fn(T, T) -> T,
    merge: impl Fn(T, T) -> T,
) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut total = start;
    if !a.is_empty() {
        let mut lanes = [start; LANES];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                lanes[lane] = merge(lanes[lane], term(a[lane], b[lane]));
            }
        }
        let half: [T; 8] = std::array::from_fn(|lane| merge(lanes[lane], lanes[lane + 8]));
        let rest: [T; 4] = std::array::from_fn(|lane| merge(half[lane], half[lane + 4]));
        total = merge(merge(rest[0], rest[2]), merge(rest[1], rest[3]));
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total = merge(total, term(a, b));
    }
    total
}

/// The sum of `term(a[i], b[i])`, for use inside a [`kernel!`].
#[inline(always)]
pub fn sum_of<T: Scalar>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> T {
    fold_lanes([a, b], T::of(0.0), term, |a, b| a + b)
}

/// The largest value that is not NaN, for use inside a [`kernel!`].
#[inline(always)]
pub fn largest<T: Scalar>(values: &[T]) -> T {
    fold_lanes([values; 2], T::of(f64::NEG_INFINITY), |a, _| a, |a, b| if b > a { b } else { a })
}

/// The place of the first largest value.
pub fn arg_max<T: Scalar>(values: &[T]) -> usize {
    (1..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}

kernel! {
    /// Sets every value.
    pub fn fill<T>(values: &mut [T], value: T) {
        values.fill(value);
    }

    /// Multiplies every value.
    pub fn scale<T>(values: &mut [T], factor: T) {
        values.iter_mut().for_each(|value| *value *= factor);
    }

    /// Multiplies each value by its own factor.
    pub fn multiply<T>(values: &mut [T], factors: &[T]) {
        values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    }

    /// Adds the rows of a row-major matrix to `sums`, which is as long as a row.
    pub fn add_rows<T>(sums: &mut [T], matrix: &[T]) {
        let (width, (blocks, rest)) = (sums.len().max(1), sums.as_chunks_mut::<LANES>());
        // A few rows at a time stay in cache while each block of sums passes over them.
        for rows in matrix.chunks(32 * width) {
            for (block, sums) in blocks.iter_mut().enumerate() {
                let mut lanes = [0.0; LANES];
                for row in rows.chunks_exact(width) {
                    let row = &row[block * LANES..][..LANES];
                    (0..LANES).for_each(|lane| lanes[lane] += row[lane]);
                }
                (0..LANES).for_each(|lane| sums[lane] += lanes[lane]);
            }
            for (col, sum) in (blocks.len() * LANES..).zip(&mut *rest) {
                *sum += rows.chunks_exact(width).map(|row| row[col]).sum::<T>();
            }
        }
    }

    /// The sum of the squares, which does not overflow for finite `f32` values.
    pub fn squares<T>(values: &[T]) -> f64 {
        let quick = T::dot(values, values);
        if quick.is_finite() && quick > 1e-25 {
            return quick as f64;
        }
        values.iter().map(|&value| (value as f64).powi(2)).sum()
    }

    /// Turns each row of scores into probabilities. A row that is all −∞ becomes zeros.
    pub fn softmax_rows<T>(scores: &mut [T], width: usize) {
        let width = width.max(1);
        for block in scores.chunks_mut(width * (2048 / width).max(1)) {
            for row in block.chunks_exact_mut(width) {
                let top = largest(row).max(T::MIN);
                row.iter_mut().for_each(|score| *score -= top);
            }
            T::exp_each(block);
            for row in block.chunks_exact_mut(width) {
                let share = 1.0 / sum_of(row, row, |e, _| e).max(1.0);
                row.iter_mut().for_each(|e| *e *= share);
            }
        }
    }

    /// Turns the gradient of rows of `probabilities` into that of their scores.
    pub fn softmax_rows_backward<T>(gradient: &mut [T], probabilities: &[T], width: usize) {
        let width = width.max(1);
        for (g, p) in gradient.chunks_exact_mut(width).zip(probabilities.chunks_exact(width)) {
            let mean = sum_of(g, p, |g, p| g * p);
            g.iter_mut().zip(p).for_each(|(g, p)| *g = p * (*g - mean));
        }
    }

    /// Copies `source` so that axis `i` of `out` is its axis `axes[i]`.
    pub(crate) fn permute<T>(source: &Tensor<T>, axes: &[usize], out: &mut Tensor<T>) {
        let (from, to) = (source.shape(), out.shape());
        let mut steps = to;
        steps.iter_mut().zip(axes).for_each(|(step, &axis)| *step = from[axis + 1..].iter().product());
        let (outer, step) = (to.len().saturating_sub(1), steps.width());
        for (mut row, out) in out.chunks_exact_mut(to.width().max(1)).enumerate() {
            let mut start = 0;
            for axis in (0..outer).rev() {
                start += row % to[axis] * steps[axis];
                row /= to[axis];
            }
            let source = &source[start..];
            if step == 1 {
                out.copy_from_slice(&source[..out.len()]);
            } else {
                out.iter_mut().enumerate().for_each(|(at, out)| *out = source[at * step]);
            }
        }
    }
}

pub(crate) fn permuted_shape(shape: Shape, axes: &[usize]) -> Result<Shape> {
    if axes.len() != shape.len() || !(0..axes.len()).all(|axis| axes.contains(&axis)) {
        return Err(Error::Data(format!("{axes:?} is no order of the axes of {shape}")));
    }
    let mut permuted = shape;
    permuted.iter_mut().zip(axes).for_each(|(size, &axis)| *size = shape[axis]);
    Ok(permuted)
}

/// The order of axes that undoes the order `axes`.
pub(crate) fn inverse_order(axes: Shape) -> Shape {
    let mut inverse = axes;
    axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

/// 32 random bits for item `at` of the stream `seed`, in a form that compiles to vectors.
#[inline(always)]
pub fn random_bits(seed: u64, at: u32) -> u32 {
    // MurmurHash3's finaliser, with half of the seed going in before each multiplication.
    let x = at.wrapping_mul(0x9e37_79b9).wrapping_add(seed as u32);
    let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b) ^ (seed >> 32) as u32;
    let x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
    x ^ (x >> 16)
}
