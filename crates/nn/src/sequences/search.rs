//! Greedy decoding and beam search, for any decoder.

use wellfit_core::{Error, Limits, Result, check};

use crate::{Scalar, Tensor};

/// How to pick the tokens of an output, one after another.
///
/// Each step extends every open sequence by every token, and keeps the `beam` likeliest. Those
/// that end there are set aside. With a beam of 1 this is greedy decoding: each arg-max is the next
/// input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Search {
    /// The sequences kept for each input; at least 1.
    pub beam: usize,
    /// The most steps, the end's included; at least 1.
    pub max_len: usize,
    /// Results rank by their log-probability over their steps to this power. The default, 0, finds
    /// the likeliest, which favours short ones.
    pub length_penalty: f64,
}

/// One output of a [`Search`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decoded {
    /// Its tokens, without the start or the end.
    pub tokens: Vec<usize>,
    /// The logarithm of its probability.
    pub log_probability: f64,
    /// False if it was cut off at `max_len`.
    pub ended: bool,
}

/// The listed entries of the first axis. An empty tensor stays empty.
fn take_rows<T: Scalar>(tensor: &mut Tensor<T>, count: usize, rows: &[usize]) -> Result<()> {
    if tensor.is_empty() {
        return Ok(());
    }
    let (mut shape, [_, found, len]) = (tensor.shape(), tensor.shape().around(0)?);
    shape.require(found == count, format_args!("a state whose first axis is {count}"))?;
    shape[0] = rows.len();
    Limits::default().check_matrix::<T>("the state of the search", rows.len(), len)?;
    let mut taken = Tensor::zeros(shape);
    for (to, row) in taken.chunks_mut(len).zip(rows) {
        to.copy_from_slice(&tensor[row * len..][..len]);
    }
    *tensor = taken;
    Ok(())
}

/// Appends the log-probability, row and token of each possible way to extend one row.
fn extend<T: Scalar>(
    scores: &[T],
    base: f64,
    row: usize,
    to: &mut Vec<(f64, usize, usize)>,
) -> Result<()> {
    let scores = || scores.iter().map(|score| score.as_f64());
    let top = scores().fold(f64::NEG_INFINITY, f64::max);
    let total = scores().map(|score| (score - top).exp()).sum::<f64>().ln();
    if !total.is_finite() {
        return Err(Error::data("the decoder's scores are NaN, infinite, or allow no token"));
    }
    let possible = scores().enumerate().filter(|&(_, score)| score > f64::NEG_INFINITY);
    to.extend(possible.map(|(token, score)| (base + (score - top - total), row, token)));
    Ok(())
}

impl Search {
    /// Takes the likeliest token at each of at most `max_len` steps.
    pub fn greedy(max_len: usize) -> Self {
        Self::beam(1, max_len)
    }

    /// Keeps the `beam` likeliest sequences at each of at most `max_len` steps.
    pub fn beam(beam: usize, max_len: usize) -> Self {
        Self { beam, max_len, length_penalty: 0.0 }
    }

    wellfit_core::setters! { length_penalty: f64 }

    fn rank(&self, log_probability: f64, steps: usize) -> f64 {
        log_probability / (steps as f64).powf(self.length_penalty)
    }

    /// Decodes `batch` inputs from the token `start` to the token `end`. It returns up to `beam`
    /// outputs for each, the best first.
    ///
    /// `step` takes the state and each open sequence's last token. It updates the state, and returns
    /// a row of raw scores for each sequence, with −∞ for tokens that it forbids. Every tensor of
    /// the `state` has one entry for each sequence on its first axis, or is empty; the search
    /// repeats and drops those entries as sequences branch and end.
    pub fn run<T: Scalar>(
        &self,
        batch: usize,
        [start, end]: [usize; 2],
        mut state: Vec<Tensor<T>>,
        mut step: impl FnMut(&mut [Tensor<T>], &[usize]) -> Result<Tensor<T>>,
    ) -> Result<Vec<Vec<Decoded>>> {
        check::at_least("beam", self.beam, 1)?;
        check::at_least("max_len", self.max_len, 1)?;
        check::non_negative("length_penalty", self.length_penalty)?;
        Limits::default().check_matrix::<[usize; 16]>("the beams", batch, self.beam)?;
        let mut open: Vec<(usize, Decoded)> =
            (0..batch).map(|input| (input, Decoded::default())).collect();
        let (mut done, mut ways) = (vec![Vec::<(f64, Decoded)>::new(); batch], Vec::new());
        let mut steps = 0;
        while !open.is_empty() {
            steps += 1;
            let last = |(_, own): &(usize, Decoded)| own.tokens.last().copied().unwrap_or(start);
            let scores = step(&mut state, &open.iter().map(last).collect::<Vec<_>>())?;
            let (shape, count) = (scores.shape(), open.len());
            let expected = format_args!("{count} rows of scores that include token {end}");
            shape.require(shape.rows() == count && shape.width() > end, expected)?;

            let (mut next, mut parents, mut rows) =
                (Vec::new(), Vec::new(), scores.rows().enumerate());
            for family in open.chunk_by(|a, b| a.0 == b.0) {
                let (input, done) = (family[0].0, &mut done[family[0].0]);
                ways.clear();
                for ((_, own), (row, scores)) in family.iter().zip(&mut rows) {
                    extend(scores, own.log_probability, row, &mut ways)?;
                }
                let likelier = |a: &(f64, usize, usize), b: &(f64, usize, usize)| {
                    b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2)))
                };
                if ways.len() > self.beam {
                    ways.select_nth_unstable_by(self.beam, likelier);
                    ways.truncate(self.beam);
                }
                ways.sort_unstable_by(likelier);
                for &(log_probability, row, token) in &ways {
                    let (mut tokens, ended) = (open[row].1.tokens.clone(), token == end);
                    tokens.extend((!ended).then_some(token));
                    let own = Decoded { tokens, log_probability, ended };
                    if ended || steps == self.max_len {
                        let rank = self.rank(log_probability, steps);
                        done.insert(done.partition_point(|other| other.0 >= rank), (rank, own));
                        done.truncate(self.beam);
                    // A sequence only grows less likely, so this bounds its rank.
                    } else if done.len() < self.beam
                        || self.rank(log_probability, self.max_len) > done[self.beam - 1].0
                    {
                        next.push((input, own));
                        parents.push(row);
                    }
                }
            }
            if !parents.iter().copied().eq(0..count) {
                state.iter_mut().try_for_each(|tensor| take_rows(tensor, count, &parents))?;
            }
            open = next;
        }
        Ok(done.into_iter().map(|all| all.into_iter().map(|(_, own)| own).collect()).collect())
    }
}
