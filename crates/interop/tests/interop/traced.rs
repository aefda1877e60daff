//! Networks of any layers as ONNX files.

use serde_json::json;
use wellfit_conformance::assert_refused;
use wellfit_core::Result;
use wellfit_core::random::generator;
use wellfit_interop::ToOnnx;
use wellfit_nn::*;

use crate::onnx::{assert_numbers, run};

/// Compares onnxruntime with `net` on a batch of this shape, which is not the traced size.
#[track_caller]
fn check(mut net: Sequential, batch: impl Into<Shape>) -> Result<()> {
    let (rng, batch) = (&mut generator(1, 0), batch.into());
    // New biases, gains and statistics are all 0 or 1, which would hide a mix-up.
    net.visit_mut(Path::default(), &mut |_, param| {
        if param.role() != Role::Weight {
            let shifts: Tensor = Init::Uniform(0.5).tensor(param.shape(), [1, 1], rng);
            param.values_mut().iter_mut().zip(&*shifts).for_each(|(own, shift)| *own += shift);
        }
    });
    let x: Tensor = Init::Normal(1.0).tensor(batch, [1, 1], rng);
    let nested =
        batch[1..].iter().rev().fold(Vec::from_iter(x.iter().map(|x| json!(x))), |all, &len| {
            all.chunks(len).map(|run| json!(run)).collect()
        });
    let outputs = run(net.traced(batch.removed(0)?)?.to_onnx(), &json!({ "x": nested }))?;
    let y = net.infer(&x)?;
    let by_columns = y.permuted(&Vec::from_iter((0..y.shape().len()).rev()))?;
    assert_numbers(&outputs["output"], &by_columns.cast());
    Ok(())
}

#[test]
#[ignore = "needs Python"]
fn convolutions_and_pooling_match() -> Result<()> {
    let rng = &mut generator(0, 0);
    let images = Sequential::new()
        .then(Conv2d::new(3, 8, [3, 2]).stride([1, 2]).padding([2, 1]).build(rng)?)
        .then(Activation::LeakyRelu(0.1))
        .then(Conv2d::new(8, 12, 3).dilation([2, 1]).groups(4).without_bias().build(rng)?)
        .then(BatchNorm::new(12).eps(0.1))
        .then(Pooling2d::max([3, 2]).stride([2, 1]).padding(1))
        .then(Conv2d::new(12, 12, 3).padding(1).groups(12).build(rng)?)
        .then(Activation::Tanh)
        .then(
            Conv2d::new(12, 6, [2, 3])
                .stride([3, 2])
                .padding([0, 1])
                .groups(2)
                .transposed([2, 1])
                .build(rng)?,
        )
        .then(Pooling2d::average(3).stride(2).padding([1, 0]))
        .then(Softmax);
    check(images, [2, 11, 14, 3])?;
    let sequences = Sequential::new()
        .then(Conv1d::new(4, 6, 5).stride(2).padding(3).dilation(2).groups(2).build(rng)?)
        .then(Activation::Gelu)
        .then(Pooling1d::average(2))
        .then(Dense::new(6, 5, rng).activation(Activation::Sigmoid))
        .then(Conv1d::new(5, 7, 3).stride(2).dilation(2).transposed(1).build(rng)?)
        .then(Pooling1d::max(3).padding(1))
        .then(GlobalPooling::Max)
        .then(BatchNorm::new(7).relu(true));
    check(sequences, [5, 30, 4])?;
    check(
        Sequential::new().then(Conv1d::new(2, 3, 2).dilation(3).transposed(2).build(rng)?),
        [1, 4, 2],
    )?;
    check(Sequential::new().then(Dropout(0.5)), [1, 4])
}

#[test]
#[ignore = "needs Python"]
fn vgg_and_resnet_match() -> Result<()> {
    let rng = &mut generator(0, 0);
    let vgg = Sequential::new()
        .then(PermuteAxes::CHANNELS_LAST)
        .then(Augment { flip: true, crop: 1 })
        .then(Vgg::new(1).stage([8, 8]).stage([16]).groups(2).build(rng)?)
        .then(PermuteAxes::CHANNELS_FIRST)
        .then(Flatten)
        .then(Dense::new(16 * 3 * 2, 4, rng));
    check(vgg, [4, 1, 13, 10])?;
    check(ResNet::new(3, 5).width(8).blocks(vec![2, 1]).build(rng)?, [1, 33, 30, 3])
}

#[derive(Clone)]
struct Custom(Param, fn(&mut Tape, Var, Var) -> Result<Var>);

impl Parameters for Custom {
    parameters!(f32);
}

impl Module for Custom {
    fn forward(&self, tape: &mut Tape, x: Var) -> Result<Var> {
        let own = tape.param(&self.0);
        self.1(tape, x, own)
    }
}

fn custom(forward: fn(&mut Tape, Var, Var) -> Result<Var>) -> Custom {
    Custom(Param::new(Tensor::from_fn([4], |at| at as f32 - 1.5), Role::Weight), forward)
}

#[test]
#[ignore = "needs Python"]
fn a_users_own_module_matches() -> Result<()> {
    let conv = Conv2d::new(4, 4, 1).build(&mut generator(0, 0))?;
    let mixed = custom(|tape, x, gains| {
        let (turned, scaled) = (tape.permute(x, &[0, 2, 1, 3])?, tape.mul(x, gains)?);
        let (gap, half) = (tape.sub(turned, scaled)?, tape.scale(x, 0.5)?);
        tape.concat(&[gap, half, scaled], 3)
    });
    let net = Sequential::new().then(Residual::new(Sequential::new().then(conv.clone())));
    check(net.then(conv).then(mixed).then(Reshape::new([5, 60])), [2, 5, 5, 4])
}

#[test]
fn a_layer_without_an_onnx_form_is_named() -> Result<()> {
    let rng = &mut generator(0, 0);
    let lstm: Recurrent = Recurrence::new(Cell::Lstm, 4, 2).build(rng)?;
    let mut net = Sequential::new().then(Dense::new(4, 4, rng)).named("memory", lstm);
    assert_refused(net.traced([5, 4]), "layer `memory` (LSTM)");
    assert_refused(net.traced([5, 3]), "4 values");
    assert_refused(net.traced([0, 4]), "some values");
    assert_refused(net.traced([1 << 40, 4]), "the samples");
    Quantizer::Dynamic.apply(&mut net, &Tensor::zeros([1, 5, 4]))?;
    assert_refused(net.traced([5, 4]), "`0.weight` cannot be exported, since it is quantized");

    // These would be right only for the traced batch.
    assert_refused(custom(|tape, x, _| tape.permute(x, &[1, 0])).traced([3]), "each sample alone");
    assert_refused(custom(|tape, x, _| tape.reshape(x, [6, 2])).traced([4]), "each sample alone");
    let copied = custom(|tape, x, _| {
        let copy = tape.detach(x);
        tape.add(x, copy)
    });
    assert_refused(copied.traced([4]), "neither a parameter");
    assert_refused(custom(|_, _, own| Ok(own)).traced([4]), "not computed from its input");
    Ok(())
}
