//! Standard errors and p-values of a least-squares fit.

use serde::{Deserialize, Serialize};
use statrs::function::{beta::beta_reg, erf::erfc};
use wellfit_core::{Error, Result};
use wellfit_core_linalg::{LeastSquares, MatrixProblem, parallel::sum_by};

use crate::scorer::Scorer;

/// One coefficient with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The coefficient.
    pub value: f64,
    /// Its standard error.
    pub std_error: f64,
    /// The coefficient in standard errors.
    pub t: f64,
    /// The two-sided probability of so large a `t` if the true coefficient were 0.
    pub p_value: f64,
}

/// The classical uncertainty of a fit, which assumes independent errors of equal variance.
///
/// Weights count as repeated rows, so they add to the degrees of freedom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inference {
    /// The estimate for each column.
    pub coefficients: Vec<Estimate>,
    /// The estimate of the intercept, if there is one.
    pub intercept: Option<Estimate>,
    /// The estimated standard deviation of the errors.
    pub residual_std: f64,
    /// The total weight less the number of parameters.
    pub degrees_of_freedom: f64,
}

/// The inference for each target.
pub(crate) fn infer(
    problem: &MatrixProblem<'_>,
    solver: &LeastSquares<'_>,
    scorer: &Scorer,
) -> Result<Vec<Inference>> {
    problem.context.require_local()?;
    let (n, p) = (problem.x.n_rows(), problem.x.n_cols());
    let weight = |row: usize| problem.weights.map_or(1.0, |weights| weights[row]);
    let degrees_of_freedom = sum_by(n, weight) - p as f64 - f64::from(problem.intercept);
    if degrees_of_freedom <= 0.0 {
        return Err(Error::data(
            "standard errors need more rows, counted by weight, than coefficients",
        ));
    }
    let inverse = solver.inverse_gram()?.ok_or_else(|| {
        Error::data(
            "standard errors need independent columns, but some are constant or follow from others",
        )
    })?;
    let fitted = scorer.checked_scores(problem.x)?;
    let targets = scorer.outputs().zip(fitted.chunks_exact(n).zip(problem.y.chunks_exact(n)));
    let inference = targets.map(|(parameters, (fitted, y))| {
        let squares = sum_by(n, |row| weight(row) * (y[row] - fitted[row]).powi(2));
        let residual_std = (squares / degrees_of_freedom).sqrt();
        let estimate = |j: usize| {
            let (value, std_error) = (parameters[j], residual_std * inverse[(j, j)].sqrt());
            let t = if value == 0.0 { 0.0 } else { value / std_error };
            Estimate { value, std_error, t, p_value: two_sided(t, degrees_of_freedom) }
        };
        let (coefficients, intercept) =
            ((0..p).map(estimate).collect(), problem.intercept.then(|| estimate(p)));
        Inference { coefficients, intercept, residual_std, degrees_of_freedom }
    });
    Ok(inference.collect())
}

/// The probability that Student's t is further from 0 than `t`.
fn two_sided(t: f64, freedom: f64) -> f64 {
    if freedom < 1e4 {
        return beta_reg(freedom / 2.0, 0.5, freedom / (freedom + t * t));
    }
    // The continued fraction converges too slowly here. The error of this normalising
    // transformation falls with the square of the degrees of freedom.
    erfc(((freedom - 0.5) * (t * t / freedom).ln_1p() / 2.0).sqrt())
}
