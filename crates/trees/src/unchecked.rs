//! Indexing without bounds checks, for the few loops whose speed they decide.
#![allow(unsafe_code)]

use wellfit_core::{Float, View};

/// `&values[at]`.
///
/// # Safety
/// `at` is below `values.len()`.
#[inline(always)]
pub(crate) unsafe fn at<T>(values: &[T], at: usize) -> &T {
    debug_assert!(at < values.len());
    // SAFETY: the caller's promise.
    unsafe { values.get_unchecked(at) }
}

/// `&mut values[at]`.
///
/// # Safety
/// `at` is below `values.len()`.
#[inline(always)]
pub(crate) unsafe fn at_mut<T>(values: &mut [T], at: usize) -> &mut T {
    debug_assert!(at < values.len());
    // SAFETY: the caller's promise.
    unsafe { values.get_unchecked_mut(at) }
}

/// All values of `x`, if its rows follow each other without gaps.
#[inline(always)]
pub(crate) fn adjacent<F: Float>(x: View<'_, F>) -> Option<&[F]> {
    let len = x.n_rows() * x.n_cols();
    // SAFETY: with these strides, the view's values are exactly the first `len` from its start.
    (len > 0 && x.strides() == (x.n_cols(), 1))
        .then(|| unsafe { std::slice::from_raw_parts(x.as_ptr(), len) })
}

/// Moves the rows for which `goes_right(position, row)` behind the others, keeping their order.
/// Returns the number of the others.
#[inline(always)]
pub(crate) fn partition(
    rows: &mut [u32],
    spare: &mut [u32],
    mut goes_right: impl FnMut(usize, u32) -> bool,
) -> usize {
    let (spare, mut right) = (&mut spare[..rows.len()], 0);
    for position in 0..rows.len() {
        let row = rows[position];
        let side = usize::from(goes_right(position, row));
        // SAFETY: `right` is at most `position`, which is in range for both slices.
        unsafe { (*at_mut(rows, position - right), *at_mut(spare, right)) = (row, row) };
        right += side;
    }
    let left = rows.len() - right;
    rows[left..].copy_from_slice(&spare[..right]);
    left
}
