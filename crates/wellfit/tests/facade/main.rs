//! What only shows when the crates work together.

mod conformance;
mod limits;
mod memory;
mod pipelines;
mod pitfalls;
mod ranks;
mod streams;
