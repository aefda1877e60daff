//! The public behaviour of the tree models.

mod boosting;
mod cart;
mod contract;
mod ensembles;
mod explaining;

use wellfit_conformance::{Case, Reference};
use wellfit_core::nalgebra::DMatrix;

fn reference() -> Reference {
    Reference::parse(include_str!("../reference.json"))
}

fn column(values: &[f64]) -> DMatrix<f64> {
    DMatrix::from_column_slice(values.len(), 1, values)
}

/// A problem whose column 0 holds category codes, and whose columns 0 and 1 have gaps.
fn mixed(rows: usize, classes: usize) -> Case {
    let case = Case::new(rows, 4, classes, 3);
    case.with_x(case.x.map_with_location(|row, col, value| match col {
        0 | 1 if row % 9 == col => f64::NAN,
        0 => ((value * 3.0).round() * 37.0).rem_euclid(401.0),
        _ => value,
    }))
}
