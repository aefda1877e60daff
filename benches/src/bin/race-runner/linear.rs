//! The linear models.

use wellfit::Float;
use wellfit::kernels_svm::linear::LinearSvc;
use wellfit::linear_models::{Alphas, Lasso, LassoCv};
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{classifier, regressor};

fn row(coefficients: &[f64], intercept: f64) -> Option<DMatrix<f64>> {
    let values = [coefficients, &[intercept]].concat();
    Some(DMatrix::from_vec(1, values.len(), values))
}

fn rows(model: &LogisticModel<i64>) -> Option<DMatrix<f64>> {
    let last = model.inputs().len();
    let mut rows = model.coefficients().insert_column(last, 0.0);
    rows.column_mut(last).copy_from_slice(&model.intercepts());
    Some(rows)
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    // Each of these models has the two methods, itself or through `Deref`.
    macro_rules! regress {
        ($estimator:expr) => {
            regressor(job, inputs, $estimator, |model| row(model.coefficients(), model.intercept()))
        };
    }
    match job.model.as_str() {
        "ols" => regress!(LinearRegression::new()),
        "ridge" => regress!(Ridge::new().alpha(job.param("alpha")?)),
        "ridge_cv" => {
            let ridge =
                RidgeCv::new().alphas(job.param::<Vec<f64>>("alphas")?).folds(job.param("folds")?);
            regress!(ridge)
        }
        "lasso" => regress!(Lasso::new().alpha(job.param("alpha")?)),
        "lasso_cv" => {
            let alphas = Alphas::Grid { count: job.param("n_alphas")?, ratio: job.param("eps")? };
            regress!(LassoCv::new().alphas(alphas).folds(job.param("folds")?))
        }
        "linear_svc" => classifier(job, inputs, LinearSvc::new().c(job.param("c")?), rows),
        "logistic" => classifier(job, inputs, LogisticRegression::new().c(job.param("c")?), rows),
        _ => return Ok(None),
    }
    .map(Some)
}
