//! BERT's encoder, from the `config.json` and the weights that transformers writes.

use serde::{Deserialize, Serialize};
use wellfit_core::random::generator;
use wellfit_core::{Error, Limits, Result};
use wellfit_nn::{
    Activation, Dropout, Embedding, Init, LayerNorm, Module, Padded, Parameters, Positions, Shape,
    Surroundings, Tape, Tensor, TransformerLayers, TransformerStack, Var, Weights, parameters,
};

use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Architecture {
    pub(super) words: usize,
    pub(super) positions: usize,
    segments: usize,
    pub(super) width: usize,
    heads: usize,
    layers: usize,
    feed_forward: usize,
    activation: Activation,
    eps: f64,
    dropout: f64,
    attention_dropout: f64,
}

impl Architecture {
    pub(super) fn read(config: &Config) -> Result<Self> {
        let kind = config.optional::<String>("model_type")?;
        config.check(kind.as_deref() == Some("bert"), "model_type", "\"bert\"")?;
        config.expect("position_embedding_type", "absolute")?;
        config.expect("is_decoder", false)?;
        config.expect("add_cross_attention", false)?;
        config.expect("quantization_config", ())?;
        let activation = match config.optional::<String>("hidden_act")?.as_deref() {
            Some("gelu") | None => Activation::Gelu,
            Some("relu") => Activation::Relu,
            _ => return Err(config.refuse("hidden_act", "\"gelu\" or \"relu\"")),
        };
        let (width, heads) = (config.count("hidden_size")?, config.count("num_attention_heads")?);
        config.check(width % heads == 0, "num_attention_heads", "a divisor of `hidden_size`")?;
        Ok(Self {
            words: config.count("vocab_size")?,
            positions: config.count("max_position_embeddings")?,
            segments: config.optional("type_vocab_size")?.unwrap_or(2),
            width,
            heads,
            layers: config.count("num_hidden_layers")?,
            feed_forward: config.count("intermediate_size")?,
            activation,
            eps: config.optional("layer_norm_eps")?.unwrap_or(1e-12),
            dropout: config.optional("hidden_dropout_prob")?.unwrap_or(0.1),
            attention_dropout: config.optional("attention_probs_dropout_prob")?.unwrap_or(0.1),
        })
    }

    /// Gives transformers' tensors the names of a [`Bert`], and leaves out its heads. Shapes are
    /// checked here, so that errors have the names in the file.
    pub(super) fn translate(&self, weights: Weights) -> Result<Weights> {
        let Self { width, feed_forward, .. } = *self;
        let mut theirs = weights.renamed(|name| {
            let name = name.strip_prefix("bert.").unwrap_or(name);
            let ours = name.starts_with("embeddings.") || name.starts_with("encoder.");
            // The first checkpoints named a normalisation's parameters as TensorFlow does.
            ours.then(|| {
                name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
            })
        })?;
        let mut ours = Weights::default();
        // Several parts of one tensor lie one after the other.
        let mut take = |parts: &[String], to: String, shape: &[usize]| {
            let (mut shape, mut values) = (Shape::new(shape)?, Vec::new());
            for name in parts {
                values.extend_from_slice(&theirs.take(name, shape)?);
            }
            shape[0] *= parts.len();
            Tensor::new(shape, &values).map(|tensor| drop(ours.tensors.insert(to, tensor)))
        };
        for (from, to, rows) in [
            ("word", "words", self.words),
            ("position", "positions", self.positions),
            ("token_type", "segments", self.segments),
        ] {
            let from = format!("embeddings.{from}_embeddings.weight");
            take(&[from], format!("{to}.weight"), &[rows, width])?;
        }
        for (end, axes) in [("weight", 2), ("bias", 1)] {
            take(&[format!("embeddings.LayerNorm.{end}")], format!("norm.{end}"), &[width])?;
            for layer in 0..self.layers {
                let from = |part: &str| format!("encoder.layer.{layer}.{part}.{end}");
                let to = |part: &str| format!("stack.layers.{layer}.{part}{end}");
                let parts =
                    ["query", "key", "value"].map(|own| from(&format!("attention.self.{own}")));
                take(&parts, to("self_attn.in_proj_"), &[width; 2][..axes])?;
                for (theirs, ours, shape) in [
                    ("attention.output.dense", "self_attn.out_proj.", &[width; 2][..axes]),
                    ("attention.output.LayerNorm", "norm1.", &[width]),
                    ("intermediate.dense", "linear1.", &[feed_forward, width][..axes]),
                    ("output.dense", "linear2.", &[width, feed_forward][..axes]),
                    ("output.LayerNorm", "norm2.", &[width]),
                ] {
                    take(&[from(theirs)], to(ours), shape)?;
                }
            }
        }
        match theirs.tensors.keys().next() {
            Some(name) => {
                Err(Error::Format(format!("tensor `{name}`: config.json has no place for it")))
            }
            None => Ok(ours),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bert {
    pub(super) architecture: Architecture,
    words: Embedding,
    positions: Positions,
    segments: Embedding,
    norm: LayerNorm,
    stack: TransformerStack,
}

impl Bert {
    pub(super) fn new(architecture: Architecture, weights: &Weights) -> Result<Self> {
        let Architecture { words, positions, segments, width, eps, .. } = architecture;
        let rng = &mut generator(0, 0);
        let stack = TransformerLayers::new(width, architecture.heads)
            .layers(architecture.layers)
            .feed_forward(architecture.feed_forward)
            .activation(architecture.activation)
            .eps(eps)
            .dropout(architecture.dropout)
            .attention_dropout(Some(architecture.attention_dropout))
            .hidden_dropout(Some(0.0))
            .encoder(rng)?;
        let rows = words.saturating_add(positions).saturating_add(segments);
        Limits::default().check_matrix::<f32>("the embeddings", rows, width)?;
        let mut table = |rows| Embedding::with_init(rows, width, Init::Constant(0.0), rng);
        let mut bert = Self {
            architecture,
            words: table(words),
            segments: table(segments),
            positions: Positions::learned(positions, width, rng),
            norm: LayerNorm::new(width).eps(eps),
            stack,
        };
        weights.apply(&mut bert)?;
        Ok(bert)
    }

    /// The vector of every token, `[batch, steps, width]`. Each text is one segment.
    pub(super) fn run(&self, tape: &mut Tape, texts: Padded) -> Result<Var> {
        let (mark, first) = (tape.mark(), tape.pool().zeros([]));
        let first = tape.constant(first);
        let segment = tape.layer("segments", &self.segments, first)?;
        let x = tape.layer("words", &self.words, texts.tokens)?;
        let x = tape.add(x, segment)?;
        let x = tape.layer("positions", &self.positions, x)?;
        let x = tape.layer("norm", &self.norm, x)?;
        let x = Dropout(self.architecture.dropout).forward(tape, x)?;
        tape.release(mark, &[x]);
        let around = Surroundings { mask: Some(texts.mask), ..Surroundings::default() };
        tape.scope("stack", || self.stack.kind(), |tape| self.stack.run(tape, x, around))
    }
}

impl Parameters for Bert {
    parameters!(f32: words, positions, segments, norm, stack);
}
