//! Fitted models and pipelines as ONNX files.

mod constants;
mod encoder;
mod graph;
mod kernels;
mod linear;
mod networks;
mod proto;
mod steps;
mod traced;
mod trees;

use std::path::Path;

use prost::Message;
use wellfit_core::{ChainModel, Error, Result};
use wellfit_optim::Link;

pub use constants::{Attribute, Constant, Element};
pub use graph::{Graph, Value};

/// What a model adds to a graph. Numbers are `f64`.
pub enum Answer<'g> {
    /// A transformer's matrix, and the number of its columns.
    Features(Value<'g>, usize),
    /// A matrix of predictions, and the number of its columns if there are several targets.
    Numbers(Value<'g>, Option<usize>),
    /// A network's output, in any float type, and the shape of one row of it.
    Tensor(Value<'g>, Vec<usize>),
    /// A classifier's results.
    Classes {
        /// The classes, in their order.
        classes: Constant,
        /// The index of each row's class.
        codes: Value<'g>,
        /// A column for each class.
        probabilities: Value<'g>,
    },
}

impl<'g> Answer<'g> {
    /// One target's predictions from its raw scores.
    fn linked(scores: Value<'g>, link: Link) -> Self {
        let predictions = match link {
            Link::Identity => scores,
            Link::Log => scores.op("Exp", &[]),
            Link::Logit => scores.op("Sigmoid", &[]),
        };
        Self::Numbers(predictions, None)
    }

    /// Classes from the scores that a softmax takes.
    fn softmax<L: Element>(classes: &[L], scores: Value<'g>) -> Self {
        Self::Classes {
            classes: L::vector(classes),
            codes: scores.leader(),
            probabilities: scores.op("Softmax", &[]),
        }
    }

    /// As [`softmax`](Self::softmax), but two classes have one score: the log-odds of the second.
    fn logistic<L: Element>(classes: &[L], scores: Value<'g>) -> Self {
        Self::softmax(
            classes,
            if classes.len() == 2 { scores * scores.graph.vector(&[0.0, 1.0]) } else { scores },
        )
    }

    fn features(self) -> Result<(Value<'g>, usize)> {
        match self {
            Self::Features(features, width) => Ok((features, width)),
            _ => Err(Error::data("only the last step of a pipeline can predict")),
        }
    }
}

/// The error for a part of a pipeline that has no ONNX form.
pub fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::Data(format!("wellfit cannot write {what} as ONNX"))
}

/// A fitted model or pipeline that has an ONNX form.
///
/// ```
/// use wellfit_core::{Estimator, Fit};
/// use wellfit_interop::ToOnnx;
/// use wellfit_preprocessing::TableEncoder;
/// use wellfit_trees::RandomForestClassifier;
///
/// let (x, y) = wellfit_data::datasets::penguins().split_target("species")?;
/// let model = TableEncoder::new().then(RandomForestClassifier::new().trees(5)).fit(&x, &y)?;
/// assert!(model.to_onnx().f32(true).to_bytes()?.len() > 1000);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` has no ONNX form")]
pub trait ToOnnx {
    /// Adds the model to `graph`. It takes [`graph.features(before, …)`](Graph::features).
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>>;

    /// Starts an export.
    fn to_onnx(&self) -> OnnxExport<'_>
    where
        Self: Sized,
    {
        OnnxExport::new(self)
    }
}

impl<A: ToOnnx, B: ToOnnx> ToOnnx for ChainModel<A, B> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        self.next.lower(graph, Some(self.first.lower(graph, before)?.features()?.0))
    }
}

/// The settings of an export.
///
/// A model that was fitted on a matrix has the input `x`. One that was fitted on named columns has
/// a vector for each that it uses. The outputs are `prediction`; or `label` and `probabilities`; or
/// a transformer's `features`; or a traced network's `output`.
#[derive(Clone, Copy)]
#[must_use]
pub struct OnnxExport<'a> {
    model: &'a dyn ToOnnx,
    f32: bool,
    probabilities: bool,
}

impl<'a> OnnxExport<'a> {
    fn new(model: &'a dyn ToOnnx) -> Self {
        Self { model, f32: false, probabilities: true }
    }

    /// Whether numbers go in and come out as `f32`, not `f64`. The arithmetic stays the same.
    pub fn f32(self, f32: bool) -> Self {
        Self { f32, ..self }
    }

    /// Whether a classifier also gives `probabilities`, as it does by default.
    pub fn probabilities(self, probabilities: bool) -> Self {
        Self { probabilities, ..self }
    }

    /// The file's contents. The format's limit is 2 GB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let graph = Graph::new(if self.f32 { proto::FLOAT } else { proto::DOUBLE });
        let (float, mut metadata_props) = (graph.float, Vec::new());
        let outputs = match self.model.lower(&graph, None)? {
            Answer::Features(matrix, width) => {
                vec![("features", matrix.cast(float), float, vec![width])]
            }
            Answer::Numbers(matrix, targets) => {
                let predictions = if targets.is_some() { matrix } else { matrix.column(0) };
                vec![("prediction", predictions.cast(float), float, Vec::from_iter(targets))]
            }
            Answer::Tensor(tensor, row) => vec![("output", tensor.cast(float), float, row)],
            Answer::Classes { classes, codes, probabilities } => {
                let (kind, names) = (classes.0.data_type, classes.texts());
                let mut outputs =
                    vec![("label", graph.constant(classes).op("Gather", &[codes]), kind, vec![])];
                if self.probabilities {
                    outputs.push((
                        "probabilities",
                        probabilities.cast(float),
                        float,
                        vec![names.len()],
                    ));
                }
                let property = |(at, value)| proto::Property { key: format!("class {at}"), value };
                metadata_props.extend(names.into_iter().enumerate().map(property));
                outputs
            }
        };
        let set =
            |(domain, version): (&str, i64)| proto::OperatorSet { domain: domain.into(), version };
        let model = proto::Model {
            ir_version: 9,
            producer_name: "wellfit".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: graph.finish(outputs),
            opset_import: [("", 19), (graph::ML, 4)].map(set).into(),
            metadata_props,
        };
        match model.encoded_len() {
            len if len > i32::MAX as usize => {
                Err(unsupported(format_args!("a model of {len} bytes, past 2 GB,")))
            }
            _ => Ok(model.encode_to_vec()),
        }
    }

    /// Writes the file, replacing it atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        wellfit_persist::write_atomically(path.as_ref(), |out| out.write_all(&bytes))
    }
}
