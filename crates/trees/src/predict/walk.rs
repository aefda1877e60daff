//! Walks from the root to a leaf. Many are in flight at once, so that none waits for memory or
//! for a mispredicted branch.
#![allow(unsafe_code)]

use wellfit_core::{AnyView, Float, View, with_view};
use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::prefetch;

use crate::tree::Tree;
use crate::unchecked::at;

/// The walks in flight.
const WALKS: usize = 256;

/// The steps after which finished walks are first set aside, and those between later times.
const FIRST_STEPS: usize = 8;
const LATER_STEPS: usize = 4;

/// The child of node `index` that a row goes to; a leaf's is itself. `PLAIN` skips the handling of
/// categories and missing values.
///
/// # Safety
/// `index` is a node of `tree`, and `values` has `tree.width()` values from `start` on.
#[inline(always)]
unsafe fn step<const PLAIN: bool, F: Float>(
    tree: &Tree,
    index: u32,
    values: &[F],
    start: usize,
) -> u32 {
    // SAFETY: the caller's promise, and the tree's columns are below its width.
    let (node, value) = unsafe {
        let node = at(tree.nodes(), index as usize);
        (node, at(values, start + node.column()).as_f64())
    };
    let child = node.left
        + u32::from(if PLAIN { value > node.threshold() } else { tree.goes_right(node, value) });
    prefetch(tree.nodes().as_ptr().wrapping_add(child as usize));
    child
}

/// Takes the walks `0..count` from node 0 to their leaves, by `step(walk, node)`.
#[inline(always)]
fn descend(count: usize, leaves: &mut [u32; WALKS], step: impl Fn(usize, u32) -> u32) {
    let mut walking: [u8; WALKS] = std::array::from_fn(|walk| walk as u8);
    let (mut nodes, mut before, mut count) = ([0; WALKS], [0; WALKS], count.min(WALKS));
    let mut steps = FIRST_STEPS;
    while count > 0 {
        // Each pass is one step of every walk, so that none of its loads depends on another.
        for _ in 0..steps {
            for position in 0..count.min(WALKS) {
                before[position] = nodes[position];
                nodes[position] = step(walking[position].into(), nodes[position]);
            }
        }
        let mut kept = 0;
        for position in 0..count.min(WALKS) {
            let (walk, node) = (walking[position], nodes[position]);
            (leaves[usize::from(walk)], walking[kept % WALKS], nodes[kept % WALKS]) =
                (node, walk, node);
            kept += usize::from(node != before[position]);
        }
        (count, steps) = (kept, LATER_STEPS);
    }
}

/// Calls `reached(row, leaf)` for each row of `values`, which are `width` long.
#[inline(always)]
fn walk_rows<F: Float>(
    tree: &Tree,
    values: &[F],
    width: usize,
    missing: bool,
    mut reached: impl FnMut(usize, usize),
) {
    assert!(tree.width() <= width);
    let mut leaves = [0; WALKS];
    for rows in blocks(0..values.len() / width, WALKS) {
        let values = &values[rows.start * width..rows.end * width];
        if missing || tree.has_categories() {
            // SAFETY: nodes are the root or what `step` returned, and each walk has a whole row.
            descend(rows.len(), &mut leaves, |walk, node| unsafe {
                step::<false, F>(tree, node, values, walk * width)
            });
        } else {
            // SAFETY: as above.
            descend(rows.len(), &mut leaves, |walk, node| unsafe {
                step::<true, F>(tree, node, values, walk * width)
            });
        }
        leaves[..rows.len()].iter().for_each(|&leaf| prefetch(tree.leaf(leaf as usize).as_ptr()));
        rows.zip(&leaves).for_each(|(row, &leaf)| reached(row, leaf as usize));
    }
}

/// The first `width` columns of the given rows, row after row.
fn packed<F: Float>(
    x: View<'_, F>,
    rows: impl ExactSizeIterator<Item = usize>,
    width: usize,
) -> Vec<F> {
    let (mut values, mut buffer, x) =
        (Vec::with_capacity(rows.len() * width), Vec::new(), x.cols(0..width));
    rows.for_each(|row| values.extend_from_slice(x.read_row(row, &mut buffer)));
    values
}

/// Adds the trees' leaves to `scores`, which has a run for each output.
pub(crate) fn add_rows(trees: &[Tree], x: AnyView<'_>, missing: bool, scores: &mut [&mut [f64]]) {
    let width = trees.iter().map(Tree::width).max().unwrap_or(1);
    // A tree stays in the cache while many rows stream past it; a few trees need no such care.
    let bytes = if trees.len() > 4 { 1 << 24 } else { 1 << 17 };
    let count = (x.n_rows() * width * size_of::<f64>()).div_ceil(bytes).max(1);
    for rows in blocks(0..x.n_rows(), x.n_rows().div_ceil(count).max(WALKS)) {
        with_view!(x, x => {
            let values = packed(x, rows.clone(), width);
            for tree in trees {
                walk_rows(tree, &values, width, missing, |row, leaf| {
                    for &(output, value) in tree.leaf(leaf) {
                        scores[output as usize][rows.start + row] += value;
                    }
                });
            }
        });
    }
}

/// The leaf of each of the given rows.
pub(crate) fn leaves_of(tree: &Tree, x: AnyView<'_>, rows: &[u32]) -> Vec<u32> {
    let mut leaves = Vec::with_capacity(rows.len());
    for rows in rows.chunks(WALKS) {
        with_view!(x, x => {
            let values = packed(x, rows.iter().map(|&row| row as usize), tree.width());
            walk_rows(tree, &values, tree.width(), true, |_, leaf| leaves.push(leaf as u32));
        });
    }
    leaves
}

/// Adds the leaves that one row reaches to `scores`.
pub(crate) fn add_row(trees: &[Tree], row: &[f64], missing: bool, scores: &mut [f64]) {
    let mut leaves = [0; WALKS];
    for trees in trees.chunks(WALKS) {
        assert!(trees.iter().all(|tree| tree.width() <= row.len()));
        if missing || trees.iter().any(Tree::has_categories) {
            // SAFETY: walks are below the number of trees, nodes are the root or what `step`
            // returned for that tree, and the row is wide enough.
            descend(trees.len(), &mut leaves, |walk, node| unsafe {
                step::<false, f64>(at(trees, walk), node, row, 0)
            });
        } else {
            // SAFETY: as above.
            descend(trees.len(), &mut leaves, |walk, node| unsafe {
                step::<true, f64>(at(trees, walk), node, row, 0)
            });
        }
        let entries = trees.iter().zip(&leaves).flat_map(|(tree, &leaf)| tree.leaf(leaf as usize));
        super::add_entries(entries.map(|&(output, value)| (output as usize, value)), scores);
    }
}
