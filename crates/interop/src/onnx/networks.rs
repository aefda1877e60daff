//! Multi-layer perceptrons, whose layers compute in `f32` or in bytes.

use wellfit_core::{Result, TargetShape};
use wellfit_nn::{Activation, Dense, IntegerMatrix, MlpClassifierModel, MlpRegressorModel};

use super::Attribute::Float;
use super::{Answer, Constant, Element, Graph, ToOnnx, Value, proto};

pub(super) fn activated(x: Value<'_>, activation: Activation) -> Value<'_> {
    let graph = x.graph;
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.op("Relu", &[]),
        Activation::LeakyRelu(slope) => {
            x.op_with("LeakyRelu", &[], vec![("alpha", Float(slope as f32))])
        }
        Activation::Sigmoid => x.op("Sigmoid", &[]),
        Activation::Tanh => x.op("Tanh", &[]),
        Activation::Gelu => {
            let erf = (x / graph.scalar(std::f32::consts::SQRT_2)).op("Erf", &[]);
            x * (erf + graph.scalar(1.0_f32)) * graph.scalar(0.5_f32)
        }
    }
}

/// The steps of [`IntegerMatrix::multiply`] in the same order, so that values round to the same
/// bytes. ONNX's own dynamic quantization has one range for a batch, not one for each row.
fn integer_product<'g>(x: Value<'g>, matrix: &IntegerMatrix) -> Value<'g> {
    let (graph, shape) = (x.graph, matrix.shape());
    let number = |value: f32| graph.scalar(value);
    let end = |reduce, bound| x.op(reduce, &[graph.vector(&[1])]).op(bound, &[number(0.0)]);
    let [low, high] = match matrix.input_range() {
        Some(range) => range.map(number),
        None => [end("ReduceMin", "Min"), end("ReduceMax", "Max")],
    };
    let step = ((high - low) / number(255.0)).op("Max", &[number(f32::MIN_POSITIVE)]);
    let zero = (number(0.5) - low / step).op("Floor", &[]);
    let bytes = (x * step.op("Reciprocal", &[]) + zero).op("Clip", &[number(0.0), number(255.0)]);
    // Both sides are unsigned, because onnxruntime's mixed products can saturate.
    let (mut weights, mut totals) = (Vec::new(), vec![0_i64; shape.width()]);
    for (at, integer) in matrix.integers().enumerate() {
        weights.push(integer as u8 ^ 128);
        totals[at % shape.width()] += i64::from(integer);
    }
    let others = [(weights, &shape[..]), (vec![0], &[]), (vec![128], &[])]
        .map(|(bytes, shape)| graph.constant(Constant::bytes(bytes, shape)));
    let sums = bytes.op("Round", &[]).cast(proto::UINT8).op("MatMulInteger", &others);
    let exact = sums - zero.cast(proto::INT32) * graph.vector(&totals).cast(proto::INT32);
    exact.cast(proto::FLOAT) * (step * graph.vector(matrix.scales()))
}

fn outputs<'g>(x: Value<'g>, (shift, scale): (&[f64], &[f64]), layers: &[Dense]) -> Value<'g> {
    let graph = x.graph;
    let layer = |x: Value<'g>, layer: &Dense| {
        let product = match layer.weight.integers() {
            Some(integers) => integer_product(x, integers),
            None => x.op(
                "MatMul",
                &[graph.constant(f32::vector(&layer.weight).shaped(&layer.weight.shape()))],
            ),
        };
        activated(
            layer.bias.iter().fold(product, |x, bias| x + graph.vector(bias)),
            layer.activation,
        )
    };
    let scaled = ((x - graph.vector(shift)) * graph.vector(scale)).cast(proto::FLOAT);
    layers.iter().fold(scaled, layer).double()
}

impl<L: Element> ToOnnx for MlpClassifierModel<L> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let scores = outputs(graph.features(before, self.inputs())?, self.scaling(), self.layers());
        Ok(Answer::softmax(self.classes(), scores))
    }
}

impl<S: TargetShape> ToOnnx for MlpRegressorModel<S> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let standard =
            outputs(graph.features(before, self.inputs())?, self.scaling(), self.layers());
        let (means, deviations): (Vec<f64>, Vec<f64>) =
            self.target_scaling().iter().copied().unzip();
        Ok(Answer::Numbers(
            standard * graph.vector(&deviations) + graph.vector(&means),
            S::SEVERAL.then_some(means.len()),
        ))
    }
}
