//! Convolution, recurrence, attention and decoding, for one sample and for a batch.

use criterion::Criterion;
use wellfit::nn::parallel::in_pool;
use wellfit::nn::*;
use wellfit::{Result, random};
use wellfit_benches::time_each;

/// The forward pass, and unless it is for inference, the backward one.
fn pass(net: &dyn Module, tape: &mut Tape, x: &Tensor, mode: Mode) -> Result<()> {
    tape.reset(mode);
    let x = tape.variable(x);
    let y = net.forward(tape, x)?;
    if mode == Mode::Inference {
        return Ok(());
    }
    let loss = tape.mean(y)?;
    tape.backward(loss)
}

fn benches() -> Result<()> {
    let (mut criterion, rng) =
        (Criterion::default().configure_from_args(), &mut random::generator(0, 0));
    let (square, image, steps) =
        (Conv2d::new(48, 48, 3).padding(1), Shape::from([32, 32, 48]), Shape::from([50, 96]));
    let layers: [(&str, Box<dyn Module>, Shape); 11] = [
        ("conv 3x3", Box::new(square.build(rng)?), image),
        ("conv stride 2", Box::new(square.stride(2).build(rng)?), image),
        ("conv depthwise", Box::new(square.groups(48).build(rng)?), image),
        ("conv transposed", Box::new(square.stride(2).transposed(1).build(rng)?), image),
        ("conv 1-D", Box::new(Conv1d::new(96, 96, 5).build(rng)?), steps),
        ("conv block", Box::new(Vgg::new(48).stage([48]).build(rng)?), image),
        ("max pooling", Box::new(Pooling2d::max(3).stride(2)), image),
        ("ResNet-18", Box::new(ResNet::new(3, 10).build(rng)?), [112, 112, 3].into()),
        ("LSTM", Box::new(Recurrence::new(Cell::Lstm, 96, 200).build(rng)?), steps),
        ("GRU", Box::new(Recurrence::new(Cell::Gru, 96, 200).build(rng)?), steps),
        ("transformer", Box::new(TransformerLayers::new(96, 3).encoder(rng)?), steps),
    ];
    for (name, net, sample) in layers {
        for batch in [1, 32] {
            let x = Init::Normal(1.0).tensor(sample.inserted(0, batch)?, [1, 1], rng);
            let tape = &mut Tape::new(Mode::Training);
            time_each!(criterion, format!("{name}, batch {batch}"), {
                "infer" => pass(&*net, tape, &x, Mode::Inference),
                "train" => pass(&*net, tape, &x, Mode::Training),
            });
        }
    }
    let (model, words) =
        (EncoderDecoder::new(26, 40).build::<f32>(rng)?, [[1, 2, 3, 4, 5, 6, 7, 8]; 32]);
    time_each!(criterion, "decoding 32 words", {
        "greedy" => model.translate(&words, Search::greedy(10)),
        "beam of 4" => model.translate(&words, Search::beam(4, 10)),
    });
    criterion.final_summary();
    Ok(())
}

fn main() -> Result<()> {
    in_pool(benches)
}
