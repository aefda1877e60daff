//! Imported models as ONNX files.

use wellfit_core::{Result, Schema};

use super::columns::{Rule, ZERO};
use super::{Booster, Trees};
use crate::onnx::{Answer, Graph, ToOnnx, Value};

/// What [`Rule::apply`] does, to every column of `x` that has a rule.
fn recoded<'g>(x: Value<'g>, rules: &[Option<Rule>]) -> Value<'g> {
    let graph = x.graph;
    let each = |value: fn(Rule) -> Option<f64>| {
        graph.vector(&Vec::from_iter(
            rules.iter().map(|rule| rule.and_then(value).unwrap_or(f64::NAN)),
        ))
    };
    // No comparison with NaN holds, so it stands for a column without the rule.
    let zero = each(|rule| (rule == Rule::ZeroIsMissing).then_some(ZERO));
    let least =
        each(|rule| if let Rule::Category { least, .. } = rule { Some(least) } else { None });
    let other =
        each(
            |rule| if let Rule::Category { other, .. } = rule { Some(other.into()) } else { None },
        );
    let code = x.op("Max", &[graph.scalar(0.0)]).op("Floor", &[]).op("Min", &[other]);
    let cases = [
        (x.op("GreaterOrEqual", &[least]), code),
        (x.op("Less", &[least]), other),
        (x.op("Abs", &[]).op("LessOrEqual", &[zero]), graph.scalar(f64::NAN)),
    ];
    cases.into_iter().fold(x, |rest, (holds, value)| holds.op("Where", &[value, rest]))
}

/// The file takes the matrix `x`, with categories as codes.
impl ToOnnx for Booster {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let (count, rules) = (self.inputs().len(), &self.columns.rules);
        let mut x = graph.features(before, &Schema::Unnamed(count))?;
        if !rules.is_empty() {
            x = recoded(x, &Vec::from_iter((0..count).map(|col| rules.get(&col).copied())));
        }
        match &self.trees {
            Trees::Numbers(trees) => trees.lower(graph, Some(x)),
            Trees::Classes(trees) => trees.lower(graph, Some(x)),
        }
    }
}
