//! Least squares, ridge and logistic regression for wellfit.
//!
//! The intercept is implicit, optional and never penalised. Columns may be far from 0, in any
//! units, constant or repeated. Penalties act on the coefficients as they are, so standardise
//! columns in different units first.
//!
//! ```
//! use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
//! use wellfit_linear_models::LinearRegression;
//!
//! let model = LinearRegression::new().fit(&dmatrix![1.0; 2.0; 3.0], &[3.0, 5.0, 7.0])?;
//! assert!((model.predict(&dmatrix![10.0])?[0] - 21.0).abs() < 1e-12);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod inference;
mod least_squares;
mod logistic;
mod model;
mod problem;
mod ridge;
mod ridge_cv;
mod scorer;

pub use inference::{Estimate, Inference};
pub use least_squares::LinearRegression;
pub use logistic::{LogisticModel, LogisticRegression};
pub use model::LinearModel;
pub use ridge::Ridge;
pub use ridge_cv::{RidgeCv, RidgeCvModel, RidgeFolds};
