//! The affine map at the heart of every linear model here.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    AnyFrame, AnyView, Feature, Features, Float, Frame, Layout, Result, Schema, Scratch, View,
    check,
};
use wellfit_core_linalg::{Design, Real, linear_row};

/// `(x − centre) · weights + level`, for each output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Projection {
    pub(crate) inputs: Schema,
    pub(crate) outputs: Schema,
    pub(crate) centre: Vec<f64>,
    /// For each output, a weight for each input and then the level.
    pub(crate) parameters: Vec<f64>,
}

/// Columns called `name 1`, `name 2` and so on.
pub(crate) fn numbered(name: &str, count: usize) -> Schema {
    (1..=count).map(|at| Feature::numeric(format!("{name} {at}"))).collect()
}

impl Projection {
    /// `weights` has a column for each output.
    pub(crate) fn new(
        inputs: &Schema,
        outputs: Schema,
        centre: Vec<f64>,
        weights: &DMatrix<f64>,
        level: impl Fn(usize) -> f64,
    ) -> Self {
        let runs = weights.column_iter().enumerate().flat_map(|(at, column)| {
            (0..=weights.nrows()).map(move |row| (at, column.get(row).copied()))
        });
        Self {
            inputs: inputs.clone(),
            outputs,
            centre,
            parameters: runs.map(|(at, weight)| weight.unwrap_or_else(|| level(at))).collect(),
        }
    }

    /// The weights, one row for each output.
    pub(crate) fn weights(&self) -> DMatrix<f64> {
        View::padded(&self.parameters, self.outputs.len(), self.centre.len(), self.centre.len() + 1)
            .to_matrix()
    }

    pub(crate) fn transform<X: Features + ?Sized>(&self, x: &X) -> Result<Frame<X::Float>> {
        self.apply(x.features_like(&self.inputs)?.dense()?.erase()).map(Float::restore)
    }

    fn apply(&self, x: AnyView<'_>) -> Result<AnyFrame> {
        match x {
            AnyView::F32(_) => self.frame::<f32>(x).map(Into::into),
            AnyView::F64(_) => self.frame::<f64>(x).map(Into::into),
        }
    }

    fn frame<T: Real>(&self, x: AnyView<'_>) -> Result<Frame<T>> {
        Frame::dense(self.scores::<T>(x)?, x.n_rows(), Layout::ColumnMajor, self.outputs.clone())
    }

    /// One run for each output.
    pub(crate) fn scores<T: Real>(&self, x: AnyView<'_>) -> Result<Vec<T>> {
        let scores: Vec<T> = Design::with_shift(x, self.centre.clone()).scores(&self.parameters);
        if scores.iter().fold(true, |all, score| all & score.as_f64().is_finite()) {
            Ok(scores)
        } else {
            Err(self.inputs.blame(x, false))
        }
    }

    /// Hands `visit` each output's index and its value for one row.
    pub(crate) fn each_score<F: Float>(
        &self,
        row: &[F],
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, f64),
    ) -> Result<()> {
        check::same_len("columns", self.centre.len(), row.len())?;
        scratch.with(|centred: &mut Vec<f64>, _| {
            centred.extend(
                row.iter().zip(&self.centre).map(|(value, centre)| value.as_f64() - centre),
            );
            self.parameters.chunks_exact(row.len() + 1).enumerate().try_for_each(
                |(at, parameters)| match linear_row(centred, parameters) {
                    score if score.is_finite() => {
                        visit(at, score);
                        Ok(())
                    }
                    _ => Err(self.inputs.blame(View::row_major(row, row.len())?.erase(), false)),
                },
            )
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (p, k) = (self.centre.len(), self.outputs.len());
        let sized = p > 0
            && k > 0
            && self.inputs.len() == p
            && k.checked_mul(p + 1) == Some(self.parameters.len());
        check::invariant(sized, "its components do not match its columns")
    }
}

/// Implements the transformer traits for a model, by its [`Projection`] at `$path`.
macro_rules! projects {
    ([$($generic:ident)?] $model:ty, $($path:ident).+) => {
        impl<X: wellfit_core::Features + ?Sized $(, $generic)?> wellfit_core::Transformer<X> for $model {
            type Output = wellfit_core::Frame<X::Float>;

            fn transform(&self, x: &X) -> wellfit_core::Result<Self::Output> {
                self.$($path).+.transform(x)
            }
        }

        impl<F: wellfit_core::Float $(, $generic)?> wellfit_core::TransformRow<[F]> for $model {
            type Float = F;

            fn transform_row(&self, row: &[F], out: &mut Vec<F>, scratch: &mut wellfit_core::Scratch) -> wellfit_core::Result<()> {
                self.$($path).+.each_score(row, scratch, |_, score| out.push(F::of(score)))
            }
        }
    };
}

pub(crate) use projects;
