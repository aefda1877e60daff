//! Where batches come from: memory, or a stream of parts.

use std::sync::Arc;

use rand::seq::SliceRandom;
use wellfit_core::random::{derive_seed, generator};
use wellfit_core::{Error, Limits, Result, check};

use super::Field;
use crate::{Pool, Scalar, Tensor};

/// How one pass over a [`Source`] is to be cut.
#[derive(Clone, Copy, Debug)]
pub struct Batching<'a, T: Scalar = f32> {
    /// The epoch, from 0.
    pub epoch: usize,
    /// The most samples of a batch.
    pub size: usize,
    /// The seed of this pass's shuffle, or `None` to keep the order.
    pub seed: Option<u64>,
    /// Where the batches' memory should come from.
    pub pool: &'a Pool<T>,
    /// The largest batch allowed.
    pub limits: Limits,
}

/// Training or validation data. Implement it to pad, augment or generate batches.
///
/// A checkpoint resumes to the same bits if the batches depend on nothing but the [`Batching`].
pub trait Source<T: Scalar = f32>: Sync {
    /// Hands `take` each batch of one pass: a tensor for each field, with samples on its first
    /// axis. `take` empties the list, which can then be filled again.
    fn batches(
        &self,
        plan: Batching<'_, T>,
        take: &mut dyn FnMut(&mut Vec<Tensor<T>>) -> Result<()>,
    ) -> Result<()>;

    /// A checksum of the data, if it can give one. A checkpoint refuses data with another.
    fn fingerprint(&self) -> Option<u64> {
        None
    }
}

/// A data set in memory: usually inputs, targets and perhaps weights.
#[derive(Clone, Debug)]
pub struct Samples<'a> {
    fields: Arc<[Field<'a>]>,
    rows: Vec<usize>,
}

impl<'a> Samples<'a> {
    /// Fields that each have an entry for every sample.
    pub fn new(fields: impl IntoIterator<Item = Field<'a>>) -> Result<Self> {
        let fields: Arc<[_]> = fields.into_iter().collect();
        let count = fields.first().ok_or_else(|| Error::data("the data has no fields"))?.count()?;
        fields.iter().try_for_each(|field| {
            check::same_len("samples in every field", count, field.count()?)
        })?;
        Ok(Self { fields, rows: (0..count).collect() })
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// These of its samples, without a copy of their values.
    pub fn subset(&self, samples: impl IntoIterator<Item = usize>) -> Result<Self> {
        let absent = |at| Error::Data(format!("sample {at} is not among {} samples", self.len()));
        let rows =
            samples.into_iter().map(|at| self.rows.get(at).copied().ok_or_else(|| absent(at)));
        Ok(Self { fields: Arc::clone(&self.fields), rows: rows.collect::<Result<_>>()? })
    }
}

impl<T: Scalar> Source<T> for Samples<'_> {
    fn batches(
        &self,
        plan: Batching<'_, T>,
        take: &mut dyn FnMut(&mut Vec<Tensor<T>>) -> Result<()>,
    ) -> Result<()> {
        check::at_least("batch_size", plan.size, 1)?;
        let width = self.fields.iter().map(Field::size).sum();
        plan.limits.check_matrix::<T>("a batch", plan.size.min(self.len()), width)?;
        let (mut rows, mut batch) = (self.rows.clone(), Vec::new());
        if let Some(seed) = plan.seed {
            rows.shuffle(&mut generator(seed, 0));
        }
        rows.chunks(plan.size).try_for_each(|rows| {
            batch.clear();
            for field in &*self.fields {
                batch.push(field.batch(rows, plan.pool)?);
            }
            take(&mut batch)
        })
    }

    fn fingerprint(&self) -> Option<u64> {
        let (pool, mut hash) = (Pool::<T>::new(), self.len() as u64);
        for rows in self.rows.chunks(256) {
            for field in &*self.fields {
                let bits = |value: &T| value.as_f64().to_bits();
                let mix = |hash: u64, bits: u64| {
                    (hash ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
                };
                hash = field.batch(rows, &pool).ok()?.iter().map(bits).fold(hash, mix);
            }
        }
        Some(hash)
    }
}

/// Data that arrives in parts, of which one is in memory at a time.
///
/// The function opens the stream, and is given the epoch. Each part is shuffled and cut into
/// batches by itself, so make the parts many batches long.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Dense, Field, Loss, Samples, Stream, Trainer};
///
/// let read = |part: u8| Samples::new([Field::new(vec![part; 64], [1]), Field::new(vec![2 * part; 64], [1])]);
/// let stream = Stream(|_epoch| (0..3).map(read));
/// let mut line: Dense = Dense::new(1, 1, &mut generator(0, 0));
/// let training = Trainer::new().learning_rate(0.05).epochs(99).on(&stream).fit(&mut line, Loss::Squared)?;
/// assert!(training.last().train_loss < 0.01);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Stream<F>(pub F);

impl<'a, T, F, I> Source<T> for Stream<F>
where
    T: Scalar,
    F: Fn(usize) -> I + Sync,
    I: IntoIterator<Item = Result<Samples<'a>>>,
{
    fn batches(
        &self,
        plan: Batching<'_, T>,
        take: &mut dyn FnMut(&mut Vec<Tensor<T>>) -> Result<()>,
    ) -> Result<()> {
        (0..).zip(self.0(plan.epoch)).try_for_each(|(at, part)| {
            part?.batches(
                Batching { seed: plan.seed.map(|seed| derive_seed(seed, at)), ..plan },
                take,
            )
        })
    }
}
