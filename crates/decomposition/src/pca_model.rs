//! Fitted principal components.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Features, Frame, Layout, Result, Saved, Schema, View, check};
use wellfit_core_linalg::Eigen;
use wellfit_core_linalg::parallel::{Chunks, blocks};

use crate::moments::freedom;
use crate::pca::Basis;
use crate::projection::{Projection, numbered, projects};

/// A fitted [`Pca`](crate::Pca). It transforms a row in `O(p · components)` time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcaModel {
    pub(crate) projection: Projection,
    /// The unit vectors, one after another.
    axes: Vec<f64>,
    scales: Vec<f64>,
    variances: Vec<f64>,
    total_variance: f64,
    whitened: bool,
}

impl PcaModel {
    pub(crate) fn new(inputs: &Schema, basis: Basis, whitened: bool) -> Self {
        let Basis { means, scales, total_weight, sum_of_squares, axes: Eigen { values, vectors } } =
            basis;
        // Whitening would blow the rounding of a dependent column up to a feature.
        let real = |value: f64| {
            if value > (8.0 * f64::EPSILON * means.len() as f64).powi(2) * values[0] {
                value
            } else {
                0.0
            }
        };
        let variances: Vec<f64> =
            values.iter().map(|&value| real(value) / freedom(total_weight)).collect();
        let gain = |k: usize| {
            if !whitened {
                1.0
            } else if variances[k] > 0.0 {
                variances[k].sqrt().recip()
            } else {
                0.0
            }
        };
        let weights = vectors.map_with_location(|j, k, value| value / scales[j] * gain(k));
        Self {
            projection: Projection::new(
                inputs,
                numbered("component", values.len()),
                means,
                &weights,
                |_| 0.0,
            ),
            total_variance: sum_of_squares / freedom(total_weight),
            axes: vectors.data.into(),
            scales,
            variances,
            whitened,
        }
    }

    /// The unit vectors, one for each row; in standardised columns, if those were asked for.
    pub fn components(&self) -> DMatrix<f64> {
        DMatrix::from_row_slice(self.variances.len(), self.scales.len(), &self.axes)
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.projection.inputs
    }

    /// The columns that it makes.
    pub fn outputs(&self) -> &Schema {
        &self.projection.outputs
    }

    /// What a centred row is multiplied by: the components, with any scaling and whitening.
    pub fn weights(&self) -> DMatrix<f64> {
        self.projection.weights()
    }

    /// Each column's mean.
    pub fn means(&self) -> &[f64] {
        &self.projection.centre
    }

    /// The variance along each component, falling.
    pub fn variances(&self) -> &[f64] {
        &self.variances
    }

    /// Each component's share of all the variance.
    pub fn variance_shares(&self) -> Vec<f64> {
        self.variances
            .iter()
            .map(
                |variance| {
                    if self.total_variance > 0.0 { variance / self.total_variance } else { 0.0 }
                },
            )
            .collect()
    }

    fn inverse(&self) -> Projection {
        let gain = |k: usize| if self.whitened { self.variances[k].sqrt() } else { 1.0 };
        let weights =
            self.components().map_with_location(|k, j, value| gain(k) * value * self.scales[j]);
        let Projection { inputs, outputs, centre, .. } = &self.projection;
        Projection::new(outputs, inputs.to_numeric(), vec![0.0; outputs.len()], &weights, |j| {
            centre[j]
        })
    }

    /// The rows, in the first columns, that these outputs stand for.
    pub fn inverse_transform<X: Features + ?Sized>(&self, scores: &X) -> Result<Frame<X::Float>> {
        self.inverse().transform(scores)
    }

    /// Each row's squared distance from its reconstruction, in the columns' own units.
    pub fn reconstruction_errors<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.errors(x.features_like(&self.projection.inputs)?.dense()?.erase())
    }

    fn errors(&self, x: AnyView<'_>) -> Result<Vec<f64>> {
        let (inverse, mut errors) = (self.inverse(), vec![0.0; x.n_rows()]);
        let of_block = |x: AnyView<'_>, errors: &mut [f64]| -> Result<()> {
            let scores = self.projection.scores::<f64>(x)?;
            let rebuilt = inverse.scores::<f64>(
                View::new(&scores, x.n_rows(), self.variances.len(), Layout::ColumnMajor).erase(),
            )?;
            for (col, rebuilt) in rebuilt.chunks_exact(x.n_rows()).enumerate() {
                errors
                    .iter_mut()
                    .zip(rebuilt)
                    .enumerate()
                    .for_each(|(row, (error, value))| *error += (x.get(row, col) - value).powi(2));
            }
            Ok(())
        };
        let finite =
            Chunks::new(x.n_rows(), self.axes.len()).fill_rows(&mut errors, |rows, errors| {
                blocks(rows, 256)
                    .zip(errors.chunks_mut(256))
                    .all(|(rows, errors)| of_block(x.rows(rows), errors).is_ok())
            });
        if finite { Ok(errors) } else { Err(self.projection.inputs.blame(x, false)) }
    }
}

projects!([] PcaModel, projection);

impl Saved for PcaModel {
    fn tag() -> String {
        "pca".into()
    }

    fn validate(&self) -> Result<()> {
        self.projection.validate()?;
        let (p, k) = (self.projection.centre.len(), self.projection.outputs.len());
        check::invariant(
            [self.axes.len(), self.scales.len(), self.variances.len()] == [p * k, p, k],
            "its variances do not match its components",
        )
    }
}
