//! The lasso and the elastic net.

mod cv;
mod path;
mod solver;

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, Candidate, Complexity, CrossFit, Dataset, Features, Fit, Regression, Result, Trial,
    Values, check, group_candidates,
};
use wellfit_core_linalg::{Accuracy, LeastSquares, MatrixProblem};

pub use cv::{ElasticNetCv, ElasticNetCvModel, LassoCv};
pub use path::{Alphas, RegularizationPath};
use solver::{Budget, Solver, designs};

use crate::IterativeModel;
use crate::family::{adjustments, estimator};
use crate::problem::with_problem;

/// The most columns at which their Gram matrix pays for one fit, and for a path.
const GRAM_FOR_ONE: usize = 400;
const GRAM_FOR_PATH: usize = 2000;

/// Least squares with L1 and L2 penalties. Choose it to leave columns out when some are
/// correlated: it keeps or drops those together, where the [`Lasso`] keeps one of them.
///
/// With `W` the total weight it minimises, as scikit-learn does,
/// `Σ wᵢ (yᵢ − xᵢ·β − b)² / (2W) + alpha · (l1_ratio · ‖β‖₁ + (1 − l1_ratio) · ‖β‖² / 2)`.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `alpha` | 1 | Finite and at least 0 |
/// | `l1_ratio` | 0.5 | From 0 (ridge) to 1 (lasso) |
/// | `intercept` | `true` | |
/// | `tol` | `1e-5` | The duality gap, relative to the objective |
/// | `max_iter` | 100,000 | Sweeps over the columns in use; at least 1 |
///
/// With few columns it reads the data once, in `O(n p²)` time, and then works on their Gram
/// matrix. Otherwise it keeps one copy of the non-zeros, and a sweep reads only the columns in use.
///
/// Missing or infinite values and a missed tolerance are errors. Weights count as repeated rows,
/// and sparse input stays sparse.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::ElasticNet;
///
/// let twins = dmatrix![-1.0, -1.0; 1.0, 1.0];
/// let model = ElasticNet::new().alpha(0.5).tol(1e-12).fit(&twins, &[-2.5, 2.5])?;
/// assert!(model.coefficients().iter().all(|beta| (beta - 1.0).abs() < 1e-5));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Zou and Hastie (2005). scikit-learn measures its gap against the targets' variance instead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ElasticNet {
    /// The strength of the penalty.
    pub alpha: f64,
    /// The share of the penalty that is L1.
    pub l1_ratio: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// The largest duality gap, relative to the objective.
    pub tol: f64,
    /// The most sweeps.
    pub max_iter: usize,
}

estimator!(ElasticNet: Regression {
    alpha: f64 = 1.0, l1_ratio: f64 = 0.5, intercept: bool = true, tol: f64 = 1e-5,
    max_iter: usize = 100_000,
});

/// The lasso: an [`ElasticNet`] whose penalty is all L1, so that many coefficients are exactly 0.
///
/// With dependent columns, and so with more columns than rows, several sets of coefficients may
/// fit equally well. They all have the same fitted values and the same `‖β‖₁` (Tibshirani, 2013).
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::Lasso;
///
/// let x = dmatrix![-1.0, 1.0; -1.0, -1.0; 1.0, 1.0; 1.0, -1.0];
/// let model = Lasso::new().alpha(0.5).fit(&x, &[-1.75, -2.25, 2.25, 1.75])?;
/// assert_eq!(model.coefficients(), [1.5, 0.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Lasso;

impl Lasso {
    /// The default settings.
    #[expect(clippy::new_ret_no_self, reason = "it only names one elastic net")]
    pub fn new() -> ElasticNet {
        ElasticNet::new().l1_ratio(1.0)
    }
}

impl Budget {
    fn new(l1_ratio: f64, tol: f64, max_iter: usize) -> Result<Self> {
        check::setting((0.0..=1.0).contains(&l1_ratio), "l1_ratio", l1_ratio, "from 0 to 1")?;
        check::non_negative("tol", tol)?;
        check::at_least("max_iter", max_iter, 1)?;
        Ok(Self { tol, max_iter })
    }
}

impl ElasticNet {
    fn budget(&self) -> Result<Budget> {
        Budget::new(self.l1_ratio, self.tol, self.max_iter)
    }

    /// Fits from where `solver` last ended.
    fn solve(&self, problem: MatrixProblem<'_>, solver: &mut Solver<'_>) -> Result<IterativeModel> {
        let budget = self.budget()?;
        check::non_negative("alpha", self.alpha)?;
        if self.alpha == 0.0 {
            // Without a penalty the dual has no interior, and its gap says nothing.
            let solution = LeastSquares::new(problem)?.solve(0.0, Accuracy::Coefficients)?;
            return Ok(IterativeModel::new(problem.schema, solution.parameters, 0, Some(0.0)));
        }
        solver.solve(self.alpha, self.l1_ratio, budget)?;
        let parameters = [&solver.beta[..], &[solver.intercept()]].concat();
        Ok(IterativeModel::new(problem.schema, parameters, solver.sweeps, Some(solver.gap)))
    }

    fn learn(&self, problem: MatrixProblem<'_>) -> Result<IterativeModel> {
        self.solve(problem, &mut Solver::new(problem, &designs(&problem)?, GRAM_FOR_ONE)?)
    }
}

impl Complexity for ElasticNet {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        adjustments(self, "alpha", self.alpha, [3.0, 10.0], Self::alpha)
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        adjustments(self, "alpha", self.alpha, [0.3, 0.1], Self::alpha)
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        let usual = [self.max_iter.max(Self::new().max_iter)];
        Adjustment::counts("max_iter", self.max_iter, usual, |to| self.clone().max_iter(to))
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for ElasticNet {
    type Model = IterativeModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<IterativeModel> {
        with_problem(data, self.intercept, |problem| self.learn(problem))
    }
}

/// Candidates share one reading of the data, and are fitted from the strongest penalty to the
/// weakest, each starting where the last one ended.
impl<X: Features> CrossFit<X> for ElasticNet {
    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
        for mut path in group_candidates(candidates, |a, b| a.intercept == b.intercept) {
            path.sort_by(|a, b| b.1.alpha.total_cmp(&a.1.alpha));
            let sent = with_problem(trial.train, path[0].1.intercept, |problem| {
                let designs = designs(&problem)?;
                let most = (GRAM_FOR_ONE * path.len()).min(GRAM_FOR_PATH);
                let mut solver = Solver::new(problem, &designs, most)?;
                Ok(path.iter().try_for_each(|&(index, settings)| {
                    trial.submit::<Regression, _>(
                        index,
                        settings.solve(problem, &mut solver).as_ref(),
                    )
                }))
            });
            sent.unwrap_or_else(|error| trial.fail(&path, &error))?;
        }
        Ok(())
    }
}
