//! The encoders, for one sample and for a batch.
//!
//! Random weights take as long as trained ones, so ResNet-18 needs no files. Set `WELLFIT_BERT` to
//! the folder of a text model to time that too.

use criterion::Criterion;
use wellfit::nn::parallel::in_pool;
use wellfit::nn::{Init, ResNet, Tensor};
use wellfit::prelude::*;
use wellfit::random;
use wellfit_benches::time_each;

fn benches() -> Result<()> {
    let (mut criterion, rng) =
        (Criterion::default().configure_from_args(), &mut random::generator(0, 0));
    let resnet = ImageEncoder::untrained(&ResNet::new(3, 1000), 224, rng)?;
    let enlarging = resnet.clone().images([28, 28, 1]).size([96; 2]);
    let bert = std::env::var_os("WELLFIT_BERT").map(TextEncoder::load).transpose()?;
    for batch in [1, 32] {
        let [colour, grey]: [Tensor; 2] = [224 * 224 * 3, 28 * 28]
            .map(|len| Init::Uniform(0.5).tensor([batch, len], [1, 1], rng));
        time_each!(criterion, format!("ResNet-18 encoder, batch {batch}"), {
            "224 pixels" => resnet.transform(&colour.matrix()),
            "28 grey pixels enlarged to 96" => enlarging.transform(&grey.matrix()),
        });
        let Some(bert) = &bert else { continue };
        let texts = Vec::from_iter((0..batch).map(|at| "a few plain words ".repeat(4 + at % 9)));
        time_each!(criterion, format!("BERT encoder, batch {batch}"), {
            "tokens" => bert.tokens(&texts),
            "features" => bert.transform(&texts),
        });
    }
    criterion.final_summary();
    Ok(())
}

fn main() -> Result<()> {
    in_pool(benches)
}
