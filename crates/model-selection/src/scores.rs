//! The scores of one estimator on every fold.

use std::fmt;

use serde::{Deserialize, Serialize};
use wellfit_metrics::Metric;

/// One metric's score on each fold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricScores {
    /// The metric's name.
    pub metric: String,
    /// Its direction.
    pub greater_is_better: bool,
    /// The score on each fold's held-out rows.
    pub validation: Vec<f64>,
    /// The score on each fold's training rows; empty if it was not asked for.
    pub train: Vec<f64>,
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl MetricScores {
    pub(crate) fn empty(metric: &Metric) -> Self {
        let (validation, train) = (Vec::new(), Vec::new());
        Self {
            metric: metric.to_string(),
            greater_is_better: metric.greater_is_better(),
            validation,
            train,
        }
    }

    /// The mean score on held-out rows.
    pub fn mean(&self) -> f64 {
        mean(&self.validation)
    }

    /// The standard deviation of the held-out scores; 0 for one fold.
    pub fn std(&self) -> f64 {
        let (centre, folds) = (self.mean(), self.validation.len());
        let squares: f64 = self.validation.iter().map(|score| (score - centre).powi(2)).sum();
        (squares / (folds.max(2) - 1) as f64).sqrt()
    }

    /// The mean score on training rows, if it was asked for.
    pub fn train_mean(&self) -> Option<f64> {
        (!self.train.is_empty()).then(|| mean(&self.train))
    }

    /// `score` with its sign set so that less is better, and NaN as the worst.
    pub fn cost(&self, score: f64) -> f64 {
        match score {
            _ if score.is_nan() => f64::INFINITY,
            _ if self.greater_is_better => 0.0 - score,
            _ => score,
        }
    }
}

/// The scores of a cross-validation. It dereferences to those of its first metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub(crate) first: MetricScores,
    pub(crate) others: Vec<MetricScores>,
}

impl Scores {
    /// The scores of every metric.
    pub fn iter(&self) -> impl Iterator<Item = &MetricScores> {
        [&self.first].into_iter().chain(&self.others)
    }

    /// The scores of `metric`, if it was asked for.
    pub fn of(&self, metric: Metric) -> Option<&MetricScores> {
        let name = metric.to_string();
        self.iter().find(|scores| scores.metric == name)
    }
}

impl std::ops::Deref for Scores {
    type Target = MetricScores;

    fn deref(&self) -> &MetricScores {
        &self.first
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, scores) in self.iter().enumerate() {
            let lead = if index == 0 { "" } else { ", " };
            write!(f, "{lead}{} {:.4} ± {:.4}", scores.metric, scores.mean(), scores.std())?;
            if let Some(train) = scores.train_mean() {
                write!(f, " (train {train:.4})")?;
            }
        }
        Ok(())
    }
}
