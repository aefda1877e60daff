//! Convolution's forward pass, and in inference, the normalisation and the sum that follow it.

use std::ops::Range;

use wellfit_core::Result;
use wellfit_core_linalg::parallel::blocks;

use super::operation::within;
use super::plan::{self, Filters, Plan, matrix};
use super::{Conv, direct, panels};
use crate::layers::Normalise;
use crate::parallel::{MIN_WORK, part, split};
use crate::{
    Backward, BatchNorm, Forward, Mode, Operation, Pool, Product, Scalar, Shape, Tape, Tensor, Var,
    kernel,
};

/// Completes some whole pixels of the output while they are in the cache. It is told where they
/// start.
pub(super) type Finish<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// One convolution of a batch.
#[derive(Clone, Copy)]
pub(super) struct Job<'a, T> {
    pub(super) plan: &'a Plan,
    pub(super) pool: &'a Pool<T>,
    pub(super) weights: &'a [T],
    pub(super) x: &'a [T],
    pub(super) finish: Finish<'a, T>,
}

/// The most pixels whose patches are held at once, unless a row of the output is longer.
const PIXELS: usize = 192;

kernel! {
    fn multiply_patches<T>(job: &Job<'_, T>, rows: Range<usize>, y: &mut [T]) {
        let Job { plan, pool, weights, x, finish } = *job;
        let (depth, pixels) = (plan.slide.taps() * plan.inputs, y.len() / plan.outputs);
        let (first, mut room) = (rows.start * plan.output[1] * plan.outputs, pool.tensor([pixels, depth]));
        let filters = matrix(weights, depth, plan.outputs, plan.outputs);
        Product::new(direct::gather(plan, rows, x, &mut room), filters).write(y);
        finish(first, y);
    }

    fn in_panels<T>(job: &Job<'_, T>, y: &mut [T]) {
        panels::convolve(job, y);
    }
}

impl<T: Scalar> Job<'_, T> {
    /// Sets `y` to the convolution.
    pub(super) fn run(&self, y: &mut [T]) {
        let (plan, batch) = (self.plan, y.len() / self.plan.output_len());
        if plan.suits_panels(batch) {
            in_panels(self, y);
        } else if plan.is_one_product() {
            let (len, most) = (plan.output[1] * plan.outputs, PIXELS / plan.output[1]);
            let most = most.max(MIN_WORK / (plan.multiply_adds() / plan.output[0]).div_ceil(8));
            split(0..y.len() / len, most, y, &|row| row * len, &|rows, y| {
                multiply_patches(self, rows, y)
            });
        } else {
            let filters = Filters::new(plan, self.pool, self.weights, false);
            plan.shards(batch).fill([y], |images, [y]| {
                let scratch = &mut plan.scratch(self.pool);
                for block in blocks(images.clone(), plan.block()) {
                    let (x, y) =
                        (part(self.x, &block, plan.input_len()), within(y, &images, &block));
                    plan::forward(plan, filters.values(), x, y, scratch);
                    (self.finish)(block.start * plan.output_len(), y);
                }
            });
        }
    }
}

/// `norm(conv(x))` as one operation, or with a `shortcut`, the ReLU of their sum. It is only for a
/// convolution that [`fuses`].
pub(crate) fn fused<T: Scalar>(
    tape: &mut Tape<T>,
    x: Var,
    (conv, norm): (&Conv<T>, &BatchNorm<T>),
    shortcut: Option<Var>,
) -> Result<Var> {
    let (plan, shape) = conv.geometry.plan_for(tape.shape(x), conv.weight.shape())?;
    let (weight, (normalise, own)) = (tape.param(&conv.weight), norm.begin(tape, shape.rows())?);
    let inputs = [x, weight, shortcut.unwrap_or(x), own[0], own[1], own[2], own[3]];
    tape.apply(Normalised { plan, shape, normalise, adds: shortcut.is_some() }, &inputs)
}

/// Whether nothing needs the steps between this convolution and what follows it.
pub(crate) fn fuses<T: Scalar>(tape: &Tape<T>, conv: &Conv<T>) -> bool {
    let plain = conv.bias.is_none()
        && conv.geometry.transposed.is_none()
        && conv.weight.integers().is_none();
    plain && tape.mode() == Mode::Inference && tape.trace.is_none()
}

/// Its inputs are the images, the weights, the shortcut if it `adds` one, and the normalisation's.
struct Normalised<T> {
    plan: Plan,
    shape: Shape,
    normalise: Normalise<T>,
    adds: bool,
}

impl<T: Scalar> Operation<T> for Normalised<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (shape, shortcut) = (self.shape, self.adds.then(|| pass.input(2)));
        if let Some(found) = shortcut.map(Tensor::shape) {
            found.require(found == shape, format_args!("a shortcut of {shape}"))?;
        }
        self.normalise.prepare(pass, shape)?;
        self.normalise.tabulate(pass);
        let finish = &|first: usize, y: &mut [T]| {
            self.normalise.apply_in_place(y, shortcut.map(|all| &all[first..]));
        };
        let (pool, x, weights) = (pass.pool(), pass.input(0), pass.input(1));
        let mut y = pool.tensor(shape);
        Job { plan: &self.plan, pool, weights, x, finish }.run(&mut y);
        Ok(y)
    }

    fn backward(&mut self, _: &mut Backward<'_, T>, _: Tensor<T>) {
        unreachable!("inference records nothing")
    }
}
