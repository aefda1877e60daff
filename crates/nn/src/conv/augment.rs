//! Layers that rearrange images.

use wellfit_core::rand::RngExt;
use wellfit_core::random::generator;
use wellfit_core::{Result, check};

use super::slide::Slide;
use crate::parallel::Shards;
use crate::{
    Backward, Forward, Mode, Module, Operation, Parameters, Scalar, Tape, Tensor, Var, parameters,
};

/// Flips and crops each image at random in training, and passes it on otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Augment {
    /// Whether half of the images are mirrored left to right.
    pub flip: bool,
    /// The image is padded by this many zeros all round, and cropped anywhere to its old size.
    /// It is below the image's height and width.
    pub crop: usize,
}

impl Augment {
    /// Moves each pixel to its new place, or with `undo`, back.
    fn moved<T: Scalar>(&self, pass: &Forward<'_, T>, from: &Tensor<T>, undo: bool) -> Tensor<T> {
        let (shape, seed, crop) = (from.shape(), pass.seed(), self.crop);
        let [height, width, channels] = [shape[1], shape[2], shape[3]];
        let (len, mut to) = (height * width * channels, pass.pool().zeros(shape));
        Shards::new(shape[0], 16 * len).fill([&mut to], |images, [to]| {
            for (image, to) in images.zip(to.chunks_mut(len)) {
                let (mut rng, from) = (generator(seed, image as u64), &from[image * len..]);
                let mirrored = self.flip && rng.random();
                let [down, across] = [(); 2].map(|()| rng.random_range(0..=2 * crop));
                let kept =
                    |shift, len: usize| crop.saturating_sub(shift)..len.min(len + crop - shift);
                for y in kept(down, height) {
                    for x in kept(across, width) {
                        let new = y * width + if mirrored { width - 1 - x } else { x };
                        let old = (y + down - crop) * width + x + across - crop;
                        let (source, target) = if undo { (new, old) } else { (old, new) };
                        to[target * channels..][..channels]
                            .copy_from_slice(&from[source * channels..][..channels]);
                    }
                }
            }
        });
        to
    }
}

impl<T: Scalar> Operation<T> for Augment {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (_, size, _) = Slide::new(2, [1; 2]).split(pass.input(0).shape())?;
        let allowed = format_args!("below both sides of an image of {size:?}");
        check::setting(self.crop < size[0].min(size[1]), "crop", self.crop, allowed)?;
        Ok(self.moved(pass, pass.input(0), false))
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        pass.give(0, self.moved(pass, &gradient, true));
    }
}

impl<T: Scalar> Parameters<T> for Augment {
    parameters!(T);
}

impl<T: Scalar> Module<T> for Augment {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        if tape.mode() == Mode::Training { tape.apply(*self, &[x]) } else { Ok(x) }
    }
}

/// Makes axis `i` of its output from axis `self.0[i]` of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PermuteAxes<const N: usize>(pub [usize; N]);

impl PermuteAxes<4> {
    /// From PyTorch's order of an image's axes to wellfit's.
    pub const CHANNELS_LAST: Self = Self([0, 2, 3, 1]);
    /// The other way. Put it before a `Flatten` whose dense layer has PyTorch's weights.
    pub const CHANNELS_FIRST: Self = Self([0, 3, 1, 2]);
}

impl<T: Scalar, const N: usize> Parameters<T> for PermuteAxes<N> {
    parameters!(T);
}

impl<T: Scalar, const N: usize> Module<T> for PermuteAxes<N> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        tape.permute(x, &self.0)
    }
}
