//! Timing the rounds of a job, and writing its result.

use std::hint::black_box;
use std::time::Instant;

use wellfit::Float;
use wellfit::data::{write_npy, write_npy_vector};
use wellfit::interop::OnnxExport;
use wellfit::prelude::*;

use crate::job::{Inputs, Job, Want};

const SINGLE_ROWS: usize = 1000;

pub enum Output {
    Vector(Vec<f64>),
    Matrix(DMatrix<f64>),
}

fn timed<T>(body: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((body()?, start.elapsed().as_secs_f64()))
}

/// Fits and answers until the job's rounds or budget are spent. `per_row` times single rows.
pub fn repeat<M>(
    job: &Job,
    fit: impl Fn() -> Result<M>,
    answer: impl Fn(&M) -> Result<Output>,
    per_row: impl Fn(&M) -> Result<Option<f64>>,
) -> Result<()> {
    let began = Instant::now();
    for round in 1.. {
        let (model, fit) = timed(&fit)?;
        let (output, predict) = timed(|| answer(&model))?;
        let mut times = serde_json::json!({ "fit": fit, "predict": predict });
        if let Some(seconds) = per_row(&model)? {
            times["predict_row"] = seconds.into();
        }
        println!("{times}");
        if round >= job.rounds || began.elapsed().as_secs_f64() > job.budget_s {
            return match output {
                Output::Vector(values) => write_npy_vector(&job.out, &values),
                Output::Matrix(values) => write_npy(&job.out, &values),
            };
        }
    }
    Ok(())
}

/// The seconds for each of the first test rows, one call each, if the job asks for that.
pub fn single_rows<F: Float>(
    job: &Job,
    inputs: &Inputs<F>,
    model: &impl PredictRow<[F]>,
) -> Result<Option<f64>> {
    if !job.single_rows {
        return Ok(None);
    }
    let (x, mut scratch) = (inputs.test().view()?, Scratch::new());
    let rows: Vec<Vec<F>> = (0..x.n_rows().min(SINGLE_ROWS))
        .map(|row| x.read_row(row, &mut Vec::new()).to_vec())
        .collect();
    let predict = |row: &Vec<F>| {
        model.predict_row(black_box(row), &mut scratch).map(|value| drop(black_box(value)))
    };
    let ((), seconds) = timed(|| rows.iter().try_for_each(predict))?;
    Ok(Some(seconds / rows.len() as f64))
}

/// What only some models can give.
pub struct Extras<M> {
    /// Its weights and intercepts, one row for each output.
    coef: Option<fn(&M) -> DMatrix<f64>>,
    onnx: Option<fn(&M) -> OnnxExport<'_>>,
}

impl<M> Extras<M> {
    pub const NONE: Self = Self { coef: None, onnx: None };

    pub fn exported(onnx: fn(&M) -> OnnxExport<'_>) -> Self {
        Self { coef: None, onnx: Some(onnx) }
    }

    fn coef(&self, job: &Job, model: &M) -> Result<Output> {
        self.coef.map_or_else(|| job.unsupported(), |coef| Ok(Output::Matrix(coef(model))))
    }

    /// Writes the ONNX file, if the job asks for one.
    pub fn export(&self, job: &Job, model: &M) -> Result<()> {
        let Some(path) = &job.onnx_out else { return Ok(()) };
        let onnx =
            self.onnx.ok_or_else(|| Error::Data(format!("{} has no ONNX form", job.model)))?;
        onnx(model).f32(true).probabilities(job.want == Want::Proba).save(path)
    }
}

impl<M: ToOnnx> Extras<M> {
    pub const ONNX: Self = Self { coef: None, onnx: Some(M::to_onnx) };

    pub fn linear(coef: fn(&M) -> DMatrix<f64>) -> Self {
        Self { coef: Some(coef), ..Self::ONNX }
    }
}

pub fn regressor<F: Float, E, M>(
    job: &Job,
    inputs: &Inputs<F>,
    estimator: E,
    extras: Extras<M>,
) -> Result<()>
where
    E: Fit<Frame<F>, Vec<f64>, Model = M>,
    M: Predict<Frame<F>, Output = Vec<f64>> + PredictRow<[F]>,
{
    let y = job.numbers()?;
    let answer = |model: &M| match job.want {
        Want::Predict => model.predict(inputs.test()).map(Output::Vector),
        Want::Coef => extras.coef(job, model),
        _ => job.unsupported(),
    };
    repeat(
        job,
        || estimator.fit_dataset(inputs.dataset(&y)),
        answer,
        |model| extras.export(job, model).and_then(|()| single_rows(job, inputs, model)),
    )
}

pub fn classifier<F: Float, E, M>(
    job: &Job,
    inputs: &Inputs<F>,
    estimator: E,
    extras: Extras<M>,
) -> Result<()>
where
    E: Fit<Frame<F>, Vec<i64>, Model = M>,
    M: Predict<Frame<F>, Output = Vec<i64>> + PredictProba<Frame<F>> + PredictRow<[F]>,
{
    let y = job.classes()?;
    let answer = |model: &M| match job.want {
        Want::Predict => Ok(Output::Vector(
            model.predict(inputs.test())?.iter().map(|&class| class as f64).collect(),
        )),
        Want::Proba => Ok(Output::Matrix(model.predict_proba(inputs.test())?.values)),
        Want::Coef => extras.coef(job, model),
        _ => job.unsupported(),
    };
    repeat(
        job,
        || estimator.fit_dataset(inputs.dataset(&y)),
        answer,
        |model| extras.export(job, model).and_then(|()| single_rows(job, inputs, model)),
    )
}
