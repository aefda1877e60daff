//! The model of least squares and ridge regression.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    FeatureWeights, Features, Float, Predict, PredictRow, Result, Saved, Schema, Scratch,
    TargetShape, check,
};
use wellfit_core_linalg::Solution;

use crate::Inference;
use crate::scorer::Scorer;

/// A fitted linear function. `P` is what it predicts: `Vec<f64>` for one target, and
/// `DMatrix<f64>` for several.
///
/// Predicting takes `O(columns)` time for each row and target, in `f64` whatever the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearModel<P = Vec<f64>> {
    pub(crate) scorer: Scorer,
    rank: usize,
    pub(crate) inference: Vec<Inference>,
    #[serde(skip)]
    shape: PhantomData<P>,
}

impl<P> LinearModel<P> {
    pub(crate) fn new(inputs: &Schema, Solution { parameters, rank }: Solution) -> Self {
        let scorer = Scorer { inputs: inputs.clone(), parameters };
        Self { scorer, rank, inference: Vec::new(), shape: PhantomData }
    }

    /// The same model, as one that predicts `Q`.
    pub(crate) fn reshaped<Q>(self) -> LinearModel<Q> {
        LinearModel {
            scorer: self.scorer,
            rank: self.rank,
            inference: self.inference,
            shape: PhantomData,
        }
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.scorer.inputs
    }

    /// The number of independent columns, not counting the intercept. If this is below the number
    /// of columns, other coefficients fit as well, and these are the smallest.
    pub fn rank(&self) -> usize {
        self.rank
    }
}

impl LinearModel {
    /// The coefficient of each column.
    pub fn coefficients(&self) -> &[f64] {
        &self.scorer.parameters[..self.inputs().len()]
    }

    /// The prediction for a row of zeros.
    pub fn intercept(&self) -> f64 {
        self.scorer.parameters[self.inputs().len()]
    }

    /// Standard errors and p-values, if they were asked for.
    pub fn inference(&self) -> Option<&Inference> {
        self.inference.first()
    }
}

impl LinearModel<DMatrix<f64>> {
    /// The coefficients, one row for each target.
    pub fn coefficients(&self) -> DMatrix<f64> {
        self.scorer.coefficients()
    }

    /// The intercept of each target.
    pub fn intercepts(&self) -> Vec<f64> {
        self.scorer.intercepts()
    }

    /// Each target's standard errors and p-values; empty unless they were asked for.
    pub fn inference(&self) -> &[Inference] {
        &self.inference
    }
}

impl<X: Features + ?Sized, P: TargetShape> Predict<X> for LinearModel<P> {
    type Output = P;

    fn predict(&self, x: &X) -> Result<P> {
        Ok(P::from_columns(self.scorer.scores(x)?, self.scorer.outputs().len()))
    }
}

impl<F: Float> PredictRow<[F]> for LinearModel {
    type Value<'a> = f64;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        self.scorer.only_score(row, scratch)
    }
}

/// One row's predictions of several targets are appended to the caller's buffer.
impl<F: Float> wellfit_core::TransformRow<[F]> for LinearModel<DMatrix<f64>> {
    type Float = f64;

    fn transform_row(&self, row: &[F], out: &mut Vec<f64>, scratch: &mut Scratch) -> Result<()> {
        self.scorer.score_row(row, scratch, |_, score| out.push(score))
    }
}

impl<P> FeatureWeights for LinearModel<P> {
    fn feature_weights(&self) -> Vec<f64> {
        self.scorer.feature_weights()
    }
}

impl<P: TargetShape> Saved for LinearModel<P> {
    fn tag() -> String {
        if P::SEVERAL { "multi-target-linear" } else { "linear" }.into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.scorer.validate()? == 1 || P::SEVERAL, "it has several targets")
    }
}
