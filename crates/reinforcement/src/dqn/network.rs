//! The values of actions, as a network.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, Saved, check};
use wellfit_nn::{Dense, Mode, Module, Tape};

use crate::table::arg_max;

/// A network from a state's numbers to the value of each action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QNetwork {
    pub(super) layers: Vec<Dense>,
}

/// Copies a state into `out`, which is as long as a state should be.
pub(super) fn narrow(state: &[f64], out: &mut [f32]) -> Result<()> {
    check::same_len("numbers in a state", out.len(), state.len())?;
    out.iter_mut().zip(state).for_each(|(out, &value)| *out = value as f32);
    match out.iter().position(|value| !value.is_finite()) {
        Some(at) => Err(Error::data(format_args!(
            "number {at} of a state is {:e}, which is no finite `f32`",
            state[at]
        ))),
        None => Ok(()),
    }
}

impl QNetwork {
    /// Its layers.
    pub fn layers(&self) -> &[Dense] {
        &self.layers
    }

    pub(super) fn values_on<'a>(&self, tape: &'a mut Tape, state: &[f64]) -> Result<&'a [f32]> {
        tape.reset(Mode::Inference);
        let mut input = tape.pool().tensor([1, self.layers[0].n_inputs()]);
        narrow(state, &mut input)?;
        let input = tape.constant(input);
        let values = self.layers.forward(tape, input)?;
        let values = Some(&tape.value(values)[..])
            .filter(|values| values.iter().all(|value| value.is_finite()));
        values.ok_or_else(|| {
            Error::data("the values of a state overflow; scale the states and rewards")
        })
    }

    /// The value of each action in `state`.
    pub fn values(&self, state: impl AsRef<[f64]>) -> Result<Vec<f64>> {
        Ok(self
            .values_on(&mut Tape::new(Mode::Inference), state.as_ref())?
            .iter()
            .map(|&value| value.into())
            .collect())
    }

    /// The first of the best actions in `state`.
    pub fn best_action(&self, state: impl AsRef<[f64]>) -> Result<usize> {
        Ok(arg_max(&self.values(state)?))
    }
}

impl Saved for QNetwork {
    fn tag() -> String {
        "q-network".into()
    }

    fn validate(&self) -> Result<()> {
        Dense::validate_stack(&self.layers).map(drop)
    }
}
