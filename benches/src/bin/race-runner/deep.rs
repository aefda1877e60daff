//! Convolutional, recurrent and attention networks.

use wellfit::nn::parallel::in_pool;
use wellfit::nn::*;
use wellfit::optim::{Optimizer, Rule};
use wellfit::prelude::*;
use wellfit::{Float, View, random};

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
            let (cell, hidden) = (if model == "gru" { Cell::Gru } else { Cell::Lstm }, job.param("hidden")?);
            (steps.then(Recurrence::new(cell, SIDE, hidden).last_only(true).build(rng)?), hidden)
        }
    };
    Ok(body.then(Dense::new(features, classes, rng)))
}

/// The listed rows, on the tape.
fn batch<F: Float>(tape: &mut Tape, x: View<'_, F>, rows: &[usize]) -> Var {
    let (mut batch, mut buffer) = (tape.pool().tensor([rows.len(), x.n_cols()]), Vec::new());
    for (to, &row) in batch.chunks_mut(x.n_cols()).zip(rows) {
        to.iter_mut().zip(x.read_row(row, &mut buffer)).for_each(|(to, x)| *to = x.as_f64() as f32);
    }
    tape.constant(batch)
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    if !["vgg", "lstm", "gru", "transformer"].contains(&job.model.as_str()) {
        return Ok(None);
    }
    if !matches!(job.want, Want::Proba) {
        return job.unsupported();
    }
    let (x, y, size) = (inputs.train.view()?, job.classes()?, job.param("batch")?);
    let classes = y.iter().max().map_or(0, |&last| last as usize + 1);
    let fit = || {
        let mut net = network(job, classes)?;
        let mut learner = Learner::new(Optimizer::new(Rule::ADAM, job.param("learning_rate")?), &net)?;
        for epoch in 0..job.param("epochs")? {
            for rows in random::permutation(y.len(), epoch).chunks(size) {
                learner.step(&mut net, |net, tape| {
                    let labels = Tensor::from_fn([rows.len()], |at| y[rows[at]] as f32);
                    let (x, labels) = (batch(tape, x, rows), tape.constant(labels));
                    let scores = net.forward(tape, x)?;
                    tape.loss(Loss::CROSS_ENTROPY, scores, labels)
                })?;
            }
        }
        Ok(net.then(Softmax))
    };
    let answer = |net: &Sequential| {
        let (x, tape, mut values) = (inputs.test().view()?, &mut Tape::new(Mode::Inference), Vec::new());
        for rows in Vec::from_iter(0..x.n_rows()).chunks(size) {
            tape.reset(Mode::Inference);
            let x = batch(tape, x, rows);
            let probabilities = net.forward(tape, x)?;
            values.extend(tape.value(probabilities).iter().map(|&p| f64::from(p)));
        }
        Ok(Output::Matrix(DMatrix::from_row_slice(x.n_rows(), classes, &values)))
    };
    repeat(job, || in_pool(fit), |net| in_pool(|| answer(net)), |_| Ok(None)).map(Some)
}
