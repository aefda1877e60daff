//! The leaves that wait to be split.

use std::cmp::Ordering;

/// An item for a `BinaryHeap`, ordered by its key alone.
pub(crate) struct Keyed<T> {
    /// The lowest level comes first, then the highest gain, then the lowest node.
    pub(crate) level: usize,
    pub(crate) gain: f64,
    pub(crate) node: usize,
    pub(crate) item: T,
}

impl<T> Ord for Keyed<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other
            .level
            .cmp(&self.level)
            .then(self.gain.total_cmp(&other.gain))
            .then(other.node.cmp(&self.node))
    }
}

impl<T> PartialOrd for Keyed<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Keyed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Keyed<T> {}
