//! Least squares from the Gram matrix of the columns.

use std::ops::Range;
use std::sync::OnceLock;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Result, View};

use super::factor::Factor;
use super::{Accuracy, MatrixProblem as Problem, Solution};
use crate::dense::times;
use crate::{Design, Gram};

#[derive(Debug)]
pub(super) struct Tall<'a> {
    pub(super) problem: Problem<'a>,
    pub(super) x: Design<'a>,
    pub(super) y: Design<'a>,
    pub(super) total_weight: f64,
    /// How far the centre of each column of `[x | y]` lies from its shift; 0 without an intercept.
    pub(super) offsets: Vec<f64>,
    /// The columns that are not constant. The fields below hold only these.
    pub(super) active: Vec<usize>,
    pub(super) xx: DMatrix<f64>,
    pub(super) xy: DMatrix<f64>,
    /// The norm of each centred target.
    y_norms: Vec<f64>,
    /// The norm of the error that storing each column in its float type may have left.
    pub(super) noise: Vec<f64>,
    /// The centred `[x | y]`, reduced by QR to as many rows as it has columns.
    pub(super) reduced: OnceLock<DMatrix<f64>>,
}

/// The shifted features and targets, the same in every process.
pub(super) fn designs<'a>(problem: &Problem<'a>) -> Result<[Design<'a>; 2]> {
    let size = problem.x.n_cols() + problem.n_targets() + 1;
    problem.context.limits.check_matrix::<f64>("the Gram matrix", size, size)?;
    let design = |values| {
        Design::new(values, problem.weights, problem.intercept).shared(problem.context.collective)
    };
    Ok([design(problem.x)?, design(problem.targets())?])
}

fn gram_of(problem: &Problem<'_>, [x, y]: &[Design<'_>; 2]) -> Result<Gram> {
    let mut gram = Gram::new::<f64>(&[x, y], problem.weights);
    problem.context.collective.sum(gram.lower.as_mut_slice())?;
    Ok(gram)
}

impl<'a> Tall<'a> {
    pub(super) fn new(problem: Problem<'a>) -> Result<Self> {
        let designs = designs(&problem)?;
        let gram = gram_of(&problem, &designs)?;
        Self::from_gram(problem, designs, gram)
    }

    pub(super) fn from_gram(
        problem: Problem<'a>,
        mut designs: [Design<'a>; 2],
        mut gram: Gram,
    ) -> Result<Self> {
        let (p, targets) = (problem.x.n_cols(), problem.n_targets());
        if !gram.is_finite() {
            return Err(problem.schema.blame(problem.x, false));
        }
        if problem.intercept && gram.is_off_centre() {
            let offsets = gram.offsets();
            designs = [designs[0].recentred(&offsets[..p]), designs[1].recentred(&offsets[p..])];
            gram = gram_of(&problem, &designs)?;
        }
        let ([x, y], total_weight) = (designs, gram.weight());
        let offsets = if problem.intercept { gram.offsets() } else { vec![0.0; p + targets] };
        let scatter = gram.scatter(problem.intercept);
        let level = |j: usize| (x.shift[j] + offsets[j]).abs() * total_weight.sqrt();
        let norm = |j: usize| scatter[(j, j)].max(0.0).sqrt();
        let active: Vec<usize> = (0..p).filter(|&j| norm(j) > f64::EPSILON * level(j)).collect();
        // The cap protects exact values that use nearly all their digits, such as dates in f32.
        let noise =
            |&j: &usize| (problem.x.precision() * level(j).hypot(norm(j))).min(1e-4 * norm(j));
        let m = active.len();
        Ok(Self {
            noise: active.iter().map(noise).collect(),
            y_norms: (p..p + targets).map(norm).collect(),
            xy: DMatrix::from_fn(m, targets, |i, target| scatter[(active[i], p + target)]),
            xx: DMatrix::from_fn(m, m, |i, j| scatter[(active[i], active[j])]),
            reduced: OnceLock::new(),
            problem,
            x,
            y,
            total_weight,
            offsets,
            active,
        })
    }

    pub(super) fn solve(&self, alpha: f64, accuracy: Accuracy) -> Result<Solution> {
        let mut factor = self.factor(alpha)?;
        let mut beta = factor.solution(&self.xy);
        let mut levels = self.levels(&beta);
        let tolerance = if accuracy == Accuracy::Coefficients { 1e-11 } else { 1e-5 };
        if factor.gram_condition() * f64::EPSILON > tolerance
            && !self.refine(&factor, alpha, &mut beta, &mut levels)?
        {
            factor = self.stable_factor(alpha)?;
            beta = factor.solution(&self.xy);
            levels = self.levels(&beta);
        }
        if factor.shorten(&mut beta) {
            levels = self.levels(&beta);
        }
        let mut parameters = self.parameters(&beta, &levels);
        for (run, y_shift) in parameters.chunks_exact_mut(self.x.shift.len() + 1).zip(&self.y.shift)
        {
            run[run.len() - 1] = y_shift + self.x.intercept(run);
        }
        Ok(Solution { parameters, rank: factor.rank() })
    }

    /// For each column of `beta`, minus the score that the centre of the features gets.
    pub(super) fn centring(&self, beta: &DMatrix<f64>) -> Vec<f64> {
        let offsets = || self.active.iter().map(|&j| self.offsets[j]);
        beta.column_iter()
            .map(|beta| -offsets().zip(&beta).map(|(o, b)| o * b).sum::<f64>())
            .collect()
    }

    /// The score at the shift that makes each target's residuals sum to 0.
    fn levels(&self, beta: &DMatrix<f64>) -> Vec<f64> {
        let y_offsets = &self.offsets[self.x.shift.len()..];
        self.centring(beta).iter().zip(y_offsets).map(|(centring, y)| centring + y).collect()
    }

    /// Coefficients of the active columns, as parameters of the design.
    pub(super) fn parameters(&self, beta: &DMatrix<f64>, levels: &[f64]) -> Vec<f64> {
        let p = self.x.shift.len();
        let mut parameters = vec![0.0; levels.len() * (p + 1)];
        for (output, run) in parameters.chunks_exact_mut(p + 1).enumerate() {
            self.active.iter().enumerate().for_each(|(i, &j)| run[j] = beta[(i, output)]);
            run[p] = levels[output];
        }
        parameters
    }

    /// Corrects `beta` by the residuals of the data itself, which the Gram matrix has rounded away
    /// (Björck, 1987). Returns whether that converged.
    fn refine(
        &self,
        factor: &Factor,
        alpha: f64,
        beta: &mut DMatrix<f64>,
        levels: &mut [f64],
    ) -> Result<bool> {
        let (Problem { x, y, .. }, p) = (self.problem, self.x.shift.len());
        let respond = |rows: Range<usize>, scores: &mut [f64]| {
            let targets = y.chunks_exact(x.n_rows()).zip(&self.y.shift);
            for (scores, (y, shift)) in scores.chunks_exact_mut(rows.len()).zip(targets) {
                for (score, row) in scores.iter_mut().zip(rows.clone()) {
                    *score = self.problem.weight(row) * (y[row] - shift - *score);
                }
            }
            0.0
        };
        let norms = self.xx.diagonal().map(|square| (square + alpha).sqrt());
        let mut previous = 1.0;
        for _ in 0..8 {
            let (_, mut sums) = self.x.gradient(&self.parameters(beta, levels), &respond);
            self.problem.context.collective.sum(&mut sums)?;
            let total = |target: usize| sums[target * (p + 1) + p];
            let step = factor.apply(&DMatrix::from_fn(beta.nrows(), beta.ncols(), |i, target| {
                let j = self.active[i];
                sums[target * (p + 1) + j]
                    - self.offsets[j] * total(target)
                    - alpha * beta[(i, target)]
            }));
            if step.iter().any(|value| !value.is_finite()) {
                return Ok(false);
            }
            *beta += &step;
            let mut size: f64 = 0.0;
            for (target, centring) in self.centring(&step).into_iter().enumerate() {
                if self.problem.intercept {
                    levels[target] += total(target) / self.total_weight + centring;
                }
                let length = |of: &DMatrix<f64>| of.column(target).component_mul(&norms).norm();
                size = size.max(length(&step) / (length(beta) + self.y_norms[target]));
            }
            // Errors shrink by a steady factor, so the next one can be foreseen.
            if size * size / previous <= f64::EPSILON * factor.gram_condition().sqrt() {
                return Ok(true);
            } else if size > 0.5 * previous {
                return Ok(size < 1e-9);
            }
            previous = size;
        }
        Ok(false)
    }

    pub(super) fn inverse_gram(&self) -> Result<Option<DMatrix<f64>>> {
        let (mut factor, p) = (self.factor(0.0)?, self.x.shift.len());
        if factor.gram_condition() > 1e7 {
            factor = self.stable_factor(0.0)?;
        }
        if factor.rank() < p {
            return Ok(None);
        }
        // The intercept is the mean target less the mean row times β, and those are uncorrelated.
        let whitener = factor.whitener();
        let mut whole = whitener.clone().insert_row(p, 0.0);
        let means = self.x.means(&self.offsets[..p]);
        for (col, column) in whitener.column_iter().enumerate() {
            whole[(p, col)] = -column.iter().zip(&means).map(|(w, mean)| w * mean).sum::<f64>();
        }
        let mut inverse = times(View::of(&whole), View::of(&whole).transposed());
        if self.problem.intercept {
            inverse[(p, p)] += self.total_weight.recip();
        }
        Ok(Some(inverse))
    }
}
