//! Multi-layer perceptrons, whose layers compute in `f32`.

use wellfit_core::{Result, TargetShape};
use wellfit_nn::{Activation, Dense, MlpClassifierModel, MlpRegressorModel};

use super::Attribute::Float;
use super::{Answer, Element, Graph, ToOnnx, Value, proto, unsupported};

fn outputs<'g>(
    x: Value<'g>,
    (shift, scale): (&[f64], &[f64]),
    layers: &[Dense],
) -> Result<Value<'g>> {
    let graph = x.graph;
    let layer = |x: Value<'g>, layer: &Dense| {
        if layer.weight.integers().is_some() {
            return Err(unsupported("a quantized network"));
        }
        let weights = f32::vector(&layer.weight).shaped(&[layer.n_inputs(), layer.n_outputs()]);
        let x = layer
            .bias
            .iter()
            .fold(x.op("MatMul", &[graph.constant(weights)]), |x, bias| x + graph.vector(bias));
        Ok(match layer.activation {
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
        })
    };
    let scaled = ((x - graph.vector(shift)) * graph.vector(scale)).cast(proto::FLOAT);
    Ok(layers.iter().try_fold(scaled, layer)?.double())
}

impl<L: Element> ToOnnx for MlpClassifierModel<L> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let scores =
            outputs(graph.features(before, self.inputs())?, self.scaling(), self.layers())?;
        Ok(Answer::softmax(self.classes(), scores))
    }
}

impl<S: TargetShape> ToOnnx for MlpRegressorModel<S> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let standard =
            outputs(graph.features(before, self.inputs())?, self.scaling(), self.layers())?;
        let (means, deviations): (Vec<f64>, Vec<f64>) =
            self.target_scaling().iter().copied().unzip();
        Ok(Answer::Numbers(
            standard * graph.vector(&deviations) + graph.vector(&means),
            S::SEVERAL.then_some(means.len()),
        ))
    }
}
