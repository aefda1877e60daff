//! Exact nearest neighbours for wellfit.
//!
//! [`NeighborSearch`] builds a [`NeighborIndex`], which finds the `k` nearest rows or all rows
//! within a radius. [`KnnClassifier`] and [`KnnRegressor`] predict from them. Distances add up the
//! columns as they are, so standardise columns in different units first.
//!
//! ```
//! use wellfit_core::nalgebra::dmatrix;
//! use wellfit_neighbors::NeighborSearch;
//!
//! let index = NeighborSearch::new().index(&dmatrix![0.0, 0.0; 3.0, 4.0; 9.0, 9.0])?;
//! let found = index.nearest(&dmatrix![3.0, 0.0], 2)?;
//! assert_eq!((found.indices(0), found.distances(0)), (&[0, 1][..], &[3.0, 4.0][..]));
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod best;
mod brute;
mod classifier;
mod distance;
mod index;
mod partition;
mod points;
mod regressor;
mod sketch;
mod tree;
mod voters;

pub use classifier::{KnnClassifier, KnnClassifierModel};
pub use distance::Distance;
pub use index::{Algorithm, NeighborIndex, NeighborSearch, Neighbors};
pub use regressor::{KnnRegressor, KnnRegressorModel};
pub use voters::Weighting;
