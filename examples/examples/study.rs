//! From a CSV file to a tuned, tested and saved model, with its diagnosis and a report.

use std::io::{IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use wellfit::distributed::Cluster;
use wellfit::prelude::*;
use wellfit::study::TaskKind;
use wellfit::{Observer, Progress};
use wellfit_examples::CsvFlags;

/// Finds the best model for one column of a table, tests it once, saves it, and diagnoses it.
#[derive(Parser)]
struct Arguments {
    /// The CSV, gzipped CSV or Parquet file; without it, the bundled penguins
    #[arg(requires = "target")]
    file: Option<PathBuf>,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// Try only this model; repeat it for more
    #[arg(long, value_name = "NAME")]
    model: Vec<ModelKind>,
    /// The folder for model.wellfit, study.json and report.html
    #[arg(long, value_name = "DIR", default_value = "study-out")]
    out: PathBuf,
    /// The seed of all splits
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// classification or regression; by default the target decides
    #[arg(long)]
    task: Option<TaskKind>,
    /// A column to leave out; repeat it for more
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// Keep rows with the same value in this column on one side of every split
    #[arg(long, value_name = "COLUMN")]
    groups: Option<String>,
    /// Skip the diagnosis
    #[arg(long)]
    no_diagnosis: bool,
    /// Keep finished fits in this folder, so that a study that is killed can go on
    #[arg(long, value_name = "DIR")]
    journal: Option<PathBuf>,
    #[command(flatten)]
    csv: CsvFlags,
}

/// A bar on a terminal, and a line for each stage elsewhere.
struct Meter {
    bar: ProgressBar,
    stage: Mutex<String>,
}

impl Observer for Meter {
    fn observe(&self, progress: Progress<'_>) -> ControlFlow<()> {
        if let Ok(mut stage) = self.stage.lock()
            && *stage != progress.stage
        {
            *stage = progress.stage.into();
            self.bar.set_message(stage.clone());
            if !std::io::stderr().is_terminal() {
                eprintln!("running: {stage}");
            }
        }
        self.bar.set_length(progress.total as u64);
        self.bar.set_position(progress.done as u64);
        ControlFlow::Continue(())
    }
}

fn study(arguments: Arguments) -> Result<()> {
    let cluster = arguments.journal.iter().fold(wellfit_examples::cluster()?, Cluster::journal);
    let (first, read) =
        (cluster.rank() == 0, |file| TableFile::new(file).csv(arguments.csv.reader()).read());
    let table = cluster.run(|_| {
        arguments
            .file
            .as_ref()
            .map_or_else(|| Ok(datasets::penguins()), read)?
            .without(&arguments.drop)
    })?;
    let style = ProgressStyle::with_template("{msg:12} {bar:40} {pos}/{len} fits")
        .expect("a valid template");
    let meter = Meter { bar: ProgressBar::new(0).with_style(style), stage: Mutex::default() };

    let target = arguments.target.as_deref().unwrap_or("species");
    let mut study =
        Study::new(&table, target).seed(arguments.seed).diagnose(first && !arguments.no_diagnosis);
    if first {
        study = study.observer(&meter);
    }
    study = arguments.model.into_iter().fold(study, Study::model);
    study = arguments.task.into_iter().fold(study, Study::task);
    study = arguments.groups.as_deref().into_iter().fold(study, Study::groups);
    let result = cluster.share(&study, |ledger| study.clone().ledger(ledger).run());
    meter.bar.finish_and_clear();
    let result = result?;
    if !first {
        return Ok(());
    }

    let paths = ["model.wellfit", "study.json", "report.html"].map(|name| arguments.out.join(name));
    std::fs::create_dir_all(&arguments.out).map_err(|error| Error::io(&arguments.out, error))?;
    result.model().save(&paths[0])?;
    result.write_json(&paths[1])?;
    result.write_report(&paths[2])?;
    let [model, json, report] = paths.each_ref().map(|path| path.display());
    writeln!(std::io::stdout(), "{result}\n\nSaved {model}, {json} and {report}")
        .map_err(|error| Error::io("standard output".as_ref(), error))
}

fn main() -> ExitCode {
    wellfit_examples::run(study)
}
