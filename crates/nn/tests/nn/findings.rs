//! Networks built to fail, and healthy ones.

use wellfit_conformance::assert_refused;
use wellfit_core::random::generator;
use wellfit_core::{Result, StopReason};
use wellfit_nn::Activation::{Gelu, Identity, LeakyRelu, Relu, Sigmoid, Tanh};
use wellfit_nn::*;
use wellfit_optim::{Optimizer, Rule};

use crate::{normal, quadrants, samples, stack};

fn train(trainer: Trainer, mut net: Sequential) -> Result<Training> {
    trainer.on(&samples(quadrants(1000, 0))).fit(&mut net, Loss::CROSS_ENTROPY)
}

fn sgd(rate: f64) -> Trainer {
    Trainer::new().optimizer(Optimizer::new(Rule::Sgd, rate))
}

fn deep(layers: usize, activation: Activation, init: Init) -> Sequential {
    stack(&[&[4], &vec![16; layers][..], &[2]].concat(), activation, init, 0)
}

#[track_caller]
fn assert_found(training: &Training, fault: Fault, layer: Option<&str>) {
    let finding = training.findings.iter().find(|finding| finding.fault == fault);
    let finding = finding.unwrap_or_else(|| panic!("{training:#?}"));
    assert_eq!(finding.layer.as_deref(), layer);
    assert!(finding.to_string().ends_with(fault.remedy()));
}

#[test]
fn divergence() -> Result<()> {
    let x = normal([200, 4], 0);
    let data = Samples::new([Field::new(&x[..], [4]), Field::new(&x[..200], [])])?;
    let line = stack(&[4, 1], Identity, Init::Xavier, 0);
    let training =
        sgd(1.2).full_batch().epochs(20).on(&data).fit(&mut line.clone(), Loss::Squared)?;
    assert_found(&training, Fault::Divergence, None);
    assert_eq!(training.stop, StopReason::Diverged);

    // A rate that warms up learns at first, and then runs away.
    let (mut net, optimizer) = (line.clone(), Optimizer::new(Rule::Sgd, 5.0).warm_up(200));
    assert_refused(
        Trainer::new()
            .optimizer(optimizer)
            .full_batch()
            .epochs(999)
            .on(&data)
            .fit(&mut net, Loss::Squared),
        "divergence",
    );
    let loss = |mut net: Sequential| {
        sgd(1e-9).epochs(1).on(&data).fit(&mut net, Loss::Squared).map(|run| run.last().train_loss)
    };
    assert!(loss(net)? < 0.7 * loss(line)?);
    Ok(())
}

#[test]
fn exploding_gradients() -> Result<()> {
    assert_found(
        &train(sgd(1e-9).epochs(1), deep(40, Tanh, Init::Normal(1.0)))?,
        Fault::ExplodingGradients,
        Some("0"),
    );
    assert_refused(
        train(sgd(0.1), deep(10, Identity, Init::Normal(2.0))),
        "exploding gradients in layer `0`",
    );
    Ok(())
}

#[test]
fn vanishing_gradients() -> Result<()> {
    assert_found(
        &train(sgd(0.1), deep(10, Sigmoid, Init::Xavier))?,
        Fault::VanishingGradients,
        Some("0"),
    );
    Ok(())
}

#[test]
fn dead_relus() -> Result<()> {
    let mut net = deep(2, Relu, Init::He);
    net.get_mut::<Dense>(1).unwrap().bias.as_mut().unwrap().values_mut()[3..].fill(-20.0);
    assert_found(&train(Trainer::new(), net)?, Fault::DeadRelus, Some("1"));
    Ok(())
}

#[test]
fn saturated_sigmoids() -> Result<()> {
    for activation in [Sigmoid, Tanh] {
        assert_found(
            &train(Trainer::new(), deep(1, activation, Init::Normal(30.0)))?,
            Fault::SaturatedSigmoids,
            Some("0"),
        );
    }
    Ok(())
}

#[test]
fn rates_too_high_and_too_low() -> Result<()> {
    assert_found(
        &train(Trainer::new().learning_rate(1.0), deep(2, Tanh, Init::Xavier))?,
        Fault::RateTooHigh,
        None,
    );
    assert_found(&train(sgd(10.0), deep(1, Tanh, Init::Xavier))?, Fault::RateTooHigh, None);
    assert_found(
        &train(Trainer::new().learning_rate(1e-6), deep(2, Relu, Init::He))?,
        Fault::RateTooLow,
        None,
    );
    Ok(())
}

#[test]
fn unscaled_inputs() -> Result<()> {
    for (factor, every) in [(500.0, 4), (1e-5, 1)] {
        let (mut x, classes) = quadrants(1000, 0);
        x.iter_mut().step_by(every).for_each(|value| *value *= factor);
        let training = Trainer::new()
            .on(&samples((x, classes)))
            .fit(&mut deep(1, Relu, Init::He), Loss::CROSS_ENTROPY)?;
        assert_found(&training, Fault::UnscaledInputs, None);
    }
    Ok(())
}

#[test]
fn overfitting() -> Result<()> {
    let (data, held) =
        (samples((normal([60, 4], 5), quadrants(60, 0).1)), samples(quadrants(300, 1)));
    let mut net = stack(&[4, 128, 2], Relu, Init::He, 0);
    let training = Trainer::new()
        .learning_rate(0.01)
        .epochs(100)
        .on(&data)
        .validation(&held)
        .fit(&mut net, Loss::CROSS_ENTROPY)?;
    assert_found(&training, Fault::Overfitting, None);
    Ok(())
}

#[test]
fn healthy_runs_raise_nothing() -> Result<()> {
    let (data, held) = (samples(quadrants(1000, 0)), samples(quadrants(500, 1)));
    let momentum = Optimizer::new(Rule::Momentum { momentum: 0.9 }, 0.02);
    let trainers = [
        Trainer::new(),
        Trainer::new().learning_rate(0.01),
        Trainer::new().optimizer(momentum),
        sgd(0.01).batch_size(1).epochs(3),
        Trainer::new().learning_rate(0.01).full_batch().epochs(60),
    ];
    for (seed, activation) in (0..).zip([Relu, Tanh, Sigmoid, Gelu, LeakyRelu(0.1), Relu, Relu]) {
        for trainer in trainers {
            let mut net = stack(&[4, 32, 32, 2], activation, Init::Xavier, seed);
            let training = trainer
                .seed(seed)
                .on(&data)
                .validation(&held)
                .fit(&mut net, Loss::CROSS_ENTROPY)?;
            assert_eq!(training.findings, [], "{activation:?}, {trainer:?}");
        }
    }

    // Token numbers are large, but are no unscaled inputs.
    let (rng, tokens) = (&mut generator(0, 0), (0..900).map(|at| at % 300));
    let data = Samples::new([
        Field::classes(tokens.clone()),
        Field::classes(tokens.map(|token| token % 2)),
    ])?;
    let mut net: Sequential =
        Sequential::new().then(Embedding::new(300, 8, rng)).then(Dense::new(8, 2, rng));
    assert_eq!(
        Trainer::new().learning_rate(0.01).on(&data).fit(&mut net, Loss::CROSS_ENTROPY)?.findings,
        []
    );
    Ok(())
}
