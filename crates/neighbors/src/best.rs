//! The nearest rows found so far for one query.

/// A sum of powers and its row. Both are floats, so that a list of them fits a `Scratch` buffer.
pub(crate) type Found = [f64; 2];

/// Up to this many, the list is kept sorted. Longer ones are cut back when they have doubled.
const SORTED: usize = 64;

/// What a search looks for: the `k` nearest of the rows whose sums are at most `within`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) k: usize,
    pub(crate) within: f64,
}

impl Goal {
    pub(crate) fn nearest(k: usize) -> Self {
        Self { k, within: f64::MAX }
    }
}

#[derive(Debug)]
pub(crate) struct Best<'a> {
    list: &'a mut Vec<f64>,
    pub(crate) k: usize,
    /// Only what comes before this can enter. It is finite, so padding at infinity never does.
    worst: Found,
}

/// Sums and rows are never negative, so their bits sort as they do.
#[inline(always)]
fn key(found: &Found) -> u128 {
    u128::from(found[0].to_bits()) << 64 | u128::from(found[1].to_bits())
}

/// Sorts pairs of numbers that are not negative.
pub(crate) fn sort(pairs: &mut [f64]) -> &[Found] {
    let pairs = pairs.as_chunks_mut().0;
    pairs.sort_unstable_by_key(key);
    pairs
}

impl<'a> Best<'a> {
    pub(crate) fn new(goal: Goal, list: &'a mut Vec<f64>) -> Self {
        let worst = [goal.within.min(f64::MAX), f64::INFINITY];
        list.clear();
        if goal.k <= SORTED {
            list.extend(std::iter::repeat_n(worst, goal.k).flatten());
        }
        Self { list, k: goal.k, worst }
    }

    /// The largest sum that may still enter.
    #[inline(always)]
    pub(crate) fn limit(&self) -> f64 {
        self.worst[0]
    }

    #[inline(always)]
    pub(crate) fn admits(&self, sum: f64, row: u32) -> bool {
        key(&[sum, f64::from(row)]) < key(&self.worst)
    }

    #[inline(always)]
    pub(crate) fn offer(&mut self, sum: f64, row: u32) {
        if !self.admits(sum, row) {
            return;
        }
        let new = [sum, f64::from(row)];
        if self.k > SORTED {
            return self.append(new);
        }
        let list = self.list.as_chunks_mut::<2>().0;
        let mut at = list.len() - 1;
        while at > 0 && key(&new) < key(&list[at - 1]) {
            list[at] = list[at - 1];
            at -= 1;
        }
        list[at] = new;
        self.worst = list[list.len() - 1];
    }

    fn append(&mut self, new: Found) {
        self.list.extend(new);
        if self.list.len() / 4 >= self.k {
            self.worst = *self.list.as_chunks_mut().0.select_nth_unstable_by_key(self.k - 1, key).1;
            self.list.truncate(2 * self.k);
        }
    }

    /// The rows found, nearest first.
    pub(crate) fn finish(&mut self) -> &[Found] {
        let list = if self.k > SORTED { sort(self.list) } else { self.list.as_chunks().0 };
        &list[..list.partition_point(|found| found[1].is_finite()).min(self.k)]
    }
}
