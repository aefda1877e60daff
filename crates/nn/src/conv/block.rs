//! Convolution, batch normalisation, ReLU and pooling as one operation.

use wellfit_core::Result;

use super::{Conv, Pooling2d};
use crate::{BatchNorm, Module, Parameters, Scalar, Tape, Var, parameters};

/// A convolution, batch normalisation with its ReLU, and perhaps 2×2 max pooling. It gives what
/// those layers give one after the other, in less time and memory.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvBlock<T: Scalar = f32> {
    /// The convolution.
    pub conv: Conv<T>,
    /// The normalisation.
    pub norm: BatchNorm<T>,
    /// Whether it ends by halving the height and width.
    pub pool: bool,
}

impl<T: Scalar> ConvBlock<T> {
    /// The convolution, then normalisation and ReLU.
    pub fn new(conv: Conv<T>) -> Self {
        Self { norm: BatchNorm::new(conv.geometry.outputs).relu(true), conv, pool: false }
    }

    wellfit_core::setters! { pool: bool }
}

impl<T: Scalar> Parameters<T> for ConvBlock<T> {
    parameters!(T: conv, norm);
}

impl<T: Scalar> Module<T> for ConvBlock<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        normalised(tape, x, &self.conv, &self.norm, self.pool)
    }

    fn kind(&self) -> String {
        let pool = if self.pool { ", Max pooling" } else { "" };
        format!("{}, {}{pool}", self.conv.kind(), self.norm.kind())
    }
}

pub(super) fn normalised<T: Scalar>(
    tape: &mut Tape<T>,
    x: Var,
    conv: &Conv<T>,
    norm: &BatchNorm<T>,
    pool: bool,
) -> Result<Var> {
    let x = conv.forward(tape, x)?;
    let x = norm.forward(tape, x)?;
    if pool { Pooling2d::max(2).forward(tape, x) } else { Ok(x) }
}
