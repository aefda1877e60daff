//! The one solver under every support vector machine.
//!
//! It minimises `½ βᵀKβ − yᵀβ + ε ‖β‖₁` with each `βᵢ` between its bounds and `Σβ` fixed. With the
//! residual `r = y − Kβ`, raising `βᵢ` gains `rᵢ ∓ ε` and lowering it costs `rᵢ ± ε`; at the optimum
//! no gain is above any cost. Each round solves a working set of the worst offenders by pairs, then
//! updates every active residual at once (Joachims, 1999; Fan, Chen and Lin, 2005).

mod gram;
mod pairs;
mod working_set;

use serde::{Deserialize, Serialize};
use wellfit_core::{Context, Error, Result, StopReason, check};

use crate::kernel::{Number, overflow};
pub(crate) use gram::Gram;
use pairs::Pairs;
use working_set::WorkingSet;

/// How the solver ended on one dual problem.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    /// The dual objective, as a maximum: libsvm prints its negative.
    pub objective: f64,
    /// The pairs of coefficients that it updated.
    pub iterations: usize,
    /// Why it stopped.
    pub stop: StopReason,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) tol: f64,
    pub(crate) max_iter: Option<usize>,
    pub(crate) fixed: bool,
    pub(crate) cache_bytes: usize,
}

impl Budget {
    pub(crate) fn check(&self) -> Result<()> {
        check::positive("tol", self.tol)?;
        check::at_least("max_iter", self.max_iter.unwrap_or(1), 1)
    }

    /// Whether errors of `f32` in the kernel, times coefficients up to `c` times each row's weight,
    /// stay below the tolerance. They add up as a random walk does.
    pub(crate) fn allows_single(&self, c: f64, weights: Option<&[f64]>, rows: usize) -> bool {
        let squares = weights.map_or(rows as f64, |all| all.iter().map(|w| w * w).sum());
        (1.0 + c * squares.sqrt()) * f64::from(f32::EPSILON) < 0.5 * self.tol
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) targets: Vec<f64>,
    /// The least and the greatest value of each coefficient, on either side of 0.
    pub(crate) bounds: Vec<(f64, f64)>,
    pub(crate) epsilon: f64,
}

impl Problem {
    /// What to add to a residual for the gain of raising `beta`, and for the cost of lowering it.
    #[inline(always)]
    fn offsets(&self, var: usize, beta: f64) -> (f64, f64) {
        let ((low, high), epsilon) = (self.bounds[var], self.epsilon);
        let up = if beta >= 0.0 { -epsilon } else { epsilon };
        let down = if beta <= 0.0 { epsilon } else { -epsilon };
        (
            if beta < high { up } else { f64::NEG_INFINITY },
            if beta > low { down } else { f64::INFINITY },
        )
    }

    #[inline(always)]
    fn is_free(&self, var: usize, beta: f64) -> bool {
        let (up, down) = self.offsets(var, beta);
        up == down
    }

    pub(crate) fn at_zero(&self) -> State {
        State { beta: vec![0.0; self.targets.len()], residual: self.targets.clone() }
    }

    fn objective(&self, state: &State) -> f64 {
        let terms = state.beta.iter().zip(&state.residual).zip(&self.targets);
        terms.map(|((beta, r), y)| 0.5 * beta * (y + r) - self.epsilon * beta.abs()).sum()
    }

    /// The better start, given a solution for bounds that were narrower by `factor`: that solution,
    /// or the same stretched to the new bounds.
    pub(crate) fn widened(&self, state: &State, factor: f64) -> State {
        let stretch = |(beta, &(low, high)): (&f64, &(f64, f64))| match beta * factor {
            beta if beta >= high * (1.0 - 1e-12) => high,
            beta if beta <= low * (1.0 - 1e-12) => low,
            beta => beta,
        };
        let stretched = State {
            beta: state.beta.iter().zip(&self.bounds).map(stretch).collect(),
            residual: state
                .residual
                .iter()
                .zip(&self.targets)
                .map(|(r, y)| y - factor * (y - r))
                .collect(),
        };
        let better = factor.is_finite() && self.objective(&stretched) > self.objective(state);
        if better { stretched } else { state.clone() }
    }

    /// The intercept that the free coefficients agree on, or else the middle of its range.
    fn intercept(&self, state: &State) -> f64 {
        let (mut gain, mut cost, mut sum, mut free) = (f64::NEG_INFINITY, f64::INFINITY, 0.0, 0.0);
        for (var, (&beta, r)) in state.beta.iter().zip(&state.residual).enumerate() {
            let (up, down) = self.offsets(var, beta);
            // A coefficient within rounding of a bound is not evidence.
            let (low, high) = self.bounds[var];
            let margin = 1e-9 * beta.abs();
            let (can_rise, can_fall) = (beta + margin < high, beta - margin > low);
            gain = if can_rise { gain.max(r + up) } else { gain };
            cost = if can_fall { cost.min(r + down) } else { cost };
            if up == down && can_rise && can_fall {
                (sum, free) = (sum + beta.abs() * (r + up), free + beta.abs());
            }
        }
        let largest = state.beta.iter().fold(0.0, |most, beta| beta.abs().max(most));
        match (gain.is_finite(), cost.is_finite()) {
            _ if free > 1e-9 * largest => sum / free,
            (true, true) => (gain + cost) / 2.0,
            (true, false) => gain,
            _ => cost,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub(crate) beta: Vec<f64>,
    pub(crate) residual: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Solution {
    pub(crate) state: State,
    pub(crate) intercept: f64,
    pub(crate) convergence: Convergence,
}

/// Variables that were set aside together, and the coefficients of the others at that time.
struct Shelf {
    vars: Vec<u32>,
    others: Vec<(u32, f64)>,
}

/// Brings the residuals of all shelved variables up to date, and makes them active again.
fn unshelve<T: Number>(gram: &mut Gram<'_, T>, shelves: &mut Vec<Shelf>, state: &mut State) {
    for Shelf { vars, others } in shelves.drain(..) {
        let moves = others.iter().map(|&(var, then)| (var, state.beta[var as usize] - then));
        gram.update_some(
            &moves.filter(|step| step.1 != 0.0).collect::<Vec<_>>(),
            &vars,
            &mut state.residual,
        );
    }
    gram.activate_all();
}

pub(crate) fn solve<T: Number>(
    gram: &mut Gram<'_, T>,
    problem: &Problem,
    mut state: State,
    budget: Budget,
    context: Context<'_>,
) -> Result<Solution> {
    let n = problem.targets.len();
    let max_iter = budget.max_iter.unwrap_or(10_000_000.max(2000 * n));
    let (mut set, mut pairs, mut shelves) = (WorkingSet::new(n), Pairs::default(), Vec::new());
    let (mut iterations, mut rechecked) = (0, false);
    gram.activate_all();
    let stop = loop {
        context.report("support vector machine", iterations, max_iter, None)?;
        let gap = set.survey(problem, &state, gram.active())?;
        // One early look at the shelves finds most mistakes while they are cheap to mend.
        if !shelves.is_empty() && gap < budget.tol * if rechecked { 1.0 } else { 10.0 } {
            unshelve(gram, &mut shelves, &mut state);
            rechecked = true;
            continue;
        }
        if gap < budget.tol {
            break StopReason::Converged;
        } else if iterations >= max_iter {
            break StopReason::BudgetSpent;
        }
        if let Some((kept, vars)) = set.shrink(gram) {
            let others = kept.iter().map(|&var| (var, state.beta[var as usize])).collect();
            shelves.push(Shelf { vars, others });
            gram.restrict(kept);
        }
        let vars = set.choose(problem, &state, gram);
        let enough = (0.1 * gap).max(0.9 * budget.tol);
        let (moves, steps) =
            pairs.solve(gram, problem, &mut state, vars, gap, enough, max_iter - iterations)?;
        if moves.is_empty() {
            break StopReason::Stalled;
        }
        iterations += steps;
        gram.update(&moves, &mut state.residual);
    };
    if stop != StopReason::Converged && !budget.fixed {
        let hard = problem.bounds.iter().any(|(low, high)| (high - low).is_infinite());
        let reason = match stop {
            _ if hard => {
                "a hard margin needs classes that the kernel separates; give `c` a finite value"
            }
            StopReason::Stalled => {
                "rounding hides any further gain; standardise the columns, or raise `tol`"
            }
            _ => "standardise the columns, lower `c`, or raise `max_iter` or `tol`",
        };
        return Err(Error::NotConverged {
            solver: "the SVM solver",
            iterations,
            reason: reason.into(),
        });
    }
    unshelve(gram, &mut shelves, &mut state);
    let convergence = Convergence { objective: problem.objective(&state), iterations, stop };
    Ok(Solution { intercept: problem.intercept(&state), state, convergence })
}

/// Solves the problem for each of the rising `cs`, each time starting from the last solution.
pub(crate) fn solve_path<T: Number, R>(
    gram: &mut Gram<'_, T>,
    cs: &[f64],
    problem: impl Fn(f64) -> Problem,
    budget: Budget,
    context: Context<'_>,
    mut finish: impl FnMut(&mut Gram<'_, T>, &Problem, &Solution) -> Result<R>,
) -> Vec<Result<R>> {
    let mut last: Option<(f64, State)> = None;
    let step = |&c: &f64| {
        let problem = problem(c);
        let start = last.take().map_or_else(
            || problem.at_zero(),
            |(before, state)| problem.widened(&state, c / before),
        );
        let solution = solve(gram, &problem, start, budget, context)?;
        let finished = finish(gram, &problem, &solution);
        last = Some((c, solution.state));
        finished
    };
    cs.iter().map(step).collect()
}
