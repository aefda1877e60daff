//! Predicts every row of a file, a batch at a time, with a model that `study` saved.

use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wellfit::prelude::*;
use wellfit_examples::CsvFlags;

/// Prints a CSV with one prediction for each row of a file.
#[derive(Parser)]
struct Arguments {
    /// The model.wellfit that the study example wrote
    model: PathBuf,
    /// The CSV, gzipped CSV or Parquet file; its columns may be in any order, and it needs no target
    file: PathBuf,
    /// Add each class's probability
    #[arg(long)]
    probabilities: bool,
    #[command(flatten)]
    csv: CsvFlags,
}

fn predict(arguments: Arguments) -> Result<()> {
    let model = StudyModel::load(&arguments.model)?;
    let mut file = TableFile::new(&arguments.file).csv(model.csv_reader(arguments.csv.reader()));
    if let Some(encoder) = model.encoder() {
        file = file.columns(encoder.inputs().map(|input| input.0));
    }
    let mut header = true;
    wellfit::stream::pass(&file, Default::default(), |Dataset { x: rows, .. }| {
        let mut out = Table::new().with("prediction", model.predict(rows)?)?;
        if arguments.probabilities {
            let probabilities = model.predict_proba(rows)?;
            for (class, column) in
                probabilities.classes.iter().zip(probabilities.values.column_iter())
            {
                out = out.with(format!("probability of {class}"), column.as_slice().to_vec())?;
            }
        }
        (CsvWriter::new()
            .header(std::mem::take(&mut header))
            .write_to(&out, BufWriter::new(std::io::stdout().lock())))
        .map_err(|error| Error::io("standard output".as_ref(), error))
    })
}

fn main() -> ExitCode {
    wellfit_examples::run(predict)
}
