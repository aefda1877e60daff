//! Balancing a pole on a cart.

use wellfit_core::Result;
use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;

use crate::environment::check_index;
use crate::{Environment, Status, Step};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.1;
const HALF_LENGTH: f64 = 0.5;
const FORCE: f64 = 10.0;
const SECONDS: f64 = 0.02;

/// The task of Barto, Sutton and Anderson (1983), with the rules of Gymnasium's `CartPole-v1`.
///
/// The state is the cart's position and speed, then the pole's angle and its speed. Action 0
/// pushes left, and 1 right. Each step earns 1. An episode terminates when the pole leans by more
/// than 12° or the cart strays more than 2.4, and is truncated after [`STEPS`](Self::STEPS).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CartPole {
    /// The present state.
    pub state: [f64; 4],
    steps: usize,
}

impl CartPole {
    /// The steps of a perfect episode.
    pub const STEPS: usize = 500;

    /// An upright pole at rest.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Environment for CartPole {
    type State = [f64; 4];

    fn n_actions(&self) -> usize {
        2
    }

    fn reset(&mut self, generator: &mut Generator) -> Result<[f64; 4]> {
        *self = Self { state: [(); 4].map(|()| generator.random_range(-0.05..0.05)), steps: 0 };
        Ok(self.state)
    }

    fn step(&mut self, action: usize, _: &mut Generator) -> Result<Step<[f64; 4]>> {
        check_index("action", action, 2)?;
        let [_, speed, angle, spin] = self.state;
        let ((sin, cos), moment) = (angle.sin_cos(), POLE_MASS * HALF_LENGTH);
        let push = ([-FORCE, FORCE][action] + moment * spin * spin * sin) / TOTAL_MASS;
        let turning = (GRAVITY * sin - cos * push)
            / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS));
        let rates = [speed, push - moment * turning * cos / TOTAL_MASS, spin, turning];
        self.state.iter_mut().zip(rates).for_each(|(value, rate)| *value += SECONDS * rate);
        self.steps += 1;
        let upright = self.state[0].abs() <= 2.4 && self.state[2].abs() <= 12_f64.to_radians();
        let status = match upright {
            false => Status::Terminated,
            true if self.steps >= Self::STEPS => Status::Truncated,
            true => Status::Running,
        };
        Ok(Step { state: self.state, reward: 1.0, status })
    }
}
