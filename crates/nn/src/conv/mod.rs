//! Convolution and pooling over channels-last sequences and images, and networks made of them.

mod augment;
mod block;
mod direct;
mod forward;
mod integer;
mod layer;
mod networks;
mod operation;
mod panels;
mod plan;
mod pooling;
mod slide;
mod winograd;

pub use augment::{Augment, PermuteAxes};
pub use block::ConvBlock;
pub(crate) use forward::{fused, fuses};
pub use layer::{Conv, Conv1d, Conv2d, Convolution};
pub use networks::{ResNet, ResidualBlock, Vgg};
pub(crate) use plan::matrix;
pub use pooling::{GlobalPooling, Pooling, Pooling1d, Pooling2d};
pub use slide::Sizes;
pub(crate) use slide::Slide;
