//! Turning a classifier's margins into probabilities.

use serde::{Deserialize, Serialize};
use wellfit_core::{Context, Result, View, check};
use wellfit_core_linalg::{Real, column_moments};

use crate::{Curvature, Newton, Objective, Update};

/// The probability `1 / (1 + exp(−(slope · score + intercept)))`, fitted by likelihood.
///
/// The labels are softened by one imagined row of each class (Platt, 1999), so the slope stays
/// finite on scores that separate the classes.
///
/// ```
/// use wellfit_optim::SigmoidCalibration;
///
/// let curve = SigmoidCalibration::fit(&[-2.0, -1.0, 1.0, 2.0], &[false, false, true, true], None)?;
/// assert!((curve.probability(0.0) - 0.5).abs() < 1e-9 && curve.probability(2.0) > 0.7);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SigmoidCalibration {
    /// The log-odds gained for each unit of score.
    pub slope: f64,
    /// The log-odds at a score of 0.
    pub intercept: f64,
}

impl SigmoidCalibration {
    /// Fits the curve to the scores of rows that the classifier did not learn from.
    pub fn fit(scores: &[f64], positive: &[bool], weights: Option<&[f64]>) -> Result<Self> {
        check::same_len("labels", scores.len(), positive.len())?;
        check::finite("the scores", scores)?;
        let total = check::weights(weights, scores.len())?;
        let moments = column_moments(View::padded(scores, scores.len(), 1, 1).erase(), weights)[0];
        let scale = if moments.scatter > 0.0 { (total / moments.scatter).sqrt() } else { 0.0 };
        let weights = weights.map_or_else(|| vec![1.0; scores.len()], <[f64]>::to_vec);
        let ones: f64 = weights.iter().zip(positive).map(|(w, &yes)| w * f64::from(yes)).sum();
        let soft = [1.0 / (total - ones + 2.0), (ones + 1.0) / (ones + 2.0)];
        let mut likelihood = Likelihood {
            scores: scores.iter().map(|score| (score - moments.mean) * scale).collect(),
            targets: positive.iter().map(|&yes| soft[usize::from(yes)]).collect(),
            weights,
            hessian: [0.0; 3],
        };
        let found = Newton::new().minimize(&mut likelihood, vec![0.0; 2], Context::default())?;
        let x = found.converged("sigmoid calibration")?.x;
        Ok(Self { slope: x[0] * scale, intercept: x[1] - x[0] * scale * moments.mean })
    }

    /// The probability of the positive class at `score`.
    pub fn probability(&self, score: f64) -> f64 {
        (1.0 + (-(self.slope * score + self.intercept)).exp()).recip()
    }
}

struct Likelihood {
    scores: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
    hessian: [f64; 3],
}

impl Likelihood {
    fn mapped(&self, x: &[f64], map: fn(&mut [f64])) -> Vec<f64> {
        let mut values: Vec<f64> = self.scores.iter().map(|score| x[0] * score + x[1]).collect();
        map(&mut values);
        values
    }
}

impl Objective for Likelihood {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (p, softplus) = (self.mapped(x, f64::sigmoid_each), self.mapped(x, f64::softplus_each));
        let mut value = 0.0;
        for (row, (&score, &target)) in self.scores.iter().zip(&self.targets).enumerate() {
            let weight = self.weights[row];
            value += weight * (softplus[row] - target * (x[0] * score + x[1]));
            gradient[0] += weight * (p[row] - target) * score;
            gradient[1] += weight * (p[row] - target);
        }
        Ok(value)
    }
}

impl Curvature for Likelihood {
    fn update(&mut self, x: &[f64], _: f64) -> Result<Update> {
        let mut sums = [0.0; 3];
        for ((p, score), weight) in
            self.mapped(x, f64::sigmoid_each).iter().zip(&self.scores).zip(&self.weights)
        {
            let curvature = weight * p * (1.0 - p);
            sums = [
                sums[0] + curvature * score * score,
                sums[1] + curvature * score,
                sums[2] + curvature,
            ];
        }
        // Constant scores would leave the slope without any curvature.
        self.hessian = [sums[0] + 1e-12 * sums[2], sums[1], sums[2]];
        Ok(Update::Exact)
    }

    fn solve(&self, vector: &mut [f64]) {
        let ([a, b, c], u, v) = (self.hessian, vector[0], vector[1]);
        vector[0] = (c * u - b * v) / (a * c - b * b);
        vector[1] = (a * v - b * u) / (a * c - b * b);
    }
}
