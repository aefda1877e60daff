//! Convolution with quantized filters: images become bytes, and their patches are multiplied.

use std::cell::Cell;
use std::ops::Range;

use wellfit_core::Result;

use super::operation::{Convolve, Geometry};
use super::plan::{self, Filters, Plan};
use super::winograd::WIDTH;
use crate::parallel::{Shards, part};
use crate::quantize::LANES;
use crate::{
    Backward, Forward, IntegerMatrix, Operation, Scalar, Shape, Step, Tensor, Window, kernel,
};

/// With fewer weights for each output, making bytes costs more than their products save.
const FEWEST_WEIGHTS: usize = 64;

/// From this many pixels for each input channel, Winograd's method in floats beats bytes on AVX2.
const WINOGRAD_PIXELS: usize = 4;

impl Geometry {
    /// Whether integer products pay on an `input` of this shape. The answer depends on neither the
    /// batch nor the processor, so that an image's result does not.
    pub(super) fn suits_integers(&self, input: Shape) -> bool {
        let Self { slide, inputs, outputs, groups, transposed } = *self;
        let winograd = (slide.kernel, slide.stride, slide.dilation) == ([3; 2], [1; 2], [1; 2])
            && inputs.is_multiple_of(WIDTH)
            && outputs.is_multiple_of(WIDTH)
            && matches!(*input, [_, height, width, _] if height * width >= WINOGRAD_PIXELS * inputs);
        // A panel's columns share their inputs, and a transposed filter's scales are its inputs'.
        let possible =
            transposed.is_none() && (groups == 1 || (outputs / groups).is_multiple_of(LANES));
        possible && !winograd && slide.taps() * (inputs / groups) >= FEWEST_WEIGHTS
    }
}

/// Copies the `channels` that the window at one output pixel covers, with `zero` for padding.
#[inline(always)]
fn gather(
    plan: &Plan,
    image: &[u8],
    [y, x]: [usize; 2],
    channels: &Range<usize>,
    zero: u8,
    patch: &mut [u8],
) {
    let (slide, [height, width], c) = (&plan.slide, plan.input, channels.len());
    let (taps, across) = (slide.kernel[1], |tap| slide.source(1, x, tap, width));
    let adjacent = c == plan.inputs && slide.dilation[1] == 1 && across(taps - 1).is_some();
    let whole = across(0).filter(|_| adjacent);
    for down in 0..slide.kernel[0] {
        let line = &mut patch[down * taps * c..][..taps * c];
        let Some(row) = slide.source(0, y, down, height) else {
            line.fill(zero);
            continue;
        };
        let pixel = |col: usize| &image[(row * width + col) * plan.inputs + channels.start..];
        if let Some(first) = whole {
            line.copy_from_slice(&pixel(first)[..line.len()]);
            continue;
        }
        for tap in 0..taps {
            match (across(tap), &mut line[tap * c..][..c]) {
                (Some(col), to) => to.copy_from_slice(&pixel(col)[..c]),
                (None, to) => to.fill(zero),
            }
        }
    }
}

kernel! {
    /// Each image has a grid of its own, so its result does not depend on its batch. Threads share
    /// out the pixels of an image that is `alone`.
    fn convolve<T>(plan: &Plan, filters: &IntegerMatrix, bias: Option<&[T]>, alone: bool, x: &[T], y: &mut [T]) {
        // Taken, not borrowed: while it waits for a shard, this thread may start another image.
        thread_local!(static IMAGE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let mut image = IMAGE.take();
        image.resize(image.len().max(plan.input_len()), 0);
        let ([height, width], [c, k]) = (plan.output, [plan.inputs, plan.outputs].map(|all| all / plan.groups));
        let shards = Shards::at_most(height * width, filters.shape().size() / 32, if alone { height * width / 24 } else { 1 });
        for (x, y) in x.chunks_exact(plan.input_len()).zip(y.chunks_exact_mut(plan.output_len())) {
            let grid = filters.round(x, &mut image);
            shards.fill([y], |pixels, [y]| {
                for group in 0..plan.groups {
                    let (channels, mut at) = (group * c..(group + 1) * c, [pixels.start / width, pixels.start % width]);
                    let next_patch = |_, patch: &mut [u8]| {
                        gather(plan, &image, at, &channels, grid.zero(), patch);
                        at = if at[1] + 1 == width { [at[0] + 1, 0] } else { [at[0], at[1] + 1] };
                        grid
                    };
                    let cols = group * k..(group + 1) * k;
                    filters.multiply_bytes(pixels.len(), next_patch, bias, cols, &mut y[group * k..], plan.outputs);
                }
            });
        }
        IMAGE.set(image);
    }
}

/// The filters that are a pass's second input, in either form.
pub(super) enum Filtering<'a, T> {
    Floats(Filters<'a, T>),
    Integers { filters: &'a IntegerMatrix, alone: bool },
}

impl<'a, T: Scalar> Filtering<'a, T> {
    pub(super) fn new(plan: &Plan, pass: &Forward<'a, T>) -> Self {
        match pass.integers(1) {
            Some(filters) => Self::Integers { filters, alone: pass.shape(0)[0] == 1 },
            None => Self::Floats(Filters::new(plan, pass.pool(), pass.input(1), false)),
        }
    }

    /// Sets the images `y` to the convolution of `x`.
    pub(super) fn forward(&self, plan: &Plan, x: &[T], y: &mut [T], scratch: &mut [T]) {
        match self {
            Self::Floats(filters) => plan::forward(plan, filters.values(), x, y, scratch),
            Self::Integers { filters, alone } => convolve(plan, filters, None, *alone, x, y),
        }
    }
}

/// [`Convolve`], by integer products where the pass has quantized filters.
pub(super) struct Filter(pub(super) Geometry);

impl<T: Scalar> Operation<T> for Filter {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let Some(filters) = pass.integers(1) else { return Convolve(self.0).forward(pass) };
        let (x, bias) = (pass.input(0), pass.optional(2));
        let (plan, shape) = self.0.plan_for(x.shape(), filters.shape())?;
        if let Some(bias) = bias {
            bias.shape().require(bias.len() == shape.width(), "a bias for each output")?;
        }
        let (mut y, bias) = (pass.pool().tensor(shape), bias.map(|bias| &bias[..]));
        plan.shards(shape[0]).fill([&mut y], |images, [y]| {
            let x = part(x, &images, plan.input_len());
            convolve(&plan, filters, bias, shape[0] == 1, x, y);
        });
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        Convolve(self.0).backward(pass, gradient);
    }

    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        let planned = self.0.plan_for(pass.shape(0), pass.shape(1));
        planned.map_or(0, |(plan, shape)| shape[0] * plan.multiply_adds())
    }

    fn window(&self) -> Option<Window> {
        Operation::<T>::window(&Convolve(self.0))
    }

    fn step(&self) -> Option<Step> {
        let Geometry { slide, groups, transposed, .. } = self.0;
        let transposed = transposed.map(|extra| extra[2 - slide.axes..].to_vec());
        Some(Step::Conv { sliding: slide.into(), groups, transposed })
    }
}
