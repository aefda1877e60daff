//! Continuous states, cut into cells for a table.

use wellfit_core::random::Generator;
use wellfit_core::{Error, Result, check};

use crate::{Environment, Finite, Step};

/// An environment whose states are the cells of a grid over another's numbers.
///
/// ```
/// use wellfit_reinforcement::{CartPole, Discretized, Finite};
///
/// // Only the pole counts: which way it leans, and how fast it turns.
/// let pole = Discretized::new(CartPole::new(), [vec![], vec![], vec![0.0], vec![-0.5, 0.5]])?;
/// assert_eq!(pole.n_states(), 6);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Discretized<E> {
    inner: E,
    edges: Vec<Vec<f64>>,
    n_states: usize,
}

impl<E: Environment<State: AsRef<[f64]>>> Discretized<E> {
    /// Cuts each number of the state at its own rising list of `edges`.
    pub fn new(inner: E, edges: impl IntoIterator<Item = Vec<f64>>) -> Result<Self> {
        let (edges, mut n_states) = (Vec::from_iter(edges), 1_usize);
        for list in &edges {
            check::finite("the edges", list)?;
            check::setting(list.is_sorted_by(|a, b| a < b), "edges", "out of order", "rising")?;
            n_states = (n_states.checked_mul(list.len() + 1))
                .ok_or_else(|| Error::data("the grid has too many cells to number"))?;
        }
        Ok(Self { inner, edges, n_states })
    }

    fn cell(&self, state: &[f64]) -> Result<usize> {
        check::same_len("numbers in the state", self.edges.len(), state.len())?;
        check::finite("the state", state)?;
        Ok(self.edges.iter().zip(state).fold(0, |cell, (edges, value)| {
            cell * (edges.len() + 1) + edges.partition_point(|edge| edge <= value)
        }))
    }
}

impl<E: Environment<State: AsRef<[f64]>>> Environment for Discretized<E> {
    type State = usize;

    fn n_actions(&self) -> usize {
        self.inner.n_actions()
    }

    fn reset(&mut self, generator: &mut Generator) -> Result<usize> {
        let state = self.inner.reset(generator)?;
        self.cell(state.as_ref())
    }

    fn step(&mut self, action: usize, generator: &mut Generator) -> Result<Step<usize>> {
        let Step { state, reward, status } = self.inner.step(action, generator)?;
        Ok(Step { state: self.cell(state.as_ref())?, reward, status })
    }
}

impl<E: Environment<State: AsRef<[f64]>>> Finite for Discretized<E> {
    fn n_states(&self) -> usize {
        self.n_states
    }
}
