//! Learning a table from experience.

use serde::{Deserialize, Serialize};
use wellfit_core::rand::RngExt;
use wellfit_core::{Context, Result, check, random};
use wellfit_optim::Schedule;

use crate::environment::{check_discount, check_index};
use crate::table::arg_max;
use crate::{Annealed, Episode, Exploration, Finite, QTable, Status};

/// What the next state `s′` is taken to be worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backup {
    /// Q-learning: `max Q(s′, ·)`. It learns the best policy, however the agent explores.
    Best,
    /// SARSA: `Q(s′, a′)` of the action taken next. It allows for the agent's own exploring.
    Taken,
    /// Double Q-learning: one of two tables picks the action, and the other values it. Noisy
    /// rewards then do not bias the values upwards.
    Double,
}

/// Tabular Q-learning, SARSA and double Q-learning, for states few enough to visit often.
///
/// Each step moves `Q(s, a)` by `rate` towards `r + discount · V(s′)`, with `V` from the
/// [`Backup`]. `V` is 0 after termination, but not after truncation.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `episodes` | 2,000 | At least 1 |
/// | `max_steps` | 1,000 | At least 1 |
/// | `discount` | 0.99 | 0 to 1 |
/// | `rate` | `(1 + n/10)^−0.7` after `n` updates of the pair | 0 to 1, and above 0 at first |
/// | `exploration` | ε-greedy, `0.1 + 0.9 / (1 + e/100)` after `e` episodes | |
/// | `initial_value` | 0 | Finite |
/// | `seed` | 0 | |
///
/// A step takes time in proportion to the actions. A reward that is not finite, or a state out
/// of range, is an error.
///
/// ```
/// use wellfit_reinforcement::{GridWorld, QLearning};
///
/// let mut corridor = GridWorld::new("S..G")?;
/// let learned = QLearning::sarsa().episodes(200).learn(&mut corridor)?;
/// assert_eq!(learned.table.best_action(0)?, GridWorld::RIGHT);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Sutton and Barto (2018), chapter 6.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QLearning {
    /// The method.
    pub backup: Backup,
    /// The episodes to learn from.
    pub episodes: usize,
    /// The steps after which an episode is truncated.
    pub max_steps: usize,
    /// What a reward one step later is worth now.
    pub discount: f64,
    /// The size of an update. Its schedule counts the updates of that state and action.
    pub rate: Annealed,
    /// How actions are picked. Its schedule counts episodes.
    pub exploration: Exploration,
    /// The value of an action not yet tried. A high one makes the agent try everything.
    pub initial_value: f64,
    /// The seed of the agent and the environment.
    pub seed: u64,
}

impl Default for QLearning {
    fn default() -> Self {
        let falling = |end, decay, power| Annealed {
            start: 1.0,
            end,
            schedule: Schedule::InverseTime { decay, power },
        };
        Self {
            backup: Backup::Best,
            episodes: 2000,
            max_steps: 1000,
            discount: 0.99,
            rate: falling(0.0, 0.1, 0.7),
            exploration: Exploration::EpsilonGreedy(falling(0.1, 0.01, 1.0)),
            initial_value: 0.0,
            seed: random::DEFAULT_SEED,
        }
    }
}

/// The result of [`QLearning`].
#[derive(Clone, Debug, PartialEq)]
pub struct Learned {
    /// The values. Those of double Q-learning are the mean of its two tables.
    pub table: QTable,
    /// Every episode of training, exploration included.
    pub episodes: Vec<Episode>,
}

impl QLearning {
    /// Q-learning, with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// SARSA, with the default settings.
    pub fn sarsa() -> Self {
        Self { backup: Backup::Taken, ..Self::default() }
    }

    /// Double Q-learning, with the default settings.
    pub fn double() -> Self {
        Self { backup: Backup::Double, ..Self::default() }
    }

    wellfit_core::setters! {
        episodes: usize, max_steps: usize, discount: f64, exploration: Exploration,
        initial_value: f64, seed: u64,
    }

    /// Sets [`rate`](Self#structfield.rate) to a number or a schedule.
    #[must_use]
    pub fn rate(self, rate: impl Into<Annealed>) -> Self {
        Self { rate: rate.into(), ..self }
    }

    fn check(&self) -> Result<()> {
        check::at_least("episodes", self.episodes, 1)?;
        check::at_least("max_steps", self.max_steps, 1)?;
        check_discount(self.discount)?;
        let value = self.initial_value;
        check::setting(value.is_finite(), "initial_value", value, "finite")?;
        check::positive("rate", self.rate.start)?;
        self.rate.check("rate", 1.0)?;
        self.exploration.check()
    }

    /// Learns by acting in `environment`.
    pub fn learn<E: Finite + ?Sized>(&self, environment: &mut E) -> Result<Learned> {
        self.learn_in(environment, Context::default())
    }

    /// As [`learn`](Self::learn), with limits, and an observer that hears of each episode.
    pub fn learn_in<E: Finite + ?Sized>(
        &self,
        environment: &mut E,
        context: Context<'_>,
    ) -> Result<Learned> {
        self.check()?;
        context.require_local()?;
        context.limits.check_matrix::<Episode>("the record of episodes", self.episodes, 1)?;
        let copies = if self.backup == Backup::Double { 2 } else { 1 };
        let table = QTable::filled(environment, self.initial_value, 2 * copies, context.limits)?;
        let (n_states, n_actions) = (table.n_states(), table.n_actions);
        let mut updates = vec![vec![0_u64; table.values.len()]; copies];
        let (mut tables, mut episodes) = (vec![table; copies], Vec::new());

        for index in 0..self.episodes {
            let generator = &mut random::generator(self.seed, index as u64);
            let chooser = self.exploration.at(index as u64);
            let choose = |tables: &[QTable], state: usize, generator: &mut _| {
                let (one, other) = (tables[0].row(state), tables[copies - 1].row(state));
                chooser.choose(n_actions, |at| one[at].midpoint(other[at]), generator)
            };
            let (mut state, mut episode) = (environment.reset(generator)?, Episode::START);
            check_index("state", state, n_states)?;
            let mut planned = None;
            while episode.status == Status::Running {
                let action = planned.take().unwrap_or_else(|| choose(&tables, state, generator));
                let step = episode.advance(environment, action, self.max_steps, generator)?;
                check_index("state", step.state, n_states)?;
                let own = usize::from(copies == 2 && generator.random());
                let next = tables[own].row(step.state);
                let future = match self.backup {
                    _ if step.status == Status::Terminated => 0.0,
                    Backup::Best => next[arg_max(next)],
                    Backup::Taken => next[*planned.insert(choose(&tables, step.state, generator))],
                    Backup::Double => tables[1 - own].row(step.state)[arg_max(next)],
                };
                let at = state * n_actions + action;
                let (value, count) = (&mut tables[own].values[at], &mut updates[own][at]);
                *value += self.rate.at(*count) * (step.reward + self.discount * future - *value);
                *count += 1;
                state = step.state;
            }
            episodes.push(episode);
            context.report("Q-learning", index + 1, self.episodes, Some(-episode.reward))?;
        }

        let mut table = tables.swap_remove(0);
        for other in tables {
            table.values.iter_mut().zip(other.values).for_each(|(a, b)| *a = a.midpoint(b));
        }
        table.check_finite()?;
        Ok(Learned { table, episodes })
    }
}
