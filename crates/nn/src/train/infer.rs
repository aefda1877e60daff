//! A network's outputs for a whole data set.

use wellfit_core::{Error, Limits, Result};

use super::{Batching, Samples, Source};
use crate::parallel::in_pool;
use crate::{Mode, Module, Scalar, Tape, Tensor};

impl Samples<'_> {
    /// The outputs of `model` for the first field, in order. It works on `batch_size` samples at a
    /// time, which bounds the memory that the layers need.
    pub fn infer<T: Scalar>(
        &self,
        model: &(impl Module<T> + ?Sized),
        batch_size: usize,
    ) -> Result<Tensor<T>> {
        in_pool(|| {
            let (mut tape, mut all, mut done) = (Tape::new(Mode::Inference), None, 0);
            let (pool, limits) = (&tape.pool().clone(), Limits::default());
            let plan = Batching { epoch: 0, size: batch_size, seed: None, pool, limits };
            self.batches(plan, &mut |fields| {
                tape.reset(Mode::Inference);
                let (count, x) = (fields[0].shape()[0], tape.constant(fields.swap_remove(0)));
                let y = model.forward(&mut tape, x).map(|y| tape.value(y))?;
                let (mut shape, [_, found, len]) = (y.shape(), y.shape().around(0)?);
                let alike =
                    all.as_ref().is_none_or(|all: &Tensor<T>| all.shape()[1..] == shape[1..]);
                shape.require(found == count && alike, "an output of one shape for each sample")?;
                limits.check_matrix::<T>("the outputs", self.len(), len)?;
                shape[0] = self.len();
                all.get_or_insert_with(|| Tensor::zeros(shape))[done..][..y.len()]
                    .copy_from_slice(y);
                done += y.len();
                Ok(())
            })?;
            all.ok_or_else(|| Error::data("the data has no samples"))
        })
    }
}
