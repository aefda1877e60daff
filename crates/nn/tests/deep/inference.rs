//! The forward passes that share out one image, and those that join several layers.

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::Result;
use wellfit_nn::*;

use crate::{rng, waves, wide};

/// The output while a backward pass may follow, so that no layers are joined.
fn apart<T: Scalar>(net: &impl Module<T>, x: &Tensor<T>) -> Result<Vec<f64>> {
    let tape = &mut Tape::new(Mode::Evaluation);
    let x = tape.variable(x);
    net.forward(tape, x).map(|y| wide(tape.value(y)))
}

fn same_bits_on_any_threads<T: Scalar>(net: &impl Module<T>, x: &Tensor<T>) -> Result<Vec<f64>> {
    let [one, three] = [1, 3].map(|threads| with_threads(threads, || net.infer(x)));
    let one = one?;
    assert_eq!(one, three?);
    Ok(wide(&one))
}

#[test]
fn wide_filters_and_large_images_equal_their_definition() -> Result<()> {
    for (shape @ [batch, height, width, inputs], outputs, kernel, stride, padding) in [
        ([1, 7, 7, 80], 96, 3, 1, 1),
        ([3, 13, 10, 144], 48, 3, 1, 0),
        ([2, 5, 6, 96], 64, 3, 1, 4),
        ([1, 7, 270, 16], 16, 3, 1, 1),
        ([2, 37, 30, 3], 8, 7, 2, 3),
        ([1, 2, 3, 5], 4, 3, 2, 5),
        ([2, 20, 23, 40], 24, 1, 2, 0),
    ] {
        let settings = Conv2d::new(inputs, outputs, kernel).stride(stride).padding(padding);
        let mut conv: Conv<f64> = settings.build(&mut rng())?;
        let (x, bias) = (waves(shape, 0), waves([outputs], 1));
        conv.bias.as_mut().unwrap().values_mut().copy_from_slice(&bias);
        let [down, across] = [height, width].map(|side| (side + 2 * padding - kernel) / stride + 1);
        let value = |at: usize| {
            let (output, pixel) = (at % outputs, at / outputs);
            let (image, row, col) = (pixel / across / down, pixel / across % down, pixel % across);
            let tap = |tap: usize| {
                let row =
                    (row * stride + tap / kernel).checked_sub(padding).filter(|&y| y < height)?;
                let col =
                    (col * stride + tap % kernel).checked_sub(padding).filter(|&x| x < width)?;
                let pixel = &x[((image * height + row) * width + col) * inputs..][..inputs];
                let weights =
                    conv.weight[tap * inputs * outputs + output..].iter().step_by(outputs);
                Some(pixel.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f64>())
            };
            bias[output] + (0..kernel * kernel).filter_map(tap).sum::<f64>()
        };
        let expected = Vec::from_iter((0..batch * down * across * outputs).map(value));
        assert_close(&same_bits_on_any_threads(&conv, &x)?, &expected, 1e-11);
    }
    Ok(())
}

#[test]
fn a_residual_network_gives_in_inference_what_its_layers_give() -> Result<()> {
    let mut net: Sequential = ResNet::new(3, 4).width(48).blocks(vec![1, 2]).build(&mut rng())?;
    net.visit_mut(Path::default(), &mut |_, param| {
        if param.role() != Role::Weight {
            let noise: Tensor = waves(param.shape(), param.len());
            param.values_mut().iter_mut().zip(&*noise).for_each(|(own, more)| *own += 0.3 * more);
        }
    });
    for shape in [[1, 150, 140, 3], [5, 61, 64, 3]] {
        let mut x = waves(shape, 0);
        assert_close(&same_bits_on_any_threads(&net, &x)?, &apart(&net, &x)?, 1e-5);
        x[1000] = f32::NAN;
        assert!(net.infer(&x)?[0].is_nan());
    }
    Ok(())
}

#[test]
fn layers_that_would_be_joined_still_name_the_one_at_fault() -> Result<()> {
    let conv: Conv = Conv2d::new(3, 8, 3).without_bias().build(&mut rng())?;
    let net = Sequential::new().named("filters", conv).named("norm", BatchNorm::new(7));
    assert_refused(net.infer(&waves([1, 5, 5, 3], 0)), "layer `norm`");
    assert_refused(net.infer(&waves([1, 5, 5, 2], 0)), "layer `filters`");
    Ok(())
}

#[test]
fn each_dropout_of_a_transformer_can_differ() -> Result<()> {
    let (layers, x) = (TransformerLayers::new(8, 2), waves([2, 5, 8], 0));
    let trained = |layers: TransformerLayers| -> Result<Tensor> {
        let tape = &mut Tape::new(Mode::Training);
        let x = tape.input(&x);
        layers.encoder(&mut rng())?.forward(tape, x).map(|y| tape.value(y).clone())
    };
    for set in [TransformerLayers::attention_dropout, TransformerLayers::hidden_dropout] {
        assert_ne!(trained(set(layers, Some(0.5)))?, trained(layers)?);
        assert_ne!(trained(set(layers.dropout(0.5), Some(0.0)))?, trained(layers.dropout(0.5))?);
        assert_refused(trained(set(layers, Some(2.0))), "dropout");
    }
    Ok(())
}

#[test]
fn one_long_sequence_attends_as_it_does_in_training() -> Result<()> {
    for causal in [false, true] {
        let attention = MultiHeadAttention::<f64>::new(32, 2, &mut rng())?.causal(causal);
        let x = waves([1, 203, 32], 0);
        assert_eq!(same_bits_on_any_threads(&attention, &x)?, apart(&attention, &x)?);
    }
    Ok(())
}
