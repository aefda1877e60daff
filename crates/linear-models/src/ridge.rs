//! Ridge regression.

use serde::{Deserialize, Serialize};
use wellfit_core::split::Fold;
use wellfit_core::{
    Adjustment, Candidate, Complexity, CrossFit, Dataset, Estimator, Features, Fit, RealTargets,
    Regression, Result, Rows, Schema, Sink, Trial, check, group_candidates,
};
use wellfit_core_linalg::{Accuracy, LeastSquares};

use crate::LinearModel;
use crate::problem::with_problem;

/// Least squares with an L2 penalty. Choose it when columns are many or correlated;
/// [`RidgeCv`](crate::RidgeCv) also picks the penalty.
///
/// It minimises `Σ wᵢ (yᵢ − xᵢ·β − b)² + alpha · ‖β‖²`, as scikit-learn's `Ridge` does. The loss is
/// a sum, not a mean, so the same `alpha` pulls less on more rows.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `alpha` | 1 | Finite and at least 0 |
/// | `intercept` | `true` | |
///
/// Cost, errors and weights are those of [`LinearRegression`](crate::LinearRegression). A search
/// over `alpha` reads the data once for all candidates and folds.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::Ridge;
///
/// let model = Ridge::new().alpha(2.0).fit(&dmatrix![-1.0; 0.0; 1.0], &[-2.0, 0.0, 2.0])?;
/// assert!((model.coefficients()[0] - 1.0).abs() < 1e-12);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ridge {
    /// The strength of the penalty.
    pub alpha: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
}

impl Default for Ridge {
    fn default() -> Self {
        Self { alpha: 1.0, intercept: true }
    }
}

impl Ridge {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { alpha: f64, intercept: bool }

    fn with_alphas(&self, alphas: [f64; 2]) -> Vec<Adjustment<Self>> {
        Adjustment::each("alpha", self.alpha, alphas, |alpha| self.clone().alpha(alpha))
    }
}

impl Estimator for Ridge {
    type Task = Regression;

    fn takes_sparse(&self, _: bool) -> bool {
        true
    }
}

impl Complexity for Ridge {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let from = if self.alpha > 0.0 { self.alpha } else { 0.1 };
        self.with_alphas([10.0 * from, 100.0 * from])
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.with_alphas([self.alpha / 10.0, self.alpha / 100.0])
    }
}

impl<X: Features + ?Sized, Y: RealTargets + ?Sized> Fit<X, Y> for Ridge {
    type Model = LinearModel<Y::Shape>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        check::non_negative("alpha", self.alpha)?;
        with_problem(data, self.intercept, |problem| {
            let solution = LeastSquares::new(problem)?.solve(self.alpha, Accuracy::Coefficients)?;
            Ok(LinearModel::new(problem.schema, solution))
        })
    }
}

/// Solves one fold's problem for each candidate, and hands `submit` its index and model.
fn solve_each(
    candidates: &[Candidate<'_, Ridge>],
    solver: Result<LeastSquares<'_>>,
    schema: &Schema,
    submit: impl Fn(usize, Result<LinearModel>) -> Result<()>,
) -> Result<()> {
    candidates.iter().try_for_each(|&(index, ridge)| {
        let solution = solver
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|s| s.solve(ridge.alpha, Accuracy::Predictions));
        submit(index, solution.map(|solution| LinearModel::new(schema, solution)))
    })
}

impl<X: Features + Clone> CrossFit<X> for Ridge {
    fn cross_fit<R: Rows<Owned = X> + ?Sized>(
        candidates: &[Candidate<'_, Self>],
        data: Dataset<'_, R, [f64]>,
        folds: &[Fold],
        sink: &dyn Sink<f64>,
    ) -> Result<()> {
        let owned = data.x.as_owned();
        for group in group_candidates(candidates, |a, b| a.intercept == b.intercept) {
            with_problem(data.with_x(&*owned, None), group[0].1.intercept, |problem| {
                problem.each_fold(folds, &|count, job| sink.run(count, job), &|fold, solver| {
                    let queries = sink.queries(&folds[fold]).map(|rows| data.x.take_rows(rows));
                    let queries: Vec<X> = queries.collect();
                    solve_each(&group, solver, problem.schema, |index, model| {
                        sink.submit::<X, Regression, _>(index, fold, model.as_ref(), &queries)
                    })
                })
            })?;
        }
        Ok(())
    }

    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
        for group in group_candidates(candidates, |a, b| a.intercept == b.intercept) {
            with_problem(trial.train, group[0].1.intercept, |problem| {
                solve_each(&group, LeastSquares::new(problem), problem.schema, |index, model| {
                    trial.submit::<Regression, _>(index, model.as_ref())
                })
            })?;
        }
        Ok(())
    }
}
