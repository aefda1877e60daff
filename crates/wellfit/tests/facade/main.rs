//! What only shows when the crates work together.

mod memory;
mod pipelines;
mod ranks;
mod streams;
