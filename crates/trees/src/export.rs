//! Trees as indented text and as Graphviz DOT.

use std::fmt::{Display, Write};

use wellfit_core::{Kind, Result, check};

use crate::tree::ALL_PRESENT;
use crate::{Condition, Ensemble, NodeView, Origin, Tree, TreeClassifier, TreeRegressor};

/// Deeper lines give their depth as a number, so that the text grows only as the tree does.
const DEEPEST_INDENT: usize = 40;

/// `text` on one line.
fn one_line(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(escape).collect()
}

/// `text` as the inside of a DOT string, where backslashes and entities have meanings.
fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

struct Export<'a> {
    ensemble: &'a Ensemble,
    tree: &'a Tree,
    /// The name of each output, if outputs are classes.
    outputs: Vec<String>,
}

impl<'a> Export<'a> {
    fn new(ensemble: &'a Ensemble, index: usize, outputs: Vec<String>) -> Result<Self> {
        let count = ensemble.trees().len();
        check::setting(index < count, "tree", index, format_args!("below {count}"))?;
        Ok(Self { ensemble, tree: &ensemble.trees()[index], outputs })
    }

    fn leaf(&self, index: usize) -> String {
        let entry = |&(output, value): &(u32, f64)| match self.outputs.get(output as usize) {
            Some(class) => format!("{}: {value:?}", one_line(class)),
            None => format!("{value:?}"),
        };
        let entries: Vec<String> = self.tree.leaf(index).iter().map(entry).collect();
        format!("{} (weight {:?})", entries.join(", "), self.tree.weight(index))
    }

    /// A split's children, each with what its rows have in common.
    fn branches(&self, index: usize) -> Option<[(usize, String); 2]> {
        let NodeView::Split { column, condition, missing_right, children } = self.tree.node(index)
        else {
            return None;
        };
        let inputs = self.ensemble.inputs();
        let (name, category) =
            (one_line(&inputs.name(column)), |&code: &u32| match inputs.kind(column) {
                Kind::Categorical(names) if names.len() > code as usize => {
                    format!("{:?}", names[code as usize])
                }
                _ => code.to_string(),
            });
        Some([false, true].map(|right| {
            let missing = right == missing_right;
            let or_missing = if missing { " or missing" } else { "" };
            let text = match &condition {
                Condition::AtMost(ALL_PRESENT) if missing_right => {
                    format!("{name} is {}", if right { "missing" } else { "present" })
                }
                Condition::AtMost(limit) => {
                    format!("{name} {} {limit:?}{or_missing}", if right { ">" } else { "<=" })
                }
                Condition::Among(codes) => {
                    let names: Vec<String> = codes.iter().map(category).collect();
                    format!(
                        "{name} {} {{{}}}",
                        if missing { "not in" } else { "in" },
                        names.join(", ")
                    )
                }
            };
            (children[usize::from(right)], text)
        }))
    }

    fn text(&self) -> String {
        let (mut out, mut waiting) = (String::new(), vec![(0, 0, "all rows".to_owned())]);
        while let Some((index, depth, condition)) = waiting.pop() {
            out += &"|  ".repeat(DEEPEST_INDENT.min(depth));
            if depth > DEEPEST_INDENT {
                let _ = write!(out, "[{depth}] ");
            }
            out += &condition;
            match self.branches(index) {
                Some(branches) => waiting.extend(
                    branches.into_iter().rev().map(|(child, text)| (child, depth + 1, text)),
                ),
                None => out += &format!(" -> {}", self.leaf(index)),
            }
            out.push('\n');
        }
        out
    }

    fn dot(&self) -> String {
        let mut out = String::from("digraph tree {\n  node [shape=box];\n");
        for index in 0..self.tree.n_nodes() {
            let _ = match self.branches(index) {
                Some([(left, question), (right, _)]) => writeln!(
                    out,
                    "  {index} [label=\"{}\"];\n  {index} -> {left} [label=\"yes\"];\n  {index} -> {right} [label=\"no\"];",
                    dot_text(&question)
                ),
                None => writeln!(
                    out,
                    "  {index} [label=\"{}\", style=rounded];",
                    dot_text(&self.leaf(index))
                ),
            };
        }
        out + "}\n"
    }
}

impl<O> TreeRegressor<O> {
    /// The tree with this index as indented rules, one line for each node.
    pub fn to_text(&self, tree: usize) -> Result<String> {
        Ok(Export::new(self, tree, Vec::new())?.text())
    }

    /// The tree with this index as a Graphviz graph.
    pub fn to_dot(&self, tree: usize) -> Result<String> {
        Ok(Export::new(self, tree, Vec::new())?.dot())
    }
}

impl<L: Display, O: Origin> TreeClassifier<L, O> {
    fn export(&self, tree: usize) -> Result<Export<'_>> {
        // A single output is the log-odds of the second class.
        let classes = &self.classes[self.classes.len() - self.n_outputs()..];
        Export::new(self, tree, classes.iter().map(L::to_string).collect())
    }

    /// The tree with this index as indented rules, one line for each node.
    pub fn to_text(&self, tree: usize) -> Result<String> {
        Ok(self.export(tree)?.text())
    }

    /// The tree with this index as a Graphviz graph.
    pub fn to_dot(&self, tree: usize) -> Result<String> {
        Ok(self.export(tree)?.dot())
    }
}
