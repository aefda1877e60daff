//! The perceptron.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, ClassWeight, Classification, Complexity, CrossFit, Dataset, Features, Fit, Labels,
    Result, StopReason, check, random,
};
use wellfit_core_linalg::Real;
use wellfit_optim::sharpness;

use super::{Units, mean_weight, shuffled};
use crate::LogisticModel;
use crate::family::estimator;
use crate::scorer::Scorer;
use crate::smooth::{Sample, with_classes};

/// The perceptron: after each mistake it adds the row to its class's coefficients, and takes it
/// from those of the class that won. It is a quick baseline with nothing to tune.
///
/// If a plane separates the classes it finds one, and stops. Otherwise the plain perceptron never
/// settles, and the mean of its coefficients over all steps predicts far better.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `averaged` | `true` | |
/// | `epochs` | 20 | At least 1 |
/// | `intercept` | `true` | |
/// | `class_weight` | Uniform | See [`ClassWeight`] |
/// | `seed` | 0 | Shuffles the rows anew for each epoch |
///
/// Units, cost, errors and weights are those of [`SgdClassifier`](crate::SgdClassifier). A tie
/// counts as a mistake in training, and goes to the first class in prediction. Probabilities are
/// calibrated on the training rows, so they are too sure where those are few.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_linear_models::Perceptron;
///
/// let (x, both) = (dmatrix![0.0, 0.0; 0.0, 1.0; 1.0, 0.0; 1.0, 1.0], [false, false, false, true]);
/// assert_eq!(Perceptron::new().fit(&x, &both)?.predict(&x)?, both);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Freund and Schapire (1999). scikit-learn fits each class against the others instead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Perceptron {
    /// Whether to return the mean coefficients, unless the last ones make no mistake.
    pub averaged: bool,
    /// The most passes over the rows.
    pub epochs: usize,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// How much each class counts.
    pub class_weight: ClassWeight,
    /// The seed of the shuffles.
    pub seed: u64,
}

estimator!(Perceptron: Classification {
    averaged: bool = true, epochs: usize = 20, intercept: bool = true,
    class_weight: ClassWeight = ClassWeight::Uniform, seed: u64 = random::DEFAULT_SEED,
});

impl Perceptron {
    fn learn(
        &self,
        sample: Sample<'_>,
        codes: &[u32],
        n_classes: usize,
    ) -> Result<(Scorer, usize, StopReason)> {
        check::at_least("epochs", self.epochs, 1)?;
        let units = Units::new(sample, self.intercept);
        let (lines, p, unit) = (units.rows(sample)?, sample.x.n_cols(), mean_weight(sample));
        // Of two classes, the first keeps a score of 0 and has no coefficients.
        let first = usize::from(n_classes == 2);
        let mut present = (vec![0.0; (n_classes - first) * p], vec![0.0; n_classes - first]);
        // The updates times their step numbers, from which the mean follows without a dense pass.
        let (mut dated, mut steps) = (present.clone(), 0.0);
        let mut scores = vec![0.0; n_classes];
        for epoch in 1..=self.epochs {
            let (order, mut mistakes) = (shuffled(sample, self.seed, epoch as u64), 0);
            for (at, &row) in order.iter().enumerate() {
                order.get(at + 4).inspect(|&&ahead| lines.line(ahead).prefetch());
                let (line, own) = (lines.line(row), codes[row] as usize);
                for (score, (run, level)) in
                    scores[first..].iter_mut().zip(present.0.chunks_exact(p).zip(&present.1))
                {
                    *score = line.dot(run) + level;
                }
                let rivals =
                    (0..n_classes).filter(|&class| class != own && scores[class] >= scores[own]);
                if let Some(rival) = rivals.max_by(|&a, &b| scores[a].total_cmp(&scores[b])) {
                    mistakes += 1;
                    let changes =
                        [(own, 1.0), (rival, -1.0)].into_iter().filter(|change| change.0 >= first);
                    for (output, change) in changes
                        .map(|(class, sign)| (class - first, sign * sample.weight(row) / unit))
                    {
                        for ((weights, levels), change) in
                            [(&mut present, change), (&mut dated, steps * change)]
                        {
                            line.add_to(change, &mut weights[output * p..]);
                            levels[output] += change * f64::from(self.intercept);
                        }
                    }
                }
                steps += 1.0;
            }
            sample.context.report(
                "perceptron",
                epoch,
                self.epochs,
                Some(f64::from(mistakes) / order.len() as f64),
            )?;
            if mistakes == 0 {
                return Ok((
                    units.scorer(sample.schema, &present.0, &present.1),
                    epoch,
                    StopReason::Converged,
                ));
            }
        }
        if self.averaged {
            f64::add_scaled(&mut present.0, -1.0 / steps, &dated.0);
            f64::add_scaled(&mut present.1, -1.0 / steps, &dated.1);
        }
        Ok((
            units.scorer(sample.schema, &present.0, &present.1),
            self.epochs,
            StopReason::BudgetSpent,
        ))
    }
}

impl Complexity for Perceptron {
    fn longer(&self) -> Vec<Adjustment<Self>> {
        let epochs = [self.epochs.saturating_mul(4)];
        Adjustment::counts("epochs", self.epochs, epochs, |to| self.clone().epochs(to))
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for Perceptron {
    type Model = LogisticModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        with_classes(data, &self.class_weight, |classes, sample, codes| {
            let (scorer, iterations, stop) = self.learn(sample, codes, classes.len())?;
            let sharpness = sharpness(&scorer.checked_scores(sample.x)?, codes, sample.weights)?;
            Ok(LogisticModel { scorer, classes, sharpness, iterations, stop })
        })
    }
}

impl<X: Features> CrossFit<X> for Perceptron {}
