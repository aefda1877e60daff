//! Operations without parameters, as methods of the tape.

mod arithmetic;
mod layout;
mod loss;

pub use loss::Loss;
use wellfit_core_linalg::parallel::Chunks;

use crate::parallel::Shards;
use crate::{Scalar, kernels};

/// What a pass over one value in a distant cache costs, in simple operations.
pub(crate) const PASS: usize = 4;

/// Adds `terms` to `sums`, on several threads if they are many.
pub(crate) fn add_to<T: Scalar>(sums: &mut [T], terms: &[T]) {
    Shards::new(sums.len(), PASS)
        .fill([sums], |at, [sums]| T::add_scaled(sums, T::of(1.0), &terms[at]));
}

/// The sum of the squares, on several threads if they are many.
pub(crate) fn squares<T: Scalar>(values: &[T]) -> f64 {
    Chunks::new(values.len(), PASS).reduce(|at| kernels::squares(&values[at]), |a, b| a + b)
}
