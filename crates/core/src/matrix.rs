//! A borrowed matrix of either storage and either float type.

use nalgebra_sparse::CsrMatrix;

use crate::{AnyView, Float, with_view};

/// A sparse matrix of either float type.
#[derive(Clone, Copy, Debug)]
pub enum AnySparse<'a> {
    /// Single precision.
    F32(&'a CsrMatrix<f32>),
    /// Double precision.
    F64(&'a CsrMatrix<f64>),
}

/// Evaluates an expression on the matrix inside an [`AnySparse`].
#[macro_export]
macro_rules! with_sparse {
    ($any:expr, $matrix:ident => $body:expr) => {
        match $any {
            $crate::AnySparse::F32($matrix) => $body,
            $crate::AnySparse::F64($matrix) => $body,
        }
    };
}

/// A dense or sparse matrix of either float type; [`Input::matrix`](crate::Input::matrix) makes it.
#[derive(Clone, Copy, Debug)]
pub enum AnyMatrix<'a> {
    /// Every value is stored.
    Dense(AnyView<'a>),
    /// Values that are not stored are 0.
    Sparse(AnySparse<'a>),
}

impl<'a> From<AnyView<'a>> for AnyMatrix<'a> {
    fn from(view: AnyView<'a>) -> Self {
        Self::Dense(view)
    }
}

impl<'a, F: Float> From<&'a CsrMatrix<F>> for AnyMatrix<'a> {
    fn from(matrix: &'a CsrMatrix<F>) -> Self {
        Self::Sparse(F::erase_sparse(matrix))
    }
}

impl AnyMatrix<'_> {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Dense(x) => x.n_rows(),
            Self::Sparse(x) => with_sparse!(x, x => x.nrows()),
        }
    }

    /// The number of columns.
    pub fn n_cols(&self) -> usize {
        match self {
            Self::Dense(x) => x.n_cols(),
            Self::Sparse(x) => with_sparse!(x, x => x.ncols()),
        }
    }

    /// The number of values stored.
    pub fn n_stored(&self) -> usize {
        match self {
            Self::Dense(x) => x.n_rows() * x.n_cols(),
            Self::Sparse(x) => with_sparse!(x, x => x.nnz()),
        }
    }

    /// Whether it is sparse.
    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Sparse(_))
    }

    /// [`Float::PRECISION`] of the values.
    pub fn precision(&self) -> f64 {
        match self {
            Self::Dense(x) => x.precision(),
            Self::Sparse(AnySparse::F32(_)) => f32::PRECISION,
            Self::Sparse(AnySparse::F64(_)) => f64::PRECISION,
        }
    }

    /// Hands `visit` the column and value of each stored entry of a row, in order.
    #[inline(always)]
    pub fn each_in_row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(x) => with_view!(x, x => match x.row(row) {
                Some(values) => {
                    values.iter().enumerate().for_each(|(col, value)| visit(col, value.as_f64()));
                }
                None => (0..x.n_cols()).for_each(|col| visit(col, x.get(row, col).as_f64())),
            }),
            Self::Sparse(x) => with_sparse!(x, x => {
                let (offsets, cols, values) = x.csr_data();
                let stored = offsets[row]..offsets[row + 1];
                for (&col, value) in cols[stored.clone()].iter().zip(&values[stored]) {
                    visit(col, value.as_f64());
                }
            }),
        }
    }

    /// As [`each_in_row`](Self::each_in_row), with a 0 for each of the rising columns `filled` that
    /// the row does not store.
    #[inline]
    pub fn each_in_row_with(
        &self,
        row: usize,
        filled: &[usize],
        mut visit: impl FnMut(usize, f64),
    ) {
        let mut pending = filled.iter().copied().peekable();
        self.each_in_row(row, |col, value| {
            while let Some(other) = pending.next_if(|&other| other <= col) {
                if other < col {
                    visit(other, 0.0);
                }
            }
            visit(col, value);
        });
        pending.for_each(|col| visit(col, 0.0));
    }

    /// The row, column and value of the first stored entry whose value meets `condition`.
    pub fn find(&self, condition: impl Fn(f64) -> bool) -> Option<(usize, usize, f64)> {
        (0..self.n_rows()).find_map(|row| {
            let mut any = false;
            self.each_in_row(row, |_, value| any |= condition(value));
            let mut first = None;
            if any {
                self.each_in_row(row, |col, value| {
                    first = first.or(condition(value).then_some((row, col, value)));
                });
            }
            first
        })
    }
}
