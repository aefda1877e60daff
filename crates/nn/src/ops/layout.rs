//! Operations that move values without changing them.

use std::ops::Range;

use wellfit_core::{Error, Result};

use crate::{Backward, Forward, Operation, Scalar, Shape, Step, Tape, Tensor, Var, kernels};

impl<T: Scalar> Tape<T> {
    /// The same values in another shape of the same size.
    pub fn reshape(&mut self, x: Var, shape: impl Into<Shape>) -> Result<Var> {
        self.apply(Reshape(shape.into()), &[x])
    }

    /// The tensor whose axis `i` is axis `axes[i]` of `x`.
    pub fn permute(&mut self, x: Var, axes: &[usize]) -> Result<Var> {
        self.apply(Permute(Shape::new(axes)?), &[x])
    }

    /// A range of one axis.
    pub fn slice(&mut self, x: Var, axis: usize, range: Range<usize>) -> Result<Var> {
        if let Some(columns) = self.integer_columns(x, axis, &range) {
            return Ok(columns);
        }
        self.apply(Slice { axis, range, keep_axis: true }, &[x])
    }

    /// One place along an axis, which the result lacks.
    pub fn select(&mut self, x: Var, axis: usize, at: usize) -> Result<Var> {
        self.apply(Slice { axis, range: at..at.saturating_add(1), keep_axis: false }, &[x])
    }

    /// Tensors joined along an axis. They agree in their other axes.
    pub fn concat(&mut self, parts: &[Var], axis: usize) -> Result<Var> {
        self.apply(Join { axis, new_axis: false }, parts)
    }

    /// Tensors of one shape, joined along a new axis.
    pub fn stack(&mut self, parts: &[Var], axis: usize) -> Result<Var> {
        self.apply(Join { axis, new_axis: true }, parts)
    }

    /// A copy through which no gradient flows.
    pub fn detach(&mut self, x: Var) -> Var {
        self.constant(self.pool().copy(self.value(x)))
    }
}

struct Reshape(Shape);

impl<T: Scalar> Operation<T> for Reshape {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        pass.pool().copy(pass.input(0)).reshaped(Shape::new(&self.0)?)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        pass.give(0, gradient);
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Reshape)
    }
}

struct Permute(Shape);

impl<T: Scalar> Operation<T> for Permute {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let mut out = pass.pool().tensor(kernels::permuted_shape(pass.input(0).shape(), &self.0)?);
        kernels::permute(pass.input(0), &self.0, &mut out);
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let mut out = pass.pool().tensor(pass.input(0).shape());
        kernels::permute(&gradient, &kernels::inverse_order(self.0), &mut out);
        pass.give(0, out);
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Permute(self.0))
    }
}

/// The runs of a tensor that a `range` of one axis takes.
fn runs(shape: Shape, axis: usize, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let [outer, size, inner] = shape.around(axis).expect("the forward pass checked the axis");
    (0..outer)
        .map(move |block| (block * size + range.start) * inner..(block * size + range.end) * inner)
}

/// Pairs each of the `runs` with the next values of a tensor that holds nothing else.
fn paired(runs: impl Iterator<Item = Range<usize>>) -> impl Iterator<Item = [Range<usize>; 2]> {
    runs.enumerate().map(|(at, run)| [at * run.len()..(at + 1) * run.len(), run])
}

struct Slice {
    axis: usize,
    range: Range<usize>,
    keep_axis: bool,
}

impl<T: Scalar> Operation<T> for Slice {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (x, Self { axis, range, keep_axis }) = (pass.input(0), &*self);
        let mut shape = x.shape();
        let fits = range.start <= range.end && range.end <= shape.around(*axis)?[1];
        shape.require(fits, format_args!("an axis {axis} with the places {range:?}"))?;
        shape[*axis] = range.len();
        let mut out = pass.pool().tensor(if *keep_axis { shape } else { shape.removed(*axis)? });
        for [own, run] in paired(runs(x.shape(), *axis, range.clone())) {
            out[own].copy_from_slice(&x[run]);
        }
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        pass.add(0, |sums| {
            for [own, run] in paired(runs(sums.shape(), self.axis, self.range.clone())) {
                T::add_scaled(&mut sums[run], T::of(1.0), &gradient[own]);
            }
        });
    }
}

struct Join {
    axis: usize,
    new_axis: bool,
}

impl Join {
    fn length<T: Scalar>(&self, part: &Tensor<T>) -> usize {
        if self.new_axis { 1 } else { part.shape()[self.axis] }
    }
}

impl<T: Scalar> Operation<T> for Join {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let first =
            pass.optional(0).ok_or_else(|| Error::data("there is nothing to join"))?.shape();
        let others =
            |shape: Shape| if self.new_axis { Ok(shape) } else { shape.removed(self.axis) };
        let parts = || (0..pass.n_inputs()).map(|at| pass.input(at));
        for shape in parts().map(Tensor::shape) {
            shape.require(
                others(shape)? == others(first)?,
                format_args!("a shape to join with {first}"),
            )?;
        }
        let shape =
            others(first)?.inserted(self.axis, parts().map(|part| self.length(part)).sum())?;
        let (mut out, mut start) = (pass.pool().tensor(shape), 0);
        for part in parts() {
            for [own, run] in paired(runs(shape, self.axis, start..start + self.length(part))) {
                out[run].copy_from_slice(&part[own]);
            }
            start += self.length(part);
        }
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let mut start = 0;
        for at in 0..pass.n_inputs() {
            let range = start..start + self.length(pass.input(at));
            start = range.end;
            pass.add(at, |sums| {
                for [own, run] in paired(runs(gradient.shape(), self.axis, range)) {
                    T::add_scaled(&mut sums[own], T::of(1.0), &gradient[run]);
                }
            });
        }
    }

    fn step(&self) -> Option<Step> {
        (!self.new_axis).then_some(Step::Concat(self.axis))
    }
}
