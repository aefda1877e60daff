//! The leading eigenpairs of a symmetric operator.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{Context, Error, Result, View, random};
use wellfit_core_linalg::Eigen;

use crate::moments::{cross, times};

const MAX_STEPS: usize = 500;

/// Makes each column's first entry of largest size positive.
pub(crate) fn fix_signs(vectors: &mut DMatrix<f64>) {
    for mut column in vectors.column_iter_mut() {
        // Rounding must not choose among entries that are equal in size.
        let large = column.amax() * (1.0 - 1e-6);
        if column.iter().find(|value| value.abs() >= large).is_some_and(|&value| value < 0.0) {
            column.neg_mut();
        }
    }
}

/// The first `k` pairs, with their signs fixed.
pub(crate) fn first(Eigen { mut values, vectors }: Eigen, k: usize) -> Eigen {
    values.truncate(k);
    let mut vectors = vectors.columns(0, k).into_owned();
    fix_signs(&mut vectors);
    Eigen { values, vectors }
}

/// The vectors that are refined together. The spare ones speed it up, and catch repeated values.
fn block_size(k: usize) -> usize {
    k + (k / 4).max(5)
}

/// Whether decomposing the whole matrix is the quicker way to `k` of its pairs.
pub(crate) fn is_small(size: usize, k: usize) -> bool {
    size <= 8 * block_size(k)
}

/// The `k` largest eigenpairs of a matrix, of which both triangles are filled.
pub(crate) fn of_matrix(
    matrix: &DMatrix<f64>,
    k: usize,
    tol: f64,
    context: Context<'_>,
) -> Result<Eigen> {
    if is_small(matrix.nrows(), k) {
        return Ok(first(Eigen::new(View::of(matrix))?, k));
    }
    let apply = |block: &DMatrix<f64>| Ok(cross(block, matrix).transpose());
    match of_operator(matrix.nrows(), k, tol, 20, context, &apply) {
        // A flat spectrum converges slowly, and the whole decomposition is then cheaper.
        Err(Error::NotConverged { .. }) => Ok(first(Eigen::new(View::of(matrix))?, k)),
        found => found,
    }
}

/// The `k` largest eigenpairs of the operator `apply`, each with a residual of `tol`, relative.
pub(crate) fn of_map(
    size: usize,
    k: usize,
    tol: f64,
    context: Context<'_>,
    apply: &dyn Fn(&DMatrix<f64>) -> Result<DMatrix<f64>>,
) -> Result<Eigen> {
    if is_small(size, k) {
        context.limits.check_matrix::<f64>("the matrix to decompose", size, size)?;
        return Ok(first(Eigen::new(View::of(&apply(&DMatrix::identity(size, size))?))?, k));
    }
    of_operator(size, k, tol, MAX_STEPS, context, apply)
}

/// Block Lanczos with thick restarts: the basis grows by the residuals of its best vectors.
fn of_operator(
    size: usize,
    k: usize,
    tol: f64,
    max_steps: usize,
    context: Context<'_>,
    apply: &dyn Fn(&DMatrix<f64>) -> Result<DMatrix<f64>>,
) -> Result<Eigen> {
    let (block, mut generator) = (block_size(k), random::generator(random::DEFAULT_SEED, 0));
    let most = (3 * block).max(100);
    context.limits.check_matrix::<[f64; 2]>("the eigensolver's basis", size, most + block)?;
    let (mut basis, mut images) = (DMatrix::zeros(size, 0), DMatrix::zeros(size, 0));
    let mut fresh = DMatrix::from_fn(size, block, |_, _| generator.random::<f64>() - 0.5);
    let mut projected = DMatrix::zeros(0, 0);
    for step in 0..max_steps {
        context.report("eigenvectors", step, max_steps, None)?;
        let added = orthonormal(fresh, &basis)?;
        let (image, old) = (apply(&added)?, basis.ncols());
        (basis, images) = (beside(basis, &added), beside(images, &image));
        projected = projected.resize(basis.ncols(), basis.ncols(), 0.0);
        projected.rows_mut(old, added.ncols()).copy_from(&cross(&image, &basis));

        let Eigen { values, vectors } = Eigen::new(View::of(&projected))?;
        let best = vectors.columns(0, block).into_owned();
        let (found, mut residuals) = (times(&basis, &best), times(&images, &best));
        (0..block).for_each(|j| residuals.column_mut(j).axpy(-values[j], &found.column(j), 1.0));
        let scale = values[0].abs().max(values[values.len() - 1].abs());
        let open = |&j: &usize| {
            residuals.column(j).norm() > tol * (values[j].abs() * scale).sqrt() + 1e-13 * scale
        };
        let open: Vec<usize> = (0..block).filter(open).collect();
        if open.first().is_none_or(|&j| j >= k) || added.is_empty() {
            return Ok(first(Eigen { values, vectors: found }, k));
        }
        fresh = residuals.select_columns(&open);
        if basis.ncols() + open.len() > most {
            let kept = vectors.columns(0, most - block.max(most / 2)).into_owned();
            (basis, images) = (times(&basis, &kept), times(&images, &kept));
            projected =
                DMatrix::from_fn(kept.ncols(), kept.ncols(), |i, j| f64::from(i == j) * values[i]);
        }
    }
    Err(Error::NotConverged {
        solver: "the eigensolver",
        iterations: max_steps,
        reason: "the leading eigenvalues lie too close together".into(),
    })
}

fn beside(left: DMatrix<f64>, right: &DMatrix<f64>) -> DMatrix<f64> {
    let (rows, cols, mut values): (_, _, Vec<f64>) =
        (left.nrows(), left.ncols() + right.ncols(), left.data.into());
    values.extend_from_slice(right.as_slice());
    DMatrix::from_vec(rows, cols, values)
}

/// An orthonormal basis of what `vectors` add to `basis`. The second round mends the first's rounding.
fn orthonormal(mut vectors: DMatrix<f64>, basis: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    vectors.column_iter_mut().for_each(|mut column| _ = column.try_normalize_mut(0.0));
    for _ in 0..2 {
        if vectors.is_empty() {
            break;
        } else if !basis.is_empty() {
            vectors -= times(basis, &cross(basis, &vectors));
        }
        let Eigen { values, vectors: turn } = Eigen::new(View::of(&cross(&vectors, &vectors)))?;
        let rank = values.iter().take_while(|&&value| value > 1e-12).count();
        vectors = times(
            &vectors,
            &DMatrix::from_fn(values.len(), rank, |i, j| turn[(i, j)] / values[j].sqrt()),
        );
    }
    Ok(vectors)
}
