//! The register tiles, and the packing of the right factor.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;
use wellfit_core::View;
use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::prefetch;

use super::{Product, Start};
use crate::Scalar;

type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The bytes of a packed panel.
const PACKED: usize = 32 << 10;

/// The steps of one round of a tile's loop.
const ROUND: usize = 4;

/// The bytes of a right factor that is unlikely to be in the second cache.
const DISTANT: usize = 128 << 10;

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
    /// Where the first tile copies the panel for the others to read, unless it is null.
    copy: *mut T,
    ahead: Ahead<T>,
}

/// The rows of the next panel that are still to be asked for. They lie too far apart for the
/// processor to foresee, and with few rows of `a`, waiting for them would take as long as the sums.
#[derive(Clone, Copy)]
struct Ahead<T> {
    next: *const T,
    stride: usize,
    rows: usize,
    /// Whether tiles are so few that each must ask for two rows at a time.
    hurried: bool,
}

impl<T> Ahead<T> {
    const NONE: Self = Self { next: std::ptr::null(), stride: 0, rows: 0, hurried: false };
}

/// The columns of the widest tile. AVX-512 has 32 registers, and the others are taken to have 16.
#[inline(always)]
fn widest<S: Simd, T: SimdFloatElement>() -> usize {
    Vector::<T, S>::LEN * if size_of::<Vector<T, S>>() >= 64 { 4 } else { 2 }
}

/// Sets `out` to `a · b`, or adds that to it, where all three are row-major, in the cache, and `b`
/// is `W` wide. On a few rows, the setup of a [`Product`] would take as long as the sums.
#[inline(always)]
pub(crate) fn small_product<S: Simd, T: Scalar + SimdFloatElement, const W: usize>(
    simd: S,
    [a, b]: [&[T]; 2],
    accumulate: bool,
    out: &mut [T],
) {
    const { assert!(W.is_multiple_of(MAX_LANES)) };
    let (rows, depth) = (out.len() / W, b.len() / W);
    assert_eq!(a.len(), rows * depth, "the left factor of a product");
    for cols in blocks(0..W, widest::<S, T>()) {
        let out = out.as_mut_ptr().wrapping_add(cols.start);
        let strip = Strip {
            a: a.as_ptr(),
            a_strides: (depth, 1),
            b: b.as_ptr().wrapping_add(cols.start),
            b_stride: W,
            depth,
            start: if accumulate { out } else { std::ptr::null() },
            start_stride: W,
            out,
            out_stride: W,
            width: cols.len(),
            relu: false,
            copy: std::ptr::null_mut(),
            ahead: Ahead::NONE,
        };
        // SAFETY: the three slices hold `rows` and `depth` whole rows, and the columns are whole
        // vectors within them.
        unsafe { strip.wide(simd, rows) };
    }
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
    let full = widest::<S, T>();
    let mut packed = Packed([MaybeUninit::uninit(); PACKED]);
    let packed = packed.0.as_mut_ptr().cast::<T>();
    let runs = inner.div_ceil(PACKED / size_of::<T>() / full).max(1);
    let run = if runs == 1 { inner } else { inner.div_ceil(runs).next_multiple_of(lanes) };
    let (down, across) = product.b.strides();
    let distant = across == 1 && inner * down * size_of::<T>() >= DISTANT;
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
                    copy: std::ptr::null_mut(),
                    ahead: Ahead::NONE,
                };
                if distant {
                    let (row, col) =
                        if width < rest { (first, col + width) } else { (depth.end, cols.start) };
                    let next = product.b.as_ptr().wrapping_add(row * down + col);
                    let hurried = rows.len().div_ceil(6) < ROUND;
                    strip.ahead = Ahead { next, stride: down, rows: run.min(inner - row), hurried };
                }
                // Rows far apart fall in the same cache sets, which costs when they are read again.
                let reread = strip.b_stride > full && rows.len() > 16;
                // SAFETY: the views cover what the strip reads of `a` and `b`, and the caller vouches
                // for `out`. `packed` has room for `run` rows of `full` values.
                unsafe {
                    if across != 1 || width < lanes {
                        (strip.b, strip.b_stride) = (packed, width.next_multiple_of(lanes));
                        pack(simd, b, packed, strip.b_stride);
                    } else if reread {
                        strip.copy = packed;
                    }
                    if width < lanes {
                        strip.narrow(simd, rows.len());
                    } else {
                        strip.wide(simd, rows.len());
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
    // SAFETY: the caller's promise. A slice would put a test for null into every loop.
    let lanes = unsafe { from.cast::<<Vector<T, S> as SimdBase<S>>::Array>().read_unaligned() };
    Vector::<T, S>::load_array(simd, lanes)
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
        if down == 1 && width >= lanes && depth >= lanes {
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
    /// As for [`run`](Self::run), with a `width` from one vector to the [`widest`].
    #[inline(always)]
    unsafe fn wide<S: Simd>(self, simd: S, rows: usize) {
        let lanes = Vector::<T, S>::LEN;
        // SAFETY: the caller's promise, with the vectors that the width takes.
        unsafe {
            match self.width.div_ceil(lanes) {
                1 => self.run::<S, 8, 1>(simd, rows),
                _ if widest::<S, T>() == 2 * lanes => self.run::<S, 6, 2>(simd, rows),
                2 => self.run::<S, 8, 2>(simd, rows),
                3 => self.run::<S, 8, 3>(simd, rows),
                _ => self.run::<S, 6, 4>(simd, rows),
            }
        }
    }

    /// # Safety
    /// The pointers must be valid for `rows` rows, `depth` steps and `width` columns, and `width`
    /// must be at least one vector, at most `V`, and more than `V - 1`. A `copy` needs room for
    /// `V` vectors in each step, and at least `R` rows.
    #[inline(always)]
    unsafe fn run<S: Simd, const R: usize, const V: usize>(mut self, simd: S, rows: usize) {
        let mut row = 0;
        // SAFETY: each tile lies within the rows.
        unsafe {
            if !self.copy.is_null() {
                row = self.tiles::<S, R, V, true>(simd, row, 1);
                (self.b, self.b_stride) = (self.copy, V * Vector::<T, S>::LEN);
            }
            // Under 4 rows, a tile has too few sums in flight, so the last two share theirs.
            let rest = rows - row;
            let whole = if rest.is_multiple_of(R) { rest / R } else { rest.saturating_sub(4) / R };
            if whole > 0 {
                row = self.tiles::<S, R, V, false>(simd, row, whole);
            }
            while row < rows {
                row = match rows - row {
                    1 => self.tiles::<S, 1, V, false>(simd, row, 1),
                    2 => self.tiles::<S, 2, V, false>(simd, row, 1),
                    3 => self.tiles::<S, 3, V, false>(simd, row, 1),
                    5 | 9.. => self.tiles::<S, 5, V, false>(simd, row, 1),
                    _ => self.tiles::<S, 4, V, false>(simd, row, 1),
                };
            }
        }
    }

    /// `count` tiles from `row` on. Returns the row after them. A function for each shape leaves its
    /// loop all the registers.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn tiles<S: Simd, const R: usize, const V: usize, const COPY: bool>(
        &mut self,
        simd: S,
        row: usize,
        count: usize,
    ) -> usize {
        simd.vectorize(
            #[inline(always)]
            move || {
                let mut own = *self;
                for at in 0..count {
                    // SAFETY: the caller's promise.
                    unsafe { own.tile::<S, R, V, COPY>(simd, row + at * R) };
                }
                self.ahead = own.ahead;
            },
        );
        row + count * R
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
                Self {
                    a,
                    start,
                    start_stride,
                    out: own,
                    out_stride,
                    width,
                    ahead: Ahead::NONE,
                    ..self
                }
                .run::<S, 8, 1>(simd, rows.len());
                for (at, row) in rows.enumerate() {
                    self.out
                        .add(row * self.out_stride)
                        .copy_from_nonoverlapping(own.add(at * MAX_LANES), self.width);
                }
            }
        }
    }

    /// `R` rows from `row` on, which with `COPY` also make the copy of the panel.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, const R: usize, const V: usize, const COPY: bool>(
        &mut self,
        simd: S,
        row: usize,
    ) {
        let (lanes, zero) = (Vector::<T, S>::LEN, Vector::<T, S>::splat(simd, T::of(0.0)));
        // The last vector may overlap the one before it. Both then find the same values.
        let last = self.width - lanes;
        let col = |v: usize| if v + 1 == V { last } else { v * lanes };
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
            let (mut a, mut b, mut copy) = (self.a.wrapping_add(row * down), self.b, self.copy);
            macro_rules! step {
                ($col:expr, $left:expr) => {
                    let mut right = [zero; V];
                    for v in 0..V {
                        right[v] = load(simd, b.add($col(v)));
                        if COPY {
                            store::<S, T>(right[v], copy.add($col(v)));
                        }
                    }
                    for r in 0..R {
                        let left = Vector::<T, S>::splat(simd, *$left(r));
                        for v in 0..V {
                            sums[r][v] = right[v].mul_add(left, sums[r][v]);
                        }
                    }
                    (b, copy) = (b.wrapping_add(self.b_stride), copy.wrapping_add(V * lanes));
                };
            }
            // Whole vectors and adjacent values of `a` have fixed offsets, which saves instructions.
            let rounds =
                if across == 1 && self.width == V * lanes { self.depth / ROUND } else { 0 };
            let Ahead { mut next, stride, rows, hurried } = self.ahead;
            let [second, onward] = [usize::from(hurried), 1 + usize::from(hurried)];
            let asking = rounds.min(rows / onward);
            macro_rules! round {
                () => {
                    for at in 0..ROUND {
                        step!(|v| v * lanes, |r| a.add(r * down + at));
                    }
                    a = a.wrapping_add(ROUND);
                };
            }
            for _ in 0..asking {
                for line in 0..(V * size_of::<Vector<T, S>>()).div_ceil(64) {
                    prefetch(next.wrapping_byte_add(64 * line));
                    prefetch(next.wrapping_add(second * stride).wrapping_byte_add(64 * line));
                }
                next = next.wrapping_add(onward * stride);
                round!();
            }
            (self.ahead.next, self.ahead.rows) = (next, rows - asking * onward);
            for _ in asking..rounds {
                round!();
            }
            for _ in rounds * ROUND..self.depth {
                step!(col, |r| a.add(r * down));
                a = a.wrapping_add(across);
            }
            if self.relu {
                // Comparing and selecting keeps a NaN, where `max` may not.
                for r in 0..R {
                    for v in 0..V {
                        sums[r][v] = sums[r][v].simd_lt(zero).select(zero, sums[r][v]);
                    }
                }
            }
            for r in 0..R {
                for v in 0..V {
                    store::<S, T>(sums[r][v], self.out.add((row + r) * self.out_stride + col(v)));
                }
            }
        }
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
