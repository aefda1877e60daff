//! An array of floats with a shape.

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wellfit_core::{Error, Result, View};

use crate::{Pool, Scalar, Shape};

const CACHE_LINE: usize = 64;

/// Floats in row-major order, starting on a cache line. It derefs to a slice of them all.
///
/// The default tensor is empty, and allocates nothing.
pub struct Tensor<T = f32> {
    buffer: Vec<T>,
    start: usize,
    end: usize,
    shape: Shape,
    home: Option<Pool<T>>,
}

impl<T: Scalar> Tensor<T> {
    /// The length of a buffer that can hold `shape` from a cache line on.
    pub(crate) fn room(shape: Shape) -> usize {
        shape.size() + CACHE_LINE / size_of::<T>()
    }

    pub(crate) fn within(buffer: Vec<T>, shape: Shape, home: Option<Pool<T>>) -> Self {
        let start = buffer.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE / size_of::<T>());
        Self { buffer, start, end: start + shape.size(), shape, home }
    }

    /// A copy of `values`, which must fill the shape.
    pub fn new(shape: impl Into<Shape>, values: &[T]) -> Result<Self> {
        let shape = Shape::new(&shape.into())?;
        shape.require(
            shape.size() == values.len(),
            format_args!("a shape of {} values", values.len()),
        )?;
        let mut tensor = Self::zeros(shape);
        tensor.copy_from_slice(values);
        Ok(tensor)
    }

    /// A tensor of zeros.
    pub fn zeros(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        Self::within(vec![T::of(0.0); Self::room(shape)], shape, None)
    }

    /// A tensor whose values are `value(0)`, `value(1)` and so on.
    pub fn from_fn(shape: impl Into<Shape>, mut value: impl FnMut(usize) -> T) -> Self {
        let mut tensor = Self::zeros(shape);
        tensor.iter_mut().enumerate().for_each(|(at, slot)| *slot = value(at));
        tensor
    }

    /// Its shape.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The same values in another shape of the same size.
    pub fn reshaped(mut self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        self.shape.require(shape.size() == self.len(), format_args!("values to fill {shape}"))?;
        self.shape = shape;
        Ok(self)
    }

    /// The matrix whose columns are the last axis.
    #[inline]
    pub fn matrix(&self) -> View<'_, T> {
        View::padded(self, self.shape.rows(), self.shape.width(), self.shape.width())
    }

    /// The runs along the last axis.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, T> {
        self.chunks_exact(self.shape.width().max(1))
    }

    /// The place of the first largest value in each of the [`rows`](Self::rows).
    pub fn arg_max(&self) -> Vec<usize> {
        self.rows().map(crate::kernels::arg_max).collect()
    }

    /// A copy in another float type.
    pub fn cast<U: Scalar>(&self) -> Tensor<U> {
        Tensor::from_fn(self.shape, |at| U::of(self[at].as_f64()))
    }

    /// A copy whose axis `i` is axis `axes[i]` of this one.
    pub fn permuted(&self, axes: &[usize]) -> Result<Self> {
        let mut out = Self::zeros(crate::kernels::permuted_shape(self.shape, axes)?);
        crate::kernels::permute(self, axes, &mut out);
        Ok(out)
    }
}

impl<T> Default for Tensor<T> {
    fn default() -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, shape: [0].into(), home: None }
    }
}

impl<T> Drop for Tensor<T> {
    fn drop(&mut self) {
        if let Some(home) = &self.home {
            home.give_back(std::mem::take(&mut self.buffer));
        }
    }
}

/// A clone belongs to no pool.
impl<T: Scalar> Clone for Tensor<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.shape);
        copy.copy_from_slice(self);
        copy
    }
}

impl<T> Deref for Tensor<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.buffer[self.start..self.end]
    }
}

impl<T> DerefMut for Tensor<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..self.end]
    }
}

impl<T: PartialEq> PartialEq for Tensor<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 24;
        let more = if self.len() > SHOWN { " …" } else { "" };
        write!(f, "Tensor{} {:?}{more}", self.shape, &self[..self.len().min(SHOWN)])
    }
}

impl<T: Scalar> Serialize for Tensor<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&*self.shape, &**self).serialize(serializer)
    }
}

impl<'de, T: Scalar> Deserialize<'de> for Tensor<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (sizes, values) = <(Vec<usize>, Vec<T>)>::deserialize(deserializer)?;
        let tensor: Result<_, Error> =
            Shape::new(&sizes).and_then(|shape| Self::new(shape, &values));
        tensor.map_err(serde::de::Error::custom)
    }
}
