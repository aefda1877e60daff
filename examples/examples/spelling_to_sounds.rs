//! Learns to pronounce English words, with and without attention, and draws where it looks.
//!
//! The data is `cmudict.dict` of the CMU Pronouncing Dictionary, from
//! <https://github.com/cmusphinx/cmudict>. Stress marks are dropped. One word in twenty is held out,
//! with all its pronunciations, and counts as right if the output is wholly one of them.
//!
//! `cargo run --release --example spelling_to_sounds -- cmudict.dict`. Without a file it learns a
//! made-up language. The map goes to `attention.svg`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::nn::parallel::in_pool;
use wellfit::nn::{Alignment, EncoderDecoder, Learner, Search, Seq2Seq};
use wellfit::optim::{Clip, Optimizer, Rule, Schedule};
use wellfit::plot::Heatmap;
use wellfit::rand::RngExt;
use wellfit::{Error, Result, check, random};

#[derive(Parser)]
struct Flags {
    /// The dictionary: a word and its sounds on each line
    dictionary: Option<PathBuf>,
    /// The passes over the data
    #[arg(long, default_value_t = 3)]
    epochs: usize,
}

/// A word's letters, and each way to say it.
type Entry = (Vec<usize>, Vec<Vec<usize>>);

/// Words in which `x` makes two sounds and `h` none.
fn made_up() -> String {
    let letters = [('a', " AA"), ('t', " T"), ('x', " K S"), ('h', ""), ('o', " OW"), ('m', " M")];
    let rng = &mut random::generator(0, 0);
    let line = |at: usize| {
        let (word, sounds): (String, String) =
            (0..4 + at % 4).map(|_| letters[rng.random_range(0..6)]).unzip();
        format!("{word}{sounds}\n")
    };
    (0..1500).map(line).collect()
}

/// The words of plain letters, and the names of the sounds.
fn parse(text: &str) -> (Vec<Entry>, Vec<&str>) {
    let (mut words, mut names) = (BTreeMap::<Vec<usize>, Vec<_>>::new(), Vec::new());
    for line in text.lines() {
        let mut parts = line.split('#').next().unwrap_or_default().split_whitespace();
        // A second pronunciation is listed as `word(2)`.
        let word = parts.next().and_then(|word| word.split('(').next()).unwrap_or_default();
        if word.is_empty() || !word.bytes().all(|letter| letter.is_ascii_alphabetic()) {
            continue;
        }
        let sounds = parts.map(|sound| sound.trim_end_matches(char::is_numeric)).map(|sound| {
            names.iter().position(|&name| name == sound).unwrap_or_else(|| {
                names.push(sound);
                names.len() - 1
            })
        });
        let letters = word.bytes().map(|letter| usize::from(letter.to_ascii_lowercase() - b'a'));
        words.entry(letters.collect()).or_default().push(sounds.collect());
    }
    (words.into_iter().collect(), names)
}

fn train(
    model: &mut Seq2Seq,
    words: &[&Entry],
    epochs: usize,
    batch: usize,
    rate: f64,
) -> Result<()> {
    let pairs = words.iter().flat_map(|(letters, ways)| ways.iter().map(move |way| (letters, way)));
    let pairs: Vec<_> = pairs.collect();
    let steps = epochs.saturating_mul(pairs.len().div_ceil(batch));
    let optimizer = Optimizer::new(Rule::ADAM, rate).clip(Clip::Norm(1.0)).warm_up(steps / 20);
    let mut learner =
        Learner::new(optimizer.schedule(Schedule::Cosine { steps, floor: 0.0 }), model)?;
    for epoch in 0..epochs as u64 {
        // Batches of like lengths, in random order.
        let mut order = random::permutation(pairs.len(), epoch);
        order.sort_by_key(|&at| pairs[at].0.len());
        let batches: Vec<_> = order.chunks(batch).collect();
        for at in random::permutation(batches.len(), epoch) {
            let (letters, sounds): (Vec<_>, Vec<_>) =
                batches[at].iter().map(|&at| pairs[at]).unzip();
            learner.step(model, |model, tape| model.loss(tape, &letters, &sounds))?;
        }
    }
    Ok(())
}

fn compare(flags: Flags) -> Result<()> {
    let (text, hidden, batch, rate) = match &flags.dictionary {
        Some(path) => {
            (std::fs::read_to_string(path).map_err(|error| Error::io(path, error))?, 256, 128, 4e-3)
        }
        None => (made_up(), 32, 32, 2e-2),
    };
    let (words, names) = parse(&text);
    check::at_least("the number of words", words.len(), 20)?;
    let shuffled = Vec::from_iter(random::permutation(words.len(), 0).iter().map(|&at| &words[at]));
    let (unseen, seen) = shuffled.split_at(words.len() / 20);
    let spellings: Vec<_> = unseen.iter().map(|(letters, _)| letters).collect();
    println!("{} words to learn from, and {} unseen", seen.len(), unseen.len());

    for attention in [None, Some(Alignment::Dot), Some(Alignment::Additive)] {
        let settings = EncoderDecoder::new(26, names.len()).hidden(hidden).attention(attention);
        let (mut model, start) = (settings.build(&mut random::generator(0, 0))?, Instant::now());
        in_pool(|| train(&mut model, seen, flags.epochs, batch, rate))?;
        print!("attention {attention:?}, trained in {:.0?}:", start.elapsed());
        for beam in [1, 4] {
            let said = model.translate(&spellings, Search::beam(beam, 32))?;
            let right =
                said.iter().zip(unseen).filter(|(said, word)| word.1.contains(&said[0].tokens));
            print!(
                "  {:.1}% right with a beam of {beam}",
                100.0 * right.count() as f64 / unseen.len() as f64
            );
        }
        println!();

        if attention == Some(Alignment::Additive) {
            let word = spellings
                .iter()
                .max_by_key(|letters| letters.len().min(11))
                .unwrap_or(&spellings[0]);
            let said = model.translate(&[word], Search::beam(4, 32))?.remove(0).remove(0).tokens;
            let sounds = said.iter().map(|&sound| names[sound]).chain(["end"]);
            let letters = word.iter().map(|&letter| char::from(b'a' + letter as u8));
            let map = Heatmap::attention(model.attention(word, &said)?.matrix(), sounds, letters);
            let path = PathBuf::from("attention.svg");
            std::fs::write(&path, map.to_svg()?).map_err(|error| Error::io(&path, error))?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(compare)
}
