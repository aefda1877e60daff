//! Disjoint sets of rows.

pub(crate) struct Forest(Vec<usize>);

impl Forest {
    pub(crate) fn new(len: usize) -> Self {
        Self((0..len).collect())
    }

    pub(crate) fn root(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }

    /// Puts the set of `item` under that of `parent`.
    pub(crate) fn join(&mut self, item: usize, parent: usize) {
        let (item, parent) = (self.root(item), self.root(parent));
        self.0[item] = parent;
    }

    /// Numbers the sets of `items` in the order in which they first occur.
    pub(crate) fn labels(
        &mut self,
        items: impl Iterator<Item = Option<usize>>,
    ) -> Vec<Option<usize>> {
        let (mut labels, mut next) = (vec![None; self.0.len()], 0..);
        items
            .map(|item| {
                item.map(|item| {
                    *labels[self.root(item)].get_or_insert_with(|| next.next().unwrap_or(0))
                })
            })
            .collect()
    }
}
