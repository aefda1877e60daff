//! The push between all points, by a Barnes-Hut tree that is walked once for each leaf.

use wellfit_core_linalg::parallel::{self, Chunks};
use wellfit_core_linalg::vectorized;

use super::LANES;

/// Some leaves, in the order of a depth-first walk. Its first child follows it.
#[derive(Clone, Copy)]
struct Node<const D: usize> {
    centre: [f32; D],
    count: f32,
    /// The square of its box's longest side.
    size: f32,
    low: [f32; D],
    high: [f32; D],
    first_leaf: usize,
    /// The first node that is not below it.
    next: usize,
}

/// A balanced tree over runs of `LANES` neighbouring points.
pub(super) struct Tree<const D: usize> {
    /// The points, each with its row.
    sorted: Vec<([f32; D], u32)>,
    nodes: Vec<Node<D>>,
    opening: f32,
}

/// How many of `len` points go to the first child: half their leaves.
fn first_half(len: usize) -> usize {
    len.div_ceil(LANES) / 2 * LANES
}

fn bounds<const D: usize>(points: &[([f32; D], u32)]) -> ([f32; D], [f32; D]) {
    points.iter().fold(([f32::INFINITY; D], [f32::NEG_INFINITY; D]), |(low, high), (point, _)| {
        (
            std::array::from_fn(|axis| low[axis].min(point[axis])),
            std::array::from_fn(|axis| high[axis].max(point[axis])),
        )
    })
}

/// Halves the points along their longest side, down to the leaves. It ends on coincident points too.
fn arrange<const D: usize>(points: &mut [([f32; D], u32)]) {
    if points.len() <= LANES {
        return;
    }
    let ((low, high), half) = (bounds(points), first_half(points.len()));
    let axis =
        (0..D).max_by(|&a, &b| (high[a] - low[a]).total_cmp(&(high[b] - low[b]))).unwrap_or(0);
    points.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let (first, second) = points.split_at_mut(half);
    if half > 2000 {
        rayon::join(|| arrange(first), || arrange(second));
    } else {
        [first, second].into_iter().for_each(arrange);
    }
}

/// Appends the node of `points` and all below it.
fn summarise<const D: usize>(
    points: &[([f32; D], u32)],
    first_leaf: usize,
    nodes: &mut Vec<Node<D>>,
) -> Node<D> {
    let (at, count) = (nodes.len(), points.len() as f32);
    let mut node = Node {
        centre: [0.0; D],
        count,
        size: 0.0,
        low: [0.0; D],
        high: [0.0; D],
        first_leaf,
        next: 0,
    };
    nodes.push(node);
    if points.len() <= LANES {
        (node.low, node.high) = bounds(points);
        node.centre = std::array::from_fn(|axis| {
            points.iter().map(|(point, _)| point[axis]).sum::<f32>() / count
        });
    } else {
        let (first, second) = points.split_at(first_half(points.len()));
        let (a, b) = (
            summarise(first, first_leaf, nodes),
            summarise(second, first_leaf + first.len() / LANES, nodes),
        );
        node.centre = std::array::from_fn(|axis| {
            (a.centre[axis] * a.count + b.centre[axis] * b.count) / count
        });
        node.low = std::array::from_fn(|axis| a.low[axis].min(b.low[axis]));
        node.high = std::array::from_fn(|axis| a.high[axis].max(b.high[axis]));
    }
    node.size = (0..D).map(|axis| (node.high[axis] - node.low[axis]).powi(2)).fold(0.0, f32::max);
    node.next = nodes.len();
    nodes[at] = node;
    node
}

impl<const D: usize> Tree<D> {
    /// An `opening` of 0 sums every pair.
    pub(super) fn new(n: usize, opening: f32) -> Self {
        Self {
            sorted: (0..n as u32).map(|row| ([0.0; D], row)).collect(),
            nodes: Vec::new(),
            opening,
        }
    }

    /// Sets each point's repulsion, not yet normalised, and returns the sum of all pairs' kernel
    /// values. Points move little in a step, so only the boxes change unless asked to `rearrange`.
    pub(super) fn repel(
        &mut self,
        points: &[[f32; D]],
        rearrange: bool,
        forces: &mut [[f32; D]],
    ) -> f64 {
        self.sorted.iter_mut().for_each(|(point, row)| *point = points[*row as usize]);
        if rearrange {
            arrange(&mut self.sorted);
        }
        self.nodes.clear();
        summarise(&self.sorted, 0, &mut self.nodes);
        let mut pushes = vec![([[0.0; LANES]; D], 0.0); points.len().div_ceil(LANES)];
        Chunks::at_most(pushes.len(), 4000, 16).fill_rows(&mut pushes, |leaves, pushes| {
            let mut sources = Vec::new();
            vectorized(
                #[inline(always)]
                || {
                    for (leaf, push) in leaves.zip(pushes) {
                        *push = self.push(leaf, &mut sources)
                    }
                },
            );
            true
        });
        for (leaf, (push, _)) in self.sorted.chunks(LANES).zip(&pushes) {
            leaf.iter().enumerate().for_each(|(lane, (_, row))| {
                forces[*row as usize] = std::array::from_fn(|axis| push[axis][lane])
            });
        }
        // Each point has met itself, with a kernel value of 1.
        (parallel::sum_by(pushes.len(), |leaf| pushes[leaf].1) - points.len() as f64).max(1e-12)
    }

    fn leaf(&self, leaf: usize) -> &[([f32; D], u32)] {
        &self.sorted[leaf * LANES..self.sorted.len().min((leaf + 1) * LANES)]
    }

    /// The push on each point of one leaf, and the sum of their kernel values.
    #[inline(always)]
    fn push(&self, leaf: usize, sources: &mut Vec<([f32; D], f32)>) -> ([[f32; LANES]; D], f64) {
        let (own, mut at) = (self.leaf(leaf), 0);
        let (low, high) = bounds(own);
        sources.clear();
        while let Some(node) = self.nodes.get(at) {
            let gap = |axis: usize| {
                (low[axis] - node.centre[axis]).max(node.centre[axis] - high[axis]).max(0.0)
            };
            // The kernel is smooth within a distance of 1, so small cells pass however near they are.
            let far = node.size
                < self.opening
                    * self.opening
                    * (0..D).fold(0.25, |sum, axis| sum + gap(axis) * gap(axis));
            if far {
                sources.push((node.centre, node.count));
            } else if node.next == at + 1 {
                sources.extend(self.leaf(node.first_leaf).iter().map(|(point, _)| (*point, 1.0)));
            }
            at = if far { node.next } else { at + 1 };
        }
        let mut lanes = [[0.0; LANES]; D];
        own.iter()
            .enumerate()
            .for_each(|(lane, (point, _))| (0..D).for_each(|axis| lanes[axis][lane] = point[axis]));
        let (mut pushes, mut sums) = ([[0.0; LANES]; D], [0.0; LANES]);
        for (source, count) in sources.iter() {
            for lane in 0..LANES {
                let gaps: [f32; D] = std::array::from_fn(
                    #[inline(always)]
                    |axis| lanes[axis][lane] - source[axis],
                );
                let kernel = 1.0 / gaps.iter().fold(1.0, |sum, gap| sum + gap * gap);
                sums[lane] += count * kernel;
                (0..D).for_each(|axis| pushes[axis][lane] += count * kernel * kernel * gaps[axis]);
            }
        }
        (pushes, sums[..own.len()].iter().map(|&sum| f64::from(sum)).sum())
    }
}
