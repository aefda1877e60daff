//! Attention, and the transformer.

mod multi_head;
mod operation;
mod positions;
mod transformer;

pub use multi_head::MultiHeadAttention;
pub use operation::Attention;
pub use positions::Positions;
pub use transformer::{Surroundings, TransformerLayers, TransformerStack};
