//! Losses on the margin of a two-class score, and probabilities for the models that use them.

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};
use wellfit_core_linalg::Real;

use crate::Loss;

/// A loss of the margin `m`: the score for class 1, and minus the score for class 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarginLoss {
    /// `max(0, 1 − m)`.
    Hinge,
    /// `max(0, 1 − m)²`.
    SquaredHinge,
    /// `max(0, −m)`. A margin of exactly 0 counts as a mistake.
    Perceptron,
}

impl Loss for MarginLoss {
    type Target = u32;

    fn baseline(&self, targets: &[u32], weights: Option<&[f64]>) -> Vec<f64> {
        let mut totals = [0.0; 2];
        for (row, &class) in targets.iter().enumerate() {
            totals[class as usize] += weights.map_or(1.0, |weights| weights[row]);
        }
        let lead = (totals[1] - totals[0]) / (totals[1] + totals[0]);
        vec![match self {
            Self::Hinge => lead.signum(),
            Self::SquaredHinge => lead,
            Self::Perceptron => 0.0,
        }]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[u32],
        weights: Option<&[f64]>,
        scores: &mut [T],
        mut curvature: Option<&mut [T]>,
    ) -> f64 {
        let (mut total, goal) = (0.0, f64::from(*self != Self::Perceptron));
        for (row, (score, &class)) in scores.iter_mut().zip(targets).enumerate() {
            let sign = 2.0 * f64::from(class) - 1.0;
            let short = goal - sign * score.as_f64();
            let weight = weights.map_or(1.0, |weights| weights[row]) * f64::from(short >= 0.0);
            let (loss, slope, bend) = match self {
                Self::SquaredHinge => (short * short, 2.0 * short, 2.0),
                _ => (short, 1.0, 0.0),
            };
            total += weight * loss;
            *score = T::of(-sign * weight * slope);
            if let Some(curvature) = &mut curvature {
                curvature[row] = T::of(weight * bend);
            }
        }
        total
    }
}

/// The factor above 0 that turns a classifier's scores into the likeliest log-odds.
///
/// `scores` holds one run for each class, or a single run for two classes. Unlike
/// [`SigmoidCalibration`](crate::SigmoidCalibration), it never changes which class leads. The
/// labels are softened by one imagined row of each class, so the factor stays finite.
pub fn sharpness(scores: &[f64], codes: &[u32], weights: Option<&[f64]>) -> Result<f64> {
    let (n, total) = (codes.len(), check::weights(weights, codes.len())?);
    let outputs = (scores.len() / n).max(1);
    let classes = outputs.max(2);
    check::same_len("scores", n * outputs, scores.len())?;
    check::finite("the scores", scores)?;
    let known = codes.iter().all(|&code| (code as usize) < classes);
    check::setting(known, "codes", "too large", "below the number of classes")?;
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let doubt = (total + classes as f64).recip();
    let (mut observed, mut squares) = (0.0, 0.0);
    for (class, run) in (classes - outputs..).zip(scores.chunks_exact(n)) {
        for (row, score) in run.iter().enumerate() {
            let own = f64::from(codes[row] as usize == class);
            observed += weight(row) * score * doubt * (1.0 + own * total);
            squares += weight(row) * score * score;
        }
    }
    if squares == 0.0 {
        return Ok(1.0);
    }
    // Newton's method within a bracket. Scores that are no better than chance end at its floor.
    let unit = (total / squares).sqrt();
    let (mut factor, mut shares, mut means) = (1e-6 * unit, scores.to_vec(), vec![0.0; n]);
    let mut bracket = (factor, f64::INFINITY);
    for _ in 0..100 {
        shares.iter_mut().zip(scores).for_each(|(share, score)| *share = factor * score);
        if outputs == 1 {
            f64::sigmoid_each(&mut shares)
        } else {
            f64::softmax(&mut shares, &mut means)
        }
        means.fill(0.0);
        let (mut slope, mut bend) = (-observed, 0.0);
        for (shares, run) in shares.chunks_exact(n).zip(scores.chunks_exact(n)) {
            for (row, (share, score)) in shares.iter().zip(run).enumerate() {
                means[row] += share * score;
                bend += weight(row) * share * score * score;
            }
        }
        for (row, mean) in means.iter().enumerate() {
            slope += weight(row) * mean;
            bend -= weight(row) * mean * mean;
        }
        bracket = if slope > 0.0 { (bracket.0, factor) } else { (factor, bracket.1) };
        let newton = factor - slope / bend;
        let inside = (bracket.0..=bracket.1).contains(&newton) && newton.is_finite();
        let next = if inside { newton } else { bracket.0.midpoint(bracket.1.min(4.0 * factor)) };
        let settled = (next - factor).abs() <= 1e-6 * factor;
        factor = next;
        if settled {
            break;
        }
    }
    Ok(factor)
}
