//! A graph under construction, and arithmetic on its values.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Error, Result, Schema};

use super::Attribute::{self, Int};
use super::{Constant, Element, proto};

/// The domain of the operators for trees and categories.
pub(super) const ML: &str = "ai.onnx.ml";

enum Source {
    Input(proto::ValueInfo),
    Constant(proto::Tensor),
    /// An operator, its inputs, and the number of its results, which are the values from here on.
    Node(proto::Node, Vec<usize>, usize),
    /// A later result of the operator at this index.
    Result(usize),
}

/// An ONNX graph under construction, in operator set 19. Whatever no output needs is left out.
pub struct Graph {
    /// The type of numeric inputs and outputs.
    pub(super) float: i32,
    sources: RefCell<Vec<Source>>,
    inputs: RefCell<HashMap<String, (usize, i32)>>,
}

/// A tensor in a [`Graph`]. The arithmetic operators broadcast, and take an `f64` on their right.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    /// The graph that it belongs to.
    pub graph: &'g Graph,
    index: usize,
}

impl Graph {
    pub(super) fn new(float: i32) -> Self {
        Self { float, sources: RefCell::default(), inputs: RefCell::default() }
    }

    fn push(&self, source: Source) -> Value<'_> {
        let mut sources = self.sources.borrow_mut();
        sources.push(source);
        Value { graph: self, index: sources.len() - 1 }
    }

    /// The input of this name, which steps side by side share.
    pub(super) fn input(&self, name: &str, kind: i32, row: &[usize]) -> Result<Value<'_>> {
        let declare =
            || (self.push(Source::Input(proto::ValueInfo::of_rows(name, kind, row))).index, kind);
        match *self.inputs.borrow_mut().entry(name.into()).or_insert_with(declare) {
            _ if name.is_empty() => Err(super::unsupported("a column without a name")),
            (index, found) if found == kind => Ok(Value { graph: self, index }),
            _ => Err(Error::Data(format!("the pipeline reads column {name:?} as two types"))),
        }
    }

    /// The matrix of `f64` that a step takes: the result of the step `before`, or else the graph's
    /// inputs for these `columns`.
    pub fn features<'g>(
        &'g self,
        before: Option<Value<'g>>,
        columns: &Schema,
    ) -> Result<Value<'g>> {
        let matrix = match (before, columns) {
            (Some(before), _) => return Ok(before),
            (None, Schema::Unnamed(len)) => self.input("x", self.float, &[*len])?,
            (None, Schema::Named(all)) => {
                let column = |name| Ok(self.input(name, self.float, &[])?.unsqueeze(1));
                self.concat(&all.iter().map(|f| column(&f.name)).collect::<Result<Vec<_>>>()?)
            }
        };
        Ok(matrix.double())
    }

    /// A fixed tensor.
    pub fn constant(&self, constant: Constant) -> Value<'_> {
        self.push(Source::Constant(constant.0))
    }

    /// A fixed vector.
    pub fn vector<T: Element>(&self, values: &[T]) -> Value<'_> {
        self.constant(T::vector(values))
    }

    /// A fixed scalar.
    pub fn scalar<T: Element>(&self, value: T) -> Value<'_> {
        self.constant(T::vector(&[value]).shaped(&[]))
    }

    /// An operator with `N` results. One outside the standard domain is named `domain:Operator`.
    pub fn apply<'g, const N: usize>(
        &'g self,
        operator: &str,
        inputs: &[Value<'g>],
        attributes: Vec<(&str, Attribute)>,
    ) -> [Value<'g>; N] {
        let (domain, operator) = operator.split_once(':').unwrap_or(("", operator));
        let attribute = attributes.into_iter().map(|(name, value)| value.named(name)).collect();
        let node = proto::Node {
            op_type: operator.into(),
            domain: domain.into(),
            attribute,
            ..Default::default()
        };
        let first =
            self.push(Source::Node(node, inputs.iter().map(|input| input.index).collect(), N));
        std::array::from_fn(
            |at| if at == 0 { first } else { self.push(Source::Result(first.index)) },
        )
    }

    /// Matrices side by side.
    pub fn concat<'g>(&'g self, parts: &[Value<'g>]) -> Value<'g> {
        self.apply::<1>("Concat", parts, vec![("axis", Int(1))])[0]
    }

    /// The graph with these outputs, each with its name, its type and the shape of a row.
    pub(super) fn finish(&self, outputs: Vec<(&str, Value<'_>, i32, Vec<usize>)>) -> proto::Graph {
        let results: Vec<_> =
            outputs.iter().map(|output| output.1.op("Identity", &[]).index).collect();
        let (sources, inputs) = (self.sources.take(), self.inputs.take());
        // Inputs have the names of the user's columns, so everything else gives way.
        let mut taken: HashSet<String> = inputs.into_keys().collect();
        let mut name = |index: usize| {
            let output = results.iter().position(|&result| result == index);
            let mut name = output.map_or_else(|| format!("v{index}"), |at| outputs[at].0.into());
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            name
        };
        let names: Vec<String> = (sources.iter().enumerate())
            .map(
                |(index, source)| {
                    if let Source::Input(info) = source { info.name.clone() } else { name(index) }
                },
            )
            .collect();
        let mut needed = vec![false; sources.len()];
        results.iter().for_each(|&index| needed[index] = true);
        for (index, source) in sources.iter().enumerate().rev() {
            match source {
                Source::Node(_, inputs, _) if needed[index] => {
                    inputs.iter().for_each(|&at| needed[at] = true)
                }
                Source::Result(node) => needed[*node] |= needed[index],
                _ => {}
            }
        }

        let mut graph = proto::Graph { name: "wellfit".into(), ..Default::default() };
        for (index, source) in sources.into_iter().enumerate().filter(|pair| needed[pair.0]) {
            let name = names[index].clone();
            match source {
                Source::Input(info) => graph.input.push(info),
                Source::Constant(tensor) => {
                    graph.initializer.push(proto::Tensor { name, ..tensor })
                }
                Source::Node(node, inputs, count) => {
                    let input = inputs.iter().map(|&at| names[at].clone()).collect();
                    graph.node.push(proto::Node {
                        name,
                        input,
                        output: names[index..][..count].to_vec(),
                        ..node
                    });
                }
                Source::Result(_) => {}
            }
        }
        graph.output = (outputs.iter().zip(results))
            .map(|((.., kind, row), index)| proto::ValueInfo::of_rows(&names[index], *kind, row))
            .collect();
        graph
    }
}

impl<'g> Value<'g> {
    /// An operator on this value and `others`.
    pub fn op_with(
        self,
        operator: &str,
        others: &[Self],
        attributes: Vec<(&str, Attribute)>,
    ) -> Self {
        self.graph.apply::<1>(operator, &[&[self], others].concat(), attributes)[0]
    }

    /// An operator without attributes.
    pub fn op(self, operator: &str, others: &[Self]) -> Self {
        self.op_with(operator, others, Vec::new())
    }

    pub(super) fn cast(self, kind: i32) -> Self {
        self.op_with("Cast", &[], vec![("to", Int(kind.into()))])
    }

    /// The same values as `f64`.
    pub fn double(self) -> Self {
        self.cast(proto::DOUBLE)
    }

    pub(super) fn unsqueeze(self, axis: i64) -> Self {
        self.op("Unsqueeze", &[self.graph.vector(&[axis])])
    }

    /// These columns of a matrix.
    pub(super) fn columns(self, columns: &[usize]) -> Self {
        self.op_with("Gather", &[self.graph.vector(columns)], vec![("axis", Int(1))])
    }

    /// One column of a matrix, as a vector.
    pub(super) fn column(self, column: usize) -> Self {
        self.op_with("Gather", &[self.graph.scalar(column)], vec![("axis", Int(1))])
    }

    /// Each row's sum, as a column.
    pub(super) fn row_sums(self) -> Self {
        self.op("ReduceSum", &[self.graph.vector(&[1])])
    }

    /// The index of the first of each row's largest values.
    pub(super) fn leader(self) -> Self {
        self.op_with("ArgMax", &[], vec![("axis", Int(1)), ("keepdims", Int(0))])
    }

    /// For a vector of indices, whether each of `count` columns is the one that a row names.
    pub(super) fn one_hot(self, count: usize) -> Self {
        self.unsqueeze(1).op("Equal", &[self.graph.vector(&Vec::from_iter(0..count))])
    }

    /// Each row's `count` values in order, and the columns that they came from.
    pub(super) fn sorted(self, count: usize, falling: bool) -> [Self; 2] {
        let inputs = [self, self.graph.vector(&[count])];
        self.graph.apply("TopK", &inputs, vec![("largest", Int(falling.into()))])
    }

    /// The sums along each row so far.
    pub(super) fn running_sums(self) -> Self {
        self.op("CumSum", &[self.graph.scalar(1)])
    }

    /// The product with the transpose of `weights`, which has a row for each output.
    pub(super) fn times(self, weights: &DMatrix<f64>) -> Self {
        let transposed =
            f64::vector(weights.as_slice()).shaped(&[weights.ncols(), weights.nrows()]);
        self.op("MatMul", &[self.graph.constant(transposed)])
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident,)*) => {$(
        impl<'g> std::ops::$operator for Value<'g> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.op(stringify!($operator), &[other])
            }
        }

        impl<'g> std::ops::$operator<f64> for Value<'g> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.op(stringify!($operator), &[self.graph.scalar(other)])
            }
        }
    )*};
}

arithmetic! { Add add, Sub sub, Mul mul, Div div, }
