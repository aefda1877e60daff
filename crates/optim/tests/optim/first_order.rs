//! Update rules, schedules and their driver.

use wellfit_conformance::{Reference, assert_close, assert_refused, with_threads};
use wellfit_core::{Context, Result, StopReason};
use wellfit_optim::{
    Clip, GradientDescent, Loss, MarginLoss, Optimizer, Rule, Schedule, Stepper, check_gradient,
};
use wellfit_persist::Persist;

fn valley(x: &[f64], gradient: &mut [f64]) -> f64 {
    let sum: f64 = x.iter().sum();
    gradient.iter_mut().zip(x).for_each(|(g, x)| *g = 0.2 * sum + x + 2.0 * (2.0 * x).cos());
    4.0 + 0.1 * sum * sum + x.iter().map(|x| 0.5 * x * x + (2.0 * x).sin()).sum::<f64>()
}

#[test]
fn every_rule_and_schedule_follows_pytorch_across_saving() -> Result<()> {
    let reference = Reference::parse(include_str!("../trajectories.json"));
    let sgd = Optimizer::new(Rule::Sgd, 0.01);
    for (name, optimizer) in [
        ("sgd", sgd),
        ("l2", sgd.l2(0.3)),
        ("momentum", sgd.rule(Rule::Momentum { momentum: 0.9 })),
        ("nesterov", sgd.rule(Rule::Nesterov { momentum: 0.9 })),
        ("adagrad", sgd.rule(Rule::ADAGRAD)),
        ("rmsprop", sgd.rule(Rule::RMSPROP)),
        ("adam", sgd.rule(Rule::ADAM)),
        ("adam_l2", sgd.rule(Rule::ADAM).l2(0.3)),
        ("adamw", sgd.rule(Rule::adamw(0.3))),
        ("step", sgd.schedule(Schedule::Step { every: 15, factor: 0.5 })),
        ("exponential", sgd.schedule(Schedule::Exponential { factor: 0.97 })),
        ("inverse_time", sgd.schedule(Schedule::InverseTime { decay: 0.1, power: 0.75 })),
        ("cosine", sgd.schedule(Schedule::Cosine { steps: 100, floor: 0.1 })),
        ("warm_up", sgd.warm_up(10).schedule(Schedule::Cosine { steps: 90, floor: 0.0 })),
        ("plateau", sgd.schedule(Schedule::Plateau { factor: 0.5, patience: 3, threshold: 0.05 })),
        ("clip_value", sgd.clip(Clip::Value(0.5))),
        ("clip_norm", sgd.clip(Clip::Norm(0.5))),
    ] {
        let run = |interrupted: bool| -> Result<Vec<f64>> {
            let (mut x, mut g, mut points) = ([1.5, -2.0, 0.5], [0.0; 3], Vec::new());
            let mut stepper = optimizer.start(3)?;
            for step in 1..=100 {
                let loss = valley(&x, &mut g);
                if interrupted {
                    stepper = Stepper::from_bytes(&stepper.to_bytes()?)?;
                    let (head, tail) = x.split_at_mut(2);
                    stepper.step_all(&mut [(head, &g[..2]), (tail, &g[2..])])?;
                } else {
                    stepper.step(&mut x, &g)?;
                }
                stepper.observe(loss);
                points.extend(x.iter().filter(|_| step % 10 == 0));
            }
            Ok(points)
        };
        reference.assert(name, &run(false)?, 1e-10);
        assert_eq!(run(true)?, run(false)?, "{name}");
    }
    Ok(())
}

#[test]
fn adams_epsilon_follows_the_bias_correction() -> Result<()> {
    let mut x = [0.0];
    Optimizer::new(Rule::ADAM, 0.1).start(1)?.step(&mut x, &[1e-8])?;
    assert_close(&x, &[-0.05], 1e-12);
    Ok(())
}

#[test]
fn threads_and_sparse_steps_change_no_bit() -> Result<()> {
    let gradient: Vec<f32> = (0..150_001).map(|at| (at as f32).sin()).collect();
    let positions: Vec<usize> = (0..gradient.len()).collect();
    let run = |sparse: bool| -> Result<Vec<f32>> {
        let optimizer = Optimizer::new(Rule::ADAM, 0.1).clip(Clip::Norm(1.0)).l2(0.1);
        let (mut x, mut stepper) = (gradient.clone(), optimizer.start(gradient.len())?);
        for _ in 0..2 {
            if sparse {
                stepper.step_sparse(&mut x, &positions, &gradient)?
            } else {
                stepper.step(&mut x, &gradient)?
            }
        }
        Ok(x)
    };
    let alone = with_threads(1, || run(false))?;
    assert!(alone == with_threads(7, || run(false))? && alone == run(true)?);
    Ok(())
}

fn bowl(x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.copy_from_slice(&[x[0] - 3.0, x[1] - 0.2]);
    0.5 * (gradient[0].powi(2) + gradient[1].powi(2))
}

#[test]
fn the_driver_says_why_it_stopped() -> Result<()> {
    let run = |optimizer| {
        GradientDescent::new(optimizer).minimize(&mut bowl, vec![1.0; 2], Context::default())
    };
    let at = |rate| Optimizer::new(Rule::Sgd, rate);
    assert_eq!(run(at(1e-5))?.stop, StopReason::BudgetSpent);
    assert_eq!(run(at(2.0))?.stop, StopReason::Stalled);
    let wild = run(at(3.0))?;
    assert!(
        wild.to_string().starts_with("diverged at step 18; the likely cause is that the rate"),
        "{wild}"
    );
    let lasso = run(at(0.3).l1(0.5).l2(1.0))?;
    assert_eq!((lasso.stop, lasso.x[1]), (StopReason::Converged, 0.0));
    assert_close(&lasso.x[..1], &[1.25], 1e-5);
    assert_refused(run(at(-1.0)), "`rate`");
    assert_refused(run(at(1.0).rule(Rule::Momentum { momentum: 1.0 })), "`momentum`");
    Ok(())
}

#[test]
fn single_terms_are_reshuffled_and_reach_the_mean() -> Result<()> {
    let mut seen = Vec::new();
    let term = |x: &[f64], terms: &[usize], gradient: &mut [f64]| {
        seen.push(terms[0]);
        gradient[0] = x[0] - terms[0] as f64;
        0.5 * gradient[0].powi(2)
    };
    let averaging =
        Optimizer::new(Rule::Sgd, 1.0).schedule(Schedule::InverseTime { decay: 1.0, power: 1.0 });
    let found = GradientDescent::new(averaging).max_epochs(3).minimize_batches(
        term,
        21,
        1,
        vec![0.0],
        Context::default(),
    )?;
    assert_close(&found.x, &[10.0], 1e-12);
    assert_ne!(seen[21..42], seen[42..63]);
    Ok(())
}

#[test]
fn finite_differences_confirm_right_gradients() -> Result<()> {
    assert!(check_gradient(&mut valley, &[0.3, -4.0, 0.0])?.error < 1e-7);
    for loss in [MarginLoss::Hinge, MarginLoss::SquaredHinge, MarginLoss::Perceptron] {
        let mut objective = |x: &[f64], gradient: &mut [f64]| {
            gradient.copy_from_slice(x);
            loss.evaluate(&[0, 1, 1], Some(&[2.0, 1.0, 3.0]), gradient, None)
        };
        assert!(check_gradient(&mut objective, &[0.3, -0.4, 2.0])?.error < 1e-7);
    }
    Ok(())
}
