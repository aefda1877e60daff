//! Naive Bayes for counts.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, Classification, Complexity, CrossFit, Dataset, Features, Fit, Label, Labels,
    PartialFit, Result, Saved, StopReason, check,
};
use wellfit_core_linalg::Real;

use super::{Batch, with_batch};
use crate::LogisticModel;
use crate::family::{adjustments, estimator, wraps_classifier};
use crate::scorer::Scorer;

/// Naive Bayes for counts, such as those of words. It is the usual baseline for text: quick and
/// often accurate, though its probabilities are too sure.
///
/// A class's share of column `j` is `(countⱼ + alpha) / Σ (count + alpha)`, and its prior is its
/// share of the rows. The only setting, `alpha`, is above 0, and 1 by default.
///
/// It fits in one pass over the non-zeros, also batch by batch, where new classes may appear.
/// Negative, missing or infinite training values are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_linear_models::MultinomialNaiveBayes;
///
/// let model = MultinomialNaiveBayes::new().fit(&dmatrix![5.0, 1.0; 0.0, 4.0], &["a", "b"])?;
/// assert_eq!(model.predict(&dmatrix![0.0, 2.0])?, ["b"]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MultinomialNaiveBayes {
    /// The count that is added to every column of every class.
    pub alpha: f64,
}

estimator!(MultinomialNaiveBayes: Classification { alpha: f64 = 1.0 });

/// A fitted [`MultinomialNaiveBayes`]. It dereferences to its linear model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MultinomialNaiveBayesModel<L> {
    model: LogisticModel<L>,
    /// For each class, the sum of each column and then the weight of its rows.
    counts: Vec<f64>,
}

wraps_classifier!(MultinomialNaiveBayesModel);

impl MultinomialNaiveBayes {
    fn count(&self, batch: &Batch<'_>, earlier: &[f64]) -> Result<(Scorer, Vec<f64>)> {
        check::positive("alpha", self.alpha)?;
        let (sample, p) = (batch.sample, batch.sample.x.n_cols());
        let (mut counts, mut negative) = (batch.carry(earlier, p + 1), false);
        for (row, &class) in batch.codes.iter().enumerate() {
            let (run, weight) = (&mut counts[class as usize * (p + 1)..][..=p], sample.weight(row));
            sample.x.each_in_row(row, |col, value| {
                run[col] += weight * value;
                negative |= value < 0.0;
            });
            run[p] += weight;
        }
        if let Some((row, col, value)) =
            negative.then(|| sample.x.find(|value| value < 0.0)).flatten()
        {
            return Err(sample.schema.error_at(
                row,
                col,
                format_args!("{value} is below 0, so it is not a count"),
            ));
        }
        let mut parameters = counts.clone();
        for run in parameters.chunks_exact_mut(p + 1) {
            let total = run[..p].iter().sum::<f64>() + self.alpha * p as f64;
            run[..p].iter_mut().for_each(|count| *count = (*count + self.alpha) / total);
        }
        f64::ln_each(&mut parameters);
        if !parameters.iter().all(|parameter| parameter.is_finite()) {
            return Err(sample.schema.blame(sample.x, false));
        } else if batch.earlier.len() == 2 {
            let first: Vec<f64> = parameters.drain(..=p).collect();
            f64::add_scaled(&mut parameters, -1.0, &first);
        }
        Ok((Scorer { inputs: sample.schema.clone(), parameters }, counts))
    }

    fn learn<X: Features + ?Sized, Y: Labels + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        known: Option<&MultinomialNaiveBayesModel<Y::Label>>,
    ) -> Result<MultinomialNaiveBayesModel<Y::Label>> {
        with_batch(data, known.map(|known| (known.inputs(), known.classes())), |classes, batch| {
            let (scorer, counts) = self.count(batch, known.map_or(&[], |known| &known.counts))?;
            let model = LogisticModel {
                scorer,
                classes,
                sharpness: 1.0,
                iterations: 0,
                stop: StopReason::Converged,
            };
            Ok(MultinomialNaiveBayesModel { model, counts })
        })
    }
}

impl Complexity for MultinomialNaiveBayes {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        adjustments(self, "alpha", self.alpha, [3.0, 10.0], Self::alpha)
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        adjustments(self, "alpha", self.alpha, [0.3, 0.1], Self::alpha)
    }
}

super::batch_learner!(MultinomialNaiveBayes => MultinomialNaiveBayesModel);

impl<L: Label + Serialize + DeserializeOwned> Saved for MultinomialNaiveBayesModel<L> {
    fn tag() -> String {
        "multinomial-naive-bayes".into()
    }

    fn validate(&self) -> Result<()> {
        self.model.validate()?;
        let sound = self.counts.len() == self.classes().len() * (self.inputs().len() + 1);
        check::invariant(sound, "its counts do not match its columns")
    }
}
