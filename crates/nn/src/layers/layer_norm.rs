//! Normalising each row by its own mean and variance.

use wellfit_core::{Result, check};

use crate::kernels::sum_of;
use crate::parallel::{Shards, part};
use crate::{
    Backward, Forward, Module, Operation, Param, Parameters, Role, Scalar, Tape, Tensor, Var,
    kernel, parameters,
};

/// `weight · (x − mean) / √(variance + eps) + bias`, with the statistics of the last axis.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerNorm<T: Scalar = f32> {
    /// The gains, which start at 1.
    pub weight: Param<T>,
    /// The offsets, which start at 0.
    pub bias: Param<T>,
    /// Above 0. The default is `1e-5`.
    pub eps: f64,
}

impl<T: Scalar> LayerNorm<T> {
    /// A layer for rows of this width.
    pub fn new(width: usize) -> Self {
        let filled = |value| Param::new(Tensor::from_fn([width], |_| T::of(value)), Role::Bias);
        Self { weight: filled(1.0), bias: filled(0.0), eps: 1e-5 }
    }

    wellfit_core::setters! { eps: f64 }
}

impl<T: Scalar> Parameters<T> for LayerNorm<T> {
    parameters!(T: weight, bias);
}

impl<T: Scalar> Module<T> for LayerNorm<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        check::positive("eps", self.eps)?;
        let inputs = [x, tape.param(&self.weight), tape.param(&self.bias)];
        tape.apply(Normalise { eps: self.eps, statistics: Tensor::default() }, &inputs)
    }
}

struct Normalise<T> {
    eps: f64,
    /// Each row's mean, and the inverse of its deviation.
    statistics: Tensor<T>,
}

kernel! {
    fn forward<T>(x: &[T], gain: &[T], bias: &[T], eps: f64, y: &mut [T], statistics: &mut [T]) {
        let (width, share) = (gain.len(), 1.0 / gain.len() as T);
        let rows = x.chunks_exact(width).zip(y.chunks_exact_mut(width));
        for ((x, y), statistics) in rows.zip(statistics.as_chunks_mut().0) {
            let mean = x[0] + share * sum_of(x, x, |value, _| value - x[0]);
            let variance = share * sum_of(x, x, |x, _| (x - mean) * (x - mean));
            let scale = 1.0 / (variance + eps as T).sqrt();
            *statistics = [mean, scale];
            for (((y, x), gain), bias) in y.iter_mut().zip(x).zip(gain).zip(bias) {
                *y = (x - mean) * scale * gain + bias;
            }
        }
    }

    /// `sums` gets the gradients of the gains and then of the offsets.
    fn backward<T>(x: &[T], gain: &[T], statistics: &[T], gradient: &mut [T], sums: &mut [T]) {
        let (width, share) = (gain.len(), 1.0 / gain.len() as T);
        let (of_gain, of_bias) = sums.split_at_mut(width);
        let rows = x.chunks_exact(width).zip(gradient.chunks_exact_mut(width));
        for ((x, g), &[mean, scale]) in rows.zip(statistics.as_chunks().0) {
            let sums = of_gain.iter_mut().zip(&mut *of_bias);
            for (((g, x), gain), (of_gain, of_bias)) in g.iter_mut().zip(x).zip(gain).zip(sums) {
                *of_gain += *g * (x - mean) * scale;
                *of_bias += *g;
                *g *= gain;
            }
            let level = share * sum_of(g, g, |g, _| g);
            let tilt = share * scale * scale * sum_of(g, x, |g, x| g * (x - mean));
            g.iter_mut().zip(x).for_each(|(g, x)| *g = scale * (*g - level - (x - mean) * tilt));
        }
    }
}

impl<T: Scalar> Operation<T> for Normalise<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let [x, gain, bias] = [0, 1, 2].map(|at| pass.input(at));
        let (shape, width, eps) = (x.shape(), gain.len(), self.eps);
        let fits = shape.width() == width && bias.len() == width && width > 0;
        shape.require(fits, format_args!("{width} values on the last axis"))?;
        let mut y = pass.pool().tensor(shape);
        self.statistics = pass.pool().tensor([shape.rows(), 2]);
        Shards::new(shape.rows(), 12 * width).fill(
            [&mut y, &mut self.statistics],
            |rows, [y, statistics]| {
                forward(part(x, &rows, width), gain, bias, eps, y, statistics);
            },
        );
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let (x, gain, width) = (pass.input(0), pass.input(1), gradient.shape().width());
        let shards = Shards::new(x.shape().rows(), 16 * width);
        let sums = shards.sum(pass.pool(), 2 * width, [&mut gradient], |rows, [g], sums| {
            backward(part(x, &rows, width), gain, part(&self.statistics, &rows, 2), g, sums);
        });
        for (at, sums) in (1..).zip(sums.chunks_exact(width)) {
            pass.add(at, |out| T::add_scaled(out, T::of(1.0), sums));
        }
        pass.give(0, gradient);
    }
}
