//! Gradient descent on the whole objective, or on shuffled batches of its terms.

use std::fmt;

use serde::{Deserialize, Serialize};
use wellfit_core::rand::seq::SliceRandom;
use wellfit_core::{Context, Error, Result, StopReason, check, random};
use wellfit_core_linalg::Real;

use crate::rule::with_l1;
use crate::{Objective, Optimizer};

/// Runs an [`Optimizer`] until it has a reason to stop, and says which.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `max_epochs` | 1,000 | The passes over all terms; at least 1 |
/// | `tol` | `1e-6` | It has converged when the gradient is this share of the first one |
/// | `patience` | 50 | It has stalled after this many epochs without a new lowest value |
/// | `seed` | 0 | Shuffles the terms anew for each epoch |
///
/// With batches, an epoch's value and gradient are the means over its steps. It has diverged if a
/// value is not finite, or lies far above the first. Values include the penalty.
///
/// ```
/// use wellfit_core::{Context, StopReason};
/// use wellfit_optim::{GradientDescent, Optimizer, Rule};
///
/// let mut bowl = |x: &[f64], gradient: &mut [f64]| {
///     gradient[0] = 2.0 * x[0];
///     x[0] * x[0]
/// };
/// for (rate, stop) in [(0.1, StopReason::Converged), (1.5, StopReason::Diverged)] {
///     let descent = GradientDescent::new(Optimizer::new(Rule::Sgd, rate));
///     assert_eq!(descent.minimize(&mut bowl, vec![1.0], Context::default())?.stop, stop);
/// }
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GradientDescent {
    /// How each step is taken.
    pub optimizer: Optimizer,
    /// The most passes over all terms.
    pub max_epochs: usize,
    /// How short the gradient must become, relative to the first.
    pub tol: f64,
    /// The most epochs without a new lowest value.
    pub patience: usize,
    /// The seed of the shuffles.
    pub seed: u64,
}

/// How a [`GradientDescent`] ended. It displays as a sentence that says why.
#[derive(Clone, Debug, PartialEq)]
pub struct Descent {
    /// The last point; after diverging, the one after the best epoch.
    pub x: Vec<f64>,
    /// The value at the start, and then that of each epoch.
    pub values: Vec<f64>,
    /// The steps taken.
    pub steps: u64,
    /// The learning rate at the end.
    pub rate: f64,
    /// Why it stopped.
    pub stop: StopReason,
}

impl fmt::Display for Descent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, rate, .. } = *self;
        match self.stop {
            StopReason::Converged => write!(f, "converged after {steps} steps"),
            StopReason::BudgetSpent => write!(f, "spent its budget of {steps} steps"),
            StopReason::Diverged => f.write_str(&divergence(steps, rate)),
            _ => write!(f, "stalled after {steps} steps; a rate below {rate:.1e} may get further"),
        }
    }
}

/// The words for a descent that blew up at this step.
pub fn divergence(step: u64, rate: f64) -> String {
    format!("diverged at step {step}; the likely cause is that the rate, {rate:.1e}, is too large")
}

impl GradientDescent {
    /// The default settings for `optimizer`.
    pub fn new(optimizer: Optimizer) -> Self {
        Self { optimizer, max_epochs: 1000, tol: 1e-6, patience: 50, seed: random::DEFAULT_SEED }
    }

    wellfit_core::setters! { max_epochs: usize, tol: f64, patience: usize, seed: u64 }

    /// Minimises `objective` from `start`, with its whole gradient in each step.
    pub fn minimize(
        &self,
        objective: &mut dyn Objective,
        start: Vec<f64>,
        context: Context<'_>,
    ) -> Result<Descent> {
        self.run(&mut |x, _, gradient| objective.evaluate(x, gradient), 1, 1, start, context)
    }

    /// Minimises the mean of `n_terms` terms, `batch_size` of them in each step.
    ///
    /// `batch(x, terms, gradient)` returns the mean of those terms, and writes its gradient over
    /// the zeros in `gradient`.
    pub fn minimize_batches(
        &self,
        mut batch: impl FnMut(&[f64], &[usize], &mut [f64]) -> f64,
        n_terms: usize,
        batch_size: usize,
        start: Vec<f64>,
        context: Context<'_>,
    ) -> Result<Descent> {
        let mut evaluate = |x: &[f64], terms: &[usize], g: &mut [f64]| Ok(batch(x, terms, g));
        self.run(&mut evaluate, n_terms, batch_size, start, context)
    }

    fn run(
        &self,
        evaluate: &mut dyn FnMut(&[f64], &[usize], &mut [f64]) -> Result<f64>,
        n_terms: usize,
        batch_size: usize,
        mut x: Vec<f64>,
        context: Context<'_>,
    ) -> Result<Descent> {
        check::at_least("n_terms", n_terms, 1)?;
        check::at_least("batch_size", batch_size, 1)?;
        check::at_least("max_epochs", self.max_epochs, 1)?;
        check::at_least("patience", self.patience, 1)?;
        check::non_negative("tol", self.tol)?;
        let (mut stepper, penalty) = (self.optimizer.start(x.len())?, self.optimizer.penalty);
        let (mut gradient, mut mean) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        let (mut order, mut values): (Vec<usize>, Vec<f64>) = ((0..n_terms).collect(), Vec::new());
        let (mut first_slope, mut best) = (0.0, (0, x.clone()));
        let (whole, mut epoch) = (batch_size >= n_terms, 0);
        let stop = loop {
            // Epoch 0 only measures. A whole gradient serves twice: to judge, and for the step.
            if whole && epoch > 0 {
                stepper.step(&mut x, &gradient)?;
            }
            order.shuffle(&mut random::generator(self.seed, epoch as u64));
            mean.fill(0.0);
            let mut value = 0.0;
            for terms in order.chunks(batch_size) {
                let share = terms.len() as f64 / n_terms as f64;
                gradient.fill(0.0);
                value += share * evaluate(&x, terms, &mut gradient)?;
                f64::add_scaled(&mut mean, share, &gradient);
                if !value.is_finite() {
                    break;
                } else if !whole && epoch > 0 {
                    stepper.step(&mut x, &gradient)?;
                }
            }
            value += penalty.value(&x);
            let slopes =
                x.iter().zip(&mean).map(|(&x, g)| with_l1(x, g + penalty.l2 * x, penalty.l1));
            let slope = slopes.map(|slope| slope * slope).sum::<f64>().sqrt();
            values.push(value);
            let finite = value.is_finite() && slope.is_finite();
            if epoch == 0 && !finite {
                return Err(Error::data(
                    "the objective or its gradient is not finite at the start",
                ));
            } else if epoch == 0 {
                first_slope = slope;
            } else if value < values[best.0] {
                best.0 = epoch;
                best.1.copy_from_slice(&x);
            }
            // The second term gives a scale to objectives that happen to start near 0.
            let rise = (value - values[0])
                / values[0].abs().max(self.optimizer.rate * first_slope.powi(2));
            let stalled = epoch - best.0 >= self.patience;
            if !finite || rise > if stalled { 10.0 } else { 1e10 } {
                x = best.1;
                break StopReason::Diverged;
            }
            context.report("gradient descent", epoch, self.max_epochs, Some(value))?;
            if slope <= self.tol * first_slope {
                break StopReason::Converged;
            } else if stalled {
                break StopReason::Stalled;
            } else if epoch == self.max_epochs {
                break StopReason::BudgetSpent;
            }
            stepper.observe(value);
            epoch += 1;
        };
        Ok(Descent { x, values, steps: stepper.steps(), rate: stepper.rate(), stop })
    }
}
