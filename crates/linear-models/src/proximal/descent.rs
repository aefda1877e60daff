//! Coordinate descent on working sets, with extrapolation (Bertrand and Massias, 2021) and exact
//! solves once those would cost no more than the sweeps so far.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Context, Result};
use wellfit_core_linalg::{Cholesky, Real, parallel};
use wellfit_optim::Penalty;

/// The sweeps that one extrapolation combines.
const WINDOW: usize = 5;

/// A positive semidefinite matrix `H`, seen through a state that stands for `H` times a step.
pub(super) trait Hessian: Sync {
    type State: Clone + Sync;

    /// The state of no step.
    fn zero(&self) -> Self::State;

    fn diagonal(&self) -> &[f64];

    /// Lengthens the step in coordinate `j`.
    fn add(&self, j: usize, delta: f64, state: &mut Self::State);

    /// Entry `j` of `H` times the step.
    fn dot(&self, j: usize, state: &Self::State) -> f64;

    /// The simple operations of one `add`, and of one `dot`.
    fn work(&self) -> (usize, usize);

    /// The relative rounding of the entries.
    fn precision(&self) -> f64 {
        f64::EPSILON
    }
}

/// Minimise `gradient·d + dᵀHd / 2 + penalty(x + d)` over the step `d`.
pub(crate) struct Quadratic<'a> {
    pub(crate) gradient: &'a [f64],
    pub(crate) penalty: Penalty,
    /// Every coordinate whose number is a multiple of this, counting from 1, is an intercept.
    pub(crate) period: usize,
    /// Given a point and the slopes there, less the penalty's: how many times too far from the
    /// minimum it is.
    pub(crate) excess: &'a (dyn Fn(&[f64], &[f64]) -> f64 + Sync),
    pub(crate) context: Context<'a>,
}

/// The penalty on coordinate `j`.
pub(super) fn penalty_at(penalty: Penalty, period: usize, j: usize) -> Penalty {
    if period != usize::MAX && (j + 1).is_multiple_of(period) {
        Penalty::default()
    } else {
        penalty
    }
}

/// The best move of one coordinate alone, and a bound on what it gains.
#[inline]
pub(super) fn best_move(
    x: f64,
    slope: f64,
    curvature: f64,
    Penalty { l1, l2 }: Penalty,
) -> (f64, f64) {
    let (pull, bend) = (curvature * x - slope, curvature + l2);
    let best = if bend > 0.0 { (pull - pull.clamp(-l1, l1)) / bend } else { 0.0 };
    (best, 0.5 * bend * (best - x) * (best - x))
}

struct Walk<'a, H: Hessian> {
    problem: &'a Quadratic<'a>,
    hessian: &'a H,
    x: &'a mut [f64],
    state: H::State,
}

impl Quadratic<'_> {
    /// Moves `x` until it is close enough, nothing more is gained, or `sweeps` are used up.
    pub(super) fn descend<H: Hessian>(
        &self,
        hessian: &H,
        x: &mut [f64],
        sweeps: &mut usize,
    ) -> Result<()> {
        let mut walk = Walk { problem: self, hessian, x, state: hessian.zero() };
        let (mut slopes, mut spent) = (self.gradient.to_vec(), 0.0);
        let (most, mut least_gain, mut idle) = (*sweeps, f64::INFINITY, 0);
        loop {
            let excess = (self.excess)(walk.x, &slopes);
            let gain = |j: usize| walk.best_move(j, slopes[j]).1;
            let mut working: Vec<usize> = (0..slopes.len()).filter(|&j| walk.x[j] != 0.0).collect();
            let outside = (0..slopes.len()).filter(|&j| walk.x[j] == 0.0).map(|j| (gain(j), j));
            let mut entrants: Vec<(f64, usize)> =
                outside.filter(|entrant| entrant.0 > 0.0).collect();
            let room = working.len().max(100);
            let crowded = entrants.len() > room;
            if crowded {
                entrants
                    .select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
                entrants.truncate(room);
            }
            let settled = 50 * entrants.len() <= working.len();
            working.extend(entrants.iter().map(|entrant| entrant.1));
            working.sort_unstable();
            let total: f64 = working.iter().map(|&j| gain(j)).sum();
            (least_gain, idle) =
                if total < least_gain { (total, 0) } else { (least_gain, idle + 1) };
            if excess <= 1.0 || total == 0.0 || !total.is_finite() || idle > 8 || *sweeps == 0 {
                return Ok(());
            }
            self.context.report("coordinate descent", most - *sweeps, most, None)?;
            // While columns still come and go, precision on the present ones is wasted.
            let share = match (crowded, settled) {
                (true, _) => 0.01,
                (_, false) => 1e-3,
                (_, true) => (0.1 / (excess * excess)).clamp(1e-5, 0.01),
            };
            walk.settle(&working, share * total, sweeps, &mut spent);
            slopes = parallel::map(slopes.len(), hessian.work().1, |j| walk.slope(j));
        }
    }
}

impl<H: Hessian> Walk<'_, H> {
    fn penalty(&self, j: usize) -> Penalty {
        penalty_at(self.problem.penalty, self.problem.period, j)
    }

    #[inline]
    fn slope(&self, j: usize) -> f64 {
        slope(self.problem.gradient, self.hessian, &self.state, j)
    }

    fn best_move(&self, j: usize, slope: f64) -> (f64, f64) {
        best_move(self.x[j], slope, self.hessian.diagonal()[j], self.penalty(j))
    }

    fn set(&mut self, j: usize, value: f64) {
        if value != self.x[j] {
            self.hessian.add(j, value - self.x[j], &mut self.state);
            self.x[j] = value;
        }
    }

    /// Sweeps the working set until a sweep gains no more than `goal`.
    fn settle(&mut self, working: &[usize], goal: f64, sweeps: &mut usize, spent: &mut f64) {
        let (add, dot) = self.hessian.work();
        let (mut trail, mut working): (Vec<Vec<f64>>, _) = (Vec::new(), working.to_vec());
        for _ in 0..200.min(*sweeps) {
            *sweeps -= 1;
            let mut gained = 0.0;
            for &j in &working {
                let (value, gain) = self.best_move(j, self.slope(j));
                self.set(j, value);
                gained += gain;
            }
            if gained <= goal {
                return;
            }
            if trail.is_empty() {
                // The next check of all coordinates brings back any that leave too early.
                working.retain(|&j| self.x[j] != 0.0);
            }
            trail.push(working.iter().map(|&j| self.x[j]).collect());
            let m = working.len() as f64;
            *spent += m * (add + dot + 100) as f64;
            if m <= 2000.0 && *spent >= m * m * (dot as f64 + 0.1 * m + 20.0) {
                self.solve_exactly(&working);
                (trail, *spent) = (Vec::new(), 0.0);
            } else if trail.len() > WINDOW
                && let Some(point) = extrapolate(&std::mem::take(&mut trail))
            {
                self.try_point(&working, &point);
            }
        }
    }

    /// Moves the given coordinates to `point`, if that is lower.
    fn try_point(&mut self, coordinates: &[usize], point: &[f64]) {
        let mut state = self.state.clone();
        let moved = || coordinates.iter().zip(point).filter(|&(&j, &to)| to != self.x[j]);
        let mut change = 0.0;
        for (&j, &to) in moved() {
            let (from, Penalty { l1, l2 }) = (self.x[j], self.penalty(j));
            // The slope at the middle of a move gives its exact effect on a quadratic.
            let middle = slope(self.problem.gradient, self.hessian, &state, j)
                + 0.5 * (self.hessian.diagonal()[j] * (to - from) + l2 * (to + from));
            change += middle * (to - from) + l1 * (to.abs() - from.abs());
            self.hessian.add(j, to - from, &mut state);
        }
        if change < 0.0 {
            self.state = state;
            coordinates.iter().zip(point).for_each(|(&j, &to)| self.x[j] = to);
        }
    }

    /// Heads for the minimum under the present signs, dropping each coordinate that reaches 0.
    fn solve_exactly(&mut self, working: &[usize]) {
        let support: Vec<usize> = working.iter().copied().filter(|&j| self.x[j] != 0.0).collect();
        let (m, hessian) = (support.len(), self.hessian);
        let mut block = DMatrix::zeros(m, m);
        for (k, &j) in support.iter().enumerate() {
            let mut unit = hessian.zero();
            hessian.add(j, 1.0, &mut unit);
            (k..m).for_each(|i| block[(i, k)] = hessian.dot(support[i], &unit));
            block[(k, k)] = hessian.diagonal()[j] + self.penalty(j).l2;
        }
        block.fill_upper_triangle_with_lower_triangle();
        let mut point: Vec<f64> = support.iter().map(|&j| self.x[j]).collect();
        let pull = |&j: &usize| {
            let Penalty { l1, l2 } = self.penalty(j);
            -(self.slope(j) + l2 * self.x[j] + l1.copysign(self.x[j]))
        };
        let mut pulls: Vec<f64> = support.iter().map(pull).collect();
        let mut free: Vec<usize> = (0..m).collect();
        for _ in 0..16 {
            let part = DMatrix::from_fn(free.len(), free.len(), |a, b| block[(free[a], free[b])]);
            // With dependent columns the step runs along their null space, to the nearest 0.
            let jitter = part.diagonal() * (1e3 * hessian.precision());
            let Some(cholesky) = Cholesky::<f64>::new(&part, jitter.as_slice()) else { break };
            let mut step: Vec<f64> = free.iter().map(|&k| pulls[k]).collect();
            cholesky.solve(&mut step);
            let reach = |(at, &k): (usize, &usize)| {
                let crosses =
                    self.penalty(support[k]).l1 > 0.0 && point[k] * (point[k] + step[at]) <= 0.0;
                crosses.then(|| (-point[k] / step[at], at))
            };
            let first =
                free.iter().enumerate().filter_map(reach).min_by(|a, b| a.0.total_cmp(&b.0));
            let length = first.map_or(1.0, |first| first.0);
            for (&k, step) in free.iter().zip(&step) {
                point[k] += length * step;
                pulls[k] *= 1.0 - length;
            }
            let Some((_, at)) = first else { break };
            point[free.remove(at)] = 0.0;
        }
        self.try_point(&support, &point);
    }
}

#[inline]
fn slope<H: Hessian>(gradient: &[f64], hessian: &H, state: &H::State, j: usize) -> f64 {
    gradient[j] + hessian.dot(j, state)
}

/// Anderson's combination of some iterates: the one whose steps cancel best.
fn extrapolate(trail: &[Vec<f64>]) -> Option<Vec<f64>> {
    let difference = |pair: &[Vec<f64>]| pair[1].iter().zip(&pair[0]).map(|(a, b)| a - b).collect();
    let steps: Vec<Vec<f64>> = trail.windows(2).map(difference).collect();
    let products = DMatrix::from_fn(WINDOW, WINDOW, |a, b| f64::dot(&steps[a], &steps[b]));
    let mut shares = [1.0; WINDOW];
    Cholesky::<f64>::new(&products, (products.diagonal() * 1e-10).as_slice())?.solve(&mut shares);
    let (total, mut point) = (shares.iter().sum::<f64>(), vec![0.0; steps[0].len()]);
    shares
        .iter()
        .zip(&trail[1..])
        .for_each(|(share, x)| f64::add_scaled(&mut point, share / total, x));
    // Crossing a kink would undo the gain.
    point
        .iter_mut()
        .zip(&trail[WINDOW])
        .filter(|(to, from)| **to * **from <= 0.0)
        .for_each(|(to, _)| *to = 0.0);
    Some(point)
}
