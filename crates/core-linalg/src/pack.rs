//! Copying a block of rows into a cache-sized buffer, shifted and weighted on the way.

use std::ops::Range;

use wellfit_core::{AnyMatrix, AnyView, Float, Layout, View, with_view};

use crate::vectorized;

/// Some rows of a matrix.
#[derive(Clone, Debug)]
pub(crate) enum Pick<'a> {
    Run(Range<usize>),
    #[cfg_attr(not(feature = "dense"), expect(dead_code))]
    List(&'a [usize]),
}

impl Pick<'_> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::List(list) => list.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> usize {
        match self {
            Self::Run(run) => run.start + index,
            Self::List(list) => list[index],
        }
    }
}

/// A reusable buffer whose lines start on cache-line boundaries.
#[derive(Debug)]
pub(crate) struct Block<T> {
    storage: Vec<T>,
    start: usize,
    stride: usize,
    rows: usize,
    cols: usize,
    layout: Layout,
}

impl<T: Float> Block<T> {
    pub(crate) fn new(max_rows: usize, cols: usize, layout: Layout) -> Self {
        let (lines, len) =
            if layout == Layout::RowMajor { (max_rows, cols) } else { (cols, max_rows) };
        let cache_line = 64 / size_of::<T>();
        // An odd number of cache lines keeps the lines out of each other's cache sets.
        let stride = (len.div_ceil(cache_line) | 1) * cache_line;
        let storage = vec![T::of(0.0); lines * stride + cache_line];
        let start = storage.as_ptr().align_offset(64).min(cache_line);
        Self { storage, start, stride, rows: 0, cols, layout }
    }

    pub(crate) fn view(&self) -> View<'_, T> {
        let values = &self.storage[self.start..];
        match self.layout {
            Layout::RowMajor => View::padded(values, self.rows, self.cols, self.stride),
            Layout::ColumnMajor => {
                View::padded(values, self.cols, self.rows, self.stride).transposed()
            }
        }
    }

    /// Fills the columns from `first` on with `(x − shift) · scale`, one scale for each picked row.
    pub(crate) fn fill(
        &mut self,
        first: usize,
        x: AnyMatrix<'_>,
        pick: &Pick<'_>,
        shift: &[f64],
        scale: &[f64],
    ) {
        self.rows = pick.len();
        if let AnyMatrix::Dense(x) = x {
            return with_view!(x, x => vectorized(#[inline(always)] || self.fill_from(first, x, pick, shift, scale)));
        }
        let (down, across) = self.steps();
        for (i, scale) in scale[..pick.len()].iter().enumerate() {
            let cells = &mut self.storage[self.start + i * down + first * across..];
            let mut set =
                |col: usize, value: f64| cells[col * across] = T::of((value - shift[col]) * scale);
            (0..shift.len()).for_each(|col| set(col, 0.0));
            x.each_in_row(pick.get(i), set);
        }
    }

    /// The steps to the next row and to the next column.
    fn steps(&self) -> (usize, usize) {
        if self.layout == Layout::RowMajor { (self.stride, 1) } else { (1, self.stride) }
    }

    /// Fills one column with `values`.
    #[cfg(feature = "dense")]
    pub(crate) fn fill_column(&mut self, col: usize, values: &[f64]) {
        let (step, across) = self.steps();
        let cells = self.storage[self.start + col * across..].iter_mut().step_by(step);
        cells.zip(values).for_each(|(cell, &value)| *cell = T::of(value));
    }

    #[inline(always)]
    fn fill_from<F: Float>(
        &mut self,
        first: usize,
        x: View<'_, F>,
        pick: &Pick<'_>,
        shift: &[f64],
        scale: &[f64],
    ) {
        let cell = |value: F, shift: f64, scale: f64| T::of((value.as_f64() - shift) * scale);
        let (lines, scale) =
            (self.storage[self.start..].chunks_mut(self.stride), &scale[..pick.len()]);
        if self.layout == Layout::RowMajor {
            for (i, (line, &scale)) in lines.zip(scale).enumerate() {
                let (cells, row) = (line[first..].iter_mut().zip(shift), pick.get(i));
                match x.row(row) {
                    Some(values) => {
                        for ((out, &shift), &value) in cells.zip(values) {
                            *out = cell(value, shift, scale);
                        }
                    }
                    None => {
                        for (col, (out, &shift)) in cells.enumerate() {
                            *out = cell(x.get(row, col), shift, scale);
                        }
                    }
                }
            }
            return;
        }
        for (col, (line, &shift)) in lines.skip(first).zip(shift).enumerate() {
            let cells = line.iter_mut().zip(scale);
            match (x.transposed().row(col), pick) {
                (Some(values), Pick::Run(run)) => {
                    for ((out, &scale), &value) in cells.zip(&values[run.clone()]) {
                        *out = cell(value, shift, scale);
                    }
                }
                (_, Pick::Run(run)) => {
                    let part = x.rows(run.clone());
                    for (row, (out, &scale)) in (0..part.n_rows()).zip(cells) {
                        *out = cell(part.get(row, col), shift, scale);
                    }
                }
                (_, Pick::List(list)) => {
                    for ((out, &scale), &row) in cells.zip(*list) {
                        *out = cell(x.get(row, col), shift, scale);
                    }
                }
            }
        }
    }
}

/// The layout of the blocks of `x`. Rows too short to fill vectors are turned into columns.
pub(crate) fn block_layout(x: AnyMatrix<'_>) -> Layout {
    match x {
        _ if x.n_cols() < 24 => Layout::ColumnMajor,
        AnyMatrix::Dense(x) => with_view!(x, x => x.layout()),
        AnyMatrix::Sparse(_) => Layout::RowMajor,
    }
}

/// A typical value of a column, and how far its values stray from that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Anchor {
    pub(crate) median: f64,
    pub(crate) spread: f64,
}

/// Each column's anchor, from a few rows of positive weight.
///
/// Subtracting a value that the column really holds is exact on whole numbers, turns a constant
/// column into zeros, and needs no pass over the data, as the mean would.
pub(crate) fn anchors(x: AnyView<'_>, weights: Option<&[f64]>) -> Vec<Anchor> {
    const SAMPLE: usize = 15;
    let counts = |&row: &usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let strips = crate::parallel::blocks(0..x.n_rows(), x.n_rows().div_ceil(SAMPLE).max(1));
    let rows: Vec<usize> = strips.filter_map(|mut strip| strip.find(counts)).collect();
    let mut values = Vec::with_capacity(SAMPLE);
    let anchor = |col: usize| {
        values.clear();
        values.extend(rows.iter().map(|&row| x.get(row, col)).filter(|value| value.is_finite()));
        values.sort_unstable_by(f64::total_cmp);
        match values.as_slice() {
            [] => Anchor { median: 0.0, spread: 0.0 },
            all => Anchor { median: all[all.len() / 2], spread: all[all.len() - 1] - all[0] },
        }
    };
    (0..x.n_cols()).map(anchor).collect()
}
