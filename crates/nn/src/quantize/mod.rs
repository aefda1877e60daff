//! Turning trained weights into bytes.

mod kernel;
mod matrix;

use std::fmt;

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result};

use crate::kernels::{largest, largest_of};
use crate::tape::Trace;
use crate::{Mode, Module, Parameters, Path, Role, Scalar, Tape, Tensor, Var};
pub(crate) use kernel::LANES;
pub use matrix::IntegerMatrix;
pub(crate) use matrix::Plain;

/// Quantization after training: every weight matrix becomes signed bytes, with a scale for each
/// output. The variants differ in how a layer's inputs become bytes.
///
/// In [`Mode::Inference`], dense layers and the projections of attention then run on integers. So do
/// convolutions and recurrent layers, except where floats on the rounded weights are faster: in
/// small, transposed and narrowly grouped ones, and 3×3 filters on large images. Changing a weight
/// makes it a float again.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Dense, Init, Quantizer, Tensor, Weights};
///
/// let rng = &mut generator(0, 0);
/// let (mut layer, x): (Dense, Tensor) = (Dense::new(512, 64, rng), Init::Normal(1.0).tensor([8, 512], [1, 1], rng));
/// let size = Weights::of(&layer)?.to_bytes()?.len();
/// let report = Quantizer::Dynamic.apply(&mut layer, &x)?;
/// assert!(report.outputs[0].1 < 0.02);
/// assert!(Weights::of(&layer)?.to_bytes()?.len() < size * 10 / 38);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quantizer {
    /// Each row or image by its own range, which suits any data.
    Dynamic,
    /// By the range that the layer saw on the sample. Values beyond it are clipped. A recurrent
    /// state and the inputs of cross-attention still go by their own ranges.
    Calibrated,
}

/// What quantization cost. Each error is the length of the change over that of the original.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuantizationReport {
    /// The path and the error of each weight matrix.
    pub weights: Vec<(String, f64)>,
    /// The path of each trained layer and the error of its output on the sample, which includes
    /// what it inherits from earlier layers.
    pub outputs: Vec<(String, f64)>,
}

impl fmt::Display for QuantizationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .weights
            .iter()
            .chain(&self.outputs)
            .map(|(path, _)| path.chars().count())
            .fold(9, usize::max);
        for (title, errors) in [("Weights", &self.weights), ("Output of", &self.outputs)] {
            writeln!(f, "{title:width$}    Error")?;
            errors.iter().try_for_each(|(path, error)| {
                writeln!(f, "{path:width$}  {:6.2}%", 100.0 * error)
            })?;
        }
        Ok(())
    }
}

crate::kernel! {
    fn relative_error<T>(exact: &[T], rough: &[T]) -> f64 {
        let gap: f64 = exact.iter().zip(rough).map(|(a, b)| ((a - b) as f64).powi(2)).sum();
        if gap == 0.0 { 0.0 } else { (gap / crate::kernels::squares(exact)).sqrt() }
    }
}

/// Quantizes the weight matrices of `model`, whose inputs have the calibrated `range`. Returns
/// their errors.
fn round<T: Scalar>(
    model: &mut (impl Parameters<T> + ?Sized),
    range: impl Fn(u64) -> Option<[f32; 2]>,
) -> Result<Vec<(String, f64)>> {
    let mut rounded = Vec::new();
    model.visit(Path::default(), &mut |path, param| {
        let shape = param.shape();
        let fits = param.role() == Role::Weight
            && shape.len() >= 2
            && shape.size() > 0
            && shape.rows() <= matrix::MAX_INPUTS;
        let finite = || param.iter().all(|value| value.is_finite());
        let matrix = || IntegerMatrix::new(param, range(param.id())).ok().filter(|_| finite());
        rounded.push(
            fits.then(|| {
                matrix()
                    .ok_or_else(|| Error::Data(format!("`{path}` or its inputs are not finite")))
            })
            .transpose(),
        );
    });
    let (mut rounded, mut errors) =
        (rounded.into_iter().collect::<Result<Vec<_>>>()?.into_iter(), Vec::new());
    model.visit_mut(Path::default(), &mut |path, param| {
        if let Some(matrix) = rounded.next().flatten() {
            errors.push((path.to_string(), relative_error(param, &matrix.widened())));
            param.set_integers(matrix.into());
        }
    });
    Ok(errors)
}

impl Quantizer {
    /// Quantizes a module, and measures the errors on a `sample` batch of its inputs.
    pub fn apply<T: Scalar>(
        self,
        model: &mut (impl Module<T> + ?Sized),
        sample: &Tensor<T>,
    ) -> Result<QuantizationReport> {
        sample.shape().require(!sample.is_empty(), "a sample with some values")?;
        if sample.iter().any(|value| !value.is_finite()) {
            return Err(Error::data("the sample holds a value that is not finite"));
        }
        self.apply_with(model, |model, tape| {
            let x = tape.input(sample);
            tape.layer("", model, x)
        })
    }

    /// As [`apply`](Self::apply), with any `forward` pass on sample data.
    pub fn apply_with<T: Scalar, M: Parameters<T> + ?Sized>(
        self,
        model: &mut M,
        forward: impl Fn(&M, &mut Tape<T>) -> Result<Var>,
    ) -> Result<QuantizationReport> {
        let run = |model: &M| {
            let mut tape = Tape::new(Mode::Inference);
            tape.trace = Some(Trace::default());
            forward(model, &mut tape)?;
            Ok::<_, Error>((tape.trace.take().unwrap_or_default(), tape))
        };
        let (trace, exact) = run(model)?;
        let range = |id: u64| {
            let uses =
                trace.products.iter().filter(|&&[_, weights]| exact.node_of(id) == Some(weights));
            let ranges = uses.filter_map(|&[x, _]| exact.node_value(x)).map(|x| {
                [largest_of(x, |x| -x), largest(x)].map(|end| end.as_f64().max(0.0) as f32)
            });
            let reach = ranges.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1])]);
            reach.filter(|_| self == Self::Calibrated).map(|[below, above]| [-below, above])
        };
        let weights = round(model, range)?;
        let (again, rough) = run(model)?;
        let layers = trace
            .layers
            .iter()
            .zip(&again.layers)
            .filter(|(layer, _)| layer.summary.parameters > 0);
        let outputs = layers.filter_map(|(before, after)| {
            Some((
                before.summary.path.clone(),
                relative_error(exact.node_value(before.output)?, rough.node_value(after.output)?),
            ))
        });
        Ok(QuantizationReport { weights, outputs: outputs.collect() })
    }
}
