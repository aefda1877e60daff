//! Published models. Loading is the fit, and inference goes a batch at a time.

use std::path::PathBuf;

use wellfit::Float;
use wellfit::prelude::*;

use crate::job::{Inputs, Job, Want};
use crate::rounds::{Output, repeat};

/// Joins the outputs for each batch of `count` rows.
fn in_batches(
    job: &Job,
    count: usize,
    answer: impl Fn(std::ops::Range<usize>) -> Result<DMatrix<f32>>,
) -> Result<Output> {
    if job.want != Want::Transform {
        return job.unsupported();
    }
    let (size, mut values) = (job.param::<std::num::NonZeroUsize>("batch")?.get(), Vec::new());
    for first in (0..count).step_by(size) {
        values.extend(
            answer(first..count.min(first + size))?
                .transpose()
                .iter()
                .map(|&value| f64::from(value)),
        );
    }
    Ok(Output::Matrix(DMatrix::from_row_slice(count, values.len() / count.max(1), &values)))
}

pub fn bert(job: &Job) -> Result<()> {
    let (folder, path): (PathBuf, PathBuf) = (job.param("folder")?, job.param("texts")?);
    let file = std::fs::read_to_string(&path).map_err(|error| Error::io(&path, error))?;
    let texts = Vec::from_iter(file.lines());
    let answer = |encoder: &TextEncoder| {
        in_batches(job, texts.len(), |rows| Ok(encoder.transform(&texts[rows])?.to_matrix()))
    };
    repeat(job, || TextEncoder::load(&folder), answer, |_| Ok(None))
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    if job.model != "resnet" {
        return Ok(None);
    }
    let (folder, x): (PathBuf, _) = (job.param("folder")?, inputs.test().view()?);
    let answer = |encoder: &ImageEncoder| {
        in_batches(job, x.n_rows(), |rows| Ok(encoder.scores(&x.rows(rows))?.to_matrix()))
    };
    repeat(job, || ImageEncoder::load(&folder), answer, |_| Ok(None)).map(Some)
}
