//! The multi-layer perceptron for numbers.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    CrossFit, Dataset, Error, Features, Fit, Float, Layout, MatrixSample, Predict, PredictRow,
    RealTargets, Regression, Result, Saved, Scratch, TargetShape, View, check,
};
use wellfit_core_linalg::{Moments, column_moments, gather_moments};

use super::network::{Network, accessors, validate_training};
use super::settings::{Part, Task, deviation, estimator, held_input, moments, scaling};
use crate::train::Scaling;
use crate::{Loss, Training};

/// The loss of an [`MlpRegressor`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MlpLoss {
    /// The squared error, which finds the mean.
    Squared,
    /// The absolute error, which finds the median.
    Absolute,
    /// Squared up to this many of the target's standard deviations, and absolute beyond.
    Huber(f64),
}

estimator! {
    /// A multi-layer perceptron that predicts one number, or several as the columns of a matrix.
    ///
    /// It has the settings and the behaviour of [`MlpClassifier`](crate::MlpClassifier), with an
    /// [`MlpLoss`] that is squared by default. It standardises the targets too, so the losses in
    /// its history are in those units.
    ///
    /// ```
    /// use wellfit_core::{Fit, Predict, nalgebra::{DMatrix, dmatrix}};
    /// use wellfit_nn::MlpRegressor;
    ///
    /// let x = DMatrix::from_fn(200, 1, |row, _| row as f64 / 10.0);
    /// let y: Vec<f64> = x.iter().map(|x| (x - 10.0).powi(2)).collect();
    /// let predicted = MlpRegressor::new().fit(&x, &y)?.predict(&dmatrix![5.0])?;
    /// assert!((predicted[0] - 25.0).abs() < 2.0);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    MlpRegressor: Regression, hidden = vec![64, 64], {
        /// What is minimised.
        loss: MlpLoss = MlpLoss::Squared,
    }
}

impl MlpRegressor {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<X: Features> CrossFit<X> for MlpRegressor {}

impl<X: Features + ?Sized, Y: RealTargets + ?Sized> Fit<X, Y> for MlpRegressor {
    type Model = MlpRegressorModel<Y::Shape>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        let (recipe, loss) = (self.recipe()?, self.loss.into());
        data.check_supervised_shard()?;
        let (y, rows) = (data.y.values()?, data.x.n_rows());
        let spread = target_moments(data, &y)?;
        let (outputs, standard) = (spread.len(), scaling(&spread, deviation));
        let standardised = |y: &[f64], rows: usize| standardised(&standard, y, rows).map(Some);
        MatrixSample::with_matrix_shard(data, None, |sample| {
            let input = held_input(data, sample.schema)?;
            let held = input.as_ref().zip(data.validation).map(|(input, held)| -> Result<_> {
                Ok(Part {
                    x: input.matrix()?,
                    targets: standardised(&held.y.values()?, held.x.n_rows())?,
                    weights: held.weights,
                })
            });
            let task = Task {
                train: Part {
                    x: sample.x,
                    targets: standardised(&y, rows)?,
                    weights: data.weights,
                },
                held: held.transpose()?,
                classes: None,
                groups: data.groups,
                scaling: &scaling(&moments(sample)?, deviation),
                schema: sample.schema,
                context: sample.context,
            };
            let fitted = Network::learn(&recipe, task, outputs, &|tape, scores, y, weights| {
                tape.weighted_loss(loss, scores, y, weights)
            })?;
            Ok(MlpRegressorModel::new(fitted, &spread))
        })
    }
}

impl From<MlpLoss> for Loss {
    fn from(loss: MlpLoss) -> Self {
        match loss {
            MlpLoss::Squared => Self::Squared,
            MlpLoss::Absolute => Self::Absolute,
            MlpLoss::Huber(delta) => Self::Huber { delta },
        }
    }
}

/// The moments of each column of the targets `y`, over all processes.
pub(super) fn target_moments<X: Features + ?Sized, Y: ?Sized>(
    data: Dataset<'_, X, Y>,
    y: &[f64],
) -> Result<Vec<Moments>> {
    let columns = View::new(y, data.x.n_rows(), y.len() / data.x.n_rows(), Layout::ColumnMajor);
    let spread =
        gather_moments(column_moments(columns.erase(), data.weights), data.context.collective)?;
    if spread.iter().any(|column| !column.scatter.is_finite()) {
        return Err(Error::data(
            "the targets are so large that their squares overflow; rescale them",
        ));
    }
    Ok(spread)
}

/// Columns of targets as standard scores, row after row.
pub(super) fn standardised(standard: &Scaling, y: &[f64], rows: usize) -> Result<Vec<f32>> {
    let (outputs, mut targets) = (standard.shift.len(), vec![0.0; y.len()]);
    check::same_len("targets", rows * outputs, y.len())?;
    standard.read(
        View::new(y, rows, outputs, Layout::ColumnMajor).erase().into(),
        0..rows,
        &mut targets,
    );
    Ok(targets)
}

/// A fitted [`MlpRegressor`]. It predicts a `Vec`, or a matrix if it was fitted on one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MlpRegressorModel<S = Vec<f64>> {
    pub(super) network: Network,
    /// Each target's mean and standard deviation.
    targets: Vec<(f64, f64)>,
    training: Training,
    #[serde(skip)]
    shape: PhantomData<fn() -> S>,
}

impl<S> MlpRegressorModel<S> {
    pub(super) fn new((network, training): (Network, Training), spread: &[Moments]) -> Self {
        let targets = spread.iter().map(|column| (column.mean, deviation(column))).collect();
        Self { network, targets, training, shape: PhantomData }
    }

    accessors!();

    /// Each target's mean and standard deviation, in whose units the last layer answers.
    pub fn target_scaling(&self) -> &[(f64, f64)] {
        &self.targets
    }
}

impl<X: Features + ?Sized, S: TargetShape> Predict<X> for MlpRegressorModel<S> {
    type Output = S;

    fn predict(&self, x: &X) -> Result<S> {
        let mut values = self.network.outputs(x)?;
        for (column, (mean, deviation)) in values.chunks_mut(x.n_rows().max(1)).zip(&self.targets) {
            column.iter_mut().for_each(|value| *value = mean + deviation * *value);
        }
        Ok(S::from_columns(values, self.targets.len()))
    }
}

impl<F: Float> PredictRow<[F]> for MlpRegressorModel {
    type Value<'a> = f64;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        let (mean, deviation) = self.targets[0];
        self.network.row(row, scratch, |outputs| mean + deviation * f64::from(outputs[0]))
    }
}

impl MlpRegressorModel<DMatrix<f64>> {
    /// Writes one row's predictions to `out`, without allocating.
    pub fn predict_row_into<F: Float>(
        &self,
        row: &[F],
        out: &mut [f64],
        scratch: &mut Scratch,
    ) -> Result<()> {
        check::same_len("targets", self.targets.len(), out.len())?;
        self.network.row(row, scratch, |outputs| {
            for ((out, &output), (mean, deviation)) in
                out.iter_mut().zip(outputs).zip(&self.targets)
            {
                *out = mean + deviation * f64::from(output);
            }
        })
    }
}

impl<S: TargetShape> Saved for MlpRegressorModel<S> {
    fn tag() -> String {
        if S::SEVERAL { "mlp-multi-regressor" } else { "mlp-regressor" }.into()
    }

    fn validate(&self) -> Result<()> {
        validate_training(&self.training)?;
        let outputs = self.network.validate()?;
        check::invariant(
            outputs == self.targets.len() && (S::SEVERAL || outputs == 1),
            "its outputs do not match its targets",
        )
    }
}
