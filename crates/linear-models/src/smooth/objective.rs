//! The penalised likelihood, as the optimizers see it.

use std::ops::Range;

use wellfit_core::{AnyView, Context, Result};
use wellfit_core_linalg::{Design, Real};
use wellfit_optim::{Curvature, LogisticLoss, Loss, Objective, SoftmaxLoss, Update};

use super::Sample;
use super::hessian::{Hessian, Schedule};
use crate::scorer::Scorer;

pub(super) struct Likelihood<'a> {
    pub(super) sample: Sample<'a>,
    pub(super) design: Design<'a>,
    pub(super) intercept: bool,
    /// One for two classes, and else one for each.
    pub(super) outputs: usize,
    /// The weights were divided by this, which keeps them within the range of `f32`.
    mean_weight: f64,
    pub(super) penalty: f64,
    /// Whether `f32` is precise enough for the Hessian, and for passes over `f32` data.
    pub(super) single: bool,
    pub(super) schedule: Schedule,
    pub(super) hessian: Option<Hessian>,
}

impl<'a> Likelihood<'a> {
    pub(super) fn new(mut sample: Sample<'a>, intercept: bool) -> Result<Self> {
        let (n, p) = (sample.x.n_rows(), sample.x.n_cols());
        let outputs = if sample.n_classes == 2 { 1 } else { sample.n_classes };
        let limits = sample.context.limits;
        limits.check_matrix::<f64>("the scores of every row and class", n, outputs)?;
        limits.check_matrix::<[f64; 64]>("the solver's history of coefficients", outputs, p)?;
        let mean_weight = wellfit_core::check::weights(sample.weights.as_deref(), n)? / n as f64;
        sample.weights.iter_mut().flatten().for_each(|weight| *weight /= mean_weight);
        let design = Design::new(sample.x, sample.weights.as_deref(), intercept);
        let (single, schedule) = (design.suits_f32(), Schedule::new(n, p, outputs, limits));
        Ok(Self {
            sample,
            design,
            intercept,
            outputs,
            mean_weight,
            penalty: 0.0,
            single,
            schedule,
            hessian: None,
        })
    }

    pub(super) fn context(&self) -> Context<'a> {
        self.sample.context
    }

    pub(super) fn suits_newton(&self) -> bool {
        self.schedule.always_exact()
    }

    /// The length of one output's parameters.
    pub(super) fn width(&self) -> usize {
        self.sample.x.n_cols() + 1
    }

    /// Sets the penalty, and returns the point to start from.
    pub(super) fn begin(&mut self, c: f64, start: Option<Vec<f64>>) -> Vec<f64> {
        (self.penalty, self.hessian) = ((c * self.mean_weight).recip(), None);
        self.schedule.restart();
        start.unwrap_or_else(|| {
            let Sample { codes, n_classes, .. } = self.sample;
            let weights = self.sample.weights.as_deref();
            let baseline = match self.outputs {
                1 => LogisticLoss.baseline(codes, weights),
                _ => SoftmaxLoss { n_classes }.baseline(codes, weights),
            };
            let mut start = vec![0.0; self.outputs * self.width()];
            for (run, level) in start.chunks_exact_mut(self.width()).zip(baseline) {
                run[run.len() - 1] = if self.intercept { level } else { 0.0 };
            }
            start
        })
    }

    /// Whether an unpenalised loss of `value` proves that every row is classified correctly.
    pub(super) fn separates(&self, value: f64) -> bool {
        let weights = self.sample.weights.iter().flatten().filter(|&&weight| weight > 0.0);
        value < 0.69 * weights.fold(1.0, |least, weight| weight.min(least))
    }

    pub(super) fn scorer(&self, x: &[f64]) -> Scorer {
        let mut parameters = x.to_vec();
        for run in parameters.chunks_exact_mut(self.width()) {
            run[run.len() - 1] = self.design.intercept(run);
        }
        Scorer { inputs: self.sample.schema.clone(), parameters }
    }

    /// Whether passes over the data run in `f32`.
    pub(super) fn passes_in_f32(&self) -> bool {
        self.single && matches!(self.sample.x, AnyView::F32(_))
    }

    fn data_term<T: Real>(&self, x: &[f64]) -> (f64, Vec<f64>) {
        let Sample { codes, n_classes, weights, .. } = &self.sample;
        self.design.gradient(x, &|rows: Range<usize>, scores: &mut [T]| {
            let (codes, weights) = (&codes[rows.clone()], weights.as_ref().map(|all| &all[rows]));
            match n_classes {
                2 => LogisticLoss.evaluate(codes, weights, scores, None),
                &n_classes => SoftmaxLoss { n_classes }.evaluate(codes, weights, scores, None),
            }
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
        let (mut value, slopes) =
            if self.passes_in_f32() { self.data_term::<f32>(x) } else { self.data_term::<f64>(x) };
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
