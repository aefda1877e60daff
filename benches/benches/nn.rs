//! Matrix products, training steps, and the estimators built on them.

use criterion::Criterion;
use wellfit::nn::*;
use wellfit::optim::{Optimizer, Rule};
use wellfit::prelude::*;
use wellfit::random::generator;
use wellfit_benches::{Problem, SIZES, time_each};

fn normal(shape: [usize; 2]) -> Tensor {
    Init::Normal(1.0).tensor(shape, [1, 1], &mut generator(0, 0))
}

fn done(work: impl FnOnce()) -> Result<()> {
    work();
    Ok(())
}

fn layers(criterion: &mut Criterion, [rows, inputs, width]: [usize; 3]) -> Result<()> {
    let (rng, x, g) = (&mut generator(0, 0), normal([rows, inputs]), normal([rows, width]));
    let layer: Dense = Dense::new(inputs, width, rng);
    let (mut rough, weight) = (layer.clone(), layer.weight.matrix());
    Quantizer::Dynamic.apply(&mut rough, &x)?;
    let integers = rough.weight.integers().ok_or_else(|| Error::data("it is not quantized"))?;
    let mut out = Tensor::zeros([rows.max(inputs), width.max(inputs)]);
    let mut net = Sequential::new()
        .then(layer.clone())
        .then(BatchNorm::new(width).relu(true))
        .then(Dropout(0.1))
        .then(Dense::new(width, width, rng).activation(Activation::Gelu))
        .then(LayerNorm::new(width))
        .then(Dense::new(width, 10, rng));
    let y = Tensor::from_fn([rows], |row| (row % 10) as f32);
    let mut learner = Learner::new(Optimizer::new(Rule::ADAM, 1e-3), &net)?;
    time_each!(criterion, format!("layers {rows}x{inputs}x{width}"), {
        "forward" => done(|| Product::new(x.matrix(), weight).write(&mut out)),
        "weights' gradient" => done(|| Product::new(x.matrix().transposed(), g.matrix()).write(&mut out)),
        "inputs' gradient" => done(|| Product::new(g.matrix(), weight.transposed()).write(&mut out)),
        "forward, 8-bit" => done(|| integers.multiply(&x, None, &mut out[..rows * width])),
        "step" => learner.step(&mut net, |net, tape| {
            let (x, y) = (tape.input(&x), tape.input(&y));
            net.forward(tape, x).and_then(|scores| tape.loss(Loss::CROSS_ENTROPY, scores, y))
        }),
        "infer" => net.infer(&x),
    });
    Ok(())
}

fn quantized(criterion: &mut Criterion, batch: usize) -> Result<()> {
    let rng = &mut generator(0, 0);
    let mut compare = |name: &str, exact: Sequential, sample: &[usize]| -> Result<()> {
        let shape = Shape::new(sample)?.inserted(0, batch)?;
        let (x, mut rough) =
            (Init::Normal(1.0).tensor(shape, [1, 1], &mut generator(0, 0)), exact.clone());
        Quantizer::Dynamic.apply(&mut rough, &x)?;
        let mut tape = Tape::new(Mode::Inference);
        let mut infer = |net: &Sequential| {
            tape.reset(Mode::Inference);
            let x = tape.input(&x);
            net.forward(&mut tape, x)
        };
        time_each!(criterion, format!("quantized {name}, batch {batch}"), {
            "f32" => infer(&exact),
            "8-bit" => infer(&rough),
        });
        Ok(())
    };
    let stack = Vgg::new(1).stage([32, 32]).stage([64, 64]);
    compare("vgg", stack.build(rng)?, &[28, 28, 1])?;
    compare("grouped vgg", stack.groups(8).build(rng)?, &[28, 28, 1])?;
    compare("resnet", ResNet::new(3, 1000).build(rng)?, &[224, 224, 3])?;
    let conv = Conv1d::new(64, 64, 5).build(rng)?;
    compare("conv1d", Sequential::new().then(conv), &[256, 64])?;
    for hidden in [16, 128] {
        let lstm = Recurrence::new(Cell::Lstm, 28, hidden).build(rng)?;
        compare(&format!("lstm {hidden}"), Sequential::new().then(lstm), &[28, 28])?;
    }
    let encoder = TransformerLayers::new(256, 4).encoder(rng)?;
    compare("transformer", Sequential::new().then(encoder), &[32, 256])
}

fn estimators(criterion: &mut Criterion, problem: Problem) -> Result<()> {
    let (Problem { x, y, labels }, mut scratch) = (&problem, Scratch::new());
    let classifier = MlpClassifier::new().epochs(2);
    let (model, row) = (classifier.fit(x, labels)?, x.row(0).transpose());
    time_each!(criterion, format!("networks {}", problem.name()), {
        "classifier" => classifier.fit(x, labels),
        "regressor" => MlpRegressor::new().epochs(2).fit(x, y),
        "autoencoder" => Autoencoder::new(2).epochs(2).fit_unsupervised(x),
        "predict" => model.predict(x),
        "one row" => model.predict_row(row.as_slice(), &mut scratch),
    });
    Ok(())
}

fn main() -> Result<()> {
    parallel::in_pool(|| {
        let mut criterion = Criterion::default().configure_from_args();
        for sizes in [[16, 20, 50], [100, 300, 100], [512, 1024, 1024], [8192, 40, 24]] {
            layers(&mut criterion, sizes)?;
        }
        [1, 32].into_iter().try_for_each(|batch| quantized(&mut criterion, batch))?;
        SIZES.into_iter().try_for_each(|size| estimators(&mut criterion, Problem::new(size)))?;
        criterion.final_summary();
        Ok(())
    })
}
