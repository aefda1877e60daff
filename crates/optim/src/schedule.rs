//! How the learning rate changes.

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};

/// The factor on the learning rate after `t` steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    /// 1.
    #[default]
    Constant,
    /// `factor^⌊t / every⌋`.
    Step {
        /// The steps between two drops; at least 1.
        every: usize,
        /// Above 0 and at most 1.
        factor: f64,
    },
    /// `factor^t`.
    Exponential {
        /// Above 0 and at most 1.
        factor: f64,
    },
    /// `(1 + decay·t)^−power`.
    InverseTime {
        /// At least 0.
        decay: f64,
        /// At least 0. Stochastic descent converges for powers above 0.5 and up to 1.
        power: f64,
    },
    /// Half a cosine wave from 1 down to `floor`, where it stays.
    Cosine {
        /// The steps that the fall takes; at least 1.
        steps: usize,
        /// From 0 to 1.
        floor: f64,
    },
    /// Drops when the losses given to [`Stepper::observe`](crate::Stepper::observe) stop falling.
    Plateau {
        /// Above 0 and at most 1.
        factor: f64,
        /// How many losses in a row may fail to improve on the best before the next one drops it.
        patience: usize,
        /// The relative fall that counts as an improvement; at least 0.
        threshold: f64,
    },
}

/// What [`Schedule::Plateau`] remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watch {
    best: Option<f64>,
    waited: usize,
    drops: u32,
}

impl Schedule {
    /// Checks that the settings are in their ranges.
    pub fn check(&self) -> Result<()> {
        let shrinks = |factor: f64| {
            check::setting(factor > 0.0 && factor <= 1.0, "factor", factor, "above 0 and at most 1")
        };
        match *self {
            Self::Constant => Ok(()),
            Self::Step { every, factor } => check::at_least("every", every, 1).and(shrinks(factor)),
            Self::Exponential { factor } => shrinks(factor),
            Self::InverseTime { decay, power } => {
                check::non_negative("decay", decay).and(check::non_negative("power", power))
            }
            Self::Cosine { steps, floor } => check::at_least("steps", steps, 1)
                .and(check::setting((0.0..=1.0).contains(&floor), "floor", floor, "from 0 to 1")),
            Self::Plateau { factor, threshold, .. } => {
                shrinks(factor).and(check::non_negative("threshold", threshold))
            }
        }
    }

    /// The factor after `t` steps, for settings that pass [`check`](Self::check). That of
    /// `Plateau` is 1, since it has seen no losses.
    pub fn at(&self, t: u64) -> f64 {
        self.factor(t, Watch::default())
    }

    pub(crate) fn factor(&self, t: u64, watch: Watch) -> f64 {
        match *self {
            Self::Constant => 1.0,
            Self::Step { every, factor } => factor.powf((t / every as u64) as f64),
            Self::Exponential { factor } => factor.powf(t as f64),
            Self::InverseTime { decay, power } => (1.0 + decay * t as f64).powf(-power),
            Self::Cosine { steps, floor } => {
                let angle = std::f64::consts::PI * (t as f64 / steps as f64).min(1.0);
                floor + (1.0 - floor) * (1.0 + angle.cos()) / 2.0
            }
            Self::Plateau { factor, .. } => factor.powf(watch.drops.into()),
        }
    }

    pub(crate) fn observe(&self, loss: f64, watch: &mut Watch) {
        let Self::Plateau { patience, threshold, .. } = *self else { return };
        if loss < watch.best.map_or(f64::INFINITY, |best| best - threshold * best.abs()) {
            (watch.best, watch.waited) = (Some(loss), 0);
        } else if watch.waited >= patience {
            (watch.drops, watch.waited) = (watch.drops.saturating_add(1), 0);
        } else {
            watch.waited += 1;
        }
    }
}
