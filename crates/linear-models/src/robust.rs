//! Regressors that outlying targets cannot drag far.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, Complexity, CrossFit, Dataset, Error, Features, Fit, Regression, Result, Values,
    check,
};
use wellfit_core_linalg::{Design, MatrixProblem, parallel::sum_by};
use wellfit_optim::{AbsoluteLoss, HuberLoss, Loss, Stopping};

use crate::IterativeModel;
use crate::dual::{Dual, DualLoss};
use crate::family::{adjustments, estimator, wraps_regressor};
use crate::problem::with_problem;
use crate::scorer::Scorer;
use crate::smooth::{Family, Likelihood, Sample};

/// The targets less their median, and that median; 0 without an intercept.
fn centred(problem: &MatrixProblem<'_>) -> (Vec<f64>, f64) {
    let level =
        if problem.intercept { AbsoluteLoss.baseline(problem.y, problem.weights)[0] } else { 0.0 };
    (problem.y.iter().map(|y| y - level).collect(), level)
}

fn model(
    design: &Design<'_>,
    sample: Sample<'_>,
    x: &[f64],
    level: f64,
    iterations: usize,
) -> IterativeModel {
    let mut parameters = Scorer::of(design, sample.schema, x).parameters;
    parameters[x.len() - 1] += level;
    IterativeModel::new(sample.schema, parameters, iterations, None)
}

/// Least squares for small errors and absolute loss for large ones. Choose it when some targets
/// are wild. It estimates the errors' scale `σ` too, so the targets' unit does not matter.
///
/// It minimises `Σ wᵢ (σ + σ · H(rᵢ / σ)) + alpha · ‖β‖²`, as scikit-learn does, where `H(z)` is
/// `z²` up to `epsilon` and `2·epsilon·|z| − epsilon²` beyond (Owen, 2007).
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `epsilon` | 1.35 | Above 1 |
/// | `alpha` | 0 | Finite and at least 0 |
/// | `intercept` | `true` | |
/// | `tol` | `1e-10` | The objective's distance from its minimum, relative |
/// | `max_iter` | 1,000 | For the scale, and for the coefficients at each scale |
///
/// It takes a few times as long as [`LogisticRegression`](crate::LogisticRegression). Missing or
/// infinite values and a missed tolerance are errors. Weights count as repeated rows, and sparse
/// input stays sparse.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::HuberRegression;
///
/// let x = dmatrix![1.0; 2.0; 3.0; 4.0; 5.0; 6.0; 7.0];
/// let model = HuberRegression::new().fit(&x, &[1.1, 1.9, 3.0, 4.1, 500.0, 6.0, 6.9])?;
/// assert!((model.coefficients()[0] - 1.0).abs() < 0.1);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn's default `alpha` is `1e-4`, which ties its fit to the targets' unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HuberRegression {
    /// The error, in units of `σ`, from which a row counts as an outlier.
    pub epsilon: f64,
    /// The strength of the L2 penalty.
    pub alpha: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// How close to its minimum the objective must come, relative to its value.
    pub tol: f64,
    /// The most iterations.
    pub max_iter: usize,
}

estimator!(HuberRegression: Regression {
    epsilon: f64 = 1.35, alpha: f64 = 0.0, intercept: bool = true, tol: f64 = 1e-10, max_iter: usize = 1000,
});

impl HuberRegression {
    /// The `σ` at which `Σ wᵢ min(rᵢ² / σ², epsilon²)` is the total weight; 0 if there is none.
    fn best_scale(&self, sample: Sample<'_>, errors: &[f64]) -> f64 {
        let (n, total) = (errors.len(), sample.total_weight());
        // The sum is concave in 1 / σ², so Newton's steps from an infinite σ end after a few.
        let mut scale = f64::INFINITY;
        for _ in 0..100 {
            let inside = |row: usize| errors[row].abs() <= self.epsilon * scale;
            let squares =
                sum_by(
                    n,
                    |row| if inside(row) { sample.weight(row) * errors[row].powi(2) } else { 0.0 },
                );
            let outside = sum_by(n, |row| if inside(row) { 0.0 } else { sample.weight(row) });
            let next = (squares / (total - outside * self.epsilon.powi(2))).sqrt();
            if next.is_nan() || next >= scale {
                break;
            }
            scale = next;
        }
        scale
    }

    fn learn(&self, problem: MatrixProblem<'_>) -> Result<HuberModel> {
        let Self { epsilon, alpha, intercept, tol, max_iter } = *self;
        check::setting(
            epsilon > 1.0 && epsilon.is_finite(),
            "epsilon",
            epsilon,
            "finite and above 1",
        )?;
        check::non_negative("alpha", alpha)?;
        let (sample, (y, level)) = (Sample::of(&problem)?, centred(&problem));
        let mean_size =
            sum_by(y.len(), |row| sample.weight(row) * y[row].abs()) / sample.total_weight();
        let sizes = [self.best_scale(sample, &y), mean_size];
        let mut scale = sizes.into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        // Where most rows can be fitted exactly, the scale would fall for ever.
        let floor = 1e-7 * scale;
        let mut likelihood =
            Likelihood::new(sample, Family::Huber(&y, HuberLoss { delta: scale }), intercept)?;
        let (mut x, mut iterations, mut last) = (vec![0.0; sample.x.n_cols() + 1], 0, None);
        for _ in 0..max_iter.max(1) {
            likelihood.family = Family::Huber(&y, HuberLoss { delta: epsilon * scale });
            // Outliers can make up nearly all of the value, so the tolerance follows the scale.
            let stopping =
                Stopping { tol: 1e-16, abs_tol: tol * scale * scale * y.len() as f64, max_iter };
            let found = likelihood
                .minimize((alpha * scale).recip(), stopping, Some(x))?
                .converged("Huber regression")?;
            let mut errors = likelihood.design.scores::<f64>(&found.x);
            errors.iter_mut().zip(&y).for_each(|(error, y)| *error -= y);
            let change = (self.best_scale(sample, &errors).max(floor) / scale).ln();
            (x, iterations) = (found.x, iterations + found.iterations);
            if change * change <= 0.01 * tol.max(1e-20) {
                return Ok(HuberModel {
                    model: model(&likelihood.design, sample, &x, level, iterations),
                    scale,
                });
            }
            // Alternating converges at a steady rate, which a secant step cuts short.
            let secant = last.map_or(1.0, |(step, before): (f64, f64)| step / (before - change));
            let step = if secant > 1.0 {
                (change * secant).clamp(-change.abs().max(1.0), change.abs().max(1.0))
            } else {
                change
            };
            (scale, last) = ((scale * step.exp()).max(floor), Some((step, change)));
        }
        let reason = "the scale of the errors has not settled; raise `max_iter` or `tol`".into();
        Err(Error::NotConverged { solver: "Huber regression", iterations: max_iter, reason })
    }
}

/// A fitted [`HuberRegression`]. It dereferences to its linear model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HuberModel {
    model: IterativeModel,
    scale: f64,
}

impl HuberModel {
    /// The scale `σ` of the errors. Rows whose error exceeds `epsilon` times this are outliers.
    pub fn scale(&self) -> f64 {
        self.scale
    }
}

wraps_regressor!(HuberModel: IterativeModel, "huber");

/// Predicts a quantile of the target, by default its median. Two of them give an interval that
/// assumes nothing of the errors.
///
/// With `W` the total weight it minimises `Σ wᵢ · pinballᵢ / W + alpha · ‖β‖² / 2`. An error costs
/// `quantile` times its size if the target is above the prediction, and else `1 − quantile` times.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `quantile` | 0.5 | Between 0 and 1 |
/// | `alpha` | 0 | Finite and at least 0 |
/// | `intercept` | `true` | |
/// | `tol` | `1e-8` | The duality gap, relative to the objective |
/// | `max_iter` | 10,000 | At least 1 |
///
/// It takes a few dozen interior-point steps, each a weighted least-squares fit. With many sparse
/// columns give `alpha` a value above 0, which allows dual coordinate ascent. Missing or infinite
/// values and a missed tolerance are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::QuantileRegression;
///
/// let x = dmatrix![1.0; 2.0; 3.0; 4.0; 5.0];
/// let model = QuantileRegression::new().fit(&x, &[2.0, 4.0, 90.0, 8.0, 10.0])?;
/// assert!((model.coefficients()[0] - 2.0).abs() < 1e-5);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Portnoy and Koenker (1997). scikit-learn's penalty is L1, and on by default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuantileRegression {
    /// The share of targets that should lie below the prediction.
    pub quantile: f64,
    /// The strength of the L2 penalty.
    pub alpha: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// The largest duality gap, relative to the objective.
    pub tol: f64,
    /// The most iterations.
    pub max_iter: usize,
}

estimator!(QuantileRegression: Regression {
    quantile: f64 = 0.5, alpha: f64 = 0.0, intercept: bool = true, tol: f64 = 1e-8, max_iter: usize = 10_000,
} sparse = false);

impl QuantileRegression {
    fn learn(&self, problem: MatrixProblem<'_>) -> Result<IterativeModel> {
        let Self { quantile, alpha, intercept, tol, max_iter } = *self;
        check::fraction("quantile", quantile)?;
        check::non_negative("alpha", alpha)?;
        let (sample, (targets, level)) = (Sample::of(&problem)?, centred(&problem));
        let design = &Design::new(sample.x, sample.weights, intercept);
        let (loss, penalty) = (DualLoss::Quantile(quantile), alpha * sample.total_weight());
        let dual = Dual { sample, design, intercept, loss, targets: &targets, penalty };
        let found = dual
            .minimize_kinked(Stopping { tol, abs_tol: 0.0, max_iter })?
            .0
            .converged("quantile regression")?;
        Ok(model(design, sample, &found.x, level, found.iterations))
    }
}

/// Implements the estimator traits for settings with `alpha`, `intercept` and `learn`.
macro_rules! penalised_regressor {
    ($settings:ty => $model:ty) => {
        impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for $settings {
            type Model = $model;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<$model> {
                with_problem(data, self.intercept, |problem| self.learn(problem))
            }
        }

        impl<X: Features> CrossFit<X> for $settings {}

        impl Complexity for $settings {
            fn simpler(&self) -> Vec<Adjustment<Self>> {
                adjustments(self, "alpha", self.alpha, [10.0, 100.0], Self::alpha)
            }

            fn richer(&self) -> Vec<Adjustment<Self>> {
                adjustments(self, "alpha", self.alpha, [0.1, 0.01], Self::alpha)
            }

            fn longer(&self) -> Vec<Adjustment<Self>> {
                let usual = [self.max_iter.max(Self::new().max_iter)];
                Adjustment::counts("max_iter", self.max_iter, usual, |to| self.clone().max_iter(to))
            }
        }
    };
}

penalised_regressor!(HuberRegression => HuberModel);
penalised_regressor!(QuantileRegression => IterativeModel);
penalised_regressor!(crate::PoissonRegression => crate::PoissonModel);
