//! Classification by the vote of the nearest rows.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Candidate, Classes, Classification, CrossFit, Dataset, Features, Fit, Float, Label, Labels,
    Predict, PredictProba, PredictRow, Probabilities, Response, Result, Saved, Schema, Scratch,
    Trial, check,
};

use crate::Neighbors;
use crate::voters::{Rule, Voters, knn_settings, share_neighbors};

knn_settings! {
    /// Predicts the class with the most votes among the `k` nearest training rows. It suits
    /// many rows with few, comparably scaled columns.
    ///
    /// A class's probability is its share of the votes. Ties go to what comes first: the earlier of
    /// two rows at one distance, and the smaller of two labels with equal votes.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `k` | 5 | From 1 to the number of rows |
    /// | `weighting` | Uniform | See [`Weighting`](crate::Weighting) |
    /// | `distance` | Euclidean | See [`Distance`](crate::Distance) |
    /// | `algorithm` | Auto | See [`Algorithm`](crate::Algorithm) |
    ///
    /// Time and memory are those of [`NeighborSearch`](crate::NeighborSearch). A search over `k`
    /// and `weighting` finds the neighbours once.
    ///
    /// Missing or infinite values, sparse input and a single class are errors. A sample weight
    /// multiplies its row's vote, and `k` counts the rows of positive weight.
    ///
    /// ```
    /// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
    /// use wellfit_neighbors::KnnClassifier;
    ///
    /// let x = dmatrix![0.0; 1.0; 2.0; 8.0; 9.0];
    /// let model = KnnClassifier::new().k(3).fit(&x, &["low", "low", "low", "high", "high"])?;
    /// assert_eq!(model.predict(&dmatrix![1.5; 7.0])?, ["low", "high"]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    KnnClassifier, Classification
}

/// A fitted [`KnnClassifier`] with labels of type `L`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnnClassifierModel<L> {
    voters: Voters<u32>,
    rule: Rule,
    classes: Classes<L>,
}

impl<L> KnnClassifierModel<L> {
    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        self.voters.index.inputs()
    }
}

/// The first class with the most votes.
fn winner(votes: impl Iterator<Item = (u32, f64)>, tally: &mut Vec<f64>) -> u32 {
    tally.clear();
    for (class, share) in votes {
        tally.resize(tally.len().max(class as usize + 1), 0.0);
        tally[class as usize] += share;
    }
    (0..tally.len()).fold(0, |best, class| if tally[class] > tally[best] { class } else { best })
        as u32
}

fn winners(voters: &Voters<u32>, rule: Rule, found: &Neighbors) -> Vec<u32> {
    let mut tally = Vec::new();
    (0..found.n_queries()).map(|at| winner(voters.votes_of(rule, found, at), &mut tally)).collect()
}

fn shares(voters: &Voters<u32>, rule: Rule, found: &Neighbors, classes: usize) -> DMatrix<f64> {
    let mut shares = DMatrix::<f64>::zeros(found.n_queries(), classes);
    for query in 0..found.n_queries() {
        for (class, share) in voters.votes_of(rule, found, query) {
            let sum = &mut shares[(query, class as usize)];
            *sum = (*sum + share).min(1.0);
        }
    }
    shares
}

fn encode<Y: Labels + ?Sized>(
    y: &Y,
    weights: Option<&[f64]>,
) -> Result<(Classes<Y::Label>, Vec<u32>)> {
    let (mut classes, mut codes) = y.encode()?;
    classes.retain_weighted(&mut codes, weights);
    classes.require_two().map(|()| (classes, codes))
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for KnnClassifier {
    type Model = KnnClassifierModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        data.check_supervised()?;
        let ((classes, codes), (search, rule)) = (encode(data.y, data.weights)?, self.parts());
        let voters = Voters::new(search, data, codes)?;
        voters.check(rule).map(|()| KnnClassifierModel { voters, rule, classes })
    }
}

/// Candidates that differ only in `k` and `weighting` share one search for neighbours.
impl<X: Features> CrossFit<X> for KnnClassifier {
    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, u32>) -> Result<()> {
        let request = trial.sink.request();
        let check_targets = || encode(trial.train.y, trial.train.weights).map(drop);
        share_neighbors(candidates, trial, Self::parts, check_targets, |voters, rule, found| {
            Response {
                predictions: if request.predictions {
                    winners(voters, rule, found)
                } else {
                    Vec::new()
                },
                probabilities: request
                    .probabilities
                    .map(|classes| shares(voters, rule, found, classes)),
            }
        })
    }
}

impl<X: Features + ?Sized, L: Label> Predict<X> for KnnClassifierModel<L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        let found = self.voters.index.nearest(x, self.rule.k)?;
        Ok(self.classes.decode(winners(&self.voters, self.rule, &found)))
    }
}

impl<X: Features + ?Sized, L: Label> PredictProba<X> for KnnClassifierModel<L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let found = self.voters.index.nearest(x, self.rule.k)?;
        let values = shares(&self.voters, self.rule, &found, self.classes.len());
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

impl<F: Float, L> PredictRow<[F]> for KnnClassifierModel<L> {
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        self.voters.with_votes(self.rule, row, scratch, |votes, scratch| {
            let class = scratch.with(|tally, _| {
                tally.reserve(self.classes.len());
                winner(votes, tally)
            });
            &self.classes[class as usize]
        })
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for KnnClassifierModel<L> {
    fn tag() -> String {
        "knn-classifier".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        self.voters.validate(self.rule)?;
        let known = self.voters.targets.iter().all(|&code| (code as usize) < self.classes.len());
        check::invariant(known, "a row's class is out of range")
    }
}
