//! One fitted tree, as flat arrays, so that no operation on it recurses.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, check};

const MISSING_RIGHT: u32 = 1 << 31;
const CATEGORICAL: u32 = 1 << 30;

/// The most columns, since a node keeps two flags beside its column.
pub(crate) const MAX_COLUMNS: usize = CATEGORICAL as usize;

/// Category codes are below this.
pub(crate) const MAX_CATEGORIES: usize = 1 << 16;

/// The bits of a NaN, with room below them for a [`Node::span`].
const NOT_A_THRESHOLD: u64 = 0x7ff8 << 48;

/// The longest span, and so the most classes.
pub(crate) const MAX_SPAN: usize = (1 << 19) - 1;

/// An output, and what a leaf adds to it.
pub(crate) type Entry = (u32, f64);

/// A split or a leaf. A leaf is its own left child, and no value is above its threshold, so a walk
/// may take more steps than it needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u32, u32)", into = "(u64, u32, u32)")]
pub(crate) struct Node {
    /// A threshold's bits, or a NaN that holds a span of the tree's entries or sets.
    test: u64,
    column: u32,
    /// The right child comes next.
    pub(crate) left: u32,
}

impl From<(u64, u32, u32)> for Node {
    fn from((test, column, left): (u64, u32, u32)) -> Self {
        Self { test, column, left }
    }
}

impl From<Node> for (u64, u32, u32) {
    fn from(node: Node) -> Self {
        (node.test, node.column, node.left)
    }
}

fn boxed(start: usize, len: usize) -> u64 {
    NOT_A_THRESHOLD | (len as u64) << 32 | start as u64
}

/// The category that `value` stands for, if it is a code.
#[inline(always)]
pub(crate) fn category(value: f64) -> Option<usize> {
    let code = value as u16;
    (f64::from(code) == value).then_some(code.into())
}

impl Node {
    fn leaf(index: usize) -> Self {
        Self { test: NOT_A_THRESHOLD, column: 0, left: index as u32 }
    }

    #[inline(always)]
    pub(crate) fn threshold(&self) -> f64 {
        f64::from_bits(self.test)
    }

    #[inline(always)]
    pub(crate) fn column(&self) -> usize {
        (self.column & (CATEGORICAL - 1)) as usize
    }

    #[inline(always)]
    pub(crate) fn missing_right(&self) -> bool {
        self.column & MISSING_RIGHT != 0
    }

    #[inline(always)]
    pub(crate) fn is_categorical(&self) -> bool {
        self.column & CATEGORICAL != 0
    }

    #[inline(always)]
    fn span(&self) -> std::ops::Range<usize> {
        let start = self.test as u32 as usize;
        start..start + ((self.test >> 32) as usize & MAX_SPAN)
    }
}

/// How a split divides the values that are present.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    Threshold(f64),
    /// The codes that go left, and those that go right.
    Categories(Box<[Vec<u32>; 2]>),
}

/// A split as a grower found it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Split {
    pub(crate) column: usize,
    pub(crate) test: Test,
    /// `None` if no value was missing; such values then follow the heavier child.
    pub(crate) missing_right: Option<bool>,
    pub(crate) gain: f64,
}

impl Split {
    /// Whether missing values go right, given the children's weights.
    pub(crate) fn missing_side(&self, weights: [f64; 2]) -> bool {
        self.missing_right.unwrap_or(weights[1] > weights[0])
    }

    fn of(column: usize, condition: Condition, missing_right: bool, gain: f64) -> Self {
        let test = match condition {
            Condition::AtMost(threshold) => Test::Threshold(threshold),
            Condition::Among(codes) => Test::Categories([codes.clone(), codes].into()),
        };
        Self { column, test, missing_right: Some(missing_right), gain }
    }
}

/// A threshold that separates `low` from `high`, as near their middle as there is one.
pub(crate) fn between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    if middle < high { middle } else { low }
}

/// The threshold of a split that separates missing values from all others.
pub(crate) const ALL_PRESENT: f64 = f64::MAX;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Parts {
    nodes: Vec<Node>,
    /// Each node's weight and gain, apart from what predicting reads.
    statistics: Vec<[f64; 2]>,
    entries: Vec<Entry>,
    /// Bit sets of the categories that do not follow missing values.
    sets: Vec<u64>,
}

/// One fitted tree. Node 0 is its root, and children come after their parents.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Tree {
    // Invariant, on which walks rely: there is a root; children are in range; a leaf has a NaN
    // threshold and no flags; every node's column is below `width`.
    parts: Parts,
    width: usize,
}

impl Serialize for Tree {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parts.serialize(serializer)
    }
}

impl TryFrom<Parts> for Tree {
    type Error = Error;

    fn try_from(parts: Parts) -> Result<Self> {
        let Parts { nodes, statistics, entries, sets } = &parts;
        let mut reached = vec![false; nodes.len()];
        let mut sound = !nodes.is_empty() && nodes.len() == statistics.len();
        for (index, node) in nodes.iter().enumerate() {
            let (left, boxed) =
                (node.left as usize, node.test & NOT_A_THRESHOLD == NOT_A_THRESHOLD);
            sound &= reached[index] == (index > 0);
            if left == index {
                sound &= boxed && node.column == 0 && node.span().end <= entries.len();
            } else if let Some(children @ [false, false]) = reached.get_mut(left..left + 2) {
                children.fill(true);
                sound &= left > index;
                sound &= match node.is_categorical() {
                    true => {
                        boxed
                            && node.span().end <= sets.len()
                            && node.span().len() <= MAX_CATEGORIES / 64
                    }
                    false => node.threshold().is_finite(),
                };
            } else {
                sound = false;
            }
        }
        // Spans that overlapped could make a small file stand for a huge tree.
        let spans = nodes.iter().filter(|node| node.threshold().is_nan());
        sound &= spans.map(|node| node.span().len()).sum::<usize>() <= entries.len() + sets.len();
        sound &= entries.iter().all(|entry| entry.1.is_finite());
        check::invariant(sound, "its nodes do not form a tree")?;
        let width = nodes.iter().map(Node::column).max().unwrap_or(0) + 1;
        Ok(Self { parts, width })
    }
}

/// What a split asks of a value.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// Values up to this go left.
    AtMost(f64),
    /// These categories go to the side that missing values do not. All others count as missing.
    Among(Vec<u32>),
}

/// One node of a [`Tree`].
#[derive(Clone, Debug, PartialEq)]
pub enum NodeView<'a> {
    /// The outputs that the leaf adds to, such as classes, and the amounts.
    Leaf(&'a [(u32, f64)]),
    /// A question about one column.
    Split {
        /// The column.
        column: usize,
        /// The question.
        condition: Condition,
        /// Whether missing values go right.
        missing_right: bool,
        /// The left child and the right one.
        children: [usize; 2],
    },
}

impl Tree {
    /// A tree of one empty leaf.
    pub(crate) fn new(weight: f64) -> Self {
        let (nodes, statistics) = (vec![Node::leaf(0)], vec![[weight, 0.0]]);
        Self { parts: Parts { nodes, statistics, entries: Vec::new(), sets: Vec::new() }, width: 1 }
    }

    /// Turns a leaf into a split with two empty leaves of these weights. Returns the left one.
    pub(crate) fn split(&mut self, index: usize, split: &Split, weights: [f64; 2]) -> usize {
        assert!(split.column < MAX_COLUMNS);
        let Parts { nodes, statistics, sets, .. } = &mut self.parts;
        let missing_right = split.missing_side(weights);
        let (test, kind) = match &split.test {
            Test::Threshold(threshold) => (threshold.to_bits(), 0),
            Test::Categories(sides) => {
                let (codes, start) = (&sides[usize::from(!missing_right)], sets.len());
                let words = codes.iter().max().map_or(0, |&most| most as usize / 64 + 1);
                sets.resize(start + words, 0);
                codes.iter().for_each(|&code| sets[start + code as usize / 64] |= 1 << (code % 64));
                (boxed(start, words), CATEGORICAL)
            }
        };
        let (left, side) = (nodes.len(), if missing_right { MISSING_RIGHT } else { 0 });
        nodes[index] = Node { test, column: split.column as u32 | kind | side, left: left as u32 };
        statistics[index][1] = split.gain;
        nodes.extend([Node::leaf(left), Node::leaf(left + 1)]);
        statistics.extend(weights.map(|weight| [weight, 0.0]));
        self.width = self.width.max(split.column + 1);
        left
    }

    pub(crate) fn set_leaf(&mut self, index: usize, entries: &[Entry]) {
        assert!(self.is_leaf(index));
        self.parts.nodes[index].test = boxed(self.parts.entries.len(), entries.len());
        self.parts.entries.extend_from_slice(entries);
    }

    /// Builds a tree that was fitted elsewhere. `node` gives any of its `count` nodes, with that
    /// node's [`weight`](Self::weight) and [`gain`](Self::gain). Node 0 is the root, and those that
    /// it does not lead to are left out.
    pub fn from_nodes<'a>(
        count: usize,
        mut node: impl FnMut(usize) -> Result<(NodeView<'a>, f64, f64)>,
    ) -> Result<Self> {
        let (mut tree, mut former, mut index) = (Self::new(0.0), vec![0], 0);
        let mut reached = vec![false; count];
        while let Some(&old) = former.get(index) {
            let fresh = reached.get_mut(old).is_some_and(|seen| !std::mem::replace(seen, true));
            check::invariant(fresh, "its nodes do not form a tree")?;
            let (view, weight, gain) = node(old)?;
            match view {
                NodeView::Leaf(entries) => {
                    check::invariant(entries.len() <= MAX_SPAN, "a leaf has too many outputs")?;
                    tree.set_leaf(index, entries);
                }
                NodeView::Split { column, condition, missing_right, children } => {
                    let coded = !matches!(&condition, Condition::Among(codes)
                        if codes.iter().any(|&code| code as usize >= MAX_CATEGORIES));
                    check::invariant(coded && column < MAX_COLUMNS, "a split is out of range")?;
                    tree.split(index, &Split::of(column, condition, missing_right, gain), [0.0; 2]);
                    former.extend(children);
                }
            }
            tree.parts.statistics[index][0] = weight;
            index += 1;
        }
        tree.parts.try_into()
    }

    /// The splits that `keep` accepts along with all above them, with empty leaves, and the former
    /// index of each node.
    pub(crate) fn pruned(&self, keep: impl Fn(usize) -> bool) -> (Self, Vec<usize>) {
        let (mut tree, mut former, mut index) = (Self::new(self.weight(0)), vec![0], 0);
        while let Some(&old) = former.get(index) {
            if let NodeView::Split { column, condition, missing_right, children } = self.node(old)
                && keep(old)
            {
                let split = Split::of(column, condition, missing_right, self.gain(old));
                tree.split(index, &split, children.map(|child| self.weight(child)));
                former.extend(children);
            }
            index += 1;
        }
        (tree, former)
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.parts.nodes.shrink_to_fit();
        self.parts.statistics.shrink_to_fit();
        self.parts.entries.shrink_to_fit();
    }

    #[inline(always)]
    pub(crate) fn nodes(&self) -> &[Node] {
        &self.parts.nodes
    }

    /// The columns that a row needs.
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn has_categories(&self) -> bool {
        !self.parts.sets.is_empty()
    }

    /// The outputs that its leaves add to, sorted.
    pub(crate) fn outputs(&self) -> Vec<u32> {
        let mut outputs: Vec<u32> = self.entries().iter().map(|entry| entry.0).collect();
        outputs.sort_unstable();
        outputs.dedup();
        outputs
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.parts.entries
    }

    #[inline(always)]
    pub(crate) fn is_leaf(&self, index: usize) -> bool {
        self.parts.nodes[index].left as usize == index
    }

    #[inline(always)]
    pub(crate) fn leaf(&self, index: usize) -> &[Entry] {
        &self.parts.entries[self.parts.nodes[index].span()]
    }

    /// The indices of the splits, parents first.
    pub(crate) fn splits(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.n_nodes()).filter(|&index| !self.is_leaf(index))
    }

    /// The categories that do not follow missing values at a categorical split.
    pub(crate) fn categories(&self, node: &Node) -> impl Iterator<Item = u32> {
        let words = self.parts.sets[node.span()].iter().zip((0..).step_by(64));
        words.flat_map(|(&word, base)| {
            let rest = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
            rest.take_while(|&word| word != 0).map(move |word| base + word.trailing_zeros())
        })
    }

    #[inline(always)]
    pub(crate) fn goes_right(&self, node: &Node, value: f64) -> bool {
        if node.is_categorical() {
            let set = &self.parts.sets[node.span()];
            let listed =
                |code: usize| set.get(code / 64).is_some_and(|word| word >> (code % 64) & 1 == 1);
            return category(value).is_some_and(listed) != node.missing_right();
        }
        (value > node.threshold()) | (value.is_nan() & node.missing_right())
    }

    /// The number of splits and leaves.
    pub fn n_nodes(&self) -> usize {
        self.parts.nodes.len()
    }

    /// The number of leaves.
    pub fn n_leaves(&self) -> usize {
        self.n_nodes().div_ceil(2)
    }

    /// The most splits on the way to a leaf.
    pub fn depth(&self) -> usize {
        let mut depths = vec![0; self.n_nodes()];
        for index in self.splits() {
            let depth = depths[index] + 1;
            depths[self.parts.nodes[index].left as usize..][..2].fill(depth);
        }
        depths.into_iter().max().unwrap_or(0)
    }

    /// One node.
    ///
    /// # Panics
    /// If it is out of range, as do [`weight`](Self::weight) and [`gain`](Self::gain).
    pub fn node(&self, index: usize) -> NodeView<'_> {
        let node = &self.parts.nodes[index];
        if self.is_leaf(index) {
            return NodeView::Leaf(self.leaf(index));
        }
        let condition = match node.is_categorical() {
            true => Condition::Among(self.categories(node).collect()),
            false => Condition::AtMost(node.threshold()),
        };
        let (column, left) = (node.column(), node.left as usize);
        NodeView::Split {
            column,
            condition,
            missing_right: node.missing_right(),
            children: [left, left + 1],
        }
    }

    /// The weight of the training rows that reached a node; in gradient boosting, their curvature.
    pub fn weight(&self, index: usize) -> f64 {
        self.parts.statistics[index][0]
    }

    /// How much a split lowered the weighted impurity, or its gain in gradient boosting. It is 0
    /// for a leaf.
    pub fn gain(&self, index: usize) -> f64 {
        self.parts.statistics[index][1]
    }
}
