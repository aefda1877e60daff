//! Dual coordinate ascent (Hsieh et al., 2008), with the intercept as a multiplier.

use wellfit_core::rand::seq::SliceRandom;
use wellfit_core::{Result, StopReason, check, random};
use wellfit_core_linalg::{Lines, Real, parallel, prefetch};
use wellfit_optim::{Minimum, Stopping};

use super::{Dual, DualLoss, Solved};

/// The share of a row's mean squared length that the intercept's column gets.
const BIAS_SHARE: f64 = 0.05;

/// How many rows ahead the memory is asked for.
const AHEAD: usize = 4;

/// How much a step is lengthened, where the share `coupling` of its curvature comes from the
/// coefficients. Other rows will undo a part of such a step, so overshooting saves passes.
#[inline(always)]
fn relaxation(coupling: f64) -> f64 {
    1.0 + 0.35 * coupling
}

/// What the ascent keeps of a row.
#[derive(Clone, Copy)]
struct Row {
    dual: f64,
    /// For the logistic loss, the log-odds of the dual's size.
    odds: f64,
    target: f64,
    /// The weight over the penalty.
    pull: f64,
    /// How far the row's own score moves for each unit of its dual.
    reach: f64,
}

/// What one pass saw, as sums over rows times their `pull`.
#[derive(Default)]
struct Tally {
    gap: f64,
    loss: f64,
    /// The unweighted squared slopes of the rows that could move.
    violation: f64,
}

impl Row {
    /// Solves `odds + margin + reach · (σ(odds) − size) = 0` by guarded Newton steps, and returns
    /// the new dual, the row's gap and a floor on its loss.
    #[inline(always)]
    fn logistic(&mut self, score: f64) -> (f64, f64, f64) {
        let (margin, old) = (self.target * score, self.target * self.dual);
        let sigmoid = |odds: f64| 1.0 / (1.0 + (-odds).exp());
        let (mut odds, mut size) =
            if old == 0.0 { (-margin, sigmoid(-margin)) } else { (self.odds, old) };
        let gap = if old == 0.0 { size } else { 0.5 * old * (1.0 - old) * (odds + margin).powi(2) };
        let (mut low, mut high) = (-margin - self.reach * (1.0 - old), -margin + self.reach * old);
        for _ in 0..40 {
            let miss = odds + margin + self.reach * (size - old);
            let give = (1.0 + self.reach * size * (1.0 - size)).recip();
            let step = -miss * give;
            if step.abs() < 0.5 {
                self.odds = odds + relaxation(1.0 - give) * step;
                size = sigmoid(self.odds);
                return (self.target * size, gap, size);
            }
            (low, high) = if miss > 0.0 { (low, high.min(odds)) } else { (low.max(odds), high) };
            odds = if low < odds + step && odds + step < high {
                odds + step
            } else {
                0.5 * (low + high)
            };
            size = sigmoid(odds);
        }
        self.odds = odds;
        (self.target * size, gap, size)
    }
}

struct Ascent<'a> {
    loss: DualLoss,
    lines: &'a Lines<f64>,
    rows: Vec<Row>,
    beta: Vec<f64>,
    level: f64,
    /// The squared value of the intercept's column, and the duals' sum times their `pull`.
    bias: f64,
    balance: f64,
}

impl Ascent<'_> {
    /// Visits the rows of `order`, and drops those held at a bound by more than `slack`.
    fn pass(&mut self, order: &mut Vec<u32>, slack: f64) -> Tally {
        let (mut tally, mut kept, softness) = (Tally::default(), 0, self.loss.softness());
        let (mut level, mut balance) = (self.level, self.balance);
        for at in 0..order.len() {
            if let Some(&far) = order.get(at + 2 * AHEAD) {
                self.lines.prefetch_bounds(far as usize);
                prefetch(&self.rows[far as usize]);
                self.lines.line(order[at + AHEAD] as usize).prefetch();
            }
            let index = order[at];
            let (row, line) = (&mut self.rows[index as usize], self.lines.line(index as usize));
            let (score, mut stays) = (line.dot(&self.beta) + level, true);
            let (dual, gap, loss) = if self.loss == DualLoss::Logistic {
                row.logistic(score)
            } else {
                let ((low, high), error) = (self.loss.bounds(row.target), row.target - score);
                let slope = error - softness * row.dual;
                let give = (row.reach + softness).recip();
                let dual =
                    (row.dual + relaxation(row.reach * give) * slope * give).max(low).min(high);
                let best = if softness > 0.0 {
                    (error / softness).max(low).min(high)
                } else if error > 0.0 {
                    high
                } else {
                    low
                };
                let worth = |dual: f64| dual * (error - 0.5 * softness * dual);
                let held = dual == row.dual && (dual == low || dual == high);
                stays = !(held && slope.abs() > slack);
                tally.violation += if held { 0.0 } else { slope * slope };
                (dual, worth(best) - worth(row.dual), worth(best))
            };
            (tally.gap, tally.loss) = (tally.gap + row.pull * gap, tally.loss + row.pull * loss);
            let change = row.pull * (dual - row.dual);
            if change != 0.0 {
                line.add_to(change, &mut self.beta);
                (row.dual, level, balance) = (dual, level + self.bias * change, balance + change);
            }
            order[kept] = index;
            kept += usize::from(stays);
        }
        order.truncate(kept);
        // The intercept is pulled towards its last value, not towards 0, so it ends unpenalised.
        (self.level, self.balance) = (level + self.bias * balance, balance);
        tally
    }
}

impl Dual<'_> {
    /// Each row's squared length, and their weighted sum.
    fn squares(&self, lines: &Lines<f64>) -> (Vec<f64>, f64) {
        let square = |row: usize| lines.line(row).values().iter().map(|v| v * v).sum::<f64>();
        let squares = parallel::map(lines.count(), 1 + lines.n_stored() / lines.count(), square);
        let total = parallel::sum_by(squares.len(), |row| self.sample.weight(row) * squares[row]);
        (squares, total)
    }

    /// Whether the passes needed, which grow with a row's curvature over the penalty, are few.
    pub(super) fn suits_ascent(&self) -> bool {
        let (lines, step) = (self.design.rows(), self.targets.len() / 512 + 1);
        let sampled = (0..lines.count()).step_by(step);
        let square = |row: usize| {
            let values = lines.line(row).values();
            self.sample.weight(row) * f64::dot(values, values)
        };
        let mean = sampled.clone().map(square).sum::<f64>() / sampled.len() as f64;
        let curvature = if self.loss == DualLoss::Logistic { 0.25 } else { 2.0 };
        curvature * mean < 100.0 * self.penalty
    }

    /// A bound from below on the minimum, from duals that are first shrunk into balance.
    fn dual_value(&self, duals: &[f64]) -> f64 {
        let weight = |row: usize| self.sample.weight(row);
        let side = |sign: f64| {
            parallel::sum_by(duals.len(), |row| weight(row) * (sign * duals[row]).max(0.0))
        };
        let (up, down) = if self.intercept { (side(1.0), side(-1.0)) } else { (1.0, 1.0) };
        let shrink = |dual: &f64| dual * if *dual > 0.0 { down / up } else { up / down }.min(1.0);
        let duals: Vec<f64> = duals.iter().map(shrink).collect();
        let weighted: Vec<f64> = (0..duals.len()).map(|row| weight(row) * duals[row]).collect();
        let pull = self.design.combine(&weighted);
        let (pull, softness) = (&pull[..pull.len() - 1], self.loss.softness());
        let worth = if self.loss == DualLoss::Logistic {
            let shares = |dual: &f64| [dual.abs(), 1.0 - dual.abs()].map(|share| share.max(1e-300));
            let mut logs: Vec<f64> = duals.iter().flat_map(shares).collect();
            f64::ln_each(&mut logs);
            -parallel::sum_by(duals.len(), |row| {
                weight(row)
                    * (duals[row].abs() * logs[2 * row]
                        + (1.0 - duals[row].abs()) * logs[2 * row + 1])
            })
        } else {
            parallel::sum_by(duals.len(), |row| {
                weighted[row] * (self.targets[row] - 0.5 * softness * duals[row])
            })
        };
        worth - 0.5 * f64::dot(pull, pull) / self.penalty
    }

    /// Ascends for at most `max_iter` passes' worth of rows.
    pub(super) fn ascend(&self, Stopping { tol, abs_tol, max_iter }: Stopping) -> Result<Solved> {
        check::non_negative("tol", tol)?;
        check::at_least("max_iter", max_iter, 1)?;
        let (sample, lines) = (self.sample, self.design.rows());
        let (squares, total) = self.squares(&lines);
        if !total.is_finite() {
            return Err(sample.schema.blame(sample.x, false));
        }
        let mean = if total > 0.0 { total / sample.total_weight() } else { 1.0 };
        let bias = if self.intercept { BIAS_SHARE * mean } else { 0.0 };
        let row = |(row, (square, &target)): (usize, (&f64, &f64))| {
            let pull = sample.weight(row) / self.penalty;
            Row { dual: 0.0, odds: 0.0, target, pull, reach: (pull * (square + bias)).max(1e-300) }
        };
        let rows: Vec<Row> = squares.iter().zip(self.targets).enumerate().map(row).collect();
        let all: Vec<u32> =
            (0..rows.len() as u32).filter(|&row| rows[row as usize].pull > 0.0).collect();
        let beta = vec![0.0; sample.x.n_cols()];
        let mut ascent =
            Ascent { loss: self.loss, lines: &lines, rows, beta, level: 0.0, bias, balance: 0.0 };
        let (mut order, mut generator) = (all.clone(), random::generator(random::DEFAULT_SEED, 0));
        let (mut visits, mut slack, mut whole_gap, mut whole_at) =
            (0, f64::INFINITY, f64::INFINITY, 0);
        let (mut value, mut caution) = (0.0, 1.0);
        loop {
            order.shuffle(&mut generator);
            let (count, before) = (order.len(), visits);
            let tally = ascent.pass(&mut order, slack);
            visits += count.max(all.len() / 50);
            slack = 3.0 * (tally.violation / count as f64).sqrt();
            let (gap, iterations) = (self.penalty * tally.gap, visits / all.len());
            if count == all.len() {
                value = self.penalty * (tally.loss + 0.5 * f64::dot(&ascent.beta, &ascent.beta));
                (whole_gap, whole_at) = (gap, before);
            }
            sample.context.report("dual coordinate ascent", iterations, max_iter, None)?;
            // The pass's own gap is stale, so it only says when an exact one is worth computing.
            let promising = caution * gap <= tol.max(1e-14) * value + abs_tol;
            if promising || iterations >= max_iter {
                let x = [&ascent.beta[..], &[ascent.level]].concat();
                let duals: Vec<f64> = ascent.rows.iter().map(|row| row.dual).collect();
                value = self.value(&x, &mut self.design.scores(&x));
                let converged = value - self.dual_value(&duals) <= tol.max(1e-14) * value + abs_tol;
                if converged || iterations >= max_iter {
                    let stop =
                        if converged { StopReason::Converged } else { StopReason::BudgetSpent };
                    return Ok((
                        Minimum { x, value, iterations: iterations.min(max_iter), stop },
                        duals,
                    ));
                }
                caution *= 1.3;
            }
            // Rows that were dropped too early must not hold up the others for long.
            if promising
                || order.is_empty()
                || gap < 0.01 * whole_gap
                || visits > whole_at + 10 * all.len()
            {
                order.clone_from(&all);
            }
        }
    }
}
