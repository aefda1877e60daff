//! Reinforcement learning for wellfit.
//!
//! An agent acts in an [`Environment`] and learns from its rewards. [`QLearning`] fills a
//! [`QTable`] by Q-learning, SARSA or double Q-learning, and [`ValueIteration`] computes the exact
//! one where the dynamics are known.
//!
//! ```
//! use wellfit_reinforcement::{GridWorld, QLearning, evaluate};
//!
//! let mut cliff = GridWorld::cliff_walk();
//! let table = QLearning::new().learn(&mut cliff)?.table;
//! let walks = evaluate(&mut cliff, |&state| table.best_action(state), 1, 100, 0)?;
//! assert_eq!(walks[0].reward, -13.0);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod cart_pole;
mod discretized;
mod environment;
mod exploration;
mod grid;
mod table;
mod tabular;
mod value_iteration;

pub use cart_pole::CartPole;
pub use discretized::Discretized;
pub use environment::{Environment, Episode, Finite, Known, Outcome, Status, Step, evaluate};
pub use exploration::{Annealed, Exploration};
pub use grid::GridWorld;
pub use table::QTable;
pub use tabular::{Backup, Learned, QLearning};
pub use value_iteration::ValueIteration;
pub use wellfit_optim::Schedule;
