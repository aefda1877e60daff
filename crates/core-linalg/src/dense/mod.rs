//! Everything that stands on faer. Each call gives it one thread, so that its bits are fixed.

mod factor;
mod gram;
mod products;

pub use factor::{Cholesky, Eigen, Svd};
pub(crate) use factor::{pivoted_qr, triangle};
pub(crate) use gram::WeightedRows;
pub use gram::{Gram, covariance};
pub use products::{Dense, product};
pub(crate) use products::{add_lower_gram, times};
