//! Bagging of any estimator.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Adjustment, Classes, Classification, Complexity, CrossFit, Dataset, Encodes, Error, Estimator,
    Fit, Label, Labels, Predict, PredictProba, PredictRow, Probabilities, Regression, Respond,
    Result, Rows, Saved, Scratch, Values, check, random,
};

use crate::bootstrap::{Bootstrap, fit_members};
use crate::model::{leader, leaders};

/// The draws of one bag in which a classifier must find two classes.
const ATTEMPTS: usize = 1000;

/// Copies of any estimator, each fitted on a bootstrap sample. It steadies one whose fits vary a
/// lot; for trees, a [`RandomForest`](crate::RandomForest) is faster and better.
///
/// A regressor predicts the mean of its members. A classifier's members vote, and a class's
/// probability is its share of the votes.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `bags` | 10 | At least 1 |
/// | `row_share` | 1 | The size of a sample, above 0 and at most 1 |
/// | `seed` | 0 | |
///
/// Time and memory are `bags` times the estimator's; members are fitted in parallel.
///
/// It takes whatever the estimator takes, tables and sparse input included. Rows are drawn in
/// proportion to their weights, so the estimator need not take weights. A sample with one class
/// is drawn again.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_trees::{Bagging, DecisionTreeRegressor};
///
/// let x = dmatrix![1.0; 2.0; 3.0; 4.0];
/// let model = Bagging::new(DecisionTreeRegressor::new()).bags(30).fit(&x, &[1.0, 2.0, 3.0, 4.0])?;
/// assert!(model.predict(&x)?.is_sorted());
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Breiman (1996). scikit-learn averages its members' probabilities instead of counting votes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bagging<E, T> {
    /// The estimator of each bag.
    pub estimator: E,
    /// The number of bags.
    pub bags: usize,
    /// The size of each, as a share of the rows.
    pub row_share: f64,
    /// The seed of the draws.
    pub seed: u64,
    #[serde(skip)]
    task: PhantomData<T>,
}

/// The models of all bags. A classifier's members predict indices into `classes`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bags<M, K> {
    members: Vec<M>,
    classes: K,
}

/// A fitted [`Bagging`] of classifiers `M`, with labels of type `L`.
pub type BaggingClassifierModel<M, L> = Bags<M, Classes<L>>;

/// A fitted [`Bagging`] of regressors `M`.
pub type BaggingRegressorModel<M> = Bags<M, ()>;

impl<E: Estimator> Bagging<E, E::Task> {
    /// The default settings.
    pub fn new(estimator: E) -> Self {
        Self { estimator, bags: 10, row_share: 1.0, seed: random::DEFAULT_SEED, task: PhantomData }
    }
}

impl<E: Sync, T> Bagging<E, T> {
    wellfit_core::setters! { bags: usize, row_share: f64, seed: u64 }

    fn fit_bags<X: Rows + ?Sized, V: Clone + Sync>(
        &self,
        data: Dataset<'_, X, [V]>,
        usable: impl Fn(&[V]) -> bool + Sync,
    ) -> Result<Vec<E::Model>>
    where
        E: Fit<X::Owned, [V], Model: Send>,
    {
        let Self { estimator, bags, row_share, seed, .. } = self;
        data.check_supervised()?;
        check::at_least("bags", *bags, 1)?;
        let bootstrap = Bootstrap::new(data.weights, data.x.n_rows(), *row_share)?;
        let held = data.validation.map(|held| held.x.as_owned());
        fit_members("bagging", *bags, data.context, |bag| {
            let mut random = random::generator(*seed, bag as u64);
            for _ in 0..ATTEMPTS {
                let counts = bootstrap.counts(&mut random).into_iter().enumerate();
                let rows: Vec<usize> = counts
                    .flat_map(|(row, count)| std::iter::repeat_n(row, count as usize))
                    .collect();
                let subset = Dataset { weights: None, ..data }.subset(&rows)?;
                if usable(&subset.y) {
                    return estimator.fit_dataset(subset.like(data, held.as_deref())).map_err(
                        |error| match error {
                            Error::Value { row, column, problem } if row < rows.len() => {
                                Error::Value { row: rows[row], column, problem }
                            }
                            other => other,
                        },
                    );
                }
            }
            Err(Error::data("the bootstrap samples have only one class; raise `row_share`"))
        })
    }
}

impl<E: Estimator, T: wellfit_core::Task> Estimator for Bagging<E, T> {
    type Task = T;
    const NATIVE_INPUT: bool = E::NATIVE_INPUT;
}

impl<E, T> Bagging<E, T> {
    fn adjusted(&self, changes: Vec<Adjustment<E>>) -> Vec<Adjustment<Self>> {
        let wrap = |change: Adjustment<E>| change.map(|estimator| Self { estimator, ..*self });
        changes.into_iter().map(wrap).collect()
    }
}

impl<E: Complexity, T> Complexity for Bagging<E, T> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.adjusted(self.estimator.simpler())
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.adjusted(self.estimator.richer())
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        self.adjusted(self.estimator.longer())
    }
}

impl<X: Rows + ?Sized, Y: Values + ?Sized, E: Fit<X::Owned, [f64], Model: Send> + Sync> Fit<X, Y>
    for Bagging<E, Regression>
{
    type Model = BaggingRegressorModel<E::Model>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        Regression::with_encoded(data, |(), data| {
            Ok(Bags { members: self.fit_bags(data, |_| true)?, classes: () })
        })
    }
}

impl<X: Rows + ?Sized, Y: Labels + ?Sized, E: Fit<X::Owned, [u32], Model: Send> + Sync> Fit<X, Y>
    for Bagging<E, Classification>
{
    type Model = BaggingClassifierModel<E::Model, Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        crate::input::with_codes(data, |classes, data| {
            Ok(Bags {
                members: self.fit_bags(data, |codes| codes.iter().any(|&code| code != codes[0]))?,
                classes,
            })
        })
    }
}

impl<X: Sync, E: Estimator + Sync, T: wellfit_core::Task + Sync> CrossFit<X> for Bagging<E, T> where
    Self: Fit<X, [T::Target], Model: Respond<X, T>>
{
}

impl<M, K> Bags<M, K> {
    /// The model of each bag.
    pub fn members(&self) -> &[M] {
        &self.members
    }
}

/// The error for a member's class that the whole model does not have.
pub(crate) fn unknown_class() -> Error {
    Error::data("a member predicted a class that it was not fitted on")
}

/// Adds `weight` to each row's vote for the class that a member predicted.
pub(crate) fn add_votes(votes: &mut DMatrix<f64>, codes: &[u32], weight: f64) -> Result<()> {
    for (row, &code) in codes.iter().enumerate() {
        *votes.get_mut((row, code as usize)).ok_or_else(unknown_class)? += weight;
    }
    Ok(())
}

/// The class for which the most weight of `members` votes on one row.
pub(crate) fn vote_on_row<'a, R: ?Sized, M: PredictRow<R, Value<'a> = &'a u32> + 'a>(
    members: impl Iterator<Item = (&'a M, f64)>,
    n_classes: usize,
    row: &R,
    scratch: &mut Scratch,
) -> Result<usize> {
    scratch.with(|votes: &mut Vec<f64>, scratch| {
        votes.resize(n_classes, 0.0);
        for (member, weight) in members {
            *votes
                .get_mut(*member.predict_row(row, scratch)? as usize)
                .ok_or_else(unknown_class)? += weight;
        }
        Ok(leader(votes.iter().copied()) as usize)
    })
}

impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<f64>>> Predict<X> for Bags<M, ()> {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; x.n_rows()];
        for member in &self.members {
            sums.iter_mut().zip(member.predict(x)?).for_each(|(sum, value)| *sum += value);
        }
        Ok(sums.into_iter().map(|sum| sum / self.members.len() as f64).collect())
    }
}

impl<R: ?Sized, M: for<'a> PredictRow<R, Value<'a> = f64> + 'static> PredictRow<R> for Bags<M, ()> {
    type Value<'a> = f64;

    fn predict_row(&self, row: &R, scratch: &mut Scratch) -> Result<f64> {
        let sum: Result<f64> =
            self.members.iter().map(|member| member.predict_row(row, scratch)).sum();
        Ok(sum? / self.members.len() as f64)
    }
}

impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<u32>>, L: Label> PredictProba<X>
    for Bags<M, Classes<L>>
{
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let mut votes = DMatrix::zeros(x.n_rows(), self.classes.len());
        self.members
            .iter()
            .try_for_each(|member| add_votes(&mut votes, &member.predict(x)?, 1.0))?;
        Ok(Probabilities {
            classes: self.classes.clone(),
            values: votes / self.members.len() as f64,
        })
    }
}

impl<X: Rows + ?Sized, M: Predict<X, Output = Vec<u32>>, L: Label> Predict<X>
    for Bags<M, Classes<L>>
{
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        Ok(self.classes.decode(leaders(&self.predict_proba(x)?.values)))
    }
}

impl<R: ?Sized, M: for<'a> PredictRow<R, Value<'a> = &'a u32> + 'static, L> PredictRow<R>
    for Bags<M, Classes<L>>
{
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &R, scratch: &mut Scratch) -> Result<&'a L> {
        let members = self.members.iter().map(|member| (member, 1.0));
        Ok(&self.classes[vote_on_row(members, self.classes.len(), row, scratch)?])
    }
}

/// Checks that there are members, and each of them.
pub(crate) fn validate_members<M: Saved>(members: &[M]) -> Result<()> {
    check::invariant(!members.is_empty(), "it has no members")?;
    members.iter().try_for_each(M::validate)
}

impl<M: Saved> Saved for Bags<M, ()> {
    fn tag() -> String {
        format!("bagging-regressor({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        validate_members(&self.members)
    }
}

impl<M: Saved, L: Label + Serialize + DeserializeOwned> Saved for Bags<M, Classes<L>> {
    fn tag() -> String {
        format!("bagging-classifier({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate().and_then(|()| validate_members(&self.members))
    }
}
