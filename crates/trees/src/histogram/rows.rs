//! The rows of a node, and their division between its children.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*};

use crate::unchecked::partition;

/// Some rows, and where they start in the list that they are part of.
#[derive(Default)]
pub(super) struct Run<'r> {
    pub(super) start: usize,
    pub(super) rows: &'r mut [u32],
}

/// A node's rows within one shard: those that the tree is fitted to, and those that sampling left out.
pub(super) type Share<'r> = [Run<'r>; 2];

impl Run<'_> {
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.start + self.rows.len()
    }

    /// Keeps the rows that go left, and returns the others. Both stay in order.
    pub(super) fn split_off(
        &mut self,
        (codes, stride): (&[u8], usize),
        right: &[bool; 256],
        spare: &mut Vec<u32>,
    ) -> Self {
        if spare.len() < self.rows.len() {
            spare.resize(self.rows.len(), 0);
        }
        let middle = dispatch!(Level::new(), simd => match stride {
            1 => divide(simd, self.rows, spare, move |row| right[usize::from(codes[row as usize])]),
            _ => divide(simd, self.rows, spare, move |row| {
                right[usize::from(codes[row as usize * stride])]
            }),
        });
        let (left, rows) = std::mem::take(&mut self.rows).split_at_mut(middle);
        self.rows = left;
        Self { start: self.start + middle, rows }
    }
}

/// As [`partition`], but whole vectors of rows move at once.
#[inline(always)]
fn divide<S: Simd>(
    simd: S,
    rows: &mut [u32],
    spare: &mut [u32],
    goes_right: impl Fn(u32) -> bool,
) -> usize {
    let lanes = S::u32s::LEN;
    // Only AVX-512 has an instruction that compresses a vector.
    if lanes < 16 {
        return partition(rows, spare, |_, row| goes_right(row));
    }
    let (whole, mut right) = (rows.len() / lanes * lanes, 0);
    for start in (0..whole).step_by(lanes) {
        let own = &rows[start..][..lanes];
        let sides = own.iter().rfold(0, |sides, &row| 2 * sides + u64::from(goes_right(row)));
        let (own, mask) = (S::u32s::from_slice(simd, own), S::mask32s::from_bitmask(simd, sides));
        own.compress(!mask).store_slice(&mut rows[start - right..][..lanes]);
        own.compress(mask).store_slice(&mut spare[right..][..lanes]);
        right += sides.count_ones() as usize;
    }
    let left = whole - right;
    let rest = partition(&mut rows[whole..], &mut spare[right..], |_, row| goes_right(row));
    rows.copy_within(whole..whole + rest, left);
    rows[left + rest..][..right].copy_from_slice(&spare[..right]);
    left + rest
}
