//! Sharing an operation's rows among threads, without allocating.
//!
//! Rows are cut by their number and cost alone, so sums have the same bits at any thread count.

use std::ops::Range;

use wellfit_core_linalg::parallel::Chunks;

use crate::{Pool, Scalar, Tensor};

/// Runs `body` on a thread of the current rayon pool.
///
/// Handing work to the pool from outside it takes tens of microseconds, and from inside it about
/// one. So wrap a training loop of your own in this.
pub fn in_pool<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    rayon::scope(|_| body())
}

/// Calls `task(0)` to `task(count - 1)`, on several threads if there are several.
pub fn each(count: usize, task: impl Fn(usize) + Sync) {
    fn halve(tasks: Range<usize>, task: &(dyn Fn(usize) + Sync)) {
        if tasks.len() <= 1 {
            return tasks.for_each(task);
        }
        let middle = tasks.start + tasks.len() / 2;
        rayon::join(|| halve(tasks.start..middle, task), || halve(middle..tasks.end, task));
    }
    halve(0..count, &task);
}

/// The simple operations below which a part is not worth handing to another thread.
pub(crate) const MIN_WORK: usize = 1 << 17;

/// Halves `items` until each run has at most this many or one, and hands `task` each run with its
/// part of `values`. An item's part begins at `start(item)`, counted from any fixed place.
pub(crate) fn split<V: Send>(
    items: Range<usize>,
    most: usize,
    values: &mut [V],
    start: &(dyn Fn(usize) -> usize + Sync),
    task: &(dyn Fn(Range<usize>, &mut [V]) + Sync),
) {
    match items.len() {
        0 => {}
        len if len <= most.max(1) => task(items, values),
        len => {
            let middle = items.start + len / 2;
            let (left, right) = values.split_at_mut(start(middle) - start(items.start));
            rayon::join(
                || split(items.start..middle, most, left, start, task),
                || split(middle..items.end, most, right, start, task),
            );
        }
    }
}

/// A division of rows into runs that are each worth a thread's while.
#[derive(Clone, Copy, Debug)]
pub struct Shards {
    chunks: Chunks,
    rows: usize,
}

impl Shards {
    /// Shards of `rows` rows that take about `work` simple operations each.
    pub fn new(rows: usize, work: usize) -> Self {
        Self { chunks: Chunks::new(rows, work), rows }
    }

    /// As [`new`](Self::new), with no more than `most` shards.
    pub fn at_most(rows: usize, work: usize, most: usize) -> Self {
        Self { chunks: Chunks::at_most(rows, work, most), rows }
    }

    /// The number of shards, at least 1.
    pub fn count(&self) -> usize {
        self.chunks.count()
    }

    /// The rows of one shard.
    pub fn range(&self, shard: usize) -> Range<usize> {
        self.chunks.range(shard)
    }

    /// Hands `fill` each shard's rows, and their part of each of the row-major `outputs`.
    pub fn fill<V: Send, const N: usize>(
        &self,
        outputs: [&mut [V]; N],
        fill: impl Fn(Range<usize>, [&mut [V]; N]) + Sync,
    ) {
        self.fill_each(outputs, &mut [], |rows, outputs, _| fill(rows, outputs));
    }

    /// As [`fill`](Self::fill), and hands each shard an equal run of `own` besides.
    pub fn fill_each<V: Send, const N: usize>(
        &self,
        outputs: [&mut [V]; N],
        own: &mut [V],
        fill: impl Fn(Range<usize>, [&mut [V]; N], &mut [V]) + Sync,
    ) {
        if self.rows > 0 {
            self.halve(0..self.count(), outputs, own, &fill);
        }
    }

    /// As [`fill`](Self::fill), and adds up what the shards add to `width` zeros of their own.
    pub fn sum<T: Scalar, const N: usize>(
        &self,
        pool: &Pool<T>,
        width: usize,
        outputs: [&mut [T]; N],
        fill: impl Fn(Range<usize>, [&mut [T]; N], &mut [T]) + Sync,
    ) -> Tensor<T> {
        let mut total = pool.zeros([width]);
        if self.count() == 1 {
            self.fill_each(outputs, &mut total, fill);
            return total;
        }
        // Whole cache lines keep the threads out of each other's way.
        let mut parts = pool.tensor([self.count(), width.next_multiple_of(16)]);
        self.fill_each(outputs, &mut parts, |rows, outputs, own| {
            crate::kernels::fill(own, T::of(0.0));
            fill(rows, outputs, &mut own[..width]);
        });
        parts.rows().for_each(|part| T::add_scaled(&mut total, T::of(1.0), &part[..width]));
        total
    }

    fn halve<V: Send, const N: usize>(
        &self,
        shards: Range<usize>,
        mut outputs: [&mut [V]; N],
        own: &mut [V],
        fill: &(dyn Fn(Range<usize>, [&mut [V]; N], &mut [V]) + Sync),
    ) {
        let rows = self.range(shards.start).start..self.range(shards.end - 1).end;
        if shards.len() == 1 {
            return fill(rows, outputs, own);
        }
        let middle = shards.start + shards.len() / 2;
        let left_rows = self.range(middle).start - rows.start;
        let left = outputs.each_mut().map(|output| {
            output.split_off_mut(..output.len() / rows.len() * left_rows).unwrap_or_default()
        });
        let (own_left, own) = own.split_at_mut(own.len() / shards.len() * (shards.len() / 2));
        rayon::join(
            || self.halve(shards.start..middle, left, own_left, fill),
            || self.halve(middle..shards.end, outputs, own, fill),
        );
    }
}

/// The part of a row-major `matrix` that `rows` of this `width` take.
#[inline(always)]
pub fn part<'a, V>(matrix: &'a [V], rows: &Range<usize>, width: usize) -> &'a [V] {
    &matrix[rows.start * width..rows.end * width]
}
