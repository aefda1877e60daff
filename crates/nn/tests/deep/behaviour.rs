//! Known answers, the contract, and bad input.

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::Result;
use wellfit_core::rand::RngExt;
use wellfit_nn::*;
use wellfit_optim::{Optimizer, Rule};

use crate::{rng, waves, wide};

/// The output, and the gradients of its sum: the input's and then each parameter's.
fn summed<M: Parameters<f64>>(
    model: &M,
    x: &Tensor<f64>,
    run: impl Fn(&mut Tape<f64>, Var) -> Result<Var>,
) -> Result<Vec<Vec<f64>>> {
    let tape = &mut Tape::new(Mode::Training);
    let x = tape.variable(x);
    let y = run(tape, x)?;
    let total = tape.sum(y)?;
    tape.backward(total)?;
    let mut all = vec![tape.value(y).to_vec(), tape.gradient(x).unwrap().to_vec()];
    model.visit(Path::default(), &mut |_, own| {
        all.extend(tape.gradient_of(own).map(|g| g.to_vec()))
    });
    Ok(all)
}

#[test]
fn a_stride_that_leaves_a_remainder_has_the_right_gradients() -> Result<()> {
    let mut conv = Conv1d::new(1, 1, 3).stride(2).without_bias().build(&mut rng())?;
    conv.weight.values_mut().copy_from_slice(&[1.0, 2.0, 3.0]);
    let x = Tensor::from_fn([1, 6, 1], |at| at as f64 + 1.0);
    let expected: [&[f64]; 3] = [&[14.0, 26.0], &[1.0, 2.0, 4.0, 2.0, 3.0, 0.0], &[4.0, 6.0, 8.0]];
    assert_eq!(summed(&conv, &x, |tape, x| conv.forward(tape, x))?, expected);
    Ok(())
}

#[test]
fn convolutions_of_random_shapes_equal_their_definition() -> Result<()> {
    let rng = &mut rng();
    for round in 0..150 {
        let mut pick = |from: &[usize]| from[rng.random_range(0..from.len())];
        let (groups, c, k) = (pick(&[1, 2, 4]), pick(&[1, 3, 8, 16]), pick(&[1, 4, 16]));
        let (groups, c, k) = if round % 7 == 0 { (35, 1, 1) } else { (groups, c, k) };
        let narrow = [(2, 2), (2, 4), (4, 4), (4, 8), (8, 8)][round / 6 % 5];
        let (groups, (c, k)) = if round % 6 == 2 { (8, narrow) } else { (groups, (c, k)) };
        let plain = round % 2 == 0;
        let [kernel, stride, dilation] = [(3, 4), (1, 3), (1, 2)].map(|(usual, most)| {
            [(); 2].map(|()| if plain { usual } else { pick(&[1, 2, 3, 4][..most]) })
        });
        let (padding, size) =
            ([(); 2].map(|()| pick(&[0, 1, 4])), [(); 2].map(|()| pick(&[7, 8, 19])));
        let conv = Conv2d::new(groups * c, groups * k, kernel).stride(stride).dilation(dilation);
        let x = waves::<f64>([pick(&[1, 5]), size[0], size[1], groups * c], round);
        let conv = conv.padding(padding).groups(groups).without_bias().build(rng)?;
        let (y, found) = (conv.infer(&x)?, summed(&conv, &x, |tape, x| conv.forward(tape, x))?);
        let (shape, outputs) = (y.shape(), groups * k);
        for at in (0..y.len()).step_by(y.len() / 50 + 1) {
            let (pixel, output, mut sum) = (at / outputs, at % outputs, 0.0);
            let (image, place) =
                (pixel / (shape[1] * shape[2]), [pixel / shape[2] % shape[1], pixel % shape[2]]);
            for (row, weights) in conv.weight.rows().enumerate() {
                let tap = [row / c / kernel[1], row / c % kernel[1]];
                let [i, j] = [0, 1].map(|a| {
                    (place[a] * stride[a] + tap[a] * dilation[a]).wrapping_sub(padding[a])
                });
                if i < size[0] && j < size[1] {
                    let pixel = (image * size[0] + i) * size[1] + j;
                    sum += weights[output] * x[(pixel * groups + output / k) * c + row % c];
                }
            }
            assert_close(&[y[at]], &[sum], 1e-10);
        }
        // The sum of the output is linear in the input, and in the weights.
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        assert_close(
            &[dot(&found[1], &x), dot(&found[2], &conv.weight)],
            &[y.iter().sum(); 2],
            1e-8,
        );
    }
    Ok(())
}

#[test]
fn a_block_equals_its_layers_in_training_and_after() -> Result<()> {
    for (pool, relu, channels) in [(true, true, 16), (false, true, 16), (true, false, 5)] {
        let conv = Conv2d::new(16, channels, 3).padding(1).without_bias().build(&mut rng())?;
        let mut block = ConvBlock::new(conv).pool(pool);
        block.norm.relu = relu;
        block.norm.weight.values_mut()[..2].copy_from_slice(&[-1.0, 0.0]);
        block.norm.bias.values_mut()[1] = 0.5;
        let layers = Sequential::new().then(block.conv.clone()).then(block.norm.clone());
        let layers = if pool { layers.then(Pooling2d::max(2)) } else { layers };
        let x = waves::<f64>([21, 11, 8, 16], 0);
        let [fused, apart] = [Sequential::new().then(block), layers].map(|mut net| {
            let mut all = summed(&net, &x, |tape, x| net.forward(tape, x))?.concat();
            Learner::new(Optimizer::new(Rule::ADAM, 1e-9), &net)?.step(&mut net, |net, tape| {
                let x = tape.input(&x);
                let y = net.forward(tape, x)?;
                tape.sum(y)
            })?;
            all.extend_from_slice(&net.infer(&x)?);
            Result::Ok(all)
        });
        assert_close(&fused?, &apart?, 1e-7);
    }
    Ok(())
}

#[test]
fn summaries_count_weights_work_and_receptive_fields() -> Result<()> {
    let cost = |convs: &[Conv2d]| -> Result<_> {
        let add =
            |net: Sequential, conv: &Conv2d| Ok(net.then(conv.without_bias().build(&mut rng())?));
        let net: Result<Sequential> = convs.iter().try_fold(Sequential::new(), add);
        let summary = net?.summary([1, 5, 5, 8])?;
        let field = summary.layers.last().and_then(|layer| layer.receptive_field);
        Ok((summary.parameters, summary.multiply_adds(), field))
    };
    assert_eq!(cost(&[Conv2d::new(8, 8, 5)])?, (1600, 1600, Some(5)));
    assert_eq!(cost(&[Conv2d::new(8, 8, 3); 2])?, (1152, 5760, Some(5)));
    assert_eq!(cost(&[Conv2d::new(8, 8, 5).groups(4)])?, (400, 400, Some(5)));
    let resnet = ResNet::new(3, 1000).build::<f32>(&mut rng())?.summary([1, 224, 224, 3])?;
    assert_eq!((resnet.parameters, resnet.multiply_adds() / 1_000_000), (11_689_512, 1814));
    Ok(())
}

#[test]
fn augmentation_moves_whole_images_and_only_in_training() -> Result<()> {
    let (augment, x) = (
        Augment { flip: true, crop: 1 },
        Tensor::from_fn([400, 3, 3, 1], |at| (at % 9 + 1) as f64),
    );
    assert_eq!(augment.infer(&x)?, x);
    let moved = summed(&(), &x, |tape, x| augment.forward(tape, x))?.swap_remove(0);
    let kinds: std::collections::BTreeSet<Vec<u8>> =
        moved.chunks(9).map(|image| image.iter().map(|&pixel| pixel as u8).collect()).collect();
    assert_eq!(kinds.len(), 2 * 3 * 3);
    assert!(
        kinds.contains(&vec![3, 2, 1, 6, 5, 4, 9, 8, 7])
            && kinds.contains(&vec![5, 6, 0, 8, 9, 0, 0, 0, 0])
    );
    Ok(())
}

#[test]
fn state_is_carried_between_steps_and_not_between_calls() -> Result<()> {
    for (cell, expected) in [(Cell::Gru, [0.204824, 0.346753]), (Cell::Lstm, [0.369606, 0.650535])]
    {
        let mut net = Recurrence::new(cell, 1, 1).build::<f64>(&mut rng())?;
        net.visit_mut(Path::default(), &mut |_, own| {
            let value = f64::from(own.role() == Role::Weight);
            own.values_mut().fill(value);
        });
        for _ in 0..2 {
            assert_close(&net.infer(&Tensor::new([1, 2, 1], &[1.0, 1.0])?)?, &expected, 1e-6);
        }
        let (tape, mut state) = (&mut Tape::new(Mode::Training), None);
        for expected in expected {
            tape.reset(Mode::Training);
            let (x, first) =
                (tape.input(&Tensor::new([1, 1, 1], &[1.0])?), state.map(|own| tape.constant(own)));
            let (output, last) = net.run(tape, x, None, first)?;
            assert_close(tape.value(output), &[expected], 1e-6);
            state = Some(tape.value(last).clone());
        }
    }
    Ok(())
}

#[test]
fn padding_is_never_read_by_a_recurrent_layer() -> Result<()> {
    let net = Recurrence::new(Cell::Gru, 2, 3).bidirectional(true).build(&mut rng())?;
    let (alone, mut padded) = (waves([1, 2, 2], 0), Tensor::from_fn([2, 4, 2], |_| f64::NAN));
    padded[..4].copy_from_slice(&alone);
    let expected = summed(&net, &alone, |tape, x| Ok(net.last(tape, x, None, None)?.0))?;
    let found = summed(&net, &padded, |tape, x| {
        let lengths = tape.constant(Tensor::new([2], &[2.0, 0.0])?);
        Ok(net.last(tape, x, Some(lengths), None)?.0)
    })?;
    for (found, mut expected) in found.iter().zip(expected) {
        expected.resize(found.len(), 0.0);
        assert_close(found, &expected, 1e-12);
    }
    Ok(())
}

#[test]
fn a_fully_masked_sequence_has_no_weights_and_spoils_no_gradient() -> Result<()> {
    let heads = MultiHeadAttention::new(4, 2, &mut rng())?;
    let expected = summed(&heads, &waves([1, 3, 4], 0), |tape, x| heads.forward(tape, x))?;
    let found = summed(&heads, &waves([2, 3, 4], 0), |tape, x| {
        let mask = Padded::new(tape, &[vec![0; 3], vec![]]).mask;
        let (y, weights) = heads.attend_with_weights(tape, x, None, Some(mask))?;
        assert_eq!((weights.shape(), &weights[18..]), ([2, 2, 3, 3].into(), &[0.0; 18][..]));
        tape.slice(y, 0, 0..1)
    })?;
    for (found, mut expected) in found.iter().zip(expected) {
        expected.resize(found.len(), 0.0);
        assert_close(found, &expected, 1e-12);
    }
    Ok(())
}

/// One of each family, over images of 12 × 16 pixels.
fn networks() -> Result<[Sequential; 3]> {
    let (rng, steps) = (&mut rng(), || Sequential::new().then(Reshape::new([12, 16])));
    let images =
        Sequential::new().then(Reshape::new([12, 16, 1])).then(Augment { flip: true, crop: 1 });
    let encoder = TransformerLayers::new(16, 2).dropout(0.1).encoder(rng)?;
    let lstm = Recurrence::new(Cell::Lstm, 16, 16).layers(2).bidirectional(true).build(rng)?;
    Ok([
        images
            .then(Vgg::new(1).stage([16, 16]).build(rng)?)
            .then(ResidualBlock::new(16, 32, 2, rng)?),
        steps().then(lstm),
        steps().then(Positions::sinusoidal(12, 16)).then(encoder),
    ]
    .map(|net| net.then(GlobalPooling::Average)))
}

fn step(learner: &mut Learner, net: &mut Sequential, [x, y]: &[Tensor; 2]) -> Result<f64> {
    let report = learner.step(net, |net, tape| {
        let (x, y) = (tape.input(x), tape.input(y));
        let scores = net.forward(tape, x)?;
        tape.loss(Loss::CROSS_ENTROPY, scores, y)
    });
    Ok(report?.loss)
}

fn batch() -> [Tensor; 2] {
    [waves([70, 192], 0), Tensor::from_fn([70], |at| (at % 3) as f32)]
}

#[test]
fn training_gives_the_same_bits_on_any_threads_and_rows_do_not_mix() -> Result<()> {
    for net in networks()? {
        let train = || {
            let (mut net, data) = (net.clone(), batch());
            let learner = &mut Learner::new(Optimizer::new(Rule::ADAM, 0.01), &net)?;
            let losses =
                (0..5).map(|_| step(learner, &mut net, &data)).collect::<Result<Vec<_>>>()?;
            assert!(losses[4] < losses[0], "{losses:?}");
            let (all, first) = (net.infer(&data[0])?, net.infer(&waves([1, 192], 0))?);
            assert_close(&wide(&first), &wide(&all[..first.len()]), 1e-4);
            assert!(net.infer(&Tensor::zeros([0, 192]))?.is_empty());
            Result::Ok(all)
        };
        let alone = with_threads(1, train)?;
        assert!(alone == with_threads(2, train)? && alone == with_threads(7, train)?);
    }
    Ok(())
}

#[test]
fn a_steady_step_allocates_nothing() -> Result<()> {
    for mut net in networks()? {
        with_threads(1, || {
            let (learner, data) =
                (&mut Learner::new(Optimizer::new(Rule::ADAM, 0.01), &net)?, batch());
            (0..4).try_for_each(|_| step(learner, &mut net, &data).map(drop))?;
            let counts = allocation_counter::measure(|| drop(step(learner, &mut net, &data)));
            assert_eq!(counts.count_total, 0, "{net:?}");
            Result::Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_nan_in_the_input_is_not_lost() -> Result<()> {
    let mut x = waves([2, 192], 0);
    x[100] = f32::NAN;
    for net in networks()? {
        let y = net.infer(&x)?;
        let spoilt: Vec<bool> =
            y.rows().map(|row| row.iter().any(|value| value.is_nan())).collect();
        assert_eq!(spoilt, [true, false], "{net:?}");
    }
    Ok(())
}

#[test]
fn bad_settings_and_shapes_are_refused() -> Result<()> {
    let conv = Conv2d::new(4, 6, 3);
    for (settings, words) in [
        (conv.groups(4), "groups"),
        (conv.groups(0), "groups"),
        (conv.stride(0), "stride"),
        (conv.padding(usize::MAX), "padding"),
        (conv.transposed(1), "output_padding"),
        (Conv2d::new(1 << 20, 1 << 20, 3), "would need"),
    ] {
        assert_refused(settings.build::<f32>(&mut rng()), words);
    }
    let refuses = |layer: &dyn Module, shape: &[usize], words: &str| {
        assert_refused(layer.infer(&Tensor::zeros(Shape::new(shape).unwrap())), words);
    };
    let rng = &mut rng();
    let net = Sequential::new().named("eye", conv.build(rng)?);
    refuses(&net, &[1, 5, 5, 3], "layer `eye` (Conv 3×3): expected 4 channels");
    refuses(&net, &[1, 5, 4], "[batch, height, width, channels]");
    refuses(&net, &[1, 2, 5, 4], "does not fit");
    refuses(&conv.padding(30_000).build(rng)?, &[1, 5, 5, 4], "would need");
    refuses(&conv.padding(9).transposed(0).build(rng)?, &[1, 5, 5, 4], "leaves nothing");
    refuses(
        &ConvBlock::new(conv.without_bias().build(rng)?).pool(true),
        &[2, 3, 5, 4],
        "does not fit",
    );
    refuses(&Pooling2d::max(2).padding(2), &[1, 4, 4, 1], "half the window");
    refuses(&GlobalPooling::Max, &[1, 0, 3], "[batch, steps, channels]");
    refuses(&Positions::sinusoidal(3, 2), &[1, 4, 2], "at most 3 steps");
    refuses(&TransformerLayers::new(4, 2).decoder(rng)?, &[1, 3, 4], "memory");
    refuses(&TransformerLayers::new(4, 2).encoder(rng)?, &[3, 4], "`layers.0.self_attn`");
    assert_refused(TransformerLayers::new(4, 3).encoder::<f32>(rng), "heads");

    let gru = Recurrence::new(Cell::Gru, 2, 3);
    assert_refused(gru.dropout(0.5).build::<f32>(rng), "0 for one layer");
    assert_refused(gru.layers(usize::MAX).build::<f32>(rng), "would need");
    let (gru, tape) = (gru.build(rng)?, &mut Tape::new(Mode::Training));
    refuses(&gru, &[1, 0, 2], "[batch, steps, 2]");
    let x = tape.input(&Tensor::zeros([1, 4, 2]));
    for length in [5.0, -1.0, 1.5, f32::NAN] {
        let lengths = tape.input(&Tensor::new([1], &[length])?);
        assert_refused(gru.run(tape, x, Some(lengths), None), "from 0 to 4");
    }
    assert_refused(gru.run(tape, x, None, Some(x)), "a state of [1, 1, 3]");
    assert_refused(
        Attention { mask: Some(x), ..Attention::new() }.run(tape, x, x, x),
        "a mask of [1, 4]",
    );
    assert_refused(Attention { heads: 0, ..Attention::new() }.run(tape, x, x, x), "heads");
    Ok(())
}

#[test]
fn inference_by_batches_equals_one_pass() -> Result<()> {
    let ([net, ..], [x, _]) = (networks()?, batch());
    let data = Samples::new([Field::new(&x[..], [192])])?;
    let (parts, whole) = (data.infer(&net, 32)?, net.infer(&x)?);
    assert_eq!(parts.shape(), whole.shape());
    assert_close(&wide(&parts), &wide(&whole), 1e-4);
    assert_eq!(
        with_threads(1, || data.infer(&net, 32))?,
        with_threads(7, || data.infer(&net, 32))?
    );
    assert_refused(data.infer(&net, 0), "batch_size");
    assert_refused(data.subset([])?.infer(&net, 32), "no samples");
    Ok(())
}
