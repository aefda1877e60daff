//! Models that ignore the features: what any other model has to beat.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, Classification, Complexity, CrossFit, Dataset, Estimator, Fit, Label, Labels, Predict,
    PredictProba, PredictRow, Probabilities, Regression, Result, Rows, Saved, Scratch, Values,
    check,
};

/// Predicts the weighted mean of the training targets for every row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MeanBaseline;

/// A fitted [`MeanBaseline`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeanModel {
    /// What it predicts.
    pub mean: f64,
}

impl Estimator for MeanBaseline {
    type Task = Regression;
}

impl Complexity for MeanBaseline {}

impl<X: Rows + ?Sized, Y: Values + ?Sized> Fit<X, Y> for MeanBaseline {
    type Model = MeanModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<MeanModel> {
        let total = data.check_supervised()?;
        Ok(MeanModel {
            mean: data
                .y
                .values()?
                .iter()
                .enumerate()
                .map(|(row, y)| data.weight(row) / total * y)
                .sum(),
        })
    }
}

impl<X: Rows> CrossFit<X> for MeanBaseline {}

impl<X: Rows + ?Sized> Predict<X> for MeanModel {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        Ok(vec![self.mean; x.n_rows()])
    }
}

impl<R: ?Sized> PredictRow<R> for MeanModel {
    type Value<'a> = f64;

    fn predict_row(&self, _: &R, _: &mut Scratch) -> Result<f64> {
        Ok(self.mean)
    }
}

impl Saved for MeanModel {
    fn tag() -> String {
        "mean-baseline".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.mean.is_finite(), "its mean is not finite")
    }
}

/// Predicts the class with the most weight for every row, and each class's share as its
/// probability.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MajorityBaseline;

/// A fitted [`MajorityBaseline`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MajorityModel<L> {
    classes: Classes<L>,
    shares: Vec<f64>,
}

impl<L> MajorityModel<L> {
    /// The class that it predicts: the first of those with the most weight.
    pub fn majority(&self) -> &L {
        let first_largest =
            (0..self.shares.len()).min_by(|&a, &b| self.shares[b].total_cmp(&self.shares[a]));
        &self.classes[first_largest.unwrap_or(0)]
    }
}

impl Estimator for MajorityBaseline {
    type Task = Classification;
}

impl Complexity for MajorityBaseline {}

impl<X: Rows + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for MajorityBaseline {
    type Model = MajorityModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        let total = data.check_supervised()?;
        let (mut classes, mut codes) = data.y.encode()?;
        classes.retain_weighted(&mut codes, data.weights);
        classes.require_two()?;
        let mut weights = vec![0.0; classes.len()];
        codes
            .iter()
            .enumerate()
            .for_each(|(row, &code)| weights[code as usize] += data.weight(row));
        Ok(MajorityModel { classes, shares: weights.iter().map(|weight| weight / total).collect() })
    }
}

impl<X: Rows> CrossFit<X> for MajorityBaseline {}

impl<X: Rows + ?Sized, L: Label> Predict<X> for MajorityModel<L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        Ok(vec![self.majority().clone(); x.n_rows()])
    }
}

impl<X: Rows + ?Sized, L: Label> PredictProba<X> for MajorityModel<L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let values = DMatrix::from_fn(x.n_rows(), self.shares.len(), |_, class| self.shares[class]);
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

impl<R: ?Sized, L> PredictRow<R> for MajorityModel<L> {
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, _: &R, _: &mut Scratch) -> Result<&'a L> {
        Ok(self.majority())
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for MajorityModel<L> {
    fn tag() -> String {
        "majority-baseline".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        let sound = self.shares.len() == self.classes.len()
            && self.shares.iter().all(|share| (0.0..=1.0).contains(share));
        check::invariant(sound, "its shares do not match its classes")
    }
}
