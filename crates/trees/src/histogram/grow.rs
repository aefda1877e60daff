//! Growing one tree from gradients.
//!
//! Threads split different leaves at once, the most promising first. A split enters the tree only
//! when its turn comes, and sums are exact, so the tree is the one that a single thread grows.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock};

use rayon::prelude::*;
use wellfit_core::{Collective, Result};

use super::bins::Binned;
use super::expand::{Buffers, Expander, Leaf, SHARED_WORK, Splittable};
use super::owners::Owners;
use super::rows::Run;
use super::split::Rules;
use super::sums::Gradients;
use crate::frontier::Keyed;
use crate::tree::{Split, Tree};

/// The checked settings of a tree.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) rules: Rules,
    pub(crate) max_leaves: usize,
    pub(crate) max_depth: usize,
    pub(crate) depth_wise: bool,
}

/// A tree with empty leaves, and the best step of each of its nodes.
pub(crate) struct Grown {
    pub(crate) tree: Tree,
    pub(crate) steps: Vec<f64>,
}

/// For each node and shard: where its fitted rows are, and its left-out ones.
type Spans = Vec<Vec<[Range<usize>; 2]>>;

/// A leaf that has been found, whether or not it will be in the tree.
struct Slot<'r> {
    leaf: Leaf<'r>,
    /// Its level and gain, if it has a split.
    key: Option<(usize, f64)>,
    /// That split once it is carried out, and the slot of its left child.
    done: Option<(Split, usize)>,
}

/// What the threads share.
struct Growth<'r> {
    grown: Grown,
    spans: Spans,
    slots: Vec<Slot<'r>>,
    /// The tree's leaves that have a split, with their slots.
    frontier: BinaryHeap<Keyed<usize>>,
    /// The slots that no thread has taken, and some that one has.
    untaken: BinaryHeap<Keyed<()>>,
    /// The splits that were begun and are not in the tree.
    ahead: usize,
    workers: usize,
}

impl<'r> Growth<'r> {
    fn add(&mut self, leaf: Leaf<'r>, plan: &Plan) {
        let key = leaf
            .next
            .as_ref()
            .map(|next| (if plan.depth_wise { leaf.depth } else { 0 }, next.gain()));
        let node = self.slots.len();
        self.untaken.extend(key.map(|(level, gain)| Keyed { level, gain, node, item: () }));
        self.slots.push(Slot { leaf, key, done: None });
    }

    /// Makes a slot the tree's next node.
    fn adopt(&mut self, slot: usize) {
        let (Slot { leaf, key, .. }, node) = (&mut self.slots[slot], self.grown.steps.len());
        self.frontier.extend(key.map(|(level, gain)| Keyed { level, gain, node, item: slot }));
        self.grown.steps.push(leaf.step);
        self.spans.push(std::mem::take(&mut leaf.spans));
    }

    /// Enters the splits whose turn it is. Returns a leaf worth splitting next, if there is one,
    /// with its slot and whether the tree goes on after it.
    fn next(&mut self, plan: &Plan) -> Option<(usize, Splittable<'r>, bool)> {
        loop {
            let left = plan.max_leaves - self.grown.tree.n_leaves();
            let &Keyed { node, item: due, .. } = self.frontier.peek().filter(|_| left > 0)?;
            if let Some((split, first)) = self.slots[due].done.take() {
                self.frontier.pop();
                self.grown.tree.split(
                    node,
                    &split,
                    [first, first + 1].map(|slot| self.slots[slot].leaf.weight),
                );
                (first..first + 2).for_each(|slot| self.adopt(slot));
                self.ahead -= 1;
                continue;
            }
            let slot = match self.slots[due].leaf.next {
                Some(_) => due,
                None if self.ahead < left => self.untaken.pop()?.node,
                None => return None,
            };
            if let Some(leaf) = self.slots[slot].leaf.next.take() {
                self.ahead += 1;
                return Some((slot, leaf, left > 1));
            }
        }
    }
}

fn lock<'a, 'r>(growth: &'a Mutex<Growth<'r>>) -> MutexGuard<'a, Growth<'r>> {
    growth.lock().expect("nothing panics under the lock")
}

/// Splits leaves until none is left to take. It never waits: whoever finishes a split goes on.
fn work<'s, 'r: 's>(
    scope: &rayon::Scope<'s>,
    growth: &'s Mutex<Growth<'r>>,
    expander: &'s Expander<'_>,
    threads: usize,
) {
    let mut shared = lock(growth);
    while let Some((slot, leaf, goes_on)) = shared.next(expander.plan) {
        let help = shared.workers < threads && shared.frontier.len() > 1;
        shared.workers += usize::from(help);
        drop(shared);
        if help {
            scope.spawn(move |scope| work(scope, growth, expander, threads));
        }
        let (split, children) = expander.expand(leaf, goes_on);
        shared = lock(growth);
        shared.slots[slot].done = Some((split, shared.slots.len()));
        children.into_iter().for_each(|child| shared.add(child, expander.plan));
    }
    shared.workers -= 1;
}

/// A run of the rows, which one thread takes when a leaf is large.
struct Shard {
    range: Range<usize>,
    /// The rows that the tree is fitted to, and those that sampling left out, in the order of its nodes.
    parts: [Vec<u32>; 2],
}

/// Buffers for growing tree after tree.
pub(crate) struct Grower<'a> {
    binned: &'a Binned,
    plan: &'a Plan,
    shards: Vec<Shard>,
    spans: Spans,
    buffers: Vec<Buffers>,
    owners: Owners<'a>,
}

impl<'a> Grower<'a> {
    pub(crate) fn new(
        binned: &'a Binned,
        plan: &'a Plan,
        threads: usize,
        collective: &'a dyn Collective,
    ) -> Self {
        let n = binned.n_rows;
        let count = threads.min(2 * n * binned.cuts.len() / SHARED_WORK).max(1);
        let shard = |at: usize| Shard {
            range: at * n / count..(at + 1) * n / count,
            parts: Default::default(),
        };
        let buffers = (0..count).map(|_| Buffers::default()).collect();
        Self {
            binned,
            plan,
            shards: (0..count).map(shard).collect(),
            spans: Vec::new(),
            buffers,
            owners: Owners::new(binned, collective),
        }
    }

    /// Fits a tree to `rows[0]` on `columns`, and sends `rows[1]` down it too. Both are sorted.
    pub(crate) fn grow(
        &mut self,
        gradients: &Gradients<'_>,
        rows: [&[u32]; 2],
        columns: &[usize],
    ) -> Result<Grown> {
        let Self { binned, plan, ref mut shards, ref buffers, ref owners, .. } = *self;
        let expander = Expander {
            binned,
            plan,
            gradients,
            columns: owners.own_among(columns),
            buffers,
            owners,
            failure: OnceLock::new(),
        };
        // Processes must split the same leaves in the same order.
        let threads = if owners.alone() { shards.len() } else { 1 };
        let shares = shards.par_iter_mut().map(|Shard { range, parts }| {
            for (part, rows) in parts.iter_mut().zip(rows) {
                let position = |bound: usize| rows.partition_point(|&row| (row as usize) < bound);
                rows[position(range.start)..position(range.end)].clone_into(part);
            }
            parts.each_mut().map(|rows| Run { start: 0, rows })
        });
        let root = expander.root(shares.collect());
        let mut growth = Growth {
            grown: Grown { tree: Tree::new(root.weight), steps: Vec::new() },
            spans: Vec::new(),
            slots: Vec::new(),
            frontier: BinaryHeap::new(),
            untaken: BinaryHeap::new(),
            ahead: 0,
            workers: 1,
        };
        growth.add(root, plan);
        growth.adopt(0);
        let growth = Mutex::new(growth);
        rayon::in_place_scope(|scope| work(scope, &growth, &expander, threads));
        let Growth { grown, spans, slots, .. } =
            growth.into_inner().expect("nothing panics under the lock");
        slots.into_iter().filter_map(|slot| slot.leaf.next).for_each(|leaf| expander.abandon(leaf));
        self.spans = spans;
        expander.failure.into_inner().map_or(Ok(grown), Err)
    }

    /// The rows that a node of the last tree was fitted to, in order.
    pub(crate) fn rows_of(&self, node: usize) -> Vec<u32> {
        let runs = self
            .shards
            .iter()
            .zip(&self.spans[node])
            .map(|(shard, spans)| &shard.parts[0][spans[0].clone()]);
        let mut rows = runs.collect::<Vec<_>>().concat();
        // A split that was begun in vain has reordered them.
        rows.sort();
        rows
    }

    /// Adds the leaves of the last tree to the scores of its rows.
    pub(crate) fn add_leaves(&self, tree: &Tree, mut scores: &mut [f64]) {
        let add = |(at, (shard, scores)): (usize, (&Shard, &mut [f64]))| {
            for node in (0..tree.n_nodes()).filter(|&node| tree.is_leaf(node)) {
                let value = tree.leaf(node)[0].1;
                for (part, span) in shard.parts.iter().zip(&self.spans[node][at]) {
                    part[span.clone()]
                        .iter()
                        .for_each(|&row| scores[row as usize - shard.range.start] += value);
                }
            }
        };
        let runs = self
            .shards
            .iter()
            .filter_map(|shard| Some((shard, scores.split_off_mut(..shard.range.len())?)));
        runs.collect::<Vec<_>>().into_par_iter().enumerate().for_each(add);
    }
}
