//! A borrowed dense matrix with any strides.
//!
//! nalgebra gives no safe slice of one row or column of a strided view, and copying instead would
//! double the memory of every fit, so this file holds the workspace's pointer arithmetic.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use nalgebra::{DMatrix, Dim, Matrix, RawStorage};

use crate::{AnyView, Error, Float, Layout, Result};

/// A borrowed dense matrix whose rows are samples.
///
/// ```
/// use wellfit_core::View;
///
/// let x = View::row_major(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 3)?;
/// assert_eq!((x.n_rows(), x.get(1, 0)), (2, 4.0));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct View<'a, F> {
    // Invariant: for i < rows and j < cols, `start + i * row_stride + j * col_stride` points to
    // an initialised value that is borrowed for 'a.
    start: *const F,
    rows: usize,
    cols: usize,
    row_stride: usize,
    col_stride: usize,
    borrow: PhantomData<&'a [F]>,
}

// SAFETY: a view only reads, as the `&[F]` that it stands for does.
unsafe impl<F: Sync> Send for View<'_, F> {}
// SAFETY: as for `Send`.
unsafe impl<F: Sync> Sync for View<'_, F> {}

impl<'a, F: Float> View<'a, F> {
    /// Views `values` as rows of `n_cols` values each.
    pub fn row_major(values: &'a [F], n_cols: usize) -> Result<Self> {
        if n_cols == 0 || !values.len().is_multiple_of(n_cols) {
            let problem = format!("{} values do not fill rows of {n_cols}", values.len());
            return Err(Error::Data(problem));
        }
        Ok(Self::new(values, values.len() / n_cols, n_cols, Layout::RowMajor))
    }

    /// Views the first `rows * cols` of `values`.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    pub fn new(values: &'a [F], rows: usize, cols: usize, layout: Layout) -> Self {
        match layout {
            Layout::RowMajor => Self::padded(values, rows, cols, cols),
            Layout::ColumnMajor => Self::padded(values, cols, rows, rows).transposed(),
        }
    }

    /// Views rows of `cols` values that start `stride` values apart.
    ///
    /// # Panics
    /// If `values` is shorter than `rows * stride`, or `stride` is below `cols`.
    #[inline]
    pub fn padded(values: &'a [F], rows: usize, cols: usize, stride: usize) -> Self {
        assert!(cols <= stride && rows.checked_mul(stride).is_some_and(|n| n <= values.len()));
        let start = values.as_ptr();
        Self { start, rows, cols, row_stride: stride, col_stride: 1, borrow: PhantomData }
    }

    /// Views `values` with these steps to the next row and to the next column. Rows may overlap.
    ///
    /// # Panics
    /// If the last value lies outside `values`.
    #[inline]
    pub fn strided(values: &'a [F], rows: usize, cols: usize, strides: (usize, usize)) -> Self {
        let (start, (row_stride, col_stride)) = (values.as_ptr(), strides);
        let last =
            || (rows - 1).checked_mul(row_stride)?.checked_add((cols - 1).checked_mul(col_stride)?);
        assert!(rows == 0 || cols == 0 || last().is_some_and(|last| last < values.len()));
        Self { start, rows, cols, row_stride, col_stride, borrow: PhantomData }
    }

    /// Views any nalgebra matrix, without a copy.
    pub fn of<R: Dim, C: Dim, S: RawStorage<F, R, C>>(matrix: &'a Matrix<F, R, C, S>) -> Self {
        // `RawStorage` promises the invariant for these strides.
        let ((rows, cols), (row_stride, col_stride)) = (matrix.shape(), matrix.strides());
        Self { start: matrix.as_ptr(), rows, cols, row_stride, col_stride, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline]
    pub fn n_rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn n_cols(&self) -> usize {
        self.cols
    }

    /// The steps, in values, to the next row and to the next column.
    #[inline]
    pub fn strides(&self) -> (usize, usize) {
        (self.row_stride, self.col_stride)
    }

    /// The address of the first value.
    #[inline]
    pub fn as_ptr(&self) -> *const F {
        self.start
    }

    /// The direction in which neighbouring values lie closest.
    #[inline]
    pub fn layout(&self) -> Layout {
        let by_rows = self.rows == 1 || (self.cols > 1 && self.col_stride <= self.row_stride);
        if by_rows { Layout::RowMajor } else { Layout::ColumnMajor }
    }

    /// One value.
    ///
    /// # Panics
    /// If it is out of range.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> F {
        assert!(row < self.rows && col < self.cols);
        // SAFETY: the indices are in range, so the invariant covers this address.
        unsafe { *self.start.add(row * self.row_stride + col * self.col_stride) }
    }

    /// One row, if its values are adjacent.
    ///
    /// # Panics
    /// If it is out of range.
    #[inline]
    pub fn row(&self, row: usize) -> Option<&'a [F]> {
        assert!(row < self.rows);
        if self.cols == 0 {
            return Some(&[]);
        }
        // SAFETY: the row is in range and its values are adjacent, so the invariant covers each.
        (self.col_stride == 1 || self.cols == 1).then(|| unsafe {
            std::slice::from_raw_parts(self.start.add(row * self.row_stride), self.cols)
        })
    }

    /// One row as a slice: in place if its values are adjacent, and else copied into `buffer`.
    #[inline]
    pub fn read_row<'b>(&self, row: usize, buffer: &'b mut Vec<F>) -> &'b [F]
    where
        'a: 'b,
    {
        if let Some(values) = self.row(row) {
            return values;
        }
        buffer.clear();
        buffer.extend((0..self.cols).map(|col| self.get(row, col)));
        buffer
    }

    /// The same values with rows and columns exchanged.
    #[inline]
    pub fn transposed(&self) -> Self {
        let (row_stride, col_stride) = (self.col_stride, self.row_stride);
        Self { rows: self.cols, cols: self.rows, row_stride, col_stride, ..*self }
    }

    /// The view whose rows are the lines of `layout`: itself, or its transpose.
    #[inline]
    pub fn lines(&self, layout: Layout) -> Self {
        match layout {
            Layout::RowMajor => *self,
            Layout::ColumnMajor => self.transposed(),
        }
    }

    /// A range of the rows.
    ///
    /// # Panics
    /// If it is out of range.
    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        let start = self.start.wrapping_add(rows.start * self.row_stride);
        Self { start, rows: rows.len(), ..*self }
    }

    /// A range of the columns.
    ///
    /// # Panics
    /// If it is out of range.
    #[inline]
    pub fn cols(&self, cols: Range<usize>) -> Self {
        self.transposed().rows(cols).transposed()
    }

    /// The same view with its float type hidden.
    #[inline]
    pub fn erase(self) -> AnyView<'a> {
        F::erase(self)
    }

    /// A copy as an nalgebra matrix.
    pub fn to_matrix(&self) -> DMatrix<F> {
        DMatrix::from_fn(self.rows, self.cols, |row, col| self.get(row, col))
    }
}
