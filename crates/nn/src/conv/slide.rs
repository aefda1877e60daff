//! How a filter or a pool slides over an image.

use std::ops::Range;

use wellfit_core::{Error, Limits, Result, check};

use crate::{Shape, Window};

/// A size along each of `D` spatial axes. One number stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes<const D: usize>(pub [usize; D]);

impl<const D: usize> From<usize> for Sizes<D> {
    fn from(all: usize) -> Self {
        Self([all; D])
    }
}

impl<const D: usize> From<[usize; D]> for Sizes<D> {
    fn from(each: [usize; D]) -> Self {
        Self(each)
    }
}

impl<const D: usize> Sizes<D> {
    /// The height and the width. A sequence has this `height`.
    pub(super) fn or(self, height: usize) -> [usize; 2] {
        const { assert!(D == 1 || D == 2, "there are one or two spatial axes") };
        [if D == 2 { self.0[0] } else { height }, self.0[D - 1]]
    }
}

/// The largest kernel, stride, padding or dilation.
const MAX_SIZE: usize = 1 << 15;

/// A sliding window. Over a sequence, its height is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slide {
    /// The spatial axes: 1 or 2.
    pub(crate) axes: usize,
    pub(crate) kernel: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    pub(crate) dilation: [usize; 2],
}

impl Slide {
    pub(crate) fn new(axes: usize, kernel: [usize; 2]) -> Self {
        Self { axes, kernel, stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }

    /// The samples, the height and width, and the channels of an input.
    pub(crate) fn split(&self, shape: Shape) -> Result<(usize, [usize; 2], usize)> {
        let expected = ["[batch, steps, channels]", "[batch, height, width, channels]"];
        let fits = shape.len() == self.axes + 2 && !shape[1..].contains(&0);
        shape.require(fits, expected[self.axes - 1])?;
        Ok((shape[0], [if self.axes == 2 { shape[1] } else { 1 }, shape[self.axes]], shape.width()))
    }

    /// The other way, if a tensor of that shape is within the default limit.
    pub(crate) fn join(&self, batch: usize, size: [usize; 2], channels: usize) -> Result<Shape> {
        let shape = Shape::new(&[batch, size[0], size[1], channels])?;
        Limits::default().check(format_args!("an output of {shape}"), 4.0 * shape.size() as f64)?;
        if self.axes == 2 { Ok(shape) } else { shape.removed(1) }
    }

    /// What a summary needs to find the receptive field.
    pub(crate) fn field(&self) -> Window {
        let axis = 2 - self.axes;
        Window { size: self.span(axis) as f64, stride: self.stride[axis] as f64 }
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, sizes, least) in [
            ("kernel", self.kernel, 1),
            ("stride", self.stride, 1),
            ("padding", self.padding, 0),
            ("dilation", self.dilation, 1),
        ] {
            let fits = sizes.iter().all(|size| (least..=MAX_SIZE).contains(size));
            let allowed = format_args!("from {least} to {MAX_SIZE}");
            check::setting(fits, name, format_args!("{:?}", &sizes[2 - self.axes..]), allowed)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// The pixels from the first tap to the last.
    pub(crate) fn span(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilation[axis] + 1
    }

    /// The places that the window takes on an image of this size.
    pub(crate) fn output(&self, input: [usize; 2]) -> Result<[usize; 2]> {
        let along = |axis: usize| match (input[axis] + 2 * self.padding[axis], self.span(axis)) {
            (room, span) if room >= span => Ok((room - span) / self.stride[axis] + 1),
            (room, span) => Err(Error::data(format_args!(
                "a window of {span} does not fit an input of {}, padded to {room}",
                input[axis]
            ))),
        };
        Ok([along(0)?, along(1)?])
    }

    /// The input that `tap` reads for the output `at`, unless that is padding.
    #[inline(always)]
    pub(crate) fn source(&self, axis: usize, at: usize, tap: usize, len: usize) -> Option<usize> {
        let padded = at * self.stride[axis] + tap * self.dilation[axis];
        padded.checked_sub(self.padding[axis]).filter(|&source| source < len)
    }

    /// The outputs for which `tap` reads no padding, and the input of the first.
    #[inline(always)]
    pub(crate) fn reach(
        &self,
        axis: usize,
        tap: usize,
        inputs: usize,
        outputs: usize,
    ) -> (Range<usize>, usize) {
        let (stride, padding, shift) =
            (self.stride[axis], self.padding[axis], tap * self.dilation[axis]);
        let start = padding.saturating_sub(shift).div_ceil(stride);
        let end = (inputs + padding).saturating_sub(shift).div_ceil(stride).min(outputs);
        (start..end, start * stride + shift - padding)
    }
}
