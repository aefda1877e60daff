//! The rows of a fit, with their float type hidden.

use wellfit_core::{AnyView, Context, Dataset, Error, Features, Result, Schema};

#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub(crate) x: AnyView<'a>,
    pub(crate) schema: &'a Schema,
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) total_weight: f64,
    pub(crate) context: Context<'a>,
}

impl Sample<'_> {
    #[inline]
    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub(crate) fn blame(&self) -> Error {
        self.schema.blame(self.x, false)
    }

    /// Checks that there is a row of positive weight for each of `k` clusters.
    pub(crate) fn require_rows(&self, k: usize) -> Result<()> {
        let rows = (0..self.x.n_rows()).filter(|&row| self.weight(row) > 0.0).count();
        wellfit_core::check::setting(
            (1..=rows).contains(&k),
            "k",
            k,
            format_args!("from 1 to the number of rows, {rows}"),
        )
    }
}

/// Checks the data against the columns that a model was `fitted` on, if any, and runs `body` on it.
pub(crate) fn with_sample<X: Features + ?Sized, Y: ?Sized, T>(
    data: Dataset<'_, X, Y>,
    fitted: Option<&Schema>,
    body: impl FnOnce(Sample<'_>) -> Result<T>,
) -> Result<T> {
    let total_weight = data.check()?;
    let input = fitted.map_or_else(|| data.x.features(), |fitted| data.x.features_like(fitted))?;
    body(Sample {
        x: input.dense()?.erase(),
        schema: &input.schema(),
        weights: data.weights,
        total_weight,
        context: data.context,
    })
}

/// Implements the estimator traits for settings with `fn learn(&self, Sample) -> Result<$model>`.
macro_rules! clusterer {
    ($settings:ty => $model:ty) => {
        impl wellfit_core::Estimator for $settings {
            type Task = wellfit_core::Transformation;
        }

        impl<X: wellfit_core::Features + ?Sized, Y: ?Sized> wellfit_core::Fit<X, Y> for $settings {
            type Model = $model;

            fn fit_dataset(
                &self,
                data: wellfit_core::Dataset<'_, X, Y>,
            ) -> wellfit_core::Result<$model> {
                crate::sample::with_sample(data, None, |sample| self.learn(sample))
            }
        }
    };
}

pub(crate) use clusterer;
