//! The trainer, its data and its checkpoints.

use std::ops::ControlFlow;

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::random::generator;
use wellfit_core::{Error, Progress, Result, StopReason};
use wellfit_nn::*;
use wellfit_optim::{Clip, Optimizer, Rule, Schedule};

use crate::{normal, quadrants, samples, stack};

const ENTROPY: Loss = Loss::CROSS_ENTROPY;

/// A network with every kind of state and of randomness.
fn varied(width: usize) -> Sequential {
    let rng = &mut generator(0, 0);
    let body = Sequential::new()
        .then(LayerNorm::new(width))
        .then(Dense::new(width, width, rng).activation(Activation::Gelu));
    let first =
        Sequential::new().then(Dense::new(4, width, rng)).then(BatchNorm::new(width).relu(true));
    first.then(Dropout(0.1)).then(Residual::new(body)).then(Dense::new(width, 2, rng))
}

fn plain() -> Sequential {
    stack(&[4, 16, 2], Activation::Tanh, Init::Xavier, 0)
}

fn accuracy(scores: &Tensor, classes: &[usize]) -> f64 {
    scores.arg_max().iter().zip(classes).filter(|(a, b)| a == b).count() as f64
        / classes.len() as f64
}

#[test]
fn every_size_of_batch_learns() -> Result<()> {
    let (data, (x, classes)) = (samples(quadrants(400, 0)), quadrants(400, 1));
    let trainer = Trainer::new().learning_rate(0.01);
    for trainer in [trainer.batch_size(1), trainer.epochs(40), trainer.full_batch().epochs(300)] {
        let mut net = plain();
        let training = trainer.on(&data).fit(&mut net, ENTROPY)?;
        assert_eq!(
            (training.history.len(), training.stop),
            (trainer.epochs, StopReason::BudgetSpent)
        );
        assert!(accuracy(&net.infer(&x)?, &classes) > 0.9, "{trainer:?}");
    }
    Ok(())
}

#[test]
fn the_bits_do_not_depend_on_the_threads() -> Result<()> {
    let data = samples(quadrants(3001, 0));
    let run = |threads| {
        let mut net = varied(200);
        let trainer = Trainer::new().epochs(2).batch_size(1000);
        with_threads(threads, || {
            Ok::<_, Error>((trainer.on(&data).fit(&mut net, ENTROPY)?, Weights::of(&net)?))
        })
    };
    assert!(run(1)? == run(2)? && run(1)? == run(7)?);
    Ok(())
}

#[test]
fn a_steady_step_allocates_nothing() -> Result<()> {
    let (x, classes) = quadrants(600, 0);
    let (mut net, y) = (varied(200), Tensor::from_fn([600], |at| classes[at] as f32));
    let mut learner = Learner::new(Optimizer::new(Rule::ADAM, 1e-3).clip(Clip::Norm(1.0)), &net)?;
    let mut step = || {
        let report = learner.step(&mut net, |net, tape| {
            let (x, y) = (tape.input(&x), tape.input(&y));
            net.forward(tape, x).and_then(|scores| tape.loss(ENTROPY, scores, y))
        });
        assert!(report.is_ok());
    };
    with_threads(1, || {
        (0..3).for_each(|_| step());
        assert_eq!(allocation_counter::measure(&mut step).count_total, 0);
    });

    // The trainer allocates for each epoch and each watched stretch, which are far fewer than its steps.
    let allocations = |rows: usize| {
        let (data, trainer) =
            (samples(quadrants(rows, 0)), Trainer::new().epochs(1).batch_size(256));
        with_threads(1, || {
            allocation_counter::measure(|| drop(trainer.on(&data).fit(&mut plain(), ENTROPY)))
                .count_total
        })
    };
    assert!(allocations(512_000) - allocations(256_000) < 200);
    Ok(())
}

#[test]
fn bytes_halves_and_streams_give_the_bits_of_floats() -> Result<()> {
    let bytes: Vec<u8> = normal([96, 4], 0).iter().map(|x| (128.0 + 40.0 * x) as u8).collect();
    let classes = || Field::classes(bytes.chunks(4).map(|row| usize::from(row[0] > 128)));
    let scaled = |field: Field<'static>| Samples::new([field.scaled(128.0, 1.0 / 64.0), classes()]);
    let fit = |data: &dyn Source| {
        let mut net = plain();
        Trainer::new()
            .shuffle(false)
            .on(data)
            .fit(&mut net, ENTROPY)
            .and_then(|_| Weights::of(&net))
    };
    let floats: Vec<f32> = bytes.iter().map(|&byte| (f32::from(byte) - 128.0) / 64.0).collect();
    let (expected, of_bytes) = (
        fit(&Samples::new([Field::new(&floats, [4]), classes()])?)?,
        scaled(Field::new(bytes.clone(), [4]))?,
    );
    assert_eq!(fit(&of_bytes)?, expected);
    assert_eq!(
        fit(&scaled(Field::new(
            bytes.iter().map(|&byte| f16::from(byte)).collect::<Vec<_>>(),
            [4]
        ))?)?,
        expected
    );
    assert_eq!(fit(&Stream(|_| [0..64, 64..96].map(|part| of_bytes.subset(part))))?, expected);
    assert_refused(fit(&Stream(|_| [of_bytes.subset(0..97)])), "sample 96 is not among 96");
    assert_refused(fit(&of_bytes.subset([])?), "no samples");
    Ok(())
}

#[test]
fn penalties_shrink_weights_and_spare_biases() -> Result<()> {
    let x = normal([500, 4], 0);
    let y: Vec<f32> = x.rows().map(|row| 5.0 + 2.0 * row[0]).collect();
    let data = Samples::new([Field::new(&x[..], [4]), Field::new(&y, [])])?;
    let fit = |optimizer| {
        let mut line: Dense = Dense::new(4, 1, &mut generator(0, 0));
        Trainer::new()
            .optimizer(optimizer)
            .full_batch()
            .epochs(200)
            .on(&data)
            .fit(&mut line, Loss::Squared)
            .map(|_| line)
    };
    let sgd = Optimizer::new(Rule::Sgd, 0.1);
    let (lasso, ridge) = (fit(sgd.l1(1.0))?, fit(sgd.l2(2.0))?);
    assert_eq!(lasso.weight[1..], [0.0; 3]);
    assert_close(&[lasso.weight[0], ridge.weight[0]].map(f64::from), &[1.5, 1.0], 0.1);
    assert_close(&[ridge.bias.unwrap()[0].into()], &[5.0], 0.03);
    Ok(())
}

#[test]
fn clipping_bounds_a_step() -> Result<()> {
    let (mut line, data) =
        (stack(&[4, 2], Activation::Identity, Init::Constant(0.0), 0), samples(quadrants(9, 0)));
    let optimizer = Optimizer::new(Rule::Sgd, 1.0).clip(Clip::Norm(0.01));
    assert!(
        Trainer::new()
            .optimizer(optimizer)
            .epochs(1)
            .on(&data)
            .fit(&mut line, ENTROPY)?
            .last()
            .gradient_norm
            > 0.1
    );
    let squares: f32 =
        Weights::of(&line)?.tensors.values().flat_map(|tensor| tensor.iter()).map(|w| w * w).sum();
    assert_close(&[squares.sqrt().into()], &[0.01], 1e-6);
    Ok(())
}

#[test]
fn early_stopping_restores_the_best_epoch_and_plateaus_lower_the_rate() -> Result<()> {
    let (data, held) = (samples(quadrants(40, 0)), samples(quadrants(200, 1)));
    let optimizer = Optimizer::new(Rule::ADAM, 0.03).schedule(Schedule::Plateau {
        factor: 0.5,
        patience: 2,
        threshold: 0.0,
    });
    let (trainer, mut stopped, mut short) =
        (Trainer::new().optimizer(optimizer).epochs(500), plain(), plain());
    let training = trainer.patience(8).on(&data).validation(&held).fit(&mut stopped, ENTROPY)?;
    assert_eq!(
        (training.stop, training.history.len()),
        (StopReason::Converged, training.kept_epoch + 9)
    );
    assert!(
        training
            .history
            .iter()
            .all(|epoch| epoch.validation_loss >= training.last().validation_loss)
    );
    assert_eq!(training.history.last().unwrap().rate, training.last().rate / 4.0);
    trainer.epochs(training.kept_epoch + 1).on(&data).validation(&held).fit(&mut short, ENTROPY)?;
    assert_eq!(Weights::of(&stopped)?, Weights::of(&short)?);
    Ok(())
}

#[test]
fn frozen_layers_keep_their_weights_and_statistics() -> Result<()> {
    let mut net = varied(8);
    net.set_frozen("", true)?;
    assert_refused(Trainer::new().on(&samples(quadrants(99, 0))).fit(&mut net, ENTROPY), "frozen");
    net.set_frozen("3.body", false)?;
    let before = Weights::of(&net)?.tensors;
    Trainer::new()
        .optimizer(Optimizer::new(Rule::adamw(0.1), 0.01))
        .on(&samples(quadrants(99, 0)))
        .fit(&mut net, ENTROPY)?;
    for (name, tensor) in Weights::of(&net)?.tensors {
        assert_eq!(tensor != before[&name], name.starts_with("3.body"), "{name}");
    }
    Ok(())
}

#[test]
fn a_run_that_is_cut_off_resumes_to_the_same_bits() -> Result<()> {
    let (folder, data, held) =
        (tempfile::tempdir().unwrap(), samples(quadrants(500, 0)), samples(quadrants(99, 1)));
    let optimizer = Optimizer::new(Rule::ADAM, 0.02).schedule(Schedule::Plateau {
        factor: 0.5,
        patience: 0,
        threshold: 0.0,
    });
    let (trainer, path) = (
        Trainer::new().optimizer(optimizer).batch_size(5).epochs(8).patience(6),
        folder.path().join("run"),
    );
    let (mut whole, mut resumed) = (varied(8), varied(8));
    let expected = trainer.on(&data).validation(&held).fit(&mut whole, ENTROPY)?;

    let run = trainer.on(&data).validation(&held).checkpoint(&path);
    for cut in [2, 5] {
        // The first report of an epoch's number is at its start, and the second in its middle.
        let heard = std::sync::atomic::AtomicBool::new(false);
        let stop = |progress: Progress<'_>| match progress.done == cut
            && heard.swap(true, std::sync::atomic::Ordering::Relaxed)
        {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        assert!(matches!(
            run.clone().observer(&stop).fit(&mut varied(8), ENTROPY),
            Err(Error::Cancelled)
        ));
    }
    assert_eq!(run.fit(&mut resumed, ENTROPY)?, expected);
    assert_eq!(Weights::of(&resumed)?, Weights::of(&whole)?);

    assert_refused(run.fit(&mut varied(9), ENTROPY), "another network");
    assert_refused(
        trainer.seed(1).on(&data).validation(&held).checkpoint(&path).fit(&mut whole, ENTROPY),
        "other settings",
    );
    let fewer = data.subset(0..400)?;
    assert_refused(
        trainer.on(&fewer).validation(&held).checkpoint(&path).fit(&mut whole, ENTROPY),
        "other data",
    );
    std::fs::write(&path, "notes").unwrap();
    assert_refused(run.fit(&mut whole, ENTROPY), "not a wellfit model file");
    assert_eq!(std::fs::read(&path).unwrap(), b"notes");
    Ok(())
}

#[test]
fn bad_data_and_settings_are_named() -> Result<()> {
    assert_refused(Samples::new([Field::new(vec![0.0; 7], [2])]), "7 values");
    assert_refused(
        Samples::new([Field::new(vec![0.0; 8], [2]), Field::classes([0, 1])]),
        "expected 4 samples",
    );
    let (mut x, classes) = quadrants(50, 0);
    x[17] = f32::NAN;
    let (data, trainer) = (samples((x, classes)), Trainer::new());
    assert_refused(trainer.on(&data).fit(&mut plain(), ENTROPY), "inputs hold NaN");
    for (trainer, name) in [
        (trainer.epochs(0), "epochs"),
        (trainer.batch_size(0), "batch_size"),
        (trainer.patience(0), "patience"),
        (trainer.learning_rate(-1.0), "rate"),
    ] {
        assert_refused(trainer.on(&data).fit(&mut plain(), ENTROPY), name);
    }
    Ok(())
}

#[test]
fn a_task_with_few_labels_gains_from_a_shared_trunk() -> Result<()> {
    let (x, x_test) = (normal([2000, 12], 0), normal([1000, 12], 1));
    let signs =
        |x: &Tensor| x.rows().map(|row| usize::from(row[0] * row[1] > 0.0)).collect::<Vec<_>>();
    let (classes, test_classes) = (signs(&x), signs(&x_test));
    let products: Vec<f32> = x.rows().map(|row| row[0] * row[1]).collect();
    let labels =
        Field::classes(classes.iter().enumerate().map(|(at, &class)| (at < 30).then_some(class)));
    let data = Samples::new([Field::new(&x[..], [12]), labels, Field::new(&products, [])])?;
    let score =
        |weight: f64| {
            let rng = &mut generator(0, 0);
            let trunk = stack(&[12, 32, 4], Activation::Relu, Init::He, 0);
            let mut net = MultiTask::new(trunk)
                .head("sign", Dense::new(4, 2, rng), ENTROPY, 1.0)
                .head("product", Dense::new(4, 1, rng), Loss::Squared, weight);
            Trainer::new()
                .learning_rate(0.005)
                .epochs(30)
                .on(&data)
                .fit_with(&mut net, MultiTask::loss)?;
            Ok::<_, Error>(accuracy(&net.infer(&x_test)?[0], &test_classes))
        };
    let (alone, together) = (score(0.0)?, score(10.0)?);
    assert!(together > alone + 0.05, "{alone} alone, and {together} together");
    Ok(())
}
