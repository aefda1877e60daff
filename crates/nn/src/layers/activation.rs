//! Activation functions, alone or fused into another operation.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};
use wellfit_core_linalg::Real;

use crate::parallel::{Shards, part};
use crate::{
    Backward, Forward, Module, Operation, Parameters, Scalar, Step, Tape, Tensor, Var, kernel,
    kernels, parameters,
};

/// A function of each value. It is a layer, and [`Dense`](crate::Dense) can end with one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `x` above 0, and `x` times this slope of at least 0 below.
    LeakyRelu(f64),
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// `tanh x`.
    Tanh,
    /// `x · Φ(x)`, with the normal distribution's `Φ`.
    Gelu,
}

impl Activation {
    /// Checks its setting.
    pub fn check(self) -> Result<()> {
        if let Self::LeakyRelu(slope) = self { check::non_negative("slope", slope) } else { Ok(()) }
    }

    /// Whether its slopes cannot be told from its outputs, and so must be kept.
    pub fn keeps_slopes(self) -> bool {
        self == Self::Gelu
    }

    /// Applies it in place, on this thread. `slopes` is empty, or is as long as `values` and gets
    /// the slopes of an activation that [keeps](Self::keeps_slopes) them.
    pub fn apply<T: Scalar>(self, values: &mut [T], slopes: &mut [T]) {
        activate(self, values, slopes);
    }

    /// Multiplies `gradient` by its slopes, on this thread. `kept` is those slopes if it
    /// [keeps](Self::keeps_slopes) them, and else its outputs.
    pub fn chain<T: Scalar>(self, gradient: &mut [T], kept: &[T]) {
        chain(self, gradient, kept);
    }

    /// The simple operations that one value takes.
    pub(crate) fn work(self) -> usize {
        if matches!(self, Self::Sigmoid | Self::Tanh | Self::Gelu) { 16 } else { 4 }
    }

    /// Room for the slopes of `output`, if they are needed.
    pub(crate) fn slopes<T: Scalar>(self, pass: &Forward<'_, T>, output: &Tensor<T>) -> Tensor<T> {
        if self.keeps_slopes() && pass.is_recorded() {
            pass.pool().tensor(output.shape())
        } else {
            Tensor::default()
        }
    }
}

kernel! {
    fn activate<T>(activation: Activation, values: &mut [T], slopes: &mut [T]) {
        match activation {
            Activation::Identity => {}
            // Comparing keeps a NaN, where `max` would hide it.
            Activation::Relu => values.iter_mut().for_each(|x| *x = if *x < 0.0 { 0.0 } else { *x }),
            Activation::LeakyRelu(slope) => values.iter_mut().for_each(|x| *x *= if *x < 0.0 { slope as T } else { 1.0 }),
            Activation::Sigmoid => T::sigmoid_each(values),
            Activation::Tanh => T::tanh_each(values),
            Activation::Gelu => {
                let (mut bells, mut slopes) = ([0.0; 512], slopes.chunks_mut(512));
                for values in values.chunks_mut(512) {
                    let bells = &mut bells[..values.len()];
                    bells.iter_mut().zip(&*values).for_each(|(bell, x)| *bell = -0.5 * x * x);
                    T::exp_each(bells);
                    for (x, bell) in values.iter_mut().zip(&mut *bells) {
                        let below = if size_of::<T>() == 4 {
                            // Abramowitz and Stegun 7.1.26, which is within 1.5e-7 of erf.
                            let t = 1.0 / x.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2 as T, 1.0);
                            let terms = [-1.453_152_027, 1.421_413_741, -0.284_496_736, 0.254_829_592];
                            let series = terms.iter().fold(1.061_405_429, |sum: T, &term| sum * t + term);
                            let tail = 0.5 * series * t * *bell;
                            if *x > 0.0 { 1.0 - tail } else { tail }
                        } else {
                            0.5 * libm::erfc(-*x as f64 * FRAC_1_SQRT_2) as T
                        };
                        *bell = below + *x * *bell * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2) as T;
                        *x *= below;
                    }
                    slopes.next().into_iter().for_each(|slopes| slopes.copy_from_slice(bells));
                }
            }
        }
    }

    fn chain<T>(activation: Activation, gradient: &mut [T], kept: &[T]) {
        let pairs = gradient.iter_mut().zip(kept);
        match activation {
            Activation::Identity => {}
            Activation::Relu => pairs.for_each(|(g, &y)| *g = if y > 0.0 { *g } else { 0.0 }),
            Activation::LeakyRelu(slope) => pairs.for_each(|(g, &y)| *g *= if y > 0.0 { 1.0 } else { slope as T }),
            Activation::Sigmoid => pairs.for_each(|(g, y)| *g *= y * (1.0 - y)),
            Activation::Tanh => pairs.for_each(|(g, y)| *g *= 1.0 - y * y),
            Activation::Gelu => pairs.for_each(|(g, slope)| *g *= slope),
        }
    }
}

struct Activate<T> {
    activation: Activation,
    slopes: Tensor<T>,
}

impl<T: Scalar> Operation<T> for Activate<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (activation, x) = (self.activation, pass.input(0));
        activation.check()?;
        let mut y = pass.pool().tensor(x.shape());
        self.slopes = activation.slopes(pass, &y);
        Shards::new(x.len(), activation.work()).fill(
            [&mut y, &mut self.slopes],
            |at, [y, slopes]| {
                y.copy_from_slice(&x[at]);
                activation.apply(y, slopes);
            },
        );
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let kept = if self.activation.keeps_slopes() { &self.slopes } else { pass.output() };
        Shards::new(kept.len(), 4)
            .fill([&mut gradient], |at, [g]| self.activation.chain(g, &kept[at]));
        pass.give(0, gradient);
    }

    fn ends_with(&self) -> Activation {
        self.activation
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Activation(self.activation))
    }
}

impl<T: Scalar> Parameters<T> for Activation {
    parameters!(T);
}

impl<T: Scalar> Module<T> for Activation {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        tape.apply(Activate { activation: *self, slopes: Tensor::default() }, &[x])
    }

    fn kind(&self) -> String {
        format!("{self:?}")
    }
}

/// Turns scores into probabilities along the last axis. Losses take scores, so leave it out of a
/// network that is trained on cross-entropy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Softmax;

struct Normalise;

impl<T: Scalar> Operation<T> for Normalise {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (x, shape) = (pass.input(0), pass.input(0).shape());
        let mut y = pass.pool().tensor(shape);
        Shards::new(shape.rows(), 16 * shape.width()).fill([&mut y], |rows, [y]| {
            y.copy_from_slice(part(x, &rows, shape.width()));
            kernels::softmax_rows(y, shape.width());
        });
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let (y, width) = (pass.output(), gradient.shape().width());
        Shards::new(y.shape().rows(), 8 * width).fill([&mut gradient], |rows, [g]| {
            kernels::softmax_rows_backward(g, part(y, &rows, width), width);
        });
        pass.give(0, gradient);
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Softmax)
    }
}

impl<T: Scalar> Parameters<T> for Softmax {
    parameters!(T);
}

impl<T: Scalar> Module<T> for Softmax {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        tape.apply(Normalise, &[x])
    }
}
