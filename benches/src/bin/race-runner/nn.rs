//! Multi-layer perceptrons.

use wellfit::Float;
use wellfit::nn::MlpClassifier;
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds;

fn mlp(job: &Job) -> Result<MlpClassifier> {
    Ok(MlpClassifier::new()
        .hidden(job.param::<Vec<usize>>("hidden")?)
        .epochs(job.param("epochs")?)
        .batch_size(job.param("batch")?)
        .learning_rate(job.param("learning_rate")?)
        .patience(None))
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    match job.model.as_str() {
        "mlp" => rounds::classifier(job, inputs, mlp(job)?, |_| None).map(Some),
        _ => Ok(None),
    }
}
