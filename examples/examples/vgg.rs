//! Trains a VGG-style network on Fashion-MNIST, after showing why such networks are built so.
//!
//! The data is the four `.gz` files of <https://github.com/zalandoresearch/fashion-mnist>. Debian's
//! package `dataset-fashion-mnist` puts them in `/usr/share/datasets/fashion-mnist`.
//!
//! `cargo run --release --example vgg -- FOLDER`. Without a folder it learns a few stripes.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use clap::Parser;
use wellfit::nn::*;
use wellfit::optim::{Optimizer, Rule, Schedule};
use wellfit::{Progress, Result, random};
use wellfit_examples::pictures::Pictures;

const BATCH: usize = 128;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// The passes over the data
    #[arg(long, default_value_t = 8)]
    epochs: usize,
    /// The groups of each convolution after the first
    #[arg(long, default_value_t = 1)]
    groups: usize,
}

fn compare_filters() -> Result<()> {
    let (rng, filters) =
        (&mut random::generator(0, 0), |side| Conv2d::new(64, 64, side).without_bias());
    for (name, layers) in [
        ("One 5×5 layer", vec![filters(5)]),
        ("Two 3×3 layers see as far, with fewer weights", vec![filters(3); 2]),
        ("Eight groups divide the weights by eight", vec![filters(3).groups(8); 2]),
    ] {
        let mut net: Sequential = Sequential::new();
        for layer in layers {
            net = net.then(layer.build(rng)?);
        }
        println!("{name}\n{}\n", net.summary([1, 28, 28, 64])?);
    }
    Ok(())
}

fn train(flags: Flags) -> Result<()> {
    compare_filters()?;
    let ([train, test], rng) =
        (Pictures::load(flags.folder.as_deref())?, &mut random::generator(0, 0));
    let (side, width) = (train.side, if flags.folder.is_some() { 32 } else { 16 });
    let stack = Vgg::new(1).stage([width; 2]).stage([2 * width; 2]).groups(flags.groups);
    let mut net: Sequential = Sequential::new()
        .then(Augment { flip: true, crop: 1 })
        .named("features", stack.build(rng)?)
        .then(Flatten)
        .then(Dropout(0.25))
        .then(Dense::new(2 * width * (side / 4).pow(2), 10, rng));
    println!("{}\n", net.summary([1, side, side, 1])?);

    let steps = flags.epochs.saturating_mul(train.classes.len().div_ceil(BATCH));
    let optimizer = Optimizer::new(Rule::adamw(0.05), 3e-3).warm_up(steps / 20);
    let optimizer = optimizer.schedule(Schedule::Cosine { steps, floor: 0.0 });
    let (data, start) = (Samples::new([train.images(), train.labels()])?, Instant::now());
    let shown = AtomicUsize::new(0);
    let show = |progress: Progress<'_>| {
        let (done, loss) = (progress.done, progress.loss.unwrap_or(f64::NAN));
        // Progress also comes within an epoch.
        if shown.swap(done, Ordering::Relaxed) < done {
            println!("epoch {done}: loss {loss:.3} after {:.0?}", start.elapsed());
        }
        ControlFlow::Continue(())
    };
    let trainer = Trainer::new().optimizer(optimizer).epochs(flags.epochs).batch_size(BATCH);
    trainer.on(&data).observer(&show).fit(&mut net, Loss::CROSS_ENTROPY)?;

    let guesses = Samples::new([test.images()])?.infer(&net, BATCH)?.arg_max();
    let right =
        guesses.iter().zip(&test.classes).filter(|&(&guess, &class)| guess == usize::from(class));
    println!("test accuracy {:.2}%", 100.0 * right.count() as f64 / guesses.len() as f64);
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(train)
}
