//! Known pitfalls, misuse, and what layers do outside a gradient check.

use wellfit_conformance::{assert_close, assert_refused};
use wellfit_core::Result;
use wellfit_core::random::generator;
use wellfit_nn::*;
use wellfit_optim::{Optimizer, Rule};

use crate::{normal, stack, wave};

/// The loss, then the gradient of the scores.
fn loss_of(loss: Loss, scores: &[f32], targets: &[f32]) -> Result<Vec<f64>> {
    let mut tape = Tape::new(Mode::Training);
    let scores = tape.variable(&Tensor::new([1, scores.len()], scores)?);
    let targets = tape.input(&Tensor::new([1, targets.len()], targets)?);
    let value = tape.loss(loss, scores, targets)?;
    tape.backward(value)?;
    Ok(tape
        .value(value)
        .iter()
        .chain(tape.gradient(scores).unwrap().iter())
        .map(|&v| v.into())
        .collect())
}

fn in_training(layer: &impl Module, x: &Tensor) -> Result<Tensor<f64>> {
    let mut tape = Tape::new(Mode::Training);
    let x = tape.input(x);
    layer.forward(&mut tape, x).map(|y| tape.value(y).cast())
}

#[test]
fn cross_entropy_takes_extreme_scores() -> Result<()> {
    assert_close(
        &loss_of(Loss::CROSS_ENTROPY, &[1e8, 1e8], &[0.0])?,
        &[2.0_f64.ln(), -0.5, 0.5],
        1e-6,
    );
    assert_eq!(loss_of(Loss::CROSS_ENTROPY, &[1000.0, -1000.0], &[1.0])?, [2000.0, 1.0, -1.0]);
    assert_eq!(loss_of(Loss::CROSS_ENTROPY, &[3.0, f32::NEG_INFINITY], &[0.0])?, [0.0; 3]);
    assert_eq!(loss_of(Loss::BINARY_CROSS_ENTROPY, &[100.0], &[0.0])?, [100.0, 1.0]);
    assert_eq!(loss_of(Loss::CROSS_ENTROPY, &[1.0, 2.0], &[f32::NAN])?, [0.0; 3]);
    Ok(())
}

#[test]
fn a_loss_refuses_targets_that_it_cannot_take() {
    for class in [2.0, -1.0, 0.5] {
        assert_refused(loss_of(Loss::CROSS_ENTROPY, &[1.0, 2.0], &[class]), "a class from 0 to 1");
    }
    assert_refused(loss_of(Loss::BINARY_CROSS_ENTROPY, &[1.0], &[-1.0]), "a probability");
    assert_refused(loss_of(Loss::Squared, &[1.0], &[f32::INFINITY]), "a finite number");
    assert_refused(loss_of(Loss::Squared, &[1.0, 2.0], &[1.0]), "targets of the shape [1, 2]");
    assert_refused(loss_of(Loss::Huber { delta: 0.0 }, &[1.0], &[1.0]), "delta");
}

#[test]
fn normalisation_does_not_cancel_on_offset_values() -> Result<()> {
    let (values, expected) = ([10000.0, 10001.0, 10002.0], [-1.22474, 0.0, 1.22474]);
    assert_close(
        &in_training(&BatchNorm::new(1), &Tensor::new([3, 1], &values)?)?,
        &expected,
        1e-5,
    );
    assert_close(
        &in_training(&LayerNorm::new(3), &Tensor::new([1, 3], &values)?)?,
        &expected,
        1e-5,
    );
    let many = Tensor::from_fn([300_000, 1], |at| values[at % 3]);
    assert_close(&in_training(&BatchNorm::new(1), &many)?[..3], &expected, 1e-3);
    Ok(())
}

#[test]
fn batch_norm_survives_a_last_batch_of_one_row() -> Result<()> {
    let data = Samples::new([
        Field::new(normal([9, 2], 0).to_vec(), [2]),
        Field::new(vec![0.5; 18], [2]),
    ])?;
    let mut layer: BatchNorm = BatchNorm::new(2);
    Trainer::new().batch_size(4).on(&data).fit(&mut layer, Loss::Squared)?;
    assert!(
        layer
            .running_var
            .iter()
            .all(|&variance| variance > 0.0 && variance.is_finite() && variance != 1.0)
    );
    Ok(())
}

#[test]
fn noise_acts_in_training_alone_and_has_its_distribution() -> Result<()> {
    let ones = Tensor::from_fn([100_000], |_| 1.0);
    let mean = |values: &[f64], term: &dyn Fn(f64) -> f64| {
        values.iter().map(|&v| term(v)).sum::<f64>() / 1e5
    };
    let (dropped, noisy) =
        (in_training(&Dropout(0.25), &ones)?, in_training(&GaussianNoise(2.0), &ones)?);
    assert_close(
        &[mean(&dropped, &|v| v), mean(&dropped, &|v| f64::from(v == 0.0))],
        &[1.0, 0.25],
        0.005,
    );
    let both = dropped.windows(2).filter(|pair| pair == &[0.0, 0.0]).count();
    assert_close(&[both as f64 / 1e5], &[0.0625], 0.003);
    assert_close(
        &[1, 2, 4].map(|power| mean(&noisy, &|v| (v - 1.0).powi(power))),
        &[0.0, 4.0, 48.0],
        0.03,
    );
    assert_eq!(
        (Dropout(0.25).infer(&ones)?, GaussianNoise(2.0).infer(&ones)?),
        (ones.clone(), ones.clone())
    );
    assert_refused(Dropout(1.0).infer(&ones), "`dropout` is 1");
    Ok(())
}

#[test]
fn initial_weights_have_their_variances() {
    for (init, variance) in [(Init::Xavier, 2.0 / 400.0), (Init::He, 2.0 / 300.0)] {
        let layer = Dense::<f64>::with_init(300, 100, init, &mut generator(0, 0));
        assert_close(
            &[layer.weight.iter().map(|w| w * w).sum::<f64>() / 3e4 / variance],
            &[1.0],
            0.03,
        );
    }
}

#[test]
fn a_summary_lists_shapes_and_counts() -> Result<()> {
    let rng = &mut generator(0, 0);
    let mut net: Sequential = Sequential::new()
        .then(Embedding::new(10, 4, rng))
        .then(Flatten)
        .named("block", Residual::new(stack(&[12, 5, 12], Activation::Relu, Init::He, 0)))
        .then(BatchNorm::new(12));
    net.set_frozen("block.body.1", true)?;
    let expected = "\
Layer         Kind         Output     Parameters  Multiply-adds
0             Embedding    [2, 3, 4]          40              0
1             Flatten      [2, 12]             0              0
block.body.0  Dense, Relu  [2, 5]             65            120
block.body.1  Dense        [2, 12]            72            120
block         Residual     [2, 12]             0              0
3             BatchNorm    [2, 12]            24              0
201 parameters (72 frozen), 240 multiply-adds";
    assert_eq!(net.summary([2, 3])?.to_string(), expected);
    assert_refused(
        net.summary([2, 4]),
        "layer `block.body.0` (Dense, Relu): expected 12 values on the last axis, found the shape [2, 16]",
    );
    assert_refused(
        net.infer(&Tensor::new([1, 3], &[0.0, 10.0, 1.0])?),
        "layer `0` (Embedding): token 1 is 10",
    );
    assert_refused(net.set_frozen("bloc", true), "\"bloc\"");
    assert_eq!(net.infer(&Tensor::zeros([0, 3]))?.shape(), [0, 12]);
    Ok(())
}

#[test]
fn misuse_of_the_tape_is_an_error() -> Result<()> {
    let mut tape = Tape::<f32>::new(Mode::Inference);
    let stale = tape.variable(&wave([1], 0));
    assert_refused(tape.backward(stale), "no gradient");
    tape.reset(Mode::Training);
    let (x, y) = (tape.variable(&wave([2, 3], 0)), tape.variable(&wave([2], 0)));
    assert_refused(tape.sum(stale), "earlier pass");
    assert_refused(tape.backward(x), "one number");
    assert_refused(tape.add(x, y), "[2, 3] or its last axes");
    assert_refused(tape.matmul(x, x), "multiplied");
    assert_refused(tape.slice(x, 1, 2..4), "2..4");
    assert_refused(tape.mean_over(x, 2), "no axis 2");
    assert_refused(tape.concat(&[x, y], 0), "to join");
    assert_refused(tape.permute(x, &[0, 0]), "no order");
    assert_refused(tape.reshape(x, [4]), "[4]");
    let total = tape.sum(x)?;
    tape.backward(total)?;
    assert_refused(tape.backward(total), "already");
    Ok(())
}

#[test]
fn a_clone_is_another_network_on_the_same_tape() -> Result<()> {
    let mut online = stack(&[3, 2], Activation::Identity, Init::Xavier, 0);
    let (target, before) = (online.clone(), Weights::of(&online)?);
    Learner::new(Optimizer::new(Rule::Sgd, 0.1), &online)?.step(&mut online, |online, tape| {
        let x = tape.input(&wave([4, 3], 0));
        let (own, other) = (online.forward(tape, x)?, target.forward(tape, x)?);
        tape.sub(own, other).and_then(|gap| tape.sum(gap))
    })?;
    assert_eq!(Weights::of(&target)?, before);
    assert_ne!(Weights::of(&online)?, before);
    Ok(())
}
