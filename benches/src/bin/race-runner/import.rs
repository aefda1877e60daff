//! Other libraries' boosted trees.

use std::path::PathBuf;

use wellfit::Float;
use wellfit::prelude::*;

use crate::job::{Inputs, Job, Want};
use crate::rounds::{Extras, Output, repeat, single_rows};

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    let read = match job.model.as_str() {
        "import_xgboost" => Booster::read_xgboost,
        "import_lightgbm" => Booster::read_lightgbm,
        _ => return Ok(None),
    };
    let path: PathBuf = job.param("path")?;
    let answer = |model: &Booster| match job.want {
        Want::Predict => model.predict(inputs.test()).map(Output::Vector),
        Want::Proba => Ok(Output::Matrix(model.predict_proba(inputs.test())?.values)),
        _ => job.unsupported(),
    };
    let after = |model: &Booster| {
        Extras::ONNX.export(job, model).and_then(|()| single_rows(job, inputs, model))
    };
    repeat(job, || read(&path), answer, after).map(Some)
}
