//! The linear support vector machine.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, ClassWeight, Classification, Complexity, CrossFit, Dataset, Estimator, Features,
    Fit, Labels, Result,
};
use wellfit_linear_models::{LogisticModel, MarginProblem};
use wellfit_optim::Stopping;

/// What a row costs when its margin `m` falls short of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hinge {
    /// `1 − m`.
    Plain,
    /// `(1 − m)²`, which is smooth and so quicker to fit.
    Squared,
}

/// A linear support vector classifier. Choose it for text and other sparse data with many columns.
///
/// It minimises `Σ wᵢ · hingeᵢ + ‖β‖² / (2c)`. Three or more classes are each fitted against the
/// others.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `c` | 1 | Finite and above 0 |
/// | `hinge` | Squared | See [`Hinge`] |
/// | `intercept` | `true` | |
/// | `class_weight` | Uniform | See [`ClassWeight`] |
/// | `tol` | `1e-6` | The objective's distance from its minimum, relative |
/// | `max_iter` | 10,000 | At least 1 |
/// | `fixed_budget` | `false` | Whether reaching `max_iter` gives a model, not an error |
/// | `calibration_folds` | `None` | At least 2 |
///
/// With few columns it takes Newton or interior-point steps of `O(n p²)` time. With many it takes
/// passes of dual coordinate ascent over the non-zeros, and keeps one copy of those.
///
/// Probabilities are a logistic function of the scores that always agrees with `predict`. Its
/// steepness is fitted to leave-one-out margins that the duals estimate, or with
/// `calibration_folds` to those of refits.
///
/// Missing or infinite values, a single class and a missed tolerance are errors. Weights count as
/// repeated rows.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_kernels_svm::linear::{Hinge, LinearSvc};
///
/// let x = dmatrix![0.0; 1.0; 5.0; 6.0];
/// let model = LinearSvc::new().hinge(Hinge::Plain).fit(&x, &["no", "no", "yes", "yes"])?;
/// assert!((model.coefficients()[0] - 0.5).abs() < 1e-4);
/// assert_eq!(model.predict(&dmatrix![2.9; 3.1])?, ["no", "yes"]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// Unlike liblinear and scikit-learn's `LinearSVC`, it does not penalise the intercept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearSvc {
    /// One over the strength of the penalty.
    pub c: f64,
    /// The loss.
    pub hinge: Hinge,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// How much each class counts.
    pub class_weight: ClassWeight,
    /// How close to its minimum the objective must come, relative to its value.
    pub tol: f64,
    /// The most iterations.
    pub max_iter: usize,
    /// Whether missing `tol` gives the model so far, not an error.
    pub fixed_budget: bool,
    /// The folds of the refits that calibrate the probabilities, if there are to be any.
    pub calibration_folds: Option<usize>,
}

impl Default for LinearSvc {
    fn default() -> Self {
        Self {
            c: 1.0,
            hinge: Hinge::Squared,
            intercept: true,
            class_weight: ClassWeight::Uniform,
            tol: 1e-6,
            max_iter: 10_000,
            fixed_budget: false,
            calibration_folds: None,
        }
    }
}

impl LinearSvc {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! {
        c: f64, hinge: Hinge, intercept: bool, class_weight: ClassWeight, tol: f64, max_iter: usize,
        fixed_budget: bool, calibration_folds: Option<usize>
    }

    fn scaled(&self, factors: [f64; 2]) -> Vec<Adjustment<Self>> {
        Adjustment::each("c", self.c, factors.map(|by| by * self.c), |c| self.clone().c(c))
    }
}

impl Estimator for LinearSvc {
    type Task = Classification;

    fn takes_sparse(&self, _: bool) -> bool {
        true
    }
}

impl Complexity for LinearSvc {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.scaled([0.1, 0.01])
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.scaled([10.0, 100.0])
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        let usual = [self.max_iter.max(Self::new().max_iter)];
        Adjustment::counts("max_iter", self.max_iter, usual, |to| self.clone().max_iter(to))
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for LinearSvc {
    type Model = LogisticModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        let Self {
            c,
            hinge,
            intercept,
            tol,
            max_iter,
            fixed_budget,
            calibration_folds,
            ref class_weight,
        } = *self;
        let (squared, stopping) =
            (hinge == Hinge::Squared, Stopping { tol, abs_tol: 0.0, max_iter });
        MarginProblem {
            c,
            squared,
            intercept,
            class_weight,
            stopping,
            fixed_budget,
            calibration_folds,
        }
        .fit(data)
    }
}

impl<X: Features> CrossFit<X> for LinearSvc {}
