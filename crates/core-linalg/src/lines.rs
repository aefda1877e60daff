//! Packed rows or columns, for solvers that visit one at a time.

use rayon::prelude::*;
use wellfit_core::{AnyMatrix, Float, Layout, View, with_sparse, with_view};

use crate::parallel::blocks;
use crate::prefetch;
use crate::{Design, Real, vectorized};

/// One row or column.
#[derive(Clone, Copy, Debug)]
pub enum Line<'a, T> {
    /// Every value.
    Dense(&'a [T]),
    /// Rising positions, and the values there.
    Sparse(&'a [u32], &'a [T]),
}

impl<'a, T: Real> Line<'a, T> {
    /// The values stored.
    #[inline(always)]
    pub fn values(self) -> &'a [T] {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values
    }

    /// Hands `visit` the position and value of each stored entry.
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(usize, T)) {
        match self {
            Self::Dense(values) => values.iter().enumerate().for_each(|(at, &v)| visit(at, v)),
            Self::Sparse(at, values) => {
                at.iter().zip(values).for_each(|(&at, &v)| visit(at as usize, v));
            }
        }
    }

    /// The dot product with the start of `vector`.
    #[inline(always)]
    pub fn dot(self, vector: &[T]) -> T {
        let (at, values) = match self {
            Self::Dense(values) => return T::dot(values, &vector[..values.len()]),
            Self::Sparse(at, values) => (at, values),
        };
        // Separate sums hide the latency of each addition.
        let mut sums = [T::of(0.0); 4];
        let ((at, last_at), (values, last)) = (at.as_chunks::<4>(), values.as_chunks::<4>());
        for (at, values) in at.iter().zip(values) {
            (0..4).for_each(|k| sums[k] += values[k] * vector[at[k] as usize]);
        }
        last_at.iter().zip(last).for_each(|(&at, &value)| sums[0] += value * vector[at as usize]);
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    /// Adds `factor` times the line to the start of `vector`.
    #[inline(always)]
    pub fn add_to(self, factor: T, vector: &mut [T]) {
        match self {
            Self::Dense(values) => T::add_scaled(&mut vector[..values.len()], factor, values),
            Self::Sparse(..) => self.each(|at, value| vector[at] += factor * value),
        }
    }

    /// Asks for the line to be brought into cache. Rows in random order otherwise wait for memory
    /// longer than they compute.
    #[inline(always)]
    pub fn prefetch(self) {
        if let Self::Sparse(at, _) = self {
            stream(at);
        }
        stream(self.values());
    }
}

#[inline(always)]
fn stream<T>(values: &[T]) {
    let (start, end) = (values.as_ptr().addr(), values.as_ptr().addr() + size_of_val(values));
    for line in 0..(end.div_ceil(64) - start / 64).min(12) {
        prefetch(values.as_ptr().wrapping_byte_add(64 * line));
    }
}

/// A copy of the shifted rows or columns of a matrix, as sparse as the matrix is.
#[derive(Clone, Debug)]
pub struct Lines<T> {
    offsets: Vec<usize>,
    /// The position of each value in its line, unless the lines are dense.
    positions: Option<Vec<u32>>,
    values: Vec<T>,
}

impl<T: Real> Lines<T> {
    /// The number of lines.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of values stored.
    pub fn n_stored(&self) -> usize {
        self.values.len()
    }

    /// One line.
    #[inline(always)]
    pub fn line(&self, index: usize) -> Line<'_, T> {
        let stored = self.offsets[index]..self.offsets[index + 1];
        match &self.positions {
            None => Line::Dense(&self.values[stored]),
            Some(positions) => Line::Sparse(&positions[stored.clone()], &self.values[stored]),
        }
    }

    /// Asks for the bounds of a line to be brought into cache, some time before the line itself.
    #[inline(always)]
    pub fn prefetch_bounds(&self, index: usize) {
        prefetch(&self.offsets[index]);
    }

    /// The rows of `x`, each entry mapped by `cell(row, col, value)`.
    fn dense<F: Float>(x: View<'_, F>, cell: impl Fn(usize, usize, f64) -> f64 + Sync) -> Self {
        const GROUP: usize = 64;
        let (n, len) = (x.n_rows(), x.n_cols());
        let mut values = vec![T::of(0.0); n * len];
        let groups = values.par_chunks_mut((GROUP * len).max(1)).enumerate();
        groups.with_min_len(2048 / len.max(1) + 1).for_each(|(group, out)| {
            let (first, mut buffer) = (group * GROUP, Vec::new());
            let part = x.rows(first..first + out.len() / len);
            vectorized(
                #[inline(always)]
                || {
                    if part.layout() == Layout::RowMajor {
                        for (i, out) in out.chunks_exact_mut(len).enumerate() {
                            let cells = out.iter_mut().zip(part.read_row(i, &mut buffer));
                            for (col, (out, value)) in cells.enumerate() {
                                *out = T::of(cell(first + i, col, value.as_f64()));
                            }
                        }
                        return;
                    }
                    // Reading a tile along the source's lines first lets its cache misses overlap.
                    let mut tile = [[F::of(0.0); GROUP]; 32];
                    for cols in blocks(0..len, tile.len()) {
                        for (line, col) in tile.iter_mut().zip(cols.clone()) {
                            let source = part.transposed().read_row(col, &mut buffer);
                            line[..source.len()].copy_from_slice(source);
                        }
                        for (i, out) in out.chunks_exact_mut(len).enumerate().take(GROUP) {
                            let cells = out[cols.clone()].iter_mut().zip(&tile);
                            for ((out, line), col) in cells.zip(cols.clone()) {
                                *out = T::of(cell(first + i, col, line[i].as_f64()));
                            }
                        }
                    }
                },
            );
        });
        Self { offsets: (0..=n).map(|line| line * len).collect(), positions: None, values }
    }

    /// The columns of a design, with each row multiplied by its entry of `scales`.
    pub fn columns(design: &Design<'_>, scales: &[f64]) -> Self {
        let shift = design.shift();
        if let AnyMatrix::Dense(x) = design.matrix() {
            let cell = |col: usize, row: usize, value: f64| (value - shift[col]) * scales[row];
            return with_view!(x, x => Self::dense(x.transposed(), cell));
        }
        let rows = design.rows();
        let kept = || (0..rows.count()).filter(|&row| scales[row] != 0.0);
        let mut offsets = vec![0; shift.len() + 1];
        kept().for_each(|row| rows.line(row).each(|col, _| offsets[col + 1] += 1));
        (0..shift.len()).for_each(|col| offsets[col + 1] += offsets[col]);
        let (mut next, stored) = (offsets.clone(), offsets[shift.len()]);
        let (mut positions, mut values) = (vec![0; stored], vec![T::of(0.0); stored]);
        for row in kept() {
            rows.line(row).each(|col, value| {
                (positions[next[col]], values[next[col]]) =
                    (row as u32, T::of(value * scales[row]));
                next[col] += 1;
            });
        }
        Self { offsets, positions: Some(positions), values }
    }
}

impl Lines<f64> {
    /// The same lines with each value multiplied by the factor of its position.
    #[must_use]
    pub fn scaled(mut self, factors: &[f64]) -> Self {
        match &self.positions {
            Some(at) => self
                .values
                .iter_mut()
                .zip(at)
                .for_each(|(value, &at)| *value *= factors[at as usize]),
            None => self.values.chunks_mut(factors.len().max(1)).for_each(|line| {
                line.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
            }),
        }
        self
    }

    /// The rows of `x` less `shift`. A sparse column whose shift is not 0 gets filled in.
    pub fn rows(x: AnyMatrix<'_>, shift: &[f64]) -> Self {
        let sparse = match x {
            AnyMatrix::Dense(x) => {
                return with_view!(x, x => Self::dense(x, |_, col, value| value - shift[col]));
            }
            AnyMatrix::Sparse(sparse) => sparse,
        };
        let filled: Vec<usize> = (0..shift.len()).filter(|&col| shift[col] != 0.0).collect();
        if filled.is_empty() {
            return with_sparse!(sparse, x => {
                let (offsets, cols, values) = x.csr_data();
                let cols = cols.par_iter().with_min_len(1 << 16).map(|&col| col as u32).collect();
                let values = values.par_iter().with_min_len(1 << 16).map(|v| v.as_f64()).collect();
                Self { offsets: offsets.to_vec(), positions: Some(cols), values }
            });
        }
        let most = x.n_stored() + filled.len() * x.n_rows();
        let (mut positions, mut values) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let mut offsets = vec![0];
        for row in 0..x.n_rows() {
            x.each_in_row_with(row, &filled, |col, value| {
                positions.push(col as u32);
                values.push(value - shift[col]);
            });
            offsets.push(values.len());
        }
        Self { offsets, positions: Some(positions), values }
    }
}
