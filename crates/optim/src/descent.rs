//! The L-BFGS and Newton drivers, which share one loop.

use serde::{Deserialize, Serialize};
use wellfit_core::{Context, Error, Result, StopReason, check};
use wellfit_core_linalg::Real;

use crate::history::History;
use crate::line_search::{Point, search};
use crate::objective::Plain;
use crate::{Curvature, Objective, Update};

/// When a driver stops.
///
/// It has converged once the value is estimated to lie within `tol · |value| + abs_tol` of the
/// minimum. The estimate is half the squared Newton decrement, which no change of units affects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopping {
    /// The relative tolerance; `1e-10` by default.
    pub tol: f64,
    /// The absolute tolerance, for minima near 0; `1e-20` by default.
    pub abs_tol: f64,
    /// The most steps; 1,000 by default.
    pub max_iter: usize,
}

impl Default for Stopping {
    fn default() -> Self {
        Self { tol: 1e-10, abs_tol: 1e-20, max_iter: 1000 }
    }
}

/// Where a driver ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Minimum {
    /// The best point found.
    pub x: Vec<f64>,
    /// The last value computed.
    pub value: f64,
    /// The steps taken.
    pub iterations: usize,
    /// Why it stopped.
    pub stop: StopReason,
}

impl Minimum {
    /// The minimum, or [`Error::NotConverged`] for `solver` if it missed its tolerance.
    pub fn converged(self, solver: &'static str) -> Result<Self> {
        let reason = match self.stop {
            StopReason::Converged => return Ok(self),
            StopReason::BudgetSpent => "raise `max_iter` or `tol`, or strengthen the penalty",
            _ => "rounding hides any further progress; raise `tol`, or strengthen the penalty",
        };
        Err(Error::NotConverged { solver, iterations: self.iterations, reason: reason.into() })
    }
}

/// Limited-memory BFGS with a Wolfe line search (Nocedal and Wright, chapter 7).
///
/// It needs only gradients, and `O(memory · variables)` time and space for a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lbfgs {
    /// The steps remembered, at least 1; 20 by default.
    pub memory: usize,
    /// When to stop.
    pub stopping: Stopping,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { memory: 20, stopping: Stopping::default() }
    }
}

impl Lbfgs {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Minimises `objective` from `start`.
    pub fn minimize(
        &self,
        objective: &mut dyn Objective,
        start: Vec<f64>,
        context: Context<'_>,
    ) -> Result<Minimum> {
        self.minimize_preconditioned(&mut Plain(objective), start, context)
    }

    /// Minimises `objective` from `start`, building on what it knows of its own Hessian.
    pub fn minimize_preconditioned(
        &self,
        objective: &mut dyn Curvature,
        start: Vec<f64>,
        context: Context<'_>,
    ) -> Result<Minimum> {
        check::at_least("memory", self.memory, 1)?;
        descend("L-BFGS", self.memory, self.stopping, objective, start, context)
    }
}

/// Newton's method with a Wolfe line search, for functions whose Hessian is cheap to factor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Newton {
    /// When to stop.
    pub stopping: Stopping,
}

impl Newton {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Minimises `objective` from `start`.
    pub fn minimize(
        &self,
        objective: &mut dyn Curvature,
        start: Vec<f64>,
        context: Context<'_>,
    ) -> Result<Minimum> {
        descend("Newton", 0, self.stopping, objective, start, context)
    }
}

/// The steps to go, if the excess over the tolerance keeps falling as it has of late.
fn forecast(excesses: &[f64]) -> f64 {
    let recent = &excesses[excesses.len().saturating_sub(4)..];
    match recent {
        [first, .., last] if last < first => last * (recent.len() - 1) as f64 / (first - last),
        _ => f64::INFINITY,
    }
}

fn descend(
    stage: &str,
    memory: usize,
    Stopping { tol, abs_tol, max_iter }: Stopping,
    objective: &mut dyn Curvature,
    start: Vec<f64>,
    context: Context<'_>,
) -> Result<Minimum> {
    check::non_negative("tol", tol)?;
    check::non_negative("abs_tol", abs_tol)?;
    check::at_least("max_iter", max_iter, 1)?;
    let mut point = Point::at(start, objective)?;
    if point.value.is_nan() {
        return Err(Error::data("the objective or its gradient is not finite at the start"));
    }
    let (mut history, mut excesses, mut iterations) = (History::new(memory), Vec::new(), 0);
    let stop = loop {
        context.report(stage, iterations, max_iter, Some(point.value))?;
        let steps_left = if memory == 0 { f64::INFINITY } else { forecast(&excesses) };
        let update = objective.update(&point.x, steps_left)?;
        if update == Update::Exact {
            history.clear();
        }
        let direction = history.direction(&point.gradient, objective, update != Update::Exact);
        let gap = -0.5 * f64::dot(&point.gradient, &direction);
        let excess = gap / (tol * point.value.abs() + abs_tol);
        // An approximate Hessian can miss a flat direction, so it has to say so twice.
        let confirmed = |most: f64| excesses.last().is_some_and(|last: &f64| last.exp() <= most);
        let converged = match update {
            Update::Exact => excess <= 1.0,
            Update::Close => excess <= 1.0 && confirmed(30.0),
            Update::Rough => excess <= 0.01 && confirmed(0.1),
        };
        if gap == 0.0 || (gap > 0.0 && converged) {
            if update == Update::Exact {
                // This close, a whole Newton step doubles the correct digits for nothing.
                f64::add_scaled(&mut point.x, 1.0, &direction);
            }
            break StopReason::Converged;
        } else if iterations == max_iter {
            break StopReason::BudgetSpent;
        }
        let blind = update == Update::Rough && history.is_empty();
        let length = if blind { (point.value.abs().max(1e-8) / gap).min(1.0) } else { 1.0 };
        let found = if gap > 0.0 { search(objective, &point, &direction, length)? } else { None };
        let Some(next) = found else {
            if (0.0..=1.0).contains(&excess) {
                break StopReason::Converged;
            } else if history.is_empty() {
                break StopReason::Stalled;
            }
            history.clear();
            continue;
        };
        let difference = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a - b).collect();
        history.push(difference(&next.x, &point.x), difference(&next.gradient, &point.gradient));
        excesses.push(excess.ln());
        (point, iterations) = (next, iterations + 1);
    };
    Ok(Minimum { x: point.x, value: point.value, iterations, stop })
}
