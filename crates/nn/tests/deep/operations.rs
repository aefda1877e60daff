//! Every operation against PyTorch's stored values and gradients, and against finite differences.

use wellfit_conformance::{Reference, assert_close};
use wellfit_core::Result;
use wellfit_nn::*;

use crate::{rng, waves, wide};

/// The shape, some values, and a weighted sum of all of them.
fn digest<T: Scalar>(tensor: &Tensor<T>) -> Vec<f64> {
    let (values, weights) = (wide(tensor), waves::<f64>([tensor.len()], 7));
    let sum = values.iter().zip(&*weights).map(|(value, weight)| value * weight).sum();
    let some = values.iter().copied().step_by(values.len() / 24 + 1);
    tensor.shape().iter().map(|&size| size as f64).chain(some).chain([sum]).collect()
}

fn trained<T: Scalar>(model: &impl Parameters<T>) -> Vec<String> {
    let mut names = Vec::new();
    model.visit(Path::default(), &mut |path, param| {
        names.extend((param.role() != Role::State).then(|| path.to_string()));
    });
    names.sort();
    names
}

trait Precision: Scalar {
    const TOLERANCE: f64;

    fn differentiate<M: Parameters<Self>>(
        _: &mut M,
        _: &[Tensor<Self>],
        _: impl Fn(&M, &mut Tape<Self>, &[Var]) -> Result<Var>,
    ) -> Result<GradientError> {
        Ok(GradientError::default())
    }
}

impl Precision for f32 {
    const TOLERANCE: f64 = 3e-3;
}

impl Precision for f64 {
    const TOLERANCE: f64 = 1e-9;

    fn differentiate<M: Parameters<Self>>(
        model: &mut M,
        inputs: &[Tensor<Self>],
        run: impl Fn(&M, &mut Tape<Self>, &[Var]) -> Result<Var>,
    ) -> Result<GradientError> {
        // The few large cases would take seconds, and have PyTorch's gradients to meet.
        if inputs[0].len() > 1000 {
            return Ok(GradientError::default());
        }
        check_gradients(model, inputs, run)
    }
}

fn case<T: Precision, M: Parameters<T>>(
    name: &str,
    mut model: M,
    shapes: &[&[usize]],
    run: impl Fn(&M, &mut Tape<T>, &[Var]) -> Result<Var>,
) -> Result<()> {
    let (reference, names) = (Reference::parse(include_str!("reference.json")), trained(&model));
    model.visit_mut(Path::default(), &mut |path, param| {
        if let Ok(at) = names.binary_search(&path.to_string()) {
            let mut values = waves(param.exported().unwrap().shape(), 10 + at);
            kernels::scale(&mut values, T::of(0.5));
            param.import(&values).unwrap();
        }
    });
    let inputs = shapes.iter().enumerate().map(|(at, shape)| Ok(waves(Shape::new(shape)?, at)));
    let inputs = inputs.collect::<Result<Vec<Tensor<T>>>>()?;

    let tape = &mut Tape::new(Mode::Training);
    // The later pass works in buffers that hold leftovers.
    for _ in 0..2 {
        tape.reset(Mode::Training);
        let variables: Vec<Var> = inputs.iter().map(|input| tape.variable(input)).collect();
        let output = run(&model, tape, &variables)?;
        reference.assert(name, &digest(tape.value(output)), T::TOLERANCE);
        let weights = tape.constant(waves(tape.shape(output), 5));
        let weighted = tape.mul(output, weights)?;
        let loss = tape.sum(weighted)?;
        tape.backward(loss)?;
        for (at, &input) in variables.iter().enumerate() {
            let found = digest(tape.gradient(input).unwrap());
            reference.assert(&format!("{name} {at}"), &found, T::TOLERANCE);
        }
        model.visit(Path::default(), &mut |path, param| {
            if param.role() != Role::State {
                let mut gradient = param.clone();
                gradient.values_mut().copy_from_slice(tape.gradient_of(param).unwrap());
                let found = digest(&gradient.exported().unwrap());
                reference.assert(&format!("{name} {path}"), &found, T::TOLERANCE);
            }
        });
    }

    let [recorded, bare] = [Mode::Evaluation, Mode::Inference].map(|mode| {
        tape.reset(mode);
        let variables: Vec<Var> = inputs.iter().map(|input| tape.variable(input)).collect();
        run(&model, tape, &variables).map(|output| wide(tape.value(output)))
    });
    assert_close(&bare?, &recorded?, 0.0);
    let worst = T::differentiate(&mut model, &inputs, run)?;
    assert!(worst.error < 1e-6, "{name}: {worst:?}");
    Ok(())
}

fn layer<T: Precision>(name: &str, layer: impl Module<T>, shape: &[usize]) -> Result<()> {
    case(name, layer, &[shape], |layer, tape, x| layer.forward(tape, x[0]))
}

fn convolutions<T: Precision>() -> Result<()> {
    let (rng, square) = (&mut rng(), |inputs, outputs| Conv2d::new(inputs, outputs, 3).padding(1));
    let odd = Conv2d::new(3, 5, [3, 2]).stride([2, 1]).padding([1, 2]).dilation([1, 2]);
    for (name, conv, shape) in [
        ("conv", odd, [2, 6, 5, 3]),
        ("conv groups", square(4, 6).groups(2), [2, 4, 4, 4]),
        ("conv wide groups", Conv2d::new(32, 32, 1).groups(4), [1, 2, 2, 32]),
        ("depthwise", square(5, 5).stride(2).groups(5), [2, 5, 6, 5]),
        ("transposed", square(4, 6).stride([2, 3]).transposed([1, 0]).groups(2), [2, 3, 2, 4]),
        ("winograd", square(16, 32), [6, 11, 8, 16]),
        ("winograd groups", square(32, 64).padding([0, 2]).groups(8), [9, 10, 5, 32]),
        ("winograd transposed", square(32, 16).transposed(0), [9, 7, 8, 32]),
    ] {
        layer::<T>(name, conv.build(rng)?, &shape)?;
    }
    let along = Conv1d::new(2, 4, 3).stride(2).padding(3).dilation(2).groups(2);
    layer::<T>("conv 1-D", along.build(rng)?, &[2, 9, 2])?;
    let back = Conv1d::new(3, 3, 2).dilation(2).groups(3).transposed(1);
    layer::<T>("transposed 1-D", back.build(rng)?, &[2, 4, 3])?;
    layer::<T>("max pooling", Pooling2d::max(3).stride(2).padding(1), &[2, 5, 6, 3])?;
    let average = Pooling2d::average([2, 3]).stride([1, 2]).padding(1);
    layer::<T>("average pooling", average, &[2, 4, 5, 3])?;
    layer::<T>("max pooling 1-D", Pooling1d::max(2), &[2, 7, 3])?;
    layer::<T>("global max", GlobalPooling::Max, &[2, 3, 4, 3])?;
    layer::<T>("global average", GlobalPooling::Average, &[2, 5, 3])?;
    for (name, pool) in [("block", false), ("pooled block", true)] {
        let block = ConvBlock::new(square(2, 3).without_bias().build(rng)?).pool(pool);
        layer::<T>(name, block, &[3, 5, 7, 2])?;
    }
    layer::<T>("residual block", ResidualBlock::new(2, 3, 2, rng)?, &[2, 5, 5, 2])
}

fn recurrences<T: Precision>() -> Result<()> {
    for cell in [Cell::Tanh, Cell::Relu, Cell::Gru, Cell::Lstm] {
        let net = Recurrence::new(cell, 2, 3).layers(2).bidirectional(true).build(&mut rng())?;
        let shapes: [&[usize]; 2] = [&[3, 6, 2], &[3, 4 * cell.parts(), 3]];
        case::<T, _>(&format!("{cell:?}"), net, &shapes, |net, tape, inputs| {
            let lengths = tape.constant(Tensor::new([3], &[2.0, 5.0, 3.0].map(T::of))?);
            let (outputs, last) = net.run(tape, inputs[0], Some(lengths), Some(inputs[1]))?;
            let both = [Flatten.forward(tape, outputs)?, Flatten.forward(tape, last)?];
            tape.concat(&both, 1)
        })?;
    }
    let last = Recurrence::new(Cell::Lstm, 2, 20).last_only(true);
    layer::<T>("last state", last.build(&mut rng())?, &[70, 9, 2])
}

/// The second sequence lacks its last two steps.
fn mask<T: Scalar>(tape: &mut Tape<T>, steps: usize) -> Option<Var> {
    Some(Padded::new(tape, &[vec![0; steps], vec![0; steps - 2]]).mask)
}

fn attentions<T: Precision>() -> Result<()> {
    let shapes: [&[usize]; 4] = [&[2, 3, 4], &[2, 5, 4], &[2, 5, 6], &[4]];
    for (name, shapes) in [("dot", &shapes[..3]), ("additive", &shapes)] {
        case::<T, _>(name, (), shapes, |(), tape, x| {
            let (mask, additive) = (mask(tape, 5), x.get(3).copied());
            Attention { mask, additive, ..Attention::new() }.run(tape, x[0], x[1], x[2])
        })?;
    }
    let heads = MultiHeadAttention::new(4, 2, &mut rng())?.causal(true);
    case::<T, _>("long causal attention", heads, &[&[2, 100, 4]], |heads, tape, x| {
        let mask = mask(tape, 100);
        heads.attend(tape, x[0], None, mask)
    })?;
    let layers = |heads| TransformerLayers::new(6, heads).layers(2).feed_forward(5);
    case::<T, _>("encoder", layers(2).encoder(&mut rng())?, &[&[2, 5, 6]], |net, tape, x| {
        let mask = mask(tape, 5);
        net.run(tape, x[0], Surroundings { mask, ..Surroundings::default() })
    })?;
    let decoder = layers(3).norm_first(true).activation(Activation::Relu).decoder(&mut rng())?;
    case::<T, _>("decoder", decoder, &[&[2, 4, 6], &[2, 5, 6]], |net, tape, x| {
        let (mask, memory_mask) = (mask(tape, 4), mask(tape, 5));
        net.run(tape, x[0], Surroundings { mask, memory: Some(x[1]), memory_mask })
    })
}

#[test]
fn convolution_and_pooling_match_pytorch() -> Result<()> {
    convolutions::<f64>().and(convolutions::<f32>())
}

#[test]
fn recurrence_matches_pytorch() -> Result<()> {
    recurrences::<f64>().and(recurrences::<f32>())
}

#[test]
fn attention_matches_pytorch() -> Result<()> {
    attentions::<f64>().and(attentions::<f32>())
}

#[test]
fn random_and_composed_operations_match_finite_differences() -> Result<()> {
    let rng = &mut rng();
    let images =
        Sequential::new().then(Augment { flip: true, crop: 2 }).then(PermuteAxes::CHANNELS_FIRST);
    let steps = Sequential::new()
        .then(Positions::learned(5, 4, rng))
        .then(TransformerLayers::new(4, 2).dropout(0.3).encoder(rng)?)
        .then(Recurrence::new(Cell::Gru, 4, 2).layers(2).dropout(0.3).build(rng)?);
    for (mut net, x) in [(images, waves([4, 3, 4, 2], 0)), (steps, waves([2, 3, 4], 0))] {
        let worst = check_gradients(&mut net, &[x], |net, tape, x| net.forward(tape, x[0]))?;
        assert!(worst.error < 1e-6, "{worst:?}");
    }
    let (sources, targets) = ([vec![0, 2, 1], vec![], vec![1]], [vec![1], vec![0, 1], vec![]]);
    for attention in [None, Some(Alignment::Dot), Some(Alignment::Additive)] {
        let settings = EncoderDecoder::new(3, 2).cell(Cell::Lstm).embedding(2).hidden(4);
        let mut model = settings.attention(attention).dropout(0.1).build(rng)?;
        let worst =
            check_gradients(&mut model, &[], |net, tape, _| net.loss(tape, &sources, &targets))?;
        assert!(worst.error < 1e-6, "{worst:?}");
    }
    let heads = |(): &(), tape: &mut Tape<f64>, x: &[Var]| {
        let attention =
            Attention { heads: 2, causal: true, additive: Some(x[1]), ..Attention::new() };
        attention.run(tape, x[0], x[0], x[0])
    };
    assert!(check_gradients(&mut (), &[waves([2, 3, 4], 0), waves([4], 1)], heads)?.error < 1e-6);
    Ok(())
}
