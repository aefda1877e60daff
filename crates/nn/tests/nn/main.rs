//! Networks, through their public interface.

mod deployment;
mod estimators;
mod findings;
mod integer_layers;
mod layers;
mod operations;
mod training;
mod weights;

use wellfit_conformance::Reference;
use wellfit_core::random::generator;
use wellfit_nn::{Activation, Dense, Field, Init, Samples, Scalar, Sequential, Shape, Tensor};

fn reference() -> Reference {
    Reference::parse(include_str!("../reference.json"))
}

/// The values that the reference script makes.
fn wave<T: Scalar>(shape: impl Into<Shape>, phase: usize) -> Tensor<T> {
    Tensor::from_fn(shape, |at| {
        let at = at as f64;
        T::of(2.0 * (1.7 * at + 0.3 * at * at + 0.9 * phase as f64 + 0.4).sin())
    })
}

fn normal(shape: impl Into<Shape>, seed: u64) -> Tensor {
    Init::Normal(1.0).tensor(shape, [1, 1], &mut generator(seed, 7))
}

/// Rows of four normal values, and whether the first two have one sign.
fn quadrants(rows: usize, seed: u64) -> (Tensor, Vec<usize>) {
    let x = normal([rows, 4], seed);
    let classes = x.rows().map(|row| usize::from(row[0] * row[1] > 0.0)).collect();
    (x, classes)
}

fn samples((x, classes): (Tensor, Vec<usize>)) -> Samples<'static> {
    Samples::new([Field::new(x.to_vec(), [x.shape().width()]), Field::classes(classes)]).unwrap()
}

/// Dense layers between these widths; all but the last have the activation.
fn stack(widths: &[usize], activation: Activation, init: Init, seed: u64) -> Sequential {
    let rng = &mut generator(seed, 0);
    widths.windows(2).enumerate().fold(Sequential::new(), |net, (at, pair)| {
        let activation = if at + 2 < widths.len() { activation } else { Activation::Identity };
        net.then(Dense::with_init(pair[0], pair[1], init, rng).activation(activation))
    })
}
