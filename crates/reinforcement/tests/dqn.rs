//! Deep Q-learning.

use wellfit_conformance::{assert_close, assert_refused};
use wellfit_core::Result;
use wellfit_core::random::Generator;
use wellfit_persist::Persist;
use wellfit_reinforcement::*;

#[test]
fn it_balances_the_pole_from_fresh_starts() -> Result<()> {
    let network = Dqn::new().goal(Some(500.0)).learn(&mut CartPole::new())?.network;
    let network = QNetwork::from_bytes(&network.to_bytes()?)?;
    let episodes =
        evaluate(&mut CartPole::new(), |state| network.best_action(state), 20, 1000, 99)?;
    // Gymnasium's threshold for this task.
    assert!(episodes.iter().map(|episode| episode.reward).sum::<f64>() / 20.0 >= 475.0);
    assert_refused(network.best_action([0.0; 3]), "expected 4 numbers");
    Ok(())
}

/// One state and one action, which earns 1.
struct Single(f64, Status);

impl Environment for Single {
    type State = [f64; 1];

    fn n_actions(&self) -> usize {
        1
    }

    fn reset(&mut self, _: &mut Generator) -> Result<[f64; 1]> {
        Ok([1.0])
    }

    fn step(&mut self, _: usize, _: &mut Generator) -> Result<Step<[f64; 1]>> {
        Ok(Step { state: [self.0], reward: 1.0, status: self.1 })
    }
}

fn short() -> Dqn {
    Dqn::new()
        .hidden([16])
        .discount(0.9)
        .max_steps(5)
        .warm_up(10)
        .copy_every(20)
        .memory(50)
        .batch_size(4)
        .steps(4000)
}

#[test]
fn a_time_limit_is_no_terminal_state() -> Result<()> {
    let value = |status| short().learn(&mut Single(1.0, status))?.network.values([1.0]);
    assert_close(
        &[value(Status::Running)?, value(Status::Terminated)?].concat(),
        &[10.0, 1.0],
        0.01,
    );
    Ok(())
}

#[test]
fn a_seed_repeats_a_run_of_exactly_its_steps() -> Result<()> {
    let run = |seed| short().steps(203).seed(seed).learn(&mut CartPole::new());
    assert!(run(0)? == run(0)? && run(0)? != run(1)?);
    assert_eq!(run(0)?.episodes.iter().map(|episode| episode.steps).sum::<usize>(), 203);
    Ok(())
}

#[test]
fn bad_states_and_settings_are_errors() {
    assert_refused(
        short().learn(&mut Single(f64::NAN, Status::Running)),
        "number 0 of a state is NaN",
    );
    let all = [
        (short().steps(10), "warm_up"),
        (short().copy_every(0), "copy_every"),
        (short().hidden([1 << 20; 2]), "would need"),
    ];
    all.into_iter().for_each(|(dqn, words)| assert_refused(dqn.learn(&mut CartPole::new()), words));
}
