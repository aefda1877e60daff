//! The solver of the linear support vector machine, whose settings live in `wellfit-kernels-svm`.

use wellfit_core::split::Plan;
use wellfit_core::{ClassWeight, Dataset, Features, Labels, Result, StopReason, check, random};
use wellfit_core_linalg::{Design, Moments, column_moments, parallel};
use wellfit_optim::{Minimum, Stopping, sharpness};

use crate::LogisticModel;
use crate::dual::{Dual, DualLoss, Solved, signs};
use crate::scorer::Scorer;
use crate::smooth::{Family, Likelihood, Sample, with_classes};

/// Minimise `Σ wᵢ · hingeᵢ + ‖β‖² / (2c)`, for each class against the others.
#[derive(Clone, Copy, Debug)]
pub struct MarginProblem<'a> {
    /// One over the strength of the penalty.
    pub c: f64,
    /// Whether the hinge is squared.
    pub squared: bool,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// How much each class counts.
    pub class_weight: &'a ClassWeight,
    /// When to stop.
    pub stopping: Stopping,
    /// Whether missing the tolerance gives the model so far, not an error.
    pub fixed_budget: bool,
    /// The folds whose margins calibrate the probabilities; `None` estimates those from the duals.
    pub calibration_folds: Option<usize>,
}

impl MarginProblem<'_> {
    /// Fits the model and its probabilities.
    pub fn fit<X: Features + ?Sized, Y: Labels + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<LogisticModel<Y::Label>> {
        check::positive("c", self.c)?;
        with_classes(data, self.class_weight, |classes, sample, codes| {
            let (found, sharpness) = self.learn(sample, codes, classes.len(), data.groups)?;
            let scorer = Scorer { inputs: sample.schema.clone(), parameters: found.x };
            Ok(LogisticModel {
                scorer,
                classes,
                sharpness,
                iterations: found.iterations,
                stop: found.stop,
            })
        })
    }

    fn solve(&self, sample: Sample<'_>, design: &Design<'_>, targets: &[f64]) -> Result<Solved> {
        let loss = if self.squared { DualLoss::SquaredHinge } else { DualLoss::Hinge };
        let dual = Dual {
            sample,
            design,
            intercept: self.intercept,
            loss,
            targets,
            penalty: self.c.recip(),
        };
        let (found, duals) = if self.squared {
            let found = dual.minimize_smooth(self.stopping, |stopping, start| {
                let codes: Vec<u32> = targets.iter().map(|&sign| u32::from(sign > 0.0)).collect();
                let family = Family::SquaredHinge(&codes);
                Likelihood::on(design.clone(), sample, family, self.intercept)?
                    .minimize(self.c, stopping, start)
            })?;
            (found, Vec::new())
        } else {
            dual.minimize_kinked(self.stopping)?
        };
        Ok((if self.fixed_budget { found } else { found.converged("the linear SVM")? }, duals))
    }

    /// The scores that the rows would get from a fit without them, by one Newton step with the
    /// diagonal of the Hessian.
    fn left_out(
        &self,
        sample: Sample<'_>,
        design: &Design<'_>,
        targets: &[f64],
        (found, duals): &Solved,
    ) -> Vec<f64> {
        let scores = design.scores::<f64>(&found.x);
        let dual = |row: usize| match self.squared {
            true => 2.0 * targets[row] * (1.0 - targets[row] * scores[row]).max(0.0),
            false => duals[row],
        };
        let bends: Vec<f64> = (0..scores.len())
            .map(|row| 2.0 * sample.weight(row) * dual(row).abs().min(1.0))
            .collect();
        let column = |m: &Moments| match self.intercept {
            true => (m.mean, (m.scatter + self.c.recip()).recip()),
            false => (0.0, (m.scatter + m.weight * m.mean * m.mean + self.c.recip()).recip()),
        };
        let columns: Vec<(f64, f64)> =
            column_moments(sample.x, Some(&bends)).iter().map(column).collect();
        // Sparse rows start from the leverage of a row of zeros.
        let sparse = f64::from(sample.x.is_sparse());
        let of_zeros = sparse * columns.iter().map(|(mean, give)| mean * mean * give).sum::<f64>();
        parallel::map(scores.len(), 4 * sample.x.n_stored() / scores.len(), |row| {
            let mut leverage = of_zeros;
            if bends[row] > 0.0 {
                sample.x.each_in_row(row, |col, value| {
                    let (mean, give) = columns[col];
                    leverage += give * ((value - mean).powi(2) - sparse * mean * mean);
                });
            }
            scores[row] - dual(row) * leverage.max(0.0)
        })
    }

    /// The parameters of all outputs, and the factor from their scores to log-odds.
    fn learn(
        &self,
        sample: Sample<'_>,
        codes: &[u32],
        n_classes: usize,
        groups: Option<&[usize]>,
    ) -> Result<(Minimum, f64)> {
        let (n, first) = (codes.len(), usize::from(n_classes == 2));
        sample.context.limits.check_matrix::<f64>(
            "the scores of every row and class",
            n,
            n_classes,
        )?;
        let plan =
            Plan { n_rows: n, classes: Some(codes), groups, seed: Some(random::DEFAULT_SEED) };
        let parts = self.calibration_folds.map(|k| plan.folds(k)).transpose()?;
        let design = Design::new(sample.x, sample.weights, self.intercept);
        let outputs =
            parallel::map(n_classes - first, 50 * sample.x.n_stored(), |output| -> Result<_> {
                let targets = signs(codes, (first + output) as u32);
                let solved = self.solve(sample, &design, &targets)?;
                let Some(parts) = &parts else {
                    return Ok((self.left_out(sample, &design, &targets, &solved), solved.0));
                };
                let mut held = vec![0.0; n];
                for fold in 0..self.calibration_folds.unwrap_or(0) as u32 {
                    let kept: Vec<f64> = (0..n)
                        .map(|row| sample.weight(row) * f64::from(parts[row] != fold))
                        .collect();
                    check::weights(Some(&kept), n)?;
                    let (found, _) =
                        self.solve(Sample { weights: Some(&kept), ..sample }, &design, &targets)?;
                    let scores = design.scores::<f64>(&found.x);
                    (0..n)
                        .filter(|&row| parts[row] == fold)
                        .for_each(|row| held[row] = scores[row]);
                }
                Ok((held, solved.0))
            });
        let mut all =
            Minimum { x: Vec::new(), value: 0.0, iterations: 0, stop: StopReason::Converged };
        let mut margins = Vec::new();
        for output in outputs {
            let (held, found) = output?;
            margins.extend(held);
            all.x.extend(Scorer::of(&design, sample.schema, &found.x).parameters);
            all.iterations = all.iterations.max(found.iterations);
            all.stop = if found.stop == StopReason::Converged { all.stop } else { found.stop };
        }
        Ok((all, sharpness(&margins, codes, sample.weights)?))
    }
}
