//! Ordinary least squares.

use serde::{Deserialize, Serialize};
use wellfit_core::split::Fold;
use wellfit_core::{
    Candidate, Complexity, CrossFit, Dataset, Estimator, Features, Fit, RealTargets, Regression,
    Result, Rows, Sink, Trial,
};
use wellfit_core_linalg::{Accuracy, LeastSquares};

use crate::inference::infer;
use crate::problem::with_problem;
use crate::{LinearModel, Ridge};

/// Ordinary least squares: the first model to try for a numeric target, and the one to use when
/// the coefficients themselves are the result.
///
/// It minimises `Σ wᵢ (yᵢ − xᵢ·β − b)²`. If columns depend on each other, or outnumber the rows,
/// it returns the solution with the smallest `‖β‖`. A matrix `y` fits several targets at once.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `intercept` | `true` | Whether `b` is fitted |
/// | `inference` | `false` | Whether to compute standard errors and p-values |
///
/// Fitting `n` rows of `p` columns takes `O(n p²)` time and `O(p²)` memory; with `p > n`,
/// `O(n² p)` time and one copy of the data.
///
/// Sparse input stays sparse. If its Gram matrix would be the larger of the two, conjugate
/// gradients take over, in memory proportional to the non-zeros.
///
/// Missing or infinite values are errors. So is `inference` when a column follows from the others,
/// or with conjugate gradients. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::LinearRegression;
///
/// let (x, y) = (dmatrix![1.0; 2.0; 3.0; 4.0; 5.0], [2.1, 3.9, 6.2, 7.8, 10.1]);
/// let model = LinearRegression::new().inference(true).fit(&x, &y)?;
/// assert!((model.coefficients()[0] - 1.99).abs() < 1e-12);
/// assert!(model.inference().unwrap().coefficients[0].p_value < 1e-3);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// Unlike scikit-learn, it judges rank after scaling each column, so a column in small units is
/// never mistaken for a dependent one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearRegression {
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// Whether to compute standard errors and p-values.
    pub inference: bool,
}

impl Default for LinearRegression {
    fn default() -> Self {
        Self { intercept: true, inference: false }
    }
}

impl LinearRegression {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { intercept: bool, inference: bool }

    /// Runs `body` on the ridge candidates that predict as these do.
    fn as_ridge<T>(
        candidates: &[Candidate<'_, Self>],
        body: impl FnOnce(&[Candidate<'_, Ridge>]) -> T,
    ) -> T {
        let ridges = [false, true].map(|intercept| Ridge { alpha: 0.0, intercept });
        body(
            &candidates
                .iter()
                .map(|(i, c)| (*i, &ridges[usize::from(c.intercept)]))
                .collect::<Vec<_>>(),
        )
    }
}

impl Estimator for LinearRegression {
    type Task = Regression;

    fn takes_sparse(&self, _: bool) -> bool {
        true
    }
}

impl Complexity for LinearRegression {}

impl<X: Features + ?Sized, Y: RealTargets + ?Sized> Fit<X, Y> for LinearRegression {
    type Model = LinearModel<Y::Shape>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        with_problem(data, self.intercept, |problem| {
            let solver = LeastSquares::new(problem)?;
            let mut model =
                LinearModel::new(problem.schema, solver.solve(0.0, Accuracy::Coefficients)?);
            if self.inference {
                model.inference = infer(&problem, &solver, &model.scorer)?;
            }
            Ok(model)
        })
    }
}

impl<X: Features + Clone> CrossFit<X> for LinearRegression {
    fn cross_fit<R: Rows<Owned = X> + ?Sized>(
        candidates: &[Candidate<'_, Self>],
        data: Dataset<'_, R, [f64]>,
        folds: &[Fold],
        sink: &dyn Sink<f64>,
    ) -> Result<()> {
        Self::as_ridge(candidates, |ridges| Ridge::cross_fit(ridges, data, folds, sink))
    }

    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
        Self::as_ridge(candidates, |ridges| Ridge::fit_trial(ridges, trial))
    }
}
