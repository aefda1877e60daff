//! The register tiles, and the packing of the right factor.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;
use wellfit_core::View;
use wellfit_core_linalg::parallel::blocks;

use super::{Product, Start};
use crate::Scalar;

type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The bytes of a packed panel.
const PACKED: usize = 32 << 10;

/// The rows that pass over a panel before the next is packed.
const BATCH: usize = 384;

/// The most lanes of any vector.
const MAX_LANES: usize = 16;

#[repr(align(64))]
struct Packed([MaybeUninit<u8>; PACKED]);

/// Some rows of `a` times one panel of `b`, over one run of the inner index.
#[derive(Clone, Copy)]
struct Strip<T> {
    a: *const T,
    a_strides: (usize, usize),
    b: *const T,
    b_stride: usize,
    depth: usize,
    /// Where the sums start from, unless it is null. A bias has a stride of 0.
    start: *const T,
    start_stride: usize,
    out: *mut T,
    out_stride: usize,
    width: usize,
    relu: bool,
}

/// Computes one block of the product.
///
/// # Safety
/// `out` must be valid for the whole product, and this block of it must be the caller's alone.
#[inline(always)]
pub(super) unsafe fn block<S: Simd, T: Scalar + SimdFloatElement>(
    simd: S,
    product: &Product<'_, T>,
    out: *mut T,
    rows: Range<usize>,
    cols: Range<usize>,
) {
    let (lanes, inner) = (Vector::<T, S>::LEN, product.a.n_cols());
    // AVX-512 has 32 registers, and the others are taken to have 16.
    let full = lanes * if size_of::<Vector<T, S>>() >= 64 { 4 } else { 2 };
    let mut packed = Packed([MaybeUninit::uninit(); PACKED]);
    let packed = packed.0.as_mut_ptr().cast::<T>();
    let runs = inner.div_ceil(PACKED / size_of::<T>() / full).max(1);
    let run = if runs == 1 { inner } else { inner.div_ceil(runs).next_multiple_of(lanes) };
    for rows in blocks(rows, BATCH) {
        let mut first = 0;
        loop {
            let (depth, mut col) = (first..inner.min(first + run), cols.start);
            let a = product.a.rows(rows.clone()).cols(depth.clone());
            while col < cols.end {
                // The last panel is left at least one whole vector, if there is one to be had.
                let rest = cols.end - col;
                let width =
                    if rest > full && rest < full + lanes { full - lanes } else { rest.min(full) };
                let b = product.b.rows(depth.clone()).cols(col..col + width);
                let out = out.wrapping_add(rows.start * product.stride + col);
                let (start, start_stride) = match product.start {
                    Start::Zero if first == 0 => (std::ptr::null(), 0),
                    Start::Bias(bias) if first == 0 => (bias[col..].as_ptr(), 0),
                    _ => (out.cast_const(), product.stride),
                };
                let mut strip = Strip {
                    a: a.as_ptr(),
                    a_strides: a.strides(),
                    b: b.as_ptr(),
                    b_stride: b.strides().0,
                    depth: depth.len(),
                    start,
                    start_stride,
                    out,
                    out_stride: product.stride,
                    width,
                    relu: product.relu && depth.end == inner,
                };
                // Rows far apart fall in the same cache sets, which costs when they are read again.
                let reread = strip.b_stride > full && rows.len() > 16;
                // SAFETY: the views cover what the strip reads of `a` and `b`, and the caller vouches
                // for `out`. `packed` has room for `run` rows of `full` values.
                unsafe {
                    if b.strides().1 != 1 || width < lanes || reread {
                        (strip.b, strip.b_stride) = (packed, width.next_multiple_of(lanes));
                        pack(simd, b, packed, strip.b_stride);
                    }
                    match width.div_ceil(lanes) {
                        _ if width < lanes => strip.narrow(simd, rows.len()),
                        1 => strip.run::<S, 8, 1>(simd, rows.len()),
                        2 if full == 2 * lanes => strip.run::<S, 6, 2>(simd, rows.len()),
                        _ if full == 2 * lanes => unreachable!(),
                        2 => strip.run::<S, 8, 2>(simd, rows.len()),
                        3 => strip.run::<S, 8, 3>(simd, rows.len()),
                        _ => strip.run::<S, 6, 4>(simd, rows.len()),
                    }
                }
                col += width;
            }
            first = depth.end;
            if first == inner {
                break;
            }
        }
    }
}

/// # Safety
/// One vector must be readable at `from`.
#[inline(always)]
unsafe fn load<S: Simd, T: SimdFloatElement>(simd: S, from: *const T) -> Vector<T, S> {
    // SAFETY: the caller's promise.
    Vector::<T, S>::from_slice(simd, unsafe { slice::from_raw_parts(from, Vector::<T, S>::LEN) })
}

/// # Safety
/// One vector must be writable at `to`.
#[inline(always)]
unsafe fn store<S: Simd, T: SimdFloatElement>(vector: Vector<T, S>, to: *mut T) {
    // SAFETY: the caller's promise. The array is the vector's lanes, in order.
    unsafe { to.cast::<<Vector<T, S> as SimdBase<S>>::Array>().write_unaligned(vector.to_array()) }
}

/// Copies `b` to rows that are `stride` apart, and pads rows narrower than a vector with zeros.
///
/// # Safety
/// `to` must have room for them, and `stride` must be the width rounded up to whole vectors.
#[inline(always)]
unsafe fn pack<S: Simd, T: Scalar + SimdFloatElement>(
    simd: S,
    b: View<'_, T>,
    to: *mut T,
    stride: usize,
) {
    let (lanes, depth, width) = (Vector::<T, S>::LEN, b.n_rows(), b.n_cols());
    let (from, (down, across)) = (b.as_ptr(), b.strides());
    let zero = Vector::<T, S>::splat(simd, T::of(0.0));
    // A last vector that would reach past the end steps back to overlap the one before it.
    let starts = |len: usize| (0..len.div_ceil(lanes)).map(move |v| (v * lanes).min(len - lanes));
    // SAFETY: every row is below `depth` and every column below `width`, so the view covers what
    // is read and the caller's room covers what is written.
    unsafe {
        if across == 1 && width >= lanes {
            for row in 0..depth {
                for col in starts(width) {
                    store::<S, T>(
                        load(simd, from.add(row * down + col)),
                        to.add(row * stride + col),
                    );
                }
            }
        } else if down == 1 && width >= lanes && depth >= lanes {
            for col in starts(width) {
                for row in starts(depth) {
                    let mut square = [zero; MAX_LANES];
                    for (line, vector) in square[..lanes].iter_mut().enumerate() {
                        *vector = load(simd, from.add((col + line) * across + row));
                    }
                    for (line, &vector) in transpose::<S, T>(square)[..lanes].iter().enumerate() {
                        store::<S, T>(vector, to.add((row + line) * stride + col));
                    }
                }
            }
        } else {
            for row in 0..depth {
                store::<S, T>(zero, to.add(row * stride));
                for col in 0..width {
                    to.add(row * stride + col).write(*from.add(row * down + col * across));
                }
            }
        }
    }
}

/// Transposes the square that the first vectors make: one perfect shuffle for each bit of an index.
#[inline(always)]
fn transpose<S: Simd, T: SimdFloatElement>(
    square: [Vector<T, S>; MAX_LANES],
) -> [Vector<T, S>; MAX_LANES] {
    #[inline(always)]
    fn shuffle<S: Simd, V: SimdBase<S>>(old: [V; MAX_LANES], bit: usize) -> [V; MAX_LANES] {
        let mut new = old;
        for pair in 0..if bit < V::LEN { V::LEN / 2 } else { 0 } {
            (new[2 * pair], new[2 * pair + 1]) = old[pair].interleave(old[pair + V::LEN / 2]);
        }
        new
    }
    shuffle(shuffle(shuffle(shuffle(square, 1), 2), 4), 8)
}

impl<T: Scalar + SimdFloatElement> Strip<T> {
    /// # Safety
    /// The pointers must be valid for `rows` rows, `depth` steps and `width` columns, and `width`
    /// must be at least one vector, at most `V`, and more than `V - 1`.
    #[inline(always)]
    unsafe fn run<S: Simd, const R: usize, const V: usize>(self, simd: S, rows: usize) {
        // A function for each shape leaves its loop all the registers.
        simd.vectorize(
            #[inline(always)]
            move || {
                let mut row = 0;
                // SAFETY: each tile lies within the rows.
                unsafe {
                    // Two tiles of 4 rows keep more sums in flight than one of 6 and one of 2.
                    while rows - row >= R && (R != 6 || rows - row != 8) {
                        row += self.tile::<S, R, V>(simd, row);
                    }
                    while rows - row >= 4 {
                        row += self.tile::<S, 4, V>(simd, row);
                    }
                    if rows - row >= 2 {
                        row += self.tile::<S, 2, V>(simd, row);
                    }
                    if rows > row {
                        self.tile::<S, 1, V>(simd, row);
                    }
                }
            },
        );
    }

    /// A strip narrower than a vector, by way of a buffer with whole vectors.
    ///
    /// # Safety
    /// As for [`run`](Self::run), but the rows of `b` must be padded to one vector.
    #[inline(always)]
    unsafe fn narrow<S: Simd>(self, simd: S, rows: usize) {
        let mut buffer = [[T::of(0.0); MAX_LANES]; 8];
        let (own, width) = (buffer.as_mut_ptr().cast::<T>(), Vector::<T, S>::LEN);
        for rows in blocks(0..rows, 8) {
            let a = self.a.wrapping_add(rows.start * self.a_strides.0);
            let start = if self.start.is_null() { self.start } else { own };
            let (start_stride, out_stride) = (MAX_LANES, MAX_LANES);
            // SAFETY: the buffer has a vector for each of the rows, and only `self.width` values
            // of each pass to and from the caller's memory.
            unsafe {
                for (at, row) in rows.clone().enumerate().filter(|_| !start.is_null()) {
                    own.add(at * MAX_LANES).copy_from_nonoverlapping(
                        self.start.add(row * self.start_stride),
                        self.width,
                    );
                }
                Self { a, start, start_stride, out: own, out_stride, width, ..self }
                    .run::<S, 8, 1>(simd, rows.len());
                for (at, row) in rows.enumerate() {
                    self.out
                        .add(row * self.out_stride)
                        .copy_from_nonoverlapping(own.add(at * MAX_LANES), self.width);
                }
            }
        }
    }

    /// `R` rows from `row` on. Returns `R`.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, const R: usize, const V: usize>(&self, simd: S, row: usize) -> usize {
        let (lanes, zero) = (Vector::<T, S>::LEN, Vector::<T, S>::splat(simd, T::of(0.0)));
        // The last vector may overlap the one before it. Both then find the same values.
        let col = |v: usize| if v + 1 == V { self.width - lanes } else { v * lanes };
        let (mut sums, (down, across)) = ([[zero; V]; R], self.a_strides);
        // SAFETY: rows stay below `row + R`, columns below `width` and steps below `depth`.
        unsafe {
            if !self.start.is_null() {
                for r in 0..R {
                    for v in 0..V {
                        sums[r][v] =
                            load(simd, self.start.add((row + r) * self.start_stride + col(v)));
                    }
                }
            }
            let (mut a, mut b) = (self.a.wrapping_add(row * down), self.b);
            for _ in 0..self.depth {
                let mut right = [zero; V];
                for v in 0..V {
                    right[v] = load(simd, b.add(col(v)));
                }
                for r in 0..R {
                    let left = Vector::<T, S>::splat(simd, *a.add(r * down));
                    for v in 0..V {
                        sums[r][v] = right[v].mul_add(left, sums[r][v]);
                    }
                }
                (a, b) = (a.wrapping_add(across), b.wrapping_add(self.b_stride));
            }
            // Comparing and selecting keeps a NaN, where `max` may not.
            let floor =
                Vector::<T, S>::splat(simd, T::of(if self.relu { 0.0 } else { f64::NEG_INFINITY }));
            for r in 0..R {
                for v in 0..V {
                    let sum = sums[r][v].simd_lt(floor).select(floor, sums[r][v]);
                    store::<S, T>(sum, self.out.add((row + r) * self.out_stride + col(v)));
                }
            }
        }
        R
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use wellfit_core::Layout::{ColumnMajor, RowMajor};

    use super::*;

    /// Small whole numbers make every sum exact, with or without fused multiply-adds.
    fn check<T: Scalar + SimdFloatElement>(
        level: Option<Level>,
        [m, k, n]: [usize; 3],
        variant: usize,
    ) {
        let numbers = |len: usize, seed: u64| -> Vec<T> {
            (0..len as u32)
                .map(|at| T::of(f64::from(crate::kernels::random_bits(seed, at) % 7) - 3.0))
                .collect()
        };
        let (a, b, bias, old) =
            (numbers(m * k, 1), numbers(k * n, 2), numbers(n, 3), numbers(m * (n + 1), 4));
        let layout = |bit: usize| if variant & bit == 0 { RowMajor } else { ColumnMajor };
        let (a, b) = (View::new(&a, m, k, layout(1)), View::new(&b, k, n, layout(2)));
        let (plain, mut out) = (Product::new(a, b).stride(n + 1), old.clone());
        let product = [plain, plain.bias(&bias).relu(true), plain.accumulate(true)][variant / 4];
        match level {
            Some(level) => {
                let out = out.as_mut_ptr();
                // SAFETY: `out` has all the rows.
                dispatch!(level, simd => unsafe { block(simd, &product, out, 0..m, 0..n) });
            }
            None => product.write(&mut out),
        }
        for (at, found) in out.iter().enumerate() {
            let (i, j, old) = (at / (n + 1), at % (n + 1), old[at].as_f64());
            let sum = || (0..k).map(|p| a.get(i, p).as_f64() * b.get(p, j).as_f64()).sum::<f64>();
            let expected = match variant / 4 {
                _ if j == n => old,
                0 => sum(),
                1 => (sum() + bias[j].as_f64()).max(0.0),
                _ => sum() + old,
            };
            assert_eq!(
                found.as_f64(),
                expected,
                "{level:?} {m}x{k}x{n}, variant {variant}, at {i}, {j}"
            );
        }
    }

    #[test]
    fn every_edge_is_exact_on_every_instruction_set() {
        let mut levels = vec![None, Some(Level::baseline())];
        #[cfg(target_arch = "x86_64")]
        levels.push(Level::new().as_avx2().map(Level::Avx2));
        let edges = (0..=83).map(|n| [n * 7 % 23, n * 5 % 37, n]);
        for shape in edges.chain([[400, 3, 70], [9, 600, 130], [3, 300, 700], [70, 130, 200]]) {
            for (&level, variant) in
                levels.iter().flat_map(|level| (0..12).map(move |v| (level, v)))
            {
                check::<f32>(level, shape, variant);
                check::<f64>(level, shape, variant);
            }
        }
    }
}
