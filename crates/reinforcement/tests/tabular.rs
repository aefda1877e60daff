//! Environments, tabular learners and value iteration.

use std::ops::ControlFlow;

use wellfit_conformance::{Reference, assert_close, assert_refused};
use wellfit_core::rand::RngExt;
use wellfit_core::random::{Generator, generator};
use wellfit_core::{Context, Progress, Result};
use wellfit_persist::Persist;
use wellfit_reinforcement::*;

fn reference() -> Reference {
    Reference::parse(include_str!("reference.json"))
}

/// Every action leads to `state`, with a reward of this mean and spread.
struct Repeating {
    step: Step<usize>,
    n_actions: usize,
    spread: f64,
}

fn repeating(state: usize, reward: f64, status: Status) -> Repeating {
    Repeating { step: Step { state, reward, status }, n_actions: 1, spread: 0.0 }
}

impl Environment for Repeating {
    type State = usize;

    fn n_actions(&self) -> usize {
        self.n_actions
    }

    fn reset(&mut self, _: &mut Generator) -> Result<usize> {
        Ok(0)
    }

    fn step(&mut self, _: usize, generator: &mut Generator) -> Result<Step<usize>> {
        let noise = self.spread * generator.random_range(-1.0..1.0);
        Ok(Step { reward: self.step.reward + noise, ..self.step })
    }
}

impl Finite for Repeating {
    fn n_states(&self) -> usize {
        1
    }
}

#[test]
fn truncation_keeps_bootstrapping_and_termination_does_not() -> Result<()> {
    for learner in [QLearning::new(), QLearning::sarsa(), QLearning::double()] {
        let learner = learner.discount(0.9).max_steps(5).rate(0.5);
        for (status, value) in
            [(Status::Running, 10.0), (Status::Truncated, 10.0), (Status::Terminated, 1.0)]
        {
            let table = learner.learn(&mut repeating(0, 1.0, status))?.table;
            assert_close(table.action_values(0)?, &[value], 1e-9);
        }
    }
    Ok(())
}

#[test]
fn value_iteration_matches_a_linear_program_on_gymnasium_s_worlds() -> Result<()> {
    let lake = GridWorld::new("S... .H.H ...H H..G")?.slip(2.0 / 3.0);
    let lake = lake.step_reward(0.0).goal_reward(1.0).fall_reward(0.0);
    reference().assert("lake", &ValueIteration::new().solve(&lake)?.state_values(), 1e-7);
    let cliff = ValueIteration::new().solve(&GridWorld::cliff_walk())?;
    reference().assert("cliff", &cliff.state_values()[..37], 1e-7);
    Ok(())
}

#[test]
fn the_pole_moves_as_in_gymnasium() -> Result<()> {
    let (states, mut pole) = (reference().matrix("pole_states"), CartPole::new());
    pole.state = std::array::from_fn(|at| states[(0, at)]);
    for (at, action) in reference().labels("pole_actions").into_iter().enumerate() {
        let step = pole.step(action as usize, &mut generator(0, 0))?;
        assert_close(&step.state, states.row(at + 1).transpose().as_slice(), 1e-12);
        assert_eq!(step.status == Status::Terminated, at + 2 == states.nrows());
    }
    let balance = |state: &[f64; 4]| Ok(usize::from(state[2] + state[3] + 0.1 * state[1] > 0.0));
    let episode = evaluate(&mut pole, balance, 1, 10_000, 0)?[0];
    assert_eq!((episode.steps, episode.status), (CartPole::STEPS, Status::Truncated));
    Ok(())
}

#[test]
fn q_learning_reaches_value_iteration_s_policy_from_every_seed() -> Result<()> {
    let slippery = GridWorld::new("...G .#.H S...")?.slip(0.2);
    let slippery = slippery.step_reward(-0.2).goal_reward(1.0).fall_reward(-1.0);
    for (mut world, epsilon) in [(GridWorld::cliff_walk(), 0.5), (slippery, 1.0)] {
        let exact = ValueIteration::new().solve(&world)?;
        let exploring = QLearning::new().exploration(Exploration::EpsilonGreedy(epsilon.into()));
        for seed in 0..10 {
            let table = exploring.clone().episodes(3000).seed(seed).learn(&mut world)?.table;
            for (state, best) in exact.state_values().into_iter().enumerate() {
                let chosen = exact.action_values(state)?[table.best_action(state)?];
                assert!(best - chosen < 1e-6, "seed {seed}, state {state}: {chosen} < {best}");
            }
        }
    }
    Ok(())
}

#[test]
fn sarsa_keeps_off_the_cliff_and_earns_more_while_exploring() -> Result<()> {
    let mut cliff = GridWorld::cliff_walk();
    let mut run = |learner: QLearning| -> Result<(f64, f64)> {
        let Learned { table, episodes } = learner.learn(&mut cliff)?;
        let greedy = evaluate(&mut cliff, |&state| table.best_action(state), 1, 100, 0)?[0];
        Ok((greedy.reward, episodes[1000..].iter().map(|e| e.reward).sum::<f64>() / 1000.0))
    };
    let (bold, careful) = (run(QLearning::new())?, run(QLearning::sarsa())?);
    assert_eq!((bold.0, careful.0), (-13.0, -17.0));
    assert!(careful.1 > bold.1 + 10.0, "{careful:?} {bold:?}");
    let softly = Exploration::Softmax(Annealed::over(5.0, 0.0, 1000));
    assert_eq!(run(QLearning::new().exploration(softly))?, (-13.0, -13.0));
    Ok(())
}

#[test]
fn double_q_learning_does_not_overrate_noise() -> Result<()> {
    let mut casino = Repeating { n_actions: 10, spread: 1.0, ..repeating(0, 0.0, Status::Running) };
    let mut mean = |learner: QLearning| -> Result<f64> {
        let learner = learner.exploration(Exploration::EpsilonGreedy(1.0.into()));
        let table = learner.episodes(20).discount(0.9).rate(0.1).learn(&mut casino)?.table;
        Ok(table.action_values(0)?.iter().sum::<f64>() / 10.0)
    };
    assert!(mean(QLearning::new())? > 1.0);
    assert!(mean(QLearning::double())?.abs() < 0.5);
    Ok(())
}

#[test]
fn a_table_over_cells_keeps_the_pole_up() -> Result<()> {
    let edges =
        [vec![], vec![], vec![-0.1, -0.02, 0.0, 0.02, 0.1], vec![-0.8, -0.2, 0.0, 0.2, 0.8]];
    let mut pole = Discretized::new(CartPole::new(), edges)?;
    let table = QLearning::new().episodes(1000).learn(&mut pole)?.table;
    let episodes = evaluate(&mut pole, |&state| table.best_action(state), 10, 500, 1)?;
    assert!(episodes.iter().map(|e| e.reward).sum::<f64>() > 1000.0, "{episodes:?}");
    Ok(())
}

#[test]
fn a_seed_repeats_and_a_table_reloads() -> Result<()> {
    let mut world = GridWorld::new("S.# ..G")?.slip(0.1);
    let mut learn = |seed| QLearning::double().episodes(200).seed(seed).learn(&mut world);
    let learned = learn(1)?;
    assert!(learned == learn(1)? && learned != learn(2)?);
    assert_eq!(QTable::from_bytes(&learned.table.to_bytes()?)?, learned.table);
    assert_eq!(world.draw(&[2, 2, 0, 1, 1, 0])?, "↓↓#\n→→G\n");
    Ok(())
}

#[test]
fn bad_input_is_refused() -> Result<()> {
    let (learner, cliff) = (QLearning::new, &mut GridWorld::cliff_walk());
    assert_refused(learner().discount(1.5).learn(cliff), "discount");
    assert_refused(learner().rate(0.0).learn(cliff), "rate");
    assert_refused(learner().episodes(usize::MAX).learn(cliff), "would need");
    let never = Exploration::EpsilonGreedy(f64::NAN.into());
    assert_refused(learner().exploration(never).learn(cliff), "epsilon");
    assert_refused(learner().learn(&mut repeating(1, 0.0, Status::Running)), "no state 1");
    assert_refused(learner().learn(&mut repeating(0, f64::NAN, Status::Running)), "reward NaN");
    let endless = &mut repeating(0, f64::MAX, Status::Running);
    assert_refused(learner().episodes(1).learn(endless), "overflowed");
    let stop = |_: Progress<'_>| ControlFlow::Break(());
    let context = Context { observer: Some(&stop), ..Context::default() };
    assert_refused(learner().learn_in(cliff, context), "cancelled");
    assert_refused(evaluate(cliff, |_| Ok(4), 1, 1, 0), "no action 4");
    assert_refused(ValueIteration::new().solve(&cliff.clone().slip(2.0)), "slip");
    let trapped = GridWorld::new("S#G")?;
    assert_refused(ValueIteration::new().discount(1.0).max_iter(99).solve(&trapped), "converge");
    for (map, words) in [("", "start"), ("S. .", "cells"), ("Sé", "'é'"), ("SS", "start")] {
        assert_refused(GridWorld::new(map), words);
    }
    assert_refused(Discretized::new(CartPole::new(), [vec![1.0, 0.0]]), "rising");
    let mut huge = Discretized::new(CartPole::new(), vec![vec![0.0]; 50])?;
    assert_refused(learner().learn(&mut huge), "would need");
    Ok(())
}
