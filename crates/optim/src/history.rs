//! The memory of L-BFGS.

use std::collections::VecDeque;

use wellfit_core_linalg::Real;

use crate::Curvature;

/// A step, and the change of the gradient over it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

pub(crate) struct History {
    pairs: VecDeque<Pair>,
    capacity: usize,
}

impl History {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { pairs: VecDeque::new(), capacity }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.pairs.clear();
    }

    /// Remembers a step, unless the function did not curve upwards along it.
    pub(crate) fn push(&mut self, step: Vec<f64>, change: Vec<f64>) {
        let curvature = f64::dot(&step, &change);
        if curvature.is_normal() && curvature > 0.0 {
            self.pairs.push_back(Pair { step, change, curvature });
            if self.pairs.len() > self.capacity {
                self.pairs.pop_front();
            }
        }
    }

    /// The descent direction, by the two-loop recursion (Nocedal and Wright, algorithm 7.4).
    ///
    /// With `rescale`, the objective's matrix is first sized to fit the latest step.
    pub(crate) fn direction(
        &self,
        gradient: &[f64],
        objective: &dyn Curvature,
        rescale: bool,
    ) -> Vec<f64> {
        let mut direction: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::with_capacity(self.pairs.len());
        for pair in self.pairs.iter().rev() {
            let share = f64::dot(&pair.step, &direction) / pair.curvature;
            f64::add_scaled(&mut direction, -share, &pair.change);
            shares.push(share);
        }
        objective.solve(&mut direction);
        if let Some(latest) = self.pairs.back().filter(|_| rescale) {
            let mut solved = latest.change.clone();
            objective.solve(&mut solved);
            let size = latest.curvature / f64::dot(&solved, &latest.change);
            direction.iter_mut().for_each(|value| *value *= size);
        }
        for (pair, share) in self.pairs.iter().zip(shares.iter().rev()) {
            let correction = share - f64::dot(&pair.change, &direction) / pair.curvature;
            f64::add_scaled(&mut direction, correction, &pair.step);
        }
        direction
    }
}
