//! Trains an image branch and a word branch together, so that a picture and a caption that fits it
//! get nearby vectors. Captions can then name pictures, and pictures can be found from captions.
//!
//! `cargo run --release --example images_and_words -- FOLDER` takes Fashion-MNIST, as the `vgg`
//! example does. Without a folder it takes a few stripes. Captions are made from the classes' names.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wellfit::nn::*;
use wellfit::{Result, random};
use wellfit_examples::pictures::Pictures;

const CLOTHES: &str =
    "t-shirt,pair of trousers,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot";
const STRIPES: &str = "hairline row,hairline column,thin row,thin column,plain row,plain column,\
                       wide row,wide column,very wide row,very wide column";
const OPENINGS: [&str; 3] = ["a", "a picture of a", "here is one"];
const SHARED: usize = 32;

#[derive(Parser)]
struct Flags {
    /// The folder of Fashion-MNIST's files
    folder: Option<PathBuf>,
    /// The passes over the data
    #[arg(long, default_value_t = 4)]
    epochs: usize,
}

struct Branches {
    image: Sequential,
    words: Embedding,
    reader: Recurrent,
}

impl Parameters for Branches {
    wellfit::nn::parameters!(f32: image, words, reader);
}

impl Branches {
    /// How well each of the captions fits each picture.
    fn fits(&self, tape: &mut Tape, pictures: Var, captions: &[Vec<usize>]) -> Result<Var> {
        let Padded { tokens, lengths, .. } = Padded::new(tape, captions);
        let words = tape.layer("words", &self.words, tokens)?;
        let (meanings, _) = self.reader.last(tape, words, Some(lengths), None)?;
        let seen = tape.layer("image", &self.image, pictures)?;
        tape.matmul_transposed(seen, meanings)
    }
}

fn train(flags: Flags) -> Result<()> {
    let [train, test] = Pictures::load(flags.folder.as_deref())?;
    let names: Vec<&str> =
        if flags.folder.is_some() { CLOTHES } else { STRIPES }.split(',').collect();
    let mut known: Vec<&str> =
        OPENINGS.iter().chain(&names).flat_map(|text| text.split(' ')).collect();
    known.sort_unstable();
    known.dedup();
    let captions = |opening: &str| -> Vec<Vec<usize>> {
        let tokens = |name: &&str| {
            let words = opening.split(' ').chain(name.split(' '));
            words.filter_map(|word| known.binary_search(&word).ok()).collect()
        };
        names.iter().map(tokens).collect()
    };

    let rng = &mut random::generator(0, 0);
    let image = Vgg::new(1).stage([16]).stage([32]).build(rng)?.then(Flatten);
    let mut net = Branches {
        image: image.then(Dense::new(32 * (train.side / 4).pow(2), SHARED, rng)),
        words: Embedding::new(known.len(), 16, rng),
        reader: Recurrence::new(Cell::Gru, 16, SHARED).build(rng)?,
    };
    // Each picture must pick its own caption from a set, so one loss trains both branches.
    let (data, sets) = (Samples::new([train.images(), train.labels()])?, OPENINGS.map(captions));
    Trainer::new().epochs(flags.epochs).learning_rate(2e-3).on(&data).fit_with(
        &mut net,
        |net, tape, fields| {
            let set = &sets[tape.value(fields[1]).iter().sum::<f32>() as usize % sets.len()];
            let fits = net.fits(tape, fields[0], set)?;
            tape.loss(Loss::CROSS_ENTROPY, fits, fields[1])
        },
    )?;

    let (tape, count) = (&mut Tape::new(Mode::Inference), test.classes.len().min(2000));
    let shape = [count, test.side, test.side, 1];
    let pictures = tape.constant(Tensor::from_fn(shape, |at| f32::from(test.pixels[at]) / 255.0));
    let fits = net.fits(tape, pictures, &captions("here is a picture of one"))?;
    let fits = Softmax.forward(tape, fits)?;
    let (fits, classes) =
        (tape.value(fits), Vec::from_iter(test.classes.iter().map(|&c| usize::from(c))));
    let named = wellfit::metrics::accuracy(&classes[..count], &fits.arg_max(), None)?;
    println!("captions of a new form name {:.1}% of unseen pictures", 100.0 * named);
    for (name, best) in names.iter().zip(fits.permuted(&[1, 0])?.arg_max()) {
        println!(
            "{name:>18} finds picture {best}, labelled {}",
            names.get(classes[best]).unwrap_or(&"?")
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    wellfit_examples::run(train)
}
