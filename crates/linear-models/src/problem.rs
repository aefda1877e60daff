//! From a user's data set to a least-squares problem.

use wellfit_core::{Dataset, Features, RealTargets, Result};
use wellfit_core_linalg::MatrixProblem;

/// Checks the data, and runs `body` on it with its float type hidden.
pub(crate) fn with_problem<X: Features + ?Sized, Y: RealTargets + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    intercept: bool,
    body: impl FnOnce(MatrixProblem<'_>) -> Result<T>,
) -> Result<T> {
    data.check_supervised_shard()?;
    let (input, y) = (data.x.features()?, data.y.values()?);
    let Dataset { weights, context, .. } = data;
    let (x, schema) = (input.matrix()?, &input.schema());
    context.check_alike(x, schema, weights.is_some())?;
    data.context.limits.check_matrix::<f64>("the coefficients", 1, x.n_cols())?;
    body(MatrixProblem { x, schema, y: &y, weights, intercept, context })
}
