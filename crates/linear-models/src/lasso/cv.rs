//! The elastic net that picks its own penalty.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::split::Plan;
use wellfit_core::{
    Complexity, CrossFit, Dataset, Error, Features, Fit, Regression, Result, Values, random,
};
use wellfit_core_linalg::{Gram, MatrixProblem, parallel};

use super::solver::{Budget, Solver, designs};
use super::{Alphas, ElasticNet, GRAM_FOR_PATH};
use crate::IterativeModel;
use crate::family::{estimator, wraps_regressor};
use crate::problem::with_problem;
use crate::proximal::Centred;

/// [`ElasticNet`] with `alpha` chosen by cross-validation along a path.
///
/// It picks the `alpha` with the least weighted mean squared error on held-out rows, the larger of
/// two that tie, and refits on all rows.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `alphas` | 100 values over three decades | See [`Alphas`] |
/// | `folds` | 5 | At least 2. They are shuffled, and keep groups whole |
/// | `seed` | 0 | Shuffles the folds |
/// | `l1_ratio`, `intercept`, `tol`, `max_iter` | As for [`ElasticNet`] | |
///
/// With more rows than columns, and up to 2,000 columns, it reads the data once for all folds and
/// penalties. A row is held out with its whole weight. Errors are those of [`ElasticNet`].
///
/// ```
/// use wellfit_core::{Fit, nalgebra::DMatrix};
/// use wellfit_linear_models::LassoCv;
///
/// let x = DMatrix::from_fn(40, 3, |i, j| ((i * (j + 2)) as f64).sin());
/// let y: Vec<f64> = x.column(1).iter().map(|value| 5.0 * value).collect();
/// let model = LassoCv::new().fit(&x, &y)?;
/// assert!(model.coefficients()[1] > 4.9 && model.coefficients()[0] == 0.0);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn's `ElasticNetCV` does not shuffle its folds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ElasticNetCv {
    /// The penalties to try.
    pub alphas: Alphas,
    /// The number of folds.
    pub folds: usize,
    /// The seed of the folds.
    pub seed: u64,
    /// The share of the penalty that is L1.
    pub l1_ratio: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// The largest duality gap, relative to the objective.
    pub tol: f64,
    /// The most sweeps for one penalty.
    pub max_iter: usize,
}

estimator!(ElasticNetCv: Regression {
    alphas: Alphas = Alphas::default(), folds: usize = 5, seed: u64 = random::DEFAULT_SEED,
    l1_ratio: f64 = 0.5, intercept: bool = true, tol: f64 = ElasticNet::new().tol,
    max_iter: usize = ElasticNet::new().max_iter,
});

/// The [`Lasso`](crate::Lasso) with `alpha` chosen by cross-validation: an [`ElasticNetCv`] whose
/// penalty is all L1.
#[derive(Clone, Copy, Debug)]
pub struct LassoCv;

impl LassoCv {
    /// The default settings.
    #[expect(clippy::new_ret_no_self, reason = "it only names one elastic net")]
    pub fn new() -> ElasticNetCv {
        ElasticNetCv::new().l1_ratio(1.0)
    }
}

/// The sum of squared errors on the rows of `gram`, whose last two columns are target and 1.
fn squared_errors(gram: &Gram, parameters: &[f64], y_shift: f64) -> f64 {
    let p = parameters.len() - 1;
    let kept = parameters[..p].iter().copied().enumerate().filter(|&(_, beta)| beta != 0.0);
    let terms: Vec<(usize, f64)> =
        kept.chain([(p, -1.0), (p + 1, parameters[p] - y_shift)]).collect();
    let column = |(k, &(j, a)): (usize, &(usize, f64))| {
        let below: f64 = terms[k + 1..].iter().map(|&(i, b)| b * gram.lower[(i, j)]).sum();
        a * (a * gram.lower[(j, j)] + 2.0 * below)
    };
    terms.iter().enumerate().map(column).sum::<f64>().max(0.0)
}

impl ElasticNetCv {
    fn choose(
        &self,
        problem: MatrixProblem<'_>,
        groups: Option<&[usize]>,
    ) -> Result<ElasticNetCvModel> {
        let Self { folds, l1_ratio, intercept, tol, max_iter, .. } = *self;
        let (budget, designs) = (Budget::new(l1_ratio, tol, max_iter)?, designs(&problem)?);
        let (n, p, [x, y]) = (problem.x.n_rows(), problem.x.n_cols(), &designs);
        let parts =
            Plan { n_rows: n, classes: None, groups, seed: Some(self.seed) }.folds(folds)?;
        let weights = |fold: usize, held: bool| -> Vec<f64> {
            let counts = |row: usize| f64::from((parts[row] as usize == fold) == held);
            (0..n).map(|row| problem.weight(row) * counts(row)).collect()
        };
        let shares = Centred::suits_gram(x, GRAM_FOR_PATH)
            && folds * p * p <= (4 * problem.x.n_stored()).max(1 << 20);
        let gram = |fold: usize| Gram::new::<f64>(&[x, y], Some(&weights(fold, true)));
        let grams = shares.then(|| parallel::map(folds, n * p / folds, gram));
        // Adding the other folds' sums, unlike subtracting one from the total, cancels no digits.
        let without = |grams: &[Gram], fold: usize| {
            let others = grams.iter().enumerate().filter(|&(other, _)| other != fold);
            Gram {
                lower: others
                    .fold(DMatrix::zeros(p + 2, p + 2), |sum, (_, gram)| sum + &gram.lower),
            }
        };
        let mut whole = match &grams {
            Some(grams) => Solver::of_gram(problem, x, y, &without(grams, folds))?,
            None => Solver::new(problem, &designs, GRAM_FOR_PATH)?,
        };
        let alphas = self.alphas.falling(&whole, l1_ratio)?;
        let trace = |fold: usize| -> Result<Vec<f64>> {
            let (kept, held) = (weights(fold, false), weights(fold, true));
            if kept.iter().all(|&weight| weight == 0.0) {
                return Err(Error::data("one fold holds all rows that have weight"));
            }
            let part = MatrixProblem { weights: Some(&kept), ..problem };
            let mut solver = match &grams {
                Some(grams) => Solver::of_gram(part, x, y, &without(grams, fold))?,
                None => Solver::new(part, &designs, GRAM_FOR_PATH)?,
            };
            let error = |&alpha: &f64| {
                solver.solve(alpha, l1_ratio, budget)?;
                let parameters = solver.shifted_parameters();
                if let Some(grams) = &grams {
                    return Ok(squared_errors(&grams[fold], &parameters, y.shift()[0]));
                }
                let scores = x.scores::<f64>(&parameters);
                Ok(parallel::sum_by(n, |row| held[row] * (problem.y[row] - scores[row]).powi(2)))
            };
            alphas.iter().map(error).collect()
        };
        let sums: Vec<Result<Vec<f64>>> =
            (0..folds).into_par_iter().with_max_len(1).map(trace).collect();
        let sums = sums.into_iter().collect::<Result<Vec<_>>>()?;
        let total = parallel::sum_by(n, |row| problem.weight(row));
        let mean = |k: usize| (alphas[k], sums.iter().map(|sums| sums[k]).sum::<f64>() / total);
        let errors: Vec<(f64, f64)> = (0..alphas.len()).map(mean).collect();
        let alpha = errors
            .iter()
            .fold(errors[0], |best, &next| if next.1 < best.1 { next } else { best })
            .0;
        let model =
            ElasticNet { alpha, l1_ratio, intercept, tol, max_iter }.solve(problem, &mut whole)?;
        Ok(ElasticNetCvModel { model, alpha, errors })
    }
}

impl Complexity for ElasticNetCv {}

impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for ElasticNetCv {
    type Model = ElasticNetCvModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<ElasticNetCvModel> {
        with_problem(data, self.intercept, |problem| self.choose(problem, data.groups))
    }
}

impl<X: Features> CrossFit<X> for ElasticNetCv {}

/// A fitted [`ElasticNetCv`]. It dereferences to the model of the penalty chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ElasticNetCvModel {
    model: IterativeModel,
    alpha: f64,
    errors: Vec<(f64, f64)>,
}

impl ElasticNetCvModel {
    /// The penalty chosen.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// Each penalty tried, with its mean squared error on held-out rows.
    pub fn errors(&self) -> &[(f64, f64)] {
        &self.errors
    }
}

wraps_regressor!(ElasticNetCvModel: IterativeModel, "elastic-net-cv");
