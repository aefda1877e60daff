//! Multi-layer perceptrons.

use wellfit::Float;
use wellfit::nn::{MlpClassifier, MlpClassifierModel, Quantizer};
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{self, Extras};

fn mlp(job: &Job) -> Result<MlpClassifier> {
    Ok(MlpClassifier::new()
        .hidden(job.param::<Vec<usize>>("hidden")?)
        .epochs(job.param("epochs")?)
        .batch_size(job.param("batch")?)
        .learning_rate(job.param("learning_rate")?)
        .patience(None))
}

/// Fits, and then quantizes.
struct Quantized(MlpClassifier);

impl<F: Float> Fit<Frame<F>, Vec<i64>> for Quantized {
    type Model = MlpClassifierModel<i64>;

    fn fit_dataset(&self, data: Dataset<'_, Frame<F>, Vec<i64>>) -> Result<Self::Model> {
        let (mut model, x) = (self.0.fit_dataset(data)?, data.x.view()?);
        model.quantize(Quantizer::Dynamic, &x.rows(0..x.n_rows().min(256)))?;
        Ok(model)
    }
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    match job.model.as_str() {
        "mlp" => rounds::classifier(job, inputs, mlp(job)?, Extras::ONNX).map(Some),
        "mlp_int8" => rounds::classifier(job, inputs, Quantized(mlp(job)?), Extras::ONNX).map(Some),
        _ => Ok(None),
    }
}
