//! The linear models.

use wellfit::Float;
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{classifier, regressor};

fn row(model: &LinearModel) -> Option<DMatrix<f64>> {
    let values = [model.coefficients(), &[model.intercept()]].concat();
    Some(DMatrix::from_vec(1, values.len(), values))
}

fn rows(model: &LogisticModel<i64>) -> Option<DMatrix<f64>> {
    let last = model.inputs().len();
    let mut rows = model.coefficients().insert_column(last, 0.0);
    rows.column_mut(last).copy_from_slice(&model.intercepts());
    Some(rows)
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    match job.model.as_str() {
        "ols" => regressor(job, inputs, LinearRegression::new(), row),
        "ridge" => regressor(job, inputs, Ridge::new().alpha(job.param("alpha")?), row),
        "ridge_cv" => {
            let ridge =
                RidgeCv::new().alphas(job.param::<Vec<f64>>("alphas")?).folds(job.param("folds")?);
            regressor(job, inputs, ridge, |model| row(model))
        }
        "logistic" => classifier(job, inputs, LogisticRegression::new().c(job.param("c")?), rows),
        _ => return Ok(None),
    }
    .map(Some)
}
