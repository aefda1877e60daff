//! Distances from rows to centres.

use std::ops::Range;

use wellfit_core::{Layout, View};
use wellfit_core_linalg::parallel::{Chunks, blocks};
use wellfit_core_linalg::tiles::{Measure, Panels};

use super::kernels::{Scalar, gather, two_least, with_simd};

/// The rows of one tile of distances.
const TILE_ROWS: usize = 96;

/// The rows to look at in one go: few enough to stay in cache, yet long runs of each column.
pub(super) fn block_rows<T: Scalar>(x: View<'_, T>) -> usize {
    let least = if x.layout() == Layout::RowMajor { 64 } else { 512 };
    ((1 << 18) / (size_of::<T>() * x.n_cols())).clamp(least, 1024)
}

/// Hands `visit` each listed row of `values`, and its squared distances to the rows of `panels`,
/// followed by padding.
#[inline(always)]
pub(super) fn each_distances<T: Scalar>(
    values: &[T],
    listed: &[u32],
    panels: &Panels<T>,
    tile: &mut Vec<T>,
    mut visit: impl FnMut(usize, &[T]),
) {
    tile.resize(tile.len().max(TILE_ROWS.min(listed.len()) * panels.stride()), T::of(0.0));
    for listed in listed.chunks(TILE_ROWS) {
        T::tile(Measure::Squared, None, values, listed, panels, tile);
        for (&row, squares) in listed.iter().zip(tile.chunks_exact(panels.stride())) {
            visit(row as usize, squares);
        }
    }
}

pub(super) fn all_panels<T: Scalar>(centres: &[T], cols: usize) -> Panels<T> {
    Panels::new(centres, cols, &(0..(centres.len() / cols) as u32).collect::<Vec<_>>())
}

/// Hands `visit` each of `rows` that is `wanted`, with its squared distances to `panels`.
#[inline(always)]
pub(super) fn scan<T: Scalar>(
    x: View<'_, T>,
    rows: Range<usize>,
    panels: &Panels<T>,
    wanted: impl Fn(usize) -> bool,
    mut visit: impl FnMut(usize, &[T]),
) {
    let (mut picked, mut values, mut tile) = (Vec::new(), Vec::new(), Vec::new());
    let listed: Vec<u32> = (0..block_rows(x).min(rows.len()) as u32).collect();
    for rows in blocks(rows, block_rows(x)) {
        picked.clear();
        picked.extend(rows.filter(|&row| wanted(row)));
        gather(x, &picked, &mut values);
        each_distances(
            &values,
            &listed[..picked.len()],
            panels,
            &mut tile,
            #[inline(always)]
            |at, squares| visit(picked[at], squares),
        );
    }
}

/// Each row's nearest centre, and its squared distance from it.
pub(super) fn assign<T: Scalar>(x: View<'_, T>, centres: &[T]) -> Vec<(usize, f64)> {
    let (panels, mut found) = (all_panels(centres, x.n_cols()), vec![(0, 0.0); x.n_rows()]);
    Chunks::new(x.n_rows(), centres.len() / 8 + 20).fill_rows(&mut found, |rows, found| {
        let first = rows.start;
        with_simd!(simd => scan(x, rows, &panels, |_| true, #[inline(always)] |row, squares| {
            let (least, at, _) = two_least(simd, squares, panels.len());
            found[row - first] = (at, least);
        }));
        true
    });
    found
}
