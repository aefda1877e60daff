//! The linear function at the heart of every model here.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyMatrix, Features, Float, Result, Schema, Scratch, View, check};
use wellfit_core_linalg::{Design, linear_row, linear_scores};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scorer {
    pub(crate) inputs: Schema,
    /// For each output, a coefficient for each input and then the intercept.
    pub(crate) parameters: Vec<f64>,
}

impl Scorer {
    /// From the parameters of a design, whose intercepts are scores at its shift.
    pub(crate) fn of(design: &Design<'_>, inputs: &Schema, x: &[f64]) -> Self {
        let mut parameters = x.to_vec();
        for run in parameters.chunks_exact_mut(inputs.len() + 1) {
            run[inputs.len()] = design.intercept(run);
        }
        Self { inputs: inputs.clone(), parameters }
    }

    /// The sum of the sizes of each column's coefficients.
    pub(crate) fn feature_weights(&self) -> Vec<f64> {
        (0..self.inputs.len()).map(|col| self.outputs().map(|run| run[col].abs()).sum()).collect()
    }

    /// One row's score, where there is one output.
    pub(crate) fn only_score<F: Float>(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        let mut only = 0.0;
        self.score_row(row, scratch, |_, score| only = score)?;
        Ok(only)
    }

    pub(crate) fn outputs(&self) -> std::slice::ChunksExact<'_, f64> {
        self.parameters.chunks_exact(self.inputs.len() + 1)
    }

    /// One row for each output.
    pub(crate) fn coefficients(&self) -> DMatrix<f64> {
        let p = self.inputs.len();
        View::padded(&self.parameters, self.outputs().len(), p, p + 1).to_matrix()
    }

    pub(crate) fn intercepts(&self) -> Vec<f64> {
        self.outputs().map(|output| output[self.inputs.len()]).collect()
    }

    /// One run of scores for each output.
    pub(crate) fn scores<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.checked_scores(x.features_like(&self.inputs)?.matrix()?)
    }

    pub(crate) fn checked_scores(&self, x: AnyMatrix<'_>) -> Result<Vec<f64>> {
        let scores = linear_scores(x, &self.parameters);
        check::finite("scores", &scores).map_err(|_| self.inputs.blame(x, false))?;
        Ok(scores)
    }

    /// Hands `visit` each output's index and its score for one row.
    pub(crate) fn score_row<F: Float>(
        &self,
        row: &[F],
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, f64),
    ) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        scratch.with(|wide: &mut Vec<f64>, _| {
            wide.extend(row.iter().map(|value| value.as_f64()));
            for (output, parameters) in self.outputs().enumerate() {
                let score = linear_row(wide, parameters);
                if !score.is_finite() {
                    return Err(self.inputs.blame(View::row_major(row, row.len())?.erase(), false));
                }
                visit(output, score);
            }
            Ok(())
        })
    }

    /// Checks a loaded scorer, and returns its number of outputs.
    pub(crate) fn validate(&self) -> Result<usize> {
        let (p, len) = (self.inputs.len(), self.parameters.len());
        let sound = (1..len).contains(&p) && len.is_multiple_of(p + 1);
        check::invariant(sound, "its coefficients do not match its columns")?;
        check::invariant(
            self.parameters.iter().all(|v| v.is_finite()),
            "a coefficient is not finite",
        )?;
        Ok(len / (p + 1))
    }
}
