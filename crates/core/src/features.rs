//! What estimators take as `x`.

use std::borrow::Cow;

use nalgebra::{Dim, Matrix, RawStorage};
use nalgebra_sparse::{CscMatrix, CsrMatrix};

use crate::frame::{needs_dense, take_dense, take_sparse};
use crate::{AnyMatrix, Error, Float, Frame, Result, Schema, View};

/// Anything made of rows that can be counted and picked: a matrix, a table, a list of texts.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as the rows of a data set",
    note = "pass a reference to an nalgebra matrix or view, a `View`, a `Frame` or a `Table`"
)]
pub trait Rows: Sync {
    /// The type of a copy of some rows.
    type Owned: Rows<Owned = Self::Owned> + Clone + Send;

    /// The number of rows.
    fn n_rows(&self) -> usize;

    /// A copy of the given rows, in that order.
    ///
    /// # Panics
    /// If one is out of range.
    fn take_rows(&self, rows: &[usize]) -> Self::Owned;

    /// All rows as the owned type, which copies them only if they are of another.
    fn as_owned(&self) -> Cow<'_, Self::Owned> {
        Cow::Owned(self.take_rows(&(0..self.n_rows()).collect::<Vec<_>>()))
    }
}

/// Rows of numbers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a matrix of `f32` or `f64` features",
    note = "pass a reference to an nalgebra matrix or view, a `View`, a `Frame` or a `Table`",
    note = "`View::row_major(&values, n_cols)` wraps a flat buffer without copying it"
)]
pub trait Features: Rows {
    /// The type of the numbers.
    type Float: Float;

    /// The numbers and their schema.
    fn features(&self) -> Result<Input<'_, Self::Float>>;

    /// The numbers, checked against the schema that a model was fitted on.
    ///
    /// A table picks its columns by name here.
    fn features_like(&self, fitted: &Schema) -> Result<Input<'_, Self::Float>> {
        let input = self.features()?;
        fitted.check(&input.schema())?;
        Ok(input)
    }
}

/// The numbers of a [`Features`], borrowed where that is possible.
#[derive(Clone, Debug)]
pub enum Input<'a, F: Float> {
    /// A bare dense matrix.
    Dense(View<'a, F>),
    /// A bare sparse matrix.
    Sparse(&'a CsrMatrix<F>),
    /// A matrix with a schema.
    Frame(Cow<'a, Frame<F>>),
}

impl<F: Float> Input<'_, F> {
    /// The names and kinds of the columns.
    pub fn schema(&self) -> Schema {
        match self {
            Self::Dense(view) => Schema::Unnamed(view.n_cols()),
            Self::Sparse(matrix) => Schema::Unnamed(matrix.ncols()),
            Self::Frame(frame) => frame.schema().clone(),
        }
    }

    /// The values, or an error if they are sparse or have no columns.
    pub fn dense(&self) -> Result<View<'_, F>> {
        let view = match self {
            Self::Dense(view) => *view,
            Self::Sparse(_) => return Err(needs_dense()),
            Self::Frame(frame) => frame.view()?,
        };
        if view.n_cols() == 0 { Err(Error::data("the data has no columns")) } else { Ok(view) }
    }

    /// The values, dense or sparse, or an error if they have no columns.
    pub fn matrix(&self) -> Result<AnyMatrix<'_>> {
        match self.sparse() {
            None => Ok(self.dense()?.erase().into()),
            Some(x) if x.ncols() == 0 => Err(Error::data("the data has no columns")),
            Some(x) if x.ncols().max(x.nrows()) > i32::MAX as usize => {
                Err(Error::data("a sparse matrix must have fewer than 2³¹ rows and columns"))
            }
            Some(x) => Ok(x.into()),
        }
    }

    /// The values, if they are sparse.
    pub fn sparse(&self) -> Option<&CsrMatrix<F>> {
        match self {
            Self::Dense(_) => None,
            Self::Sparse(matrix) => Some(matrix),
            Self::Frame(frame) => frame.as_sparse(),
        }
    }
}

impl<F: Float> Rows for View<'_, F> {
    type Owned = Frame<F>;

    fn n_rows(&self) -> usize {
        View::n_rows(self)
    }

    fn take_rows(&self, rows: &[usize]) -> Frame<F> {
        take_dense(*self, rows, Schema::Unnamed(self.n_cols()))
    }
}

impl<F: Float> Features for View<'_, F> {
    type Float = F;

    fn features(&self) -> Result<Input<'_, F>> {
        Ok(Input::Dense(*self))
    }
}

impl<F: Float, R: Dim, C: Dim, S: RawStorage<F, R, C> + Sync> Rows for Matrix<F, R, C, S> {
    type Owned = Frame<F>;

    fn n_rows(&self) -> usize {
        self.nrows()
    }

    fn take_rows(&self, rows: &[usize]) -> Frame<F> {
        View::of(self).take_rows(rows)
    }
}

impl<F: Float, R: Dim, C: Dim, S: RawStorage<F, R, C> + Sync> Features for Matrix<F, R, C, S> {
    type Float = F;

    fn features(&self) -> Result<Input<'_, F>> {
        Ok(Input::Dense(View::of(self)))
    }
}

impl<F: Float> Rows for CsrMatrix<F> {
    type Owned = Frame<F>;

    fn n_rows(&self) -> usize {
        self.nrows()
    }

    fn take_rows(&self, rows: &[usize]) -> Frame<F> {
        take_sparse(self, rows, Schema::Unnamed(self.ncols()))
    }
}

impl<F: Float> Features for CsrMatrix<F> {
    type Float = F;

    fn features(&self) -> Result<Input<'_, F>> {
        Ok(Input::Sparse(self))
    }
}

impl<F: Float> Rows for CscMatrix<F> {
    type Owned = Frame<F>;

    fn n_rows(&self) -> usize {
        self.nrows()
    }

    fn take_rows(&self, rows: &[usize]) -> Frame<F> {
        CsrMatrix::from(self).take_rows(rows)
    }

    fn as_owned(&self) -> Cow<'_, Frame<F>> {
        Cow::Owned(CsrMatrix::from(self).into())
    }
}

/// The non-zeros are copied into rows first.
impl<F: Float> Features for CscMatrix<F> {
    type Float = F;

    fn features(&self) -> Result<Input<'_, F>> {
        Ok(Input::Frame(self.as_owned()))
    }
}

impl<F: Float> Rows for Frame<F> {
    type Owned = Self;

    fn n_rows(&self) -> usize {
        Frame::n_rows(self)
    }

    fn take_rows(&self, rows: &[usize]) -> Self {
        let schema = self.schema().clone();
        match self.as_sparse() {
            Some(matrix) => take_sparse(matrix, rows, schema),
            None => take_dense(self.view().expect("not sparse"), rows, schema),
        }
    }

    fn as_owned(&self) -> Cow<'_, Self> {
        Cow::Borrowed(self)
    }
}

impl<F: Float> Features for Frame<F> {
    type Float = F;

    fn features(&self) -> Result<Input<'_, F>> {
        Ok(Input::Frame(Cow::Borrowed(self)))
    }
}

impl<T: Clone + Send + Sync> Rows for [T] {
    type Owned = Vec<T>;

    fn n_rows(&self) -> usize {
        self.len()
    }

    fn take_rows(&self, rows: &[usize]) -> Vec<T> {
        rows.iter().map(|&row| self[row].clone()).collect()
    }
}

impl<T: Clone + Send + Sync, const N: usize> Rows for [T; N] {
    type Owned = Vec<T>;

    fn n_rows(&self) -> usize {
        N
    }

    fn take_rows(&self, rows: &[usize]) -> Vec<T> {
        self.as_slice().take_rows(rows)
    }
}

impl<T: Clone + Send + Sync> Rows for Vec<T> {
    type Owned = Self;

    fn n_rows(&self) -> usize {
        self.len()
    }

    fn take_rows(&self, rows: &[usize]) -> Self {
        self.as_slice().take_rows(rows)
    }

    fn as_owned(&self) -> Cow<'_, Self> {
        Cow::Borrowed(self)
    }
}
