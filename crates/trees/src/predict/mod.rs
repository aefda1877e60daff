//! Sending rows through trees. Every path adds a row's leaves in the trees' order, so all of them
//! give the same bits.

mod lanes;
mod walk;

pub(crate) use lanes::Lanes;
pub(crate) use walk::{add_row, add_rows, leaves_of};
