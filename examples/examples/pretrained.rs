//! Learns from a few hundred labelled samples, with pretrained weights and from scratch.
//!
//! The pictures are the four `.gz` files of <https://github.com/zalandoresearch/fashion-mnist>, and
//! the texts are sayings filed by topic. Debian's packages `dataset-fashion-mnist` and `fortunes`
//! put them in `/usr/share/datasets/fashion-mnist` and `/usr/share/games/fortunes`.
//!
//! ```sh
//! cargo run --release --features hub --example pretrained -- pictures FOLDER timm/resnet18.a1_in1k
//! cargo run --release --features hub --example pretrained -- texts FOLDER sentence-transformers/all-MiniLM-L6-v2
//! ```
//!
//! A model's folder needs no feature. Without arguments, it pretrains a tiny network on stripes.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, Parser, Subcommand};
use wellfit::nn::*;
use wellfit::optim::{Optimizer, Rule, Schedule};
use wellfit::prelude::*;
use wellfit::rand::seq::SliceRandom;
use wellfit::{Rows, random};
use wellfit_examples::pictures::Pictures;

const BATCH: usize = 20;
const TOPICS: [&str; 6] = ["computers", "food", "law", "literature", "politics", "sports"];

#[derive(Parser)]
struct Flags {
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Fashion-MNIST, with a ResNet
    Pictures(Sources),
    /// The topics of sayings, with BERT
    Texts(Sources),
}

#[derive(Args)]
struct Sources {
    /// The folder of the data
    data: PathBuf,
    /// The folder of the model, or with the feature `hub`, its name
    model: String,
    /// The labelled samples to learn from
    #[arg(long, default_value_t = 300)]
    samples: usize,
}

/// Loads an encoder from its folder, if there is one of that name.
macro_rules! load {
    ($encoder:ty, $model:expr) => {
        match $model {
            #[cfg(feature = "hub")]
            name if !Path::new(name).exists() => <$encoder>::from_hub(name),
            folder => <$encoder>::load(Path::new(folder)),
        }
    };
}

fn report(name: &str, truth: &[usize], guess: impl FnOnce() -> Result<Vec<usize>>) -> Result<()> {
    let start = Instant::now();
    let accuracy = 100.0 * metrics::accuracy(truth, &guess()?, None)?;
    println!("{name:44} {accuracy:.1}% in {:.1?}", start.elapsed());
    Ok(())
}

fn train(net: &mut Sequential, data: &Samples<'_>, epochs: usize, rate: f64) -> Result<()> {
    let steps = epochs * data.len().div_ceil(BATCH);
    let optimizer = Optimizer::new(Rule::adamw(0.05), rate).warm_up(steps / 10);
    let optimizer = optimizer.schedule(Schedule::Cosine { steps, floor: 0.0 });
    let trainer = Trainer::new().optimizer(optimizer).epochs(epochs).batch_size(BATCH);
    trainer.on(data).fit(net, Loss::CROSS_ENTROPY).map(drop)
}

/// Learns from the first `samples` of `known`, and is tested on up to 2,000 of `unseen`.
fn pictures(
    [pretrained, untrained]: [ImageEncoder; 2],
    [known, unseen]: &[Pictures; 2],
    samples: usize,
) -> Result<()> {
    let data = Samples::new([known.images(), known.labels()])?.subset(0..samples)?;
    let queries = Samples::new([unseen.images()])?.subset(0..unseen.classes.len().min(2000))?;
    let first = |pictures: &Pictures, count: usize| -> Result<_> {
        let classes = Vec::from_iter(pictures.classes[..count].iter().map(|&class| class.into()));
        Ok((pictures.frame()?.take_rows(&Vec::from_iter(0..count)), classes))
    };
    let ((x, y), (x_test, truth)) = (first(known, samples)?, first(unseen, queries.len())?);
    let (side, rng) = (known.side, &mut random::generator(0, 0));
    let tune = |net: Sequential, epochs: usize| {
        let mut net = Sequential::new().then(Augment { flip: true, crop: 1 }).then(net);
        train(&mut net, &data, epochs, 1e-3)?;
        Ok(queries.infer(&net, BATCH)?.arg_max())
    };

    report("Logistic regression on the pixels", &truth, || {
        LogisticRegression::new().fit(&x, &y)?.predict(&x_test)
    })?;
    report("A small VGG from scratch", &truth, || {
        let stack = Vgg::new(1).stage([16; 2]).stage([32; 2]).build(rng)?.then(Flatten);
        let head = Dense::new(32 * (side / 4).pow(2), 10, rng);
        tune(stack.then(Dropout(0.25)).then(head), 60)
    })?;
    report("The ResNet from scratch", &truth, || tune(untrained.with_head(10, rng)?, 10))?;
    report("Logistic regression on pretrained features", &truth, || {
        let pipeline = pretrained.clone().images([side, side, 1]).then(LogisticRegression::new());
        pipeline.fit(&x, &y)?.predict(&x_test)
    })?;
    report("The pretrained ResNet, fine-tuned", &truth, || tune(pretrained.with_head(10, rng)?, 10))
}

/// Every topic has 140 sayings. Those that are not learned from are the test.
fn texts(Sources { data, model, samples }: Sources) -> Result<()> {
    let (rng, mut all) = (&mut random::generator(0, 0), Vec::new());
    for (class, topic) in TOPICS.iter().enumerate() {
        let path = data.join(topic);
        let file = std::fs::read_to_string(&path).map_err(|error| Error::io(&path, error))?;
        let mut sayings = Vec::from_iter(file.split_terminator("\n%\n"));
        sayings.shuffle(rng);
        all.extend(sayings.iter().take(140).map(|&saying| (saying.to_owned(), class)));
    }
    all.shuffle(rng);
    let parts = all.split_at_checked(samples).ok_or_else(|| Error::data("too few sayings"))?;
    let [(x, y), (x_test, truth)]: [(Vec<_>, Vec<_>); 2] =
        [parts.0, parts.1].map(|part| part.iter().cloned().unzip());
    let (encoder, logistic) = (load!(TextEncoder, &model)?, LogisticRegression::new().c(10.0));

    report("Logistic regression on TF-IDF", &truth, || {
        TfidfVectorizer::new().then(logistic.clone()).fit(&x, &y)?.predict(&x_test)
    })?;
    report("Logistic regression on pretrained features", &truth, || {
        encoder.then(logistic).fit(&x, &y)?.predict(&x_test)
    })
}

fn run(flags: Flags) -> Result<()> {
    let rng = &mut random::generator(0, 0);
    match flags.task {
        Some(Task::Texts(sources)) => texts(sources),
        Some(Task::Pictures(Sources { data, model, samples })) => {
            let pretrained = load!(ImageEncoder, &model)?.size([96; 2]);
            let untrained = ImageEncoder::untrained(&ResNet::new(3, 10), 96, rng)?;
            pictures([pretrained, untrained], &Pictures::load(Some(&data))?, samples)
        }
        None => {
            let settings = ResNet::new(1, 10).width(16).blocks(vec![1, 1]).small_images(true);
            let (untrained, sets) =
                (ImageEncoder::untrained(&settings, 12, rng)?, Pictures::load(None)?);
            let others = Samples::new([sets[0].images(), sets[0].labels()])?.subset(BATCH..500)?;
            let mut net = untrained.clone().with_head(10, rng)?;
            train(&mut net, &others, 3, 1e-2)?;
            let pretrained = net.get::<ImageEncoder>(0).expect("the first layer").clone();
            pictures([pretrained, untrained], &sets, BATCH)
        }
    }
}

fn main() -> ExitCode {
    wellfit_examples::run(run)
}
