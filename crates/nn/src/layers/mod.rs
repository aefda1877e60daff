//! The layers of feed-forward networks.

mod activation;
mod batch_norm;
mod compose;
mod dense;
mod embedding;
mod layer_norm;
mod noise;

pub use activation::{Activation, Softmax};
pub use batch_norm::BatchNorm;
pub(crate) use batch_norm::{Normalise, moments};
pub use compose::{Flatten, Reshape, Residual, Sequential};
pub use dense::Dense;
pub use embedding::Embedding;
pub use layer_norm::LayerNorm;
pub(crate) use noise::drop_out;
pub use noise::{Dropout, GaussianNoise};
