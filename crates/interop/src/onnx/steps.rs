//! The steps from numbers to numbers.

use wellfit_core::Result;
use wellfit_decomposition::{IncrementalPcaModel, PcaModel};
use wellfit_preprocessing::{
    ImputerModel, OnColumnsModel, PassthroughModel, PolynomialModel, ScalerModel, SelectorModel,
    Union,
};

use super::{Answer, Graph, ToOnnx, Value, unsupported};

/// Implements [`ToOnnx`] for models with `inputs` and `outputs`, from an expression on their matrix.
macro_rules! steps {
    ($($model:ty: |$step:pat_param, $graph:pat_param, $x:ident| $body:expr;)*) => {$(
        impl ToOnnx for $model {
            fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
                let ($step, $graph, $x) = (self, graph, graph.features(before, self.inputs())?);
                Ok(Answer::Features($body, self.outputs().len()))
            }
        }
    )*};
}

steps! {
    PassthroughModel: |_, _, x| x;
    SelectorModel: |step, _, x| x.columns(step.kept());
    ScalerModel: |step, graph, x| (x - graph.vector(step.centers())) / graph.vector(step.scales()) + step.base();
    PcaModel: |step, graph, x| (x - graph.vector(step.means())).times(&step.weights());
    IncrementalPcaModel: |step, graph, x| (**step).lower(graph, Some(x))?.features()?.0;
    ImputerModel: |step, graph, x| {
        let missing = x.op("IsNaN", &[]);
        let filled = missing.op("Where", &[graph.vector(step.fills()), x]);
        match step.flagged() {
            [] => filled,
            flagged => graph.concat(&[filled, missing.double().columns(flagged)]),
        }
    };
    PolynomialModel: |step, graph, x| {
        // Terms of lower degree are filled up with a column of ones.
        let (terms, ones) = (step.terms(), step.inputs().len());
        let padded = x.op("Pad", &[graph.vector(&[0, 0, 0, 1]), graph.scalar(1.0)]);
        let factor = |at: usize| {
            padded.columns(&Vec::from_iter(terms.iter().map(|term| *term.get(at).unwrap_or(&ones))))
        };
        (1..terms.iter().map(Vec::len).max().unwrap_or(1)).fold(factor(0), |product, at| product * factor(at))
    };
}

impl<M: ToOnnx> ToOnnx for OnColumnsModel<M> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        match before {
            None => self.step.lower(graph, None),
            Some(_) => Err(unsupported("`OnColumns` after another step")),
        }
    }
}

impl<A: ToOnnx, B: ToOnnx> ToOnnx for Union<A, B> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let left = self.left.lower(graph, before)?.features()?;
        let right = self.right.lower(graph, before)?.features()?;
        Ok(Answer::Features(graph.concat(&[left.0, right.0]), left.1 + right.1))
    }
}
