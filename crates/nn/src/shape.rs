//! The sizes of a tensor's axes.

use std::fmt;
use std::ops::{Deref, DerefMut};

use wellfit_core::{Error, Result};

const MAX_AXES: usize = 6;

/// The sizes of up to six axes. It derefs to a slice, and is made from an array.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    // Unused entries are 0, which makes the derived equality right.
    sizes: [usize; MAX_AXES],
    axes: usize,
}

impl Shape {
    /// The shape of one number.
    pub const SCALAR: Self = Self { sizes: [0; MAX_AXES], axes: 0 };

    /// A shape with these sizes, unless they are too many or their product overflows.
    pub fn new(sizes: &[usize]) -> Result<Self> {
        let size = sizes.iter().try_fold(8_usize, |size, &axis| size.checked_mul(axis.max(1)));
        if sizes.len() > MAX_AXES || size.is_none() {
            return Err(Error::Data(format!(
                "the shape {sizes:?} is too large or has over 6 axes"
            )));
        }
        let mut shape = Self { sizes: [0; MAX_AXES], axes: sizes.len() };
        shape.copy_from_slice(sizes);
        Ok(shape)
    }

    /// The number of values.
    #[inline]
    pub fn size(&self) -> usize {
        self.iter().product()
    }

    /// The size of the last axis, or 1 for a scalar.
    #[inline]
    pub fn width(&self) -> usize {
        self.last().copied().unwrap_or(1)
    }

    /// The product of all sizes but the last.
    #[inline]
    pub fn rows(&self) -> usize {
        self[..self.axes.saturating_sub(1)].iter().product()
    }

    /// The same with another size of the last axis, which a scalar gains.
    #[must_use]
    pub fn with_width(mut self, width: usize) -> Self {
        self.axes = self.axes.max(1);
        self.sizes[self.axes - 1] = width;
        self
    }

    /// The same with one more axis, before `axis`.
    pub fn inserted(mut self, axis: usize, size: usize) -> Result<Self> {
        if axis > self.axes || self.axes == MAX_AXES {
            return Err(Error::Data(format!("the shape {self} cannot gain an axis {axis}")));
        }
        self.sizes.copy_within(axis..self.axes, axis + 1);
        (self.sizes[axis], self.axes) = (size, self.axes + 1);
        Ok(self)
    }

    /// The same without `axis`.
    pub fn removed(mut self, axis: usize) -> Result<Self> {
        self.around(axis)?;
        self.sizes.copy_within(axis + 1.., axis);
        (self.sizes[MAX_AXES - 1], self.axes) = (0, self.axes - 1);
        Ok(self)
    }

    /// The product of the sizes before `axis`, its own size, and the product of those after it.
    pub fn around(&self, axis: usize) -> Result<[usize; 3]> {
        match self.get(axis) {
            Some(&size) => {
                Ok([self[..axis].iter().product(), size, self[axis + 1..].iter().product()])
            }
            None => Err(Error::Data(format!("the shape {self} has no axis {axis}"))),
        }
    }

    /// An error that says what was `expected` in place of this shape, unless it `fits`.
    #[inline]
    pub fn require(&self, fits: bool, expected: impl fmt::Display) -> Result<()> {
        if fits {
            Ok(())
        } else {
            Err(Error::Data(format!("expected {expected}, found the shape {self}")))
        }
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    #[inline]
    fn from(given: [usize; N]) -> Self {
        const { assert!(N <= MAX_AXES, "a tensor has at most 6 axes") };
        let mut sizes = [0; MAX_AXES];
        sizes[..N].copy_from_slice(&given);
        Self { sizes, axes: N }
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.sizes[..self.axes]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.sizes[..self.axes]
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        **self == *other
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
