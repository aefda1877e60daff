//! The state and the loop of stochastic gradient descent.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, Saved, Schema, check};
use wellfit_optim::{Loss, Optimizer, Penalty, Rule, Stepper, divergence};

use super::{Units, mean_weight, shuffled};
use crate::scorer::Scorer;
use crate::smooth::Sample;

/// What one call does.
#[derive(Clone, Copy)]
pub(super) struct Session {
    pub(super) epochs: usize,
    pub(super) batch_size: usize,
    pub(super) intercept: bool,
    pub(super) seed: u64,
}

/// Replaces some rows' scores by their loss's derivatives, given their weights; returns the loss.
pub(super) type Respond<'a> = &'a mut dyn FnMut(&[usize], &[f64], &mut [f64]) -> f64;

/// [`Loss::evaluate`] on the targets of some rows.
pub(super) fn respond<L: Loss>(
    loss: &L,
    target: impl Fn(usize) -> L::Target,
    buffer: &mut Vec<L::Target>,
    (rows, weights): (&[usize], &[f64]),
    scores: &mut [f64],
) -> f64 {
    buffer.clear();
    buffer.extend(rows.iter().map(|&row| target(row)));
    loss.evaluate(buffer, Some(weights), scores, None)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Learner {
    units: Units,
    /// One run for each output, in the learner's units.
    weights: Vec<f64>,
    levels: Vec<f64>,
    /// The intercepts have their own, which has no penalty.
    steppers: [Stepper<f64>; 2],
    /// The row weight that counts as 1.
    unit_weight: f64,
    pub(super) epochs: u64,
}

impl Learner {
    pub(super) fn new(
        sample: Sample<'_>,
        optimizer: Optimizer,
        outputs: usize,
        intercept: bool,
    ) -> Result<Self> {
        let p = sample.x.n_cols();
        sample.context.limits.check_matrix::<[f64; 6]>("the optimizer's state", outputs, p)?;
        let mut free = Optimizer { penalty: Penalty::default(), ..optimizer };
        if let Rule::Adam { weight_decay, .. } = &mut free.rule {
            *weight_decay = 0.0;
        }
        Ok(Self {
            steppers: [optimizer.start(outputs * p)?, free.start(outputs)?],
            units: Units::new(sample, intercept),
            weights: vec![0.0; outputs * p],
            levels: vec![0.0; outputs],
            unit_weight: mean_weight(sample),
            epochs: 0,
        })
    }

    pub(super) fn optimizer(&self) -> &Optimizer {
        self.steppers[0].settings()
    }

    pub(super) fn scorer(&self, inputs: &Schema) -> Scorer {
        self.units.scorer(inputs, &self.weights, &self.levels)
    }

    pub(super) fn learn(
        &mut self,
        sample: Sample<'_>,
        session: Session,
        respond: Respond<'_>,
    ) -> Result<()> {
        check::at_least("epochs", session.epochs, 1)?;
        check::at_least("batch_size", session.batch_size, 1)?;
        let (lines, p, rare) = (self.units.rows(sample)?, sample.x.n_cols(), &self.units.rare);
        let common: Vec<usize> = (0..p).filter(|&col| !rare[col]).collect();
        let (mut gradient, mut totals) = (vec![0.0; self.weights.len()], self.levels.clone());
        let (mut scores, mut shares, mut slopes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut positions, mut seen) = (Vec::new(), vec![false; p]);
        for epoch in 0..session.epochs {
            let (order, mut loss) = (shuffled(sample, session.seed, self.epochs), 0.0);
            // A short last batch must not make its few rows count for more.
            let unit = self.unit_weight * session.batch_size.min(order.len()) as f64;
            for (rows, batch) in order.chunks(session.batch_size).zip(1..) {
                let ahead = order.iter().skip(batch * session.batch_size).take(rows.len().min(16));
                ahead.for_each(|&row| lines.line(row).prefetch());
                scores.clear();
                for (run, level) in self.weights.chunks_exact(p).zip(&self.levels) {
                    scores.extend(rows.iter().map(|&row| lines.line(row).dot(run) + level));
                }
                shares.clear();
                shares.extend(rows.iter().map(|&row| sample.weight(row) / unit));
                let own = respond(rows, &shares, &mut scores);
                // In these units, a model that has learned nothing has a loss near 1.
                if own.is_nan() || own > 1e30 {
                    return Err(self.diverged());
                }
                loss += own;
                let outputs = gradient.chunks_exact_mut(p).zip(scores.chunks_exact(rows.len()));
                for ((gradient, slopes), total) in outputs.zip(&mut totals) {
                    rows.iter()
                        .zip(slopes)
                        .for_each(|(&row, &slope)| lines.line(row).add_to(slope, gradient));
                    *total = slopes.iter().sum::<f64>() * f64::from(session.intercept);
                }
                self.steppers[1].step(&mut self.levels, &totals)?;
                if common.len() == p {
                    self.steppers[0].step(&mut self.weights, &gradient)?;
                    gradient.fill(0.0);
                    continue;
                }
                positions.clone_from(&common);
                for &row in rows {
                    lines.line(row).each(|col, value| {
                        if rare[col] && value != 0.0 && !std::mem::replace(&mut seen[col], true) {
                            positions.push(col);
                        }
                    });
                }
                positions.iter().for_each(|&col| seen[col] = false);
                (0..positions.len() * (totals.len() - 1))
                    .for_each(|at| positions.push(positions[at] + p));
                slopes.clear();
                slopes.extend(positions.iter().map(|&at| std::mem::take(&mut gradient[at])));
                self.steppers[0].step_sparse(&mut self.weights, &positions, &slopes)?;
            }
            loss /= order.len().div_ceil(session.batch_size) as f64;
            if !self.weights.iter().chain(&self.levels).all(|weight| weight.abs() < 1e8) {
                return Err(self.diverged());
            }
            self.steppers.iter_mut().for_each(|stepper| stepper.observe(loss));
            self.epochs = self.epochs.saturating_add(1);
            sample.context.report(
                "stochastic gradient descent",
                epoch + 1,
                session.epochs,
                Some(loss),
            )?;
        }
        Ok(())
    }

    fn diverged(&self) -> Error {
        let (steps, rate) = (self.steppers[0].steps(), self.steppers[0].rate());
        let (solver, reason) =
            ("stochastic gradient descent", format!("it {}", divergence(steps, rate)));
        Error::NotConverged { solver, iterations: steps as usize, reason }
    }

    /// Checks a loaded learner against its model's valid scorer.
    pub(super) fn validate(&self, scorer: &Scorer) -> Result<()> {
        let (p, outputs) = (scorer.inputs.len(), scorer.outputs().len());
        self.units.validate(p)?;
        self.steppers.iter().try_for_each(Saved::validate)?;
        let lens = [
            [self.weights.len(), self.levels.len()],
            self.steppers.each_ref().map(Stepper::n_parameters),
        ];
        check::invariant(
            lens == [[outputs * p, outputs]; 2],
            "its state does not match its columns",
        )
    }
}
