//! General matrix products, and the bridge to faer.

use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::{matmul, triangular_solve};
use faer::{Accum, MatMut, MatRef, Par, dyn_stack};
use rayon::prelude::*;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Float, Result, View, check};

use crate::Real;
use crate::parallel::Chunks;

/// `f32` or `f64`, with faer's kernels compiled for it. Square matrices are column-major.
pub trait Dense: Real {
    #[doc(hidden)]
    fn gemm(a: View<'_, Self>, b: View<'_, Self>, out: &mut [Self]);

    /// Adds the lower trapezoid of `zᵀz`, from column `first` on, to the columns `out`.
    #[doc(hidden)]
    fn gram_panel(z: View<'_, Self>, first: usize, out: &mut [Self]);

    #[doc(hidden)]
    fn cholesky(matrix: &mut [Self], size: usize) -> bool;

    #[doc(hidden)]
    fn cholesky_solve(lower: &[Self], size: usize, columns: &mut [Self]);
}

/// The same values for faer. A safe copy would add a pass to every product.
#[allow(unsafe_code)]
pub(crate) fn to_faer<'a, F: Float>(view: View<'a, F>) -> MatRef<'a, F> {
    let (down, across) = view.strides();
    // SAFETY: a `View` promises an initialised value, borrowed for 'a, at every in-range index
    // under these strides, which is what faer asks for.
    unsafe {
        MatRef::from_raw_parts(
            view.as_ptr(),
            view.n_rows(),
            view.n_cols(),
            down as isize,
            across as isize,
        )
    }
}

macro_rules! impl_dense {
    ($float:ty) => {
        impl Dense for $float {
            fn gemm(a: View<'_, Self>, b: View<'_, Self>, out: &mut [Self]) {
                let out = MatMut::from_column_major_slice_mut(out, a.n_rows(), b.n_cols());
                matmul::matmul(out, Accum::Replace, to_faer(a), to_faer(b), 1.0, Par::Seq);
            }

            fn gram_panel(z: View<'_, Self>, first: usize, out: &mut [Self]) {
                let (size, z) = (z.n_cols(), to_faer(z));
                let width = out.len() / size;
                let out = MatMut::from_column_major_slice_mut(out, size, width);
                let (corner, below) = out.subrows_mut(first, size - first).split_at_row_mut(width);
                let (panel, rest) = z.subcols(first, size - first).split_at_col(width);
                let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
                let (left, add) = (panel.transpose(), Accum::Add);
                triangular::matmul(corner, lower, add, left, full, panel, full, 1.0, Par::Seq);
                matmul::matmul(below, add, rest.transpose(), panel, 1.0, Par::Seq);
            }

            fn cholesky(matrix: &mut [Self], size: usize) -> bool {
                let needed =
                    llt::cholesky_in_place_scratch::<Self>(size, Par::Seq, Default::default());
                let mut memory = dyn_stack::MemBuffer::new(needed);
                let stack = dyn_stack::MemStack::new(&mut memory);
                let matrix = MatMut::from_column_major_slice_mut(matrix, size, size);
                llt::cholesky_in_place(
                    matrix,
                    Default::default(),
                    Par::Seq,
                    stack,
                    Default::default(),
                )
                .is_ok()
            }

            fn cholesky_solve(lower: &[Self], size: usize, columns: &mut [Self]) {
                let lower = MatRef::from_column_major_slice(lower, size, size);
                let count = columns.len() / size;
                let mut columns = MatMut::from_column_major_slice_mut(columns, size, count);
                triangular_solve::solve_lower_triangular_in_place(
                    lower,
                    columns.as_mut(),
                    Par::Seq,
                );
                triangular_solve::solve_upper_triangular_in_place(
                    lower.transpose(),
                    columns,
                    Par::Seq,
                );
            }
        }
    };
}

impl_dense!(f32);
impl_dense!(f64);

/// The product `a · b`. Each column of the result has one owner among the threads.
pub fn product<T: Dense>(a: View<'_, T>, b: View<'_, T>) -> Result<DMatrix<T>> {
    check::same_len("rows of the right factor", a.n_cols(), b.n_rows())?;
    let (rows, cols) = (a.n_rows(), b.n_cols());
    let mut out = DMatrix::zeros(rows, cols);
    Chunks::at_most(cols, rows * a.n_cols() / 16, cols / 64).fill_rows(
        out.as_mut_slice(),
        |cols, out| {
            T::gemm(a, b.cols(cols), out);
            true
        },
    );
    Ok(out)
}

/// [`product`], for shapes that are known to agree.
pub(crate) fn times(a: View<'_, f64>, b: View<'_, f64>) -> DMatrix<f64> {
    product(a, b).expect("the shapes agree")
}

/// Adds the lower triangle of `zᵀz` to `out`, in column panels on several threads if `split`.
pub(crate) fn add_lower_gram<T: Dense>(z: View<'_, T>, out: &mut [T], split: bool) {
    const PANEL: usize = 192;
    let size = z.n_cols();
    if split && size >= 2 * PANEL {
        (out.par_chunks_mut(PANEL * size).enumerate().with_max_len(1))
            .for_each(|(panel, out)| T::gram_panel(z, panel * PANEL, out));
    } else {
        T::gram_panel(z, 0, out);
    }
}
