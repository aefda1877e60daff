//! The rows of a fit, with their float type hidden.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Context, Dataset, Error, Features, Result, Schema, View};
use wellfit_core_linalg::{Dense, Design, Gram, product};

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

    pub(crate) fn counted_rows(&self) -> Vec<usize> {
        (0..self.x.n_rows()).filter(|&row| self.weight(row) > 0.0).collect()
    }

    pub(crate) fn blame(&self) -> Error {
        self.schema.blame(self.x, false)
    }

    /// The means, and the sums of products around them, multiplied in `T`.
    pub(crate) fn scatter<T: Dense>(&self) -> Result<(Vec<f64>, DMatrix<f64>)> {
        self.context.limits.check_matrix::<f64>(
            "the covariance matrix",
            self.x.n_cols(),
            self.x.n_cols(),
        )?;
        let mut design = Design::new(self.x, self.weights, true);
        for last in [false, true] {
            let gram = Gram::new::<T>(&[&design], self.weights);
            let means: Vec<f64> = design
                .shift()
                .iter()
                .zip(gram.offsets())
                .map(|(shift, offset)| shift + offset)
                .collect();
            if !gram.is_finite() {
                break;
            } else if last || !gram.is_off_centre() {
                return Ok((means, gram.scatter(true)));
            }
            design = Design::with_shift(self.x, means);
        }
        Err(self.blame())
    }
}

/// What a sum of squares is divided by to give a sample variance.
///
/// Weights count as rows. Ones that sum to 1 or less cannot be counts, so they lose no row.
pub(crate) fn freedom(total_weight: f64) -> f64 {
    if total_weight > 1.5 { total_weight - 1.0 } else { total_weight }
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

/// `a · b`.
pub(crate) fn times(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    product(View::of(a), View::of(b)).expect("the shapes agree")
}

/// `aᵀ · b`.
pub(crate) fn cross(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    product(View::of(a).transposed(), View::of(b)).expect("the shapes agree")
}

/// Implements the estimator traits for settings with `fn learn(&self, Sample) -> Result<$model>`.
macro_rules! unsupervised {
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

pub(crate) use unsupervised;
