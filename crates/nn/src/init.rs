//! Where weights start.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use wellfit_core::random::Generator;

use crate::{Scalar, Shape, Tensor};

/// The distribution of a layer's first weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Init {
    /// Uniform with variance `2 / (inputs + outputs)` (Glorot and Bengio, 2010).
    Xavier,
    /// Normal with variance `2 / inputs`, which keeps the size of a signal through any number of
    /// ReLU layers (He and others, 2015).
    He,
    /// Uniform within this distance of 0.
    Uniform(f64),
    /// Normal with this standard deviation.
    Normal(f64),
    /// This value everywhere.
    Constant(f64),
}

impl Init {
    /// Draws weights for units that each have `fans[0]` inputs and feed `fans[1]` outputs.
    pub fn tensor<T: Scalar>(
        self,
        shape: impl Into<Shape>,
        fans: [usize; 2],
        rng: &mut Generator,
    ) -> Tensor<T> {
        let [inputs, outputs] = fans.map(|fan| fan.max(1) as f64);
        match self {
            Self::Xavier => {
                Self::Uniform((6.0 / (inputs + outputs)).sqrt()).tensor(shape, fans, rng)
            }
            Self::He => Self::Normal((2.0 / inputs).sqrt()).tensor(shape, fans, rng),
            Self::Uniform(bound) => {
                Tensor::from_fn(shape, |_| T::of(bound * (2.0 * rng.random::<f64>() - 1.0)))
            }
            Self::Normal(deviation) => {
                Tensor::from_fn(shape, |_| T::of(deviation * rng.sample::<f64, _>(StandardNormal)))
            }
            Self::Constant(value) => Tensor::from_fn(shape, |_| T::of(value)),
        }
    }
}
