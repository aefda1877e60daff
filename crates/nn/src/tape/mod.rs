//! The record of one forward pass, and the backward pass over it.

mod operation;
mod trace;
mod traced;

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use wellfit_core::{Error, Result};

use crate::held::Held;
use crate::{
    IntegerMatrix, Module, Param, Parameters, Path, Pool, Role, Scalar, Shape, Tensor, kernels,
};
use operation::Slot;
pub use operation::{Backward, Forward, Operation, Window};
pub(crate) use trace::Trace;
pub use traced::{Operand, Sliding, Step, Traced, TracedStep};

/// What a forward pass is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Operations are recorded, dropout drops, and batch normalisation uses the batch.
    Training,
    /// Operations are recorded, but layers act as in inference.
    Evaluation,
    /// Nothing is recorded.
    Inference,
}

/// A tensor on a [`Tape`]. It is valid until the tape is reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var {
    pub(crate) node: usize,
    pass: u64,
}

enum Value<T> {
    Own(Tensor<T>),
    Shared(Held<T>),
    Released,
}

struct Node<T> {
    value: Value<T>,
    wanted: bool,
}

impl<T: Scalar> Node<T> {
    #[inline]
    fn value(&self) -> &Tensor<T> {
        match &self.value {
            Value::Own(value) => value,
            Value::Shared(held) => held.floats(),
            Value::Released => panic!("the tape has released this value"),
        }
    }

    #[inline]
    fn shape(&self) -> Shape {
        if let Value::Shared(held) = &self.value { held.shape() } else { self.value().shape() }
    }

    fn integers(&self, mode: Mode) -> Option<&IntegerMatrix> {
        match &self.value {
            Value::Shared(held) if mode == Mode::Inference => held.integers().map(Arc::as_ref),
            _ => None,
        }
    }
}

struct Record<T> {
    operation: Box<dyn Slot<T>>,
    inputs: Range<usize>,
    output: usize,
}

/// Runs operations, and remembers them to find gradients.
///
/// Reset and reused, it allocates nothing once it has seen a pass of the same shapes.
///
/// ```
/// use wellfit_nn::{Mode, Tape, Tensor};
///
/// let mut tape = Tape::new(Mode::Training);
/// let x = tape.variable(&Tensor::new([2], &[3.0, -1.0])?);
/// let squares = tape.mul(x, x)?;
/// let total = tape.sum(squares)?;
/// tape.backward(total)?;
/// assert_eq!(tape.gradient(x).map(|g| g.to_vec()), Some(vec![6.0, -2.0]));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub struct Tape<T: Scalar = f32> {
    mode: Mode,
    seed: u64,
    pass: u64,
    pool: Pool<T>,
    nodes: Vec<Node<T>>,
    gradients: Vec<Option<Tensor<T>>>,
    records: Vec<Record<T>>,
    inputs: Vec<Var>,
    spare: Vec<Box<dyn Slot<T>>>,
    /// The node of each parameter, by its identity.
    params: Vec<(u64, usize)>,
    /// What each parameter is to move towards, and by what share.
    blends: Vec<(u64, Tensor<T>, f64)>,
    differentiated: bool,
    pub(crate) trace: Option<Trace>,
}

impl<T: Scalar> Tape<T> {
    /// An empty tape.
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            seed: 0,
            pass: 0,
            pool: Pool::new(),
            nodes: Vec::new(),
            gradients: Vec::new(),
            records: Vec::new(),
            inputs: Vec::new(),
            spare: Vec::new(),
            params: Vec::new(),
            blends: Vec::new(),
            differentiated: false,
            trace: None,
        }
    }

    /// Forgets everything but its buffers, and begins a pass with fresh random numbers.
    pub fn reset(&mut self, mode: Mode) {
        (self.mode, self.differentiated) = (mode, false);
        (self.pass, self.seed) = (self.pass + 1, self.seed.wrapping_add(1));
        for mut record in self.records.drain(..).rev() {
            record.operation.empty();
            self.spare.push(record.operation);
        }
        self.gradients.clear();
        self.nodes.clear();
        self.inputs.clear();
        self.params.clear();
        self.blends.clear();
    }

    /// Sets the seed of this pass's dropout and noise.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// What this pass is for.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Its buffers.
    pub fn pool(&self) -> &Pool<T> {
        &self.pool
    }

    fn push(&mut self, value: Value<T>, wanted: bool) -> Var {
        self.nodes.push(Node { value, wanted: wanted && self.mode != Mode::Inference });
        Var { node: self.nodes.len() - 1, pass: self.pass }
    }

    /// Takes a tensor that needs no gradient. One from [`pool`](Self::pool) goes back there.
    pub fn constant(&mut self, value: Tensor<T>) -> Var {
        self.push(Value::Own(value), false)
    }

    /// Copies a tensor that needs no gradient.
    pub fn input(&mut self, value: &Tensor<T>) -> Var {
        self.constant(self.pool.copy(value))
    }

    /// Copies a tensor whose [`gradient`](Self::gradient) is wanted.
    pub fn variable(&mut self, value: &Tensor<T>) -> Var {
        self.push(Value::Own(self.pool.copy(value)), true)
    }

    /// Borrows a parameter. The gradients of all its uses add up.
    pub fn param(&mut self, param: &Param<T>) -> Var {
        if let Some(node) = self.node_of(param.id()) {
            return Var { node, pass: self.pass };
        }
        let trained = param.role() != Role::State;
        let var = self.push(Value::Shared(param.held()), trained && !param.is_frozen());
        self.params.push((param.id(), var.node));
        if let Some(trace) = self.trace.as_mut().filter(|_| trained) {
            trace.param(param.len());
        }
        var
    }

    /// As [`param`](Self::param), for an operation without integer kernels. In inference, the floats
    /// of a quantized one then last no longer than any other value of the pass.
    pub(crate) fn floats(&mut self, param: &Param<T>) -> Var {
        let var = self.param(param);
        let Some(integers) = self.nodes[var.node].integers(self.mode) else { return var };
        let mut floats = self.pool.tensor(integers.shape());
        integers.widen(0, &mut floats);
        self.constant(floats)
    }

    /// Some outputs of a quantized matrix, still as bytes; or `None` if `x` is anything else.
    pub(crate) fn integer_columns(
        &mut self,
        x: Var,
        axis: usize,
        cols: &Range<usize>,
    ) -> Option<Var> {
        self.check(x).ok()?;
        let whole = self.nodes[x.node].integers(self.mode)?;
        let part = whole.columns(cols).filter(|_| axis == whole.shape().len() - 1)?;
        Some(self.push(Value::Shared(Held::of_integers(part.into())), false))
    }

    /// Whether the pass is for [`Module::traced`], where an operation can be only one [`Step`].
    pub(crate) fn is_exporting(&self) -> bool {
        self.trace.as_ref().is_some_and(|trace| trace.steps.is_some())
    }

    pub(crate) fn node_of(&self, identity: u64) -> Option<usize> {
        self.params.iter().find(|(id, _)| *id == identity).map(|&(_, node)| node)
    }

    fn check(&self, var: Var) -> Result<()> {
        match self.nodes.get(var.node).filter(|_| var.pass == self.pass) {
            Some(Node { value: Value::Own(_) | Value::Shared(..), .. }) => Ok(()),
            _ => Err(Error::data("a variable is from an earlier pass, or has been released")),
        }
    }

    /// The value of a variable.
    ///
    /// # Panics
    /// If it is from before the last reset, or has been released.
    pub fn value(&self, var: Var) -> &Tensor<T> {
        self.node(var).value()
    }

    fn node(&self, var: Var) -> &Node<T> {
        assert_eq!(var.pass, self.pass, "the variable is from an earlier pass");
        &self.nodes[var.node]
    }

    /// The value of a node, unless it has been released.
    pub(crate) fn node_value(&self, node: usize) -> Option<&Tensor<T>> {
        self.nodes.get(node).filter(|node| !matches!(node.value, Value::Released)).map(Node::value)
    }

    /// The shape of a variable. It panics as [`value`](Self::value) does.
    pub fn shape(&self, var: Var) -> Shape {
        self.node(var).shape()
    }

    /// Runs an operation.
    pub fn apply<O: Operation<T>>(&mut self, operation: O, inputs: &[Var]) -> Result<Var> {
        self.apply_with(operation, inputs, |_| ()).map(|(output, ())| output)
    }

    /// Runs an operation, and lets `take` have a by-product from its fields.
    pub fn apply_with<O: Operation<T>, R>(
        &mut self,
        mut operation: O,
        inputs: &[Var],
        take: impl FnOnce(&mut O) -> R,
    ) -> Result<(Var, R)> {
        inputs.iter().try_for_each(|&input| self.check(input))?;
        let pass = Forward {
            nodes: &self.nodes,
            inputs,
            pool: &self.pool,
            mode: self.mode,
            seed: self.seed,
        };
        let (output, wanted) = (operation.forward(&pass)?, pass.is_recorded());
        if let Some(trace) = &mut self.trace {
            trace.operation(&operation, &pass, &output)?;
        }
        let (output, taken) = (self.push(Value::Own(output), wanted), take(&mut operation));
        if wanted {
            let (operation, first) = (self.boxed(operation), self.inputs.len());
            self.inputs.extend_from_slice(inputs);
            self.records.push(Record {
                operation,
                inputs: first..self.inputs.len(),
                output: output.node,
            });
        }
        Ok((output, taken))
    }

    fn boxed<O: Operation<T>>(&mut self, operation: O) -> Box<dyn Slot<T>> {
        for at in (0..self.spare.len()).rev() {
            if let Some(slot) = (&mut *self.spare[at] as &mut dyn Any).downcast_mut::<Option<O>>() {
                *slot = Some(operation);
                return self.spare.remove(at);
            }
        }
        Box::new(Some(operation))
    }

    /// Runs a module under the name that its parameters have.
    pub fn layer<M: Module<T> + ?Sized>(
        &mut self,
        name: impl Display,
        module: &M,
        x: Var,
    ) -> Result<Var> {
        self.scope(name, || module.kind(), |tape| module.forward(tape, x))
    }

    /// As [`layer`](Self::layer), for a part that is no [`Module`].
    pub fn scope(
        &mut self,
        name: impl Display,
        kind: impl Fn() -> String,
        forward: impl FnOnce(&mut Self) -> Result<Var>,
    ) -> Result<Var> {
        if let Some(trace) = &mut self.trace {
            trace.enter(&name, kind());
        }
        let output = forward(self).map_err(|error| trace::locate(error, &name, &kind()))?;
        if let Some(trace) = &mut self.trace {
            trace.leave(output.node, self.nodes[output.node].value().shape());
        }
        Ok(output)
    }

    /// A mark for [`release`](Self::release).
    pub fn mark(&self) -> usize {
        self.nodes.len()
    }

    /// In inference, gives back the memory of everything since the `mark` but `keep`.
    pub fn release(&mut self, mark: usize, keep: &[Var]) {
        if self.mode != Mode::Inference || self.trace.is_some() {
            return;
        }
        for (at, node) in self.nodes.iter_mut().enumerate().skip(mark) {
            if matches!(node.value, Value::Own(_)) && keep.iter().all(|var| var.node != at) {
                node.value = Value::Released;
            }
        }
    }

    /// Asks that `param` move this `share` of the way to `target` when the step is taken. So a
    /// forward pass changes nothing, and a failed step leaves running statistics as they were.
    pub fn blend(&mut self, param: &Param<T>, target: Tensor<T>, share: f64) {
        self.blends.push((param.id(), target, share));
    }

    /// Finds the gradient of the number `loss`. It can be called once in a pass.
    pub fn backward(&mut self, loss: Var) -> Result<()> {
        self.check(loss)?;
        let shape = self.shape(loss);
        shape.require(shape.size() == 1, "a loss of one number")?;
        if !self.nodes[loss.node].wanted {
            return Err(Error::data(
                "the loss has no gradient: the tape is in inference, or all that it depends on is frozen or constant",
            ));
        }
        if std::mem::replace(&mut self.differentiated, true) {
            return Err(Error::data("this pass has been differentiated already; reset the tape"));
        }
        self.gradients.resize_with(self.nodes.len(), || None);
        self.gradients[loss.node].insert(self.pool.tensor(shape))[0] = T::of(1.0);
        for Record { operation, inputs, output } in self.records.iter_mut().rev() {
            let Some(gradient) = self.gradients[*output].take() else { continue };
            if let Some(trace) = &mut self.trace {
                trace.gradient(*output, &gradient);
            }
            let (nodes, inputs) = (&self.nodes[..*output], &self.inputs[inputs.clone()]);
            let forward =
                Forward { nodes, inputs, pool: &self.pool, mode: self.mode, seed: self.seed };
            let (output, gradients) = (self.nodes[*output].value(), &mut self.gradients[..]);
            operation.backward(&mut Backward { forward, output, gradients }, gradient);
        }
        Ok(())
    }

    /// The gradient of a [`variable`](Self::variable), if the loss depends on it.
    pub fn gradient(&self, var: Var) -> Option<&Tensor<T>> {
        self.gradients.get(var.node).filter(|_| var.pass == self.pass)?.as_ref()
    }

    /// The gradient of a parameter, if the loss depends on it and it is not frozen.
    pub fn gradient_of(&self, param: &Param<T>) -> Option<&Tensor<T>> {
        self.gradients.get(self.node_of(param.id())?)?.as_ref()
    }

    /// The length of all the parameters' gradients together.
    pub fn gradient_norm(&self) -> f64 {
        let gradients =
            self.params.iter().filter_map(|&(_, node)| self.gradients.get(node)?.as_ref());
        gradients.map(|gradient| crate::ops::squares(gradient)).sum::<f64>().sqrt()
    }

    /// Ends the pass: lets go of the parameters, so that they can change without being copied,
    /// and carries out the [blends](Self::blend). Gradients stay.
    pub fn finish(&mut self, model: &mut (impl Parameters<T> + ?Sized)) {
        self.differentiated = true;
        self.params.iter().for_each(|&(_, node)| self.nodes[node].value = Value::Released);
        if self.blends.is_empty() {
            return;
        }
        model.visit_mut(Path::default(), &mut |_, param| {
            let own = param.id();
            for (_, target, share) in self.blends.iter().filter(|(id, ..)| *id == own) {
                kernels::scale(param.values_mut(), T::of(1.0 - share));
                T::add_scaled(param.values_mut(), T::of(*share), target);
            }
        });
        self.blends.clear();
    }
}

impl<T: Scalar> fmt::Debug for Tape<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tape")
            .field("mode", &self.mode)
            .field("values", &self.nodes.len())
            .finish_non_exhaustive()
    }
}
