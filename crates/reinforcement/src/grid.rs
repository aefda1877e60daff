//! Worlds drawn as text.

use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_core::{Error, Result, check};

use crate::environment::check_index;
use crate::{Environment, Finite, Known, Outcome, Status, Step};

/// A walk on a map. The state is `row · width + column`.
///
/// | Cell | Walking into it |
/// |---|---|
/// | `.`, and the one start `S` | Earns `step_reward` |
/// | `#`, and the edge | Earns `step_reward`, and the agent stays put |
/// | `G` | Earns `goal_reward`, and ends the episode |
/// | `H` | Earns `fall_reward`, and ends the episode |
/// | `C` | Earns `fall_reward`, and returns the agent to the start |
#[derive(Clone, Debug, PartialEq)]
pub struct GridWorld {
    /// The chance, from 0 to 1, of going at a right angle to the action; 0 by default.
    pub slip: f64,
    /// −1 by default.
    pub step_reward: f64,
    /// −1 by default.
    pub goal_reward: f64,
    /// −100 by default.
    pub fall_reward: f64,
    cells: Vec<char>,
    width: usize,
    start: usize,
    position: usize,
}

impl GridWorld {
    /// The action towards the first row.
    pub const UP: usize = 0;
    /// The action towards the last column.
    pub const RIGHT: usize = 1;
    /// The action towards the last row.
    pub const DOWN: usize = 2;
    /// The action towards the first column.
    pub const LEFT: usize = 3;

    /// Reads a map whose rows are separated by white space.
    pub fn new(map: &str) -> Result<Self> {
        let width = map.split_whitespace().next().map_or(0, |row| row.chars().count());
        let mut cells = Vec::new();
        for (row, text) in map.split_whitespace().enumerate() {
            if let Some(cell) = text.chars().find(|&cell| !".S#GHC".contains(cell)) {
                let problem = format_args!("{cell:?} is not one of . S # G H C");
                return Err(Error::value(row, "the map", problem));
            }
            check::same_len("cells in each row of the map", width, text.len())?;
            cells.extend(text.chars());
        }
        check::same_len("start `S` on the map", 1, map.matches('S').count())?;
        let start = cells.iter().take_while(|&&cell| cell != 'S').count();
        Ok(Self {
            slip: 0.0,
            step_reward: -1.0,
            goal_reward: -1.0,
            fall_reward: -100.0,
            cells,
            width,
            start,
            position: start,
        })
    }

    /// The cliff walk of Sutton and Barto (2018), example 6.6: the shortest way runs along a cliff.
    pub fn cliff_walk() -> Self {
        Self::new("............ ............ ............ SCCCCCCCCCCG").expect("a valid map")
    }

    wellfit_core::setters! { slip: f64, step_reward: f64, goal_reward: f64, fall_reward: f64 }

    /// The map, with an arrow for the action of `policy` wherever an agent can stand.
    pub fn draw(&self, policy: &[usize]) -> Result<String> {
        check::same_len("actions in the policy", self.cells.len(), policy.len())?;
        let mut text = String::new();
        for (state, &action) in policy.iter().enumerate() {
            check_index("action", action, 4)?;
            let arrow = ['↑', '→', '↓', '←'][action];
            text.push(if self.is_floor(state) { arrow } else { self.cells[state] });
            text.extend((state % self.width + 1 == self.width).then_some('\n'));
        }
        Ok(text)
    }

    fn is_floor(&self, state: usize) -> bool {
        matches!(self.cells[state], '.' | 'S')
    }

    /// The directions that an action can take, with their chances.
    fn directions(&self, action: usize) -> Result<[(usize, f64); 3]> {
        check_index("action", action, 4)?;
        check::setting((0.0..=1.0).contains(&self.slip), "slip", self.slip, "from 0 to 1")?;
        let aside = self.slip / 2.0;
        Ok([(action, 1.0 - self.slip), ((action + 1) % 4, aside), ((action + 3) % 4, aside)])
    }

    fn walk(&self, from: usize, direction: usize) -> Step<usize> {
        let column = from % self.width;
        let to = match direction {
            Self::UP => from.checked_sub(self.width),
            Self::RIGHT => (column + 1 < self.width).then_some(from + 1),
            Self::DOWN => Some(from + self.width).filter(|&to| to < self.cells.len()),
            _ => (column > 0).then(|| from - 1),
        };
        let to = to.filter(|&to| self.cells[to] != '#').unwrap_or(from);
        let (state, reward, status) = match self.cells[to] {
            'G' => (to, self.goal_reward, Status::Terminated),
            'H' => (to, self.fall_reward, Status::Terminated),
            'C' => (self.start, self.fall_reward, Status::Running),
            _ => (to, self.step_reward, Status::Running),
        };
        Step { state, reward, status }
    }
}

impl Environment for GridWorld {
    type State = usize;

    fn n_actions(&self) -> usize {
        4
    }

    fn reset(&mut self, _: &mut Generator) -> Result<usize> {
        self.position = self.start;
        Ok(self.start)
    }

    fn step(&mut self, action: usize, generator: &mut Generator) -> Result<Step<usize>> {
        let [(ahead, sure), (right, aside), (left, _)] = self.directions(action)?;
        let direction = match generator.random::<f64>() {
            draw if draw < sure => ahead,
            draw if draw < sure + aside => right,
            _ => left,
        };
        let step = self.walk(self.position, direction);
        self.position = step.state;
        Ok(step)
    }
}

impl Finite for GridWorld {
    fn n_states(&self) -> usize {
        self.cells.len()
    }
}

impl Known for GridWorld {
    fn outcomes(&self, state: usize, action: usize) -> Result<Vec<Outcome>> {
        check_index("state", state, self.cells.len())?;
        Ok((self.directions(action)?.into_iter())
            .filter(|&(_, probability)| probability > 0.0 && self.is_floor(state))
            .map(|(way, probability)| Outcome { probability, step: self.walk(state, way) })
            .collect())
    }
}
