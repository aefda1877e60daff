//! Single decision trees: their settings.

use serde::{Deserialize, Serialize};
use wellfit_core::random::{self, DEFAULT_SEED};
use wellfit_core::{
    Adjustment, Candidate, ClassWeight, Classification, Complexity, CrossFit, Dataset, Estimator,
    Features, Fit, Labels, Regression, Result, Trial, Values, check,
};

use crate::exact::{Grower, Impurity, Ranks, Shape};
use crate::input::{Sample, fit_groups};
use crate::{Ensemble, ForClasses, Origin, PruningPath, TreeClassifier, TreeRegressor};

/// The impurity of a node of a classifier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClassCriterion {
    /// `1 − Σ p²`.
    #[default]
    Gini,
    /// `−Σ p log₂ p`.
    Entropy,
}

/// The impurity of a node of a regressor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NumberCriterion {
    /// The variance. Leaves predict their mean.
    #[default]
    Squared,
    /// The mean distance from the median, which leaves predict.
    Absolute,
}

/// How many columns each split draws at random to choose among. It draws more if those give no cut.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MaxFeatures {
    /// All of them.
    All,
    /// The square root of their number, rounded down.
    Sqrt,
    /// This share, above 0 and at most 1; at least one column.
    Share(f64),
    /// This many, from 1 to their number.
    Count(usize),
}

/// What sets a classifier's settings apart from a regressor's.
pub trait Goal: Clone + Default + PartialEq + Sync {
    /// The default of a forest.
    const FOREST_FEATURES: MaxFeatures;

    fn impurity(&self) -> Impurity;

    fn class_weight(&self) -> &ClassWeight {
        &ClassWeight::Uniform
    }
}

impl Goal for ForClasses<ClassCriterion> {
    const FOREST_FEATURES: MaxFeatures = MaxFeatures::Sqrt;

    fn impurity(&self) -> Impurity {
        match self.criterion {
            ClassCriterion::Gini => Impurity::Gini,
            ClassCriterion::Entropy => Impurity::Entropy,
        }
    }

    fn class_weight(&self) -> &ClassWeight {
        &self.class_weight
    }
}

impl Goal for NumberCriterion {
    const FOREST_FEATURES: MaxFeatures = MaxFeatures::Share(1.0 / 3.0);

    fn impurity(&self) -> Impurity {
        match self {
            Self::Squared => Impurity::Squared,
            Self::Absolute => Impurity::Absolute,
        }
    }
}

/// One decision tree (CART), used as [`DecisionTreeClassifier`] or [`DecisionTreeRegressor`].
/// Choose it for rules that a person can read; forests and boosting predict better.
///
/// Each split is the one that most lowers `Σ weight · impurity` over its two sides. Its threshold
/// lies midway between neighbouring values. Pruning then keeps the subtree with the least
/// `mean impurity + ccp_alpha · leaves`.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `criterion` | Gini, or squared error | See [`ClassCriterion`] and [`NumberCriterion`] |
/// | `class_weight` | Uniform | Classifiers only; see [`ClassWeight`] |
/// | `max_depth` | None | At least 1 |
/// | `min_samples_leaf` | 1 | At least 1; it counts rows whose weight is above 0 |
/// | `max_leaves` | None | At least 2; the splits that gain most come first |
/// | `max_features` | All | See [`MaxFeatures`] |
/// | `random_cuts` | `false` | Whether each column offers one random cut, as in extra trees |
/// | `ccp_alpha` | 0 | At least 0; 0 prunes nothing |
/// | `categorical` | None | Columns of codes from 0 to 65,535, besides those that the schema marks |
/// | `seed` | 0 | |
///
/// Fitting `n` rows of `p` columns takes `O(n p (log n + depth))` time and `O(n p)` memory;
/// absolute error takes `log n` times as long. Predicting a row takes `O(depth)` time.
///
/// Each split learns a side for missing values; if it met none, they follow the heavier side, and
/// unseen categories follow them. Weights count as repeated rows. Infinite values, sparse input
/// and a single class are errors.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_trees::DecisionTreeClassifier;
///
/// let model = DecisionTreeClassifier::new().fit(&dmatrix![1.0; 2.0; 4.0], &["low", "low", "high"])?;
/// assert_eq!(model.predict(&dmatrix![2.9; 3.1])?, ["low", "high"]);
/// assert!(model.to_text(0)?.contains("x0 > 3.0 -> high"));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// The method is that of Breiman, Friedman, Olshen and Stone (1984). Unlike scikit-learn's, it keeps
/// `f64` values apart, splits categories into sets, and gives ties to the first column. The set is
/// the best of all for two classes or squared error, and otherwise the best of a few orderings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionTree<G> {
    /// The criterion, and a classifier's class weights.
    pub goal: G,
    /// The most splits on the way to a leaf.
    pub max_depth: Option<usize>,
    /// The fewest rows in a leaf.
    pub min_samples_leaf: usize,
    /// The most leaves.
    pub max_leaves: Option<usize>,
    /// The columns that a split chooses among.
    pub max_features: MaxFeatures,
    /// Whether each column offers one cut at random, not its best.
    pub random_cuts: bool,
    /// The price of a leaf in pruning.
    pub ccp_alpha: f64,
    /// The columns of a bare matrix that hold category codes.
    pub categorical: Vec<usize>,
    /// The seed of all random choices.
    pub seed: u64,
}

/// A [`DecisionTree`] that predicts classes.
pub type DecisionTreeClassifier = DecisionTree<ForClasses<ClassCriterion>>;

/// A [`DecisionTree`] that predicts numbers.
pub type DecisionTreeRegressor = DecisionTree<NumberCriterion>;

/// A fitted [`DecisionTreeClassifier`].
pub type DecisionTreeClassifierModel<L> = TreeClassifier<L, Single>;

/// A fitted [`DecisionTreeRegressor`].
pub type DecisionTreeRegressorModel = TreeRegressor<Single>;

/// The origin of a model that is one tree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Single;

impl Origin for Single {
    const TAG: &'static str = "tree";
}

impl<G: Goal> Default for DecisionTree<G> {
    fn default() -> Self {
        Self {
            goal: G::default(),
            max_depth: None,
            min_samples_leaf: 1,
            max_leaves: None,
            max_features: MaxFeatures::All,
            random_cuts: false,
            ccp_alpha: 0.0,
            categorical: Vec::new(),
            seed: DEFAULT_SEED,
        }
    }
}

/// Defines the builder methods of a tree's settings, which lie at the given path.
macro_rules! tree_setters {
    ($settings:ident $(. $tree:ident)?) => {
        impl<G> $settings<G> {
            $crate::cart::tree_setters!(@each $($tree)?;
                max_depth: impl Into<Option<usize>>, min_samples_leaf: usize, max_leaves: impl Into<Option<usize>>,
                max_features: $crate::MaxFeatures, random_cuts: bool, ccp_alpha: f64,
                categorical: impl Into<Vec<usize>>, seed: u64
            );
        }

        impl $settings<$crate::ForClasses<$crate::ClassCriterion>> {
            $crate::cart::tree_setters!(@one criterion: $crate::ClassCriterion, $($tree.)?goal.criterion);
            $crate::cart::tree_setters!(@one class_weight: wellfit_core::ClassWeight, $($tree.)?goal.class_weight);
        }

        impl $settings<$crate::NumberCriterion> {
            $crate::cart::tree_setters!(@one criterion: $crate::NumberCriterion, $($tree.)?goal);
        }
    };
    (@each ; $($name:ident: $type:ty),*) => { $($crate::cart::tree_setters!(@one $name: $type, $name);)* };
    (@each $tree:ident; $($name:ident: $type:ty),*) => { $($crate::cart::tree_setters!(@one $name: $type, $tree.$name);)* };
    (@one $name:ident: $type:ty, $($path:ident).+) => {
        #[doc = concat!("Sets `", stringify!($name), "`.")]
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($path).+ = $name.into();
            self
        }
    };
}

pub(crate) use tree_setters;

tree_setters!(DecisionTree);

impl<G: Goal> DecisionTree<G> {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Checks the settings, and gives what grows such trees on `sample`.
    pub(crate) fn grower<'a>(
        &self,
        sample: &Sample<'a>,
        ranks: &'a Ranks,
        alone: bool,
    ) -> Result<Grower<'a>> {
        let (p, max_depth) = (sample.x.n_cols(), self.max_depth.unwrap_or(usize::MAX));
        check::at_least("max_depth", max_depth, 1)?;
        check::at_least("min_samples_leaf", self.min_samples_leaf, 1)?;
        check::at_least("max_leaves", self.max_leaves.unwrap_or(2), 2)?;
        check::non_negative("ccp_alpha", self.ccp_alpha)?;
        let max_features = match self.max_features {
            MaxFeatures::All => p,
            MaxFeatures::Sqrt => p.isqrt(),
            MaxFeatures::Share(share) => crate::input::share_of("max_features", share, p)?,
            MaxFeatures::Count(count) => {
                check::setting(
                    (1..=p).contains(&count),
                    "max_features",
                    count,
                    format_args!("from 1 to {p}"),
                )?;
                count
            }
        };
        let shape = Shape {
            impurity: self.goal.impurity(),
            max_depth,
            min_leaf: self.min_samples_leaf,
            max_leaves: self.max_leaves,
            max_features,
            random_cuts: self.random_cuts,
            alpha: self.ccp_alpha,
            alone,
        };
        Ok(Grower::new(ranks, sample.truth, shape, sample.context))
    }

    /// One tree on `sample`, and its pruning path if that is wanted.
    pub(crate) fn grow(
        &self,
        sample: &Sample<'_>,
        ranks: &Ranks,
        path: Option<&mut PruningPath>,
    ) -> Result<(Ensemble, Single)> {
        let weights =
            sample.weigh(self.goal.class_weight())?.unwrap_or_else(|| vec![1.0; sample.x.n_rows()]);
        let grower = self.grower(sample, ranks, true)?;
        let large = weights.len() * sample.x.n_cols() >= 1 << 13;
        let grow = || grower.grow(weights, random::generator(self.seed, 0), path);
        // Inside the pool, handing work to another thread costs far less.
        let tree = if large { rayon::scope(|_| grow()) } else { grow() }?;
        Ok((Ensemble::mean(sample, vec![tree]), Single))
    }

    fn path(&self, sample: &Sample<'_>) -> Result<PruningPath> {
        let mut path = PruningPath::default();
        self.grow(sample, &Ranks::new(sample)?, Some(&mut path)).map(|_| path)
    }

    pub(crate) fn with_leaf(&self, verb: &str, rows: usize) -> Adjustment<Self> {
        Adjustment {
            change: format!("{verb} min_samples_leaf to {rows}"),
            estimator: self.clone().min_samples_leaf(rows),
        }
    }
}

impl DecisionTreeClassifier {
    /// The values of `ccp_alpha` at which the tree fitted on `data` changes.
    pub fn pruning_path<X: Features + ?Sized, Y: Labels + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<PruningPath> {
        Sample::of_classes(data, &self.categorical, |sample, _| self.path(sample))
    }
}

impl DecisionTreeRegressor {
    /// The values of `ccp_alpha` at which the tree fitted on `data` changes.
    pub fn pruning_path<X: Features + ?Sized, Y: Values + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<PruningPath> {
        Sample::of_numbers(data, &self.categorical, |sample| self.path(sample))
    }
}

impl<G: Goal> Complexity for DecisionTree<G> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        [5, 25]
            .map(|factor| self.with_leaf("raise", self.min_samples_leaf.saturating_mul(factor)))
            .into()
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let without = |name: &str, estimator: Self| {
            (estimator != *self).then(|| Adjustment { change: format!("remove {name}"), estimator })
        };
        let changes = [
            (self.min_samples_leaf > 1)
                .then(|| self.with_leaf("lower", self.min_samples_leaf.div_ceil(5))),
            without("max_depth", self.clone().max_depth(None)),
            without("max_leaves", self.clone().max_leaves(None)),
            without("ccp_alpha", self.clone().ccp_alpha(0.0)),
        ];
        let deeper = self.max_depth.map_or(Vec::new(), |depth| {
            let depths = [depth.saturating_add(2)];
            Adjustment::counts("max_depth", depth, depths, |to| self.clone().max_depth(to))
        });
        deeper.into_iter().chain(changes.into_iter().flatten()).collect()
    }
}

/// Implements fitting and searching for settings that grow on ranked columns. `$grow` makes the
/// ensemble and its origin, and the tree's settings lie at the given path.
macro_rules! ranked_estimators {
    ($classifier:ty, $regressor:ty, $origin:ty, $grow:ident $(, $tree:ident)?) => {
        impl Estimator for $classifier {
            type Task = Classification;
            const NATIVE_INPUT: bool = true;
        }

        impl Estimator for $regressor {
            type Task = Regression;
            const NATIVE_INPUT: bool = true;
        }

        impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for $classifier {
            type Model = TreeClassifier<Y::Label, $origin>;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
                Sample::of_classes(data, &self$(.$tree)?.categorical, |sample, classes| {
                    Ok(TreeClassifier::new($grow(self, sample, &Ranks::new(sample)?)?, classes))
                })
            }
        }

        impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for $regressor {
            type Model = TreeRegressor<$origin>;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
                Sample::of_numbers(data, &self$(.$tree)?.categorical, |sample| {
                    $grow(self, sample, &Ranks::new(sample)?).map(TreeRegressor::new)
                })
            }
        }

        /// Candidates share the ranks of the columns.
        impl<X: Features> CrossFit<X> for $classifier {
            fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, u32>) -> Result<()> {
                fit_groups(candidates, trial, |a, b| a$(.$tree)?.categorical == b$(.$tree)?.categorical, |group| {
                    Sample::of_classes(trial.train, &group[0].1$(.$tree)?.categorical, |sample, classes| {
                        let ranks = Ranks::new(sample)?;
                        Ok($crate::input::submit_each(group, trial, |settings| {
                            Ok(TreeClassifier::new($grow(settings, sample, &ranks)?, classes))
                        }))
                    })
                })
            }
        }

        /// Candidates share the ranks of the columns.
        impl<X: Features> CrossFit<X> for $regressor {
            fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
                fit_groups(candidates, trial, |a, b| a$(.$tree)?.categorical == b$(.$tree)?.categorical, |group| {
                    Sample::of_numbers(trial.train, &group[0].1$(.$tree)?.categorical, |sample| {
                        let ranks = Ranks::new(sample)?;
                        Ok($crate::input::submit_each(group, trial, |settings| {
                            $grow(settings, sample, &ranks).map(TreeRegressor::new)
                        }))
                    })
                })
            }
        }
    };
}

pub(crate) use ranked_estimators;

fn grow_alone<G: Goal>(
    settings: &DecisionTree<G>,
    sample: &Sample<'_>,
    ranks: &Ranks,
) -> Result<(Ensemble, Single)> {
    settings.grow(sample, ranks, None)
}

ranked_estimators!(DecisionTreeClassifier, DecisionTreeRegressor, Single, grow_alone);
