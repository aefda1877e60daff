//! The linear models.

use wellfit::Float;
use wellfit::kernels_svm::linear::LinearSvc;
use wellfit::linear_models::{Alphas, ElasticNetCvModel, IterativeModel, RidgeCvModel};
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{Extras, classifier, regressor};

fn row(coefficients: &[f64], intercept: f64) -> DMatrix<f64> {
    let values = [coefficients, &[intercept]].concat();
    DMatrix::from_vec(1, values.len(), values)
}

fn rows(model: &LogisticModel<i64>) -> DMatrix<f64> {
    let last = model.inputs().len();
    let mut rows = model.coefficients().insert_column(last, 0.0);
    rows.column_mut(last).copy_from_slice(&model.intercepts());
    rows
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    // Each of these models has the two methods, itself or through `Deref`.
    macro_rules! regress {
        ($estimator:expr => $model:ty) => {
            regressor(
                job,
                inputs,
                $estimator,
                Extras::linear(|model: &$model| row(model.coefficients(), model.intercept())),
            )
        };
    }
    match job.model.as_str() {
        "ols" => regress!(LinearRegression::new() => LinearModel),
        "ridge" => regress!(Ridge::new().alpha(job.param("alpha")?) => LinearModel),
        "ridge_cv" => {
            let ridge =
                RidgeCv::new().alphas(job.param::<Vec<f64>>("alphas")?).folds(job.param("folds")?);
            regress!(ridge => RidgeCvModel)
        }
        "lasso" => regress!(Lasso::new().alpha(job.param("alpha")?) => IterativeModel),
        "lasso_cv" => {
            let alphas = Alphas::Grid { count: job.param("n_alphas")?, ratio: job.param("eps")? };
            regress!(LassoCv::new().alphas(alphas).folds(job.param("folds")?) => ElasticNetCvModel)
        }
        "linear_svc" => {
            classifier(job, inputs, LinearSvc::new().c(job.param("c")?), Extras::linear(rows))
        }
        "logistic" => classifier(
            job,
            inputs,
            LogisticRegression::new().c(job.param("c")?),
            Extras::linear(rows),
        ),
        _ => return Ok(None),
    }
    .map(Some)
}
