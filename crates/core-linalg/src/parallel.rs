//! Parallel work whose result does not depend on the number of threads.
//!
//! Rows are cut into chunks by the data's shape alone, and partial results merge in a fixed tree.

use std::ops::Range;

use rayon::prelude::*;

/// The simple operations below which a chunk is not worth handing to another thread.
const MIN_WORK: usize = 1 << 17;

/// The most chunks of one job.
const MAX_CHUNKS: usize = 64;

/// A division of `0..len` into equal runs.
#[derive(Clone, Copy, Debug)]
pub struct Chunks {
    len: usize,
    size: usize,
}

impl Chunks {
    /// Chunks of `len` items that take about `work` simple operations each.
    pub fn new(len: usize, work: usize) -> Self {
        Self::at_most(len, work, MAX_CHUNKS)
    }

    /// As [`new`](Self::new), with no more than `most` chunks.
    pub fn at_most(len: usize, work: usize, most: usize) -> Self {
        let count = (len.saturating_mul(work) / MIN_WORK).min(most).clamp(1, MAX_CHUNKS);
        // A power of two divides evenly among the usual numbers of threads.
        let size = len.div_ceil(1 << count.ilog2());
        Self { len, size: if size > 64 { size.next_multiple_of(16) } else { size.max(1) } }
    }

    /// The number of chunks, at least 1.
    pub fn count(&self) -> usize {
        self.len.div_ceil(self.size).max(1)
    }

    /// The items of one chunk.
    pub fn range(&self, chunk: usize) -> Range<usize> {
        chunk * self.size..self.len.min((chunk + 1) * self.size)
    }

    /// Maps each chunk, and merges neighbouring results in a fixed tree.
    pub fn reduce<T: Send>(
        &self,
        map: impl Fn(Range<usize>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> T {
        self.subtree(0..self.count(), &map, &merge)
    }

    fn subtree<T: Send>(
        &self,
        chunks: Range<usize>,
        map: &(dyn Fn(Range<usize>) -> T + Sync),
        merge: &(dyn Fn(T, T) -> T + Sync),
    ) -> T {
        if chunks.len() == 1 {
            return map(self.range(chunks.start));
        }
        let middle = chunks.start + chunks.len() / 2;
        let (left, right) = rayon::join(
            || self.subtree(chunks.start..middle, map, merge),
            || self.subtree(middle..chunks.end, map, merge),
        );
        merge(left, right)
    }

    /// Adds up the vectors that `map` makes of each chunk.
    pub fn sum(&self, map: impl Fn(Range<usize>) -> Vec<f64> + Sync) -> Vec<f64> {
        self.reduce(map, |mut left, right| {
            left.iter_mut().zip(right).for_each(|(left, right)| *left += right);
            left
        })
    }

    /// Hands `fill` each chunk's rows of a column-major matrix, as one slice for each column.
    /// Returns whether every call returned true.
    pub fn fill_columns<T: Send>(
        &self,
        matrix: &mut [T],
        fill: impl Fn(Range<usize>, &mut [&mut [T]]) -> bool + Sync,
    ) -> bool {
        let mut pieces: Vec<Vec<&mut [T]>> = (0..self.count()).map(|_| Vec::new()).collect();
        for column in matrix.chunks_mut(self.len.max(1)) {
            pieces
                .iter_mut()
                .zip(column.chunks_mut(self.size))
                .for_each(|(all, one)| all.push(one));
        }
        match pieces.as_mut_slice() {
            [only] => self.len == 0 || fill(0..self.len, only),
            all => (all.par_iter_mut().enumerate())
                .map(|(chunk, columns)| fill(self.range(chunk), columns))
                .reduce(|| true, |a, b| a & b),
        }
    }

    /// Hands `fill` each chunk's rows of a row-major matrix. Returns whether every call
    /// returned true.
    pub fn fill_rows<T: Send>(
        &self,
        matrix: &mut [T],
        fill: impl Fn(Range<usize>, &mut [T]) -> bool + Sync,
    ) -> bool {
        if matrix.is_empty() || self.count() == 1 {
            return matrix.is_empty() || fill(0..self.len, matrix);
        }
        (matrix.par_chunks_mut(matrix.len() / self.len * self.size).enumerate())
            .map(|(chunk, rows)| fill(self.range(chunk), rows))
            .reduce(|| true, |a, b| a & b)
    }
}

/// Cuts `range` into runs of `size`, the last of them shorter.
pub fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// Maps `0..count`, on several threads only if each item takes enough `work` to gain by it.
pub fn map<T: Send>(count: usize, work: usize, item: impl Fn(usize) -> T + Sync) -> Vec<T> {
    if count.saturating_mul(work) < 2 * MIN_WORK {
        return (0..count).map(item).collect();
    }
    (0..count).into_par_iter().map(&item).collect()
}

/// The sum of `term(0)` to `term(len - 1)`, added in a fixed order.
pub fn sum_by(len: usize, term: impl Fn(usize) -> f64 + Sync) -> f64 {
    let chunk = |range: Range<usize>| {
        let mut lanes = [0.0; 8];
        let whole = range.end - range.len() % lanes.len();
        for start in (range.start..whole).step_by(lanes.len()) {
            lanes.iter_mut().enumerate().for_each(|(lane, sum)| *sum += term(start + lane));
        }
        lanes.iter().sum::<f64>() + (whole..range.end).map(&term).sum::<f64>()
    };
    Chunks::new(len, 2).reduce(chunk, |a, b| a + b)
}
