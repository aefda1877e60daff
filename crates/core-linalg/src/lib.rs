//! Products, Gram matrices, factorizations and vector math for wellfit.
//!
//! Everything here runs in the caller's rayon pool, picks its SIMD instructions at run time, takes
//! either memory layout, and gives the same bits at any thread count. The `dense` feature adds
//! the parts that stand on faer.
//!
//! ```
//! use wellfit_core::{View, nalgebra::dmatrix};
//! use wellfit_core_linalg::{Real, column_moments};
//!
//! let x = dmatrix![1e9 + 1.0; 1e9 + 2.0; 1e9 + 3.0];
//! assert_eq!(column_moments(View::of(&x).erase(), None)[0].scatter, 2.0);
//!
//! let mut scores = [0.0_f32, 100.0];
//! f32::sigmoid_each(&mut scores);
//! assert_eq!(scores, [0.5, 1.0]);
//! ```

mod columns;
#[cfg(feature = "dense")]
mod dense;
mod design;
#[cfg(feature = "dense")]
mod least_squares;
mod lines;
mod math;
mod memory;
mod pack;
pub mod parallel;
mod real;
mod skinny;
mod sparse;
pub mod tiles;

pub use columns::{Moments, column_moments, column_ranges, gather_moments, map_columns};
#[cfg(feature = "dense")]
pub use dense::{Cholesky, Dense, Eigen, Gram, Svd, covariance, product};
pub use design::{Design, linear_row, linear_scores};
#[cfg(feature = "dense")]
pub use least_squares::{
    Accuracy, Condensed, LeastSquares, MatrixProblem, Problem, Solution, triangle_of,
};
pub use lines::{Line, Lines};
pub use memory::{on_huge_pages, prefetch};
pub use real::{Real, vectorized};
pub use sparse::nonzero_weights;
