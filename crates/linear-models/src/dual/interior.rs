//! A primal-dual interior-point method (Mehrotra, 1992) for losses made of two straight pieces.
//!
//! Each step is one weighted ridge problem, and their number hardly depends on the data.

use wellfit_core::{Result, StopReason, check};
use wellfit_core_linalg::{Accuracy, Gram, LeastSquares, MatrixProblem, Real, parallel::sum_by};
use wellfit_optim::{AbsoluteLoss, Loss, Minimum, Stopping};

use super::{Dual, Solved};
use crate::smooth::factor_with_jitter;

/// A row's dual as its distances from its two bounds, and its error as two positive parts. The
/// distance from the lower bound and the negative part cannot both stay above 0, nor the others.
#[derive(Clone, Copy, Default)]
struct Point {
    from_low: f64,
    from_high: f64,
    negative: f64,
    positive: f64,
}

impl Point {
    fn gap(&self) -> f64 {
        self.from_low * self.negative + self.from_high * self.positive
    }

    /// How much the dual gives way to a change of the score.
    fn give(&self) -> f64 {
        (self.negative / self.from_low + self.positive / self.from_high).recip()
    }

    fn moved(&self, length: f64, step: &Self) -> Self {
        Self {
            from_low: self.from_low + length * step.from_low,
            from_high: self.from_high + length * step.from_high,
            negative: self.negative + length * step.negative,
            positive: self.positive + length * step.positive,
        }
    }

    /// One over the longest `step` that keeps all four above 0.
    fn crowding(&self, step: &Self) -> f64 {
        let duals = (-step.from_low / self.from_low).max(-step.from_high / self.from_high);
        duals.max(-step.negative / self.negative).max(-step.positive / self.positive)
    }

    /// Where the two parts would go if the dual stayed, aiming at products of `centre`, with the
    /// second-order terms of an earlier step `guess`.
    fn aims(&self, centre: f64, guess: &Self) -> (f64, f64) {
        (
            (centre - guess.from_low * guess.negative) / self.from_low,
            (centre - guess.from_high * guess.positive) / self.from_high,
        )
    }
}

impl Dual<'_> {
    /// A function from each row's `v` to the step `d` with `(XᵀWX + penalty) d = Xᵀv − penalty·β`.
    fn stepper<'s>(
        &'s self,
        weights: &'s [f64],
        x: &'s [f64],
        scores: &'s [f64],
    ) -> Result<Box<dyn Fn(&[f64]) -> Result<Vec<f64>> + 's>> {
        let (sample, p) = (self.sample, self.sample.x.n_cols());
        if !self.design.affords_gram() {
            return Ok(Box::new(move |v| {
                let target = |row: usize| {
                    if weights[row] > 0.0 { scores[row] + v[row] / weights[row] } else { 0.0 }
                };
                let y: Vec<f64> = (0..v.len()).map(target).collect();
                let problem = MatrixProblem {
                    y: &y,
                    weights: Some(weights),
                    ..sample.problem(self.intercept)
                };
                let mut step = LeastSquares::new(problem)?
                    .solve(self.penalty, Accuracy::Coefficients)?
                    .parameters;
                step[p] += f64::dot(&step[..p], self.design.shift());
                f64::add_scaled(&mut step, -1.0, x);
                Ok(step)
            }));
        }
        let mut matrix = Gram::new::<f64>(&[self.design], Some(weights)).lower;
        if !self.intercept {
            matrix.row_mut(p).fill(0.0);
        }
        let cholesky = factor_with_jitter(&matrix, p + 1, self.penalty)
            .ok_or_else(|| sample.schema.blame(sample.x, false))?;
        Ok(Box::new(move |v| {
            let mut step = self.design.combine(v);
            f64::add_scaled(&mut step[..p], -self.penalty, &x[..p]);
            step[p] *= f64::from(self.intercept);
            cholesky.solve(&mut step);
            Ok(step)
        }))
    }

    pub(super) fn interior_point(
        &self,
        Stopping { tol, abs_tol, max_iter }: Stopping,
    ) -> Result<Solved> {
        check::non_negative("tol", tol)?;
        check::at_least("max_iter", max_iter, 1)?;
        let (n, weights, total) =
            (self.targets.len(), self.sample.all_weights(), self.sample.total_weight());
        let size = Some(sum_by(n, |row| weights[row] * self.targets[row].abs()) / total);
        let size = size.filter(|&size| size > 0.0).unwrap_or(1.0);
        // A few wild targets can make up nearly all of the objective, and must not loosen the fit.
        let sizes: Vec<f64> = self.targets.iter().map(|target| target.abs()).collect();
        let median = AbsoluteLoss.baseline(&sizes, self.sample.weights)[0];
        let ordinary = total * if median > 0.0 { size.min(10.0 * median) } else { size };
        let start = |&target: &f64| {
            // Starting near a dual of 0 nearly meets the constraints, whatever the quantile.
            let from_low = (-self.loss.bounds(target).0).clamp(0.1, 0.9);
            Point {
                from_low,
                from_high: 1.0 - from_low,
                negative: size + (-target).max(0.0),
                positive: size + target.max(0.0),
            }
        };
        let mut points: Vec<Point> = self.targets.iter().map(start).collect();
        let (mut x, mut scores) = (vec![0.0; self.sample.x.n_cols() + 1], vec![0.0; n]);
        let dual =
            |row: usize, point: &Point| self.loss.bounds(self.targets[row]).0 + point.from_low;
        // The share of the first violation of the linear conditions that the steps have left.
        let (mut violation, mut iterations) = (1.0, 0);
        let (value, stop) = loop {
            let (value, gap) = (
                self.value(&x, &mut scores.clone()),
                sum_by(n, |row| weights[row] * points[row].gap()),
            );
            self.sample.context.report("interior point", iterations, max_iter, Some(value))?;
            if gap <= tol * value.min(ordinary) + abs_tol + 1e-13 * ordinary
                && violation <= tol.max(1e-10)
            {
                break (value, StopReason::Converged);
            } else if iterations == max_iter {
                break (value, StopReason::BudgetSpent);
            } else if iterations == 500 || !gap.is_finite() {
                break (value, StopReason::Stalled);
            }
            let gives: Vec<f64> = points.iter().map(Point::give).collect();
            let weighted: Vec<f64> =
                gives.iter().zip(&weights).map(|(give, weight)| give * weight).collect();
            let solve = self.stepper(&weighted, &x, &scores)?;
            let newton = |centre: f64, steps: &mut [Point]| -> Result<(Vec<f64>, Vec<f64>, f64)> {
                let miss = |row: usize, guess: &Point| {
                    let (negative, positive) = points[row].aims(centre, guess);
                    self.targets[row] - scores[row] + negative - positive
                };
                let v = |row: usize| {
                    weights[row] * dual(row, &points[row]) + weighted[row] * miss(row, &steps[row])
                };
                let step = solve(&(0..n).map(v).collect::<Vec<_>>())?;
                let (moves, mut crowding) = (self.design.scores::<f64>(&step), 0.0_f64);
                for (row, (step, point)) in steps.iter_mut().zip(&points).enumerate() {
                    let (rise, (negative, positive)) =
                        (gives[row] * (miss(row, step) - moves[row]), point.aims(centre, step));
                    *step = if weights[row] == 0.0 {
                        Point::default()
                    } else {
                        Point {
                            from_low: rise,
                            from_high: -rise,
                            negative: negative - point.negative * (1.0 + rise / point.from_low),
                            positive: positive - point.positive * (1.0 - rise / point.from_high),
                        }
                    };
                    crowding = crowding.max(point.crowding(step));
                }
                Ok((step, moves, crowding))
            };
            let mut steps = vec![Point::default(); n];
            let length = newton(0.0, &mut steps)?.2.max(1.0).recip();
            let reached =
                sum_by(n, |row| weights[row] * points[row].moved(length, &steps[row]).gap());
            let (step, moves, crowding) =
                newton((reached / gap).powi(3).min(1.0) * gap / (2.0 * total), &mut steps)?;
            drop(solve);
            let length = (0.995 / crowding).min(1.0);
            points
                .iter_mut()
                .zip(&steps)
                .for_each(|(point, step)| *point = point.moved(length, step));
            f64::add_scaled(&mut x, length, &step);
            f64::add_scaled(&mut scores, length, &moves);
            (violation, iterations) = (violation * (1.0 - length), iterations + 1);
        };
        let duals = points.iter().enumerate().map(|(row, point)| dual(row, point)).collect();
        Ok((Minimum { x, value, iterations, stop }, duals))
    }
}
