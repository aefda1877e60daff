//! The job file, and the arrays that it names.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wellfit::Float;
use wellfit::data::Npy;
use wellfit::nalgebra_sparse::CsrMatrix;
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

/// The file of a dense matrix, or the files of a sparse one.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Source {
    Dense(PathBuf),
    Sparse { indptr: PathBuf, indices: PathBuf, data: PathBuf, shape: PathBuf },
}

impl Source {
    pub fn is_f32(&self) -> Result<bool> {
        let (Self::Dense(data) | Self::Sparse { data, .. }) = self;
        Ok(Npy::open(data)?.is_f32())
    }

    fn frame<F: Float>(&self) -> Result<Frame<F>> {
        let (indptr, indices, data, shape) = match self {
            Self::Dense(path) => return Npy::open(path)?.frame(),
            Self::Sparse { indptr, indices, data, shape } => (indptr, indices, data, shape),
        };
        let counts = |path: &PathBuf| -> Result<Vec<usize>> {
            Npy::open(path)?
                .integers()?
                .into_iter()
                .map(|n| n.try_into().map_err(Error::data))
                .collect()
        };
        let [rows, cols] = counts(shape)?[..] else {
            return Err(Error::data("a shape has two numbers"));
        };
        let values = Npy::open(data)?.numbers()?.into_iter().map(F::of).collect();
        let matrix =
            CsrMatrix::try_from_csr_data(rows, cols, counts(indptr)?, counts(indices)?, values);
        Ok(matrix.map_err(Error::data)?.into())
    }
}

#[derive(Deserialize)]
pub struct Job {
    pub model: String,
    params: serde_json::Map<String, serde_json::Value>,
    pub x_train: Option<Source>,
    pub x_test: Option<Source>,
    y_train: Option<PathBuf>,
    w_train: Option<PathBuf>,
    pub threads: usize,
    pub rounds: usize,
    pub budget_s: f64,
    #[serde(default)]
    pub single_rows: bool,
    pub want: Want,
    pub out: PathBuf,
    pub onnx_out: Option<PathBuf>,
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
        let frame = |source: &Option<Source>| source.as_ref().map(Source::frame).transpose();
        let weights = job.w_train.as_ref().map(|path| Npy::open(path)?.numbers()).transpose()?;
        let train = frame(if job.x_train.is_some() { &job.x_train } else { &job.x_test })?
            .ok_or_else(|| Error::data("the job has no x_train"))?;
        Ok(Self { train, test: frame(&job.x_test)?, weights })
    }

    pub fn test(&self) -> &Frame<F> {
        self.test.as_ref().unwrap_or(&self.train)
    }

    pub fn dataset<'a, Y: ?Sized>(&'a self, y: &'a Y) -> Dataset<'a, Frame<F>, Y> {
        Dataset { weights: self.weights.as_deref(), ..Dataset::new(&self.train, y) }
    }
}
