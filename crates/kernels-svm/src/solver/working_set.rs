//! Choosing the variables of a round, and those that can be set aside.

use wellfit_core::Result;

use super::{Gram, Problem, State, overflow};
use crate::kernel::Number;

/// The most rows that one round adds to the cache.
const MISSES: usize = 96;

pub(super) struct WorkingSet {
    /// The gain of raising, and the cost of lowering, each active variable.
    rates: Vec<(f64, f64)>,
    best_gain: f64,
    least_cost: f64,
    /// The last round's variables, the newest first.
    vars: Vec<u32>,
    chosen: Vec<bool>,
}

impl WorkingSet {
    pub(super) fn new(n: usize) -> Self {
        Self {
            rates: Vec::new(),
            best_gain: 0.0,
            least_cost: 0.0,
            vars: Vec::new(),
            chosen: vec![false; n],
        }
    }

    /// By how much the best gain exceeds the least cost.
    pub(super) fn survey(
        &mut self,
        problem: &Problem,
        state: &State,
        active: &[u32],
    ) -> Result<f64> {
        let (mut gain, mut cost, mut finite) = (f64::NEG_INFINITY, f64::INFINITY, true);
        self.rates.resize(active.len(), (0.0, 0.0));
        for (rates, &var) in self.rates.iter_mut().zip(active) {
            let (residual, beta) = (state.residual[var as usize], state.beta[var as usize]);
            let (up, down) = problem.offsets(var as usize, beta);
            *rates = (residual + up, residual + down);
            gain = if rates.0 > gain { rates.0 } else { gain };
            cost = if rates.1 < cost { rates.1 } else { cost };
            finite &= residual.is_finite();
        }
        (self.best_gain, self.least_cost) = (gain, cost);
        if finite { Ok(gain - cost) } else { Err(overflow()) }
    }

    /// The variables to keep and those to set aside, if enough are in no violating pair.
    pub(super) fn shrink<T: Number>(&mut self, gram: &Gram<'_, T>) -> Option<(Vec<u32>, Vec<u32>)> {
        let (gain, cost, active) = (self.best_gain, self.least_cost, gram.active());
        let settled = |rates: &(f64, f64)| (rates.0 < cost) & (rates.1 > gain);
        if !gram.gains_by_shrinking()
            || 4 * self.rates.iter().filter(|r| settled(r)).count() < active.len()
        {
            return None;
        }
        let (mut kept, mut aside) = (Vec::new(), Vec::new());
        for (&var, rates) in active.iter().zip(&self.rates) {
            if settled(rates) { &mut aside } else { &mut kept }.push(var);
        }
        self.rates.retain(|rates| !settled(rates));
        Some((kept, aside))
    }

    /// The places of the `count` variables with the largest positive `excess`, largest first.
    fn worst(&self, count: usize, excess: impl Fn(&(f64, f64)) -> f64) -> Vec<u64> {
        let (mut keys, mut len) = (vec![0; self.rates.len()], 0);
        let scale = (self.best_gain - self.least_cost).recip();
        for (place, rates) in self.rates.iter().enumerate() {
            let excess = (excess(rates) * scale) as f32;
            keys[len] = u64::from(!excess.to_bits()) << 32 | place as u64;
            len += usize::from(excess > 0.0);
        }
        keys.truncate(len);
        if len > count {
            keys.select_nth_unstable(count);
            keys.truncate(count);
        }
        keys.sort_unstable();
        keys
    }

    /// The worst offenders, and then the free variables of the last round. Without those, rounds
    /// would undo each other's work.
    pub(super) fn choose<T: Number>(
        &mut self,
        problem: &Problem,
        state: &State,
        gram: &Gram<'_, T>,
    ) -> &[u32] {
        let (active, size) = (gram.active(), gram.set_size());
        let old = std::mem::take(&mut self.vars);
        if active.len() <= size {
            self.vars = active.to_vec();
            return &self.vars;
        }
        let rising = self.worst(size / 2, |rates| rates.0 - self.least_cost);
        let falling = self.worst(size / 2, |rates| self.best_gain - rates.1);
        let mut offenders = (0..size / 2)
            .flat_map(|rank| [rising.get(rank), falling.get(rank)])
            .flatten()
            .map(|&key| active[key as u32 as usize]);
        let mut add = |var: u32| {
            if self.vars.len() < size && !std::mem::replace(&mut self.chosen[var as usize], true) {
                self.vars.push(var);
            }
        };
        // A row that the cache lacks is costly, and many of the offenders will never move.
        let mut misses = 0;
        let mut affordable = |var: &u32| {
            misses += usize::from(gram.lacks(*var));
            misses <= MISSES
        };
        offenders.by_ref().take(size / 2).take_while(&mut affordable).for_each(&mut add);
        let free = |&var: &u32| {
            gram.is_active(var) && problem.is_free(var as usize, state.beta[var as usize])
        };
        old.into_iter().filter(free).for_each(&mut add);
        offenders.filter(|&var| !gram.lacks(var)).for_each(&mut add);
        self.vars.iter().for_each(|&var| self.chosen[var as usize] = false);
        &self.vars
    }
}
