//! Gradient boosting: its settings.

mod estimators;
mod objective;
mod train;

use serde::{Deserialize, Serialize};
use wellfit_core::random::DEFAULT_SEED;
use wellfit_core::{Adjustment, ClassWeight, Complexity, StopReason};
use wellfit_optim::{Link, Loss, SquaredLoss};

use crate::cart::tree_setters;
use crate::{ForClasses, Origin, TreeClassifier, TreeRegressor};

/// Which derivatives of the loss the trees follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Gradients alone: with `l2` at 0, a leaf is the mean residual of its rows.
    First,
    /// Gradients and curvatures: a leaf is a Newton step.
    Second,
}

/// Which leaf is split next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Growth {
    /// The one that gains most.
    LeafWise,
    /// The shallowest, so that each level is finished before the next.
    DepthWise,
}

/// How predictions must move as a column rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Monotone {
    /// They never fall.
    Increasing,
    /// They never rise.
    Decreasing,
}

/// A classifier's loss: logistic for two classes, and softmax for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrossEntropy;

/// A sum of small trees, each fitted to the gradient of the loss so far. Use it as
/// [`GradientBoostingClassifier`] or [`GradientBoostingRegressor`]. On most tables it is the most
/// accurate model.
///
/// It starts from the best constant. With `G` and `H` the sums of a leaf's gradients and curvatures,
/// the leaf's value `w` minimises `G w + (H + l2) w² / 2 + l1 |w|`, and is then shrunk by the learning
/// rate. A split's gain is twice the fall in that objective. In first order `H` is the rows' weight.
/// The absolute, Huber and quantile losses always choose splits in first order, and then give each
/// leaf the value with the least loss.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `loss` | Squared error | Regressors only; any [`Loss`] of one score |
/// | `class_weight` | Uniform | Classifiers only |
/// | `rounds` | 100 | At least 1 |
/// | `learning_rate` | 0.1 | Above 0 |
/// | `order` | Second | See [`Order`] |
/// | `growth` | Leaf-wise | See [`Growth`] |
/// | `max_leaves` | 31 | At least 2, or `None` |
/// | `max_depth` | None | At least 1 |
/// | `min_samples_leaf` | 20 | At least 1; it counts rows whose weight is above 0 |
/// | `min_child_weight` | 0.001 | The least `H` of a leaf; at least 0 |
/// | `min_gain`, `l1`, `l2` | 0, 0, 1 | At least 0 |
/// | `row_share`, `column_share` | 1 | What each tree sees; above 0 and at most 1 |
/// | `max_bins` | 255 | From 2 to 255 |
/// | `monotone` | None | Numeric columns with their direction; not for three or more classes |
/// | `categorical` | None | Columns of codes from 0 to 65,535, besides those that the schema marks |
/// | `validation_share` | None | Rows to hold out if the data set brings none; above 0 and below 1 |
/// | `patience` | 10 | The rounds without progress after which it stops; at least 1 |
/// | `tol` | `1e-7` | The relative fall in the loss that counts as progress; at least 0 |
/// | `seed` | 0 | |
///
/// Progress is judged on the validation rows, or else on the training rows. The model keeps the
/// rounds up to the least such loss. [`PartialFit`](wellfit_core::PartialFit) adds more rounds to a
/// model.
///
/// A tree takes `O(n p log leaves + leaves · p · max_bins)` time. Fitting needs two bytes for each
/// value, and about 32 for each row and output.
///
/// Each split learns a side for missing values. Categories that are unseen, or not among the
/// `max_bins` heaviest, count as missing. Weights count as repeated rows. Infinite values, sparse
/// input, a single class, and a loss that overflows are errors.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::{DMatrix, dmatrix}};
/// use wellfit_optim::AbsoluteLoss;
/// use wellfit_trees::GradientBoostingRegressor;
///
/// let x = DMatrix::from_fn(200, 1, |row, _| row as f64);
/// let y: Vec<f64> = (0..200).map(|row| if row == 150 { 1e6 } else { f64::from(row / 100) }).collect();
/// let model = GradientBoostingRegressor::new().loss(AbsoluteLoss).fit(&x, &y)?;
/// assert!((model.predict(&dmatrix![150.0])?[0] - 1.0).abs() < 0.01);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Friedman (2001), and Chen and Guestrin (2016). `l1`, `l2`, `min_gain` and `min_child_weight` mean
/// what XGBoost's `alpha`, `lambda`, `gamma` and `min_child_weight` do, but the softmax curvature is
/// `p (1 − p)`, which XGBoost doubles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GradientBoosting<G> {
    /// A regressor's loss, or a classifier's with its class weights.
    pub goal: G,
    /// The most rounds.
    pub rounds: usize,
    /// What each leaf is multiplied by.
    pub learning_rate: f64,
    /// Which derivatives the trees follow.
    pub order: Order,
    /// Which leaf is split next.
    pub growth: Growth,
    /// The most leaves of a tree.
    pub max_leaves: Option<usize>,
    /// The most splits on the way to a leaf.
    pub max_depth: Option<usize>,
    /// The fewest rows in a leaf.
    pub min_samples_leaf: usize,
    /// The least curvature in a leaf.
    pub min_child_weight: f64,
    /// The gain that a split must exceed.
    pub min_gain: f64,
    /// The penalty on a leaf's absolute value.
    pub l1: f64,
    /// The penalty on half of its square.
    pub l2: f64,
    /// The chance of each row to take part in a round.
    pub row_share: f64,
    /// The share of the columns that each tree may split on.
    pub column_share: f64,
    /// The most bins of a column.
    pub max_bins: usize,
    /// Columns with the direction in which predictions must follow them.
    pub monotone: Vec<(usize, Monotone)>,
    /// The columns of a bare matrix that hold category codes.
    pub categorical: Vec<usize>,
    /// The share of the rows to hold out for stopping, if the data set has no validation rows.
    pub validation_share: Option<f64>,
    /// The rounds without progress after which it stops.
    pub patience: usize,
    /// The relative fall in the loss that counts as progress.
    pub tol: f64,
    /// The seed of all random choices.
    pub seed: u64,
}

/// [`GradientBoosting`] that predicts classes.
pub type GradientBoostingClassifier = GradientBoosting<ForClasses<CrossEntropy>>;

/// [`GradientBoosting`] that predicts numbers. Its `loss` method chooses another loss.
pub type GradientBoostingRegressor = GradientBoosting<SquaredLoss>;

/// A fitted [`GradientBoostingClassifier`].
pub type GradientBoostingClassifierModel<L> = TreeClassifier<L, Boosted>;

/// A fitted [`GradientBoostingRegressor`], whatever its loss.
pub type GradientBoostingRegressorModel = TreeRegressor<Boosted>;

/// What gradient boosting recorded. Entry `r` of a history is the weighted mean loss after `r`
/// rounds, also for rounds that were not kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boosted {
    /// The rounds that the model kept.
    pub rounds: usize,
    /// The loss of the training rows.
    pub train_losses: Vec<f64>,
    /// The loss of the validation rows; empty without any. It ends where `train_losses` ends, and
    /// is shorter if the model was continued from one that had no such rows.
    pub validation_losses: Vec<f64>,
    /// `Converged` if progress ended, and else `BudgetSpent`.
    pub stop: StopReason,
    link: Link,
}

impl Origin for Boosted {
    const TAG: &'static str = "boosting";
    const AVERAGED: bool = false;

    fn link(&self) -> Link {
        self.link
    }
}

impl<G: Default> Default for GradientBoosting<G> {
    fn default() -> Self {
        Self {
            goal: G::default(),
            rounds: 100,
            learning_rate: 0.1,
            order: Order::Second,
            growth: Growth::LeafWise,
            max_leaves: Some(31),
            max_depth: None,
            min_samples_leaf: 20,
            min_child_weight: 1e-3,
            min_gain: 0.0,
            l1: 0.0,
            l2: 1.0,
            row_share: 1.0,
            column_share: 1.0,
            max_bins: 255,
            monotone: Vec::new(),
            categorical: Vec::new(),
            validation_share: None,
            patience: 10,
            tol: 1e-7,
            seed: DEFAULT_SEED,
        }
    }
}

impl<G: Default> GradientBoosting<G> {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<G> GradientBoosting<G> {
    wellfit_core::setters! {
        rounds: usize, learning_rate: f64, order: Order, growth: Growth, min_samples_leaf: usize,
        min_child_weight: f64, min_gain: f64, l1: f64, l2: f64, row_share: f64, column_share: f64,
        max_bins: usize, patience: usize, tol: f64, seed: u64
    }

    tree_setters!(@each ;
        max_leaves: impl Into<Option<usize>>, max_depth: impl Into<Option<usize>>,
        monotone: impl Into<Vec<(usize, Monotone)>>, categorical: impl Into<Vec<usize>>,
        validation_share: impl Into<Option<f64>>
    );

    fn with_goal<H>(&self, goal: H) -> GradientBoosting<H> {
        macro_rules! copying {
            ($($field:ident)*) => { GradientBoosting { goal, $($field: Clone::clone(&self.$field)),* } };
        }
        copying!(
            rounds learning_rate order growth max_leaves max_depth min_samples_leaf min_child_weight min_gain l1 l2
            row_share column_share max_bins monotone categorical validation_share patience tol seed
        )
    }
}

impl GradientBoostingClassifier {
    tree_setters!(@one class_weight: ClassWeight, goal.class_weight);
}

impl<L: Loss<Target = f64>> GradientBoosting<L> {
    /// The same settings with another loss, which may be your own.
    pub fn loss<M: Loss<Target = f64>>(self, loss: M) -> GradientBoosting<M> {
        self.with_goal(loss)
    }
}

impl<G: Clone> GradientBoosting<G> {
    fn resized(&self, resize: impl Fn(usize) -> usize) -> Vec<Adjustment<Self>> {
        let resized = |name, now: Option<usize>, least, set: fn(Self, usize) -> Self| {
            let to = now.map(|now| resize(now).max(least));
            Adjustment::counts(name, now.unwrap_or(0), to, |to| set(self.clone(), to))
        };
        [
            resized("max_leaves", self.max_leaves, 2, |own, to| own.max_leaves(to)),
            resized("max_depth", self.max_depth, 1, |own, to| own.max_depth(to)),
            resized("rounds", Some(self.rounds), 1, Self::rounds),
        ]
        .concat()
    }
}

impl<G: Clone> Complexity for GradientBoosting<G> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let (rate, mut changes) = (self.learning_rate, self.resized(|count| count.div_ceil(3)));
        let set = |to| self.clone().learning_rate(to);
        changes.extend(Adjustment::each("learning_rate", rate, [rate / 4.0], set));
        changes
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let (rate, mut changes) =
            (self.learning_rate, self.resized(|count| count.saturating_mul(3)));
        let faster = (rate < 0.05).then_some(0.1);
        let set = |to| self.clone().learning_rate(to);
        changes.extend(Adjustment::each("learning_rate", rate, faster, set));
        changes
    }
}
