//! A fitted logistic regression.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, DecisionFunction, FeatureWeights, Features, Float, Label, Predict, PredictProba,
    PredictRow, Probabilities, Result, Saved, Schema, Scratch, StopReason, check,
};
use wellfit_core_linalg::Real;
use wellfit_optim::Minimum;

use crate::scorer::Scorer;

/// A linear classifier with labels of type `L`, whose probabilities are a logistic function of its
/// scores: a fitted [`LogisticRegression`](crate::LogisticRegression), perceptron or linear SVM.
///
/// Of classes with equal scores, it predicts the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogisticModel<L> {
    pub(crate) scorer: Scorer,
    pub(crate) classes: Classes<L>,
    /// The factor from scores to log-odds.
    pub(crate) sharpness: f64,
    pub(crate) iterations: usize,
    pub(crate) stop: StopReason,
}

impl<L> LogisticModel<L> {
    pub(super) fn new(scorer: Scorer, classes: Classes<L>, found: &Minimum) -> Self {
        Self { scorer, classes, sharpness: 1.0, iterations: found.iterations, stop: found.stop }
    }

    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.scorer.inputs
    }

    /// One row for each class; for two classes, one row whose score is above 0 for the second.
    pub fn coefficients(&self) -> DMatrix<f64> {
        self.scorer.coefficients()
    }

    /// The intercept of each row of [`coefficients`](Self::coefficients).
    pub fn intercepts(&self) -> Vec<f64> {
        self.scorer.intercepts()
    }

    /// The factor that turns scores into log-odds; 1 for logistic regression.
    pub fn sharpness(&self) -> f64 {
        self.sharpness
    }

    /// The steps that the solver took.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// Why the solver stopped.
    pub fn stop_reason(&self) -> StopReason {
        self.stop
    }
}

/// The leading class so far. With two classes, the first has no output and a score of 0.
#[derive(Clone, Copy)]
struct Leader {
    class: u32,
    score: f64,
}

impl Leader {
    fn new(binary: bool) -> Self {
        Self { class: 0, score: if binary { 0.0 } else { f64::NEG_INFINITY } }
    }

    #[inline]
    fn challenge(&mut self, binary: bool, output: usize, score: f64) {
        if score > self.score {
            *self = Self { class: output as u32 + u32::from(binary), score };
        }
    }
}

/// The code of each row's leading class.
pub(crate) fn leaders(scores: &[f64], outputs: usize) -> impl Iterator<Item = u32> + use<> {
    let mut leaders = vec![Leader::new(outputs == 1); scores.len() / outputs];
    for (output, scores) in scores.chunks_exact(leaders.len().max(1)).enumerate() {
        leaders
            .iter_mut()
            .zip(scores)
            .for_each(|(leader, &s)| leader.challenge(outputs == 1, output, s));
    }
    leaders.into_iter().map(|leader| leader.class)
}

pub(crate) fn probabilities(mut scores: Vec<f64>, outputs: usize) -> DMatrix<f64> {
    let n = scores.len() / outputs;
    if outputs == 1 {
        scores.extend_from_within(..);
        scores[..n].iter_mut().for_each(|score| *score = -*score);
        f64::sigmoid_each(&mut scores);
    } else {
        f64::softmax(&mut scores, &mut vec![0.0; n]);
    }
    DMatrix::from_vec(n, outputs.max(2), scores)
}

impl<X: Features + ?Sized, L: Label> Predict<X> for LogisticModel<L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        let leaders = leaders(&self.scorer.scores(x)?, self.scorer.outputs().len());
        Ok(self.classes.decode(leaders))
    }
}

impl<X: Features + ?Sized, L: Label> PredictProba<X> for LogisticModel<L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let mut scores = self.scorer.scores(x)?;
        scores.iter_mut().for_each(|score| *score *= self.sharpness);
        let values = probabilities(scores, self.scorer.outputs().len());
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

impl<X: Features + ?Sized, L> DecisionFunction<X> for LogisticModel<L> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        Ok(DMatrix::from_vec(x.n_rows(), self.scorer.outputs().len(), self.scorer.scores(x)?))
    }
}

impl<F: Float, L> PredictRow<[F]> for LogisticModel<L> {
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        let binary = self.classes.len() == 2;
        let mut leader = Leader::new(binary);
        self.scorer
            .score_row(row, scratch, |output, score| leader.challenge(binary, output, score))?;
        Ok(&self.classes[leader.class as usize])
    }
}

impl<L> FeatureWeights for LogisticModel<L> {
    fn feature_weights(&self) -> Vec<f64> {
        self.scorer.feature_weights()
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for LogisticModel<L> {
    fn tag() -> String {
        "logistic".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        check::invariant(
            self.sharpness > 0.0 && self.sharpness.is_finite(),
            "its sharpness is not above 0",
        )?;
        let outputs = if self.classes.len() == 2 { 1 } else { self.classes.len() };
        check::invariant(self.scorer.validate()? == outputs, "its outputs do not match its classes")
    }
}
