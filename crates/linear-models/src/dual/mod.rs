//! Solvers that work on one dual variable for each row, and stop on a duality gap.
//!
//! Each loss here is `max(v·(target − score) − conjugate(v))` over an interval of `v`. At the
//! minimum, `penalty · β = Σ weightᵢ vᵢ xᵢ`, and with an intercept `Σ weightᵢ vᵢ = 0`.

mod ascent;
mod interior;

use wellfit_core::{Result, StopReason};
use wellfit_core_linalg::{Design, Real};
use wellfit_optim::{LogisticLoss, Loss, MarginLoss, Minimum, QuantileLoss, Stopping};

use crate::smooth::Sample;

/// A loss. The targets of a classifier are ±1.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DualLoss {
    Hinge,
    SquaredHinge,
    Logistic,
    Quantile(f64),
}

impl DualLoss {
    /// The interval of a row's dual variable.
    #[inline(always)]
    fn bounds(self, target: f64) -> (f64, f64) {
        let reach = match self {
            Self::Quantile(share) => return (share - 1.0, share),
            Self::SquaredHinge => f64::INFINITY,
            Self::Hinge | Self::Logistic => 1.0,
        };
        if target > 0.0 { (0.0, reach) } else { (-reach, 0.0) }
    }

    /// The second derivative of a quadratic conjugate.
    #[inline(always)]
    fn softness(self) -> f64 {
        if self == Self::SquaredHinge { 0.5 } else { 0.0 }
    }
}

/// Minimise `Σ weightᵢ · loss(scoreᵢ) + penalty · ‖β‖² / 2`.
pub(crate) struct Dual<'a> {
    pub(crate) sample: Sample<'a>,
    pub(crate) design: &'a Design<'a>,
    pub(crate) intercept: bool,
    pub(crate) loss: DualLoss,
    pub(crate) targets: &'a [f64],
    pub(crate) penalty: f64,
}

/// The parameters of the design, and each row's dual variable.
pub(crate) type Solved = (Minimum, Vec<f64>);

/// The targets of the class `positive` against all others.
pub(crate) fn signs(codes: &[u32], positive: u32) -> Vec<f64> {
    codes.iter().map(|&code| if code == positive { 1.0 } else { -1.0 }).collect()
}

impl Dual<'_> {
    /// The objective at `parameters`, whose `scores` it overwrites.
    fn value(&self, parameters: &[f64], scores: &mut [f64]) -> f64 {
        let (beta, weights) = (&parameters[..parameters.len() - 1], self.sample.weights);
        let codes = || self.targets.iter().map(|&sign| u32::from(sign > 0.0)).collect::<Vec<_>>();
        let loss = match self.loss {
            DualLoss::Hinge => MarginLoss::Hinge.evaluate(&codes(), weights, scores, None),
            DualLoss::SquaredHinge => {
                MarginLoss::SquaredHinge.evaluate(&codes(), weights, scores, None)
            }
            DualLoss::Logistic => LogisticLoss.evaluate(&codes(), weights, scores, None),
            DualLoss::Quantile(quantile) => {
                QuantileLoss { quantile }.evaluate(self.targets, weights, scores, None)
            }
        };
        loss + 0.5 * self.penalty * f64::dot(beta, beta)
    }

    /// Minimises a loss with kinks.
    pub(crate) fn minimize_kinked(&self, stopping: Stopping) -> Result<Solved> {
        let p = self.sample.x.n_cols();
        if self.penalty == 0.0 || (p <= 200 && self.design.affords_gram()) {
            return self.interior_point(stopping);
        }
        // Ascent gets about the time that the surer method would take.
        let passes = if self.design.affords_gram() { p / 2 } else { 20_000 };
        let solved =
            self.ascend(Stopping { max_iter: stopping.max_iter.min(passes), ..stopping })?;
        match stopping.max_iter - solved.0.iterations {
            max_iter @ 1.. if solved.0.stop != StopReason::Converged => {
                let (mut found, duals) = self.interior_point(Stopping { max_iter, ..stopping })?;
                found.iterations += solved.0.iterations;
                Ok((found, duals))
            }
            _ => Ok(solved),
        }
    }

    /// Minimises a smooth loss: by ascent where the Hessian is out of reach and the penalty is
    /// strong enough, and by `primal` from where that ends if it is not enough.
    pub(crate) fn minimize_smooth(
        &self,
        stopping: Stopping,
        primal: impl FnOnce(Stopping, Option<Vec<f64>>) -> Result<Minimum>,
    ) -> Result<Minimum> {
        if !self.sample.x.is_sparse() || self.design.affords_gram() || !self.suits_ascent() {
            return primal(stopping, None);
        }
        let (first, _) =
            self.ascend(Stopping { max_iter: stopping.max_iter.min(300), ..stopping })?;
        if first.stop == StopReason::Converged || first.iterations == stopping.max_iter {
            return Ok(first);
        }
        let max_iter = stopping.max_iter - first.iterations;
        let found = primal(Stopping { max_iter, ..stopping }, Some(first.x))?;
        Ok(Minimum { iterations: first.iterations + found.iterations, ..found })
    }
}
