//! Growing one tree from gradients. Each thread owns a run of the rows throughout.

use std::collections::BinaryHeap;
use std::ops::Range;

use rayon::prelude::*;

use super::bins::Binned;
use super::split::{Bounds, Found, Rules, Search};
use super::sums::{Bin, Block, Gradients};
use crate::frontier::Keyed;
use crate::tree::Tree;
use crate::unchecked::partition;

/// The simple operations from which a step is shared among threads.
const SHARED_WORK: usize = 1 << 14;

/// The checked settings of a tree.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) rules: Rules,
    pub(crate) max_leaves: usize,
    pub(crate) max_depth: usize,
    pub(crate) depth_wise: bool,
}

/// Rows in the order of a tree's nodes.
#[derive(Default)]
struct Partition {
    rows: Vec<u32>,
    spans: Vec<Range<usize>>,
}

impl Partition {
    fn reset(&mut self, rows: &[u32]) {
        self.rows.clear();
        self.rows.extend_from_slice(rows);
        self.spans.clear();
        self.spans.push(0..rows.len());
    }

    fn of(&self, node: usize) -> &[u32] {
        &self.rows[self.spans[node].clone()]
    }

    fn split(&mut self, node: usize, codes: &[u8], right: &[bool; 256], spare: &mut [u32]) {
        let span = self.spans[node].clone();
        let goes_right = |_, row: u32| right[usize::from(codes[row as usize])];
        let middle = span.start + partition(&mut self.rows[span.clone()], spare, goes_right);
        self.spans.extend([span.start..middle, middle..span.end]);
    }
}

/// One thread's run of the rows.
struct Shard {
    range: Range<usize>,
    /// The rows that the tree is fitted to, and those that sampling left out.
    parts: [Partition; 2],
    spare: Vec<u32>,
    block: Block,
    histogram: Vec<Bin>,
}

/// A tree with empty leaves, and the best step of each of its nodes.
pub(crate) struct Grown {
    pub(crate) tree: Tree,
    pub(crate) steps: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Leaf {
    total: Bin,
    bounds: Bounds,
    depth: usize,
}

/// Buffers for growing tree after tree.
pub(crate) struct Grower<'a> {
    binned: &'a Binned,
    plan: &'a Plan,
    shards: Vec<Shard>,
    unused: Vec<Vec<Bin>>,
}

impl<'a> Grower<'a> {
    pub(crate) fn new(binned: &'a Binned, plan: &'a Plan, threads: usize) -> Self {
        let n = binned.n_rows;
        let count = threads.min(n * binned.cuts.len() / (2 * SHARED_WORK)).max(1);
        let shard = |at: usize| {
            let range = at * n / count..(at + 1) * n / count;
            let histogram = vec![Bin::default(); binned.n_bins()];
            Shard {
                spare: vec![0; range.len()],
                range,
                parts: Default::default(),
                block: Block::default(),
                histogram,
            }
        };
        Self { binned, plan, shards: (0..count).map(shard).collect(), unused: Vec::new() }
    }

    /// Runs `prepare` on every shard. Then, if there is a `node`, returns the histogram of its rows.
    fn pass(
        &mut self,
        work: usize,
        gradients: &Gradients<'_>,
        node: Option<usize>,
        prepare: impl Fn(&mut Shard) + Sync,
    ) -> Option<Vec<Bin>> {
        let (binned, shared) =
            (self.binned, self.shards.len() > 1 && work >= SHARED_WORK + 2 * self.binned.n_bins());
        if shared {
            self.shards.par_iter_mut().for_each(|shard| {
                prepare(shard);
                if let Some(node) = node {
                    shard.histogram.fill(Bin::default());
                    shard.block.add(
                        binned,
                        gradients,
                        shard.parts[0].of(node),
                        &mut shard.histogram,
                    );
                }
            });
        } else {
            self.shards.iter_mut().for_each(prepare);
        }
        let node = node?;
        let mut sums = self.unused.pop().unwrap_or_else(|| vec![Bin::default(); binned.n_bins()]);
        if shared {
            std::mem::swap(&mut sums, &mut self.shards[0].histogram);
            for shard in &self.shards[1..] {
                sums.iter_mut().zip(&shard.histogram).for_each(|(sum, &bin)| *sum = *sum + bin);
            }
        } else {
            sums.fill(Bin::default());
            for shard in &mut self.shards {
                shard.block.add(binned, gradients, shard.parts[0].of(node), &mut sums);
            }
        }
        Some(sums)
    }

    /// Fits a tree to `rows[0]` on `columns`, and sends `rows[1]` down it too. Both are sorted.
    pub(crate) fn grow(
        &mut self,
        gradients: &Gradients<'_>,
        rows: [&[u32]; 2],
        columns: &[usize],
    ) -> Grown {
        let (binned, plan, rules, p) =
            (self.binned, self.plan, &self.plan.rules, self.binned.cuts.len());
        let reset = |shard: &mut Shard| {
            for (part, rows) in shard.parts.iter_mut().zip(rows) {
                let position = |bound: usize| rows.partition_point(|&row| (row as usize) < bound);
                part.reset(&rows[position(shard.range.start)..position(shard.range.end)]);
            }
        };
        let histogram =
            self.pass(rows[0].len() * p, gradients, Some(0), reset).expect("a node was named");
        let total =
            histogram[..binned.starts[1]].iter().fold(Bin::default(), |sum, &bin| sum + bin);
        let root = Leaf { total, bounds: (-rules.max_step, rules.max_step), depth: 0 };

        let step = |leaf: &Leaf| rules.step(gradients.values(leaf.total), leaf.bounds).0;
        let may_split = |leaf: &Leaf| {
            leaf.depth < plan.max_depth && gradients.rows(leaf.total) / 2 >= rules.min_leaf
        };
        let search = |leaf: &Leaf, histogram: &[Bin]| {
            let search =
                Search { binned, gradients, rules, total: leaf.total, bounds: leaf.bounds };
            may_split(leaf).then(|| search.best(histogram, columns)).flatten()
        };
        let waiting = |node: usize, leaf: Leaf, found: Found, histogram: Vec<Bin>| Keyed {
            level: if plan.depth_wise { leaf.depth } else { 0 },
            gain: found.gain,
            node,
            item: (leaf, found, histogram),
        };
        let (mut tree, mut steps) = (Tree::new(gradients.values(total).1), vec![step(&root)]);
        let mut frontier = BinaryHeap::new();
        match search(&root, &histogram) {
            Some(found) => frontier.push(waiting(0, root, found, histogram)),
            None => self.unused.push(histogram),
        }
        while tree.n_leaves() < plan.max_leaves
            && let Some(Keyed { node, item: (leaf, found, mut larger), .. }) = frontier.pop()
        {
            let mut children = [found.left, leaf.total - found.left].map(|total| Leaf {
                total,
                depth: leaf.depth + 1,
                ..leaf
            });
            let (own, direction) = (children.each_ref().map(step), rules.directions[found.column]);
            if direction != 0.0 {
                let (middle, lower) = (own[0].midpoint(own[1]), usize::from(direction < 0.0));
                (children[lower].bounds.1, children[1 - lower].bounds.0) = (middle, middle);
            }
            steps.extend(own);
            let left = tree.split(
                node,
                &found.split(binned, &larger),
                children.map(|child| gradients.values(child.total).1),
            );

            let counts = children.map(|child| gradients.rows(child.total));
            let small = usize::from(counts[1] < counts[0]);
            let goes_on = tree.n_leaves() < plan.max_leaves && children.iter().any(may_split);
            let (codes, right) =
                (binned.column(found.column), found.goes_right(binned, &tree.nodes()[node]));
            let work = 2 * (counts[0] + counts[1]) + counts[small] * p;
            let smaller = self.pass(work, gradients, goes_on.then_some(left + small), |shard| {
                shard
                    .parts
                    .iter_mut()
                    .for_each(|part| part.split(node, codes, &right, &mut shard.spare));
            });
            let Some(smaller) = smaller else {
                self.unused.push(larger);
                continue;
            };
            let of_smaller = || search(&children[small], &smaller);
            let mut of_larger = || {
                larger.iter_mut().zip(&smaller).for_each(|(sum, &bin)| *sum = *sum - bin);
                search(&children[1 - small], &larger)
            };
            let best = if self.shards.len() > 1 && 8 * smaller.len() >= SHARED_WORK {
                rayon::join(of_larger, of_smaller)
            } else {
                (of_larger(), of_smaller())
            };
            for (side, found, histogram) in [(1 - small, best.0, larger), (small, best.1, smaller)]
            {
                match found {
                    Some(found) => {
                        frontier.push(waiting(left + side, children[side], found, histogram))
                    }
                    None => self.unused.push(histogram),
                }
            }
        }
        self.unused.extend(frontier.into_iter().map(|waiting| waiting.item.2));
        Grown { tree, steps }
    }

    /// The rows that a node of the last tree was fitted to, in order.
    pub(crate) fn rows_of(&self, node: usize) -> Vec<u32> {
        self.shards.iter().flat_map(|shard| shard.parts[0].of(node)).copied().collect()
    }

    /// Adds the leaves of the last tree to the scores of its rows.
    pub(crate) fn add_leaves(&self, tree: &Tree, mut scores: &mut [f64]) {
        let add = |(shard, scores): (&Shard, &mut [f64])| {
            for node in (0..tree.n_nodes()).filter(|&node| tree.is_leaf(node)) {
                let value = tree.leaf(node)[0].1;
                for part in &shard.parts {
                    part.of(node)
                        .iter()
                        .for_each(|&row| scores[row as usize - shard.range.start] += value);
                }
            }
        };
        let runs = self
            .shards
            .iter()
            .filter_map(|shard| Some((shard, scores.split_off_mut(..shard.range.len())?)));
        runs.collect::<Vec<_>>().into_par_iter().for_each(add);
    }
}
