//! Learns from a file that need not fit in memory.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use wellfit::nn::MlpRegressor;
use wellfit::prelude::*;
use wellfit::{RealTargets, Stream};

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Ridge,
    Mlp,
    Boosting,
}

/// Fits a regressor on a stream, and prints its error on the same rows.
#[derive(Parser)]
struct Arguments {
    /// A CSV, gzipped CSV or Parquet file; without it, a copy of the bundled diabetes data
    #[arg(requires = "target")]
    file: Option<PathBuf>,
    /// The column of numbers to predict
    #[arg(long)]
    target: Option<String>,
    #[arg(long, default_value = "ridge")]
    model: Model,
    /// The epochs of the network, or the rounds of boosting
    #[arg(long, default_value_t = 20)]
    rounds: usize,
}

fn error(
    model: impl Predict<Table, Output = Vec<f64>>,
    rows: &impl Stream<Table, Column>,
) -> Result<f64> {
    let (mut count, mut squares) = (0, 0.0);
    rows.each(&mut |batch| {
        let (predicted, truth) = (model.predict(batch.x)?, batch.y.values()?);
        count += truth.len();
        squares += predicted.iter().zip(&*truth).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        Ok(())
    })?;
    Ok((squares / count as f64).sqrt())
}

fn learn(Arguments { file, target, model, rounds }: Arguments) -> Result<()> {
    let folder = tempfile::tempdir().map_err(|error| Error::io(&std::env::temp_dir(), error))?;
    let copy = folder.path().join("diabetes.csv");
    let path =
        file.map_or_else(|| datasets::diabetes().write_csv(&copy).map(|()| copy.clone()), Ok)?;
    let (rows, encoder) =
        (&TableFile::new(path).target(target.unwrap_or("progression".into())), TableEncoder::new());
    let error = match model {
        Model::Ridge => {
            error(encoder.then(StandardScaler::new()).then(Ridge::new()).fit_stream(rows)?, rows)
        }
        Model::Mlp => {
            error(encoder.then(MlpRegressor::new().epochs(rounds)).fit_stream(rows)?, rows)
        }
        Model::Boosting => error(
            encoder.then(GradientBoostingRegressor::new().rounds(rounds)).fit_stream(rows)?,
            rows,
        ),
    }?;
    println!("The root mean squared error is {error:.4}");
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(learn)
}
