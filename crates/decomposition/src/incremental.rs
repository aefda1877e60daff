//! Principal components from batches.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::{DMatrix, DVector};
use wellfit_core::{
    Complexity, Dataset, Features, FitTransform, PartialFit, Result, Sample, Saved, check,
    unsupervised,
};

use crate::projection::projects;
use crate::{Pca, PcaModel};

/// A [`Pca`] that learns batch by batch, for rows that do not fit in memory at once.
///
/// It keeps the means and the whole covariance matrix, so unlike scikit-learn's it gives the
/// components of all rows together, whatever the batches. That takes `O(p²)` memory, and the
/// eigenvectors are found again after each batch, so batches should have more rows than columns.
/// Variances below 10⁻¹³ of the largest are lost to rounding, and count as 0.
///
/// ```
/// use wellfit_core::{Dataset, FitUnsupervised, PartialFit, nalgebra::dmatrix};
/// use wellfit_decomposition::{IncrementalPca, Pca};
///
/// let settings = IncrementalPca(Pca::new().components(1));
/// let mut model = settings.fit_unsupervised(&dmatrix![0.0, 0.0])?;
/// settings.partial_fit(&mut model, Dataset::unlabelled(&dmatrix![3.0, 4.0; 6.0, 8.0]))?;
/// assert!((model.variances()[0] - 25.0).abs() < 1e-12);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IncrementalPca(pub Pca);

/// A fitted [`IncrementalPca`]. It dereferences to its [`PcaModel`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncrementalPcaModel {
    model: PcaModel,
    total_weight: f64,
    scatter: Vec<f64>,
}

impl IncrementalPca {
    fn learn(&self, sample: Sample<'_>) -> Result<IncrementalPcaModel> {
        self.model(sample, crate::moments::scatter::<f64>(sample)?, sample.total_weight)
    }

    fn model(
        &self,
        sample: Sample<'_>,
        (means, scatter): (Vec<f64>, DMatrix<f64>),
        total_weight: f64,
    ) -> Result<IncrementalPcaModel> {
        let (kept, wanted) = (scatter.as_slice().to_vec(), self.0.wanted(means.len())?);
        let mut basis =
            self.0.basis_of((means, scatter), total_weight, wanted, 1e-10, sample.context)?;
        let floor = 1e-13 * basis.axes.values[0];
        basis.axes.values.iter_mut().filter(|value| **value < floor).for_each(|value| *value = 0.0);
        Ok(IncrementalPcaModel {
            model: PcaModel::new(sample.schema, basis, self.0.whiten),
            total_weight,
            scatter: kept,
        })
    }
}

unsupervised!(IncrementalPca => IncrementalPcaModel);
wellfit_core::streams_once!(IncrementalPca);

impl Complexity for IncrementalPca {}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for IncrementalPca {}

impl<X: Features + ?Sized, Y: ?Sized> PartialFit<X, Y> for IncrementalPca {
    fn partial_fit(&self, model: &mut IncrementalPcaModel, batch: Dataset<'_, X, Y>) -> Result<()> {
        let schema = &model.projection.inputs;
        *model = Sample::with(batch, Some(schema), |sample| {
            let ((means, mut scatter), old) = (
                crate::moments::scatter::<f64>(sample)?,
                DVector::from_column_slice(model.means()),
            );
            let (gap, total) =
                (DVector::from(means) - &old, model.total_weight + sample.total_weight);
            scatter.iter_mut().zip(&model.scatter).for_each(|(sum, earlier)| *sum += earlier);
            scatter.ger(model.total_weight * sample.total_weight / total, &gap, &gap, 1.0);
            self.model(
                Sample { schema, ..sample },
                ((old + gap * (sample.total_weight / total)).data.into(), scatter),
                total,
            )
        })?;
        Ok(())
    }
}

impl std::ops::Deref for IncrementalPcaModel {
    type Target = PcaModel;

    fn deref(&self) -> &PcaModel {
        &self.model
    }
}

projects!([] IncrementalPcaModel, model.projection);

impl Saved for IncrementalPcaModel {
    fn tag() -> String {
        "incremental-pca".into()
    }

    fn validate(&self) -> Result<()> {
        self.model.validate()?;
        check::invariant(
            self.scatter.len() == self.means().len().pow(2),
            "its sums do not match its columns",
        )
    }
}
