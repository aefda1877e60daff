//! Balances a pole by deep Q-learning, and tests the result on fresh starts.
//!
//! `cargo run --release --example dqn -- --seeds 10`.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::Result;
use wellfit::reinforcement::{CartPole, Dqn, evaluate};

#[derive(Parser)]
struct Flags {
    /// The agents to train
    #[arg(long, default_value_t = 1)]
    seeds: u64,
}

fn balance(flags: Flags) -> Result<()> {
    for seed in 0..flags.seeds {
        let (pole, start) = (&mut CartPole::new(), Instant::now());
        let learned = Dqn::new().goal(Some(CartPole::STEPS as f64)).seed(seed).learn(pole)?;
        let (steps, time) =
            (learned.episodes.iter().map(|episode| episode.steps).sum::<usize>(), start.elapsed());
        let tests =
            evaluate(pole, |state| learned.network.best_action(state), 100, 1000, 1000 + seed)?;
        let mean = tests.iter().map(|episode| episode.reward).sum::<f64>() / tests.len() as f64;
        println!(
            "seed {seed}: after {steps} steps and {time:.1?}, it lasts {mean:.1} steps of 500"
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(balance)
}
