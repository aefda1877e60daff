//! The value of each action in each state.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Limits, Result, Saved, check};

use crate::environment::{Finite, check_index};

/// The discounted reward to expect from each action in each state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QTable {
    pub(crate) n_actions: usize,
    pub(crate) values: Vec<f64>,
}

/// The first of the largest values.
pub(crate) fn arg_max(values: &[f64]) -> usize {
    (1..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}

impl QTable {
    /// A table of one `value`, for a learner that needs the memory of `copies` of them.
    pub(crate) fn filled<E: Finite + ?Sized>(
        environment: &E,
        value: f64,
        copies: usize,
        limits: Limits,
    ) -> Result<Self> {
        let (n_states, n_actions) = (environment.n_states(), environment.n_actions());
        if n_states == 0 || n_actions == 0 {
            return Err(Error::data("the environment needs at least one state and one action"));
        }
        let what = format_args!("tables of {n_states} states and {n_actions} actions");
        limits.check(what, n_states as f64 * n_actions as f64 * 8.0 * copies as f64)?;
        Ok(Self { n_actions, values: vec![value; n_states * n_actions] })
    }

    pub(crate) fn row(&self, state: usize) -> &[f64] {
        &self.values[state * self.n_actions..][..self.n_actions]
    }

    pub(crate) fn check_finite(&self) -> Result<()> {
        if self.values.iter().all(|value| value.is_finite()) {
            return Ok(());
        }
        Err(Error::data("the values overflowed; scale the rewards down"))
    }

    /// The number of states.
    pub fn n_states(&self) -> usize {
        self.values.len() / self.n_actions
    }

    /// The number of actions.
    pub fn n_actions(&self) -> usize {
        self.n_actions
    }

    /// The value of each action in `state`.
    pub fn action_values(&self, state: usize) -> Result<&[f64]> {
        check_index("state", state, self.n_states())?;
        Ok(self.row(state))
    }

    /// The action of the highest value in `state`; the first, if several tie.
    pub fn best_action(&self, state: usize) -> Result<usize> {
        self.action_values(state).map(arg_max)
    }

    /// The best action of every state.
    pub fn policy(&self) -> Vec<usize> {
        self.values.chunks(self.n_actions).map(arg_max).collect()
    }

    /// The value of every state's best action.
    pub fn state_values(&self) -> Vec<f64> {
        self.values.chunks(self.n_actions).map(|row| row[arg_max(row)]).collect()
    }
}

impl Saved for QTable {
    fn tag() -> String {
        "q-table".into()
    }

    fn validate(&self) -> Result<()> {
        let shaped = !self.values.is_empty() && self.values.len().is_multiple_of(self.n_actions);
        check::invariant(shaped && self.check_finite().is_ok(), "it is misshapen or not finite")
    }
}
