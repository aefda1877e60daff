//! The memory of past steps, and learning from a sample of it.

use wellfit_core::Result;
use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_nn::kernels::arg_max;
use wellfit_nn::{Dense, Loss, Module, Tape, Var};

use super::network::narrow;
use crate::{Status, Step};

#[derive(Clone, Copy)]
struct Transition {
    action: usize,
    reward: f32,
    /// What the next state's value counts for: the discount, or 0 after termination.
    carry: f32,
}

/// The latest `capacity` steps.
pub(super) struct Replay {
    capacity: usize,
    width: usize,
    discount: f32,
    written: usize,
    transitions: Vec<Transition>,
    /// For each, the state before and the state after.
    states: Vec<f32>,
    picks: Vec<usize>,
}

impl Replay {
    pub(super) fn new(capacity: usize, width: usize, discount: f64) -> Self {
        let (transitions, states, picks) = Default::default();
        Self { capacity, width, discount: discount as f32, written: 0, transitions, states, picks }
    }

    pub(super) fn push(
        &mut self,
        state: &[f64],
        action: usize,
        step: &Step<impl AsRef<[f64]>>,
    ) -> Result<()> {
        let carry = if step.status == Status::Terminated { 0.0 } else { self.discount };
        let (at, transition) = (
            self.written % self.capacity,
            Transition { action, reward: step.reward as f32, carry },
        );
        self.written += 1;
        self.transitions.resize(self.written.min(self.capacity), transition);
        self.transitions[at] = transition;
        self.states.resize(2 * self.width * self.transitions.len(), 0.0);
        let (before, after) = self.states[2 * self.width * at..].split_at_mut(self.width);
        narrow(state, before).and(narrow(step.state.as_ref(), &mut after[..self.width]))
    }

    /// The double Q-learning loss of `batch` random steps.
    pub(super) fn loss(
        &mut self,
        [online, target]: [&Vec<Dense>; 2],
        tape: &mut Tape,
        batch: usize,
        generator: &mut Generator,
    ) -> Result<Var> {
        self.picks.clear();
        self.picks.extend((0..batch).map(|_| generator.random_range(0..self.transitions.len())));
        let [before, after] = [0, 1].map(|side| {
            let mut states = tape.pool().tensor([batch, self.width]);
            for (state, pick) in states.chunks_exact_mut(self.width).zip(&self.picks) {
                state.copy_from_slice(&self.states[(2 * pick + side) * self.width..][..self.width]);
            }
            tape.constant(states)
        });
        let (chooser, judge) = (online.forward(tape, after)?, target.forward(tape, after)?);
        let values = online.forward(tape, before)?;

        // The actions that were not taken have no target.
        let (mut targets, actions) =
            (tape.pool().tensor(tape.shape(values)), tape.shape(values).width());
        targets.fill(f32::NAN);
        let futures = tape.value(chooser).rows().zip(tape.value(judge).rows());
        for ((targets, &pick), (chooser, judge)) in
            targets.chunks_exact_mut(actions).zip(&self.picks).zip(futures)
        {
            let Transition { action, reward, carry } = self.transitions[pick];
            targets[action] = reward + carry * judge[arg_max(chooser)];
        }
        let targets = tape.constant(targets);
        tape.loss(Loss::Squared, values, targets)
    }
}
