//! Settings that change in training, and the choice of actions.

use serde::{Deserialize, Serialize};
use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_core::{Result, check};
use wellfit_optim::Schedule;

/// A value that moves from `start` towards `end` as a schedule's factor falls from 1 to 0.
///
/// A plain number converts to one that stays constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Annealed {
    /// The first value.
    pub start: f64,
    /// The value when the factor is 0.
    pub end: f64,
    /// Any but `Plateau`, which needs a loss.
    pub schedule: Schedule,
}

impl From<f64> for Annealed {
    fn from(value: f64) -> Self {
        Self { start: value, end: value, schedule: Schedule::Constant }
    }
}

impl Annealed {
    /// Falls from `start` to `end` along half a cosine wave of `steps`, and stays there.
    pub fn over(start: f64, end: f64, steps: usize) -> Self {
        Self { start, end, schedule: Schedule::Cosine { steps, floor: 0.0 } }
    }

    pub(crate) fn at(&self, t: u64) -> f64 {
        self.end + (self.start - self.end) * self.schedule.at(t)
    }

    /// Checks that it stays between 0 and `most`.
    pub(crate) fn check(&self, name: &'static str, most: f64) -> Result<()> {
        for value in [self.start, self.end] {
            check::non_negative(name, value)?;
            check::setting(value <= most, name, value, format_args!("at most {most}"))?;
        }
        let timed = !matches!(self.schedule, Schedule::Plateau { .. });
        check::setting(timed, name, "on a plateau schedule", "on a schedule of time alone")?;
        self.schedule.check()
    }
}

/// How an agent picks actions while it learns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exploration {
    /// Any action with this chance, and otherwise one of the best.
    EpsilonGreedy(Annealed),
    /// Each action in proportion to `exp(value / temperature)`, at this temperature.
    Softmax(Annealed),
}

impl Exploration {
    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Self::EpsilonGreedy(epsilon) => epsilon.check("epsilon", 1.0),
            Self::Softmax(temperature) => temperature.check("temperature", f64::MAX),
        }
    }

    /// The way of choosing at time `t`.
    pub(crate) fn at(&self, t: u64) -> Chooser {
        match self {
            Self::EpsilonGreedy(epsilon) => Chooser::Epsilon(epsilon.at(t)),
            Self::Softmax(temperature) => match temperature.at(t) {
                temperature if temperature > 0.0 => Chooser::Temperature(temperature),
                _ => Chooser::Epsilon(0.0),
            },
        }
    }
}

/// An [`Exploration`] at one time.
#[derive(Clone, Copy)]
pub(crate) enum Chooser {
    Epsilon(f64),
    Temperature(f64),
}

impl Chooser {
    /// Picks one of `count` actions, given the value of each.
    pub(crate) fn choose(
        self,
        count: usize,
        value: impl Fn(usize) -> f64,
        generator: &mut Generator,
    ) -> usize {
        let best = || (0..count).map(&value).fold(f64::NEG_INFINITY, f64::max);
        match self {
            Self::Epsilon(epsilon) if generator.random::<f64>() < epsilon => {
                generator.random_range(0..count)
            }
            Self::Epsilon(_) => {
                // Always taking the first of equals would walk a new agent into one wall for ever.
                let best = best();
                let mut leaders = (0..count).filter(|&action| value(action) == best);
                let pick = generator.random_range(0..leaders.clone().count().max(1));
                leaders.nth(pick).unwrap_or(0)
            }
            Self::Temperature(temperature) => {
                let best = best();
                let weight = |action| ((value(action) - best) / temperature).exp();
                let mut left = generator.random::<f64>() * (0..count).map(weight).sum::<f64>();
                let spent = |&action: &usize| {
                    left -= weight(action);
                    left < 0.0
                };
                (0..count).find(spent).unwrap_or(count - 1)
            }
        }
    }
}
