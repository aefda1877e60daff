//! Turning one pair's decision values into probabilities.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use wellfit_core::split::Plan;
use wellfit_core::{Result, View, check, random};
use wellfit_core_linalg::{Cholesky, parallel, product};
use wellfit_optim::SigmoidCalibration;

use crate::kernel::Number;
use crate::solver::{Budget, Gram, Problem, Solution, solve};
use crate::training::{Sample, Training};

/// Where the decision values come from on which each pair's sigmoid is fitted (Platt, 1999).
///
/// The sigmoid passes through ½ at a decision value of 0, so it never contradicts `predict`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Calibration {
    /// Estimates, from the one fit, of each row's value had it and its copies been left out: its
    /// own value, less its coefficient times its squared span (Vapnik and Chapelle, 2000).
    #[default]
    LeaveOneOut,
    /// The held-out values of this many further fits, at least 2. A pair with a class of fewer rows
    /// gets fewer folds, and with a class of one row the estimates.
    Folds(usize),
}

impl Calibration {
    pub(super) fn check(self) -> Result<()> {
        if let Self::Folds(folds) = self { check::at_least("folds", folds, 2) } else { Ok(()) }
    }
}

/// The most free support vectors from whose hull spans are measured. With more, spans come out a
/// little long, and probabilities a little cautious.
const HULL: usize = 240;

pub(super) struct Calibrator<'a> {
    method: Calibration,
    training: &'a Training<'a>,
    budget: Budget,
    /// The first row with the same values as each row.
    twins: Vec<u32>,
}

impl<'a> Calibrator<'a> {
    pub(super) fn new<T: Number>(
        method: Calibration,
        training: &'a Training<'a>,
        sample: &Sample<'_, T>,
        budget: Budget,
    ) -> Self {
        let (left, n) = (sample.points.left(), sample.points.len());
        let mix = |(col, value): (usize, &T)| {
            let bits =
                ((value.as_f64() + 0.0).to_bits() ^ col as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            (bits ^ bits >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93).rotate_left(29)
        };
        let hashes = parallel::map(n, sample.points.values.len() / n + 1, |row| {
            let (values, cols) = left.row(row as u32);
            let entries =
                values.iter().enumerate().map(|(at, v)| (cols.map_or(at, |cols| cols[at]), v));
            entries.map(mix).fold(0, u64::wrapping_add)
        });
        let mut firsts = HashMap::with_capacity(n);
        let twin = |(hash, row): (u64, u32)| {
            let first = *firsts.entry(hash).or_insert(row);
            if first != row && left.row(first) == left.row(row) { first } else { row }
        };
        Self { method, training, budget, twins: hashes.into_iter().zip(0..).map(twin).collect() }
    }

    /// The log-odds of the second class for each unit of the decision value; above 0.
    pub(super) fn slope<T: Number>(
        &self,
        gram: &mut Gram<'_, T>,
        problem: &Problem,
        solution: &Solution,
    ) -> Result<f64> {
        let classes: Vec<u32> = problem.targets.iter().map(|&y| u32::from(y > 0.0)).collect();
        let second = classes.iter().sum::<u32>() as usize;
        let values = match (self.method, second.min(classes.len() - second)) {
            (Calibration::Folds(folds), rarer @ 2..) => {
                self.held_out(gram, problem, &classes, folds.min(rarer))?
            }
            _ => self.left_out(gram, problem, solution)?,
        };
        // Each row also stands for its mirror image, which puts the curve's middle at 0.
        let scores: Vec<f64> = values.iter().flat_map(|&value| [value, -value]).collect();
        let positive: Vec<bool> =
            classes.iter().flat_map(|&class| [class == 1, class == 0]).collect();
        let weights: Vec<f64> =
            gram.rows.iter().flat_map(|&row| [self.training.weight(row) / 2.0; 2]).collect();
        Ok(SigmoidCalibration::fit(&scores, &positive, Some(&weights))?.slope.max(1e-2))
    }

    /// A row whose bounds are 0 takes no part in a fit, yet the solver tracks its residual.
    fn held_out<T: Number>(
        &self,
        gram: &mut Gram<'_, T>,
        problem: &Problem,
        classes: &[u32],
        folds: usize,
    ) -> Result<Vec<f64>> {
        let plan = Plan {
            n_rows: classes.len(),
            classes: Some(classes),
            groups: None,
            seed: Some(random::DEFAULT_SEED),
        };
        let (parts, mut values) = (plan.folds(folds)?, vec![0.0; classes.len()]);
        for part in 0..folds as u32 {
            let (mut rest, held) =
                (problem.clone(), (0..parts.len()).filter(|&var| parts[var] == part));
            held.clone().for_each(|var| rest.bounds[var] = (0.0, 0.0));
            let found = solve(gram, &rest, rest.at_zero(), self.budget, self.training.context)?;
            held.for_each(|var| {
                values[var] = rest.targets[var] - found.state.residual[var] + found.intercept
            });
        }
        Ok(values)
    }

    fn left_out<T: Number>(
        &self,
        gram: &Gram<'_, T>,
        problem: &Problem,
        solution: &Solution,
    ) -> Result<Vec<f64>> {
        // Copies of a row share their coefficient in no particular way, so they are merged.
        let (mut firsts, mut merged) = (HashMap::new(), vec![(0.0, 0.0); gram.rows.len()]);
        let mut leaders = Vec::with_capacity(merged.len());
        for (var, (&row, (low, high))) in gram.rows.iter().zip(&problem.bounds).enumerate() {
            let first = *firsts
                .entry((self.twins[row as usize], problem.targets[var] > 0.0))
                .or_insert(var);
            merged[first] =
                (merged[first].0 + solution.state.beta[var], merged[first].1 + high - low);
            leaders.push(first);
        }
        let least = 1e-9 * merged.iter().fold(0.0, |most, own| f64::abs(own.0).max(most));
        let support: Vec<usize> =
            (0..merged.len()).filter(|&var| merged[var].0.abs() > least).collect();
        let free: Vec<usize> = (0..support.len())
            .filter(|&at| merged[support[at]].0.abs() + least < merged[support[at]].1)
            .collect();
        let hull: Vec<usize> = (0..free.len().min(HULL))
            .map(|at| free[at * free.len() / free.len().min(HULL)])
            .collect();
        let rows: Vec<u32> = support.iter().map(|&var| gram.rows[var]).collect();
        let mut pulls = vec![0.0; merged.len()];
        for (&var, span) in support.iter().zip(squared_spans(gram.sample, &rows, &hull)?) {
            pulls[var] = merged[var].0 * span;
        }
        let value = |(var, first): (usize, usize)| {
            problem.targets[var] - solution.state.residual[var] + solution.intercept - pulls[first]
        };
        Ok(leaders.into_iter().enumerate().map(value).collect())
    }
}

/// The squared distance, in the kernel's space, from each of `rows` to the span of the others among
/// those at the places `hull`. A constant feature stands for the intercept.
fn squared_spans<T: Number>(
    sample: &Sample<'_, T>,
    rows: &[u32],
    hull: &[usize],
) -> Result<Vec<f64>> {
    let (Sample { evaluator, points }, diagonal) = (sample, sample.diagonal(rows));
    let basis: Vec<u32> = hull.iter().map(|&at| rows[at]).collect();
    let size = diagonal.iter().sum::<f64>() / rows.len() as f64;
    let (blocks, ridge) = (evaluator.pack_all(points, &basis), 1e-4 * size);
    let matrix = |rows: &[u32]| evaluator.matrix(&blocks, points.left(), rows).add_scalar(size);
    // Without a free vector, or with an indefinite kernel, there is no estimate.
    let factor = Cholesky::<f64>::new(&matrix(&basis), &vec![ridge; hull.len()]);
    let Some(factor) = factor.filter(|_| !hull.is_empty()) else {
        return Ok(vec![0.0; rows.len()]);
    };
    let (whitener, runs) = (factor.whitener().0, Vec::from_iter(rows.chunks(192)));
    let explained =
        parallel::map(runs.len(), 192 * hull.len() * (hull.len() / 8 + evaluator.work()), |at| {
            let along = product(View::of(&whitener).transposed(), View::of(&matrix(runs[at])))?;
            Ok(along.column_iter().map(|column| column.norm_squared()).collect())
        });
    let explained = explained.into_iter().collect::<Result<Vec<Vec<f64>>>>()?.concat();
    let mut spans: Vec<f64> =
        diagonal.iter().zip(explained).map(|(own, part)| own + size - part).collect();
    for (&at, row) in hull.iter().zip(whitener.row_iter()) {
        spans[at] = row.norm_squared().recip() - ridge;
    }
    Ok(spans.into_iter().map(|span| span.max(0.0)).collect())
}
