//! The trait of operations, and what the tape lends them.

use std::any::Any;

use wellfit_core::Result;

use super::{Mode, Node, Step, Var};
use crate::{Activation, IntegerMatrix, Pool, Scalar, Shape, Tensor};

/// One differentiable step, as coarse as it can be made.
///
/// What the backward pass needs besides the inputs and the output, the operation keeps in its own
/// fields. If those are plain data and tensors from the [`Pool`], it allocates nothing.
///
/// ```
/// use wellfit_core::Result;
/// use wellfit_nn::{Backward, Forward, Operation, Scalar, Tensor, check_gradients};
///
/// struct Sine;
///
/// impl<T: Scalar> Operation<T> for Sine {
///     fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
///         let mut y = pass.pool().copy(pass.input(0));
///         y.iter_mut().for_each(|y| *y = y.sin());
///         Ok(y)
///     }
///
///     fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
///         gradient.iter_mut().zip(&**pass.input(0)).for_each(|(g, x)| *g *= x.cos());
///         pass.give(0, gradient);
///     }
/// }
///
/// let x = Tensor::new([3], &[0.5, -1.0, 2.0])?;
/// let worst = check_gradients(&mut (), &[x], |_, tape, x| tape.apply(Sine, x))?;
/// assert!(worst.error < 1e-7);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub trait Operation<T: Scalar = f32>: Send + 'static {
    /// Checks the inputs' shapes, and computes the output.
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>>;

    /// Turns the output's `gradient` into those of the inputs that the pass
    /// [`wants`](Forward::wants). It is called at most once, and only if it wants any.
    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>);

    /// The multiply-adds of the forward pass that has just run, for summaries.
    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        let _ = pass;
        0
    }

    /// The window that it slides along its first spatial axis, for summaries.
    fn window(&self) -> Option<Window> {
        None
    }

    /// The activation that it ends with, so that the trainer can find dead and saturated units.
    fn ends_with(&self) -> Activation {
        Activation::Identity
    }

    /// What it computes in inference, if that is a step that can be exported.
    fn step(&self) -> Option<Step> {
        None
    }
}

/// The neighbouring positions that one output depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// The distance from the first to the last, plus 1.
    pub size: f64,
    /// The distance between the windows of neighbouring outputs.
    pub stride: f64,
}

/// The inputs of an operation.
pub struct Forward<'a, T: Scalar = f32> {
    pub(super) nodes: &'a [Node<T>],
    pub(super) inputs: &'a [Var],
    pub(super) pool: &'a Pool<T>,
    pub(super) mode: Mode,
    pub(super) seed: u64,
}

impl<'a, T: Scalar> Forward<'a, T> {
    /// The number of inputs.
    pub fn n_inputs(&self) -> usize {
        self.inputs.len()
    }

    /// One input.
    ///
    /// # Panics
    /// If there are not that many.
    pub fn input(&self, at: usize) -> &'a Tensor<T> {
        self.nodes[self.inputs[at].node].value()
    }

    /// The shape of an input, which unlike [`input`](Self::input) makes no floats of a quantized one.
    pub fn shape(&self, at: usize) -> Shape {
        self.nodes[self.inputs[at].node].shape()
    }

    /// One input, if there are that many.
    pub fn optional(&self, at: usize) -> Option<&'a Tensor<T>> {
        (at < self.inputs.len()).then(|| self.input(at))
    }

    /// The bytes of an input that is a quantized parameter, in [`Mode::Inference`].
    pub fn integers(&self, at: usize) -> Option<&'a IntegerMatrix> {
        self.nodes[self.inputs.get(at)?.node].integers(self.mode)
    }

    /// Whether a gradient is needed of this input, which may be absent.
    pub fn wants(&self, at: usize) -> bool {
        self.inputs.get(at).is_some_and(|input| self.nodes[input.node].wanted)
    }

    /// Whether a backward pass may follow. If not, nothing needs keeping for it.
    pub fn is_recorded(&self) -> bool {
        (0..self.inputs.len()).any(|at| self.wants(at))
    }

    /// Whether the tape is in [`Mode::Training`].
    pub fn is_training(&self) -> bool {
        self.mode == Mode::Training
    }

    /// Where outputs, gradients and scratch space come from, on any thread.
    pub fn pool(&self) -> &'a Pool<T> {
        self.pool
    }

    /// A seed that is this operation's alone, and the same in its backward pass.
    pub fn seed(&self) -> u64 {
        wellfit_core::random::derive_seed(self.seed, self.nodes.len() as u64)
    }
}

/// The inputs and output of an operation, and the place for its gradients. It derefs to
/// [`Forward`].
pub struct Backward<'a, T: Scalar = f32> {
    pub(super) forward: Forward<'a, T>,
    pub(super) output: &'a Tensor<T>,
    pub(super) gradients: &'a mut [Option<Tensor<T>>],
}

impl<'a, T: Scalar> Backward<'a, T> {
    /// What the forward pass returned.
    pub fn output(&self) -> &'a Tensor<T> {
        self.output
    }

    /// Adds to the gradient of an input, if that is wanted. It takes the input's shape.
    ///
    /// # Panics
    /// If it has another number of values than the input.
    pub fn give(&mut self, at: usize, gradient: Tensor<T>) {
        if !self.wants(at) {
            return;
        }
        let gradient =
            gradient.reshaped(self.input(at).shape()).expect("a gradient fits its input");
        match &mut self.gradients[self.forward.inputs[at].node] {
            Some(sum) => crate::ops::add_to(sum, &gradient),
            none => *none = Some(gradient),
        }
    }

    /// Lets `write` work on the gradient of an input in place, if that is wanted. It is told whether
    /// the values are a sum to add to; if not, they are left over and it must set them all.
    pub fn write(&mut self, at: usize, write: impl FnOnce(&mut Tensor<T>, bool)) {
        if self.wants(at) {
            let (pool, shape) = (self.pool(), self.input(at).shape());
            let slot = &mut self.gradients[self.forward.inputs[at].node];
            let begun = slot.is_some();
            write(slot.get_or_insert_with(|| pool.tensor(shape)), begun);
        }
    }

    /// Lets `add` add to the gradient of an input in place, if that is wanted.
    pub fn add(&mut self, at: usize, add: impl FnOnce(&mut Tensor<T>)) {
        self.write(at, |sum, begun| {
            if !begun {
                crate::kernels::fill(sum, T::of(0.0));
            }
            add(sum);
        });
    }
}

impl<'a, T: Scalar> std::ops::Deref for Backward<'a, T> {
    type Target = Forward<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.forward
    }
}

/// Room for one operation of some type. Emptied, it waits for the next of that type.
pub(super) trait Slot<T: Scalar>: Any + Send {
    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>);

    fn empty(&mut self);
}

impl<T: Scalar, O: Operation<T>> Slot<T> for Option<O> {
    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        if let Some(mut operation) = self.take() {
            operation.backward(pass, gradient);
        }
    }

    fn empty(&mut self) {
        *self = None;
    }
}
