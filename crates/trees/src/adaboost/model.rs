//! A fitted AdaBoost.

use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, DecisionFunction, Label, Predict, PredictProba, PredictRow, Probabilities, Result,
    Rows, Saved, Scratch, StopReason, check,
};

use crate::Ensemble;
use crate::bagging::{add_votes, validate_members, vote_on_row};
use crate::ensemble::shares;
use crate::model::{leaders, softmax};

/// Models with a vote each. A classifier's members predict indices into its classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Committee<M, K> {
    members: Vec<M>,
    votes: Vec<f64>,
    stop: StopReason,
    classes: K,
}

/// A fitted [`AdaBoost`](crate::AdaBoost) of classifiers `M`, with labels of type `L`.
pub type AdaBoostClassifierModel<M, L> = Committee<M, Classes<L>>;

/// A fitted [`AdaBoost`](crate::AdaBoost) of regressors `M`.
pub type AdaBoostRegressorModel<M> = Committee<M, ()>;

impl<M, K> Committee<M, K> {
    pub(super) fn new((members, votes, stop): super::Fitted<M>, classes: K) -> Self {
        Self { members, votes, stop, classes }
    }

    /// The model of each round.
    pub fn members(&self) -> &[M] {
        &self.members
    }

    /// The weight of each member.
    pub fn votes(&self) -> &[f64] {
        &self.votes
    }

    /// `Converged` at a perfect member, `Stalled` at a useless one, and else `BudgetSpent`.
    pub fn stop_reason(&self) -> StopReason {
        self.stop
    }

    /// The importances of its trees, averaged by their votes.
    pub fn impurity_importances(&self) -> Vec<f64>
    where
        M: Deref<Target = Ensemble>,
    {
        let mut totals = vec![0.0; self.members[0].inputs().len()];
        for (member, vote) in self.weighted() {
            totals
                .iter_mut()
                .zip(member.impurity_importances())
                .for_each(|(total, share)| *total += vote * share);
        }
        shares(totals)
    }

    fn weighted(&self) -> impl Iterator<Item = (&M, f64)> {
        self.members.iter().zip(self.votes.iter().copied())
    }

    fn validate_votes(&self) -> Result<()>
    where
        M: Saved,
    {
        let usable =
            self.votes.iter().all(|&vote| vote > 0.0) && self.votes.iter().sum::<f64>().is_finite();
        check::invariant(
            usable && self.votes.len() == self.members.len(),
            "its votes do not match its members",
        )?;
        validate_members(&self.members)
    }
}

impl<M, L: Label> Committee<M, Classes<L>> {
    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The factor from a class's votes to the score that the softmax takes.
    pub fn sharpness(&self) -> f64 {
        let k = self.classes.len() as f64;
        k / (k - 1.0).powi(2) / self.votes.iter().sum::<f64>()
    }

    /// Each class's votes, which `stage` also sees after each member.
    fn tally<X: Rows + ?Sized>(
        &self,
        x: &X,
        mut stage: impl FnMut(&DMatrix<f64>),
    ) -> Result<DMatrix<f64>>
    where
        M: Predict<X, Output = Vec<u32>>,
    {
        let mut votes = DMatrix::zeros(x.n_rows(), self.classes.len());
        for (member, vote) in self.weighted() {
            add_votes(&mut votes, &member.predict(x)?, vote)?;
            stage(&votes);
        }
        Ok(votes)
    }

    /// The predictions of the first member, of the first two, and so on.
    pub fn staged_predict<X: Rows + ?Sized>(&self, x: &X) -> Result<Vec<Vec<L>>>
    where
        M: Predict<X, Output = Vec<u32>>,
    {
        let mut stages = Vec::new();
        self.tally(x, |votes| stages.push(self.classes.decode(leaders(votes))))?;
        Ok(stages)
    }
}

impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<u32>>, L: Label> Predict<X>
    for Committee<M, Classes<L>>
{
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        Ok(self.classes.decode(leaders(&self.tally(x, |_| {})?)))
    }
}

/// The scores are those whose softmax, or sigmoid, gives the probabilities.
impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<u32>>, L: Label> DecisionFunction<X>
    for Committee<M, Classes<L>>
{
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        let scores = self.tally(x, |_| {})? * self.sharpness();
        Ok(if self.classes.len() == 2 {
            scores.columns(1, 1) - scores.columns(0, 1)
        } else {
            scores
        })
    }
}

/// The probabilities rank rows well, but stay close to even.
impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<u32>>, L: Label> PredictProba<X>
    for Committee<M, Classes<L>>
{
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        Ok(Probabilities {
            classes: self.classes.clone(),
            values: softmax(self.decision_function(x)?),
        })
    }
}

impl<R: ?Sized, M: for<'a> PredictRow<R, Value<'a> = &'a u32> + 'static, L> PredictRow<R>
    for Committee<M, Classes<L>>
{
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &R, scratch: &mut Scratch) -> Result<&'a L> {
        Ok(&self.classes[vote_on_row(self.weighted(), self.classes.len(), row, scratch)?])
    }
}

/// The least prediction that has half of the votes at or below it, among sorted pairs of the two.
fn median(sorted: &[[f64; 2]]) -> f64 {
    let mut missing = 0.5 * sorted.iter().map(|pair| pair[1]).sum::<f64>();
    let short = sorted.iter().take_while(|pair| {
        missing -= pair[1];
        missing > 0.0
    });
    sorted[short.count().min(sorted.len() - 1)][0]
}

fn median_of(pairs: &mut [[f64; 2]]) -> f64 {
    pairs.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
    median(pairs)
}

impl<M> Committee<M, ()> {
    /// Calls `each` with every row's pairs of a prediction and its vote.
    fn for_rows<X: Rows + ?Sized>(&self, x: &X, mut each: impl FnMut(&mut [[f64; 2]])) -> Result<()>
    where
        M: Predict<X, Output = Vec<f64>>,
    {
        let all: Vec<Vec<f64>> =
            self.members.iter().map(|member| member.predict(x)).collect::<Result<_>>()?;
        let mut pairs = Vec::new();
        for row in 0..x.n_rows() {
            pairs.clear();
            pairs.extend(
                all.iter().zip(&self.votes).map(|(predictions, &vote)| [predictions[row], vote]),
            );
            each(&mut pairs);
        }
        Ok(())
    }

    /// The predictions of the first member, of the first two, and so on.
    pub fn staged_predict<X: Rows + ?Sized>(&self, x: &X) -> Result<Vec<Vec<f64>>>
    where
        M: Predict<X, Output = Vec<f64>>,
    {
        let mut stages = vec![Vec::new(); self.members.len()];
        self.for_rows(x, |pairs| {
            for (last, stage) in stages.iter_mut().enumerate() {
                let place = pairs[..last].partition_point(|pair| pair[0] <= pairs[last][0]);
                pairs[place..=last].rotate_right(1);
                stage.push(median(&pairs[..=last]));
            }
        })?;
        Ok(stages)
    }
}

impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<f64>>> Predict<X> for Committee<M, ()> {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        let mut medians = Vec::new();
        self.for_rows(x, |pairs| medians.push(median_of(pairs))).map(|()| medians)
    }
}

impl<R: ?Sized, M: for<'a> PredictRow<R, Value<'a> = f64> + 'static> PredictRow<R>
    for Committee<M, ()>
{
    type Value<'a> = f64;

    fn predict_row(&self, row: &R, scratch: &mut Scratch) -> Result<f64> {
        scratch.with(|pairs: &mut Vec<f64>, scratch| {
            for (member, vote) in self.weighted() {
                pairs.extend([member.predict_row(row, scratch)?, vote]);
            }
            Ok(median_of(pairs.as_chunks_mut().0))
        })
    }
}

impl<M: Saved> Saved for Committee<M, ()> {
    fn tag() -> String {
        format!("adaboost-regressor({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        self.validate_votes()
    }
}

impl<M: Saved, L: Label + Serialize + DeserializeOwned> Saved for Committee<M, Classes<L>> {
    fn tag() -> String {
        format!("adaboost-classifier({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate().and_then(|()| self.validate_votes())
    }
}
