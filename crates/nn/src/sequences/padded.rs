//! Sequences of unequal lengths as one batch.

use crate::{Scalar, Tape, Var};

/// Sequences of tokens on a tape, padded to the longest, and to at least one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padded {
    /// `[batch, steps]`, padded with token 0.
    pub tokens: Var,
    /// `[batch]`, for recurrent layers.
    pub lengths: Var,
    /// `[batch, steps]`, with 1 for a token and 0 for padding, for attention.
    pub mask: Var,
}

impl Padded {
    /// Puts the sequences on the tape.
    pub fn new<T: Scalar>(tape: &mut Tape<T>, sequences: &[impl AsRef<[usize]>]) -> Self {
        let steps = sequences.iter().map(|tokens| tokens.as_ref().len()).fold(1, usize::max);
        let batch = sequences.len();
        let mut filled = |steps: Option<usize>, value: &dyn Fn(&[usize], usize) -> usize| {
            let mut tensor = match steps {
                Some(steps) => tape.pool().tensor([batch, steps]),
                None => tape.pool().tensor([batch]),
            };
            for (row, tokens) in tensor.chunks_mut(steps.unwrap_or(1)).zip(sequences) {
                for (step, cell) in row.iter_mut().enumerate() {
                    *cell = T::of(value(tokens.as_ref(), step) as f64);
                }
            }
            tape.constant(tensor)
        };
        Self {
            tokens: filled(Some(steps), &|tokens, step| tokens.get(step).copied().unwrap_or(0)),
            lengths: filled(None, &|tokens, _| tokens.len()),
            mask: filled(Some(steps), &|tokens, step| usize::from(step < tokens.len())),
        }
    }
}
