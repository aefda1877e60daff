//! Sending rows through trees. Every path adds a row's leaves in the trees' order, so all of them
//! give the same bits.

mod lanes;
mod masks;
mod walk;

pub(crate) use lanes::Lanes;
pub(crate) use masks::Masks;
pub(crate) use walk::{add_row, add_rows, leaves_of};

/// Adds values to their outputs. A sum stays in a register while its output stays the same.
#[inline(always)]
fn add_entries(entries: impl Iterator<Item = (usize, f64)>, scores: &mut [f64]) {
    let (mut current, mut sum) = (0, scores[0]);
    entries.for_each(|(output, value)| {
        if output != current {
            scores[current] = sum;
            (current, sum) = (output, scores[output]);
        }
        sum += value;
    });
    scores[current] = sum;
}
