//! Q-learning, SARSA and double Q-learning on the cliff walk, beside the exact answer.

use wellfit::Result;
use wellfit::reinforcement::{GridWorld, QLearning, ValueIteration, evaluate};

fn main() -> Result<()> {
    let mut cliff = GridWorld::cliff_walk();
    println!("Value iteration\n{}", cliff.draw(&ValueIteration::new().solve(&cliff)?.policy())?);

    for (name, learner) in [
        ("Q-learning", QLearning::new()),
        ("SARSA", QLearning::sarsa()),
        ("Double Q-learning", QLearning::double()),
    ] {
        let learned = learner.learn(&mut cliff)?;
        let last = learned.episodes.iter().rev().take(500);
        let exploring = last.map(|episode| episode.reward).sum::<f64>() / 500.0;
        let greedy = evaluate(&mut cliff, |&state| learned.table.best_action(state), 1, 100, 0)?;
        println!("{name} earns {exploring:.0} while it explores, and then {}", greedy[0].reward);
        println!("{}", cliff.draw(&learned.table.policy())?);
    }
    Ok(())
}
