//! Convolutional, recurrent and attention networks.

use wellfit::nn::*;
use wellfit::prelude::*;
use wellfit::{Float, random};

use crate::job::{Inputs, Job, Want};
use crate::rounds::{Output, repeat};

/// Images are this high and wide. Sequence models read their rows as steps.
const SIDE: usize = 28;

fn network(job: &Job, classes: usize) -> Result<Sequential> {
    let rng = &mut random::generator(0, 0);
    let steps = Sequential::new().then(Reshape::new([SIDE, SIDE]));
    let (body, features) = match job.model.as_str() {
        "vgg" => {
            let width: usize = job.param("width")?;
            let stack = Vgg::new(1).stage([width; 2]).stage([2 * width; 2]);
            let body = Sequential::new()
                .then(Reshape::new([SIDE, SIDE, 1]))
                .then(stack.groups(job.param("groups")?).build(rng)?);
            (body.then(Flatten).then(Dropout(0.25)), 2 * width * (SIDE / 4).pow(2))
        }
        "transformer" => {
            let width = job.param("width")?;
            let layers = TransformerLayers::new(width, job.param("heads")?);
            let body = steps
                .then(Dense::new(SIDE, width, rng))
                .then(Positions::learned(SIDE, width, rng))
                .then(layers.layers(job.param("layers")?).encoder(rng)?);
            (body.then(GlobalPooling::Average), width)
        }
        model => {
            let (cell, hidden) =
                (if model == "gru" { Cell::Gru } else { Cell::Lstm }, job.param("hidden")?);
            (steps.then(Recurrence::new(cell, SIDE, hidden).last_only(true).build(rng)?), hidden)
        }
    };
    Ok(body.then(Dense::new(features, classes, rng)))
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    if !["vgg", "lstm", "gru", "transformer"].contains(&job.model.as_str()) {
        return Ok(None);
    }
    if !matches!(job.want, Want::Proba) {
        return job.unsupported();
    }
    let (y, size) = (job.classes()?, job.param("batch")?);
    let classes = y.iter().max().map_or(0, |&last| last as usize + 1);
    let trainer = Trainer::new().batch_size(size).epochs(job.param("epochs")?);
    let trainer = trainer.learning_rate(job.param("learning_rate")?);
    let fit = || {
        let labels = Field::classes(y.iter().map(|&class| class as usize));
        let data = Samples::new([Field::matrix(inputs.train.view()?.erase()), labels])?;
        let mut net = network(job, classes)?;
        trainer.on(&data).fit(&mut net, Loss::CROSS_ENTROPY)?;
        Ok(net.then(Softmax))
    };
    let answer = |net: &Sequential| {
        let data = Samples::new([Field::matrix(inputs.test().view()?.erase())])?;
        let probabilities = data.infer(net, size)?;
        Ok(Output::Matrix(probabilities.matrix().to_matrix().cast()))
    };
    let export = |net: &Sequential| {
        if let Some(path) = &job.onnx_out {
            net.traced([SIDE * SIDE])?.to_onnx().save(path)?;
        }
        Ok(None)
    };
    repeat(job, fit, answer, export).map(Some)
}
