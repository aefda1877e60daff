//! The largest or the mean value of each window.

use std::ops::Range;

use wellfit_core::{Result, check};

use super::slide::{Sizes, Slide};
use crate::parallel::{Shards, part};
use crate::{
    Backward, Forward, Module, Operation, Parameters, Scalar, Step, Tape, Tensor, Var, Window,
    kernel, parameters,
};

/// Pooling over `[batch, steps, channels]`.
pub type Pooling1d = Pooling<1>;

/// Pooling over `[batch, height, width, channels]`.
pub type Pooling2d = Pooling<2>;

/// Shrinks each channel along `D` axes. As in PyTorch, padding never wins a maximum, counts as 0 in
/// a mean, and the first of equal maxima gets the gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pooling<const D: usize>(Reduce);

impl<const D: usize> Pooling<D> {
    fn new(max: bool, kernel: Sizes<D>) -> Self {
        let kernel = kernel.or(1);
        Self(Reduce { max, slide: Slide { stride: kernel, ..Slide::new(D, kernel) } })
    }

    /// The largest value of each window of this size.
    pub fn max(kernel: impl Into<Sizes<D>>) -> Self {
        Self::new(true, kernel.into())
    }

    /// The mean of each window of this size.
    pub fn average(kernel: impl Into<Sizes<D>>) -> Self {
        Self::new(false, kernel.into())
    }

    /// Sets the distance between windows. By default they touch.
    #[must_use]
    pub fn stride(mut self, stride: impl Into<Sizes<D>>) -> Self {
        self.0.slide.stride = stride.into().or(1);
        self
    }

    /// Sets the padding at both ends of each axis, up to half the window; none by default.
    #[must_use]
    pub fn padding(mut self, padding: impl Into<Sizes<D>>) -> Self {
        self.0.slide.padding = padding.into().or(0);
        self
    }
}

impl<T: Scalar, const D: usize> Parameters<T> for Pooling<D> {
    parameters!(T);
}

impl<T: Scalar, const D: usize> Module<T> for Pooling<D> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        self.0.slide.check()?;
        for (padding, kernel) in self.0.slide.padding.into_iter().zip(self.0.slide.kernel) {
            check::setting(padding <= kernel / 2, "padding", padding, "at most half the window")?;
        }
        tape.apply(self.0, &[x])
    }

    fn kind(&self) -> String {
        if self.0.max { "Max pooling" } else { "Average pooling" }.into()
    }
}

/// Reduces each channel of a sequence or an image to one number, which leaves `[batch, channels]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalPooling {
    /// Its largest value.
    Max,
    /// Its mean.
    Average,
}

impl<T: Scalar> Parameters<T> for GlobalPooling {
    parameters!(T);
}

impl<T: Scalar> Module<T> for GlobalPooling {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let shape = tape.shape(x);
        let slide = Slide::new(shape.len().clamp(3, 4) - 2, [1; 2]);
        let (batch, kernel, channels) = slide.split(shape)?;
        let pooled =
            tape.apply(Reduce { max: *self == Self::Max, slide: Slide { kernel, ..slide } }, &[x])?;
        tape.reshape(pooled, [batch, channels])
    }

    fn kind(&self) -> String {
        if *self == Self::Max { "Global max pooling" } else { "Global average pooling" }.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Reduce {
    max: bool,
    slide: Slide,
}

/// The sizes of an input and its output, and their channels.
#[derive(Clone, Copy)]
struct Images {
    input: [usize; 2],
    output: [usize; 2],
    channels: usize,
}

/// Calls `visit` with the first index of each output pixel and of each input pixel in its window.
/// It is told which is the first of a window. The `rows` count over all images, and output pixels
/// from the first of them.
#[inline(always)]
fn each_pair(
    slide: &Slide,
    images: Images,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, usize, bool),
) {
    let Images { input, output, channels } = images;
    let inside = |axis: usize, at: usize| {
        let (start, padding) = (at * slide.stride[axis], slide.padding[axis]);
        start.saturating_sub(padding)..(start + slide.kernel[axis] - padding).min(input[axis])
    };
    for (at, row) in rows.enumerate() {
        let (top, down) = (row / output[0] * input[0], inside(0, row % output[0]));
        for col in 0..output[1] {
            let (to, mut first) = ((at * output[1] + col) * channels, true);
            for y in down.clone() {
                for x in inside(1, col) {
                    visit(to, ((top + y) * input[1] + x) * channels, std::mem::take(&mut first));
                }
            }
        }
    }
}

kernel! {
    fn forward<T>(reduce: &Reduce, images: Images, rows: Range<usize>, x: &[T], y: &mut [T]) {
        let (c, share) = (images.channels, 1.0 / reduce.slide.taps() as T);
        each_pair(&reduce.slide, images, rows, #[inline(always)] |to, from, first| {
            let pairs = y[to..][..c].iter_mut().zip(&x[from..][..c]);
            if reduce.max {
                pairs.for_each(|(y, &x)| *y = if first | (x > *y) | x.is_nan() { x } else { *y });
            } else {
                pairs.for_each(|(y, x)| *y = share * x + if first { 0.0 } else { *y });
            }
        });
    }

    /// A maximum's gradient is cleared once it is handed on, so that no equal value gets it too.
    fn backward<T>(reduce: &Reduce, images: Images, x: &[T], y: &[T], dy: &mut [T], dx: &mut [T]) {
        let (c, share) = (images.channels, 1.0 / reduce.slide.taps() as T);
        dx.fill(0.0);
        each_pair(&reduce.slide, images, 0..y.len() / (images.output[1] * c), #[inline(always)] |to, from, _| {
            let gradients = dx[from..][..c].iter_mut().zip(&mut dy[to..][..c]);
            if !reduce.max {
                return gradients.for_each(|(dx, dy)| *dx += share * *dy);
            }
            for ((dx, dy), (x, y)) in gradients.zip(x[from..][..c].iter().zip(&y[to..][..c])) {
                let won = if x == y { *dy } else { 0.0 };
                *dx += won;
                *dy -= won;
            }
        });
    }
}

impl<T: Scalar> Operation<T> for Reduce {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (x, (batch, input, channels)) =
            (pass.input(0), self.slide.split(pass.input(0).shape())?);
        let images = Images { input, output: self.slide.output(input)?, channels };
        let mut y = pass.pool().tensor(self.slide.join(batch, images.output, channels)?);
        let [height, width] = images.output;
        Shards::new(batch * height, 2 * width * channels * self.slide.taps())
            .fill([&mut y], |rows, [y]| forward(self, images, rows, x, y));
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let (x, y) = (pass.input(0), pass.output());
        let [(batch, input, channels), (_, output, _)] =
            [x, y].map(|side| self.slide.split(side.shape()).expect("the forward pass checked it"));
        let (images, mut dx) = (Images { input, output, channels }, pass.pool().tensor(x.shape()));
        let [from, to] = [input, output].map(|size| size[0] * size[1] * channels);
        Shards::new(batch, 4 * from).fill([&mut gradient, &mut dx], |at, [dy, dx]| {
            backward(self, images, part(x, &at, from), part(y, &at, to), dy, dx);
        });
        pass.give(0, dx);
    }

    fn window(&self) -> Option<Window> {
        Some(self.slide.field())
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Pooling { sliding: self.slide.into(), max: self.max })
    }
}
