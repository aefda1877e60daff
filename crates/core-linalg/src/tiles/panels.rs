//! Rows packed for the tile kernels.

use crate::Real;

/// The rows of one panel: a whole number of register tiles on every instruction set.
pub const PANEL: usize = 48;

/// Rows stored in panels of [`PANEL`], column after column, so that each lane of a vector holds
/// one row.
#[derive(Debug)]
pub struct Panels<T> {
    storage: Vec<T>,
    /// Where the first cache line of `storage` begins.
    start: usize,
    len: usize,
    pub(super) cols: usize,
    /// The squared norm of each row, padding included.
    pub(super) norms: Vec<T>,
}

impl<T: Real> Panels<T> {
    /// Packs the listed `rows` of the row-major matrix `values`.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn new(values: &[T], cols: usize, rows: &[u32]) -> Self {
        /// The columns moved together, which keeps the strided writes in the first cache.
        const RUN: usize = 64;
        let (stride, cache_line) = (rows.len().next_multiple_of(PANEL), 64 / size_of::<T>());
        let mut storage = vec![T::of(0.0); stride * cols + cache_line];
        let start = storage.as_ptr().align_offset(64).min(cache_line);
        let line = |row: u32| &values[row as usize * cols..][..cols];
        let steps = storage[start..].as_chunks_mut::<PANEL>().0;
        for (rows, panel) in rows.chunks(PANEL).zip(steps.chunks_mut(cols.max(1))) {
            for (run, steps) in panel.chunks_mut(RUN).enumerate() {
                for (lane, &row) in (0..PANEL).zip(rows) {
                    for (step, &value) in steps.iter_mut().zip(&line(row)[run * RUN..]) {
                        step[lane] = value;
                    }
                }
            }
        }
        let mut norms = vec![T::of(0.0); stride];
        crate::vectorized(
            #[inline(always)]
            || {
                for (norms, panel) in norms.chunks_mut(PANEL).zip(steps.chunks(cols.max(1))) {
                    let mut sums = [T::of(0.0); PANEL];
                    for step in panel {
                        sums.iter_mut().zip(step).for_each(|(sum, &value)| *sum += value * value);
                    }
                    norms.copy_from_slice(&sums);
                }
            },
        );
        Self { storage, start, len: rows.len(), cols, norms }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of rows, rounded up to whole panels.
    pub fn stride(&self) -> usize {
        self.norms.len()
    }

    /// The columns of the panel that begins at row `first`.
    #[inline(always)]
    pub(super) fn panel(&self, first: usize) -> &[[T; PANEL]] {
        self.storage[self.start + first * self.cols..][..PANEL * self.cols].as_chunks().0
    }
}
