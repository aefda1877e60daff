//! Attention between learned projections.

use std::ops::Range;

use wellfit_core::random::Generator;
use wellfit_core::{Limits, Result, check};

use super::operation::{Attention, Sources};
use crate::{
    Activation, Dense, Init, Module, Param, Parameters, Role, Scalar, Tape, Tensor, Var, parameters,
};

/// Projects steps to queries, keys and values, attends with several heads, and projects the result.
/// Its parameters are those of PyTorch's `MultiheadAttention`. As a [`Module`], it is self-attention
/// without padding.
#[derive(Clone, Debug, PartialEq)]
pub struct MultiHeadAttention<T: Scalar = f32> {
    /// The projections of queries, keys and values, side by side. Files hold its transpose.
    pub in_proj_weight: Param<T>,
    /// Their biases.
    pub in_proj_bias: Param<T>,
    /// The projection of the result.
    pub out_proj: Dense<T>,
    /// The number of heads, which divides the width.
    pub heads: usize,
    /// Whether a step sees no later one; false by default.
    pub causal: bool,
    /// The dropout of the attention weights; 0 by default.
    pub dropout: f64,
}

/// Weights within `1/√inputs` of 0, which start each residual branch small.
pub(super) fn small_dense<T: Scalar>(
    inputs: usize,
    outputs: usize,
    rng: &mut Generator,
) -> Dense<T> {
    Dense::with_init(inputs, outputs, Init::Uniform((inputs as f64).sqrt().recip()), rng)
}

impl<T: Scalar> MultiHeadAttention<T> {
    /// A layer for steps of this width.
    pub fn new(width: usize, heads: usize, rng: &mut Generator) -> Result<Self> {
        check::at_least("width", width, 1)?;
        let allowed = format_args!("a divisor of the width, {width}");
        check::setting(width.is_multiple_of(heads), "heads", heads, allowed)?;
        Limits::default().check_matrix::<[T; 4]>("the projections", width, width)?;
        let shape = [width, 3 * width];
        let weight = Param::new(Init::Xavier.tensor(shape, shape, rng), Role::Weight);
        Ok(Self {
            in_proj_weight: weight.saved_as(&[1, 0]),
            in_proj_bias: Param::new(Tensor::zeros([3 * width]), Role::Bias),
            out_proj: small_dense(width, width, rng),
            heads,
            causal: false,
            dropout: 0.0,
        })
    }

    wellfit_core::setters! { causal: bool, dropout: f64 }

    /// Lets the steps of `x` attend to those of `memory`, or without one, to each other. The `mask`
    /// is `[batch, keys]`, with 0 for the keys to ignore.
    pub fn attend(
        &self,
        tape: &mut Tape<T>,
        x: Var,
        memory: Option<Var>,
        mask: Option<Var>,
    ) -> Result<Var> {
        let sources = self.sources(tape, x, memory)?;
        Ok(self.finish(tape, sources, mask, false)?.0)
    }

    /// As [`attend`](Self::attend), with the weights: `[batch, heads, queries, keys]`.
    pub fn attend_with_weights(
        &self,
        tape: &mut Tape<T>,
        x: Var,
        memory: Option<Var>,
        mask: Option<Var>,
    ) -> Result<(Var, Tensor<T>)> {
        let sources = self.sources(tape, x, memory)?;
        self.finish(tape, sources, mask, true)
    }

    /// As [`attend`](Self::attend), where `cache` is empty or holds the keys and values so far.
    pub(super) fn attend_cached(
        &self,
        tape: &mut Tape<T>,
        x: Var,
        memory: Option<Var>,
        mask: Option<Var>,
        cache: &mut Tensor<T>,
    ) -> Result<Var> {
        let known = (!cache.is_empty()).then(|| tape.input(cache));
        let [queries, pairs] = match memory {
            Some(memory) => {
                let pairs = known.map_or_else(|| self.project(tape, memory, 1..3), Ok)?;
                [self.project(tape, x, 0..1)?, pairs]
            }
            None => {
                let (all, width) = (self.project(tape, x, 0..3)?, self.out_proj.n_inputs());
                let new = tape.slice(all, 2, width..3 * width)?;
                let pairs = known.map_or(Ok(new), |known| tape.concat(&[known, new], 1))?;
                [tape.slice(all, 2, 0..width)?, pairs]
            }
        };
        if Some(pairs) != known {
            *cache = tape.pool().copy(tape.value(pairs));
        }
        Ok(self.finish(tape, Sources::Paired([queries, pairs]), mask, false)?.0)
    }

    /// Some of the queries (0), keys (1) and values (2) of `x`.
    fn project(&self, tape: &mut Tape<T>, x: Var, parts: Range<usize>) -> Result<Var> {
        let (mut weight, mut bias) =
            (tape.param(&self.in_proj_weight), tape.param(&self.in_proj_bias));
        if parts.len() < 3 {
            let width = self.out_proj.n_inputs();
            let columns = parts.start * width..parts.end * width;
            (weight, bias) =
                (tape.slice(weight, 1, columns.clone())?, tape.slice(bias, 0, columns)?);
        }
        tape.dense(x, weight, Some(bias), Activation::Identity)
    }

    fn sources(&self, tape: &mut Tape<T>, x: Var, memory: Option<Var>) -> Result<Sources> {
        Ok(match memory {
            None => Sources::Together(self.project(tape, x, 0..3)?),
            Some(memory) => {
                Sources::Paired([self.project(tape, x, 0..1)?, self.project(tape, memory, 1..3)?])
            }
        })
    }

    fn finish(
        &self,
        tape: &mut Tape<T>,
        sources: Sources,
        mask: Option<Var>,
        show: bool,
    ) -> Result<(Var, Tensor<T>)> {
        let Self { heads, causal, dropout, .. } = *self;
        let attention = Attention { heads, mask, causal, dropout, additive: None };
        let (mixed, weights) = attention.apply(tape, sources, show)?;
        Ok((self.out_proj.forward(tape, mixed)?, weights))
    }
}

impl<T: Scalar> Parameters<T> for MultiHeadAttention<T> {
    parameters!(T: in_proj_weight, in_proj_bias, out_proj);
}

impl<T: Scalar> Module<T> for MultiHeadAttention<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        self.attend(tape, x, None, None)
    }
}
