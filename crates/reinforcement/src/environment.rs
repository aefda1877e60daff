//! What an agent acts in.

use serde::{Deserialize, Serialize};
use wellfit_core::random::{self, Generator};
use wellfit_core::{Error, Result, check};

/// Whether an episode goes on, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It goes on.
    Running,
    /// The task is over, so nothing more can be earned from the new state.
    Terminated,
    /// It was cut short, as by a time limit. The new state keeps its value.
    Truncated,
}

/// What one action led to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step<S> {
    /// The new state.
    pub state: S,
    /// The reward; a finite number.
    pub reward: f64,
    /// Whether the episode goes on.
    pub status: Status,
}

/// A task with actions numbered from 0. Draw all randomness from the generator that is passed in,
/// so that a seed repeats a run.
pub trait Environment {
    /// What the agent sees.
    type State;

    /// The number of actions.
    fn n_actions(&self) -> usize;

    /// Starts an episode.
    fn reset(&mut self, generator: &mut Generator) -> Result<Self::State>;

    /// Takes one action.
    fn step(&mut self, action: usize, generator: &mut Generator) -> Result<Step<Self::State>>;
}

/// An environment with states numbered from 0.
pub trait Finite: Environment<State = usize> {
    /// The number of states.
    fn n_states(&self) -> usize;
}

/// One thing that an action can lead to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// Its chance.
    pub probability: f64,
    /// What happens.
    pub step: Step<usize>,
}

/// An environment that can list its dynamics.
pub trait Known: Finite {
    /// The outcomes of `action` in `state`. Their chances add up to 1, except in a state where
    /// no agent ever acts, which has none.
    fn outcomes(&self, state: usize, action: usize) -> Result<Vec<Outcome>>;
}

/// The record of one episode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    /// The sum of its rewards, without discount.
    pub reward: f64,
    /// The actions taken.
    pub steps: usize,
    /// How it ended.
    pub status: Status,
}

impl Episode {
    pub(crate) const START: Self = Self { reward: 0.0, steps: 0, status: Status::Running };

    /// Takes an action and records it. An episode that reaches `max_steps` is truncated.
    pub(crate) fn advance<E: Environment + ?Sized>(
        &mut self,
        environment: &mut E,
        action: usize,
        max_steps: usize,
        generator: &mut Generator,
    ) -> Result<Step<E::State>> {
        check_index("action", action, environment.n_actions())?;
        let mut step = environment.step(action, generator)?;
        check_reward(step.reward)?;
        self.steps += 1;
        if step.status == Status::Running && self.steps >= max_steps {
            step.status = Status::Truncated;
        }
        (self.reward, self.status) = (self.reward + step.reward, step.status);
        Ok(step)
    }
}

pub(crate) fn check_index(what: &str, index: usize, count: usize) -> Result<()> {
    if index < count {
        return Ok(());
    }
    Err(Error::data(format_args!("there is no {what} {index}: there are {count}, counted from 0")))
}

pub(crate) fn check_reward(reward: f64) -> Result<()> {
    if reward.is_finite() {
        return Ok(());
    }
    Err(Error::data(format_args!("the environment gave the reward {reward}; it must be finite")))
}

pub(crate) fn check_discount(discount: f64) -> Result<()> {
    check::setting((0.0..=1.0).contains(&discount), "discount", discount, "from 0 to 1")
}

/// Follows `policy` for some episodes of at most `max_steps` each, and learns nothing.
pub fn evaluate<E: Environment + ?Sized>(
    environment: &mut E,
    mut policy: impl FnMut(&E::State) -> Result<usize>,
    episodes: usize,
    max_steps: usize,
    seed: u64,
) -> Result<Vec<Episode>> {
    check::at_least("max_steps", max_steps, 1)?;
    let play = |index: usize| {
        let generator = &mut random::generator(seed, index as u64);
        let (mut state, mut episode) = (environment.reset(generator)?, Episode::START);
        while episode.status == Status::Running {
            state = episode.advance(environment, policy(&state)?, max_steps, generator)?.state;
        }
        Ok(episode)
    };
    (0..episodes).map(play).collect()
}
