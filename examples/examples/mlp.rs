//! Trains a multi-layer perceptron on Fashion-MNIST, saves its weights, and then spoils the run to
//! show what the trainer finds.
//!
//! The data is the four `.gz` files of <https://github.com/zalandoresearch/fashion-mnist>. Debian's
//! package `dataset-fashion-mnist` puts them in `/usr/share/datasets/fashion-mnist`.
//!
//! `cargo run --release --example mlp -- FOLDER`. Without a folder it learns a few stripes.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::nn::*;
use wellfit::optim::{Optimizer, Rule, Schedule};
use wellfit::{Result, random};
use wellfit_examples::pictures::Pictures;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// A file to save the run in after each epoch, and to resume from
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    /// A safetensors file for the weights
    #[arg(long)]
    out: Option<PathBuf>,
}

fn network(pixels: usize) -> Sequential {
    let rng = &mut random::generator(0, 0);
    Sequential::new()
        .then(Flatten)
        .then(Dense::with_init(pixels, 256, Init::He, rng).activation(Activation::Relu))
        .then(Dropout(0.2))
        .then(Dense::with_init(256, 128, Init::He, rng).activation(Activation::Relu))
        .then(Dense::new(128, 10, rng))
}

fn train(flags: Flags) -> Result<()> {
    let [train, test] = Pictures::load(flags.folder.as_deref())?;
    let (side, mut net) = (train.side, network(train.side.pow(2)));
    println!("{}\n", net.summary([1, side, side, 1])?);

    let all = Samples::new([train.images(), train.labels()])?;
    let (held, data) = (all.subset(0..all.len() / 12)?, all.subset(all.len() / 12..all.len())?);
    let plateau = Schedule::Plateau { factor: 0.3, patience: 1, threshold: 0.0 };
    let optimizer = Optimizer::new(Rule::ADAM, 1e-3).schedule(plateau);
    let trainer = Trainer::new().optimizer(optimizer).batch_size(128).epochs(40).patience(5);
    let run = flags.checkpoint.iter().fold(trainer.on(&data).validation(&held), Run::checkpoint);
    let start = Instant::now();
    let training = run.fit(&mut net, Loss::CROSS_ENTROPY)?;
    for (at, Epoch { train_loss, validation_loss, rate, .. }) in training.history.iter().enumerate()
    {
        let held = validation_loss.unwrap_or(f64::NAN);
        println!("epoch {at:2}: loss {train_loss:.3}, validation {held:.3}, rate {rate:.0e}");
    }
    println!("kept epoch {} after {:.1?}", training.kept_epoch, start.elapsed());
    training.findings.iter().for_each(|finding| println!("{finding}"));

    let guesses = Samples::new([test.images()])?.infer(&net, 256)?.arg_max();
    let right =
        guesses.iter().zip(&test.classes).filter(|&(&guess, &class)| guess == usize::from(class));
    println!("test accuracy {:.2}%", 100.0 * right.count() as f64 / guesses.len() as f64);
    if let Some(path) = flags.out {
        Weights::of(&net)?.save(path)?;
    }

    println!("\nWith raw pixels and a hundred times the rate:");
    let raw = Samples::new([train.images().scaled(0.0, 1.0), train.labels()])?;
    let run = trainer.learning_rate(0.1).epochs(2).on(&raw);
    for finding in run.fit(&mut network(side * side), Loss::CROSS_ENTROPY)?.findings {
        println!("{finding}");
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(train)
}
