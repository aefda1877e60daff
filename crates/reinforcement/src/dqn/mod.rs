//! Deep Q-learning.

mod network;
mod replay;

use serde::{Deserialize, Serialize};
use wellfit_core::{Context, Result, check, random};
use wellfit_nn::kernels::arg_max;
use wellfit_nn::{Activation, Dense, Learner, Mode, Parameters, Tape};
use wellfit_optim::{Clip, Optimizer, Rule};

use crate::environment::check_discount;
use crate::{Annealed, Environment, Episode, Exploration, Status, evaluate};
pub use network::QNetwork;
use replay::Replay;

/// Q-learning with a network in place of the table, for states that are rows of numbers of about
/// unit size.
///
/// Every action is remembered, and followed by one gradient step on a sample of the memory. The
/// step lowers `(Q(s, a) − r − discount · Q′(s′, argmax Q(s′, ·)))²`, where `Q′` is an older copy
/// of `Q`, and counts as 0 after termination but not after truncation. Such training is never
/// steady, so the greedy policy is tried out at intervals, and the best network is the result.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `hidden` | `[64, 64]` ReLUs | Each at least 1 |
/// | `optimizer` | Adam at 0.001, clipped to a length of 10 | See [`Optimizer`] |
/// | `steps` | 100,000 | Above `warm_up` |
/// | `max_steps` | 1,000 | At least 1 |
/// | `discount` | 0.99 | 0 to 1 |
/// | `exploration` | ε-greedy, from 1 to 0.05 over 10,000 steps | |
/// | `memory`, `batch_size` | 50,000, 64 | At least 1 |
/// | `warm_up` | 1,000 | |
/// | `copy_every` | 100 | At least 1 |
/// | `trial_every`, `trial_episodes` | 2,000, 20 | At least 1 |
/// | `goal` | None | Finite |
/// | `seed` | 0 | |
///
/// A step takes five multiply-adds for each weight and row of the batch. A state or reward that is
/// not finite is an error.
///
/// ```
/// use wellfit_reinforcement::{CartPole, Dqn};
///
/// let learned = Dqn::new().goal(Some(100.0)).learn(&mut CartPole::new())?;
/// assert!(learned.reward >= 100.0);
/// assert_eq!(learned.network.best_action([0.0, 0.0, 0.1, 1.0])?, 1);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Mnih and others (2015), and van Hasselt, Guez and Silver (2016).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dqn {
    /// The width of each hidden layer.
    pub hidden: Vec<usize>,
    /// How the network is trained.
    pub optimizer: Optimizer,
    /// The most actions to learn from. Those of trials do not count.
    pub steps: usize,
    /// The steps after which an episode is truncated.
    pub max_steps: usize,
    /// What a reward one step later is worth now.
    pub discount: f64,
    /// How actions are picked. Its schedule counts steps.
    pub exploration: Exploration,
    /// The latest steps that are remembered.
    pub memory: usize,
    /// The remembered steps behind one gradient step.
    pub batch_size: usize,
    /// The steps before the first gradient step.
    pub warm_up: usize,
    /// The steps between two refreshes of the older copy.
    pub copy_every: usize,
    /// The steps between two trials, which wait for the episode to end.
    pub trial_every: usize,
    /// The episodes of a trial.
    pub trial_episodes: usize,
    /// The mean reward of a trial at which to stop.
    pub goal: Option<f64>,
    /// The seed of the agent and the environment.
    pub seed: u64,
}

impl Default for Dqn {
    fn default() -> Self {
        Self {
            hidden: vec![64, 64],
            optimizer: Optimizer::new(Rule::ADAM, 1e-3).clip(Clip::Norm(10.0)),
            steps: 100_000,
            max_steps: 1000,
            discount: 0.99,
            exploration: Exploration::EpsilonGreedy(Annealed::over(1.0, 0.05, 10_000)),
            memory: 50_000,
            batch_size: 64,
            warm_up: 1000,
            copy_every: 100,
            trial_every: 2000,
            trial_episodes: 20,
            goal: None,
            seed: random::DEFAULT_SEED,
        }
    }
}

/// The result of [`Dqn`].
#[derive(Clone, Debug, PartialEq)]
pub struct DeepLearned {
    /// The network of the best trial; the latest, if several tie.
    pub network: QNetwork,
    /// That trial's mean reward. It was picked for being high, so measure it afresh.
    pub reward: f64,
    /// Every episode of training, exploration included.
    pub episodes: Vec<Episode>,
}

impl Dqn {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! {
        optimizer: Optimizer, steps: usize, max_steps: usize, discount: f64, exploration: Exploration,
        memory: usize, batch_size: usize, warm_up: usize, copy_every: usize, trial_every: usize,
        trial_episodes: usize, goal: Option<f64>, seed: u64,
    }

    /// Sets [`hidden`](Self#structfield.hidden).
    #[must_use]
    pub fn hidden(self, hidden: impl Into<Vec<usize>>) -> Self {
        Self { hidden: hidden.into(), ..self }
    }

    fn check(&self) -> Result<()> {
        let counts = [
            ("max_steps", self.max_steps),
            ("memory", self.memory),
            ("batch_size", self.batch_size),
            ("copy_every", self.copy_every),
            ("trial_every", self.trial_every),
            ("trial_episodes", self.trial_episodes),
        ];
        let mut counts =
            counts.into_iter().chain(self.hidden.iter().map(|&width| ("hidden", width)));
        counts.try_for_each(|(name, count)| check::at_least(name, count, 1))?;
        check::setting(self.steps > self.warm_up, "steps", self.steps, "above `warm_up`")?;
        let goal = self.goal.unwrap_or(0.0);
        check::setting(goal.is_finite(), "goal", goal, "finite")?;
        check_discount(self.discount).and(self.exploration.check())
    }

    /// Learns by acting in `environment`.
    pub fn learn<E: Environment<State: AsRef<[f64]>> + ?Sized>(
        &self,
        environment: &mut E,
    ) -> Result<DeepLearned> {
        self.learn_in(environment, Context::default())
    }

    /// As [`learn`](Self::learn), with limits, and an observer that hears of each episode.
    pub fn learn_in<E: Environment<State: AsRef<[f64]>> + ?Sized>(
        &self,
        environment: &mut E,
        context: Context<'_>,
    ) -> Result<DeepLearned> {
        self.check()?;
        context.require_local()?;
        let (generator, actions) = (&mut random::generator(self.seed, 0), environment.n_actions());
        let width = environment.reset(generator)?.as_ref().len();
        check::at_least("the environment's actions", actions, 1).and(check::at_least(
            "the numbers of a state",
            width,
            1,
        ))?;
        let widths = [&[width], &self.hidden[..], &[actions]].concat();
        context.limits.check_matrix::<f32>(
            "the replay memory",
            self.memory.min(self.steps),
            2 * width + 4,
        )?;
        let layers = Dense::stack(&widths, Activation::Relu, generator, context.limits)?;
        context.limits.check_matrix::<f32>(
            "a batch's activations",
            self.batch_size,
            4 * widths.iter().sum::<usize>(),
        )?;

        let (mut online, mut target) = (QNetwork { layers: layers.clone() }, layers);
        target.set_frozen("", true)?;
        let (mut learner, mut tape) =
            (Learner::new(self.optimizer, &online.layers)?, Tape::new(Mode::Inference));
        let mut replay = Replay::new(self.memory, width, self.discount);
        let mut best = DeepLearned {
            network: online.clone(),
            reward: f64::NEG_INFINITY,
            episodes: Vec::new(),
        };
        let (mut done, mut tried) = (0, self.warm_up);
        while done < self.steps && self.goal.is_none_or(|goal| best.reward < goal) {
            let (mut state, mut episode) = (environment.reset(generator)?, Episode::START);
            let max_steps = self.max_steps.min(self.steps - done);
            while episode.status == Status::Running {
                let values = online.values_on(&mut tape, state.as_ref())?;
                let action = self.exploration.at(done as u64).choose(
                    actions,
                    |at| values[at].into(),
                    generator,
                );
                // Weights that a tape still holds would be copied when they change.
                tape.reset(Mode::Inference);
                let step = episode.advance(environment, action, max_steps, generator)?;
                replay.push(state.as_ref(), action, &step)?;
                (state, done) = (step.state, done + 1);
                if done > self.warm_up {
                    learner.step(&mut online.layers, |online, tape| {
                        replay.loss([online, &target], tape, self.batch_size, generator)
                    })?;
                }
                if done % self.copy_every == 0 {
                    target.clone_from(&online.layers);
                    target.set_frozen("", true)?;
                }
            }
            best.episodes.push(episode);
            if done == self.steps || done.saturating_sub(tried) >= self.trial_every {
                let policy =
                    |state: &E::State| online.values_on(&mut tape, state.as_ref()).map(arg_max);
                let trial = evaluate(
                    environment,
                    policy,
                    self.trial_episodes,
                    self.max_steps,
                    random::derive_seed(self.seed, 1),
                )?;
                let reward =
                    trial.iter().map(|episode| episode.reward).sum::<f64>() / trial.len() as f64;
                if reward >= best.reward {
                    (best.network, best.reward) = (online.clone(), reward);
                }
                tried = done;
            }
            context.report("DQN", done, self.steps, Some(-episode.reward))?;
        }
        Ok(best)
    }
}
