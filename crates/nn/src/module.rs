//! The trait of layers and networks.

use wellfit_core::Result;

use crate::{Mode, Parameters, Scalar, Shape, Summary, Tape, Tensor, Traced, Var};

/// A function of one tensor, with parameters.
///
/// Run a part through [`Tape::layer`], so that errors, summaries and findings can name it. A
/// network with several inputs or outputs needs only [`Parameters`].
///
/// ```
/// use wellfit_core::Result;
/// use wellfit_nn::{Dense, Module, Parameters, Tape, Var, parameters};
///
/// struct Gated {
///     value: Dense,
///     gate: Dense,
/// }
///
/// impl Parameters for Gated {
///     parameters!(f32: value, gate);
/// }
///
/// impl Module for Gated {
///     fn forward(&self, tape: &mut Tape, x: Var) -> Result<Var> {
///         let value = tape.layer("value", &self.value, x)?;
///         let gate = tape.layer("gate", &self.gate, x)?;
///         tape.mul(value, gate)
///     }
/// }
/// ```
pub trait Module<T: Scalar = f32>: Parameters<T> + Send + Sync {
    /// Runs its operations on the tape.
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var>;

    /// What summaries and errors call it. The default is the name of its type.
    fn kind(&self) -> String {
        let name = std::any::type_name::<Self>();
        name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name).to_owned()
    }

    /// Its output for one batch, in [`Mode::Inference`]. To allocate nothing, keep a [`Tape`].
    fn infer(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let mut tape = Tape::new(Mode::Inference);
        let x = tape.input(x);
        let y = self.forward(&mut tape, x)?;
        Ok(tape.value(y).clone())
    }

    /// The shapes and costs of its layers for an input of this shape, batch axis included.
    fn summary(&self, input: impl Into<Shape>) -> Result<Summary>
    where
        Self: Sized,
    {
        Summary::trace(self, |tape| {
            let x = tape.constant(tape.pool().zeros(input));
            tape.layer("", self, x)
        })
    }

    /// Its steps for samples of this shape, which has no batch axis. This is the form that is
    /// exported to ONNX, and a layer that has none is an error that names it.
    ///
    /// It records one pass over zeros, so `forward` must not branch on the values of its input.
    fn traced(&self, sample: impl Into<Shape>) -> Result<Traced<T>>
    where
        Self: Sized,
    {
        Traced::of(self, sample.into())
    }
}
