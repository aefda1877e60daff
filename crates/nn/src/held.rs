//! A parameter's values in memory: floats, or bytes that become floats only on demand.

use std::sync::{Arc, OnceLock};

use crate::{IntegerMatrix, Scalar, Shape, Tensor};

#[derive(Clone, Debug)]
pub(crate) enum Held<T> {
    Floats(Arc<Tensor<T>>),
    /// The floats stay empty for as long as only integer kernels read the weights.
    Integers(Arc<IntegerMatrix>, Arc<OnceLock<Arc<Tensor<T>>>>),
}

impl<T: Scalar> Held<T> {
    pub(crate) fn of_integers(integers: Arc<IntegerMatrix>) -> Self {
        Self::Integers(integers, Arc::default())
    }

    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        match self {
            Self::Floats(floats) => floats.shape(),
            Self::Integers(integers, _) => integers.shape(),
        }
    }

    #[inline]
    pub(crate) fn integers(&self) -> Option<&Arc<IntegerMatrix>> {
        if let Self::Integers(integers, _) = self { Some(integers) } else { None }
    }

    #[inline]
    pub(crate) fn floats(&self) -> &Arc<Tensor<T>> {
        match self {
            Self::Floats(floats) => floats,
            Self::Integers(integers, floats) => floats.get_or_init(|| integers.widened().into()),
        }
    }

    /// Whether `tensor` is the very one that [`floats`](Self::floats) gave.
    pub(crate) fn gave(&self, tensor: &Arc<Tensor<T>>) -> bool {
        let own = match self {
            Self::Floats(floats) => Some(floats),
            Self::Integers(_, floats) => floats.get(),
        };
        own.is_some_and(|own| Arc::ptr_eq(own, tensor))
    }

    /// The floats, for changing. The bytes are dropped.
    pub(crate) fn floats_mut(&mut self) -> &mut [T] {
        if self.integers().is_some() {
            *self = Self::Floats(Arc::clone(self.floats()));
        }
        match self {
            Self::Floats(floats) => &mut Arc::make_mut(floats)[..],
            Self::Integers(..) => unreachable!("the bytes were just dropped"),
        }
    }
}

impl<T: Scalar> PartialEq for Held<T> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Floats(own), Self::Floats(other)) => own == other,
            _ => self.integers() == other.integers(),
        }
    }
}
