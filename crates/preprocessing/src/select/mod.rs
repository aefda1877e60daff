//! Feature selection. Each selector only picks columns; one model keeps them.

mod by_model;
mod univariate;

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyFrame, AnyMatrix, Error, Features, Float, Frame, Layout, Result, Saved, Schema, Scratch,
    TransformRow, Transformer, check, with_view,
};

pub use by_model::{Keep, RecursiveElimination, SelectByWeights};
pub use univariate::{Anova, ChiSquared, ColumnScore, Correlation, SelectBest, VarianceThreshold};

use crate::sparse::SparseRows;

/// A fitted selector. It keeps its columns in their order, sparse if they were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelectorModel {
    inputs: Schema,
    outputs: Schema,
    kept: Vec<usize>,
    scores: Vec<f64>,
}

/// The `count` best columns, in their order; of those that tie, the first.
fn best(scores: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order.truncate(count);
    order.sort_unstable();
    order
}

fn check_count(name: &'static str, count: usize, n_cols: usize) -> Result<()> {
    check::setting(
        (1..=n_cols).contains(&count),
        name,
        count,
        format_args!("from 1 to the {n_cols} columns"),
    )
}

impl SelectorModel {
    fn new(inputs: &Schema, kept: Vec<usize>, scores: Vec<f64>) -> Result<Self> {
        if kept.is_empty() {
            return Err(Error::data(
                "no column passes the selection; relax its threshold or the model's penalty",
            ));
        }
        let outputs = kept.iter().map(|&col| inputs.feature(col)).collect();
        Ok(Self { inputs: inputs.clone(), outputs, kept, scores })
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.inputs
    }

    /// The columns that it keeps.
    pub fn outputs(&self) -> &Schema {
        &self.outputs
    }

    /// The indices of those among the inputs.
    pub fn kept(&self) -> &[usize] {
        &self.kept
    }

    /// What each input column was judged by; higher is better.
    pub fn scores(&self) -> &[f64] {
        &self.scores
    }

    fn pick<F: Float>(&self, x: AnyMatrix<'_>) -> Result<Frame<F>> {
        let (n, schema) = (x.n_rows(), self.outputs.clone());
        if let AnyMatrix::Dense(x) = x {
            let mut values = Vec::with_capacity(n * self.kept.len());
            let layout = with_view!(x, x => x.layout());
            with_view!(x, x => match layout {
                Layout::RowMajor => (0..n).for_each(|row| values.extend(self.kept.iter().map(|&col| F::of(x.get(row, col).as_f64())))),
                Layout::ColumnMajor => self.kept.iter().for_each(|&col| values.extend((0..n).map(|row| F::of(x.get(row, col).as_f64())))),
            });
            return Frame::dense(values, n, layout, schema);
        }
        let (mut rows, mut places) = (SparseRows::with_capacity(0), vec![None; x.n_cols()]);
        self.kept.iter().zip(0_u32..).for_each(|(&col, place)| places[col] = Some(place));
        for row in 0..n {
            x.each_in_row(row, |col, value| {
                places[col].into_iter().for_each(|place| rows.push(place as usize, value))
            });
            rows.end_row();
        }
        rows.finish(schema)
    }

    fn apply(&self, x: AnyMatrix<'_>) -> Result<AnyFrame> {
        if x.find(f64::is_infinite).is_some() {
            return Err(self.inputs.blame(x, true));
        }
        crate::numeric::in_float_of!(x, self.pick(x))
    }
}

impl<X: Features + ?Sized> Transformer<X> for SelectorModel {
    type Output = Frame<X::Float>;

    fn transform(&self, x: &X) -> Result<Self::Output> {
        self.apply(x.features_like(&self.inputs)?.matrix()?).map(Float::restore)
    }
}

impl<F: Float> TransformRow<[F]> for SelectorModel {
    type Float = F;

    fn transform_row(&self, row: &[F], out: &mut Vec<F>, _: &mut Scratch) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        out.extend(self.kept.iter().map(|&col| row[col]));
        crate::numeric::check_row(&self.inputs, row, row)
    }
}

impl Saved for SelectorModel {
    fn tag() -> String {
        "selector".into()
    }

    fn validate(&self) -> Result<()> {
        let Self { inputs, outputs, kept, scores } = self;
        let ordered =
            kept.is_sorted_by(|a, b| a < b) && kept.last().is_some_and(|&last| last < inputs.len());
        let sound = ordered && outputs.len() == kept.len() && scores.len() == inputs.len();
        check::invariant(sound, "what it keeps does not match its columns")
    }
}

/// Implements the traits that are the same for every selector.
macro_rules! selector {
    ($name:ident $(<$param:ident>)?, |$settings:ident, $later:ident| $sparse:expr $(, $bound:path)?) => {
        impl$(<$param>)? wellfit_core::Estimator for $name$(<$param>)? $(where E: $bound)? {
            type Task = wellfit_core::Transformation;

            fn takes_sparse(&self, $later: bool) -> bool {
                let $settings = self;
                $sparse
            }
        }

        impl$(<$param>)? wellfit_core::Complexity for $name$(<$param>)? {}

        impl<X: Features + ?Sized, Y: ?Sized $(, $param)?> wellfit_core::FitTransform<X, Y> for $name$(<$param>)?
        where
            Self: Fit<X, Y, Model = SelectorModel>,
        {
        }
    };
}

use selector;
