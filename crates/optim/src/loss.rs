//! Losses on raw scores, shared by every model that descends a gradient.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, check};
use wellfit_core_linalg::{Real, vectorized};

/// The rows handled at a time, in buffers on the stack.
const RUN: usize = 256;

/// A loss of raw scores. Scores hold one run for each output, with an entry for each row.
pub trait Loss: Sync {
    /// A row's target: a number, or a class code.
    type Target: Copy + Sync;

    /// The constant scores with the least loss, one for each output.
    fn baseline(&self, targets: &[Self::Target], weights: Option<&[f64]>) -> Vec<f64>;

    /// Returns the weighted sum of the rows' losses, and replaces each score by its derivative.
    ///
    /// `curvature`, shaped like `scores`, gets the second derivatives.
    fn evaluate<T: Real>(
        &self,
        targets: &[Self::Target],
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64;

    /// Refuses settings and targets that are outside its range.
    fn check(&self, _targets: &[Self::Target]) -> Result<()> {
        Ok(())
    }

    /// How a score relates to a prediction.
    fn link(&self) -> Link {
        Link::Identity
    }

    /// The longest Newton step to trust.
    fn max_step(&self) -> f64 {
        f64::INFINITY
    }

    /// The constant whose addition to `scores` gives the least loss, for a loss whose curvature
    /// is no guide to that. Other losses always return `None`.
    fn best_shift(
        &self,
        _targets: &[Self::Target],
        _weights: Option<&[f64]>,
        _scores: &[f64],
    ) -> Option<f64> {
        None
    }
}

/// The function of a prediction that a raw score stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// The prediction itself.
    Identity,
    /// Its logarithm.
    Log,
    /// Its log-odds.
    Logit,
}

impl Link {
    /// Turns scores into predictions.
    pub fn invert(self, scores: &mut [f64]) {
        match self {
            Self::Identity => {}
            Self::Log => f64::exp_each(scores),
            Self::Logit => f64::sigmoid_each(scores),
        }
    }
}

/// `(score − target)² / 2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SquaredLoss;

/// Cross-entropy of two classes, with one score: the log-odds of class 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogisticLoss;

/// Cross-entropy with one score for each class. Its curvature is the Hessian's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SoftmaxLoss {
    /// The number of classes.
    pub n_classes: usize,
}

/// `|score − target|`, whose best constant is the median. Its curvature is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AbsoluteLoss;

/// With `r = |score − target|`: `r² / 2` up to `delta`, and `delta · (r − delta / 2)` beyond it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HuberLoss {
    /// The error at which the loss turns from squared to absolute. Above 0.
    pub delta: f64,
}

/// The pinball loss: `quantile · r` for `r = target − score` above 0, and `(quantile − 1) · r`
/// below. Its curvature is 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuantileLoss {
    /// The share of targets that should lie below the score. Between 0 and 1.
    pub quantile: f64,
}

/// Half the Poisson deviance, with a log link: `μ − y − y · ln(μ / y)` for `μ = exp(score)`.
/// Targets must not be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoissonLoss;

/// The weights of the rows from `start` on, as many as fit in a run.
#[inline(always)]
fn run_weights<T: Real>(weights: Option<&[f64]>, start: usize) -> [T; RUN] {
    let mut run = [T::of(1.0); RUN];
    if let Some(weights) = weights {
        run.iter_mut().zip(&weights[start..]).for_each(|(out, &weight)| *out = T::of(weight));
    }
    run
}

fn log_shares(targets: &[u32], weights: Option<&[f64]>, n_classes: usize) -> Vec<f64> {
    let mut totals = vec![0.0; n_classes];
    for (row, &class) in targets.iter().enumerate() {
        totals[class as usize] += weights.map_or(1.0, |weights| weights[row]);
    }
    let floor = f64::EPSILON * totals.iter().sum::<f64>();
    totals.iter().map(|total| total.max(floor).ln()).collect()
}

impl Loss for SquaredLoss {
    type Target = f64;

    fn baseline(&self, targets: &[f64], weights: Option<&[f64]>) -> Vec<f64> {
        let targets = wellfit_core::View::padded(targets, targets.len(), 1, 1).erase();
        vec![wellfit_core_linalg::column_moments(targets, weights)[0].mean]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[f64],
        weights: Option<&[f64]>,
        scores: &mut [T],
        mut curvature: Option<&mut [T]>,
    ) -> f64 {
        let mut total = 0.0;
        for (start, scores) in (0..).step_by(RUN).zip(scores.chunks_mut(RUN)) {
            let (weights, mut errors) = (run_weights::<T>(weights, start), [T::of(0.0); RUN]);
            let inputs = targets[start..].iter().zip(&weights).zip(&mut errors);
            for (score, ((target, &weight), error)) in scores.iter_mut().zip(inputs) {
                *error = T::of(score.as_f64() - target);
                *score = *error * weight;
            }
            total += 0.5 * T::dot(scores, &errors[..scores.len()]).as_f64();
            if let Some(curvature) = &mut curvature {
                curvature[start..][..scores.len()].copy_from_slice(&weights[..scores.len()]);
            }
        }
        total
    }
}

impl Loss for LogisticLoss {
    type Target = u32;

    fn baseline(&self, targets: &[u32], weights: Option<&[f64]>) -> Vec<f64> {
        let shares = log_shares(targets, weights, 2);
        vec![shares[1] - shares[0]]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[u32],
        weights: Option<&[f64]>,
        scores: &mut [T],
        mut curvature: Option<&mut [T]>,
    ) -> f64 {
        let mut total = 0.0;
        vectorized(
            #[inline(always)]
            || {
                for (start, scores) in (0..).step_by(RUN).zip(scores.chunks_mut(RUN)) {
                    let (weighted, targets) = (weights.is_some(), &targets[start..]);
                    let weights = run_weights::<T>(weights, start);
                    // The log-odds of the wrong class keep their precision when the model is sure.
                    for (score, &class) in scores.iter_mut().zip(targets) {
                        *score = if class == 1 { -*score } else { *score };
                    }
                    if weighted {
                        let losses = &mut [T::of(0.0); RUN][..scores.len()];
                        losses.copy_from_slice(scores);
                        T::softplus_each(losses);
                        T::sigmoid_each(scores);
                        total += T::dot(losses, &weights[..losses.len()]).as_f64();
                    } else {
                        total += T::sigmoid_with_softplus(scores);
                    }
                    if let Some(curvature) = &mut curvature {
                        for ((out, &wrong), &weight) in
                            curvature[start..].iter_mut().zip(&*scores).zip(&weights)
                        {
                            *out = weight * wrong * (T::of(1.0) - wrong);
                        }
                    }
                    for ((score, &weight), &class) in scores.iter_mut().zip(&weights).zip(targets) {
                        *score *= if class == 1 { -weight } else { weight };
                    }
                }
            },
        );
        total
    }
}

impl Loss for SoftmaxLoss {
    type Target = u32;

    fn baseline(&self, targets: &[u32], weights: Option<&[f64]>) -> Vec<f64> {
        let shares = log_shares(targets, weights, self.n_classes);
        let mean = shares.iter().sum::<f64>() / self.n_classes as f64;
        shares.iter().map(|share| share - mean).collect()
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[u32],
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64 {
        let n = targets.len();
        if n == 0 {
            return 0.0;
        }
        let own = |row: usize| targets[row] as usize * n + row;
        let weights: Vec<T> = (0..n).map(|row| T::of(weights.map_or(1.0, |w| w[row]))).collect();
        let (mut losses, mut buffer) = (scores[..n].to_vec(), vec![T::of(0.0); n]);
        vectorized(
            #[inline(always)]
            || {
                for class in scores.chunks_exact(n) {
                    for (most, &score) in losses.iter_mut().zip(class) {
                        *most = if score > *most { score } else { *most };
                    }
                }
                losses.iter_mut().enumerate().for_each(|(row, loss)| *loss -= scores[own(row)]);
                T::softmax(scores, &mut buffer);
                losses.iter_mut().zip(&buffer).for_each(|(loss, &excess)| *loss += excess);
                if let Some(curvature) = curvature {
                    for (out, class) in curvature.chunks_exact_mut(n).zip(scores.chunks_exact(n)) {
                        for ((out, &p), &weight) in out.iter_mut().zip(class).zip(&weights) {
                            *out = weight * p * (T::of(1.0) - p);
                        }
                    }
                }
                // p − 1 cancels when the model is sure; minus the sum of the others does not.
                (0..n).for_each(|row| scores[own(row)] = T::of(0.0));
                buffer.fill(T::of(0.0));
                for class in scores.chunks_exact_mut(n) {
                    for ((score, others), &weight) in
                        class.iter_mut().zip(&mut buffer).zip(&weights)
                    {
                        *score *= weight;
                        *others += *score;
                    }
                }
                (0..n).for_each(|row| scores[own(row)] = -buffer[row]);
            },
        );
        losses.chunks(RUN).zip(weights.chunks(RUN)).map(|(l, w)| T::dot(l, w).as_f64()).sum()
    }
}

/// Evaluates a loss from `row(score, target)`, which gives its value and its two derivatives.
#[inline(always)]
fn evaluate_rows<T: Real>(
    targets: &[f64],
    weights: Option<&[f64]>,
    scores: &mut [T],
    mut curvature: Option<&mut [T]>,
    row: impl Fn(f64, f64) -> [f64; 3],
) -> f64 {
    let mut total = 0.0;
    for (start, scores) in (0..).step_by(RUN).zip(scores.chunks_mut(RUN)) {
        let weights = run_weights::<f64>(weights, start);
        let (mut losses, mut bends) = ([0.0; RUN], [T::of(0.0); RUN]);
        let inputs = targets[start..].iter().zip(&weights).zip(losses.iter_mut().zip(&mut bends));
        for (score, ((&target, &weight), (loss, bend))) in scores.iter_mut().zip(inputs) {
            let [value, slope, second] = row(score.as_f64(), target);
            (*loss, *score, *bend) = (value, T::of(weight * slope), T::of(weight * second));
        }
        total += f64::dot(&losses, &weights);
        if let Some(curvature) = &mut curvature {
            curvature[start..][..scores.len()].copy_from_slice(&bends[..scores.len()]);
        }
    }
    total
}

/// The value with `share` of the weight below it; the middle of the gap, if a gap has that.
fn weighted_quantile(values: &[f64], weights: Option<&[f64]>, share: f64) -> f64 {
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let mut pairs: Vec<_> = values.iter().enumerate().map(|(row, &v)| (v, weight(row))).collect();
    pairs.retain(|pair| pair.1 > 0.0);
    let total: f64 = pairs.iter().map(|pair| pair.1).sum();
    let slack = 4.0 * f64::EPSILON * total;
    let mut first_reaching = |mut wanted: f64| {
        let mut rest = pairs.as_mut_slice();
        while rest.len() > 1 {
            let middle = rest.len() / 2;
            rest.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
            let (low, high) = rest.split_at_mut(middle);
            let below: f64 = low.iter().map(|pair| pair.1).sum();
            (rest, wanted) = if below >= wanted { (low, wanted) } else { (high, wanted - below) };
        }
        rest.first().map_or(0.0, |pair| pair.0)
    };
    first_reaching(share * total - slack).midpoint(first_reaching(share * total + slack))
}

fn residuals(targets: &[f64], scores: &[f64]) -> Vec<f64> {
    targets.iter().zip(scores).map(|(target, score)| target - score).collect()
}

impl Loss for AbsoluteLoss {
    type Target = f64;

    fn best_shift(&self, targets: &[f64], weights: Option<&[f64]>, scores: &[f64]) -> Option<f64> {
        Some(self.baseline(&residuals(targets, scores), weights)[0])
    }

    fn baseline(&self, targets: &[f64], weights: Option<&[f64]>) -> Vec<f64> {
        vec![weighted_quantile(targets, weights, 0.5)]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[f64],
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64 {
        evaluate_rows(targets, weights, scores, curvature, |score, target| {
            [(score - target).abs(), f64::from(score > target) - f64::from(score < target), 0.0]
        })
    }
}

impl Loss for QuantileLoss {
    type Target = f64;

    fn check(&self, _: &[f64]) -> Result<()> {
        check::fraction("quantile", self.quantile)
    }

    fn best_shift(&self, targets: &[f64], weights: Option<&[f64]>, scores: &[f64]) -> Option<f64> {
        Some(self.baseline(&residuals(targets, scores), weights)[0])
    }

    fn baseline(&self, targets: &[f64], weights: Option<&[f64]>) -> Vec<f64> {
        vec![weighted_quantile(targets, weights, self.quantile)]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[f64],
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64 {
        let share = self.quantile;
        evaluate_rows(targets, weights, scores, curvature, |score, target| {
            let slope =
                f64::from(score > target) * (1.0 - share) - f64::from(score < target) * share;
            [slope * (score - target), slope, 0.0]
        })
    }
}

impl Loss for HuberLoss {
    type Target = f64;

    fn check(&self, _: &[f64]) -> Result<()> {
        check::positive("delta", self.delta)
    }

    fn best_shift(&self, targets: &[f64], weights: Option<&[f64]>, scores: &[f64]) -> Option<f64> {
        Some(self.baseline(&residuals(targets, scores), weights)[0])
    }

    fn baseline(&self, targets: &[f64], weights: Option<&[f64]>) -> Vec<f64> {
        // The derivative is piecewise linear, and its root lies within `delta` of the median.
        let mut score = weighted_quantile(targets, weights, 0.5);
        let (mut low, mut high) = (score - self.delta, score + self.delta);
        for _ in 0..64 {
            let (mut slope, mut bend) = (0.0, 0.0);
            for (row, target) in targets.iter().enumerate() {
                let weight = weights.map_or(1.0, |weights| weights[row]);
                slope += weight * (score - target).min(self.delta).max(-self.delta);
                bend += weight * f64::from((score - target).abs() <= self.delta);
            }
            let newton = score - slope / bend;
            if slope == 0.0 || (newton - score).abs() <= 1e-14 * (score.abs() + self.delta) {
                break;
            }
            (low, high) = if slope > 0.0 { (low, score) } else { (score, high) };
            score = if low < newton && newton < high { newton } else { low.midpoint(high) };
        }
        vec![score]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[f64],
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64 {
        evaluate_rows(targets, weights, scores, curvature, |score, target| {
            let error = score - target;
            let slope = error.min(self.delta).max(-self.delta);
            [slope * (error - 0.5 * slope), slope, f64::from(error.abs() <= self.delta)]
        })
    }
}

impl Loss for PoissonLoss {
    type Target = f64;

    fn check(&self, targets: &[f64]) -> Result<()> {
        let Some(row) = targets.iter().position(|&target| target < 0.0) else { return Ok(()) };
        let problem = format_args!("{} is below 0, which no Poisson count is", targets[row]);
        Err(Error::value(row, "the targets", problem))
    }

    fn link(&self) -> Link {
        Link::Log
    }

    /// Where the mean is far too low, a Newton step is `y / μ`, when `ln(y / μ)` would be right.
    fn max_step(&self) -> f64 {
        1.0
    }

    fn baseline(&self, targets: &[f64], weights: Option<&[f64]>) -> Vec<f64> {
        vec![SquaredLoss.baseline(targets, weights)[0].max(f64::MIN_POSITIVE).ln()]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[f64],
        weights: Option<&[f64]>,
        scores: &mut [T],
        mut curvature: Option<&mut [T]>,
    ) -> f64 {
        let mut total = 0.0;
        for (start, scores) in (0..).step_by(RUN).zip(scores.chunks_mut(RUN)) {
            let (weights, targets) = (run_weights::<f64>(weights, start), &targets[start..]);
            let (mut means, mut losses) = ([0.0; RUN], [1.0; RUN]);
            for (at, score) in scores.iter().enumerate() {
                (means[at], losses[at]) = (score.as_f64(), targets[at].max(f64::MIN_POSITIVE));
            }
            f64::exp_each(&mut means[..scores.len()]);
            f64::ln_each(&mut losses);
            for (at, score) in scores.iter_mut().enumerate() {
                // A row without weight must not turn an overflowing mean into NaN.
                means[at] = if weights[at] > 0.0 { means[at] } else { 0.0 };
                losses[at] = means[at] - targets[at] * (1.0 + score.as_f64() - losses[at]);
                *score = T::of(weights[at] * (means[at] - targets[at]));
            }
            total += f64::dot(&losses[..scores.len()], &weights[..scores.len()]);
            if let Some(curvature) = &mut curvature {
                for (at, out) in curvature[start..][..scores.len()].iter_mut().enumerate() {
                    *out = T::of(weights[at] * means[at]);
                }
            }
        }
        total
    }
}
