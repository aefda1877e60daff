//! Polynomial regression, as a pipeline of parts from two crates.

use wellfit_core::{Chain, Estimator};
use wellfit_linear_models::Ridge;
use wellfit_preprocessing::{PolynomialFeatures, StandardScaler};

/// The pipeline of [`polynomial_regression`]. Its degree is `first.first.next.degree`, and its
/// penalty `next.alpha`.
pub type PolynomialRegression =
    Chain<Chain<Chain<StandardScaler, PolynomialFeatures>, StandardScaler>, Ridge>;

/// Least squares on all products of up to `degree` columns, with the ridge penalty `alpha`.
///
/// Columns are standardised before the expansion, so that powers of a column far from 0 stay
/// distinct, and again after it, so that the penalty treats all terms alike.
///
/// ```
/// use wellfit::prelude::*;
///
/// let years = dmatrix![2020.0; 2021.0; 2022.0; 2023.0];
/// let model = polynomial_regression(2, 0.0).fit(&years, &[0.0, 1.0, 4.0, 9.0])?;
/// assert!((model.predict(&dmatrix![2030.0])?[0] - 100.0).abs() < 1e-9);
/// # Ok::<(), Error>(())
/// ```
pub fn polynomial_regression(degree: usize, alpha: f64) -> PolynomialRegression {
    let terms = StandardScaler::new().then(PolynomialFeatures::new().degree(degree));
    terms.then(StandardScaler::new()).then(Ridge::new().alpha(alpha))
}
