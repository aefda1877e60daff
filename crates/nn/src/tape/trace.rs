//! What a watched pass notes about each layer.

use std::fmt::Display;

use wellfit_core::{Error, Result};

use super::traced::{self, Noted};
use super::{Forward, Operation, Window};
use crate::{Activation, LayerSummary, Scalar, Shape, Tensor, kernels};

/// One run of one layer.
#[derive(Debug)]
pub(crate) struct Layer {
    pub(crate) summary: LayerSummary,
    /// The node of its output.
    pub(crate) output: usize,
    /// Whether it ran operations or took parameters itself, besides running other layers.
    pub(crate) acts: bool,
    /// The nodes of its activations' outputs.
    pub(crate) activations: Vec<(usize, Activation)>,
}

#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// In the order in which they ended.
    pub(crate) layers: Vec<Layer>,
    open: Vec<Layer>,
    /// For each node, the part of the input that one of its positions sees.
    fields: Vec<Option<Window>>,
    /// For each node, the length of its gradient.
    pub(crate) gradients: Vec<Option<f64>>,
    /// The node of the data that the first weights multiply, if nothing learned came before them.
    pub(crate) data: Option<usize>,
    /// The nodes of the first two inputs of each operation that multiplies.
    pub(crate) products: Vec<[usize; 2]>,
    /// Every operation, if the pass is for export.
    pub(super) steps: Option<Vec<Noted>>,
}

impl Trace {
    pub(super) fn exporting() -> Self {
        Self { steps: Some(Vec::new()), ..Self::default() }
    }

    pub(super) fn enter(&mut self, name: &dyn Display, kind: String) {
        let parent = self.open.last().map_or("", |parent| &parent.summary.path);
        let path = format!("{parent}.{name}").trim_matches('.').to_owned();
        let summary = LayerSummary { path, kind, ..LayerSummary::default() };
        self.open.push(Layer { summary, output: 0, acts: false, activations: Vec::new() });
    }

    pub(super) fn leave(&mut self, output: usize, shape: Shape) {
        let Some(mut layer) = self.open.pop() else { return };
        let field = self.fields.get(output).copied().flatten();
        layer.summary.receptive_field = field.map(|field| field.size.ceil() as usize);
        (layer.output, layer.summary.output) = (output, shape);
        self.layers.push(layer);
    }

    pub(super) fn param(&mut self, len: usize) {
        if let Some(layer) = self.open.last_mut() {
            (layer.summary.parameters, layer.acts) = (layer.summary.parameters + len, true);
        }
    }

    pub(super) fn operation<T: Scalar>(
        &mut self,
        operation: &impl Operation<T>,
        pass: &Forward<'_, T>,
        output: &Tensor<T>,
    ) -> Result<()> {
        if let (Some(steps), Some(layer)) = (&mut self.steps, self.open.last()) {
            traced::note(steps, operation.step(), pass, output.shape(), &layer.summary.kind)?;
        }
        let node = pass.nodes.len();
        self.fields.resize(node, None);
        let seen = pass.inputs.iter().filter_map(|input| self.fields[input.node]);
        let widest = seen.max_by(|a, b| a.size.total_cmp(&b.size));
        self.fields.push(match (widest, operation.window()) {
            (Some(field), Some(window)) => Some(Window {
                size: field.size + (window.size - 1.0) * field.stride,
                stride: field.stride * window.stride,
            }),
            // A tensor of samples and features has no positions left.
            (field, window) => window.or(field).filter(|_| output.shape().len() > 2),
        });
        let multiply_adds = operation.multiply_adds(pass);
        if let ([left, right, ..], 1..) = (pass.inputs, multiply_adds) {
            if self.products.is_empty() && !pass.wants(0) {
                self.data = Some(left.node);
            }
            self.products.push([left.node, right.node]);
        }
        if let Some(layer) = self.open.last_mut() {
            layer.acts = true;
            layer.summary.multiply_adds += multiply_adds;
            if operation.ends_with() != Activation::Identity {
                layer.activations.push((node, operation.ends_with()));
            }
        }
        Ok(())
    }

    pub(super) fn gradient<T: Scalar>(&mut self, node: usize, gradient: &[T]) {
        self.gradients.resize(self.gradients.len().max(node + 1), None);
        self.gradients[node] = Some(kernels::squares(gradient).sqrt());
    }
}

/// Puts a layer's name before an error's text, or before the path that is there already.
pub(super) fn locate(error: Error, name: &dyn Display, kind: &str) -> Error {
    const LEAD: &str = "layer `";
    let (name, text) = (name.to_string(), error.to_string());
    if name.is_empty() || !matches!(error, Error::Data(_) | Error::Shape { .. }) {
        return error;
    }
    Error::Data(match text.strip_prefix(LEAD) {
        Some(rest) => format!("{LEAD}{name}.{rest}"),
        None => format!("{LEAD}{name}` ({kind}): {text}"),
    })
}
