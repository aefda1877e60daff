//! What estimators take as `y`.

use std::borrow::Cow;

use nalgebra::{DMatrix, Dim, Dyn, Matrix, RawStorage, Scalar, U1};

use crate::{Float, Result, check};

/// One target, or one row of targets, for each sample.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as the targets of a data set",
    note = "pass a reference to a `Vec`, slice, array, nalgebra vector or table `Column`"
)]
pub trait Targets {
    /// The type of a copy of some targets.
    type Owned: Targets;

    /// The number of samples.
    fn n_targets(&self) -> usize;

    /// A copy of the targets of the given rows, in that order.
    fn take_targets(&self, rows: &[usize]) -> Self::Owned;
}

/// Numeric targets: one for each sample, or several as the columns of a matrix.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not hold `f32` or `f64` regression targets",
    note = "for class labels, use a classifier"
)]
pub trait RealTargets: Targets {
    /// What a model of these targets predicts.
    type Shape: TargetShape;

    /// The targets, column after column, all finite.
    fn values(&self) -> Result<Cow<'_, [f64]>>;
}

/// One numeric target for each sample.
pub trait Values: RealTargets<Shape = Vec<f64>> {}

impl<Y: RealTargets<Shape = Vec<f64>> + ?Sized> Values for Y {}

/// The predictions of a regressor: a `Vec` for one target, a matrix for several.
pub trait TargetShape: Sized {
    /// Whether more than one column is possible.
    const SEVERAL: bool;

    /// Wraps predictions that are stored column after column.
    fn from_columns(values: Vec<f64>, n_cols: usize) -> Self;
}

impl TargetShape for Vec<f64> {
    const SEVERAL: bool = false;

    fn from_columns(values: Vec<f64>, _: usize) -> Self {
        values
    }
}

impl TargetShape for DMatrix<f64> {
    const SEVERAL: bool = true;

    fn from_columns(values: Vec<f64>, n_cols: usize) -> Self {
        DMatrix::from_vec(values.len() / n_cols, n_cols, values)
    }
}

fn finite(values: Cow<'_, [f64]>) -> Result<Cow<'_, [f64]>> {
    check::finite("the targets", &values).map(|()| values)
}

macro_rules! impl_list {
    ($list:ty $(, $len:ident)?) => {
        impl<T: Clone $(, const $len: usize)?> Targets for $list {
            type Owned = Vec<T>;

            fn n_targets(&self) -> usize {
                self.len()
            }

            fn take_targets(&self, rows: &[usize]) -> Vec<T> {
                rows.iter().map(|&row| self[row].clone()).collect()
            }
        }

        impl<T: Float $(, const $len: usize)?> RealTargets for $list {
            type Shape = Vec<f64>;

            fn values(&self) -> Result<Cow<'_, [f64]>> {
                finite(T::widen(self))
            }
        }
    };
}

impl_list!([T]);
impl_list!(Vec<T>);
impl_list!([T; N], N);

impl<T: Scalar, R: Dim, S: RawStorage<T, R>> Targets for Matrix<T, R, U1, S> {
    type Owned = Vec<T>;

    fn n_targets(&self) -> usize {
        self.nrows()
    }

    fn take_targets(&self, rows: &[usize]) -> Vec<T> {
        rows.iter().map(|&row| self[row].clone()).collect()
    }
}

impl<F: Float, R: Dim, S: RawStorage<F, R>> RealTargets for Matrix<F, R, U1, S> {
    type Shape = Vec<f64>;

    fn values(&self) -> Result<Cow<'_, [f64]>> {
        finite(self.iter().map(|value| value.as_f64()).collect())
    }
}

impl<F: Float, R: Dim, S: RawStorage<F, R, Dyn>> Targets for Matrix<F, R, Dyn, S> {
    type Owned = DMatrix<F>;

    fn n_targets(&self) -> usize {
        self.nrows()
    }

    fn take_targets(&self, rows: &[usize]) -> DMatrix<F> {
        DMatrix::from_fn(rows.len(), self.ncols(), |i, col| self[(rows[i], col)])
    }
}

impl<F: Float, R: Dim, S: RawStorage<F, R, Dyn>> RealTargets for Matrix<F, R, Dyn, S> {
    type Shape = DMatrix<f64>;

    fn values(&self) -> Result<Cow<'_, [f64]>> {
        check::at_least("target columns", self.ncols(), 1)?;
        let values: Vec<f64> = self.iter().map(|value| value.as_f64()).collect();
        for (col, column) in values.chunks(self.nrows().max(1)).enumerate() {
            check::finite(&format!("target column {col}"), column)?;
        }
        Ok(values.into())
    }
}
