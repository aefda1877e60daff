//! Features of texts, from BERT.

mod bert;
mod pooling;
mod recipe;
mod tokenizer;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::Path as FilePath;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wellfit_core::{Context, Error, Frame, Limits, Result, check};
use wellfit_nn::{Field, Module, Padded, Param, Parameters, Path, Tape, Var, Weights};
use wellfit_preprocessing::Documents;

use crate::batches::Tapes;
use crate::files::{Files, Folder};
use crate::step::feature_step;
use bert::{Architecture, Bert};
use pooling::UnitLength;
use recipe::Recipe;
use tokenizer::Tokenizer;

/// What follows a text's tokens in a tensor. A text can hold the tokenizer's own padding token.
const PADDING: f32 = -1.0;

/// The tokens of one thread's batch, unless a single text is longer.
const BATCH_TOKENS: usize = 256;

/// The padding that costs about as much as one more batch's pass over the weights.
const BATCH_PADDING: usize = 8;

/// BERT with its tokenizer, which turns each text into a row of features.
///
/// A sentence-transformers model pools and normalises as its files say. A plain BERT gives the mean
/// of its tokens' vectors, and its heads are left out.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `max_tokens` | The model's own limit | From 3 to the positions that the model has |
///
/// As a step of a pipeline it takes a list of texts or a table of one text column, and weights have
/// no effect, since it learns nothing. As a [`Module`] it takes what [`field`](Self::field) gives.
/// Its parameters are `words`, `positions`, `segments`, `norm`, and `stack.layers.0` and so on.
/// Time follows the number of tokens, since texts are batched by their length.
///
/// ```no_run
/// use wellfit_core::Transformer;
/// use wellfit_pretrained::TextEncoder;
///
/// let encoder = TextEncoder::load("all-MiniLM-L6-v2")?;
/// let vectors = encoder.transform(&["A cat naps", "The kitten sleeps", "Shares fell"])?.to_matrix();
/// let likeness = &vectors * vectors.transpose();
/// assert!(likeness[(0, 1)] > likeness[(0, 2)]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Devlin and others (2019), and Reimers and Gurevych (2019).
#[derive(Clone, Debug, PartialEq)]
pub struct TextEncoder {
    /// The most tokens of a text, with the marks of its start and end. The rest is cut off.
    pub max_tokens: usize,
    tokenizer: Tokenizer,
    bert: Bert,
    recipe: Recipe,
    tapes: Tapes,
}

/// All of an encoder but its weights.
#[derive(Serialize, Deserialize)]
struct Stored {
    architecture: Architecture,
    recipe: Recipe,
    tokenizer: Arc<str>,
    max_tokens: usize,
}

impl TextEncoder {
    /// Reads `config.json`, `model.safetensors` and `tokenizer.json` from a folder, with
    /// sentence-transformers' `modules.json` and the files that it names if they are there.
    ///
    /// A setting that it cannot represent is an error that names it, and so is a tensor that is
    /// missing, misshapen, not finite or left over.
    pub fn load(folder: impl AsRef<FilePath>) -> Result<Self> {
        Self::read(&Folder::open(folder.as_ref())?)
    }

    /// As [`load`](Self::load), for `OWNER/MODEL` or `OWNER/MODEL@REVISION` on the Hugging Face
    /// hub. It downloads the files that the hub's cache on this machine lacks.
    #[cfg(feature = "hub")]
    pub fn from_hub(name: &str) -> Result<Self> {
        Self::read(&crate::hub::Hub::open(name)?)
    }

    fn read(files: &dyn Files) -> Result<Self> {
        let architecture = Architecture::read(&files.config("config.json")?)?;
        let ((recipe, most), (tokenizer, own)) = (Recipe::read(files)?, Tokenizer::read(files)?);
        let max_tokens = most.or(own).unwrap_or(usize::MAX).min(architecture.positions);
        let weights = architecture.translate(files.weights()?)?;
        Self::restore(Stored { architecture, recipe, tokenizer, max_tokens }, &weights)
    }

    fn restore(stored: Stored, weights: &Weights) -> Result<Self> {
        let Stored { architecture, recipe, tokenizer, max_tokens } = stored;
        let tokenizer = Tokenizer::new(tokenizer, architecture.words)?;
        let bert = Bert::new(architecture, weights)?;
        Ok(Self { max_tokens, tokenizer, bert, recipe, tapes: Tapes::default() })
    }

    wellfit_core::setters! { max_tokens: usize }

    /// The number of features of a text.
    pub fn width(&self) -> usize {
        self.bert.architecture.width
    }

    /// The numbers of each text's tokens.
    pub fn tokens<X: Documents + ?Sized>(&self, texts: &X) -> Result<Vec<Vec<usize>>> {
        self.tokenize(&texts.documents()?)
    }

    /// The texts as the input of a network to train: their tokens, padded with −1. Each batch
    /// drops the padding beyond its own longest text.
    pub fn field<X: Documents + ?Sized>(&self, texts: &X) -> Result<Field<'static>> {
        let tokens = self.tokens(texts)?;
        let steps = tokens.iter().map(Vec::len).fold(1, usize::max);
        Limits::default().check_matrix::<f32>("the tokens", tokens.len(), steps)?;
        let mut values = vec![PADDING; tokens.len() * steps];
        for (row, tokens) in values.chunks_exact_mut(steps).zip(tokens) {
            row.iter_mut().zip(tokens).for_each(|(cell, token)| *cell = token as f32);
        }
        Ok(Field::new(values, [steps]))
    }

    fn tokenize(&self, texts: &[&str]) -> Result<Vec<Vec<usize>>> {
        let (most, positions) = (self.max_tokens, self.bert.architecture.positions);
        let allowed = format_args!("from 3 to {positions}");
        check::setting((3..=positions).contains(&most), "max_tokens", most, allowed)?;
        let one = |(row, &text): (usize, &&str)| {
            let text: Cow<'_, str> =
                if self.recipe.lowercase { text.to_lowercase().into() } else { text.into() };
            self.tokenizer
                .tokens(&text, most)
                .map_err(|error| Error::value(row, "the texts", error))
        };
        texts.par_iter().enumerate().map(one).collect()
    }

    fn run(&self, tape: &mut Tape, texts: &[impl AsRef<[usize]>]) -> Result<Var> {
        let texts = Padded::new(tape, texts);
        let vectors = self.bert.run(tape, texts)?;
        let pooled = self.recipe.pooling.run(tape, vectors, texts.lengths)?;
        if self.recipe.unit_length { tape.apply(UnitLength, &[pooled]) } else { Ok(pooled) }
    }

    fn encode<X: Documents + ?Sized>(&self, texts: &X, context: Context<'_>) -> Result<Frame<f32>> {
        self.encode_tokens(&self.tokens(texts)?, context)
    }

    fn encode_tokens(&self, texts: &[Vec<usize>], context: Context<'_>) -> Result<Frame<f32>> {
        let mut order = Vec::from_iter(0..texts.len());
        order.sort_by_key(|&row| Reverse(texts[row].len()));
        let (mut rest, mut batches) = (&order[..], Vec::new());
        while let Some(&longest) = rest.first() {
            let (steps, mut padding) = (texts[longest].len().max(1), 0);
            let alike = rest.iter().take(BATCH_TOKENS / steps).take_while(|&&row| {
                padding += steps - texts[row].len();
                padding <= BATCH_PADDING
            });
            batches.extend(rest.split_off(..alike.count().max(1)));
        }
        self.tapes.run(&batches, self.width(), context, &|tape, rows| {
            self.run(tape, &Vec::from_iter(rows.iter().map(|&row| &texts[row])))
        })
    }

    fn stored(&self) -> Stored {
        let Self { max_tokens, recipe, .. } = *self;
        let tokenizer = Arc::clone(&self.tokenizer.json);
        Stored { architecture: self.bert.architecture, recipe, tokenizer, max_tokens }
    }
}

feature_step!(TextEncoder, Documents, "text-encoder");

impl Parameters for TextEncoder {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param)) {
        self.bert.visit(path, visit);
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param)) {
        self.bert.visit_mut(path, visit);
    }
}

impl Module for TextEncoder {
    fn forward(&self, tape: &mut Tape, x: Var) -> Result<Var> {
        let (x, words) = (tape.value(x), self.bert.architecture.words);
        x.shape().require(x.shape().len() == 2 && x.shape()[1] > 0, "[batch, steps]")?;
        let text = |(row, numbers): (usize, &[f32])| {
            let len = numbers.iter().rposition(|&number| number != PADDING).map_or(0, |at| at + 1);
            let token = |&number: &f32| match number as usize {
                token if token < words && token as f32 == number => Ok(token),
                _ => Err(Error::value(
                    row,
                    "the tokens",
                    format_args!("{number} is not a whole number below {words}"),
                )),
            };
            numbers[..len].iter().map(token).collect()
        };
        let texts: Vec<Vec<usize>> = x.rows().enumerate().map(text).collect::<Result<_>>()?;
        self.run(tape, &texts)
    }
}
