//! The restricted Boltzmann machine, and tabular reinforcement learning.

use criterion::Criterion;
use wellfit::nn::Rbm;
use wellfit::prelude::*;
use wellfit::reinforcement::{GridWorld, QLearning, ValueIteration};
use wellfit_benches::{Problem, time_each};

fn main() -> Result<()> {
    let (mut criterion, mut scratch) = (Criterion::default().configure_from_args(), Scratch::new());
    for (size, hidden) in [((200, 10), 16), ((5000, 784), 256)] {
        let problem = Problem::new(size);
        let (x, rbm) = (
            problem.x.map(|value| f32::from(value > 0.5)),
            Rbm::new().n_components(hidden).epochs(1),
        );
        let (model, row, mut out) = (rbm.fit_unsupervised(&x)?, x.row(0).transpose(), Vec::new());
        time_each!(criterion, format!("RBM {}", problem.name()), {
            "persistent" => rbm.fit_unsupervised(&x),
            "CD-5" => rbm.clone().persistent(false).gibbs_steps(5).fit_unsupervised(&x),
            "transform" => model.transform(&x),
            "one row" => model.transform_row(row.as_slice(), &mut out, &mut scratch).map(|()| out.clear()),
            "pseudo-likelihood of 200 rows" => model.pseudo_likelihood(&x.rows(0, 200)),
        });
    }
    for side in [4, 40] {
        let map = format!(
            "S{} {}{}G",
            ".".repeat(side - 1),
            format!("{} ", ".".repeat(side)).repeat(side - 2),
            ".".repeat(side - 1)
        );
        let mut world = GridWorld::new(&map)?.slip(0.1);
        time_each!(criterion, format!("grid world {side}x{side}"), {
            "Q-learning" => QLearning::new().learn(&mut world),
            "SARSA" => QLearning::sarsa().learn(&mut world),
            "double Q-learning" => QLearning::double().learn(&mut world),
            "value iteration" => ValueIteration::new().solve(&world),
        });
    }
    criterion.final_summary();
    Ok(())
}
