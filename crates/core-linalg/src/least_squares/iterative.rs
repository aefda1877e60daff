//! Least squares by conjugate gradients, for sparse data whose Gram matrix would dwarf it.

use std::ops::Range;

use wellfit_core::{Error, Result};

use super::{MatrixProblem, Solution};
use crate::{Design, Moments, Real, column_moments};

#[derive(Debug)]
pub(super) struct Iterative<'a> {
    problem: MatrixProblem<'a>,
    x: Design<'a>,
    /// How far each column's centre lies from its shift, and its squared norm around that.
    offsets: Vec<f64>,
    squares: Vec<f64>,
}

impl<'a> Iterative<'a> {
    pub(super) fn new(problem: MatrixProblem<'a>) -> Result<Self> {
        problem.context.require_local()?;
        let MatrixProblem { x, weights, intercept, schema, .. } = problem;
        schema.check_finite(x)?;
        let design = Design::new(x, weights, intercept);
        let centred = |(m, shift): (&Moments, &f64)| match intercept {
            true => (m.mean - shift, m.scatter),
            false => (0.0, m.scatter + m.weight * m.mean * m.mean),
        };
        let (offsets, squares) =
            column_moments(x, weights).iter().zip(design.shift()).map(centred).unzip();
        Ok(Self { problem, x: design, offsets, squares })
    }

    /// `XᵀW (Xβ − target)` of the centred columns, followed by a 0.
    fn normal(&self, beta: &mut [f64], target: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
        let p = self.offsets.len();
        beta[p] = -f64::dot(&beta[..p], &self.offsets);
        let (_, mut sums) = self.x.gradient(beta, &|rows: Range<usize>, scores: &mut [f64]| {
            for (score, row) in scores.iter_mut().zip(rows) {
                *score = self.problem.weight(row) * (*score - target(row));
            }
            0.0
        });
        let total = std::mem::take(&mut sums[p]);
        f64::add_scaled(&mut sums[..p], -total, &self.offsets);
        beta[p] = 0.0;
        sums
    }

    pub(super) fn solve(&self, alpha: f64, tolerance: f64) -> Result<Solution> {
        let MatrixProblem { x, y, weights, intercept, context, schema } = self.problem;
        let (n, p) = (x.n_rows(), x.n_cols());
        // Scaling the columns would change which of many exact fits is the shortest.
        let plain = alpha == 0.0 && self.problem.is_wide();
        let scale = |&square: &f64| match square > 0.0 {
            true if plain => 1.0,
            true => (square + alpha).recip(),
            false => 0.0,
        };
        let scales: Vec<f64> = self.squares.iter().map(scale).chain([0.0]).collect();
        let scaled =
            |of: &[f64]| -> Vec<f64> { of.iter().zip(&scales).map(|(v, s)| v * s).collect() };
        let (mut parameters, most) = (Vec::new(), 1000 + 10 * n.min(p));
        for (y, moments) in y.chunks_exact(n).zip(column_moments(self.problem.targets(), weights)) {
            let level = if intercept { moments.mean } else { 0.0 };
            let mut beta = vec![0.0; p + 1];
            let mut residual = self.normal(&mut beta, |row| level - y[row]);
            let mut direction = scaled(&residual);
            let mut size = f64::dot(&residual, &direction);
            let (goal, mut iterations) = (size * tolerance * tolerance, 0);
            while size > goal {
                context.report("conjugate gradients", iterations, most, None)?;
                if iterations == most {
                    let reason = "the columns are nearly dependent; raise the penalty".into();
                    return Err(Error::NotConverged {
                        solver: "least squares",
                        iterations,
                        reason,
                    });
                }
                let mut image = self.normal(&mut direction, |_| 0.0);
                f64::add_scaled(&mut image, alpha, &direction);
                let length = size / f64::dot(&direction, &image);
                f64::add_scaled(&mut beta, length, &direction);
                f64::add_scaled(&mut residual, -length, &image);
                let mut next = scaled(&residual);
                let next_size = f64::dot(&residual, &next);
                f64::add_scaled(&mut next, next_size / size, &direction);
                (direction, size, iterations) = (next, next_size, iterations + 1);
            }
            if !size.is_finite() {
                return Err(schema.blame(x, false));
            }
            beta[p] = level - f64::dot(&beta[..p], &self.offsets);
            beta[p] = self.x.intercept(&beta);
            parameters.extend(beta);
        }
        let varying = self.squares.iter().filter(|&&square| square > 0.0).count();
        let rank = if alpha > 0.0 { varying } else { varying.min(n - usize::from(intercept)) };
        Ok(Solution { parameters, rank })
    }
}
