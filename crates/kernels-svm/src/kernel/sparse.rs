//! Tiles of compressed rows, through a list of the rows that use each column.

use wellfit_core_linalg::tiles::{Measure, Tiled};
use wellfit_core_linalg::vectorized;

use super::{Left, Points};

#[derive(Debug)]
pub(crate) struct Postings<T> {
    /// The columns in use, sorted, and where each one's entries start.
    columns: Vec<usize>,
    starts: Vec<usize>,
    entries: Vec<(u32, T)>,
    norms: Vec<f64>,
    points: Points<T>,
    measure: Measure,
}

fn term(measure: Measure, gap: f64) -> f64 {
    if measure == Measure::Absolute { gap.abs() } else { gap * gap }
}

impl<T: Tiled> Postings<T> {
    pub(super) fn new(points: Points<T>, measure: Measure) -> Self {
        let (left, rows) = (points.left(), 0..points.len() as u32);
        let of_row = |row| left.entries(row).map(move |(col, value)| (col, row, value));
        let mut all: Vec<_> = rows.clone().flat_map(of_row).collect();
        all.sort_unstable_by_key(|entry| entry.0);
        let (mut columns, mut starts) = (Vec::new(), vec![0]);
        for run in all.chunk_by(|a, b| a.0 == b.0) {
            columns.push(run[0].0);
            starts.push(starts[starts.len() - 1] + run.len());
        }
        let entries = all.iter().map(|&(_, row, value)| (row, T::of(value))).collect();
        let norms = rows.map(|row| left.entries(row).map(|e| term(measure, e.1)).sum()).collect();
        Self { columns, starts, entries, norms, points, measure }
    }

    pub(super) fn len(&self) -> usize {
        self.norms.len()
    }

    /// Measures one row against all.
    pub(super) fn line(&self, left: Left<'_, T>, row: u32, out: &mut [T]) {
        out.fill(T::of(0.0));
        let mut norm = 0.0;
        for (col, value) in left.entries(row) {
            norm += term(self.measure, value);
            let Ok(at) = self.columns.binary_search(&col) else { continue };
            let entries = &self.entries[self.starts[at]..self.starts[at + 1]];
            if self.measure == Measure::Absolute {
                for &(other, theirs) in entries {
                    let shared =
                        value.abs() + theirs.as_f64().abs() - (value - theirs.as_f64()).abs();
                    out[other as usize] += T::of(shared / 2.0);
                }
            } else {
                entries
                    .iter()
                    .for_each(|&(other, theirs)| out[other as usize] += T::of(value) * theirs);
            }
        }
        if self.measure == Measure::Product {
            return;
        }
        // A distance that cancelled most of its digits is marked, and measured again.
        let mut cancelled = false;
        vectorized(
            #[inline(always)]
            || {
                for (out, theirs) in out.iter_mut().zip(&self.norms) {
                    let (both, shared) = (norm + theirs, 2.0 * out.as_f64());
                    let lost = shared > both * (1.0 - 1e-6);
                    *out = T::of(if lost { -1.0 } else { both - shared });
                    cancelled |= lost;
                }
            },
        );
        if cancelled {
            let marked = out.iter_mut().zip(0..).filter(|(out, _)| out.as_f64() < 0.0);
            marked.for_each(|(out, other)| *out = T::of(self.merged(left, row, other)));
        }
    }

    /// The distance between two rows, from their differences.
    #[cold]
    fn merged(&self, left: Left<'_, T>, row: u32, other: u32) -> f64 {
        let (mut theirs, mut sum) = (self.points.left().entries(other).peekable(), 0.0);
        for (col, value) in left.entries(row) {
            while let Some(alone) = theirs.next_if(|entry| entry.0 < col) {
                sum += term(self.measure, alone.1);
            }
            let shared = theirs.next_if(|entry| entry.0 == col).map_or(0.0, |entry| entry.1);
            sum += term(self.measure, value - shared);
        }
        sum + theirs.map(|alone| term(self.measure, alone.1)).sum::<f64>()
    }
}
