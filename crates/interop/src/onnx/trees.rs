//! Trees, forests and boosting.

use wellfit_core::{Classes, Label, Result};
use wellfit_trees::{
    Committee, Condition, Ensemble, NodeView, Origin, Tree, TreeClassifier, TreeRegressor,
};

use super::Attribute::{Int, Ints, Tensor, Texts};
use super::graph::ML;
use super::{Answer, Element, Graph, ToOnnx, Value, unsupported};

/// The columns of the operator's tables of nodes and of leaf values.
#[derive(Default)]
struct Tables {
    /// Tree, node, column, where to go if true and if false, and whether a missing value is true.
    nodes: [Vec<i64>; 6],
    modes: Vec<String>,
    thresholds: Vec<f64>,
    /// Tree, node and output.
    leaves: [Vec<i64>; 3],
    values: Vec<f64>,
}

fn push_row<const N: usize>(table: &mut [Vec<i64>; N], row: [usize; N]) {
    table.iter_mut().zip(row).for_each(|(column, value)| column.push(value as i64));
}

impl Tables {
    fn node(&mut self, mode: &str, threshold: f64, row: [usize; 6]) {
        push_row(&mut self.nodes, row);
        self.modes.push(mode.into());
        self.thresholds.push(threshold);
    }

    fn leaf(&mut self, tree: usize, node: usize, entries: &[(u32, f64)]) {
        self.node("LEAF", 0.0, [tree, node, 0, 0, 0, 0]);
        for &(output, value) in if entries.is_empty() { &[(0, 0.0)] } else { entries } {
            push_row(&mut self.leaves, [tree, node, output as usize]);
            self.values.push(value);
        }
    }

    fn tree(&mut self, id: usize, tree: &Tree) {
        let mut spare = tree.n_nodes();
        for mut node in 0..tree.n_nodes() {
            match tree.node(node) {
                NodeView::Leaf(entries) => self.leaf(id, node, entries),
                NodeView::Split {
                    column,
                    condition: Condition::AtMost(most),
                    missing_right,
                    children: [left, right],
                } => {
                    self.node(
                        "BRANCH_LEQ",
                        most,
                        [id, node, column, left, right, (!missing_right).into()],
                    );
                }
                // A set is a run of tests for equality, at whose end missing values come out.
                NodeView::Split {
                    column,
                    condition: Condition::Among(codes),
                    missing_right,
                    children,
                } => {
                    let [listed, other] =
                        if missing_right { children } else { [children[1], children[0]] };
                    for &code in codes.iter().skip(1) {
                        self.node("BRANCH_EQ", code.into(), [id, node, column, listed, spare, 0]);
                        (node, spare) = (spare, spare + 1);
                    }
                    let last = codes.first().map_or(f64::INFINITY, |&code| code.into());
                    self.node("BRANCH_EQ", last, [id, node, column, listed, other, 0]);
                }
            }
        }
    }
}

fn raw_scores<'g>(
    ensemble: &Ensemble,
    graph: &'g Graph,
    before: Option<Value<'g>>,
) -> Result<Value<'g>> {
    let mut tables = Tables::default();
    ensemble.trees().iter().enumerate().for_each(|(id, tree)| tables.tree(id, tree));
    if ensemble.trees().is_empty() {
        tables.leaf(0, 0, &[]);
    }
    let Tables { nodes, modes, thresholds, leaves, values } = tables;
    let names = [
        "nodes_treeids",
        "nodes_nodeids",
        "nodes_featureids",
        "nodes_truenodeids",
        "nodes_falsenodeids",
        "nodes_missing_value_tracks_true",
        "target_treeids",
        "target_nodeids",
        "target_ids",
    ];
    let lists = names.into_iter().zip(nodes.into_iter().chain(leaves).map(Ints));
    let attributes = lists.chain([
        ("n_targets", Int(ensemble.n_outputs() as i64)),
        ("nodes_modes", Texts(modes)),
        ("nodes_values_as_tensor", Tensor(f64::vector(&thresholds))),
        ("target_weights_as_tensor", Tensor(f64::vector(&values))),
    ]);
    let x = graph.features(before, ensemble.inputs())?;
    let sums = x.op_with(&format!("{ML}:TreeEnsembleRegressor"), &[], attributes.collect());
    Ok((sums.double() + graph.vector(ensemble.base())) / ensemble.divisor())
}

impl<O: Origin> ToOnnx for TreeRegressor<O> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        Ok(Answer::linked(raw_scores(self, graph, before)?, self.training().link()))
    }
}

impl<L: Element + Clone, O: Origin> ToOnnx for TreeClassifier<L, O> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let scores = raw_scores(self, graph, before)?;
        Ok(match O::AVERAGED {
            true => Answer::Classes {
                classes: L::vector(self.classes()),
                codes: scores.leader(),
                probabilities: scores,
            },
            false => Answer::logistic(self.classes(), scores),
        })
    }
}

impl<M: ToOnnx, L: Element + Label> ToOnnx for Committee<M, Classes<L>> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let (count, mut tally) = (self.classes().len(), graph.scalar(0.0));
        for (member, &vote) in self.members().iter().zip(self.votes()) {
            let Answer::Classes { classes, codes, .. } = member.lower(graph, before)? else {
                return Err(unsupported("a committee of classifiers whose members are none"));
            };
            tally = tally
                + graph.constant(classes).op("Gather", &[codes]).one_hot(count).double() * vote;
        }
        Ok(Answer::softmax(self.classes(), tally * self.sharpness()))
    }
}

/// The weighted median: the lowest prediction up to which the votes reach half of all.
impl<M: ToOnnx> ToOnnx for Committee<M, ()> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let column = |member: &M| match member.lower(graph, before)? {
            Answer::Numbers(column, None) => Ok(column),
            _ => Err(unsupported("a committee of regressors whose members are none")),
        };
        let all = graph.concat(&self.members().iter().map(column).collect::<Result<Vec<_>>>()?);
        let [sorted, members] = all.sorted(self.members().len(), false);
        let reached = graph.vector(self.votes()).op("Gather", &[members]).running_sums();
        let half = graph.scalar(0.5 * self.votes().iter().sum::<f64>());
        let place = reached.op("GreaterOrEqual", &[half]).double().leader().unsqueeze(1);
        Ok(Answer::Numbers(
            sorted.op_with("GatherElements", &[place], vec![("axis", Int(1))]),
            None,
        ))
    }
}
