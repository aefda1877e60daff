//! Regression by the mean of the nearest rows.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Candidate, CrossFit, Dataset, Features, Fit, Float, Predict, PredictRow, Regression, Result,
    Saved, Schema, Scratch, Trial, Values, check,
};

use crate::Neighbors;
use crate::voters::{Rule, Voters, knn_settings, share_neighbors};

knn_settings! {
    /// Predicts the mean target of the `k` nearest training rows. It suits many rows with few,
    /// comparably scaled columns, and never extrapolates.
    ///
    /// Its settings, costs, errors and treatment of ties and weights are those of
    /// [`KnnClassifier`](crate::KnnClassifier).
    ///
    /// ```
    /// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
    /// use wellfit_neighbors::{KnnRegressor, Weighting};
    ///
    /// let knn = KnnRegressor::new().k(3).weighting(Weighting::Distance);
    /// let model = knn.fit(&dmatrix![0.0; 0.0; 1.0], &[2.0, 4.0, 100.0])?;
    /// assert_eq!(model.predict(&dmatrix![0.0])?, [3.0]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    KnnRegressor, Regression
}

/// A fitted [`KnnRegressor`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnnRegressorModel {
    voters: Voters<f64>,
    rule: Rule,
}

impl KnnRegressorModel {
    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        self.voters.index.inputs()
    }
}

fn mean(votes: impl Iterator<Item = (f64, f64)>) -> f64 {
    votes.map(|(target, share)| target * share).sum()
}

fn means(voters: &Voters<f64>, rule: Rule, found: &Neighbors) -> Vec<f64> {
    (0..found.n_queries()).map(|query| mean(voters.votes_of(rule, found, query))).collect()
}

impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for KnnRegressor {
    type Model = KnnRegressorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        data.check_supervised()?;
        let (search, rule) = self.parts();
        let voters = Voters::new(search, data, data.y.values()?.into_owned())?;
        voters.check(rule).map(|()| KnnRegressorModel { voters, rule })
    }
}

/// Candidates that differ only in `k` and `weighting` share one search for neighbours.
impl<X: Features> CrossFit<X> for KnnRegressor {
    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
        let check_targets = || check::finite("the targets", trial.train.y);
        share_neighbors(candidates, trial, Self::parts, check_targets, |voters, rule, found| {
            means(voters, rule, found).into()
        })
    }
}

impl<X: Features + ?Sized> Predict<X> for KnnRegressorModel {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        Ok(means(&self.voters, self.rule, &self.voters.index.nearest(x, self.rule.k)?))
    }
}

impl<F: Float> PredictRow<[F]> for KnnRegressorModel {
    type Value<'a> = f64;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        self.voters.with_votes(self.rule, row, scratch, |votes, _| mean(votes))
    }
}

impl Saved for KnnRegressorModel {
    fn tag() -> String {
        "knn-regressor".into()
    }

    fn validate(&self) -> Result<()> {
        self.voters.validate(self.rule)?;
        check::invariant(
            self.voters.targets.iter().all(|y| y.is_finite()),
            "a target is not finite",
        )
    }
}
