//! Measures what a teacher adds to a small network, with all labels and with few.
//!
//! `cargo run --release --example distillation -- FOLDER`, with the folder of the `vgg` example.
//! Without one it learns a few stripes.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wellfit::nalgebra::DVector;
use wellfit::nn::{Distillation, MlpClassifier, MlpClassifierModel};
use wellfit::optim::Schedule;
use wellfit::prelude::*;
use wellfit_examples::pictures::Pictures;

const BATCH: usize = 128;

type Model = MlpClassifierModel<u8>;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// The students to train in each way
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(2..))]
    seeds: u64,
    /// The passes over all rows; a fit on fewer rows makes up to ten times as many
    #[arg(long, default_value_t = 15)]
    epochs: usize,
}

fn network(rows: usize, epochs: usize) -> MlpClassifier {
    let schedule =
        Schedule::Cosine { steps: epochs.saturating_mul(rows.div_ceil(BATCH)), floor: 0.0 };
    let mlp = MlpClassifier::new().batch_size(BATCH).epochs(epochs).learning_rate(2e-3);
    mlp.schedule(schedule).patience(None)
}

fn distil(Flags { folder, seeds, epochs }: Flags) -> Result<()> {
    let [train, test] = Pictures::load(folder.as_deref())?;
    let (frame, x_test, y) = (train.frame()?, test.frame()?, &train.classes);
    let (x, few) = (frame.view()?, (y.len() / 60).max(y.len().min(100)));
    let (x_few, y_few) = (x.rows(0..few), y[..few].to_vec());
    let on_all = network(y.len(), epochs);
    let on_few = network(few, epochs.saturating_mul((y.len() / few).min(10)));
    let accuracy = |model: &Model| model.predict(&x_test).map(|found| test.percent_right(found));
    let students =
        |name: &str, settings: &MlpClassifier, fit: &dyn Fn(MlpClassifier) -> Result<Model>| {
            let run = |seed| accuracy(&fit(settings.clone().hidden([32]).seed(seed))?);
            let all = DVector::from_vec((0..seeds).map(run).collect::<Result<_>>()?);
            let (mean, least, most) = (all.mean(), all.min(), all.max());
            println!("  {name:52} {mean:.2}% ({least:.2} to {most:.2})");
            Ok::<_, Error>(())
        };
    let (soft, large) =
        (Distillation::new(), |mlp: &MlpClassifier| mlp.clone().hidden([512, 256]).dropout(0.3));

    let expert = large(&on_all).fit(&x, y)?;
    println!("All {} labels; the teacher gets {:.2}%", y.len(), accuracy(&expert)?);
    students("alone", &on_all, &|mlp| mlp.fit(&x, y))?;
    students("taught", &on_all, &|mlp| mlp.distil(&expert, soft, Dataset::new(&x, y)))?;

    println!("The first {few} labels");
    students("alone", &on_few, &|mlp| mlp.fit(&x_few, &y_few))?;
    let peer = large(&on_few).fit(&x_few, &y_few)?;
    for (name, teacher) in [("all labels", &expert), ("the same labels", &peer)] {
        println!(
            "The first {few} labels, and a teacher that had {name} and gets {:.2}%",
            accuracy(teacher)?
        );
        // A row without a label takes the teacher's guess.
        let mut guessed = teacher.predict(&x)?;
        guessed[..few].copy_from_slice(&y_few);
        let (labelled, all) = (Dataset::new(&x_few, &y_few), Dataset::new(&x, &guessed));
        students("taught on the labelled rows", &on_few, &|mlp| {
            mlp.distil(teacher, soft, labelled)
        })?;
        students("trained on all rows, with the teacher's guesses", &on_all, &|mlp| {
            mlp.fit_dataset(all)
        })?;
        students("taught on all rows", &on_all, &|mlp| mlp.distil(teacher, soft, all))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(distil)
}
