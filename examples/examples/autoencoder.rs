//! Compares autoencoders with PCA at squeezing pictures into a few numbers.
//!
//! `cargo run --release --example autoencoder -- FOLDER`, with the folder of the `mlp` example.
//! Without one it learns a few stripes.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wellfit::decomposition::Pca;
use wellfit::nn::{Autoencoder, Corruption};
use wellfit::prelude::*;
use wellfit_examples::pictures::Pictures;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// The size of the code
    #[arg(long, default_value_t = 8)]
    components: usize,
}

fn compare(Flags { folder, components }: Flags) -> Result<()> {
    let [train, test] = Pictures::load(folder.as_deref())?;
    let (train, test) = (train.frame()?, test.frame()?);
    let show = |name: &str, errors: Vec<f64>| {
        println!("{name:10} {:6.2}", errors.iter().sum::<f64>() / errors.len() as f64);
    };
    println!("Mean squared distance of a test picture from its reconstruction");
    let pca = Pca::new().components(components).fit_unsupervised(&train)?;
    show("PCA", pca.reconstruction_errors(&test)?);
    let (batch, epochs) = if folder.is_some() { (128, 15) } else { (32, 60) };
    let plain = Autoencoder::new(components).batch_size(batch).epochs(epochs).l2(0.0);
    for (name, settings) in [
        ("linear", plain.clone().hidden([])),
        ("curved", plain.clone()),
        ("denoising", plain.corruption(Corruption::Masking(0.2))),
    ] {
        show(name, settings.fit_unsupervised(&train)?.reconstruction_errors(&test)?);
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(compare)
}
