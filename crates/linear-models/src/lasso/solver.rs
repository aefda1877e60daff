//! Penalised least squares, solved until its duality gap is small.

use std::ops::Range;

use wellfit_core::{Error, Layout, Result, View};
use wellfit_core_linalg::{Design, Gram, MatrixProblem, Real, column_moments};
use wellfit_optim::Penalty;

use crate::proximal::{Centred, Quadratic};

/// When a fit ends.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) tol: f64,
    pub(super) max_iter: usize,
}

/// The shifted features and target.
pub(super) fn designs<'a>(problem: &MatrixProblem<'a>) -> Result<[Design<'a>; 2]> {
    problem.context.require_local()?;
    let MatrixProblem { x, weights, intercept, context, .. } = *problem;
    context.limits.check_matrix::<[f64; 8]>("the solver's state", 1, x.n_cols())?;
    Ok([x, problem.targets()].map(|values| Design::new(values, weights, intercept)))
}

/// One data set, and the coefficients of its last fit, from which the next one starts.
pub(super) struct Solver<'a> {
    problem: MatrixProblem<'a>,
    x: &'a Design<'a>,
    hessian: Centred,
    total_weight: f64,
    y_centre: f64,
    /// The sum of squares and its half's gradient at coefficients of 0, and at the present ones.
    origin: (f64, Vec<f64>),
    present: (f64, Vec<f64>),
    pub(super) beta: Vec<f64>,
    /// The score at the shift, less the target's centre.
    level: f64,
    pub(super) sweeps: usize,
    pub(super) gap: f64,
}

impl<'a> Solver<'a> {
    /// `most` is the largest number of columns at which their Gram matrix pays.
    pub(super) fn new(
        problem: MatrixProblem<'a>,
        [x, y]: &'a [Design<'a>; 2],
        most: usize,
    ) -> Result<Self> {
        if Centred::suits_gram(x, most) {
            return Self::of_gram(problem, x, y, &Gram::new::<f64>(&[x, y], problem.weights));
        }
        let moments = column_moments(problem.targets(), problem.weights)[0];
        let y_centre = if problem.intercept { moments.mean } else { 0.0 };
        let spread = (moments.scatter / moments.weight).sqrt();
        let hessian = Self::columns(&problem, x, x.suits_f32() && (1e-9..1e9).contains(&spread));
        let mut solver =
            Self::start(problem, x, hessian, (moments.weight, y_centre), Default::default());
        solver.measure();
        solver.origin = solver.present.clone();
        solver.checked()
    }

    fn columns(problem: &MatrixProblem<'_>, x: &Design<'_>, single: bool) -> Centred {
        let weights: Vec<f64> = (0..problem.x.n_rows()).map(|row| problem.weight(row)).collect();
        Centred::of_columns(x, &weights, problem.intercept, single)
    }

    pub(super) fn of_gram(
        problem: MatrixProblem<'a>,
        x: &'a Design<'a>,
        y: &Design<'_>,
        gram: &Gram,
    ) -> Result<Self> {
        let (p, scatter) = (problem.x.n_cols(), gram.scatter(problem.intercept));
        let y_centre = if problem.intercept { y.shift()[0] + gram.offsets()[p] } else { 0.0 };
        let origin = (scatter[(p, p)].max(0.0), (0..p).map(|j| -scatter[(j, p)]).collect());
        let hessian = Centred::of_gram(gram, p, problem.intercept);
        Self::start(problem, x, hessian, (gram.weight(), y_centre), origin).checked()
    }

    fn start(
        problem: MatrixProblem<'a>,
        x: &'a Design<'a>,
        hessian: Centred,
        (total_weight, y_centre): (f64, f64),
        origin: (f64, Vec<f64>),
    ) -> Self {
        let (beta, present) = (vec![0.0; problem.x.n_cols()], origin.clone());
        Self {
            problem,
            x,
            hessian,
            total_weight,
            y_centre,
            origin,
            present,
            beta,
            level: 0.0,
            sweeps: 0,
            gap: 0.0,
        }
    }

    fn checked(self) -> Result<Self> {
        let (squares, gradient) = &self.origin;
        if gradient.iter().chain(self.hessian.diagonal()).chain([squares]).all(|v| v.is_finite()) {
            return Ok(self);
        }
        Err(self.problem.schema.blame(self.problem.x, false))
    }

    /// The least L1 penalty, on the scale of `alpha`, at which every coefficient is 0.
    pub(super) fn largest_alpha(&self) -> f64 {
        self.origin.1.iter().fold(0.0, |most, slope| slope.abs().max(most)) / self.total_weight
    }

    /// Brings `present` and `level` up to date, in full precision.
    fn measure(&mut self) {
        let (p, MatrixProblem { y, intercept, .. }) = (self.beta.len(), self.problem);
        self.level = -f64::dot(&self.beta, &self.hessian.offsets);
        if let Some(matrix) = self.hessian.matrix() {
            let mut gradient = vec![0.0; p];
            f64::multiply(
                View::new(matrix.as_slice(), p, p, Layout::RowMajor),
                &self.beta,
                &mut gradient,
            );
            f64::add_scaled(&mut gradient, 1.0, &self.origin.1);
            let fall = f64::dot(&self.beta, &gradient) + f64::dot(&self.beta, &self.origin.1);
            self.present = ((self.origin.0 + fall).max(0.0), gradient);
            return;
        }
        let parameters = [&self.beta[..], &[self.level]].concat();
        let (squares, mut gradient) =
            self.x.gradient(&parameters, &|rows: Range<usize>, scores: &mut [f64]| {
                let residual = |(score, row): (&mut f64, usize)| {
                    let error = *score - (y[row] - self.y_centre);
                    *score = self.problem.weight(row) * error;
                    *score * error
                };
                scores.iter_mut().zip(rows).map(residual).sum()
            });
        let total = self.hessian.centre(&mut gradient);
        let mean = if intercept { total / self.total_weight } else { 0.0 };
        (self.present, self.level) = ((squares - mean * total, gradient), self.level - mean);
    }

    /// The duality gap and the objective at `beta`, where the loss has these `slopes`.
    fn gap_at(&self, penalty: Penalty, squares: f64, beta: &[f64], slopes: &[f64]) -> (f64, f64) {
        let (Penalty { l1, l2 }, norms) = (penalty, self.hessian.diagonal());
        // A slope is only known to the rounding of the products that it sums.
        let reach = beta
            .iter()
            .zip(norms)
            .filter(|(b, _)| **b != 0.0)
            .map(|(b, norm)| b.abs() * norm.sqrt());
        let noise = 16.0 * f64::EPSILON * (self.origin.0.sqrt() + reach.sum::<f64>());
        let (mut largest, mut aligned, mut ridge_gap) = (l1, 0.0, 0.0);
        for ((&b, &slope), norm) in beta.iter().zip(slopes).zip(norms) {
            if b == 0.0 && slope.abs() <= l1 {
                continue;
            }
            let ideal = l1.copysign(if b == 0.0 { -slope } else { b });
            let miss = -slope - l2 * b - ideal;
            let pull = ideal + miss - miss.clamp(-noise * norm.sqrt(), noise * norm.sqrt());
            (largest, aligned) = (largest.max(pull.abs()), aligned + pull * b);
            ridge_gap += (pull - ideal).powi(2) / (2.0 * l2);
        }
        // The dual point is the residuals, shrunk until no column correlates with them by more
        // than `l1`. With an L2 penalty they need not shrink, which gives a second bound.
        let (size, shrink) = (
            beta.iter().map(|b| b.abs()).sum::<f64>(),
            if largest > 0.0 { l1 / largest } else { 1.0 },
        );
        let smooth = 0.5 * (squares.max(0.0) + l2 * f64::dot(beta, beta));
        let gap = (1.0 - shrink).powi(2) * smooth + l1 * size - shrink * aligned;
        (if l2 > 0.0 { gap.min(ridge_gap) } else { gap }.max(0.0), smooth + l1 * size)
    }

    /// Fits from the present coefficients.
    pub(super) fn solve(&mut self, alpha: f64, l1_ratio: f64, budget: Budget) -> Result<()> {
        let strength = alpha * self.total_weight;
        let penalty = Penalty { l1: strength * l1_ratio, l2: strength * (1.0 - l1_ratio) };
        let (mut left, mut last, mut setbacks) = (budget.max_iter, f64::INFINITY, 0);
        let allowed = |value: f64, origin: f64| budget.tol * value + 1e-15 * origin;
        loop {
            let (gap, value) = self.gap_at(penalty, self.present.0, &self.beta, &self.present.1);
            (self.gap, self.sweeps) = (gap / self.total_weight, budget.max_iter - left);
            if gap <= allowed(value, self.origin.0) {
                return Ok(());
            } else if gap > 0.5 * last && self.hessian.is_single() {
                self.hessian = Self::columns(&self.problem, self.x, false);
                self.measure();
            } else if gap >= last || gap.is_nan() {
                setbacks += 1;
            }
            if left == 0 || setbacks > 20 {
                let reason = format!(
                    "its duality gap is {:.1e} of the objective; raise `alpha`, `tol` or `max_iter`",
                    gap / value
                );
                return Err(Error::NotConverged {
                    solver: "coordinate descent",
                    iterations: self.sweeps,
                    reason,
                });
            }
            // One descent is only as precise as its columns; the next corrects it.
            let floor = gap * if self.hessian.is_single() { 2e-4 } else { 1e-9 };
            let (mut beta, (squares, gradient)) = (self.beta.clone(), &self.present);
            let excess = &|beta: &[f64], slopes: &[f64]| {
                let change =
                    (0..beta.len()).map(|j| (beta[j] - self.beta[j]) * (slopes[j] + gradient[j]));
                let (gap, value) =
                    self.gap_at(penalty, squares + change.sum::<f64>(), beta, slopes);
                gap / (0.8 * allowed(value, self.origin.0)).max(floor)
            };
            let context = self.problem.context;
            let quadratic = Quadratic { gradient, penalty, period: usize::MAX, excess, context };
            self.hessian.descend(&quadratic, &mut beta, &mut left)?;
            (self.beta, last) = (beta, gap);
            self.measure();
        }
    }

    /// The present coefficients, followed by the score at the shift.
    pub(super) fn shifted_parameters(&self) -> Vec<f64> {
        [&self.beta[..], &[self.y_centre + self.level]].concat()
    }

    pub(super) fn intercept(&self) -> f64 {
        self.x.intercept(&self.shifted_parameters())
    }
}
