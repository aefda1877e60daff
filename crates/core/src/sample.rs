//! The checked rows of a fit that needs no target.

use crate::{AnyMatrix, AnyView, Context, Dataset, Error, Features, Input, Result, Schema};

/// Training rows with their float type hidden, so that a fit is compiled once.
#[derive(Clone, Copy)]
pub struct Sample<'a, M = AnyView<'a>> {
    /// The rows.
    pub x: M,
    /// Their columns.
    pub schema: &'a Schema,
    /// Their weights, if any.
    pub weights: Option<&'a [f64]>,
    /// The sum of the weights.
    pub total_weight: f64,
    /// The limits and observer of the fit.
    pub context: Context<'a>,
}

/// A [`Sample`] that may be sparse.
pub type MatrixSample<'a> = Sample<'a, AnyMatrix<'a>>;

impl MatrixSample<'_> {
    /// Checks the data against the columns that a model was `fitted` on, if any, and runs `body`.
    pub fn with_matrix<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        fitted: Option<&Schema>,
        body: impl FnOnce(MatrixSample<'_>) -> Result<T>,
    ) -> Result<T> {
        let (total_weight, input) = checked(data, fitted)?;
        let (Dataset { weights, context, .. }, schema) = (data, &input.schema());
        body(Sample { x: input.matrix()?, schema, weights, total_weight, context })
    }
}

fn checked<'a, X: Features + ?Sized, Y: ?Sized>(
    data: Dataset<'a, X, Y>,
    fitted: Option<&Schema>,
) -> Result<(f64, Input<'a, X::Float>)> {
    let total_weight = data.check()?;
    let input = fitted.map_or_else(|| data.x.features(), |fitted| data.x.features_like(fitted))?;
    Ok((total_weight, input))
}

impl Sample<'_> {
    /// As [`with_matrix`](Sample::with_matrix), for a fit that needs dense rows.
    pub fn with<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        fitted: Option<&Schema>,
        body: impl FnOnce(Sample<'_>) -> Result<T>,
    ) -> Result<T> {
        let (total_weight, input) = checked(data, fitted)?;
        let (Dataset { weights, context, .. }, schema) = (data, &input.schema());
        body(Sample { x: input.dense()?.erase(), schema, weights, total_weight, context })
    }

    /// The weight of a row.
    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The rows of positive weight.
    pub fn counted_rows(&self) -> Vec<usize> {
        (0..self.x.n_rows()).filter(|&row| self.weight(row) > 0.0).collect()
    }

    /// The error that names the missing, infinite or overflowing value.
    pub fn blame(&self) -> Error {
        self.schema.blame(self.x, false)
    }
}

/// Implements [`Estimator`](crate::Estimator) and [`Fit`](crate::Fit) for settings that have
/// `fn learn(&self, Sample) -> Result<$model>`.
#[macro_export]
macro_rules! unsupervised {
    ($settings:ty => $model:ty) => {
        impl $crate::Estimator for $settings {
            type Task = $crate::Transformation;
        }

        impl<X: $crate::Features + ?Sized, Y: ?Sized> $crate::Fit<X, Y> for $settings {
            type Model = $model;

            fn fit_dataset(&self, data: $crate::Dataset<'_, X, Y>) -> $crate::Result<$model> {
                $crate::Sample::with(data, None, |sample| self.learn(sample))
            }
        }
    };
}
