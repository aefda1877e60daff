//! Sums of products of columns.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Collective, Result, Sample, View};
use wellfit_core_linalg::{Dense, Design, Gram, product, triangle_of};

/// The means, and the sums of products around them, multiplied in `T`.
pub(crate) fn scatter<T: Dense>(sample: Sample<'_>) -> Result<(Vec<f64>, DMatrix<f64>)> {
    sample.context.limits.check_matrix::<f64>(
        "the covariance matrix",
        sample.x.n_cols(),
        sample.x.n_cols(),
    )?;
    let mut design =
        Design::new(sample.x, sample.weights, true).shared(sample.context.collective)?;
    for last in [false, true] {
        let mut gram = Gram::new::<T>(&[&design], sample.weights);
        sample.context.collective.sum(gram.lower.as_mut_slice())?;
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

/// Columns with the same products as those of all processes' `data`, where each is a row of the data.
pub(crate) fn gather_rows(data: DMatrix<f64>, collective: &dyn Collective) -> Result<DMatrix<f64>> {
    let p = data.nrows();
    let own = if data.ncols() > p {
        let rows = Design::with_shift(View::of(&data).transposed().erase(), vec![0.0; p]);
        triangle_of(&[&rows], None).columns(0, p).transpose()
    } else {
        data
    };
    let all = collective.gather(own.data.into())?.concat();
    Ok(DMatrix::from_vec(p, all.len() / p, all))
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
