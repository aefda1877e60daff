//! Convolution and its transpose, on the tape.

use std::ops::Range;

use wellfit_core::{Error, Result};
use wellfit_core_linalg::parallel::blocks;

use super::forward::Job;
use super::plan::{self, Filters, Plan};
use super::slide::Slide;
use crate::parallel::{Shards, part};
use crate::{Backward, Forward, Operation, Scalar, Shape, Tensor, Window, kernel, kernels};

/// A convolution's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Geometry {
    pub(super) slide: Slide,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) groups: usize,
    /// The output padding, if it is transposed.
    pub(super) transposed: Option<[usize; 2]>,
}

impl Geometry {
    /// The inputs and outputs of the plain convolution, which a transposed one runs backwards.
    pub(super) fn channels(&self) -> [usize; 2] {
        match self.transposed {
            None => [self.inputs, self.outputs],
            Some(_) => [self.outputs, self.inputs],
        }
    }

    /// The plain convolution for the pass's input and weights, and the shape of the output.
    pub(super) fn plan<T: Scalar>(&self, pass: &Forward<'_, T>) -> Result<(Plan, Shape)> {
        self.plan_for(pass.input(0).shape(), pass.input(1).shape())
    }

    pub(super) fn plan_for(&self, shape: Shape, weights: Shape) -> Result<(Plan, Shape)> {
        let slide = self.slide;
        let ((batch, size, channels), expected) = (slide.split(shape)?, self.weight_shape()?);
        let inputs = self.inputs;
        shape.require(channels == inputs, format_args!("{inputs} channels on the last axis"))?;
        weights.require(weights == expected, format_args!("weights of {expected}"))?;
        let (output, sizes) = match self.transposed {
            None => slide.output(size).map(|output| (output, [size, output]))?,
            Some(extra) => {
                let output = [0, 1].map(|axis| {
                    let full =
                        (size[axis] - 1) * slide.stride[axis] + slide.span(axis) + extra[axis];
                    full.saturating_sub(2 * slide.padding[axis])
                });
                if output.contains(&0) {
                    return Err(Error::data(format_args!("the padding leaves nothing of {shape}")));
                }
                (output, [output, size])
            }
        };
        let shape = slide.join(batch, output, self.outputs)?;
        Ok((Plan::new(slide, sizes, self.channels(), self.groups, batch), shape))
    }
}

/// The part of a shard's `values` that belongs to a `block` of its `images`.
pub(super) fn within<'a, T>(
    values: &'a mut [T],
    images: &Range<usize>,
    block: &Range<usize>,
) -> &'a mut [T] {
    let len = values.len() / images.len();
    &mut values[(block.start - images.start) * len..(block.end - images.start) * len]
}

kernel! {
    fn add_bias<T>(values: &mut [T], bias: &[T]) {
        for row in values.chunks_exact_mut(bias.len()) {
            row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
        }
    }
}

/// Its inputs are the images, the weights and perhaps a bias.
pub(super) struct Convolve(pub(super) Geometry);

impl<T: Scalar> Operation<T> for Convolve {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let ((plan, shape), x, pool) = (self.0.plan(pass)?, pass.input(0), pass.pool());
        let (transposed, bias) = (self.0.transposed.is_some(), pass.optional(2));
        if let Some(bias) = bias {
            bias.shape().require(bias.len() == shape.width(), "a bias for each output")?;
        }
        let (weights, mut y) = (pass.input(1), pool.tensor(shape));
        let finish = &|_, y: &mut [T]| bias.into_iter().for_each(|bias| add_bias(y, bias));
        if !transposed {
            Job { plan: &plan, pool, weights, x, finish }.run(&mut y);
            return Ok(y);
        }
        let filters = Filters::new(&plan, pool, weights, transposed);
        plan.shards(shape[0]).fill([&mut y], |images, [y]| {
            let scratch = &mut plan.scratch(pool);
            for block in blocks(images.clone(), plan.block()) {
                let (x, y) = (part(x, &block, x.len() / shape[0]), within(y, &images, &block));
                plan::backward(&plan, filters.values(), &[], x, y, &mut [], scratch);
                finish(0, y);
            }
        });
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let (plan, shape) = self.0.plan(pass).expect("the forward pass checked the shapes");
        if pass.wants(2) {
            let (width, shards) = (shape.width(), Shards::new(shape.rows(), 4 * shape.width()));
            let sums = shards.sum(pass.pool(), width, [], |rows, [], sums| {
                kernels::add_rows(sums, part(&gradient, &rows, width))
            });
            pass.give(2, sums);
        }
        let len = shape[1..].iter().product();
        propagate(pass, &plan, self.0.transposed.is_some(), 0, |block, _, visit| {
            visit(part(&gradient, &block, len));
        });
    }

    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        self.0.plan(pass).map_or(0, |(plan, shape)| shape[0] * plan.multiply_adds())
    }

    fn window(&self) -> Option<Window> {
        let field = self.0.slide.field();
        Some(match self.0.transposed {
            None => field,
            Some(_) => {
                Window { size: (field.size / field.stride).ceil(), stride: field.stride.recip() }
            }
        })
    }
}

/// Gives the gradients of the images and the weights, which are the pass's first two inputs.
/// `gradient` hands over that of a block of outputs, and may use `room` values to work it out.
pub(super) fn propagate<T: Scalar>(
    pass: &mut Backward<'_, T>,
    plan: &Plan,
    transposed: bool,
    room: usize,
    gradient: impl Fn(Range<usize>, &mut [T], &mut dyn FnMut(&[T])) + Sync,
) {
    let (x, pool, batch) = (pass.input(0), pass.pool(), pass.input(0).shape()[0]);
    let filters = pass.wants(0).then(|| Filters::new(plan, pool, pass.input(1), !transposed));
    let filters = filters.as_ref().map_or(&[][..], Filters::values);
    let mut dx = if pass.wants(0) { pool.tensor(x.shape()) } else { Tensor::default() };
    let width = if pass.wants(1) { plan.taps_len() } else { 0 };
    let taps = plan.shards(batch).sum(pool, width, [&mut dx], |images, [dx], taps| {
        let (scratch, room) = (&mut plan.scratch(pool), &mut pool.tensor([room]));
        plan.with_sums(pool, taps, |sums| {
            for block in blocks(images.clone(), plan.block()) {
                let (x, dx) = (part(x, &block, x.len() / batch), within(dx, &images, &block));
                gradient(block, room, &mut |dy| {
                    if !transposed {
                        return plan::backward(plan, filters, x, dy, dx, sums, scratch);
                    }
                    plan::backward(plan, &[], dy, x, &mut [], sums, scratch);
                    if !dx.is_empty() {
                        plan::forward(plan, filters, dy, dx, scratch);
                    }
                });
            }
        });
    });
    pass.give(0, dx);
    pass.add(1, |gradient| plan::add_taps(plan, &taps, gradient));
}
