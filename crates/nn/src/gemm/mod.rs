//! Matrix products for layers of every size.
//!
//! The left factor is read where it lies, and so is a narrow right factor, so a tiny layer pays
//! for no packing. Each value is one chain of multiply-adds in the order of the inner index. Its
//! bits therefore depend on neither the tile, the thread nor the batch that it falls in.
#![allow(unsafe_code)]

mod tiles;

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use wellfit_core::View;

use crate::{Scalar, kernel, parallel};
pub(crate) use tiles::small_product;

/// The multiply-adds below which a part is not worth handing to another thread.
const MIN_WORK: usize = 1 << 19;

/// The columns of the widest tile.
const PANEL: usize = 64;

/// The product `a · b`, with what is added to it and done to it on its way out.
///
/// The factors may have any strides. It is quickest when the rows of `b` are adjacent in memory,
/// and `b` is never copied when it is row-major and 16, 32, 48 or 64 `f32` values wide on AVX-512.
///
/// ```
/// use wellfit_nn::{Product, Tensor};
///
/// let a = Tensor::new([1, 2], &[1.0_f32, 2.0])?;
/// let mut out = [0.0];
/// Product::new(a.matrix(), a.matrix().transposed()).bias(&[10.0]).write(&mut out);
/// assert_eq!(out, [15.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Product<'a, T> {
    a: View<'a, T>,
    b: View<'a, T>,
    start: Start<'a, T>,
    relu: bool,
    stride: usize,
}

/// What the sums start from.
#[derive(Clone, Copy, Debug)]
enum Start<'a, T> {
    Zero,
    Bias(&'a [T]),
    Output,
}

/// The first value of an output that threads write disjoint blocks of.
#[derive(Clone, Copy)]
struct Output<T>(*mut T);

// SAFETY: it stands for a `&mut [T]`, of which each thread touches only its own block.
unsafe impl<T: Send> Sync for Output<T> {}

impl<'a, T: Scalar> Product<'a, T> {
    /// # Panics
    /// If `b` does not have a row for each column of `a`.
    #[inline]
    pub fn new(a: View<'a, T>, b: View<'a, T>) -> Self {
        assert_eq!(a.n_cols(), b.n_rows(), "the inner sizes of a product");
        Self { a, b, start: Start::Zero, relu: false, stride: b.n_cols() }
    }

    /// Adds `bias` to every row, instead of [accumulating](Self::accumulate).
    ///
    /// # Panics
    /// If it does not have a value for each column.
    #[must_use]
    #[inline]
    pub fn bias(self, bias: &'a [T]) -> Self {
        assert_eq!(bias.len(), self.b.n_cols(), "the length of a bias");
        Self { start: Start::Bias(bias), ..self }
    }

    /// If `on`, adds the product to what the output holds, instead of to a bias.
    #[must_use]
    #[inline]
    pub fn accumulate(self, on: bool) -> Self {
        Self { start: if on { Start::Output } else { self.start }, ..self }
    }

    /// If `on`, replaces negative results by 0.
    #[must_use]
    #[inline]
    pub fn relu(self, on: bool) -> Self {
        Self { relu: on, ..self }
    }

    /// Starts the output's rows this many values apart.
    #[must_use]
    #[inline]
    pub fn stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    #[inline]
    fn output(&self, out: &mut [T]) -> Output<T> {
        let (rows, cols) = (self.a.n_rows(), self.b.n_cols());
        assert!(cols <= self.stride, "the rows of an output overlap");
        // This panics unless `out` holds every row.
        View::strided(out, rows, cols, (self.stride, 1));
        Output(out.as_mut_ptr())
    }

    /// Writes the rows to `out`, on this thread.
    ///
    /// # Panics
    /// If `out` is too short.
    #[inline]
    pub fn write_here(&self, out: &mut [T]) {
        block(self, &self.output(out), 0..self.a.n_rows(), 0..self.b.n_cols());
    }

    /// Writes the rows to `out`, on several threads if it is large enough.
    ///
    /// # Panics
    /// If `out` is too short.
    pub fn write(&self, out: &mut [T]) {
        let (rows, cols) = (self.a.n_rows(), self.b.n_cols());
        let worth = rows.max(8) * cols.max(16) * self.a.n_cols() / MIN_WORK;
        if worth < 2 || rayon::current_num_threads() == 1 {
            return self.write_here(out);
        }
        let (out, parts) = (self.output(out), worth.min(rayon::current_num_threads()));
        // Cutting columns shares out `b` and its packing; cutting rows shares out `a`.
        let panels = cols.div_ceil(PANEL);
        let even = |count: &usize| parts.is_multiple_of(*count) && panels % count * 8 <= panels;
        let across = if rows > 2 * cols { 1 } else { (1..=parts).rfind(even).unwrap_or(1) };
        let across = if rows < 8 * parts { parts.min(panels) } else { across };
        let down = (parts / across).min(rows.div_ceil(8));
        parallel::each(down * across, |part| {
            let cut = |at: usize, count: usize, unit: usize, len: usize| {
                let edge = |at: usize| (len.div_ceil(unit) * at / count * unit).min(len);
                edge(at)..edge(at + 1)
            };
            let rows = cut(part / across, down, 8, rows);
            block(self, &out, rows, cut(part % across, across, PANEL, cols));
        });
    }
}

kernel! {
    /// `out` comes from [`Product::output`], and nothing else touches this block of it meanwhile.
    fn block<T>(product: &Product<'_, T>, out: &Output<T>, rows: Range<usize>, cols: Range<usize>) {
        #[inline(never)]
        fn run(product: &Product<'_, T>, out: *mut T, rows: Range<usize>, cols: Range<usize>) {
            // SAFETY: `output` checked that `out` holds the whole product, and the callers above
            // give each thread a block of its own.
            dispatch!(Level::new(), simd => unsafe { tiles::block(simd, product, out, rows, cols) });
        }
        run(product, out.0, rows, cols);
    }
}
