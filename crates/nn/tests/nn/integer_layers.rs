//! Quantized convolution, recurrence and attention.

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::Result;
use wellfit_core::random::generator;
use wellfit_nn::*;

use crate::deployment::distance;
use crate::normal;

/// The output in floats on the same rounded weights, which only inference multiplies as bytes.
fn in_floats(net: &(impl Module + Clone), x: &Tensor) -> Result<Tensor> {
    let mut tape = Tape::new(Mode::Evaluation);
    let x = tape.input(x);
    net.forward(&mut tape, x).map(|y| tape.value(y).clone())
}

fn sample(x: &Tensor, at: usize) -> Result<Tensor> {
    let mut shape = x.shape();
    shape[0] = 1;
    Tensor::new(shape, &x[at * shape.size()..][..shape.size()])
}

/// Checks a layer under both quantizers, and whether its inputs become bytes.
#[track_caller]
fn check(exact: impl Module + Clone, x: &Tensor, integers: bool) -> Result<()> {
    for quantizer in [Quantizer::Dynamic, Quantizer::Calibrated] {
        let (mut net, mut loaded) = (exact.clone(), exact.clone());
        let (report, y) = (quantizer.apply(&mut net, x)?, net.infer(x)?);
        let error = distance(&exact.infer(x)?, &y);
        assert!((1e-4..0.04).contains(&error), "{error}\n{report}");
        assert!(!report.weights.is_empty() && !report.outputs.is_empty());
        assert!(report.outputs.iter().all(|(_, error)| *error < 0.04), "{report}");
        assert_eq!(distance(&in_floats(&net, x)?, &y) > 1e-4, integers);

        Weights::from_bytes(&Weights::of(&net)?.to_bytes()?)?.apply(&mut loaded)?;
        assert_eq!(with_threads(3, || loaded.infer(x))?, y);
        assert!(distance(&sample(&y, 1)?, &net.infer(&sample(x, 1)?)?) < 1e-5);
    }
    Ok(())
}

fn biased(mut conv: Conv) -> Conv {
    let bias = conv.bias.iter_mut().flat_map(Param::values_mut);
    bias.enumerate().for_each(|(at, bias)| *bias = (at as f32).sin());
    conv
}

#[test]
fn convolutions_of_every_form_stay_close() -> Result<()> {
    let (rng, x) = (&mut generator(0, 0), normal([5, 13, 9, 32], 0));
    let conv = |outputs| Conv2d::new(32, outputs, 3).padding(1);
    check(biased(conv(70).build(rng)?), &x, true)?;
    check(biased(conv(96).groups(2).build(rng)?), &x, true)?;
    check(biased(conv(32).groups(32).build(rng)?), &x, false)?;
    check(biased(conv(8).groups(2).build(rng)?), &x, false)?;
    check(biased(conv(5).stride(2).transposed(1).build(rng)?), &x, false)?;
    check(ConvBlock::new(conv(16).without_bias().build(rng)?).pool(true), &x, true)?;
    check(biased(conv(16).build(rng)?), &normal([2, 16, 16, 32], 0), false)?;
    check(ResidualBlock::new(32, 64, 2, rng)?, &x, true)?;
    check(Conv1d::new(13, 20, 5).dilation(2).build(rng)?, &normal([3, 40, 13], 1), true)
}

/// Whole numbers from -100 to 155 are exactly the bytes' grid, so only the last product rounds.
#[test]
fn patches_are_those_of_the_float_convolution() -> Result<()> {
    let rng = &mut generator(0, 0);
    let x = Tensor::from_fn([2, 19, 17, 14], |at| (at * 37 % 256) as f32 - 100.0);
    for settings in [
        Conv2d::new(14, 3, 3),
        Conv2d::new(14, 130, 3).padding(1),
        Conv2d::new(14, 17, [2, 5]).stride([3, 2]).padding([4, 1]),
        Conv2d::new(14, 32, [3, 4]).dilation([2, 3]).padding(2).groups(2),
        Conv2d::new(14, 16, [1, 19]).padding([0, 2]),
    ] {
        let mut conv = biased(settings.build(rng)?);
        Quantizer::Dynamic.apply(&mut conv, &x)?;
        for x in [&x, &sample(&x, 1)?] {
            assert!(distance(&in_floats(&conv, x)?, &conv.infer(x)?) < 1e-6, "{settings:?}");
        }
    }
    Ok(())
}

#[test]
fn a_bad_image_spoils_only_itself() -> Result<()> {
    let (mut conv, mut x) =
        (Conv2d::new(8, 4, 3).build(&mut generator(0, 0))?, normal([2, 3, 3, 8], 0));
    Quantizer::Dynamic.apply(&mut conv, &x)?;
    let before = conv.infer(&x)?;
    x[5] = f32::INFINITY;
    let after = conv.infer(&x)?;
    assert!(after[..4].iter().all(|y| y.is_nan()) && after[4..] == before[4..]);
    assert_refused(conv.infer(&normal([2, 3, 3, 7], 0)), "8 channels");
    assert!(conv.infer(&Tensor::zeros([0, 3, 3, 8]))?.is_empty());
    Ok(())
}

#[test]
fn recurrent_layers_stay_close_and_skip_padding() -> Result<()> {
    let (rng, mut x) = (&mut generator(0, 0), normal([101, 6, 9], 0));
    for cell in [Cell::Tanh, Cell::Relu, Cell::Gru, Cell::Lstm] {
        check(Recurrence::new(cell, 9, 67).layers(2).bidirectional(true).build(rng)?, &x, true)?;
    }
    check(Recurrence::new(Cell::Gru, 9, 21).build(rng)?, &x, false)?;
    let mut lstm = Recurrence::new(Cell::Lstm, 9, 67).last_only(true).build(rng)?;
    Quantizer::Dynamic.apply(&mut lstm, &x)?;
    let short = lstm.infer(&Tensor::new([1, 4, 9], &x[..36])?)?;
    x[36..54].fill(f32::NAN);
    let mut tape = Tape::new(Mode::Inference);
    let (x, lengths) =
        (tape.input(&x), tape.constant(Tensor::from_fn([101], |at| (4 + at % 3) as f32)));
    let (last, _) = lstm.last(&mut tape, x, Some(lengths), None)?;
    assert_eq!(tape.value(last)[..67], short[..]);
    Ok(())
}

#[test]
fn calibration_clips_the_inputs_of_convolution_and_recurrence() -> Result<()> {
    let (rng, x) = (&mut generator(0, 0), normal([4, 7, 16], 0));
    let far = Tensor::from_fn(x.shape(), |at| 50.0 * x[at]);
    let conv = Sequential::new().then(Conv1d::new(16, 8, 5).build(rng)?);
    let rnn = Sequential::new().then(Recurrence::new(Cell::Relu, 16, 64).build(rng)?);
    for exact in [conv, rnn] {
        let [dynamic, calibrated] = [Quantizer::Dynamic, Quantizer::Calibrated].map(|quantizer| {
            let mut net = exact.clone();
            quantizer.apply(&mut net, &x).unwrap();
            distance(&exact.infer(&far).unwrap(), &net.infer(&far).unwrap())
        });
        assert!(dynamic < 0.03 && calibrated > 0.8, "{dynamic} {calibrated}");
    }
    Ok(())
}

/// Its steps attend to the first two.
#[derive(Clone)]
struct Crossed {
    attention: MultiHeadAttention,
}

impl Parameters for Crossed {
    parameters!(f32: attention);
}

impl Module for Crossed {
    fn forward(&self, tape: &mut Tape, x: Var) -> Result<Var> {
        let memory = tape.slice(x, 1, 0..2)?;
        self.attention.attend(tape, x, Some(memory), None)
    }
}

#[test]
fn attention_stays_close() -> Result<()> {
    let (rng, x) = (&mut generator(0, 0), normal([4, 7, 24], 0));
    check(MultiHeadAttention::new(24, 3, rng)?.causal(true), &x, true)?;
    check(Crossed { attention: MultiHeadAttention::new(24, 3, rng)? }, &x, true)?;
    check(TransformerLayers::new(24, 2).layers(2).encoder(rng)?, &x, true)
}

#[test]
fn the_report_has_a_row_for_each_layer() -> Result<()> {
    let (rng, x) = (&mut generator(0, 0), normal([6, 8, 8, 3], 0));
    let exact = Sequential::new()
        .named("vgg", Vgg::new(3).stage([16, 16]).build(rng)?)
        .then(Reshape::new([4, 64]))
        .named("gru", Recurrence::new(Cell::Gru, 64, 8).build(rng)?);
    let mut net = exact.clone();
    let report = Quantizer::Calibrated.apply(&mut net, &x)?;
    let paths = |rows: &[(String, f64)]| Vec::from_iter(rows.iter().map(|row| row.0.clone()));
    let weights =
        ["vgg.0.conv.weight", "vgg.1.conv.weight", "gru.weight_ih_l0", "gru.weight_hh_l0"];
    assert_eq!(paths(&report.weights), weights);
    assert_eq!(paths(&report.outputs), ["vgg.0", "vgg.1", "gru"]);
    assert_close(&[report.outputs[2].1], &[distance(&exact.infer(&x)?, &net.infer(&x)?)], 1e-6);
    Ok(())
}

#[test]
fn a_quantized_network_in_use_holds_little_more_than_its_bytes() -> Result<()> {
    let build = || {
        let rng = &mut generator(0, 0);
        let net = Sequential::new()
            .then(Embedding::new(900, 256, rng))
            .then(Conv1d::new(256, 256, 3).build(rng)?)
            .then(Conv1d::new(256, 256, 3).transposed(0).build(rng)?)
            .then(Recurrence::new(Cell::Lstm, 256, 256).build(rng)?)
            .then(MultiHeadAttention::new(256, 4, rng)?)
            .then(Crossed { attention: MultiHeadAttention::new(256, 4, rng)? });
        Ok(net.then(Dense::new(256, 900, rng)))
    };
    let tokens = Tensor::from_fn([1, 4], |at| (at * 299) as f32);
    let used = || -> Result<Sequential> {
        let mut net = build()?;
        let exact = net.infer(&tokens)?;
        Quantizer::Dynamic.apply(&mut net, &tokens)?;
        net.summary(tokens.shape())?;
        assert!(distance(&exact, &net.infer(&tokens)?) < 0.06);
        Ok(net)
    };
    let held = |make: &(dyn Fn() -> Result<Sequential> + Sync)| {
        with_threads(1, || {
            let mut net = None;
            let bytes = allocation_counter::measure(|| net = Some(make())).bytes_current as f64;
            net.transpose().map(|_| bytes)
        })
    };
    let ratio = held(&build)? / held(&used)?;
    assert!(ratio > 3.6, "{ratio}");
    Ok(())
}
