//! Linear models that learn from a few rows at a time.

mod learner;
mod perceptron;
mod sgd;

use serde::{Deserialize, Serialize};
use wellfit_core::rand::seq::SliceRandom;
use wellfit_core::{Result, Schema, check, random};
use wellfit_core_linalg::{Lines, Real, column_moments, nonzero_weights};

pub use perceptron::Perceptron;
pub use sgd::{
    SgdClassifier, SgdClassifierModel, SgdLoss, SgdRegressionLoss, SgdRegressor, SgdRegressorModel,
};

use crate::scorer::Scorer;
use crate::smooth::Sample;

/// The change of units under which one learning rate suits all columns.
///
/// A column that is mostly 0 is `rare`: it keeps its zeros, and its other values get a size of 1.
/// Any other is standardised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Units {
    shift: Vec<f64>,
    factors: Vec<f64>,
    rare: Vec<bool>,
}

impl Units {
    fn new(sample: Sample<'_>, intercept: bool) -> Self {
        let mut units = Self { shift: Vec::new(), factors: Vec::new(), rare: Vec::new() };
        let Sample { x, weights, .. } = sample;
        for (m, nonzero) in column_moments(x, weights).iter().zip(nonzero_weights(x, weights)) {
            let rare = nonzero <= 0.5 * m.weight;
            let shift = if intercept && !rare { m.mean } else { 0.0 };
            let squares = m.scatter + m.weight * (m.mean - shift).powi(2);
            let size = (squares / if rare { nonzero } else { m.weight }).sqrt();
            let usable = size > 4.0 * f64::EPSILON * m.mean.abs();
            units.factors.push(if usable { size.recip() } else { m.mean.abs().max(1.0).recip() });
            units.shift.push(shift);
            units.rare.push(rare);
        }
        units
    }

    fn rows(&self, sample: Sample<'_>) -> Result<Lines<f64>> {
        sample.schema.check_finite(sample.x)?;
        if self.factors.contains(&0.0) {
            return Err(sample.schema.blame(sample.x, false));
        }
        Ok(Lines::rows(sample.x, &self.shift).scaled(&self.factors))
    }

    /// The linear function of the columns as they were given.
    fn scorer(&self, inputs: &Schema, weights: &[f64], levels: &[f64]) -> Scorer {
        let mut parameters = Vec::with_capacity(weights.len() + levels.len());
        for (run, level) in weights.chunks_exact(self.shift.len()).zip(levels) {
            let start = parameters.len();
            parameters
                .extend(run.iter().zip(&self.factors).map(|(weight, factor)| weight * factor));
            parameters.push(level - f64::dot(&parameters[start..], &self.shift));
        }
        Scorer { inputs: inputs.clone(), parameters }
    }

    fn validate(&self, p: usize) -> Result<()> {
        let lens = [self.shift.len(), self.factors.len(), self.rare.len()];
        check::invariant(lens == [p; 3], "its units do not match its columns")
    }
}

/// The rows of positive weight, in the order of one epoch.
fn shuffled(sample: Sample<'_>, seed: u64, epoch: u64) -> Vec<usize> {
    let mut order: Vec<usize> =
        (0..sample.x.n_rows()).filter(|&row| sample.weight(row) > 0.0).collect();
    order.shuffle(&mut random::generator(seed, epoch));
    order
}

/// The mean weight of the rows that have any.
fn mean_weight(sample: Sample<'_>) -> f64 {
    sample.total_weight()
        / (0..sample.x.n_rows()).filter(|&row| sample.weight(row) > 0.0).count() as f64
}
