//! Makes a classifier smaller in two ways: by 8-bit weights, and by teaching a narrow one.
//!
//! `cargo run --release --example compression -- FOLDER`, with the folder of the `mlp` example.
//! Without one it learns a few stripes.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::nn::{Distillation, MlpClassifier, MlpClassifierModel, Quantizer, Weights};
use wellfit::optim::Schedule;
use wellfit::prelude::*;
use wellfit_examples::pictures::Pictures;

const BATCH: usize = 128;
const EPOCHS: usize = 30;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// The students to train in each way
    #[arg(long, default_value_t = 5)]
    seeds: u64,
}

fn compress(Flags { folder, seeds }: Flags) -> Result<()> {
    let [train, test] = Pictures::load(folder.as_deref())?;
    let (x, x_test, y) = (train.frame()?, test.frame()?, &train.classes);
    let accuracy = |model: &MlpClassifierModel<u8>| -> Result<f64> {
        let guesses = model.predict(&x_test)?;
        let right = guesses.iter().zip(&test.classes).filter(|(guess, class)| guess == class);
        Ok(100.0 * right.count() as f64 / guesses.len() as f64)
    };
    let show = |name: &str, model: &MlpClassifierModel<u8>| -> Result<()> {
        let (size, start) =
            (Weights::of(&model.layers().to_vec())?.to_bytes()?.len(), Instant::now());
        let (accuracy, time) = (accuracy(model)?, start.elapsed());
        println!("{name:10} {accuracy:.2}% right in {time:.1?}, {size} bytes of weights");
        Ok(())
    };

    let schedule = Schedule::Cosine { steps: EPOCHS * y.len().div_ceil(BATCH), floor: 0.0 };
    let mlp =
        MlpClassifier::new().batch_size(BATCH).epochs(EPOCHS).schedule(schedule).patience(None);
    let teacher = mlp.clone().hidden([512, 256]).dropout(0.3).fit(&x, y)?;
    show("f32", &teacher)?;
    for quantizer in [Quantizer::Dynamic, Quantizer::Calibrated] {
        let mut model = teacher.clone();
        let report = model.quantize(quantizer, &x.view()?.rows(0..y.len().min(512)))?;
        show(&format!("{quantizer:?}"), &model)?;
        println!("{report}");
    }

    println!("Students with 32 hidden units\nseed   alone  taught");
    for seed in 0..seeds {
        let student = mlp.clone().hidden([32]).seed(seed);
        let taught = student.distil(&teacher, Distillation::new(), Dataset::new(&x, y))?;
        println!("{seed:4}  {:.2}%  {:.2}%", accuracy(&student.fit(&x, y)?)?, accuracy(&taught)?);
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(compress)
}
