//! The exact values of an environment whose dynamics are known.

use serde::{Deserialize, Serialize};
use wellfit_core::{Context, Error, Result, check};

use crate::environment::{check_discount, check_index, check_reward};
use crate::{Known, Outcome, QTable, Status};

/// Value iteration: the table that Q-learning tends to, computed from the dynamics.
///
/// It repeats `Q(s, a) ← Σ p · (r + discount · max Q(s′, ·))`. Below a discount of 1, it stops when
/// every value is provably within `tol` of the truth, relative to the largest. At 1, it stops when
/// no value moves by more than that.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `discount` | 0.99 | 0 to 1 |
/// | `tol` | 1e-9 | Above 0 |
/// | `max_iter` | 100,000 | At least 1 |
///
/// A sweep takes time in proportion to the outcomes. Missing the tolerance is an error.
///
/// ```
/// use wellfit_reinforcement::{GridWorld, ValueIteration};
///
/// let table = ValueIteration::new().discount(1.0).solve(&GridWorld::new("S..G")?)?;
/// assert_eq!(table.state_values(), [-3.0, -2.0, -1.0, 0.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueIteration {
    /// What a reward one step later is worth now.
    pub discount: f64,
    /// The relative error allowed.
    pub tol: f64,
    /// The most sweeps.
    pub max_iter: usize,
}

impl Default for ValueIteration {
    fn default() -> Self {
        Self { discount: 0.99, tol: 1e-9, max_iter: 100_000 }
    }
}

/// The outcomes of one pair, if they make sense.
fn checked<E: Known + ?Sized>(
    environment: &E,
    state: usize,
    action: usize,
) -> Result<Vec<Outcome>> {
    let outcomes = environment.outcomes(state, action)?;
    for Outcome { step, .. } in &outcomes {
        check_index("state", step.state, environment.n_states())?;
        check_reward(step.reward)?;
    }
    let total: f64 = outcomes.iter().map(|outcome| outcome.probability).sum();
    let chances = outcomes.iter().all(|outcome| outcome.probability >= 0.0);
    if outcomes.is_empty() || (chances && (total - 1.0).abs() < 1e-6) {
        return Ok(outcomes);
    }
    Err(Error::data(format_args!(
        "the chances of action {action} in state {state} must be at least 0 and add up to 1"
    )))
}

impl ValueIteration {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { discount: f64, tol: f64, max_iter: usize }

    /// The value of every action under the best policy.
    pub fn solve<E: Known + ?Sized>(&self, environment: &E) -> Result<QTable> {
        self.solve_in(environment, Context::default())
    }

    /// As [`solve`](Self::solve), with limits, and an observer that hears of each sweep.
    pub fn solve_in<E: Known + ?Sized>(
        &self,
        environment: &E,
        context: Context<'_>,
    ) -> Result<QTable> {
        check_discount(self.discount)?;
        check::positive("tol", self.tol)?;
        check::at_least("max_iter", self.max_iter, 1)?;
        context.require_local()?;
        // A pair with one outcome takes the room of about six values.
        let mut table = QTable::filled(environment, 0.0, 6, context.limits)?;
        let (mut expected, mut ends, mut links) = (Vec::new(), vec![0], Vec::new());
        for pair in 0..table.values.len() {
            let outcomes = checked(environment, pair / table.n_actions, pair % table.n_actions)?;
            expected.push(outcomes.iter().fold(0.0, |sum, o| sum + o.probability * o.step.reward));
            let living = outcomes.iter().filter(|o| o.step.status != Status::Terminated);
            links.extend(living.map(|o| (o.step.state, self.discount * o.probability)));
            ends.push(links.len());
        }

        let horizon = if self.discount < 1.0 { self.discount / (1.0 - self.discount) } else { 1.0 };
        for sweep in 1..=self.max_iter {
            let (worth, mut change, mut largest) = (table.state_values(), 0.0_f64, 0.0_f64);
            for (pair, value) in table.values.iter_mut().enumerate() {
                let links = links[ends[pair]..ends[pair + 1]].iter();
                let new = links.fold(expected[pair], |sum, &(to, share)| sum + share * worth[to]);
                (change, largest) = (change.max((new - *value).abs()), largest.max(new.abs()));
                *value = new;
            }
            table.check_finite()?;
            context.report("value iteration", sweep, self.max_iter, Some(change))?;
            if change * horizon <= self.tol * largest {
                return Ok(table);
            }
        }
        Err(Error::NotConverged {
            solver: "value iteration",
            iterations: self.max_iter,
            reason: "the values still move; lower `discount` or raise `max_iter`".into(),
        })
    }
}
