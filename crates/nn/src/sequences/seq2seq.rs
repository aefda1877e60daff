//! A recurrent encoder and decoder, with attention.

use wellfit_core::random::Generator;
use wellfit_core::{Error, Limits, Result, check};

use super::{Decoded, Padded, Search};
use crate::parallel::in_pool;
use crate::{
    Activation, Attention, Cell, Dense, Dropout, Embedding, Init, Loss, Mode, Module, Param,
    Parameters, Recurrence, Recurrent, Role, Scalar, Tape, Tensor, Var, parameters,
};

/// The sequences decoded together, over all their beams.
const BATCH: usize = 512;

/// How a decoder's state `h` scores each of the encoder's states `e`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// `h · W e`, scaled.
    Dot,
    /// `a · tanh(U h + W e)`.
    Additive,
}

/// The settings of a [`Seq2Seq`].
///
/// A bidirectional encoder reads the source, and its last states start the decoder. At each step
/// the decoder's output attends to all the encoder's outputs, and the two together score the next
/// token (Luong and others, 2015).
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{EncoderDecoder, Learner, Search, Seq2Seq};
/// use wellfit_optim::{Optimizer, Rule};
///
/// let (words, reversed) = ([vec![0, 1], vec![2, 1, 1]], [vec![1, 0], vec![1, 1, 2]]);
/// let mut model: Seq2Seq = EncoderDecoder::new(3, 3).hidden(16).build(&mut generator(0, 0))?;
/// let mut learner = Learner::new(Optimizer::new(Rule::ADAM, 0.02), &model)?;
/// for _ in 0..60 {
///     learner.step(&mut model, |model, tape| model.loss(tape, &words, &reversed))?;
/// }
/// assert_eq!(model.translate(&words, Search::beam(3, 10))?[1][0].tokens, [1, 1, 2]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EncoderDecoder {
    /// The number of different tokens in sources.
    pub source_tokens: usize,
    /// The number in targets. The model adds one of its own to start and end them.
    pub target_tokens: usize,
    /// The cell of both networks; GRU by default.
    pub cell: Cell,
    /// The width of a token's vector; 64 by default.
    pub embedding: usize,
    /// The units of the decoder, which is even; 256 by default. Each direction of the encoder has
    /// half as many.
    pub hidden: usize,
    /// The layers of each network; 1 by default.
    pub layers: usize,
    /// Dot products by default. Without attention the decoder knows only its first state.
    pub attention: Option<Alignment>,
    /// The dropout of tokens' vectors and of the last hidden layer; 0 by default.
    pub dropout: f64,
}

impl EncoderDecoder {
    /// The default settings, for these numbers of different tokens.
    pub fn new(source_tokens: usize, target_tokens: usize) -> Self {
        Self {
            source_tokens,
            target_tokens,
            cell: Cell::Gru,
            embedding: 64,
            hidden: 256,
            layers: 1,
            attention: Some(Alignment::Dot),
            dropout: 0.0,
        }
    }

    wellfit_core::setters! {
        cell: Cell, embedding: usize, hidden: usize, layers: usize, attention: Option<Alignment>,
        dropout: f64,
    }

    /// Checks the settings, and draws the weights.
    pub fn build<T: Scalar>(self, rng: &mut Generator) -> Result<Seq2Seq<T>> {
        let Self {
            source_tokens, target_tokens, cell, embedding, hidden, layers, attention, ..
        } = self;
        check::at_least("source_tokens", source_tokens, 1)?;
        check::at_least("target_tokens", target_tokens, 1)?;
        check::at_least("embedding", embedding, 1)?;
        check::setting(hidden > 0 && hidden % 2 == 0, "hidden", hidden, "even and above 0")?;
        Dropout(self.dropout).check()?;
        let tokens = source_tokens.max(target_tokens);
        Limits::default().check_matrix::<T>(
            "the tokens' vectors",
            tokens,
            embedding.max(hidden),
        )?;
        let recurrence = |units| Recurrence::new(cell, embedding, units).layers(layers);
        let (encoder, decoder) = (recurrence(hidden / 2).bidirectional(true), recurrence(hidden));
        let (encoder, decoder) = (encoder.build(rng)?, decoder.build(rng)?);
        let (state, additive) =
            (layers * cell.parts() * hidden, attention == Some(Alignment::Additive));
        let read = if attention.is_some() { 2 * hidden } else { hidden };
        Ok(Seq2Seq {
            settings: self,
            source: Embedding::new(source_tokens, embedding, rng),
            target: Embedding::new(target_tokens + 1, embedding, rng),
            encoder,
            decoder,
            bridge: Dense::new(state, state, rng).activation(Activation::Tanh),
            keys: attention.map(|_| Dense::new(hidden, hidden, rng).without_bias()),
            queries: additive.then(|| Dense::new(hidden, hidden, rng)),
            vector: additive
                .then(|| Param::new(Init::Xavier.tensor([hidden], [hidden, 1], rng), Role::Weight)),
            combine: Dense::new(read, hidden, rng).activation(Activation::Tanh),
            output: Dense::new(hidden, target_tokens + 1, rng),
        })
    }
}

/// A model from sequences of tokens to others, as [`EncoderDecoder`] builds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Seq2Seq<T: Scalar = f32> {
    settings: EncoderDecoder,
    source: Embedding<T>,
    target: Embedding<T>,
    encoder: Recurrent<T>,
    decoder: Recurrent<T>,
    bridge: Dense<T>,
    keys: Option<Dense<T>>,
    queries: Option<Dense<T>>,
    vector: Option<Param<T>>,
    combine: Dense<T>,
    output: Dense<T>,
}

impl<T: Scalar> Parameters<T> for Seq2Seq<T> {
    parameters!(T: source, target, encoder, decoder, bridge, keys, queries, vector, combine, output);
}

/// The keys, the values and the mask, if the model attends.
type Memory = Option<[Var; 3]>;

impl<T: Scalar> Seq2Seq<T> {
    fn embed(
        &self,
        tape: &mut Tape<T>,
        name: &str,
        table: &Embedding<T>,
        tokens: Var,
    ) -> Result<Var> {
        let vectors = tape.layer(name, table, tokens)?;
        Dropout(self.settings.dropout).forward(tape, vectors)
    }

    /// The decoder's first state, and its memory.
    fn encode(&self, tape: &mut Tape<T>, sources: &[impl AsRef<[usize]>]) -> Result<(Var, Memory)> {
        let Padded { tokens, lengths, mask } = Padded::new(tape, sources);
        let x = self.embed(tape, "source", &self.source, tokens)?;
        let (values, last) = self.encoder.run(tape, x, Some(lengths), None)?;
        let (batch, [rows, hidden]) = (sources.len(), self.decoder.state_shape());
        let last = tape.reshape(last, [batch, rows * hidden])?;
        let first = tape.layer("bridge", &self.bridge, last)?;
        let keys = self.keys.as_ref().map(|keys| tape.layer("keys", keys, values)).transpose()?;
        Ok((tape.reshape(first, [batch, rows, hidden])?, keys.map(|keys| [keys, values, mask])))
    }

    /// The scores after each of the `tokens`, and the next state. `weights` gets the attention's.
    fn decode(
        &self,
        tape: &mut Tape<T>,
        tokens: Var,
        (state, memory): (Var, Memory),
        weights: Option<&mut Tensor<T>>,
    ) -> Result<(Var, Var)> {
        let x = self.embed(tape, "target", &self.target, tokens)?;
        let (mut read, state) = self.decoder.run(tape, x, None, Some(state))?;
        if let Some([keys, values, mask]) = memory {
            let queries =
                self.queries.as_ref().map_or(Ok(read), |own| tape.layer("queries", own, read))?;
            let additive = self.vector.as_ref().map(|vector| tape.param(vector));
            let attention = Attention { mask: Some(mask), additive, ..Attention::new() };
            let context;
            match weights {
                Some(weights) => {
                    (context, *weights) = attention.run_with_weights(tape, queries, keys, values)?
                }
                None => context = attention.run(tape, queries, keys, values)?,
            }
            read = tape.concat(&[read, context], 2)?;
        }
        let hidden = tape.layer("combine", &self.combine, read)?;
        let hidden = Dropout(self.settings.dropout).forward(tape, hidden)?;
        Ok((tape.layer("output", &self.output, hidden)?, state))
    }

    /// What the decoder reads, and what it should then say, with NaN past the end.
    fn teach(&self, tape: &mut Tape<T>, targets: &[impl AsRef<[usize]>]) -> Result<[Var; 2]> {
        let steps = 1 + targets.iter().map(|tokens| tokens.as_ref().len()).fold(0, usize::max);
        let [mut read, mut said] = [(); 2].map(|()| tape.pool().tensor([targets.len(), steps]));
        let boundary = self.settings.target_tokens;
        read.fill(T::of(boundary as f64));
        said.fill(T::of(f64::NAN));
        for (row, tokens) in targets.iter().map(AsRef::as_ref).enumerate() {
            for (at, &token) in (row * steps..).zip(tokens) {
                if token >= boundary {
                    let problem = format_args!("token {token} is not below {boundary}");
                    return Err(Error::value(row, "the targets", problem));
                }
                (read[at + 1], said[at]) = (T::of(token as f64), T::of(token as f64));
            }
            said[row * steps + tokens.len()] = T::of(boundary as f64);
        }
        Ok([read, said].map(|tensor| tape.constant(tensor)))
    }

    /// The mean cross-entropy of the targets' tokens and ends, by teacher forcing: each step reads
    /// the true token before it. Batches of like lengths waste the least on padding.
    pub fn loss(
        &self,
        tape: &mut Tape<T>,
        sources: &[impl AsRef<[usize]>],
        targets: &[impl AsRef<[usize]>],
    ) -> Result<Var> {
        check::same_len("targets", sources.len(), targets.len())?;
        let (encoded, [read, said]) = (self.encode(tape, sources)?, self.teach(tape, targets)?);
        let (scores, _) = self.decode(tape, read, encoded, None)?;
        tape.loss(Loss::CROSS_ENTROPY, scores, said)
    }

    /// The outputs that the search finds for each source, the best first.
    pub fn translate(
        &self,
        sources: &[impl AsRef<[usize]> + Sync],
        search: Search,
    ) -> Result<Vec<Vec<Decoded>>> {
        in_pool(|| {
            let (tape, mut outputs) = (&mut Tape::new(Mode::Inference), Vec::new());
            for sources in sources.chunks((BATCH / search.beam.max(1)).max(1)) {
                tape.reset(Mode::Inference);
                let (first, memory) = self.encode(tape, sources)?;
                let state = [first].into_iter().chain(memory.into_iter().flatten());
                let state = state.map(|var| tape.value(var).clone()).collect();
                let step = |state: &mut [Tensor<T>], tokens: &[usize]| {
                    tape.reset(Mode::Inference);
                    let tokens = Tensor::from_fn([tokens.len(), 1], |at| T::of(tokens[at] as f64));
                    let (tokens, own) = (tape.constant(tokens), tape.input(&state[0]));
                    let memory = memory.map(|_| [1, 2, 3].map(|at| tape.input(&state[at])));
                    let (scores, next) = self.decode(tape, tokens, (own, memory), None)?;
                    state[0].copy_from_slice(tape.value(next));
                    Ok(tape.pool().copy(tape.value(scores)))
                };
                outputs.extend(search.run(
                    sources.len(),
                    [self.settings.target_tokens; 2],
                    state,
                    step,
                )?);
            }
            Ok(outputs)
        })
    }

    /// Where the decoder looks as it says `target`: a row for each of its tokens and one for the
    /// end, with a weight for each token of the source.
    pub fn attention(&self, source: &[usize], target: &[usize]) -> Result<Tensor<T>> {
        check::setting(self.keys.is_some(), "attention", "None", "set, for there to be weights")?;
        check::at_least("the length of the source", source.len(), 1)?;
        let (tape, mut weights) = (&mut Tape::new(Mode::Inference), Tensor::default());
        let (encoded, [read, _]) = (self.encode(tape, &[source])?, self.teach(tape, &[target])?);
        self.decode(tape, read, encoded, Some(&mut weights))?;
        weights.reshaped([target.len() + 1, source.len()])
    }
}
