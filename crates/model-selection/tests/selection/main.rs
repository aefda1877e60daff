//! The public behaviour of the crate.

mod curves;
mod inspection;
mod probabilities;
mod search;

use wellfit_conformance::Reference;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::random;
use wellfit_model_selection::Cv;

fn reference() -> Reference {
    Reference::parse(include_str!("../tools.json"))
}

/// The folds of the reference.
fn in_order() -> Cv {
    Cv::k_fold(5).unshuffled().unstratified()
}

/// Values spread evenly from −1 to 1, whose variance is a third.
fn even(rows: usize, cols: usize, seed: u64) -> DMatrix<f64> {
    let mut generator = random::generator(seed, 0);
    DMatrix::from_fn(rows, cols, |_, _| generator.random_range(-1.0..1.0))
}
