//! The checked rows of a fit that needs no target.

use crate::{AnyMatrix, AnyView, Context, Dataset, Error, Features, Result, Schema};

/// Training rows with their float type hidden, so that a fit is compiled once.
#[derive(Clone, Copy)]
pub struct Sample<'a, M = AnyView<'a>> {
    /// The rows.
    pub x: M,
    /// Their columns.
    pub schema: &'a Schema,
    /// Their weights, if any.
    pub weights: Option<&'a [f64]>,
    /// The sum of the weights, in all processes.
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
        data.context.require_local()?;
        Self::with_matrix_shard(data, fitted, body)
    }

    /// The same, for a fit that sums its statistics through the collective.
    pub fn with_matrix_shard<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        fitted: Option<&Schema>,
        body: impl FnOnce(MatrixSample<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Dataset { weights, context, .. }, total_weight) = (data, data.check_shard()?);
        let input =
            fitted.map_or_else(|| data.x.features(), |fitted| data.x.features_like(fitted))?;
        let (x, schema) = (input.matrix()?, &input.schema());
        context.check_alike(x, schema, weights.is_some())?;
        body(Sample { x, schema, weights, total_weight, context })
    }
}

impl Sample<'_> {
    /// As [`with_matrix`](Sample::with_matrix), for a fit that needs dense rows.
    pub fn with<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        fitted: Option<&Schema>,
        body: impl FnOnce(Sample<'_>) -> Result<T>,
    ) -> Result<T> {
        data.context.require_local()?;
        Self::with_shard(data, fitted, body)
    }

    /// The same, for a fit that sums its statistics through the collective.
    pub fn with_shard<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        fitted: Option<&Schema>,
        body: impl FnOnce(Sample<'_>) -> Result<T>,
    ) -> Result<T> {
        Sample::with_matrix_shard(
            data,
            fitted,
            |Sample { x, schema, weights, total_weight, context }| {
                let AnyMatrix::Dense(x) = x else { return Err(crate::frame::needs_dense()) };
                body(Sample { x, schema, weights, total_weight, context })
            },
        )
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
/// `fn learn(&self, Sample) -> Result<$model>`. With `with_shard` last, that may be a shard.
#[macro_export]
macro_rules! unsupervised {
    ($settings:ty => $model:ty) => {
        $crate::unsupervised!($settings => $model, with);
    };
    ($settings:ty => $model:ty, $with:ident) => {
        impl $crate::Estimator for $settings {
            type Task = $crate::Transformation;
        }

        impl<X: $crate::Features + ?Sized, Y: ?Sized> $crate::Fit<X, Y> for $settings {
            type Model = $model;

            fn fit_dataset(&self, data: $crate::Dataset<'_, X, Y>) -> $crate::Result<$model> {
                $crate::Sample::$with(data, None, |sample| self.learn(sample))
            }
        }
    };
}
