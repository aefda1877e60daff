//! Trains a small BERT-style encoder on two tasks at once: guessing masked words, and telling
//! whether one sentence follows another.
//!
//! `cargo run --release --example tiny_bert -- book.txt --updates 5000` reads any English text.
//! Without a file it reads a generated story, in which each sentence begins where the last ended.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wellfit::nn::parallel::in_pool;
use wellfit::nn::*;
use wellfit::optim::{Clip, Optimizer, Rule, Schedule};
use wellfit::rand::RngExt;
use wellfit::random::{self, Generator};
use wellfit::{Error, Result, check};

/// The tokens that are no words: the start, a sentence's end, a masked word and a rare one.
const START: usize = 0;
const END: usize = 1;
const MASKED: usize = 2;
const RARE: usize = 3;
const MOST_TOKENS: usize = 2000;
const MOST_WORDS: usize = 20;
const WIDTH: usize = 64;

#[derive(Parser)]
struct Flags {
    /// A text to learn from
    text: Option<PathBuf>,
    /// The batches to train on
    #[arg(long, default_value_t = 400)]
    updates: usize,
}

struct Bert {
    words: Embedding,
    segments: Embedding,
    positions: Positions,
    encoder: TransformerStack,
    word_head: Dense,
    next_head: Dense,
}

impl Parameters for Bert {
    wellfit::nn::parameters!(f32: words, segments, positions, encoder, word_head, next_head);
}

/// Pairs of sentences, with the answers to both tasks.
#[derive(Default)]
struct Batch {
    tokens: Vec<Vec<usize>>,
    segments: Vec<Vec<usize>>,
    /// The pair and the step of each word to guess.
    places: Vec<(usize, usize)>,
    hidden: Vec<usize>,
    follows: Vec<usize>,
}

fn numbers(tape: &mut Tape, values: &[usize]) -> Var {
    tape.constant(Tensor::from_fn([values.len()], |at| values[at] as f32))
}

impl Bert {
    fn new(tokens: usize, rng: &mut Generator) -> Result<Self> {
        let table = |rows, rng: &mut _| Embedding::with_init(rows, WIDTH, Init::Normal(0.02), rng);
        Ok(Self {
            words: table(tokens, rng),
            segments: table(2, rng),
            positions: Positions::learned(2 * MOST_WORDS + 3, WIDTH, rng),
            encoder: TransformerLayers::new(WIDTH, 4).layers(2).norm_first(true).encoder(rng)?,
            word_head: Dense::new(WIDTH, tokens, rng),
            next_head: Dense::new(WIDTH, 2, rng),
        })
    }

    /// The scores of the hidden words, and of the second sentences following the first.
    fn scores(&self, tape: &mut Tape, batch: &Batch) -> Result<[Var; 2]> {
        let Padded { tokens, mask, .. } = Padded::new(tape, &batch.tokens);
        let segments = Padded::new(tape, &batch.segments).tokens;
        let (words, segments) =
            (self.words.forward(tape, tokens)?, self.segments.forward(tape, segments)?);
        let x = tape.add(words, segments)?;
        let x = self.positions.forward(tape, x)?;
        let x =
            self.encoder.run(tape, x, Surroundings { mask: Some(mask), ..Default::default() })?;

        let steps = tape.shape(x)[1];
        let places = Vec::from_iter(batch.places.iter().map(|(pair, step)| pair * steps + step));
        let places = numbers(tape, &places);
        let (hidden, start) = (tape.lookup(x, places)?, tape.select(x, 1, 0)?);
        Ok([self.word_head.forward(tape, hidden)?, self.next_head.forward(tape, start)?])
    }

    fn loss(&self, tape: &mut Tape, batch: &Batch) -> Result<Var> {
        let [words, next] = self.scores(tape, batch)?;
        let (hidden, follows) = (numbers(tape, &batch.hidden), numbers(tape, &batch.follows));
        let words = tape.loss(Loss::CROSS_ENTROPY, words, hidden)?;
        let next = tape.loss(Loss::CROSS_ENTROPY, next, follows)?;
        tape.add(words, next)
    }
}

/// Half of the second sentences are the true next ones. Of the words, 15% are to be guessed; most
/// of those are masked, some are swapped, and some are left, so that no word can be trusted.
fn batch(sentences: &[Vec<usize>], size: usize, tokens: usize, rng: &mut Generator) -> Batch {
    let mut batch = Batch::default();
    for pair in 0..size {
        let first = rng.random_range(0..sentences.len() - 1);
        let second = if rng.random() { first + 1 } else { rng.random_range(0..sentences.len()) };
        let mut line =
            [&[START], &sentences[first][..], &[END], &sentences[second], &[END]].concat();
        for (step, token) in line.iter_mut().enumerate() {
            if *token > RARE && rng.random_bool(0.15) {
                batch.places.push((pair, step));
                batch.hidden.push(*token);
                *token = match rng.random_range(0..10) {
                    0 => *token,
                    1 => rng.random_range(RARE..tokens),
                    _ => MASKED,
                };
            }
        }
        batch
            .segments
            .push((0..line.len()).map(|at| usize::from(at > sentences[first].len() + 1)).collect());
        batch.follows.push(usize::from(second == first + 1));
        batch.tokens.push(line);
    }
    batch
}

fn story() -> String {
    let animals =
        ["barking dog", "purring cat", "quacking duck", "hooting owl", "buzzing bee", "mooing cow"];
    let rng = &mut random::generator(0, 0);
    let met = Vec::from_iter((0..3000).map(|_| animals[rng.random_range(0..animals.len())]));
    met.windows(2).map(|pair| format!("The {} met a {}. ", pair[0], pair[1])).collect()
}

/// The sentences as tokens, and the number of different tokens.
fn tokenise(text: &str) -> (Vec<Vec<usize>>, usize) {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
    }
    let mut counts = HashMap::<&str, usize>::new();
    words(text).for_each(|word| *counts.entry(word).or_default() += 1);
    let mut common = Vec::from_iter(counts);
    common.sort_by_key(|&(word, count)| (usize::MAX - count, word));
    let known: HashMap<_, _> =
        common.iter().map(|&(word, _)| word).zip(RARE + 1..MOST_TOKENS).collect();
    let token = |word| known.get(word).copied().unwrap_or(RARE);
    let sentences = text
        .split(['.', '!', '?'])
        .map(|own| Vec::from_iter(words(own).take(MOST_WORDS).map(token)));
    (sentences.filter(|own| !own.is_empty()).collect(), RARE + 1 + known.len())
}

fn train(flags: Flags) -> Result<()> {
    let read =
        |path: &PathBuf| std::fs::read_to_string(path).map_err(|error| Error::io(path, error));
    let (sentences, tokens) =
        tokenise(&flags.text.as_ref().map_or_else(|| Ok(story()), read)?.to_lowercase());
    check::at_least("the number of sentences", sentences.len(), 20)?;
    let (unseen, seen) = sentences.split_at(sentences.len() / 10);
    let rng = &mut random::generator(0, 1);
    let (mut bert, test) = (Bert::new(tokens, rng)?, batch(unseen, 500, tokens, rng));

    let schedule = Schedule::Cosine { steps: flags.updates, floor: 0.0 };
    let optimizer = Optimizer::new(Rule::adamw(0.01), 2e-3).schedule(schedule);
    let mut learner =
        Learner::new(optimizer.warm_up(flags.updates / 10).clip(Clip::Norm(1.0)), &bert)?;
    for update in 1..=flags.updates {
        let batch = batch(seen, 32, tokens, rng);
        learner.step(&mut bert, |bert, tape| bert.loss(tape, &batch))?;
        if update % flags.updates.div_ceil(4) == 0 {
            let tape = &mut Tape::new(Mode::Inference);
            let [words, next] =
                bert.scores(tape, &test)?.map(|scores| tape.value(scores).arg_max());
            let words = 100.0 * wellfit::metrics::accuracy(&test.hidden, &words, None)?;
            let next = 100.0 * wellfit::metrics::accuracy(&test.follows, &next, None)?;
            println!("update {update}: {words:.1}% of masked words, {next:.1}% of next sentences");
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(|flags| in_pool(|| train(flags)))
}
