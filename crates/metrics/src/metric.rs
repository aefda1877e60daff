//! Scores by name, for cross-validation and search.

use std::fmt;

use wellfit_core::{Error, Response, Result, Supervised, check};

use crate::classes::Tallies;
use crate::probabilities::Forecast;
use crate::{Average, mae, mse, pinball, r2, rmse};

/// A score, in its own unit and sign; [`greater_is_better`](Self::greater_is_better) tells its
/// direction.
///
/// `Precision`, `Recall`, `F1` and, for two classes, `AveragePrecision` are those of the class that
/// sorts last: `true`, `1` or `"yes"`. With more classes, the first three need an average.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// See [`accuracy`](crate::accuracy).
    Accuracy,
    /// See [`error_rate`](crate::error_rate).
    ErrorRate,
    /// See [`balanced_accuracy`](crate::balanced_accuracy).
    BalancedAccuracy,
    /// See [`precision`](crate::precision).
    Precision,
    /// See [`recall`](crate::recall).
    Recall,
    /// See [`f1`](crate::f1).
    F1,
    /// The plain mean of each class's F1.
    MacroF1,
    /// The mean of each class's F1, weighted by its rows.
    WeightedF1,
    /// See [`mcc`](crate::mcc).
    Mcc,
    /// See [`log_loss`](crate::log_loss).
    LogLoss,
    /// See [`brier`](crate::brier).
    Brier,
    /// See [`roc_auc_one_vs_rest`](crate::roc_auc_one_vs_rest).
    RocAuc,
    /// See [`average_precision`](crate::average_precision); one against the rest for many classes.
    AveragePrecision,
    /// See [`mse`].
    Mse,
    /// See [`rmse`].
    Rmse,
    /// See [`mae`].
    Mae,
    /// See [`r2`].
    R2,
    /// See [`pinball`], at this quantile.
    Pinball(f64),
    /// A score of your own.
    Custom(CustomMetric),
}

/// A score of your own. Two are equal if their names are.
#[derive(Clone, Copy, Debug)]
pub struct CustomMetric {
    /// What reports call it.
    pub name: &'static str,
    /// Its direction.
    pub greater_is_better: bool,
    /// The score of the truth, the predictions and the weights. Classes arrive as their indices
    /// in sorted order.
    pub score: fn(&[f64], &[f64], Option<&[f64]>) -> f64,
}

impl PartialEq for CustomMetric {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Metric {
    /// Whether a larger score is a better one.
    pub fn greater_is_better(&self) -> bool {
        use Metric::*;
        match self {
            ErrorRate | LogLoss | Brier | Mse | Rmse | Mae | Pinball(_) => false,
            Custom(custom) => custom.greater_is_better,
            _ => true,
        }
    }

    /// Whether it scores probabilities, not predictions.
    pub fn needs_probabilities(&self) -> bool {
        matches!(self, Self::LogLoss | Self::Brier | Self::RocAuc | Self::AveragePrecision)
    }

    /// Checks that it suits this many classes, or numbers for `None`.
    pub fn check(&self, n_classes: Option<usize>) -> Result<()> {
        use Metric::*;
        let (suits, allowed) = match (self, n_classes) {
            (Custom(_), _) => return Ok(()),
            (Pinball(quantile), None) => return check::fraction("quantile", *quantile),
            (Mse | Rmse | Mae | R2 | Pinball(_), _) => (n_classes.is_none(), "a score of classes"),
            (Precision | Recall | F1, Some(count)) => {
                (count <= 2, "an average, for more than two classes")
            }
            _ => (n_classes.is_some(), "a score of numbers"),
        };
        check::setting(suits, "metric", self, allowed)
    }

    /// Scores a model's response. A score that is NaN is an error.
    pub fn score<T: Supervised>(
        &self,
        truth: &[T::Target],
        response: &Response<T::Target>,
        weights: Option<&[f64]>,
    ) -> Result<f64> {
        let predictions = &response.predictions;
        let score = match (
            T::numbers(truth).zip(T::numbers(predictions)),
            T::codes(truth).zip(T::codes(predictions)),
        ) {
            (Some((truth, predicted)), _) => self.of_numbers(truth, predicted, weights)?,
            (_, Some((truth, predicted))) => {
                self.of_classes(truth, predicted, response.probabilities.as_ref(), weights)?
            }
            _ => f64::NAN,
        };
        if score.is_nan() { Err(Error::Data(format!("the {self} is NaN"))) } else { Ok(score) }
    }

    fn of_numbers(&self, truth: &[f64], predicted: &[f64], weights: Option<&[f64]>) -> Result<f64> {
        self.check(None)?;
        match *self {
            Self::Rmse => rmse(truth, predicted, weights),
            Self::Mae => mae(truth, predicted, weights),
            Self::R2 => r2(truth, predicted, weights),
            Self::Pinball(quantile) => pinball(truth, predicted, quantile, weights),
            Self::Custom(custom) => Ok((custom.score)(truth, predicted, weights)),
            _ => mse(truth, predicted, weights),
        }
    }

    fn of_classes(
        &self,
        truth: &[u32],
        predicted: &[u32],
        probabilities: Option<&wellfit_core::nalgebra::DMatrix<f64>>,
        weights: Option<&[f64]>,
    ) -> Result<f64> {
        let tallies = || Tallies::new(truth, predicted, weights);
        let forecast = || {
            let values = probabilities
                .ok_or_else(|| Error::Data(format!("the {self} needs probabilities")))?;
            Forecast::new(truth, values, weights)
        };
        let numbers = |codes: &[u32]| codes.iter().map(|&code| f64::from(code)).collect::<Vec<_>>();
        self.check(Some(2))?;
        Ok(match self {
            Self::ErrorRate => tallies()?.error_rate(),
            Self::BalancedAccuracy => tallies()?.balanced_accuracy(),
            Self::Precision => tallies()?.f_score(0.0, Average::Binary(1)),
            Self::Recall => tallies()?.f_score(1.0, Average::Binary(1)),
            Self::F1 => tallies()?.f_score(0.5, Average::Binary(1)),
            Self::MacroF1 => tallies()?.f_score(0.5, Average::Macro),
            Self::WeightedF1 => tallies()?.f_score(0.5, Average::Weighted),
            Self::Mcc => tallies()?.mcc(),
            Self::LogLoss => forecast()?.log_loss(),
            Self::Brier => forecast()?.brier(),
            Self::RocAuc => forecast()?.area(|ranking| ranking.roc().area())?,
            Self::AveragePrecision => forecast()?.area(|ranking| ranking.pr().area())?,
            Self::Custom(custom) => (custom.score)(&numbers(truth), &numbers(predicted), weights),
            _ => tallies()?.accuracy(),
        })
    }
}

/// Its name, such as `log_loss`.
impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Accuracy => "accuracy",
            Self::ErrorRate => "error_rate",
            Self::BalancedAccuracy => "balanced_accuracy",
            Self::Precision => "precision",
            Self::Recall => "recall",
            Self::F1 => "f1",
            Self::MacroF1 => "macro_f1",
            Self::WeightedF1 => "weighted_f1",
            Self::Mcc => "mcc",
            Self::LogLoss => "log_loss",
            Self::Brier => "brier",
            Self::RocAuc => "roc_auc",
            Self::AveragePrecision => "average_precision",
            Self::Mse => "mse",
            Self::Rmse => "rmse",
            Self::Mae => "mae",
            Self::R2 => "r2",
            Self::Pinball(quantile) => return f.pad(&format!("pinball({quantile})")),
            Self::Custom(custom) => custom.name,
        })
    }
}

impl serde::Serialize for Metric {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
