//! Safetensors files.

use wellfit_conformance::assert_refused;
use wellfit_core::Result;
use wellfit_core::random::generator;
use wellfit_nn::*;
use wellfit_optim::{Optimizer, Rule};

use crate::{reference, wave};

fn network<T: Scalar>(width: usize, seed: u64) -> Sequential<T> {
    let rng = &mut generator(seed, 0);
    let first = Sequential::new()
        .then(Dense::new(3, width, rng).without_bias())
        .then(BatchNorm::new(width));
    first.then(Activation::Relu).then(Dense::new(width, 3, rng))
}

fn pytorch_file() -> Vec<u8> {
    reference().labels("file").iter().map(|&byte| byte as u8).collect()
}

#[test]
fn pytorch_weights_load_and_train_on_as_they_do_there() -> Result<()> {
    let mut net = network::<f64>(4, 0);
    Weights::from_bytes(&pytorch_file())?.apply(&mut net)?;
    let mut learner = Learner::new(Optimizer::new(Rule::ADAM, 0.05), &net)?;
    for step in 0..5 {
        learner.step(&mut net, |net, tape| {
            let (x, y) = (
                tape.constant(wave([4, 3], step)),
                tape.constant(Tensor::new([4], &[2.0, 0.0, 1.0, 2.0])?),
            );
            net.forward(tape, x).and_then(|scores| tape.loss(Loss::CROSS_ENTROPY, scores, y))
        })?;
    }
    reference().assert("trained", &net.infer(&wave([2, 3], 9))?, 1e-8);
    Ok(())
}

#[test]
fn a_file_reloads_to_the_same_bits() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, saved, mut loaded) =
        (folder.path().join("net.safetensors"), network::<f32>(4, 0), network::<f32>(4, 1));
    Weights::of(&saved)?.save(&path)?;
    Weights::load(&path)?.apply(&mut loaded)?;
    assert_eq!(loaded.infer(&wave([5, 3], 0))?, saved.infer(&wave([5, 3], 0))?);
    Ok(())
}

#[test]
fn weights_that_do_not_fit_are_named_and_change_nothing() -> Result<()> {
    let (weights, mut net) = (Weights::<f32>::from_bytes(&pytorch_file())?, network(4, 0));
    let before = Weights::of(&net)?;
    assert_refused(
        weights.apply(&mut network(5, 0)),
        "tensor `0.weight`: expected the shape [5, 3], found the shape [4, 3]",
    );
    assert_refused(
        weights.apply(&mut net.clone().truncated(3)),
        "tensor `3.bias`: the network has no such",
    );
    let without = weights.clone().renamed(|name| (name != "3.bias").then(|| name.into()))?;
    assert_refused(without.apply(&mut net), "tensor `3.bias`: the weights have no such");
    let mut spoilt = weights.clone();
    spoilt.tensors.get_mut("3.weight").unwrap()[2] = f32::NAN;
    assert_refused(spoilt.apply(&mut net), "tensor `3.weight`: a value is not finite");
    assert_refused(weights.renamed(|_| Some("same".into())), "two tensors");
    assert_eq!(Weights::of(&net)?, before);
    Ok(())
}

#[test]
fn a_damaged_file_never_panics() {
    let file = pytorch_file();
    for at in 0..file.len() {
        assert_refused(Weights::<f32>::from_bytes(&file[..at]), "safetensors");
        let mut damaged = file.clone();
        damaged[at] ^= 1 << (at % 8);
        drop(
            Weights::<f32>::from_bytes(&damaged)
                .and_then(|weights| weights.apply(&mut network(4, 0))),
        );
    }
}
