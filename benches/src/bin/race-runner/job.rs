//! The job file, and the arrays that it names.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wellfit::Float;
use wellfit::data::Npy;
use wellfit::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Want {
    Predict,
    Proba,
    Coef,
    Summary,
    Centers,
    Embedding,
    LogDensity,
    Transform,
}

#[derive(Deserialize)]
pub struct Job {
    pub model: String,
    params: serde_json::Map<String, serde_json::Value>,
    pub x_train: Option<PathBuf>,
    x_test: Option<PathBuf>,
    y_train: Option<PathBuf>,
    w_train: Option<PathBuf>,
    pub threads: usize,
    pub rounds: usize,
    pub budget_s: f64,
    #[serde(default)]
    pub single_rows: bool,
    pub want: Want,
    pub out: PathBuf,
}

impl Job {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read(path).map_err(|error| Error::io(path, error))?;
        serde_json::from_slice(&text).map_err(Error::data)
    }

    /// One of the job's `params`. An absent one is `None` if `T` is an option, and else an error.
    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = self.params.get(name).cloned().unwrap_or_default();
        serde_json::from_value(value)
            .map_err(|error| Error::Data(format!("parameter {name}: {error}")))
    }

    fn targets(&self) -> Result<Npy> {
        Npy::open(self.y_train.as_ref().ok_or_else(|| Error::data("the job has no y_train"))?)
    }

    pub fn numbers(&self) -> Result<Vec<f64>> {
        self.targets()?.numbers()
    }

    pub fn classes(&self) -> Result<Vec<i64>> {
        self.targets()?.integers()
    }

    pub fn unsupported<T>(&self) -> Result<T> {
        Err(Error::Data(format!("{} cannot give {:?}", self.model, self.want)))
    }
}

pub struct Inputs<F> {
    pub train: Frame<F>,
    test: Option<Frame<F>>,
    weights: Option<Vec<f64>>,
}

impl<F: Float> Inputs<F> {
    pub fn read(job: &Job) -> Result<Self> {
        let frame =
            |path: &Option<PathBuf>| path.as_ref().map(|path| Npy::open(path)?.frame()).transpose();
        let weights = job.w_train.as_ref().map(|path| Npy::open(path)?.numbers()).transpose()?;
        let train = frame(&job.x_train)?.ok_or_else(|| Error::data("the job has no x_train"))?;
        Ok(Self { train, test: frame(&job.x_test)?, weights })
    }

    pub fn test(&self) -> &Frame<F> {
        self.test.as_ref().unwrap_or(&self.train)
    }

    pub fn dataset<'a, Y: ?Sized>(&'a self, y: &'a Y) -> Dataset<'a, Frame<F>, Y> {
        Dataset { weights: self.weights.as_deref(), ..Dataset::new(&self.train, y) }
    }
}
