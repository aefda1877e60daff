//! The model of the linear regressors that iterate.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    FeatureWeights, Features, Float, Predict, PredictRow, Result, Saved, Schema, Scratch,
    StopReason, check,
};

use crate::scorer::Scorer;

/// A linear function of one target, and how its solver ended.
///
/// Predicting takes time in proportion to the values stored, in `f64` whatever the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IterativeModel {
    pub(crate) scorer: Scorer,
    pub(crate) iterations: usize,
    pub(crate) stop: StopReason,
    gap: Option<f64>,
}

impl IterativeModel {
    pub(crate) fn new(
        inputs: &Schema,
        parameters: Vec<f64>,
        iterations: usize,
        gap: Option<f64>,
    ) -> Self {
        let scorer = Scorer { inputs: inputs.clone(), parameters };
        Self { scorer, iterations, stop: StopReason::Converged, gap }
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.scorer.inputs
    }

    /// The coefficient of each column.
    pub fn coefficients(&self) -> &[f64] {
        self.scorer.parameters.split_last().map_or(&[], |(_, coefficients)| coefficients)
    }

    /// The prediction for a row of zeros.
    pub fn intercept(&self) -> f64 {
        self.scorer.parameters[self.inputs().len()]
    }

    /// The steps or sweeps that the solver took.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// Why the solver stopped.
    pub fn stop_reason(&self) -> StopReason {
        self.stop
    }

    /// For the elastic net, a proven bound on how far its objective lies above the minimum.
    pub fn duality_gap(&self) -> Option<f64> {
        self.gap
    }
}

impl<X: Features + ?Sized> Predict<X> for IterativeModel {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        self.scorer.scores(x)
    }
}

impl<F: Float> PredictRow<[F]> for IterativeModel {
    type Value<'a> = f64;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        self.scorer.only_score(row, scratch)
    }
}

impl FeatureWeights for IterativeModel {
    fn feature_weights(&self) -> Vec<f64> {
        self.scorer.feature_weights()
    }
}

impl Saved for IterativeModel {
    fn tag() -> String {
        "iterative-linear".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.scorer.validate()? == 1, "it has several targets")
    }
}
