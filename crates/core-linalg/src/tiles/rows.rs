//! Copying rows of any layout into a row-major buffer.

use wellfit_core::{Float, View};

use crate::parallel::blocks;

#[inline(always)]
pub(super) fn read<F: Float, T: Float>(
    x: View<'_, F>,
    shift: &[f64],
    scale: f64,
    out: &mut [T],
) -> bool {
    let (n, cols) = (x.n_rows(), x.n_cols());
    assert!(shift.len() == cols && out.len() == n * cols);
    if out.is_empty() {
        return true;
    }
    let mut finite = true;
    let mut cell = |value: F, shift: f64| {
        finite &= value.as_f64().abs() < f64::INFINITY;
        T::of((value.as_f64() - shift) * scale)
    };
    if cols > 1 && x.row(0).is_some() {
        for (row, out) in out.chunks_exact_mut(cols).enumerate() {
            let values = x.row(row).expect("one row is like another");
            for ((out, &value), &shift) in out.iter_mut().zip(values).zip(shift) {
                *out = cell(value, shift);
            }
        }
        return finite;
    }
    // A strip of rows is long enough to stream each column, and its cache lines stay loaded.
    for strip in blocks(0..n, 128) {
        let (part, out) = (x.rows(strip.clone()), &mut out[strip.start * cols..strip.end * cols]);
        for (col, &shift) in shift.iter().enumerate() {
            for (row, out) in (0..part.n_rows()).zip(out.chunks_exact_mut(cols)) {
                out[col] = cell(part.get(row, col), shift);
            }
        }
    }
    finite
}
