//! Momentum with a gain for each parameter.

use serde::{Deserialize, Serialize};
use wellfit_core_linalg::vectorized;

/// Momentum whose rate grows for a parameter while its direction holds, and shrinks when it turns
/// (Jacobs, 1988). It is the rule of t-SNE.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdaptiveGains {
    momentum: f32,
    velocities: Vec<f32>,
    gains: Vec<f32>,
}

impl AdaptiveGains {
    /// The state for `len` parameters at rest.
    pub fn new(len: usize, momentum: f32) -> Self {
        Self { momentum, velocities: vec![0.0; len], gains: vec![1.0; len] }
    }

    /// Moves each parameter against its gradient, by no more than `max_step`.
    ///
    /// # Panics
    /// If the lengths differ from the state's.
    pub fn step(&mut self, parameters: &mut [f32], gradient: &[f32], rate: f32, max_step: f32) {
        assert!(parameters.len() == self.gains.len() && gradient.len() == self.gains.len());
        let state = self.velocities.iter_mut().zip(&mut self.gains);
        vectorized(
            #[inline(always)]
            || {
                for ((value, &slope), (velocity, gain)) in
                    parameters.iter_mut().zip(gradient).zip(state)
                {
                    *gain =
                        if slope * *velocity < 0.0 { *gain + 0.2 } else { (*gain * 0.8).max(0.01) };
                    *velocity = (self.momentum * *velocity - rate * *gain * slope)
                        .max(-max_step)
                        .min(max_step);
                    *value += *velocity;
                }
            },
        );
    }
}
