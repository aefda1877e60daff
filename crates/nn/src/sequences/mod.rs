//! From one sequence of tokens to another.

mod padded;
mod search;
mod seq2seq;

pub use padded::Padded;
pub use search::{Decoded, Search};
pub use seq2seq::{Alignment, EncoderDecoder, Seq2Seq};
