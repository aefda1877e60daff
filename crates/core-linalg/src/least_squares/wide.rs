//! Least squares with more columns than rows, solved among the rows.

use wellfit_core::nalgebra::{DMatrix, DVector};
use wellfit_core::{Layout, Result, Schema, View};

use super::tall::Tall;
use super::{Accuracy, MatrixProblem as Problem, Solution};
use crate::dense::{WeightedRows, add_lower_gram, pivoted_qr, times};
use crate::parallel::blocks;
use crate::{Cholesky, Design, Real};

#[derive(Debug)]
pub(super) struct Wide<'a> {
    problem: Problem<'a>,
    /// `√weight · ([x | y] − centre)` for the rows of positive weight, row after row.
    values: Vec<f64>,
    centre: Vec<f64>,
    total_weight: f64,
    /// The unit vector along the root weights, which centring removed; 0 without an intercept.
    ones: DVector<f64>,
    /// The lower triangle of the rows' products, plus `lift` along `ones` to make it regular.
    kernel: DMatrix<f64>,
    lift: f64,
}

impl<'a> Wide<'a> {
    pub(super) fn new(problem: Problem<'a>) -> Result<Self> {
        let design = |values| Design::new(values, problem.weights, problem.intercept);
        let (x, y) = (design(problem.x), design(problem.targets()));
        let parts = [&x, &y];
        let rows = WeightedRows::new(&parts, problem.weights);
        let (n, p, width) = (rows.len(), problem.x.n_cols(), rows.width() - 1);
        problem.context.limits.check_matrix::<f64>("the centred data", n, width)?;
        let (mut values, mut roots, mut buffer) = (Vec::with_capacity(n * width), vec![], vec![]);
        rows.each_block::<f64>(0..n, 32, |block| {
            for row in 0..block.n_rows() {
                let row = block.read_row(row, &mut buffer);
                values.extend_from_slice(&row[..width]);
                roots.push(row[width]);
            }
        });
        let total_weight = f64::dot(&roots, &roots);
        let (mut offsets, mut ones) = (vec![0.0; width], DVector::zeros(n));
        if problem.intercept {
            let shares: Vec<f64> = roots.iter().map(|root| root / total_weight).collect();
            f64::multiply(View::new(&values, width, n, Layout::ColumnMajor), &shares, &mut offsets);
            for (row, root) in values.chunks_exact_mut(width).zip(&roots) {
                row.iter_mut().zip(&offsets).for_each(|(value, offset)| *value -= root * offset);
            }
            ones = DVector::from(roots).normalize();
        }
        let mut kernel = DMatrix::zeros(n, n);
        for cols in blocks(0..p, 512) {
            let part = View::padded(&values, n, p, width).cols(cols);
            add_lower_gram(part.transposed(), kernel.as_mut_slice(), true);
        }
        let lift = kernel.trace() / n as f64;
        if !lift.is_finite() {
            return Err(problem.schema.blame(problem.x, false));
        }
        kernel.ger(lift, &ones, &ones, 1.0);
        let centre = x.shift.iter().chain(&y.shift).zip(offsets).map(|(s, o)| s + o).collect();
        Ok(Self { problem, values, centre, total_weight, ones, kernel, lift })
    }

    fn x(&self) -> View<'_, f64> {
        View::padded(&self.values, self.ones.len(), self.problem.x.n_cols(), self.centre.len())
    }

    fn y(&self, target: usize) -> Vec<f64> {
        let first = self.problem.x.n_cols() + target;
        self.values[first..].iter().step_by(self.centre.len()).copied().collect()
    }

    /// The factor of the penalised kernel and its whitener, if its condition is below `most`.
    fn regular(&self, alpha: f64, most: f64) -> Option<(Cholesky<f64>, DMatrix<f64>)> {
        let cholesky = Cholesky::new(&self.kernel, &vec![alpha; self.ones.len()])?;
        let (whitener, condition) = cholesky.whitener();
        (condition <= most).then_some((cholesky, whitener))
    }

    pub(super) fn solve(&self, alpha: f64) -> Result<Solution> {
        let (x, targets) = (self.x(), self.problem.n_targets());
        let (n, p) = (x.n_rows(), x.n_cols());
        // A penalty that bounds the condition by itself spares the inversion.
        let cholesky = if self.kernel.trace() < 1e10 * alpha {
            Cholesky::new(&self.kernel, &vec![alpha; n])
        } else {
            self.regular(alpha, 1e11).map(|(cholesky, _)| cholesky)
        };
        let mut beta = DMatrix::zeros(p, targets);
        let mut rank = n - usize::from(self.problem.intercept);
        if let Some(cholesky) = cholesky {
            for (target, beta) in beta.as_mut_slice().chunks_exact_mut(p).enumerate() {
                let (y, mut dual, mut step) = (self.y(target), vec![0.0; n], vec![0.0; n]);
                let mut change = vec![0.0; p];
                // Later rounds correct the rounding of the kernel.
                for _ in 0..3 {
                    f64::multiply(x, beta, &mut step);
                    (0..n).for_each(|i| step[i] = y[i] - step[i] - alpha * dual[i]);
                    cholesky.solve(&mut step);
                    dual.iter_mut().zip(&step).for_each(|(dual, step)| *dual += step);
                    f64::multiply(x.transposed(), &step, &mut change);
                    beta.iter_mut().zip(&change).for_each(|(beta, change)| *beta += change);
                }
            }
        } else {
            (beta, rank) = self.in_row_space(|basis, tall| {
                let Solution { parameters, rank } = tall.solve(alpha, Accuracy::Coefficients)?;
                let reduced = View::padded(&parameters, targets, basis.ncols(), basis.ncols() + 1);
                Ok((times(View::of(basis), reduced.transposed()), rank))
            })?;
        }
        let mut parameters = Vec::with_capacity(targets * (p + 1));
        for (beta, y_centre) in beta.as_slice().chunks_exact(p).zip(&self.centre[p..]) {
            parameters.extend_from_slice(beta);
            parameters.push(y_centre - f64::dot(beta, &self.centre[..p]));
        }
        Ok(Solution { parameters, rank })
    }

    pub(super) fn leave_one_out(&self, alphas: &[f64]) -> Result<Vec<f64>> {
        let (y, spent) = (self.y(0), self.ones.map(|value| value * value));
        let error = |&alpha: &f64| {
            let Some((cholesky, whitener)) = self.regular(alpha, 1e10) else {
                let mean = self
                    .in_row_space(|_, tall| tall.leave_one_out(&[alpha], Some(spent.as_slice())))?;
                return Ok(mean[0] * y.len() as f64 / self.total_weight);
            };
            // A row's error is its dual over its diagonal entry of the inverse (Rifkin and
            // Lippert, 2007), less the part of that entry which belongs to the intercept.
            let mut dual = y.clone();
            cholesky.solve(&mut dual);
            let inverse = whitener.map(|value| value * value).column_sum();
            let squared =
                |i: usize| (dual[i] / (inverse[i] - spent[i] / (self.lift + alpha))).powi(2);
            let sum: f64 = (0..y.len()).map(squared).sum();
            Ok(if sum.is_nan() || y.len() < 2 { f64::INFINITY } else { sum / self.total_weight })
        };
        alphas.iter().map(error).collect()
    }

    /// Runs `body` on the same problem in an orthonormal basis of the rows, where it is tall.
    ///
    /// With the largest columns first, pivoted QR perturbs each column only relative to its own
    /// size (Cox and Higham, 1998), so small units survive beside large ones.
    fn in_row_space<T>(
        &self,
        body: impl FnOnce(&DMatrix<f64>, Tall<'_>) -> Result<T>,
    ) -> Result<T> {
        let x = self.x();
        let (n, p) = (x.n_rows(), x.n_cols());
        let norm = |j: usize| (0..n).map(|i| x.get(i, j).powi(2)).sum::<f64>().sqrt();
        let mut order: Vec<(f64, usize)> = (0..p).map(|j| (norm(j), j)).collect();
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (q, r, pivots) = pivoted_qr(&DMatrix::from_fn(p, n, |j, i| x.get(i, order[j].1)));
        let real = |&k: &usize| {
            order[k].0 > 0.0 && pivots[k] > 16.0 * f64::EPSILON * p as f64 * order[k].0
        };
        let rank = (0..n - usize::from(self.problem.intercept)).take_while(real).count();
        // One column of zeros stands in for none, which the kernels cannot take.
        let (mut basis, mut reduced) =
            (DMatrix::zeros(p, rank.max(1)), DMatrix::zeros(rank.max(1), n));
        reduced.rows_mut(0, rank).copy_from(&r.rows(0, rank));
        for k in 0..rank {
            order.iter().enumerate().for_each(|(sorted, &(_, j))| basis[(j, k)] = q[(sorted, k)]);
        }
        let y: Vec<f64> = (0..self.problem.n_targets()).flat_map(|target| self.y(target)).collect();
        let (x, schema) =
            (View::of(&reduced).transposed().erase().into(), &Schema::Unnamed(rank.max(1)));
        let context = self.problem.context;
        body(
            &basis,
            Tall::new(Problem { x, schema, y: &y, weights: None, intercept: false, context })?,
        )
    }
}
