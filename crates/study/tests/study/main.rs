//! The public behaviour of the crate.

mod diagnosis;
mod procedure;
mod report;
