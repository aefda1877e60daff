//! AdaBoost: its settings, and the two ways of reweighting rows.

mod model;

use std::any::Any;

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, ClassWeight, Classification, Complexity, CrossFit, Dataset, Encodes, Error,
    Estimator, Features, Fit, Labels, Predict, Regression, Respond, Result, StopReason, Values,
    check, random,
};
use wellfit_core_linalg::parallel::sum_by;

pub use model::{AdaBoostClassifierModel, AdaBoostRegressorModel, Committee};

use crate::cart::Goal;
use crate::exact::Ranks;
use crate::input::{Sample, Truth, with_codes};
use crate::{
    DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor, Ensemble, Single, TreeClassifier,
    TreeRegressor,
};

/// How AdaBoost.R2 turns a row's error `e`, as a share of the largest, into a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AdaBoostLoss {
    /// `e`.
    #[default]
    Linear,
    /// `e²`.
    Square,
    /// `1 − exp(−e)`.
    Exponential,
}

/// A weighted vote of weak learners, each fitted with more weight on the rows that the earlier ones
/// got wrong. Use it as [`AdaBoostClassifier`] or [`AdaBoostRegressor`], to boost a learner that
/// takes weights; on trees, [`GradientBoosting`](crate::GradientBoosting) usually predicts better.
///
/// A member with weighted mean loss `ε` votes with `α = learning_rate · ln((1 − ε)(k − 1) / ε)`, and
/// a row's weight grows by `exp(α · loss)`. For `k` classes (SAMME) the loss is 1 for a wrong class.
/// For numbers (AdaBoost.R2) `k` is 2, and the prediction is the members' weighted median.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `learner` | A stump | Any estimator that takes weights |
/// | `rounds` | 50 | At least 1 |
/// | `learning_rate` | 1 | Above 0 |
/// | `class_weight` | Uniform | Classifiers only |
/// | `loss` | Linear | Regressors only; see [`AdaBoostLoss`] |
///
/// Time is `rounds` times the learner's. Trees rank the columns only once, so a round of stumps
/// takes `O(n p)` time.
///
/// It stops at a member that is perfect or no better than chance; for a classifier's first member
/// the latter is an error. Weights count as repeated rows. The learner decides what input it takes.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_trees::AdaBoostClassifier;
///
/// let (x, y) = (dmatrix![1.0; 2.0; 3.0; 4.0; 5.0], [0, 1, 1, 0, 0]);
/// let stages = AdaBoostClassifier::new().rounds(5).fit(&x, &y)?.staged_predict(&x)?;
/// assert!(stages[0] != y && stages[4] == y);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Zhu, Zou, Rosset and Hastie (2009), and Drucker (1997). The regressor passes its weights to
/// the learner, where scikit-learn resamples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdaBoost<E, G> {
    /// The estimator of each member.
    pub learner: E,
    /// The most members.
    pub rounds: usize,
    /// What each member's vote is multiplied by.
    pub learning_rate: f64,
    /// A classifier's class weights, or a regressor's loss.
    pub goal: G,
}

/// [`AdaBoost`] of decision trees that predict classes.
pub type AdaBoostClassifier = AdaBoost<DecisionTreeClassifier, ClassWeight>;

/// [`AdaBoost`] of decision trees that predict numbers.
pub type AdaBoostRegressor = AdaBoost<DecisionTreeRegressor, AdaBoostLoss>;

impl<T: Goal, G: Default> Default for AdaBoost<DecisionTree<T>, G> {
    fn default() -> Self {
        Self {
            learner: DecisionTree::new().max_depth(1),
            rounds: 50,
            learning_rate: 1.0,
            goal: G::default(),
        }
    }
}

impl<T: Goal, G: Default> AdaBoost<DecisionTree<T>, G> {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<E> AdaBoost<E, ClassWeight> {
    crate::cart::tree_setters!(@one class_weight: ClassWeight, goal);
}

impl<E> AdaBoost<E, AdaBoostLoss> {
    crate::cart::tree_setters!(@one loss: AdaBoostLoss, goal);
}

/// The members, their votes, and why there are no more.
type Fitted<M> = (Vec<M>, Vec<f64>, StopReason);

impl<E: 'static, G> AdaBoost<E, G> {
    wellfit_core::setters! { rounds: usize, learning_rate: f64 }

    /// The same settings with another learner.
    pub fn learner<F>(self, learner: F) -> AdaBoost<F, G> {
        AdaBoost {
            learner,
            rounds: self.rounds,
            learning_rate: self.learning_rate,
            goal: self.goal,
        }
    }

    /// Boosts the learner. If that is a `DecisionTree<T>`, all rounds share the columns' ranks, and
    /// `wrap` makes its model.
    fn boost<X: Features + ?Sized, V, T: Goal + 'static, W: 'static>(
        &self,
        data: Dataset<'_, X, [V]>,
        truth: Truth<'_>,
        wrap: impl Fn((Ensemble, Single)) -> W,
        losses: impl Fn(&E::Model, &[f64]) -> Result<Vec<f64>>,
    ) -> Result<Fitted<E::Model>>
    where
        E: Fit<X, [V], Model: 'static>,
    {
        let Some(tree) = (&self.learner as &dyn Any).downcast_ref::<DecisionTree<T>>() else {
            let fit = |_, weights: &[f64]| {
                self.learner.fit_dataset(Dataset { weights: Some(weights), ..data })
            };
            return self.reweight(data, truth, fit, losses);
        };
        Sample::with(data, truth, &tree.categorical, |sample| {
            let ranks = Ranks::new(sample)?;
            let fit = |round: usize, weights: &[f64]| {
                let sample = Sample { weights: Some(weights), ..sample.clone() };
                let tree = tree.clone().seed(random::derive_seed(tree.seed, round as u64));
                let model: Box<dyn Any> = Box::new(wrap(tree.grow(&sample, &ranks, None)?));
                Ok(*model.downcast().expect("a tree's model is what `wrap` makes"))
            };
            self.reweight(data, truth, fit, losses)
        })
    }

    fn reweight<X: Features + ?Sized, V, M>(
        &self,
        data: Dataset<'_, X, [V]>,
        truth: Truth<'_>,
        fit: impl Fn(usize, &[f64]) -> Result<M>,
        losses: impl Fn(&M, &[f64]) -> Result<Vec<f64>>,
    ) -> Result<Fitted<M>> {
        check::at_least("rounds", self.rounds, 1)?;
        check::positive("learning_rate", self.learning_rate)?;
        let (total, n, rivals) =
            (data.check()?, data.x.n_rows(), truth.n_outputs().max(2) as f64 - 1.0);
        let mut weights: Vec<f64> = (0..n).map(|row| data.weight(row)).collect();
        let (mut members, mut votes) = (Vec::new(), Vec::new());
        for round in 0..self.rounds {
            let member = fit(round, &weights)?;
            let losses = losses(&member, &weights)?;
            let error = sum_by(n, |row| weights[row] * losses[row]) / total;
            data.context.report("AdaBoost", round + 1, self.rounds, Some(error))?;
            if error <= 0.0 {
                // A perfect member outvotes all others together.
                votes.push(1.0 + votes.iter().sum::<f64>());
                members.push(member);
                return Ok((members, votes, StopReason::Converged));
            }
            let vote = self.learning_rate * ((1.0 - error).ln() - error.ln() + rivals.ln());
            if !(vote > 1e-9 * self.learning_rate && vote.is_finite()) {
                return match (round, truth) {
                    (0, Truth::Classes(..)) => Err(Error::data(
                        "the learner does no better than chance, so it cannot be boosted",
                    )),
                    (0, _) => Ok((vec![member], vec![1.0], StopReason::Stalled)),
                    _ => Ok((members, votes, StopReason::Stalled)),
                };
            }
            // Losses are at most 1, so these factors cannot overflow.

            let mut factors: Vec<f64> = losses.iter().map(|loss| vote * (loss - 1.0)).collect();
            wellfit_optim::Link::Log.invert(&mut factors);
            let scale = total / sum_by(n, |row| weights[row] * factors[row]);
            weights.iter_mut().zip(factors).for_each(|(weight, factor)| *weight *= factor * scale);
            members.push(member);
            votes.push(vote);
            if !scale.is_finite() {
                return Ok((members, votes, StopReason::Stalled));
            }
        }
        Ok((members, votes, StopReason::BudgetSpent))
    }
}

impl<E: Estimator> Estimator for AdaBoost<E, ClassWeight> {
    type Task = Classification;
    const NATIVE_INPUT: bool = E::NATIVE_INPUT;
}

impl<E: Estimator> Estimator for AdaBoost<E, AdaBoostLoss> {
    type Task = Regression;
    const NATIVE_INPUT: bool = E::NATIVE_INPUT;
}

impl<E: Clone + 'static, G: Clone> Complexity for AdaBoost<E, G> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let rounds = self.rounds.div_ceil(3);
        vec![Adjustment {
            change: format!("lower rounds to {rounds}"),
            estimator: self.clone().rounds(rounds),
        }]
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let rounds = self.rounds.saturating_mul(3);
        vec![Adjustment {
            change: format!("raise rounds to {rounds}"),
            estimator: self.clone().rounds(rounds),
        }]
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized, E> Fit<X, Y> for AdaBoost<E, ClassWeight>
where
    E: Fit<X, [u32], Model: Predict<X, Output = Vec<u32>> + 'static> + 'static,
{
    type Model = AdaBoostClassifierModel<E::Model, Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        with_codes(data, |classes, data| {
            let weights = self.goal.apply(data.y, classes.len(), data.weights)?;
            let codes = wellfit_core::Classes::encode(&Vec::from_iter(0..classes.len() as u32)).0;
            let wrong = |member: &E::Model, _: &[f64]| {
                Ok(member
                    .predict(data.x)?
                    .iter()
                    .zip(data.y)
                    .map(|(found, code)| f64::from(found != code))
                    .collect())
            };
            let (data, truth) = (
                Dataset { weights: weights.as_deref(), ..data },
                Truth::Classes(data.y, classes.len()),
            );
            let fitted = self.boost::<_, _, crate::ForClasses<crate::ClassCriterion>, _>(
                data,
                truth,
                |tree| TreeClassifier::new(tree, &codes),
                wrong,
            )?;
            Ok(Committee::new(fitted, classes))
        })
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized, E> Fit<X, Y> for AdaBoost<E, AdaBoostLoss>
where
    E: Fit<X, [f64], Model: Predict<X, Output = Vec<f64>> + 'static> + 'static,
{
    type Model = AdaBoostRegressorModel<E::Model>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        data.check_supervised()?;
        Regression::with_encoded(data, |(), data| {
            let losses = |member: &E::Model, weights: &[f64]| {
                let mut errors = member.predict(data.x)?;
                for ((error, target), &weight) in errors.iter_mut().zip(data.y).zip(weights) {
                    *error = if weight > 0.0 { (*error - target).abs() } else { 0.0 };
                }
                let largest = errors.iter().fold(f64::MIN_POSITIVE, |most, error| error.max(most));
                let loss = |error: f64| match self.goal {
                    AdaBoostLoss::Linear => error / largest,
                    AdaBoostLoss::Square => (error / largest).powi(2),
                    AdaBoostLoss::Exponential => -(-error / largest).exp_m1(),
                };
                Ok(errors.into_iter().map(loss).collect())
            };
            let fitted = self.boost::<_, _, crate::NumberCriterion, _>(
                data,
                Truth::Numbers(data.y),
                TreeRegressor::new,
                losses,
            )?;
            Ok(Committee::new(fitted, ()))
        })
    }
}

impl<X: Sync, E: Estimator + Sync> CrossFit<X> for AdaBoost<E, ClassWeight> where
    Self: Fit<X, [u32], Model: Respond<X, Classification>>
{
}

impl<X: Sync, E: Estimator + Sync> CrossFit<X> for AdaBoost<E, AdaBoostLoss> where
    Self: Fit<X, [f64], Model: Respond<X, Regression>>
{
}
