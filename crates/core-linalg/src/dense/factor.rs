//! Cholesky, eigen, singular-value and QR factorizations.

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{MatMut, MatRef, Par, Side};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Error, Float, Result, Schema, View, check};

use super::Dense;
use super::products::to_faer;

/// The Cholesky factor of a symmetric positive definite matrix.
///
/// The matrix is scaled to a unit diagonal first, so its columns may be in any units.
#[derive(Clone, Debug)]
pub struct Cholesky<T> {
    lower: Vec<T>,
    /// One over the square root of each diagonal entry.
    scale: Vec<f64>,
    /// The Frobenius norm of the scaled matrix.
    norm: f64,
}

impl<T: Dense> Cholesky<T> {
    /// Factors `matrix + diag(added)` in `T`, reading its lower triangle.
    ///
    /// Returns `None` unless the sum is positive definite to the precision of `T`.
    ///
    /// # Panics
    /// If the matrix is not square, with one row for each of `added`.
    pub fn new(matrix: &DMatrix<f64>, added: &[f64]) -> Option<Self> {
        let size = added.len();
        assert_eq!(matrix.shape(), (size, size));
        let scale: Vec<f64> =
            (0..size).map(|j| (matrix[(j, j)] + added[j]).sqrt().recip()).collect();
        let (mut lower, mut squares) = (vec![T::of(0.0); size * size], size as f64);
        for j in 0..size {
            let below = j * size + j + 1..(j + 1) * size;
            lower[below.start - 1] = T::of(1.0);
            let (out, own) = (&mut lower[below.clone()], scale[j]);
            for (out, (value, other)) in
                out.iter_mut().zip(matrix.as_slice()[below].iter().zip(&scale[j + 1..]))
            {
                *out = T::of(value * own * other);
            }
            squares += 2.0 * T::dot(out, out).as_f64();
        }
        let usable = squares.is_finite() && scale.iter().all(|s| s.is_normal());
        (usable && (size == 0 || T::cholesky(&mut lower, size))).then(|| Self {
            lower,
            scale,
            norm: squares.sqrt(),
        })
    }

    /// Replaces the right-hand side `values` by the solution.
    ///
    /// # Panics
    /// If its length is not the matrix's size.
    pub fn solve(&self, values: &mut [f64]) {
        assert_eq!(values.len(), self.scale.len());
        values.iter_mut().zip(&self.scale).for_each(|(value, scale)| *value *= scale);
        // Normalising keeps any right-hand side within the range of f32.
        let size = values.iter().fold(0.0, |most, value| value.abs().max(most));
        if size > 0.0 {
            let mut work: Vec<T> = values.iter().map(|value| T::of(value / size)).collect();
            T::cholesky_solve(&self.lower, values.len(), &mut work);
            for (value, (solved, scale)) in values.iter_mut().zip(work.iter().zip(&self.scale)) {
                *value = solved.as_f64() * scale * size;
            }
        }
    }

    /// The least share of a column that the columns before it leave unexplained, from 0 to 1.
    pub fn least_pivot(&self) -> f64 {
        let diagonal = self.lower.iter().step_by(self.scale.len() + 1);
        diagonal.fold(1.0, |least, pivot| pivot.as_f64().powi(2).min(least))
    }
}

impl Cholesky<f64> {
    /// The upper triangular `W` for which `W Wᵀ` is the inverse, and a bound on the condition
    /// number of the scaled matrix.
    pub fn whitener(&self) -> (DMatrix<f64>, f64) {
        let size = self.scale.len();
        let mut inverse = DMatrix::zeros(size, size);
        let out = MatMut::from_column_major_slice_mut(inverse.as_mut_slice(), size, size);
        invert_lower_triangular(
            out,
            MatRef::from_column_major_slice(&self.lower, size, size),
            Par::Seq,
        );
        let condition =
            self.norm * <f64 as crate::Real>::dot(inverse.as_slice(), inverse.as_slice());
        inverse.column_iter_mut().zip(&self.scale).for_each(|(mut column, &scale)| column *= scale);
        (inverse.transpose(), condition)
    }
}

/// The eigenvalues and eigenvectors of a symmetric matrix, computed in `f64`.
#[derive(Clone, Debug)]
pub struct Eigen {
    /// The eigenvalues, largest first.
    pub values: Vec<f64>,
    /// The unit eigenvector of each, as a column.
    pub vectors: DMatrix<f64>,
}

impl Eigen {
    /// Decomposes a symmetric matrix, reading its lower triangle.
    pub fn new<F: Float>(matrix: View<'_, F>) -> Result<Self> {
        check::same_len("columns of a square matrix", matrix.n_rows(), matrix.n_cols())?;
        Self::of(&finite_copy(matrix)?)
    }

    fn of(matrix: &DMatrix<f64>) -> Result<Self> {
        let found = to_faer(View::of(matrix)).self_adjoint_eigen(Side::Lower).map_err(failed)?;
        let values = found.S().column_vector().iter().rev().copied().collect();
        Ok(Self { values, vectors: from_faer(found.U().reverse_cols()) })
    }
}

/// The thin singular-value decomposition `U · diag(values) · Vᵀ`, computed in `f64`.
#[derive(Clone, Debug)]
pub struct Svd {
    /// The left singular vectors, as columns.
    pub u: DMatrix<f64>,
    /// The singular values, largest first.
    pub values: Vec<f64>,
    /// The right singular vectors, as columns.
    pub v: DMatrix<f64>,
}

impl Svd {
    /// Decomposes a matrix.
    pub fn new<F: Float>(matrix: View<'_, F>) -> Result<Self> {
        Self::of(&finite_copy(matrix)?)
    }

    fn of(matrix: &DMatrix<f64>) -> Result<Self> {
        let found = to_faer(View::of(matrix)).thin_svd().map_err(failed)?;
        let values = found.S().column_vector().iter().copied().collect();
        Ok(Self { u: from_faer(found.U()), values, v: from_faer(found.V()) })
    }
}

fn finite_copy<F: Float>(matrix: View<'_, F>) -> Result<DMatrix<f64>> {
    let copy = DMatrix::from_fn(matrix.n_rows(), matrix.n_cols(), |i, j| matrix.get(i, j).as_f64());
    if copy.is_empty() {
        Err(Error::data("an empty matrix cannot be factored"))
    } else if copy.iter().all(|value| value.is_finite()) {
        Ok(copy)
    } else {
        Err(Schema::Unnamed(copy.ncols()).blame(matrix.erase(), false))
    }
}

fn failed(error: impl std::fmt::Debug) -> Error {
    Error::data(format_args!("a matrix could not be factored ({error:?})"))
}

fn from_faer(matrix: MatRef<'_, f64>) -> DMatrix<f64> {
    DMatrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

/// The square `R` with `RᵀR = topᵀtop + bottomᵀbottom`.
pub(crate) fn triangle(top: View<'_, f64>, bottom: View<'_, f64>) -> DMatrix<f64> {
    let (size, split) = (top.n_cols(), top.n_rows());
    let mut stacked = faer::Mat::zeros((split + bottom.n_rows()).max(size), size);
    stacked.subrows_mut(0, split).copy_from(to_faer(top));
    stacked.subrows_mut(split, bottom.n_rows()).copy_from(to_faer(bottom));
    from_faer(stacked.qr().thin_R())
}

/// Thin `Q` and `R` with column pivoting; `R`'s columns are put back in their first order.
/// The third result is the size of each pivot.
pub(crate) fn pivoted_qr(matrix: &DMatrix<f64>) -> (DMatrix<f64>, DMatrix<f64>, Vec<f64>) {
    let found = to_faer(View::of(matrix)).col_piv_qr();
    let (r, (_, position)) = (found.thin_R(), found.P().arrays());
    let pivots = (0..r.nrows()).map(|k| r[(k, k)].abs()).collect();
    let restored = DMatrix::from_fn(r.nrows(), r.ncols(), |i, j| r[(i, position[j])]);
    (from_faer(found.compute_thin_Q().as_ref()), restored, pivots)
}
