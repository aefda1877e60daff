//! The penalised likelihood, as the optimizers see it.

use std::ops::Range;

use wellfit_core::{AnyMatrix, AnyView, Result};
use wellfit_core_linalg::{Design, Real};
use wellfit_optim::{Curvature, Lbfgs, Minimum, Newton, Objective, Stopping, Update};

use super::hessian::{Hessian, Schedule};
use super::{Family, Sample};
use crate::scorer::Scorer;

pub(crate) struct Likelihood<'a> {
    pub(crate) sample: Sample<'a>,
    pub(crate) family: Family<'a>,
    pub(crate) design: Design<'a>,
    pub(crate) intercept: bool,
    /// One for each of three or more classes, and else one.
    pub(crate) outputs: usize,
    /// The sample's weights over their mean, which keeps them within the range of `f32`.
    pub(crate) weights: Option<Vec<f64>>,
    mean_weight: f64,
    /// The scores of the best constant model.
    baseline: Vec<f64>,
    pub(crate) penalty: f64,
    /// Whether `f32` is precise enough for the Hessian, and for passes over `f32` data.
    pub(super) single: bool,
    pub(super) schedule: Schedule,
    pub(super) hessian: Option<Hessian>,
}

/// The steps that L-BFGS remembers. On sparse data a long history costs more than the data.
fn memory(sample: Sample<'_>) -> usize {
    if sample.x.is_sparse() {
        (sample.x.n_stored() / sample.x.n_cols() / 4).clamp(6, 30)
    } else {
        30
    }
}

impl<'a> Likelihood<'a> {
    pub(crate) fn new(sample: Sample<'a>, family: Family<'a>, intercept: bool) -> Result<Self> {
        Self::on(
            Design::new(sample.x, sample.weights, intercept).shared(sample.context.collective)?,
            sample,
            family,
            intercept,
        )
    }

    pub(crate) fn on(
        design: Design<'a>,
        sample: Sample<'a>,
        family: Family<'a>,
        intercept: bool,
    ) -> Result<Self> {
        let (n, p, outputs) = (sample.x.n_rows(), sample.x.n_cols(), family.outputs());
        let limits = sample.context.limits;
        limits.check_matrix::<f64>("the scores of every row and class", n, outputs)?;
        limits.check_matrix::<f64>(
            "the solver's history of coefficients",
            outputs * (2 * memory(sample) + 4),
            p,
        )?;
        let collective = sample.context.collective;
        let rows = collective.count(n)?;
        let mean_weight = collective.total(sample.total_weight())? / rows as f64;
        let weights: Option<Vec<f64>> =
            sample.weights.map(|all| all.iter().map(|weight| weight / mean_weight).collect());
        // Targets in any unit could overflow `f32`.
        let single = design.suits_f32() && !matches!(family, Family::Poisson(_));
        let schedule = Schedule::new(sample.x, rows, outputs, limits);
        let baseline = family.baseline(weights.as_deref(), collective)?;
        Ok(Self {
            sample,
            family,
            design,
            intercept,
            outputs,
            weights,
            mean_weight,
            baseline,
            penalty: 0.0,
            single,
            schedule,
            hessian: None,
        })
    }

    /// Minimises the weighted loss plus `‖β‖² / (2c)`, from `start` or the best constant model.
    pub(crate) fn minimize(
        &mut self,
        c: f64,
        stopping: Stopping,
        start: Option<Vec<f64>>,
    ) -> Result<Minimum> {
        let (start, context) = (self.begin(c, start), self.sample.context);
        if self.schedule.always_exact() {
            Newton { stopping }.minimize(self, start, context)
        } else {
            Lbfgs { memory: memory(self.sample), stopping }
                .minimize_preconditioned(self, start, context)
        }
    }

    /// The weighted second derivative of each row's loss, where there is one output.
    pub(crate) fn curvatures(&self, x: &[f64]) -> Vec<f64> {
        let mut scores = self.design.scores::<f64>(x);
        let (mut curvatures, weights) = (vec![0.0; scores.len()], self.weights.as_deref());
        self.family.evaluate(0..scores.len(), weights, &mut scores, Some(&mut curvatures));
        // A loss can be straight in every row that bears on some parameter.
        let mean = curvatures.iter().sum::<f64>() / scores.len() as f64;
        let floor = 1e-9 * if mean > 0.0 { mean } else { 1.0 };
        for (row, curvature) in curvatures.iter_mut().enumerate() {
            *curvature += floor * weights.map_or(1.0, |weights| weights[row]);
        }
        curvatures
    }

    /// The length of one output's parameters.
    pub(super) fn width(&self) -> usize {
        self.sample.x.n_cols() + 1
    }

    /// Sets the penalty, and returns the point to start from.
    pub(crate) fn begin(&mut self, c: f64, start: Option<Vec<f64>>) -> Vec<f64> {
        (self.penalty, self.hessian) = ((c * self.mean_weight).recip(), None);
        self.schedule.restart();
        start.unwrap_or_else(|| {
            let mut start = vec![0.0; self.outputs * self.width()];
            for (run, &level) in start.chunks_exact_mut(self.width()).zip(&self.baseline) {
                run[run.len() - 1] = if self.intercept { level } else { 0.0 };
            }
            start
        })
    }

    /// Whether an unpenalised loss of `value` proves that every row is classified correctly.
    pub(crate) fn separates(&self, value: f64) -> bool {
        let weights = self.weights.iter().flatten().filter(|&&weight| weight > 0.0);
        value < 0.69 * weights.fold(1.0, |least, weight| weight.min(least))
    }

    pub(crate) fn scorer(&self, x: &[f64]) -> Scorer {
        Scorer::of(&self.design, self.sample.schema, x)
    }

    /// Whether passes over the data run in `f32`.
    pub(super) fn passes_in_f32(&self) -> bool {
        let narrow = matches!(self.sample.x, AnyMatrix::Dense(AnyView::F32(_)));
        self.single && narrow && matches!(self.family, Family::Classes(..))
    }

    /// The loss and its gradient, without the penalty.
    pub(crate) fn data_term<T: Real>(&self, x: &[f64]) -> (f64, Vec<f64>) {
        self.design.gradient(x, &|rows: Range<usize>, scores: &mut [T]| {
            self.family.evaluate(rows, self.weights.as_deref(), scores, None)
        })
    }

    /// Removes what the model cannot or need not learn: an intercept that is off, and whatever
    /// all classes have in common, which changes no probability.
    fn project(&self, vector: &mut [f64]) {
        let width = self.width();
        if !self.intercept {
            vector.chunks_exact_mut(width).for_each(|run| run[width - 1] = 0.0);
        }
        if self.outputs > 1 {
            let mut sums = vec![0.0; width];
            for run in vector.chunks_exact(width) {
                sums.iter_mut().zip(run).for_each(|(sum, value)| *sum += value);
            }
            let share = (self.outputs as f64).recip();
            for run in vector.chunks_exact_mut(width) {
                run.iter_mut().zip(&sums).for_each(|(value, sum)| *value -= sum * share);
            }
        }
    }
}

impl Objective for Likelihood<'_> {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (value, mut slopes) =
            if self.passes_in_f32() { self.data_term::<f32>(x) } else { self.data_term::<f64>(x) };
        let collective = self.sample.context.collective;
        let mut value = collective.sum(&mut slopes).and_then(|()| collective.total(value))?;
        if self.hessian.is_none() && !slopes.iter().all(|slope| slope.is_finite()) {
            if std::mem::take(&mut self.single) {
                return self.evaluate(x, gradient);
            }
            return Err(self.sample.schema.blame(self.sample.x, false));
        }
        self.schedule.count_pass();
        gradient.copy_from_slice(&slopes);
        for (slopes, run) in
            gradient.chunks_exact_mut(self.width()).zip(x.chunks_exact(self.width()))
        {
            let weights = &run[..run.len() - 1];
            value += 0.5 * self.penalty * f64::dot(weights, weights);
            slopes
                .iter_mut()
                .zip(weights)
                .for_each(|(slope, weight)| *slope += self.penalty * weight);
        }
        self.project(gradient);
        Ok(value)
    }
}

impl Curvature for Likelihood<'_> {
    fn update(&mut self, x: &[f64], steps_left: f64) -> Result<Update> {
        let Some(plan) = self.schedule.next(self.hessian.is_some(), steps_left) else {
            let rough = matches!(self.hessian, Some(Hessian::Diagonal(_)));
            return Ok(if rough { Update::Rough } else { Update::Close });
        };
        self.hessian = None;
        let (hessian, update) = self.build_hessian(x, plan)?;
        self.hessian = Some(hessian);
        Ok(update)
    }

    fn solve(&self, vector: &mut [f64]) {
        if let Some(hessian) = &self.hessian {
            hessian.solve(vector, self.width());
        }
        self.project(vector);
    }
}
