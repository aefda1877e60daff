//! Kernel matrices and their products, for methods outside this crate.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Dataset, Features, Limits, Result, check};

use super::{AsKernel, Kernel, KernelRef, Needs, Points, Source};
use crate::expansion::Group;
use crate::training::Training;

/// Runs `body` on the kernel as it is set up for the rows `basis`.
fn with_basis<B: Features + ?Sized, T>(
    kernel: KernelRef<'_>,
    basis: &B,
    body: impl FnOnce(&Training<'_>) -> Result<T>,
) -> Result<T> {
    let data = Dataset::unlabelled(basis);
    data.check()?;
    Training::with(kernel, data, None, Needs::default(), body)
}

impl Kernel {
    /// The same kernel with an absolute gamma: the one that a fit on `x` would use.
    pub fn scaled_to<X: Features + ?Sized>(self, x: &X) -> Result<Self> {
        with_basis(self.as_kernel(), x, |training| Ok(training.space.kernel.unwrap_or(self)))
    }
}

/// The kernel's value between each row of `x`, down, and each row of `basis`, across.
///
/// A relative gamma is scaled to `basis`. Either matrix may be sparse. A result past the default
/// [`Limits`] is refused.
///
/// ```
/// use wellfit_core::nalgebra::dmatrix;
/// use wellfit_kernels_svm::{Kernel, kernel_matrix};
///
/// let values = kernel_matrix(&Kernel::rbf_sigma(1.0), &dmatrix![0.0], &dmatrix![0.0; 2.0])?;
/// assert!((values - dmatrix![1.0, (-2.0_f64).exp()]).amax() < 1e-15);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub fn kernel_matrix<X: Features + ?Sized, B: Features + ?Sized>(
    kernel: &impl AsKernel,
    x: &X,
    basis: &B,
) -> Result<DMatrix<f64>> {
    Limits::default().check_matrix::<f64>("a kernel matrix", x.n_rows(), basis.n_rows())?;
    with_basis(kernel.as_kernel(), basis, |training| {
        matrix(training, &Source::new(&x.features_like(&training.schema)?)?)
    })
}

fn matrix(training: &Training<'_>, x: &Source<'_>) -> Result<DMatrix<f64>> {
    let (sample, shift) = (training.sample::<f64>()?, training.space.shift.as_deref());
    let allowed = "one that is computed from the rows";
    check::setting(!training.space.is_precomputed(), "kernel", "precomputed", allowed)?;
    let blame = || x.blame(&training.schema);
    let points = Points::read(x, 0..x.n_rows(), shift).ok_or_else(blame)?;
    let blocks = sample.evaluator.pack_all(&points, &Vec::from_iter(0..x.n_rows() as u32));
    let matrix = sample.evaluator.matrix(&blocks, sample.points.left(), &training.rows);
    if matrix.as_slice().iter().all(|value| value.is_finite()) { Ok(matrix) } else { Err(blame()) }
}

/// [`kernel_matrix`] times `coefficients`, which has one row for each row of `basis`. It holds only
/// a few tiles of the kernel at a time.
pub fn kernel_product<X: Features + ?Sized, B: Features + ?Sized>(
    kernel: &impl AsKernel,
    x: &X,
    basis: &B,
    coefficients: &DMatrix<f64>,
) -> Result<DMatrix<f64>> {
    check::same_len("rows of coefficients", basis.n_rows(), coefficients.nrows())?;
    check::at_least("columns of coefficients", coefficients.ncols(), 1)?;
    check::finite("the coefficients", coefficients.as_slice())?;
    with_basis(kernel.as_kernel(), basis, |training| {
        training.sample::<f64>()?;
        let (rows, outputs) = coefficients.shape();
        let group = Group::whole(rows, outputs, coefficients.as_slice().to_vec());
        training
            .expansion(&training.rows, vec![group], vec![0.0; outputs])
            .values(kernel.as_kernel(), x)
    })
}
