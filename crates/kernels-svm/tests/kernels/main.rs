//! The kernels and the models that stand on them.

mod contract;
mod features;
mod optimality;
mod references;
mod svc;

use wellfit_core::nalgebra::DMatrix;

/// Rows in which one value in twenty is not 0.
fn sparse_rows(rows: usize, seed: u64) -> DMatrix<f64> {
    wellfit_conformance::Case::new(rows, 80, 2, seed)
        .x
        .map(|v| if v.abs() > 1.96 { v } else { 0.0 })
}
