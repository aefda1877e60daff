//! Ridge regression that picks its own penalty.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wellfit_core::split::Plan;
use wellfit_core::{
    AnyMatrix, Complexity, CrossFit, Dataset, Error, Estimator, Features, Fit, Regression, Result,
    Rows, Values, check, random, with_sparse, with_view,
};
use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::{Accuracy, LeastSquares, MatrixProblem as Problem, linear_scores};

use crate::LinearModel;
use crate::family::wraps_regressor;
use crate::problem::with_problem;

/// How [`RidgeCv`] holds rows out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RidgeFolds {
    /// One row at a time, from leverages. With groups, one group at a time, or ten folds of whole
    /// groups if there are more. Sparse data that needs conjugate gradients gets ten folds.
    LeaveOneOut,
    /// This many shuffled folds, which keep groups whole.
    K(usize),
}

/// [`Ridge`](crate::Ridge) with `alpha` chosen by cross-validation, for little more than the cost
/// of one fit.
///
/// It picks the `alpha` with the least weighted mean squared error on held-out rows, the larger of
/// two that tie, and refits on all rows. The error never includes the penalty.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `alphas` | 17 values from 0.001 to 100,000 | Each finite and at least 0 |
/// | `folds` | Leave-one-out | At least 2 |
/// | `seed` | 0 | Shuffles the folds |
/// | `intercept` | `true` | |
///
/// With `k` folds and `a` penalties it takes `O(n p² + k a p³)` time; leave-one-out takes
/// `O(n p² + p³)`. A row is held out with its whole weight, as a group of its copies would be.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::RidgeCv;
///
/// let (x, y) = (dmatrix![1.0; 2.0; 3.0; 4.0; 5.0], [2.0, 4.0, 6.0, 8.0, 10.0]);
/// assert_eq!(RidgeCv::new().alphas([0.01, 100.0]).fit(&x, &y)?.alpha(), 0.01);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn's `RidgeCV` scores its folds by R², and does not shuffle them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RidgeCv {
    /// The penalties to try.
    pub alphas: Vec<f64>,
    /// How rows are held out.
    pub folds: RidgeFolds,
    /// The seed of the folds.
    pub seed: u64,
    /// Whether to fit an intercept.
    pub intercept: bool,
}

impl Default for RidgeCv {
    fn default() -> Self {
        let alphas = (-6..=10).map(|half| 10_f64.powf(f64::from(half) / 2.0)).collect();
        Self { alphas, folds: RidgeFolds::LeaveOneOut, seed: random::DEFAULT_SEED, intercept: true }
    }
}

impl RidgeCv {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { seed: u64, intercept: bool }

    /// Sets the penalties to try.
    pub fn alphas(self, alphas: impl IntoIterator<Item = f64>) -> Self {
        Self { alphas: alphas.into_iter().collect(), ..self }
    }

    /// Uses `k` folds instead of leaving one row out.
    pub fn folds(self, k: usize) -> Self {
        Self { folds: RidgeFolds::K(k), ..self }
    }

    fn choose(&self, problem: Problem<'_>, groups: Option<&[usize]>) -> Result<RidgeCvModel> {
        check::at_least("the number of alphas", self.alphas.len(), 1)?;
        self.alphas.iter().try_for_each(|&alpha| check::non_negative("alphas", alpha))?;
        problem.context.require_local()?;
        let solver = LeastSquares::new(problem)?;
        let errors = match (self.folds, groups) {
            (RidgeFolds::LeaveOneOut, None) if solver.is_iterative() => {
                self.fold_errors(problem, problem.x.n_rows().clamp(2, 10), None)?
            }
            (RidgeFolds::LeaveOneOut, None) => solver.leave_one_out(&self.alphas)?,
            (RidgeFolds::LeaveOneOut, Some(ids)) => {
                let distinct = ids.iter().collect::<std::collections::BTreeSet<_>>().len();
                self.fold_errors(problem, distinct.clamp(2, 10), groups)?
            }
            (RidgeFolds::K(k), _) => self.fold_errors(problem, k, groups)?,
        };
        let errors: Vec<(f64, f64)> = self.alphas.iter().copied().zip(errors).collect();
        let usable = errors.iter().filter(|(_, error)| error.is_finite());
        let &(alpha, _) = (usable.min_by(|a, b| a.1.total_cmp(&b.1).then(b.0.total_cmp(&a.0))))
            .ok_or_else(|| Error::data("there are too few rows to predict one from the others"))?;
        let model = LinearModel::new(problem.schema, solver.solve(alpha, Accuracy::Coefficients)?);
        Ok(RidgeCvModel { model, alpha, errors })
    }

    fn fold_errors(
        &self,
        problem: Problem<'_>,
        k: usize,
        groups: Option<&[usize]>,
    ) -> Result<Vec<f64>> {
        let n_rows = problem.x.n_rows();
        let parts = Plan { n_rows, classes: None, groups, seed: Some(self.seed) }.folds(k)?;
        let sums: Vec<OnceLock<Vec<f64>>> = vec![OnceLock::new(); k];
        problem.each_part(
            &parts,
            k,
            &|count, job| (0..count).into_par_iter().try_for_each(job),
            &|fold, solver| {
                let solver = solver?;
                let mut parameters = Vec::new();
                for &alpha in &self.alphas {
                    parameters.extend(solver.solve(alpha, Accuracy::Predictions)?.parameters);
                }
                let held: Vec<usize> =
                    (0..n_rows).filter(|&row| parts[row] as usize == fold).collect();
                let _ = sums[fold].set(squared_errors(&problem, &held, &parameters)?);
                let done = sums.iter().filter(|sum| sum.get().is_some()).count();
                problem.context.report("ridge cross-validation", done, k, None)
            },
        )?;
        let total = check::weights(problem.weights, n_rows)?;
        let mean = |a: usize| {
            sums.iter().filter_map(OnceLock::get).map(|sums| sums[a]).sum::<f64>() / total
        };
        Ok((0..self.alphas.len()).map(mean).collect())
    }
}

/// The weighted sum of squared errors on `rows`, for each run of `parameters`.
fn squared_errors(problem: &Problem<'_>, rows: &[usize], parameters: &[f64]) -> Result<Vec<f64>> {
    let mut sums = vec![0.0; parameters.len() / (problem.x.n_cols() + 1)];
    for rows in blocks(0..rows.len(), 256).map(|block| &rows[block]) {
        let scores = match problem.x {
            AnyMatrix::Dense(x) => {
                with_view!(x, x => linear_scores(x.take_rows(rows).features()?.matrix()?, parameters))
            }
            AnyMatrix::Sparse(x) => {
                with_sparse!(x, x => linear_scores(x.take_rows(rows).features()?.matrix()?, parameters))
            }
        };
        for (sum, scores) in sums.iter_mut().zip(scores.chunks_exact(rows.len())) {
            for (&row, score) in rows.iter().zip(scores) {
                let weight = problem.weights.map_or(1.0, |weights| weights[row]);
                *sum += if weight > 0.0 { weight * (problem.y[row] - score).powi(2) } else { 0.0 };
            }
        }
    }
    Ok(sums)
}

impl Estimator for RidgeCv {
    type Task = Regression;

    fn takes_sparse(&self, _: bool) -> bool {
        true
    }
}

impl Complexity for RidgeCv {}

impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for RidgeCv {
    type Model = RidgeCvModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<RidgeCvModel> {
        with_problem(data, self.intercept, |problem| self.choose(problem, data.groups))
    }
}

impl<X: Features> CrossFit<X> for RidgeCv {}

/// A fitted [`RidgeCv`]. It dereferences to its [`LinearModel`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RidgeCvModel {
    model: LinearModel,
    alpha: f64,
    errors: Vec<(f64, f64)>,
}

impl RidgeCvModel {
    /// The penalty chosen.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// Each penalty tried, with its mean squared error on held-out rows.
    pub fn errors(&self) -> &[(f64, f64)] {
        &self.errors
    }
}

wraps_regressor!(RidgeCvModel: LinearModel, "ridge-cv");
