//! The checked rows of a fit that needs no target.

use crate::{AnyView, Context, Dataset, Error, Features, Result, Schema};

/// Dense training rows with their float type hidden, so that a fit is compiled once.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// The rows.
    pub x: AnyView<'a>,
    /// Their columns.
    pub schema: &'a Schema,
    /// Their weights, if any.
    pub weights: Option<&'a [f64]>,
    /// The sum of the weights.
    pub total_weight: f64,
    /// The limits and observer of the fit.
    pub context: Context<'a>,
}

impl Sample<'_> {
    /// Checks the data against the columns that a model was `fitted` on, if any, and runs `body`.
    pub fn with<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        fitted: Option<&Schema>,
        body: impl FnOnce(Sample<'_>) -> Result<T>,
    ) -> Result<T> {
        let total_weight = data.check()?;
        let input =
            fitted.map_or_else(|| data.x.features(), |fitted| data.x.features_like(fitted))?;
        body(Sample {
            x: input.dense()?.erase(),
            schema: &input.schema(),
            weights: data.weights,
            total_weight,
            context: data.context,
        })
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
