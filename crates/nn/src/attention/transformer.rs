//! Stacks of encoder and decoder layers.

use wellfit_core::random::Generator;
use wellfit_core::{Error, Limits, Result, check};

use super::multi_head::{MultiHeadAttention, small_dense};
use crate::{
    Activation, Dense, Dropout, LayerNorm, Module, Parameters, Scalar, Tape, Tensor, Var,
    parameters,
};

/// The settings of a transformer's encoder or decoder, over `[batch, steps, width]`.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Module, Positions, Sequential, Tensor, TransformerLayers};
///
/// let rng = &mut generator(0, 0);
/// let encoder = TransformerLayers::new(32, 4).layers(2).encoder(rng)?;
/// let net = Sequential::new().then(Positions::learned(50, 32, rng)).then(encoder);
/// assert_eq!(net.infer(&Tensor::<f32>::zeros([3, 9, 32]))?.shape(), [3, 9, 32]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Vaswani and others (2017).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TransformerLayers {
    /// The values of each step.
    pub width: usize,
    /// The heads of attention, which divide the width.
    pub heads: usize,
    /// 1 by default.
    pub layers: usize,
    /// The hidden units between attentions; four times the width by default.
    pub feed_forward: usize,
    /// Their activation; GELU by default.
    pub activation: Activation,
    /// The dropout of attention weights, hidden units and each branch's output; 0 by default.
    pub dropout: f64,
    /// Another dropout for the attention weights.
    pub attention_dropout: Option<f64>,
    /// Another dropout for the hidden units, of which BERT drops none.
    pub hidden_dropout: Option<f64>,
    /// Whether each branch normalises its input, with one more normalisation at the top. That trains
    /// more steadily. By default the sum after each branch is normalised, as in BERT.
    pub norm_first: bool,
    /// Whether an encoder's steps see no later ones, as in a language model. A decoder's never do.
    pub causal: bool,
    /// The `eps` of layer normalisation; `1e-5` by default.
    pub eps: f64,
}

impl TransformerLayers {
    /// One layer of this width and these heads.
    pub fn new(width: usize, heads: usize) -> Self {
        Self {
            width,
            heads,
            layers: 1,
            feed_forward: width.saturating_mul(4),
            activation: Activation::Gelu,
            dropout: 0.0,
            attention_dropout: None,
            hidden_dropout: None,
            norm_first: false,
            causal: false,
            eps: 1e-5,
        }
    }

    wellfit_core::setters! {
        layers: usize, feed_forward: usize, activation: Activation, dropout: f64, norm_first: bool,
        causal: bool, eps: f64, attention_dropout: Option<f64>, hidden_dropout: Option<f64>,
    }

    /// Layers whose steps attend to each other.
    pub fn encoder<T: Scalar>(self, rng: &mut Generator) -> Result<TransformerStack<T>> {
        self.build(false, rng)
    }

    /// Layers whose steps attend to the earlier ones, and then to an encoder's output.
    pub fn decoder<T: Scalar>(self, rng: &mut Generator) -> Result<TransformerStack<T>> {
        self.causal(true).build(true, rng)
    }

    fn build<T: Scalar>(self, decodes: bool, rng: &mut Generator) -> Result<TransformerStack<T>> {
        let Self { width, heads, layers, feed_forward, dropout, .. } = self;
        check::at_least("layers", layers, 1)?;
        check::at_least("feed_forward", feed_forward, 1)?;
        check::positive("eps", self.eps)?;
        self.activation.check()?;
        let mut rates =
            [Some(dropout), self.attention_dropout, self.hidden_dropout].into_iter().flatten();
        rates.try_for_each(|rate| Dropout(rate).check())?;
        let dropout = self.attention_dropout.unwrap_or(dropout);
        let columns = if decodes { 8.0 } else { 4.0 } * width as f64 + 2.0 * feed_forward as f64;
        let bytes = layers as f64 * width as f64 * columns * size_of::<T>() as f64;
        Limits::default().check("the transformer's weights", bytes)?;
        let norm = || LayerNorm::new(width).eps(self.eps);
        let layer = |_| {
            let mut attention =
                || Result::Ok(MultiHeadAttention::new(width, heads, rng)?.dropout(dropout));
            Ok(Layer {
                self_attn: attention()?.causal(self.causal),
                multihead_attn: decodes.then(attention).transpose()?,
                linear1: small_dense(width, feed_forward, rng).activation(self.activation),
                linear2: small_dense(feed_forward, width, rng),
                norm1: norm(),
                norm2: norm(),
                norm3: decodes.then(norm),
            })
        };
        let layers = (0..layers).map(layer).collect::<Result<_>>()?;
        Ok(TransformerStack { settings: self, layers, norm: self.norm_first.then(norm) })
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Layer<T: Scalar> {
    self_attn: MultiHeadAttention<T>,
    multihead_attn: Option<MultiHeadAttention<T>>,
    linear1: Dense<T>,
    linear2: Dense<T>,
    norm1: LayerNorm<T>,
    norm2: LayerNorm<T>,
    norm3: Option<LayerNorm<T>>,
}

impl<T: Scalar> Parameters<T> for Layer<T> {
    parameters!(T: self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3);
}

/// What a [`TransformerStack`] takes besides its steps. Masks are `[batch, steps]`, with 0 for
/// padding.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// The mask of its own steps, cached ones included.
    pub mask: Option<Var>,
    /// The encoder's output, which a decoder needs and an encoder refuses.
    pub memory: Option<Var>,
    /// The mask of the memory.
    pub memory_mask: Option<Var>,
}

impl<T: Scalar> Layer<T> {
    /// `caches` are those of its two attentions, if it has any.
    fn run(
        &self,
        tape: &mut Tape<T>,
        settings: &TransformerLayers,
        mut x: Var,
        around: Surroundings,
        caches: &mut [Tensor<T>],
    ) -> Result<Var> {
        let dropout = Dropout(settings.dropout);
        let mut norms = [("norm1", &self.norm1), ("norm2", &self.norm2)]
            .into_iter()
            .chain(self.norm3.as_ref().map(|norm| ("norm3", norm)));
        let mut branch =
            |tape: &mut Tape<T>, body: &mut dyn FnMut(&mut Tape<T>, Var) -> Result<Var>| {
                let (name, norm) = norms.next().expect("a normalisation for each branch");
                let input = if settings.norm_first { tape.layer(name, norm, x)? } else { x };
                let change = body(tape, input)?;
                let change = dropout.forward(tape, change)?;
                let sum = tape.add(x, change)?;
                x = if settings.norm_first { sum } else { tape.layer(name, norm, sum)? };
                Ok(x)
            };
        let attentions = [
            ("self_attn", Some(&self.self_attn), None, around.mask),
            ("multihead_attn", self.multihead_attn.as_ref(), around.memory, around.memory_mask),
        ];
        for (at, (name, attention, memory, mask)) in attentions.into_iter().enumerate() {
            let Some(attention) = attention else { continue };
            branch(tape, &mut |tape, x| {
                tape.scope(
                    name,
                    || attention.kind(),
                    |tape| match caches.get_mut(at) {
                        Some(cache) => attention.attend_cached(tape, x, memory, mask, cache),
                        None => attention.attend(tape, x, memory, mask),
                    },
                )
            })?;
        }
        branch(tape, &mut |tape, x| {
            let hidden = tape.layer("linear1", &self.linear1, x)?;
            let hidden = settings.hidden_dropout.map_or(dropout, Dropout).forward(tape, hidden)?;
            tape.layer("linear2", &self.linear2, hidden)
        })
    }
}

/// An encoder or a decoder, as [`TransformerLayers`] builds it. Its parameters have the names of
/// PyTorch's `TransformerEncoder` or `TransformerDecoder`. As a [`Module`], it takes no masks.
#[derive(Clone, Debug, PartialEq)]
pub struct TransformerStack<T: Scalar = f32> {
    settings: TransformerLayers,
    layers: Vec<Layer<T>>,
    norm: Option<LayerNorm<T>>,
}

impl<T: Scalar> TransformerStack<T> {
    /// Its output for all the steps of `x`.
    pub fn run(&self, tape: &mut Tape<T>, x: Var, around: Surroundings) -> Result<Var> {
        self.through(tape, x, around, &mut [])
    }

    /// An empty cache for [`extend`](Self::extend). Each tensor will have the batch as its first
    /// axis, so it can be the state of a [`Search`](crate::Search).
    pub fn cache(&self) -> Vec<Tensor<T>> {
        let per_layer = 1 + usize::from(self.decodes());
        (0..per_layer * self.layers.len()).map(|_| Tensor::default()).collect()
    }

    /// Its output for steps that follow those in the `cache`, whose keys and values it reuses and
    /// adds to. It must be causal. After an error, start a new cache.
    pub fn extend(
        &self,
        tape: &mut Tape<T>,
        x: Var,
        around: Surroundings,
        cache: &mut [Tensor<T>],
    ) -> Result<Var> {
        check::setting(self.settings.causal, "causal", false, "true for cached decoding")?;
        let expected = (1 + usize::from(self.decodes())) * self.layers.len();
        check::same_len("tensors in the cache", expected, cache.len())?;
        self.through(tape, x, around, cache)
    }

    fn decodes(&self) -> bool {
        self.layers[0].multihead_attn.is_some()
    }

    fn through(
        &self,
        tape: &mut Tape<T>,
        mut x: Var,
        around: Surroundings,
        cache: &mut [Tensor<T>],
    ) -> Result<Var> {
        match (self.decodes(), around.memory, around.memory_mask) {
            (true, None, _) => return Err(Error::data("a decoder needs the encoder's memory")),
            (true, ..) | (false, None, None) => {}
            (false, ..) => return Err(Error::data("an encoder takes no memory")),
        }
        let (mark, per_layer) = (tape.mark(), cache.len() / self.layers.len());
        for (at, layer) in self.layers.iter().enumerate() {
            let caches = &mut cache[at * per_layer..][..per_layer];
            let run = |tape: &mut Tape<T>| layer.run(tape, &self.settings, x, around, caches);
            x = tape.scope(format_args!("layers.{at}"), || "Transformer layer".into(), run)?;
            tape.release(mark, &[x]);
        }
        self.norm.as_ref().map_or(Ok(x), |norm| tape.layer("norm", norm, x))
    }
}

impl<T: Scalar> Parameters<T> for TransformerStack<T> {
    parameters!(T: layers, norm);
}

impl<T: Scalar> Module<T> for TransformerStack<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        self.run(tape, x, Surroundings::default())
    }
}
