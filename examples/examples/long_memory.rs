//! Compares a plain RNN, a GRU and an LSTM on a task that needs a long memory.
//!
//! Each sequence starts with one of four signs, and goes on with random others. After the last step
//! the network must name the first sign, so guessing gets 25%. The data is generated.
//!
//! `cargo run --release --example long_memory -- --steps 100 --updates 1000`

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::nn::parallel::in_pool;
use wellfit::nn::*;
use wellfit::optim::{Clip, Optimizer, Rule};
use wellfit::rand::RngExt;
use wellfit::random::{self, Generator};
use wellfit::{Result, check};

const SIGNS: usize = 4;
const HIDDEN: usize = 32;

#[derive(Parser)]
struct Flags {
    /// The length of a sequence
    #[arg(long, default_value_t = 12)]
    steps: usize,
    /// The batches to train on
    #[arg(long, default_value_t = 40)]
    updates: usize,
    /// The runs of each setting, from different weights
    #[arg(long, default_value_t = 1)]
    runs: u64,
}

/// One-hot sequences, and their first signs.
fn batch(size: usize, steps: usize, rng: &mut Generator) -> [Tensor; 2] {
    let mut x = Tensor::zeros([size, steps, 2 * SIGNS]);
    let first = Tensor::from_fn([size], |_| rng.random_range(0..SIGNS) as f32);
    for (at, step) in x.chunks_mut(2 * SIGNS).enumerate() {
        let sign = if at % steps == 0 {
            first[at / steps] as usize
        } else {
            rng.random_range(SIGNS..2 * SIGNS)
        };
        step[sign] = 1.0;
    }
    [x, first]
}

fn loss(net: &Sequential, tape: &mut Tape, x: Var, first: &Tensor) -> Result<Var> {
    let (scores, first) = (net.forward(tape, x)?, tape.input(first));
    tape.loss(Loss::CROSS_ENTROPY, scores, first)
}

/// The gradient at the first step's input, as a share of that at the last.
fn reach(net: &Sequential, [x, first]: &[Tensor; 2]) -> Result<f64> {
    let (tape, steps) = (&mut Tape::new(Mode::Evaluation), x.shape()[1]);
    let x = tape.variable(x);
    let loss = loss(net, tape, x, first)?;
    tape.backward(loss)?;
    let size = |step| {
        let rows = tape.gradient(x).into_iter().flat_map(Tensor::rows);
        rows.skip(step).step_by(steps).map(kernels::squares).sum::<f64>().sqrt()
    };
    Ok(size(0) / size(steps - 1))
}

/// The accuracy, the seconds, the reach before training, and the longest gradient in it.
fn run(flags: &Flags, cell: Recurrence, clip: Option<Clip>, seed: u64) -> Result<[f64; 4]> {
    let rng = &mut random::generator(seed, 0);
    let test = batch(500, flags.steps, rng);
    let mut net = Sequential::new().then(cell.build(rng)?).then(Dense::new(HIDDEN, SIGNS, rng));
    let mut learner = Learner::new(Optimizer { clip, ..Optimizer::new(Rule::ADAM, 0.01) }, &net)?;
    let (reach, mut longest, start) = (reach(&net, &test)?, 0.0_f64, Instant::now());
    for _ in 0..flags.updates {
        let [x, first] = batch(64, flags.steps, rng);
        let report = learner.step(&mut net, |net, tape| {
            let x = tape.constant(x);
            loss(net, tape, x, &first)
        })?;
        longest = longest.max(report.gradient_norm);
    }
    let (seconds, guesses) = (start.elapsed().as_secs_f64(), net.infer(&test[0])?.arg_max());
    let right = guesses.iter().zip(&*test[1]).filter(|&(&guess, &first)| guess as f32 == first);
    Ok([100.0 * right.count() as f64 / guesses.len() as f64, seconds, reach, longest])
}

fn compare(flags: Flags) -> Result<()> {
    check::setting((1..=10_000).contains(&flags.steps), "steps", flags.steps, "from 1 to 10000")?;
    check::at_least("runs", flags.runs as usize, 1)?;
    println!(
        "cell  memory bias  clipped  mean accuracy  seconds  first/last gradient  longest gradient"
    );
    let open = (flags.steps as f64).ln();
    for (name, cell, bias) in [
        ("RNN", Cell::Tanh, 0.0),
        ("GRU", Cell::Gru, 0.0),
        ("GRU", Cell::Gru, open),
        ("LSTM", Cell::Lstm, 0.0),
        ("LSTM", Cell::Lstm, open),
    ] {
        let cell = Recurrence::new(cell, 2 * SIGNS, HIDDEN).memory_bias(bias).last_only(true);
        for clip in [None, Some(Clip::Norm(1.0))] {
            let runs = (0..flags.runs).map(|seed| in_pool(|| run(&flags, cell, clip, seed)));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            let [accuracy, seconds, reach] =
                [0, 1, 2].map(|at| runs.iter().map(|run| run[at]).sum::<f64>() / runs.len() as f64);
            let (longest, clipped) =
                (runs.iter().map(|run| run[3]).fold(0.0, f64::max), clip.is_some());
            println!(
                "{name:4}  {bias:11.1}  {clipped:>7}  {accuracy:12.1}%  {seconds:7.2}  {reach:19.1e}  {longest:16.1e}"
            );
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(compare)
}
