//! Reading files, and searches over pipelines.

use std::path::PathBuf;

use wellfit::ChainModel;
use wellfit::Float;
use wellfit::model_selection::SearchModel;
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{Extras, Output, regressor, repeat};

pub fn read_csv(job: &Job) -> Result<()> {
    let (path, name): (PathBuf, String) = (job.param("path")?, job.param("sum")?);
    let summary = |table: &Table| {
        let values =
            table.column(&name)?.numbers().ok_or_else(|| Error::data("the column holds text"))?;
        let sum = values.iter().filter(|value| !value.is_nan()).sum();
        Ok(Output::Vector(vec![table.n_rows() as f64, table.n_cols() as f64, sum]))
    };
    repeat(job, || Table::read_csv(&path), summary, |_| Ok(None))
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    if job.model != "polynomial_search" {
        return Ok(None);
    }
    let pipeline = PolynomialFeatures::new().then(StandardScaler::new()).then(Ridge::new());
    let search = GridSearch::new(pipeline)
        .axis("degree", job.param::<Vec<usize>>("degrees")?, |p, degree| {
            p.first.first.degree = degree
        })
        .axis("alpha", job.param::<Vec<f64>>("alphas")?, |p, alpha| p.next.alpha = alpha)
        .folds(job.param("folds")?);
    regressor(
        job,
        inputs,
        search,
        Extras::exported(|search: &SearchModel<ChainModel<_, _>>| search.model.to_onnx()),
    )
    .map(Some)
}
