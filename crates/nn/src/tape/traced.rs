//! A network's inference as a list of steps, for writing it in another format.

use std::sync::Arc;

use wellfit_core::{Error, Limits, Result};

use super::{Forward, Mode, Tape, Trace, Value};
use crate::conv::Slide;
use crate::{Activation, Module, Path, Scalar, Shape, Tensor};

/// The samples of the traced batch. With one, a step that mixes samples would go unseen.
const BATCH: usize = 3;

/// A sliding window, with a size for each spatial axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sliding {
    /// Its taps.
    pub kernel: Vec<usize>,
    /// The distance between its places.
    pub stride: Vec<usize>,
    /// The padding at each end.
    pub padding: Vec<usize>,
    /// The distance between its taps.
    pub dilation: Vec<usize>,
}

impl From<Slide> for Sliding {
    fn from(Slide { axes, kernel, stride, padding, dilation }: Slide) -> Self {
        let [kernel, stride, padding, dilation] =
            [kernel, stride, padding, dilation].map(|sizes| sizes[2 - axes..].to_vec());
        Self { kernel, stride, padding, dilation }
    }
}

/// What an [`Operation`](crate::Operation) computes from its first input. Channels are on the last
/// axis, and further inputs are the parameters of the layer of the same name, in their order.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A [`Dense`](crate::Dense) layer that ends with this.
    Dense(Activation),
    /// A [`Conv`](crate::Conv).
    Conv {
        /// Its window.
        sliding: Sliding,
        /// Its groups.
        groups: usize,
        /// Its output padding, if it is transposed.
        transposed: Option<Vec<usize>>,
    },
    /// [`Pooling`](crate::Pooling).
    Pooling {
        /// Its window.
        sliding: Sliding,
        /// Whether it takes the maximum, not the mean.
        max: bool,
    },
    /// A [`BatchNorm`](crate::BatchNorm) on its running statistics.
    BatchNorm {
        /// What is added to the variance.
        eps: f64,
        /// Whether a ReLU follows.
        relu: bool,
    },
    /// A function of each value.
    Activation(Activation),
    /// [`Softmax`](crate::Softmax).
    Softmax,
    /// The same values in the shape of the output.
    Reshape,
    /// The axes in this order.
    Permute(Shape),
    /// The sum with this multiple of the second input.
    Add(f64),
    /// The product with the second input, value by value.
    Multiply,
    /// The product with this number.
    Scale(f64),
    /// All inputs, joined along this axis.
    Concat(usize),
}

impl Step {
    /// Whether it treats each sample alone and alike, so that it holds for any size of batch.
    fn is_per_sample<T: Scalar>(&self, pass: &Forward<'_, T>, output: Shape) -> bool {
        let fixed = |at: usize| matches!(pass.nodes[pass.inputs[at].node].value, Value::Shared(_));
        let mut others = 1..pass.n_inputs();
        let fits = match self {
            Self::Reshape => true,
            Self::Permute(axes) => axes.first() == Some(&0),
            Self::Concat(axis) => *axis > 0 && !others.any(fixed),
            Self::Add(_) | Self::Multiply => fixed(1) == (pass.shape(1).len() < output.len()),
            _ => output.len() > 1 && others.all(fixed),
        };
        fits && !fixed(0) && output.first() == Some(&BATCH)
    }
}

/// A step, and the nodes of its inputs and of its output.
pub(super) type Noted = (Step, Vec<usize>, usize);

/// Adds the operation that a layer of this `kind` has just run, unless it cannot be exported.
pub(super) fn note<T: Scalar>(
    steps: &mut Vec<Noted>,
    step: Option<Step>,
    pass: &Forward<'_, T>,
    output: Shape,
    kind: &str,
) -> Result<()> {
    let refused = |why: &str| Error::Data(format!("{kind} cannot be exported, since it {why}"));
    let step = step.ok_or_else(|| refused("runs an operation without an ONNX form"))?;
    let inputs = Vec::from_iter(pass.inputs.iter().map(|input| input.node));
    let known = |&node: &usize| {
        node == 0
            || matches!(pass.nodes[node].value, Value::Shared(_))
            || steps.iter().any(|earlier| earlier.2 == node)
    };
    if !inputs.iter().all(known) {
        return Err(refused("uses a tensor that is neither a parameter nor made by an operation"));
    } else if !step.is_per_sample(pass, output) {
        return Err(refused("does not work on each sample alone"));
    }
    steps.push((step, inputs, pass.nodes.len()));
    Ok(())
}

/// An input of a [`TracedStep`].
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<T = f32> {
    /// The network's input for 0, and else the output of that step, counting from 1.
    Value(usize),
    /// A parameter, in its layer's layout.
    Parameter(Arc<Tensor<T>>),
}

/// One step of a [`Traced`] network.
#[derive(Clone, Debug, PartialEq)]
pub struct TracedStep<T = f32> {
    /// What it computes.
    pub step: Step,
    /// From what. The first is never a parameter.
    pub inputs: Vec<Operand<T>>,
    /// The shape of its output for one sample.
    pub output: Shape,
}

/// What a network does to a batch of any size in inference, from [`Module::traced`]. With the
/// crate `wellfit-interop`, `to_onnx` writes it to a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Traced<T = f32> {
    input: Shape,
    steps: Vec<TracedStep<T>>,
}

impl<T: Scalar> Traced<T> {
    pub(crate) fn of(model: &impl Module<T>, input: Shape) -> Result<Self> {
        let mut quantized = None;
        model.visit(Path::default(), &mut |path, param| {
            quantized = quantized.take().or(param.integers().map(|_| path.to_string()));
        });
        if let Some(path) = quantized {
            return Err(Error::Data(format!("`{path}` cannot be exported, since it is quantized")));
        }
        let batch = Shape::new(&input.inserted(0, BATCH)?)?;
        input.require(input.size() > 0, "a sample with some values")?;
        Limits::default().check_matrix::<T>("the samples", BATCH, input.size())?;

        let mut tape = Tape::new(Mode::Inference);
        tape.trace = Some(Trace::exporting());
        let x = tape.constant(Tensor::zeros(batch));
        let y = tape.layer("", model, x)?.node;
        let mut noted = tape.trace.take().and_then(|trace| trace.steps).unwrap_or_default();
        noted.retain(|&(.., output)| output <= y);
        if noted.last().map_or(0, |last| last.2) != y {
            return Err(Error::data("the network's output is not computed from its input"));
        }
        let operand = |&node: &usize| match &tape.nodes[node].value {
            Value::Shared(held) => Operand::Parameter(Arc::clone(held.floats())),
            _ => Operand::Value(noted.partition_point(|step| step.2 <= node)),
        };
        let steps = noted.iter().map(|(step, inputs, output)| {
            let (step, inputs) = (step.clone(), inputs.iter().map(operand).collect());
            Ok(TracedStep { step, inputs, output: tape.nodes[*output].shape().removed(0)? })
        });
        Ok(Self { input, steps: steps.collect::<Result<_>>()? })
    }

    /// The shape of one sample.
    pub fn input(&self) -> Shape {
        self.input
    }

    /// The steps in order. The last gives the network's output.
    pub fn steps(&self) -> &[TracedStep<T>] {
        &self.steps
    }
}
