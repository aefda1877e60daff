//! A network's outputs for a whole data set.

use rayon::prelude::*;
use wellfit_core::{Error, Limits, Result, check};

use super::{Batching, Samples, Source};
use crate::{Mode, Module, Scalar, Tape, Tensor};

impl Samples<'_> {
    /// The outputs of `model` for the first field, in order. Each thread works on `batch_size`
    /// samples at a time, which bounds the memory that the layers need.
    pub fn infer<T: Scalar>(
        &self,
        model: &(impl Module<T> + ?Sized),
        batch_size: usize,
    ) -> Result<Tensor<T>> {
        check::at_least("batch_size", batch_size, 1)?;
        // Threads with batches of their own never wait for each other between layers. The batches
        // are the same at any number of threads.
        let batches = self.len().div_ceil(batch_size);
        let each = batches.div_ceil(rayon::current_num_threads()).max(1).saturating_mul(batch_size);
        let run = |first: usize| {
            let own = self.subset(first..self.len().min(first.saturating_add(each)))?;
            own.infer_batches(model, batch_size, self.len())
        };
        let runs: Vec<_> = (0..self.len()).into_par_iter().step_by(each).map(run).collect();
        let parts: Vec<_> =
            runs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let mut shape =
            parts.first().ok_or_else(|| Error::data("the data has no samples"))?.shape();
        shape[0] = self.len();
        let (mut all, mut done) = (Tensor::zeros(shape), 0);
        for part in parts {
            part.shape().require(part.shape()[1..] == shape[1..], "outputs of one shape")?;
            all[done..][..part.len()].copy_from_slice(&part);
            done += part.len();
        }
        Ok(all)
    }

    /// The output of each batch, unless those of `total` samples would be past the limit.
    fn infer_batches<T: Scalar>(
        &self,
        model: &(impl Module<T> + ?Sized),
        size: usize,
        total: usize,
    ) -> Result<Vec<Tensor<T>>> {
        let (mut tape, mut outputs) = (Tape::new(Mode::Inference), Vec::new());
        let (pool, limits) = (&tape.pool().clone(), Limits::default());
        self.batches(Batching { epoch: 0, size, seed: None, pool, limits }, &mut |fields| {
            tape.reset(Mode::Inference);
            let (count, x) = (fields[0].shape()[0], tape.constant(fields.swap_remove(0)));
            fields.clear();
            let y = model.forward(&mut tape, x).map(|y| tape.value(y))?;
            let [_, found, len] = y.shape().around(0)?;
            y.shape().require(found == count, "an output for each sample")?;
            limits.check_matrix::<T>("the outputs", total, len)?;
            outputs.push(y.clone());
            Ok(())
        })?;
        Ok(outputs)
    }
}
