//! Convolution, recurrence, attention and decoding.

mod behaviour;
mod decoding;
mod inference;
mod operations;

use wellfit_core::random::{Generator, generator};
use wellfit_nn::{Scalar, Shape, Tensor};

fn rng() -> Generator {
    generator(0, 0)
}

/// Values between −1 and 1 that the reference script computes too.
fn waves<T: Scalar>(shape: impl Into<Shape>, seed: usize) -> Tensor<T> {
    let wave = |at: usize| ((at * at % 1009) as f64 + 0.37 * at as f64 + seed as f64).sin();
    Tensor::from_fn(shape, |at| T::of(wave(at)))
}

fn wide<T: Scalar>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.as_f64()).collect()
}
