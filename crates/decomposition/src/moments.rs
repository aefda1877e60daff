//! Sums of products of columns.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Result, Sample, View};
use wellfit_core_linalg::{Dense, Design, Gram, product};

/// The means, and the sums of products around them, multiplied in `T`.
pub(crate) fn scatter<T: Dense>(sample: Sample<'_>) -> Result<(Vec<f64>, DMatrix<f64>)> {
    sample.context.limits.check_matrix::<f64>(
        "the covariance matrix",
        sample.x.n_cols(),
        sample.x.n_cols(),
    )?;
    let mut design = Design::new(sample.x, sample.weights, true);
    for last in [false, true] {
        let gram = Gram::new::<T>(&[&design], sample.weights);
        let means: Vec<f64> = design
            .shift()
            .iter()
            .zip(gram.offsets())
            .map(|(shift, offset)| shift + offset)
            .collect();
        if !gram.is_finite() {
            break;
        } else if last || !gram.is_off_centre() {
            return Ok((means, gram.scatter(true)));
        }
        design = Design::with_shift(sample.x, means);
    }
    Err(sample.blame())
}

/// What a sum of squares is divided by to give a sample variance.
///
/// Weights count as rows. Ones that sum to 1 or less cannot be counts, so they lose no row.
pub(crate) fn freedom(total_weight: f64) -> f64 {
    if total_weight > 1.5 { total_weight - 1.0 } else { total_weight }
}

/// `a · b`.
pub(crate) fn times(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    product(View::of(a), View::of(b)).expect("the shapes agree")
}

/// `aᵀ · b`.
pub(crate) fn cross(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    product(View::of(a).transposed(), View::of(b)).expect("the shapes agree")
}
