//! Layers that disturb their input in training, and pass it on otherwise.

use wellfit_core::{Result, check};
use wellfit_core_linalg::Real;

use crate::kernels::random_bits;
use crate::parallel::Shards;
use crate::{
    Backward, Forward, Mode, Module, Operation, Parameters, Scalar, Tape, Tensor, Var, kernel,
    parameters,
};

/// Zeroes this share of the values, from 0 to below 1, and scales up the rest to keep the mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout(pub f64);

/// Adds normal noise with this standard deviation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GaussianNoise(pub f64);

kernel! {
    pub(crate) fn drop_out<T>(share: f64, seed: u64, first: usize, values: &mut [T]) {
        let (threshold, gain) = ((share * 4_294_967_296.0) as u32, (1.0 / (1.0 - share)) as T);
        for (at, value) in values.iter_mut().enumerate() {
            let dropped = random_bits(seed, (first as u32).wrapping_add(at as u32)) < threshold;
            *value = if dropped { 0.0 } else { *value * gain };
        }
    }

    /// Draws by the inverse of the normal distribution, in Abramowitz and Stegun's form 26.2.23.
    fn add_noise<T>(deviation: f64, seed: u64, first: usize, values: &mut [T]) {
        let mut logs = [0.0; 256];
        for (first, values) in (first..).step_by(256).zip(values.chunks_mut(256)) {
            let bits = |at: usize| random_bits(seed, (first as u32).wrapping_add(at as u32));
            for (at, tail) in logs.iter_mut().enumerate() {
                *tail = ((bits(at) >> 1) as i32 as T + 0.5) / 4_294_967_296.0;
            }
            T::ln_each(&mut logs);
            for (at, (value, log)) in values.iter_mut().zip(&logs).enumerate() {
                let t = (-2.0 * log).sqrt();
                let above = 2.515_517 + t * (0.802_853 + t * 0.010_328);
                let z = t - above / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308)));
                *value += deviation as T * if bits(at) & 1 == 0 { z } else { -z };
            }
        }
    }
}

/// Disturbs `values` with the operation's own random numbers, which need no keeping.
fn disturb<T: Scalar>(
    pass: &Forward<'_, T>,
    mut values: Tensor<T>,
    size: f64,
    how: fn(f64, u64, usize, &mut [T]),
) -> Tensor<T> {
    let seed = pass.seed();
    Shards::new(values.len(), 8)
        .fill([&mut values], |at, [values]| how(size, seed, at.start, values));
    values
}

impl<T: Scalar> Operation<T> for Dropout {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        Ok(disturb(pass, pass.pool().copy(pass.input(0)), self.0, drop_out))
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        pass.give(0, disturb(pass, gradient, self.0, drop_out));
    }
}

impl<T: Scalar> Operation<T> for GaussianNoise {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        Ok(disturb(pass, pass.pool().copy(pass.input(0)), self.0, add_noise))
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        pass.give(0, gradient);
    }
}

impl Dropout {
    pub(crate) fn check(self) -> Result<()> {
        check::setting((0.0..1.0).contains(&self.0), "dropout", self.0, "from 0 to below 1")
    }
}

impl<T: Scalar> Parameters<T> for Dropout {
    parameters!(T);
}

impl<T: Scalar> Module<T> for Dropout {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        self.check()?;
        if tape.mode() == Mode::Training && self.0 > 0.0 { tape.apply(*self, &[x]) } else { Ok(x) }
    }
}

impl<T: Scalar> Parameters<T> for GaussianNoise {
    parameters!(T);
}

impl<T: Scalar> Module<T> for GaussianNoise {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        check::non_negative("noise", self.0)?;
        if tape.mode() == Mode::Training && self.0 > 0.0 { tape.apply(*self, &[x]) } else { Ok(x) }
    }
}
