//! Scores of predicted numbers.

use wellfit_core::{Error, Result, Values, View, check};
use wellfit_core_linalg::column_moments;
use wellfit_core_linalg::parallel::sum_by;

/// How much an error of `truth − predicted` costs.
#[derive(Clone, Copy)]
enum Cost {
    Squared,
    /// The cost of each unit that the prediction is too low, and too high.
    Linear(f64, f64),
}

fn mean_cost(truth: &[f64], predicted: &[f64], weights: Option<&[f64]>, cost: Cost) -> Result<f64> {
    fn mean(n: usize, weights: Option<&[f64]>, cost: impl Fn(usize) -> f64 + Sync) -> Result<f64> {
        let total = check::weights(weights, n)?;
        let sum = match weights {
            None => sum_by(n, cost),
            Some(weights) => {
                sum_by(n, |row| if weights[row] > 0.0 { weights[row] * cost(row) } else { 0.0 })
            }
        };
        Ok(sum / total)
    }
    check::same_len("predictions", truth.len(), predicted.len())?;
    let error = |row: usize| truth[row] - predicted[row];
    match cost {
        Cost::Squared => mean(truth.len(), weights, |row| error(row) * error(row)),
        Cost::Linear(low, high) => {
            mean(truth.len(), weights, |row| (low * error(row)).max(-high * error(row)))
        }
    }
}

fn with_values<Y: Values + ?Sized, P: Values + ?Sized>(
    truth: &Y,
    predicted: &P,
    score: impl FnOnce(&[f64], &[f64]) -> Result<f64>,
) -> Result<f64> {
    let predicted = predicted.values().map_err(|error| match error {
        Error::Value { row, problem, .. } => Error::value(row, "the predictions", problem),
        other => other,
    })?;
    score(&truth.values()?, &predicted)
}

/// The mean squared error.
pub fn mse<Y: Values + ?Sized, P: Values + ?Sized>(
    truth: &Y,
    predicted: &P,
    weights: Option<&[f64]>,
) -> Result<f64> {
    with_values(truth, predicted, |truth, predicted| {
        mean_cost(truth, predicted, weights, Cost::Squared)
    })
}

/// The root of the mean squared error, which is in the target's own unit.
pub fn rmse<Y: Values + ?Sized, P: Values + ?Sized>(
    truth: &Y,
    predicted: &P,
    weights: Option<&[f64]>,
) -> Result<f64> {
    mse(truth, predicted, weights).map(f64::sqrt)
}

/// The mean absolute error.
pub fn mae<Y: Values + ?Sized, P: Values + ?Sized>(
    truth: &Y,
    predicted: &P,
    weights: Option<&[f64]>,
) -> Result<f64> {
    with_values(truth, predicted, |truth, predicted| {
        mean_cost(truth, predicted, weights, Cost::Linear(1.0, 1.0))
    })
}

/// The mean pinball loss of predictions of a `quantile` between 0 and 1. At 0.5 it is half the
/// [`mae`].
pub fn pinball<Y: Values + ?Sized, P: Values + ?Sized>(
    truth: &Y,
    predicted: &P,
    quantile: f64,
    weights: Option<&[f64]>,
) -> Result<f64> {
    check::fraction("quantile", quantile)?;
    with_values(truth, predicted, |truth, predicted| {
        mean_cost(truth, predicted, weights, Cost::Linear(quantile, 1.0 - quantile))
    })
}

/// The share of the truth's variance that the predictions explain: 1 is perfect, and 0 is as good
/// as the mean.
///
/// If the truth is constant it is 1 for exact predictions and else 0, as in scikit-learn. One row
/// is an error.
pub fn r2<Y: Values + ?Sized, P: Values + ?Sized>(
    truth: &Y,
    predicted: &P,
    weights: Option<&[f64]>,
) -> Result<f64> {
    with_values(truth, predicted, |truth, predicted| {
        let error = mean_cost(truth, predicted, weights, Cost::Squared)?;
        if truth.len() < 2 {
            return Err(Error::data(
                "R² needs at least two rows; score single rows by their squared error",
            ));
        }
        let moments = column_moments(View::row_major(truth, 1)?.erase(), weights)[0];
        Ok(if moments.scatter > 0.0 {
            1.0 - error * moments.weight / moments.scatter
        } else {
            f64::from(error == 0.0)
        })
    })
}
