//! Networks of any layers, from the steps of a traced pass. They compute in `f32`.

use wellfit_core::Result;
use wellfit_nn::{Activation, Operand, Sliding, Step, Traced, TracedStep};

use super::Attribute::{self, Float, Int, Ints};
use super::networks::activated;
use super::{Answer, Element, Graph, OnnxExport, ToOnnx, Value, proto};

fn ints(sizes: &[usize]) -> Attribute {
    Ints(sizes.iter().map(|&size| size as i64).collect())
}

/// A tensor whose axes may be out of order. ONNX puts channels before the spatial axes and wellfit
/// after them, so a run of convolutions is transposed only at its ends.
#[derive(Clone)]
struct Arranged<'g> {
    value: Value<'g>,
    /// Which of wellfit's axes each axis of the value is.
    order: Vec<usize>,
}

fn in_order(axes: usize) -> Vec<usize> {
    (0..axes).collect()
}

fn channels_first(axes: usize) -> Vec<usize> {
    [0, axes - 1].into_iter().chain(1..axes - 1).collect()
}

fn place(order: &[usize], axis: usize) -> usize {
    order.iter().take_while(|&&own| own != axis).count()
}

impl<'g> Arranged<'g> {
    fn to(&self, order: &[usize]) -> Value<'g> {
        if self.order == order {
            return self.value;
        }
        let moves = Vec::from_iter(order.iter().map(|&axis| place(&self.order, axis)));
        self.value.op_with("Transpose", &[], vec![("perm", ints(&moves))])
    }

    fn plain(&self) -> Value<'g> {
        self.to(&in_order(self.order.len()))
    }
}

/// The same rows, each in this shape.
fn reshaped<'g>(x: Value<'g>, sample: &[usize]) -> Value<'g> {
    // A size of 0 keeps that of the input.
    x.op("Reshape", &[x.graph.vector(&[&[0], sample].concat())])
}

fn window(
    Sliding { kernel, stride, padding, dilation }: &Sliding,
) -> Vec<(&'static str, Attribute)> {
    vec![
        ("kernel_shape", ints(kernel)),
        ("strides", ints(stride)),
        ("pads", ints(&padding.repeat(2))),
        ("dilations", ints(dilation)),
    ]
}

/// onnxruntime refuses `extra` output padding of a whole stride, so zeros after the input make that.
fn below_the_stride<'g>(
    x: Value<'g>,
    extra: &[usize],
    stride: &[usize],
) -> (Value<'g>, Vec<usize>) {
    let (zeros, rest): (Vec<_>, Vec<_>) =
        extra.iter().zip(stride).map(|(extra, stride)| (extra / stride, extra % stride)).unzip();
    // The zeros before every axis come first, and then those after the batch and the channels.
    let pads = [vec![0; zeros.len() + 4], zeros].concat();
    (if rest == extra { x } else { x.op("Pad", &[x.graph.vector(&pads)]) }, rest)
}

/// Adds a step, given the network's input and the outputs of the steps so far.
fn lower_step<'g>(
    graph: &'g Graph,
    TracedStep { step, inputs, output }: &TracedStep,
    values: &[Arranged<'g>],
) -> Result<Arranged<'g>> {
    let mut order = match (step, &inputs[0]) {
        (Step::Conv { .. } | Step::Pooling { .. } | Step::BatchNorm { .. }, _) => {
            channels_first(output.len() + 1)
        }
        (Step::Dense(_) | Step::Softmax | Step::Reshape, _) => in_order(output.len() + 1),
        // A parameter repeats along the first axes, so those must come first.
        (_, Operand::Value(at))
            if inputs.iter().all(|input| matches!(input, Operand::Value(_))) =>
        {
            values[*at].order.clone()
        }
        _ => in_order(output.len() + 1),
    };
    let operand = |(at, input): (usize, &Operand)| {
        Ok(match (input, step) {
            (Operand::Value(from), Step::Reshape) => values[*from].plain(),
            (Operand::Value(from), _) => values[*from].to(&order),
            (Operand::Parameter(filters), Step::Conv { .. }) if at == 1 => {
                let axes = filters.shape().len();
                let turned = Vec::from_iter([axes - 1, axes - 2].into_iter().chain(0..axes - 2));
                let filters = filters.permuted(&turned)?;
                graph.constant(f32::vector(&filters).shaped(&filters.shape()))
            }
            (Operand::Parameter(own), _) => graph.constant(f32::vector(own).shaped(&own.shape())),
        })
    };
    let all = inputs.iter().enumerate().map(operand).collect::<Result<Vec<_>>>()?;
    let (x, others) = (all[0], &all[1..]);
    let times =
        |x: Value<'g>, factor: f64| if factor == 1.0 { x } else { x * graph.scalar(factor as f32) };
    let value = match step {
        Step::Dense(activation) => {
            let product = x.op("MatMul", &others[..1]);
            activated(others.get(1).map_or(product, |&bias| product + bias), *activation)
        }
        Step::Conv { sliding, groups, transposed } => {
            let mut attributes = window(sliding);
            attributes.push(("group", Int(*groups as i64)));
            match transposed {
                None => x.op_with("Conv", others, attributes),
                Some(extra) => {
                    let (x, extra) = below_the_stride(x, extra, &sliding.stride);
                    attributes.push(("output_padding", ints(&extra)));
                    x.op_with("ConvTranspose", others, attributes)
                }
            }
        }
        Step::Pooling { sliding, max } => {
            let mut attributes = window(sliding);
            attributes.extend((!max).then_some(("count_include_pad", Int(1))));
            x.op_with(if *max { "MaxPool" } else { "AveragePool" }, &[], attributes)
        }
        Step::BatchNorm { eps, relu } => {
            let y = x.op_with("BatchNormalization", others, vec![("epsilon", Float(*eps as f32))]);
            activated(y, if *relu { Activation::Relu } else { Activation::Identity })
        }
        Step::Activation(activation) => activated(x, *activation),
        Step::Softmax => x.op("Softmax", &[]),
        Step::Reshape => reshaped(x, output),
        Step::Permute(axes) => {
            order.iter_mut().for_each(|axis| *axis = place(axes, *axis));
            x
        }
        Step::Add(factor) => x + times(others[0], *factor),
        Step::Multiply => x * others[0],
        Step::Scale(factor) => times(x, *factor),
        Step::Concat(axis) => {
            x.op_with("Concat", others, vec![("axis", Int(place(&order, *axis) as i64))])
        }
    };
    Ok(Arranged { value, order })
}

/// The file has the input `x` and the output `output`, with the network's own order of axes.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_interop::ToOnnx;
/// use wellfit_nn::{Module, ResNet};
///
/// let net = ResNet::new(3, 10).width(8).build(&mut generator(0, 0))?;
/// assert!(net.traced([32, 32, 3])?.to_onnx().to_bytes()?.len() > 100_000);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
impl ToOnnx for Traced {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let (sample, steps) = (self.input(), self.steps());
        let x = match before {
            Some(features) => reshaped(features, &sample),
            None => graph.input("x", graph.float, &sample)?,
        };
        let order = in_order(sample.len() + 1);
        let mut values = vec![Arranged { value: x.cast(proto::FLOAT), order }];
        for step in steps {
            values.push(lower_step(graph, step, &values)?);
        }
        let output = steps.last().map_or(sample, |last| last.output);
        Ok(Answer::Tensor(values[steps.len()].plain(), output.to_vec()))
    }

    /// Unlike other models, a network takes and gives `f32` by default.
    fn to_onnx(&self) -> OnnxExport<'_> {
        OnnxExport::new(self).f32(true)
    }
}
