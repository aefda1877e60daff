//! Quantizes a dense, a convolutional and a recurrent network, and measures what that changes.
//!
//! `cargo run --release --example compression -- FOLDER`, with the folder of the `vgg` example.
//! Without one it learns a few stripes.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::nn::*;
use wellfit::optim::{Optimizer, Rule, Schedule};
use wellfit::{Result, random};
use wellfit_examples::pictures::Pictures;

const BATCH: usize = 128;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// The passes over the data
    #[arg(long, default_value_t = 2)]
    epochs: usize,
}

fn networks(side: usize) -> Result<[(&'static str, Sequential); 3]> {
    let rng = &mut random::generator(0, 0);
    let head = |widths: &[usize], rng: &mut _| {
        Dense::stack(widths, Activation::Relu, rng, Default::default())
    };
    let dense = Sequential::new().then(Flatten).then(head(&[side * side, 512, 256, 10], rng)?);
    let stack = Vgg::new(1).stage([32, 32]).stage([64, 64]).build(rng)?;
    let convolutional = stack.then(Flatten).then(head(&[64 * (side / 4).pow(2), 64, 10], rng)?);
    // It reads a picture's rows as steps.
    let recurrent = Sequential::new()
        .then(Reshape::new([side, side]))
        .then(Recurrence::new(Cell::Gru, side, 288).last_only(true).build(rng)?)
        .then(Dense::new(288, 10, rng));
    Ok([("Dense", dense), ("Convolutional", convolutional), ("Recurrent", recurrent)])
}

fn show(name: &str, net: &Sequential, test: &Pictures) -> Result<()> {
    let (images, mut seconds, mut guesses) = (Samples::new([test.images()])?, f64::MAX, Vec::new());
    for _ in 0..3 {
        let start = Instant::now();
        guesses = images.infer(net, BATCH)?.arg_max();
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    let (accuracy, size) = (test.percent_right(guesses), Weights::of(net)?.to_bytes()?.len());
    println!("{name:10} {accuracy:.2}% right in {:.0} ms, {size} bytes", 1e3 * seconds);
    Ok(())
}

fn compress(Flags { folder, epochs }: Flags) -> Result<()> {
    let [train, test] = Pictures::load(folder.as_deref())?;
    let data = Samples::new([train.images(), train.labels()])?;
    let shape = [train.classes.len().min(256), train.side, train.side, 1];
    let sample = Tensor::from_fn(shape, |at| f32::from(train.pixels[at]) / 255.0);
    let steps = epochs.saturating_mul(train.classes.len().div_ceil(BATCH));
    let optimizer =
        Optimizer::new(Rule::ADAM, 2e-3).schedule(Schedule::Cosine { steps, floor: 0.0 });
    let trainer = Trainer::new().optimizer(optimizer).epochs(epochs).batch_size(BATCH);

    for (name, mut exact) in networks(train.side)? {
        trainer.on(&data).fit(&mut exact, Loss::CROSS_ENTROPY)?;
        println!("{name}");
        show("f32", &exact, &test)?;
        for quantizer in [Quantizer::Dynamic, Quantizer::Calibrated] {
            let mut net = exact.clone();
            let report = quantizer.apply(&mut net, &sample)?;
            show(&format!("{quantizer:?}"), &net, &test)?;
            println!("{report}");
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(compress)
}
