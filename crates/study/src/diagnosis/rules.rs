//! From measurements to a verdict.

use super::growth::{Level, variance};
use super::lab::{Lab, Run, clear};
use super::remedies::{Attempt, best};
use super::{RemedyKind, Verdict};

/// The standard errors by which one of some 30 models must beat the constant to show a signal.
const SIGNAL: f64 = 3.0;

/// The standard errors of a one-sided test at 5%.
const SIGNIFICANT: f64 = 1.645;

/// With fewer rows, finding no signal says nothing.
const LEAST_ROWS: usize = 30;

/// Whether any of the runs predicts better than the constant.
pub(super) fn has_signal<'a>(
    lab: &Lab<'_>,
    constant: &Run,
    runs: impl Iterator<Item = &'a Run>,
) -> bool {
    let (mut steady, mut least) = (false, constant.loss);
    for run in runs {
        steady |= clear(lab.gain(constant, run), SIGNAL);
        least = least.min(run.loss);
    }
    steady && least < 0.99 * constant.loss
}

/// Everything that the verdict rests on, short of leaks and failed fits.
pub(super) struct Case<'a> {
    pub(super) lab: &'a Lab<'a>,
    pub(super) constant: &'a Run,
    /// The estimator at each number of rows, all of them first.
    pub(super) levels: &'a [Level],
    /// The baselines and the remedies.
    pub(super) attempts: &'a [Attempt],
    /// The best of those, or the estimator itself.
    pub(super) best: &'a Run,
    pub(super) signal: bool,
}

impl Case<'_> {
    fn own(&self) -> &Run {
        &self.levels[0].run
    }

    /// How far an error may lie above the best one and still be as good for practical purposes.
    pub(super) fn allowance(&self) -> f64 {
        let (constant, best) = (self.constant.error(), self.best.error());
        // Nearly perfect classifiers differ by large factors, but only in how sure they are.
        let most = if self.lab.truth.codes().is_some() { f64::INFINITY } else { best / 3.0 };
        (0.15 * (constant - best)).min(most).max(0.025 * constant)
    }

    pub(super) fn variance(&self) -> f64 {
        // A model that beats the constant on its own rows loses to it on others only by variance.
        // Smaller fits miss this where the error peaks, with about as many rows as parameters.
        let (own, constant) = (self.own(), self.constant);
        let proven = if own.train < constant.train { own.loss - constant.loss } else { 0.0 };
        variance(self.levels).max(proven)
    }

    /// Whether `other` is better by more than the allowance, and not by luck.
    pub(super) fn loses_to(&self, other: &Run) -> bool {
        let (gain, mut start) = (self.lab.gain(self.own(), other), 0);
        // A few wild predictions widen the interval beyond use, so two other proofs count.
        let everywhere = self.lab.folds.len() >= 5
            && self.lab.folds.iter().all(|fold| {
                start += fold.test.len();
                let mean =
                    |run: &Run| self.lab.mean(&fold.test, &run.losses[start - fold.test.len()..]);
                mean(other) < mean(self.own())
            });
        let useless = self.own().loss >= self.constant.loss;
        gain.value > self.allowance() && (clear(gain, SIGNIFICANT) || everywhere || useless)
    }

    /// Whether a remedy of these kinds makes up half of the shortfall.
    fn cured_by(&self, kinds: &[RemedyKind]) -> bool {
        best(self.attempts, kinds)
            .is_some_and(|(_, run)| 2.0 * run.loss <= self.own().loss + self.best.loss)
    }

    /// Whether variance wastes much of the signal though nothing tried does better.
    fn starved(&self) -> bool {
        let (own, constant) = (self.own(), self.constant.error());
        let steady = (own.loss - self.variance()).max(0.0).sqrt();
        let learning = self
            .levels
            .get(1)
            .is_some_and(|half| clear(self.lab.gain(&half.run, own), SIGNIFICANT));
        learning && own.error() - steady > (0.25 * (constant - steady)).max(0.05 * constant)
    }

    /// The verdict, given the variance of the best model if the estimator loses to it.
    pub(super) fn verdict(&self, best_variance: f64) -> Verdict {
        use RemedyKind::*;
        let own = self.own();
        if !self.signal {
            let doubtful =
                self.lab.working().len() < LEAST_ROWS || self.best.loss < 0.9 * self.constant.loss;
            return if doubtful { Verdict::Inconclusive } else { Verdict::NoSignal };
        }
        if best(self.attempts, &[Longer])
            .is_some_and(|(_, run)| self.loses_to(run) && run.train < own.train)
        {
            return Verdict::NotConverged;
        }
        if !self.loses_to(self.best) {
            return match own.error() - self.best.error() {
                _ if self.starved() => Verdict::HighVariance,
                shortfall if shortfall > self.allowance() => Verdict::Inconclusive,
                _ => Verdict::GoodFit,
            };
        }
        let overfits = self.cured_by(&[Simpler])
            || (own.train < self.best.loss && self.cured_by(&[FewerColumns]));
        let is_variance = match (overfits, self.cured_by(&[Richer, Products])) {
            (true, false) => true,
            (false, true) => false,
            _ => 2.0 * (self.variance() - best_variance) > own.loss - self.best.loss,
        };
        if is_variance { Verdict::HighVariance } else { Verdict::HighBias }
    }
}
