//! A sum of trees, which is what every tree model is.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Features, Float, Result, Schema, Scratch, View, check};
use wellfit_core_linalg::parallel::Chunks;

use crate::input::{Sample, flaws, inspect};
use crate::predict::{self, Lanes, Masks};
use crate::tree::Tree;

/// The faster forms of small trees, which follow from them.
#[derive(Clone, Debug, Default)]
struct Compiled(OnceLock<Option<(Lanes, Option<Masks>)>>);

impl PartialEq for Compiled {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The trees of a model, and the columns that they take.
///
/// Its *raw scores* are the mean of the leaves that a row reaches, for a tree or a forest: a number,
/// or each class's probability. For gradient boosting they are the first guess plus the sum of
/// those leaves, before the link: a number, its logarithm, or log-odds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ensemble {
    inputs: Schema,
    pub(crate) categorical: Vec<bool>,
    pub(crate) base: Vec<f64>,
    trees: Vec<Tree>,
    averaged: bool,
    #[serde(skip)]
    compiled: Compiled,
}

impl Ensemble {
    pub(crate) fn sum(sample: &Sample<'_>, base: Vec<f64>, trees: Vec<Tree>) -> Self {
        Self::new(sample.schema.clone(), sample.categorical.clone(), base, trees).ready()
    }

    fn new(inputs: Schema, categorical: Vec<bool>, base: Vec<f64>, trees: Vec<Tree>) -> Self {
        Self { inputs, categorical, base, trees, averaged: false, compiled: Compiled::default() }
    }

    /// Compiles the trees now, so that the first prediction does not.
    fn ready(self) -> Self {
        self.compiled();
        self
    }

    /// The sum of trees that were fitted elsewhere, on top of a `base` for each output.
    pub fn from_trees(inputs: Schema, base: Vec<f64>, trees: Vec<Tree>) -> Result<Self> {
        let categorical = vec![false; inputs.len()];
        let mut ensemble = Self::new(inputs, categorical, base, trees);
        check::invariant(ensemble.n_outputs() > 0, "it has no outputs")?;
        ensemble.validate(ensemble.n_outputs(), false)?;
        for node in ensemble.trees.iter().flat_map(Tree::nodes) {
            ensemble.categorical[node.column()] |= node.is_categorical();
        }
        Ok(ensemble.ready())
    }

    fn compiled(&self) -> Option<&(Lanes, Option<Masks>)> {
        let compile = || {
            let lanes = Lanes::compile(&self.trees)?;
            let masks = Masks::compile(&self.trees, &lanes);
            Some((lanes, masks))
        };
        self.compiled.0.get_or_init(compile).as_ref()
    }

    pub(crate) fn mean(sample: &Sample<'_>, trees: Vec<Tree>) -> Self {
        Self { averaged: true, ..Self::sum(sample, vec![0.0; sample.truth.n_outputs()], trees) }
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.inputs
    }

    /// The trees. Boosting of three or more classes has one for each class in each round.
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The raw scores before any tree has added to them.
    pub fn base(&self) -> &[f64] {
        &self.base
    }

    /// The number of raw scores of a row.
    pub fn n_outputs(&self) -> usize {
        self.base.len()
    }

    /// The raw scores, with a column for each output.
    pub fn raw_scores<X: Features + ?Sized>(&self, x: &X) -> Result<DMatrix<f64>> {
        let scores = self.scores(x.features_like(&self.inputs)?.dense()?.erase())?;
        Ok(DMatrix::from_vec(x.n_rows(), self.n_outputs(), scores))
    }

    /// Each column's share of the impurity that splits removed, averaged over the trees.
    ///
    /// It is measured on the training rows, and so flatters columns with many distinct values.
    pub fn impurity_importances(&self) -> Vec<f64> {
        self.importances(|tree| {
            let total: f64 = tree.splits().map(|index| tree.gain(index)).sum();
            if total > 0.0 { total.recip() } else { 0.0 }
        })
    }

    /// Each column's share of the total gain of all splits. This suits boosting, whose later trees
    /// gain little.
    pub fn gain_importances(&self) -> Vec<f64> {
        self.importances(|_| 1.0)
    }

    fn importances(&self, factor: impl Fn(&Tree) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.inputs.len()];
        for tree in &self.trees {
            let factor = factor(tree);
            tree.splits()
                .for_each(|at| totals[tree.nodes()[at].column()] += factor * tree.gain(at));
        }
        shares(totals)
    }

    /// What the sum of the leaves is divided by: the number of trees in a forest, and else 1.
    pub fn divisor(&self) -> f64 {
        if self.averaged { self.trees.len() as f64 } else { 1.0 }
    }

    /// The raw scores, as one run for each output.
    pub(crate) fn scores(&self, x: AnyView<'_>) -> Result<Vec<f64>> {
        check::same_len("columns", self.inputs.len(), x.n_cols())?;
        let (n, missing, divisor) = (x.n_rows(), inspect(x, &self.inputs)?, self.divisor());
        let lanes = self.compiled().map(|compiled| &compiled.0).filter(|_| n >= Lanes::LEAST_ROWS);
        // Each chunk reads all trees, so deep ones want few chunks. No sum depends on their size.
        let most =
            rayon::current_num_threads().next_power_of_two() * if lanes.is_some() { 4 } else { 1 };
        let mut scores = vec![0.0; n * self.n_outputs()];
        let chunks = Chunks::at_most(n, 16 * self.trees.len(), most.min(n.div_ceil(256)));
        chunks.fill_columns(&mut scores, |rows, scores| {
            scores.iter_mut().zip(&self.base).for_each(|(run, &base)| run.fill(base));
            match lanes {
                Some(lanes) => lanes.add_rows(x.rows(rows), scores),
                None => predict::add_rows(&self.trees, x.rows(rows), missing, scores),
            }
            scores.iter_mut().for_each(|run| run.iter_mut().for_each(|score| *score /= divisor));
            true
        });
        Ok(scores)
    }

    /// Lends `body` the raw scores of one row.
    pub(crate) fn with_row<F: Float, T>(
        &self,
        row: &[F],
        scratch: &mut Scratch,
        body: impl FnOnce(&mut [f64]) -> T,
    ) -> Result<T> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        scratch.with(|buffer: &mut Vec<f64>, _| {
            buffer.extend(row.iter().map(|value| value.as_f64()).chain(self.base.iter().copied()));
            let (row, scores) = buffer.split_at_mut(row.len());
            self.score_row(row, scores).map(|()| body(scores))
        })
    }

    fn score_row(&self, row: &[f64], scores: &mut [f64]) -> Result<()> {
        let (missing, infinite) = flaws(row);
        if infinite {
            return Err(self.inputs.blame(View::row_major(row, row.len())?.erase(), true));
        }
        match self.compiled() {
            Some((lanes, Some(masks))) => masks.add_row(lanes, row, scores),
            _ => predict::add_row(&self.trees, row, missing, scores),
        }
        scores.iter_mut().for_each(|score| *score /= self.divisor());
        Ok(())
    }

    pub(crate) fn validate(&self, outputs: usize, averaged: bool) -> Result<()> {
        let p = self.inputs.len();
        let fits = |tree: &Tree| {
            tree.width() <= p && tree.entries().iter().all(|entry| (entry.0 as usize) < outputs)
        };
        let sound = self.base.len() == outputs
            && self.base.iter().all(|base| base.is_finite())
            && self.categorical.len() == p
            && self.averaged == averaged
            && !(averaged && self.trees.is_empty())
            && self.trees.iter().all(fits);
        check::invariant(sound, "its trees do not match its columns or outputs")
    }
}

/// `totals` scaled to sum to 1, unless all are 0.
pub(crate) fn shares(mut totals: Vec<f64>) -> Vec<f64> {
    let sum: f64 = totals.iter().sum();
    totals.iter_mut().for_each(|total| *total = if sum > 0.0 { *total / sum } else { 0.0 });
    totals
}
