//! Buffers that outlive their tensors, so that a repeated step allocates nothing.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Scalar, Shape, Tensor};

/// Capacities come in this many classes to each doubling.
const CLASSES: usize = 4;

/// Hands out tensors whose memory comes back when they are dropped, on any thread.
#[derive(Clone, Default)]
pub struct Pool<T = f32> {
    /// The idle buffers of each class. The last one in is the likeliest to be in cache.
    idle: Arc<Mutex<Vec<Vec<Vec<T>>>>>,
}

/// The smallest class that holds `len` values, and its capacity.
fn class_of(len: usize) -> (usize, usize) {
    let len = len.max(64);
    let shift = len.ilog2() - CLASSES.ilog2();
    let steps = len.div_ceil(1 << shift);
    ((shift as usize - 4) * CLASSES + steps - CLASSES, steps << shift)
}

impl<T> Pool<T> {
    fn lock(&self) -> MutexGuard<'_, Vec<Vec<Vec<T>>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn give_back(&self, buffer: Vec<T>) {
        let (class, mut idle) = (class_of(buffer.len()).0, self.lock());
        if idle.len() <= class {
            idle.resize_with(class + 1, Vec::new);
        }
        idle[class].push(buffer);
    }
}

impl<T: Scalar> Pool<T> {
    /// A pool without buffers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tensor that holds whatever its memory held before. Write all of it.
    pub fn tensor(&self, shape: impl Into<Shape>) -> Tensor<T> {
        let shape = shape.into();
        let (class, capacity) = class_of(Tensor::<T>::room(shape));
        // A buffer of up to twice the size will do, so that a short batch needs none of its own.
        let idle = self.lock().iter_mut().skip(class).take(CLASSES + 1).find_map(Vec::pop);
        let buffer = idle.unwrap_or_else(|| vec![T::of(0.0); capacity]);
        Tensor::within(buffer, shape, Some(self.clone()))
    }

    /// A tensor of zeros.
    pub fn zeros(&self, shape: impl Into<Shape>) -> Tensor<T> {
        let mut tensor = self.tensor(shape);
        crate::kernels::fill(&mut tensor, T::of(0.0));
        tensor
    }

    /// A copy of `source`.
    pub fn copy(&self, source: &Tensor<T>) -> Tensor<T> {
        let mut tensor = self.tensor(source.shape());
        tensor.copy_from_slice(source);
        tensor
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

#[test]
fn a_capacity_keeps_its_class_and_wastes_a_quarter_at_most() {
    for len in 64..5000 {
        let (class, capacity) = class_of(len);
        assert!(len <= capacity && capacity <= len + len / 4);
        assert_eq!(class_of(capacity), (class, capacity));
        assert_eq!(class_of(capacity + 1).0, class + 1);
    }
}
