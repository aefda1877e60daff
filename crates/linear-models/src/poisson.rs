//! Poisson regression.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Error, FeatureWeights, Features, Float, Predict, PredictRow, Regression, Result, Saved,
    Scratch, check,
};
use wellfit_core_linalg::{MatrixProblem, parallel::sum_by};
use wellfit_optim::Stopping;

use crate::IterativeModel;
use crate::family::estimator;
use crate::smooth::{Family, Likelihood, Sample};

/// A model of counts and rates: the mean target is `exp(x·β + b)`. For rates, divide each count by
/// its exposure, and give the exposures as weights.
///
/// With `W` the total weight it minimises `Σ wᵢ · devianceᵢ / (2W) + alpha · ‖β‖² / 2`.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `alpha` | `1e-4` | Finite and at least 0 |
/// | `intercept` | `true` | |
/// | `tol` | `1e-10` | The objective's distance from its minimum, relative |
/// | `max_iter` | 1,000 | At least 1 |
///
/// Its cost is that of [`LogisticRegression`](crate::LogisticRegression). Negative targets, targets
/// that are all 0, missing or infinite values and a missed tolerance are errors. Weights count as
/// repeated rows, and sparse input stays sparse.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_linear_models::PoissonRegression;
///
/// let model = PoissonRegression::new().fit(&dmatrix![0.0; 1.0; 2.0], &[1.0, 2.0, 4.0])?;
/// assert!((model.predict(&dmatrix![3.0])?[0] - 8.0).abs() < 0.01);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn's default `alpha` is 1, which flattens most fits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoissonRegression {
    /// The strength of the L2 penalty.
    pub alpha: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// How close to its minimum the objective must come, relative to its value.
    pub tol: f64,
    /// The most iterations.
    pub max_iter: usize,
}

estimator!(PoissonRegression: Regression {
    alpha: f64 = 1e-4, intercept: bool = true, tol: f64 = 1e-10, max_iter: usize = 1000,
});

impl PoissonRegression {
    pub(crate) fn learn(&self, problem: MatrixProblem<'_>) -> Result<PoissonModel> {
        let (Self { alpha, intercept, tol, max_iter }, y) = (self.clone(), problem.y);
        check::non_negative("alpha", alpha)?;
        if let Some(row) = y.iter().position(|&y| y < 0.0) {
            return Err(Error::value(row, "the targets", format_args!("{} is below 0", y[row])));
        }
        let (sample, n) = (Sample::of(&problem)?, y.len());
        let mean = sum_by(n, |row| sample.weight(row) * y[row]) / sample.total_weight();
        if mean == 0.0 {
            return Err(Error::data("every target is 0, which no finite coefficients predict"));
        }
        // The deviance is only known to the rounding of its terms, which are the targets' size.
        let stopping = Stopping { tol, abs_tol: 1e-14 * mean * n as f64, max_iter };
        let mut likelihood = Likelihood::new(sample, Family::Poisson(y), intercept)?;
        let c = (alpha * sample.total_weight()).recip();
        let found = likelihood.minimize(c, stopping, None)?.converged("Poisson regression")?;
        let parameters = likelihood.scorer(&found.x).parameters;
        Ok(PoissonModel {
            log_mean: IterativeModel::new(sample.schema, parameters, found.iterations, None),
        })
    }
}

/// A fitted [`PoissonRegression`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoissonModel {
    log_mean: IterativeModel,
}

impl PoissonModel {
    /// The linear model of the mean's logarithm, with the coefficients.
    pub fn log_mean(&self) -> &IterativeModel {
        &self.log_mean
    }
}

fn mean(row: usize, log_mean: f64) -> Result<f64> {
    let overflow =
        || Error::value(row, "the features", "they lie so far out that the mean overflows");
    Some(log_mean.exp()).filter(|mean| mean.is_finite()).ok_or_else(overflow)
}

impl<X: Features + ?Sized> Predict<X> for PoissonModel {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        self.log_mean.predict(x)?.into_iter().enumerate().map(|(row, log)| mean(row, log)).collect()
    }
}

impl<F: Float> PredictRow<[F]> for PoissonModel {
    type Value<'a> = f64;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        mean(0, self.log_mean.predict_row(row, scratch)?)
    }
}

impl FeatureWeights for PoissonModel {
    fn feature_weights(&self) -> Vec<f64> {
        self.log_mean.feature_weights()
    }
}

impl Saved for PoissonModel {
    fn tag() -> String {
        "poisson".into()
    }

    fn validate(&self) -> Result<()> {
        self.log_mean.validate()
    }
}
