//! Minimal cost-complexity pruning (Breiman et al., 1984).

use std::collections::BinaryHeap;

use crate::frontier::Keyed;
use crate::tree::Tree;

/// The penalties at which a tree loses branches, from none to all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PruningPath {
    /// Values for `ccp_alpha`, rising from 0.
    pub alphas: Vec<f64>,
    /// The weighted mean impurity of the leaves that each value keeps.
    pub impurities: Vec<f64>,
    /// The number of those leaves.
    pub leaves: Vec<usize>,
}

/// The penalty at which each split goes, unless one above it went before, and the whole path.
///
/// A split goes together with the branches below it that would outlast it, at their mean gain.
pub(super) fn weakest_links(tree: &Tree, root_impurity: f64) -> (Vec<f64>, PruningPath) {
    // The branches under each node, keyed by their mean gain, with their number of splits.
    let mut branches: Vec<BinaryHeap<Keyed<usize>>> =
        (0..tree.n_nodes()).map(|_| BinaryHeap::new()).collect();
    let mut alphas = vec![0.0; tree.n_nodes()];
    for node in tree.splits().rev() {
        let left = tree.nodes()[node].left as usize;
        let mut below = std::mem::take(&mut branches[left]);
        below.append(&mut std::mem::take(&mut branches[left + 1]));
        let (mut gain, mut splits) = (tree.gain(node) / tree.weight(0), 1);
        while below.peek().is_some_and(|top| top.gain >= gain / splits as f64)
            && let Some(top) = below.pop()
        {
            (gain, splits) = (gain + top.gain * top.item as f64, splits + top.item);
        }
        alphas[node] = gain / splits as f64;
        below.push(Keyed { level: 0, gain: alphas[node], node, item: splits });
        branches[node] = below;
    }
    let (mut steps, mut impurity, mut leaves) = (Vec::<(f64, f64, usize)>::new(), root_impurity, 1);
    while let Some(Keyed { gain, item: splits, .. }) = branches[0].pop() {
        if gain > 0.0 && steps.last().is_none_or(|last| gain < last.0) {
            steps.push((gain, impurity, leaves));
        }
        (impurity, leaves) = ((impurity - gain * splits as f64).max(0.0), leaves + splits);
    }
    steps.push((0.0, impurity, leaves));
    let (path_alphas, impurities, leaves) = steps.into_iter().rev().collect();
    (alphas, PruningPath { alphas: path_alphas, impurities, leaves })
}
