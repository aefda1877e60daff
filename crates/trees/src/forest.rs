//! Random forests and extra trees.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, Candidate, Classification, Complexity, CrossFit, Dataset, Estimator, Features, Fit,
    Labels, Regression, Result, Trial, Values, check, random,
};
use wellfit_core_linalg::parallel::{self, blocks};

use crate::bootstrap::{Bootstrap, fit_members};
use crate::cart::{Goal, ranked_estimators, tree_setters};
use crate::exact::Ranks;
use crate::input::{Sample, Truth, fit_groups};
use crate::model::leader;
use crate::predict::leaves_of;
use crate::{
    ClassCriterion, DecisionTree, Ensemble, ForClasses, NumberCriterion, Origin, Tree,
    TreeClassifier, TreeRegressor,
};

/// The mean of many deep trees, each fitted on a bootstrap sample and choosing each split among a
/// few random columns. Use it as [`RandomForestClassifier`] or [`RandomForestRegressor`]. It predicts
/// well without tuning.
///
/// Each tree minimises what a [`DecisionTree`] does, and all of that type's settings apply.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `trees` | 100 | At least 1 |
/// | `max_features` | The square root for classes, a third for numbers | See [`MaxFeatures`](crate::MaxFeatures) |
/// | `row_share` | 1 | The size of a bootstrap sample, above 0 and at most 1; `None` gives each tree all rows |
/// | `out_of_bag` | `false` | Whether to score each row by the trees that never saw it |
///
/// Fitting takes `O(trees · n · max_features · depth)` time, on all threads, and the model
/// `O(trees · n / min_samples_leaf)` memory. Predicting a row takes `O(trees · depth)` time.
///
/// Missing values, categories and errors are as for one tree. Rows are drawn in proportion to their
/// weights, as many as the total weight but from one to eight times the number of rows.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::DMatrix};
/// use wellfit_trees::RandomForestRegressor;
///
/// let x = DMatrix::from_fn(200, 1, |row, _| row as f64);
/// let y: Vec<f64> = x.iter().map(|x| (x / 20.0).sin()).collect();
/// let model = RandomForestRegressor::new().out_of_bag(true).fit(&x, &y)?;
/// assert!(model.training().out_of_bag_score.unwrap() > 0.95);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Breiman (2001), and Geurts, Ernst and Wehenkel (2006) for [`extra_trees`](Self::extra_trees).
/// A regressor's `max_features` is Breiman's, where scikit-learn takes all columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RandomForest<G> {
    /// The settings of each tree.
    pub tree: DecisionTree<G>,
    /// The number of trees.
    pub trees: usize,
    /// The size of each bootstrap sample, as a share of the rows; `None` for no bootstrap.
    pub row_share: Option<f64>,
    /// Whether to compute the out-of-bag score.
    pub out_of_bag: bool,
}

/// A [`RandomForest`] that predicts classes.
pub type RandomForestClassifier = RandomForest<ForClasses<ClassCriterion>>;

/// A [`RandomForest`] that predicts numbers.
pub type RandomForestRegressor = RandomForest<NumberCriterion>;

/// A fitted [`RandomForestClassifier`].
pub type RandomForestClassifierModel<L> = TreeClassifier<L, Bagged>;

/// A fitted [`RandomForestRegressor`].
pub type RandomForestRegressorModel = TreeRegressor<Bagged>;

/// What fitting a forest recorded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bagged {
    /// The accuracy or R² of the rows that some tree never saw, as those trees predict them. It is
    /// `None` unless it was asked for and there are such rows.
    pub out_of_bag_score: Option<f64>,
}

impl Origin for Bagged {
    const TAG: &'static str = "forest";
}

impl<G: Goal> Default for RandomForest<G> {
    fn default() -> Self {
        let tree = DecisionTree::new().max_features(G::FOREST_FEATURES);
        Self { tree, trees: 100, row_share: Some(1.0), out_of_bag: false }
    }
}

tree_setters!(RandomForest.tree);

impl<G: Goal> RandomForest<G> {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Extremely randomised trees: random cuts in place of the bootstrap.
    pub fn extra_trees() -> Self {
        Self::new().random_cuts(true).row_share(None)
    }

    wellfit_core::setters! { trees: usize, out_of_bag: bool }
    tree_setters!(@one row_share: impl Into<Option<f64>>, row_share);
}

fn grow_forest<G: Goal>(
    settings: &RandomForest<G>,
    sample: &Sample<'_>,
    ranks: &Ranks,
) -> Result<(Ensemble, Bagged)> {
    let (RandomForest { tree, trees, row_share, out_of_bag }, n) = (settings, sample.x.n_rows());
    check::at_least("trees", *trees, 1)?;
    check::setting(
        !out_of_bag || row_share.is_some(),
        "out_of_bag",
        true,
        "false without a bootstrap",
    )?;
    let grower = tree.grower(sample, ranks, false)?;
    let bootstrap = row_share.map(|share| Bootstrap::new(sample.weights, n, share)).transpose()?;
    let weights = sample.weigh(tree.goal.class_weight())?.unwrap_or_else(|| vec![1.0; n]);
    // Drawing stands in for a row's own weight, which leaves that of its class.
    let factor = |(row, weight): (usize, &f64)| {
        if *weight > 0.0 { weight / sample.weights.map_or(1.0, |own| own[row]) } else { 0.0 }
    };
    let factors: Vec<f64> = weights.iter().enumerate().map(factor).collect();
    let grown = fit_members("random forest", *trees, sample.context, |index| {
        let mut random = random::generator(tree.seed, index as u64);
        let weights = match &bootstrap {
            Some(bootstrap) => bootstrap
                .counts(&mut random)
                .iter()
                .zip(&factors)
                .map(|(&count, factor)| f64::from(count) * factor)
                .collect(),
            None => weights.clone(),
        };
        let grown = grower.grow(weights, random, None)?;
        let bytes = 40.0 * grown.n_nodes() as f64 * *trees as f64;
        sample
            .context
            .limits
            .check(format_args!("a forest of {trees} such trees"), bytes)
            .map(|()| grown)
    })?;
    let out_of_bag_score = bootstrap
        .filter(|_| *out_of_bag)
        .and_then(|bootstrap| score_unseen(sample, &grown, &bootstrap, tree.seed));
    Ok((Ensemble::mean(sample, grown), Bagged { out_of_bag_score }))
}

fn score_unseen(
    sample: &Sample<'_>,
    trees: &[Tree],
    bootstrap: &Bootstrap,
    seed: u64,
) -> Option<f64> {
    let (n, outputs) = (sample.x.n_rows(), sample.truth.n_outputs());
    let (mut sums, mut votes) = (vec![0.0; n * outputs], vec![0_u32; n]);
    for batch in blocks(0..trees.len(), 16) {
        let unseen = |at: usize| {
            let counts = bootstrap.counts(&mut random::generator(seed, (batch.start + at) as u64));
            let rows: Vec<u32> = (0..n as u32).filter(|&row| counts[row as usize] == 0).collect();
            (leaves_of(&trees[batch.start + at], sample.x, &rows), rows)
        };
        for (tree, (leaves, rows)) in
            trees[batch.clone()].iter().zip(parallel::map(batch.len(), 64 * n, unseen))
        {
            for (leaf, row) in leaves.into_iter().zip(rows) {
                votes[row as usize] += 1;
                tree.leaf(leaf as usize).iter().for_each(|&(output, value)| {
                    sums[row as usize * outputs + output as usize] += value
                });
            }
        }
    }
    let mean = |term: &dyn Fn(usize) -> f64| {
        let weighted = (0..n)
            .filter(|&row| votes[row] > 0)
            .map(|row| (row, sample.weights.map_or(1.0, |weights| weights[row])));
        let (total, sum) = weighted.fold((0.0, 0.0), |(total, sum), (row, weight)| {
            (total + weight, sum + weight * term(row))
        });
        sum / total
    };
    let score = match sample.truth {
        Truth::Classes(codes, _) => mean(&|row| {
            f64::from(leader(sums[row * outputs..][..outputs].iter().copied()) == codes[row])
        }),
        Truth::Numbers(targets) => {
            let centre = mean(&|row| targets[row]);
            1.0 - mean(&|row| (sums[row] / f64::from(votes[row]) - targets[row]).powi(2))
                / mean(&|row| (targets[row] - centre).powi(2))
        }
    };
    score.is_finite().then_some(score)
}

impl<G: Goal> Complexity for RandomForest<G> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        // Past a hundred trees, more of them remove little variance.
        let more = (self.trees < 100).then_some(100);
        let more = Adjustment::counts("trees", self.trees, more, |to| self.clone().trees(to));
        let changes = self.tree.simpler().into_iter();
        changes.map(|change| change.map(|tree| Self { tree, ..*self })).chain(more).collect()
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let all = Adjustment {
            change: "let splits choose among all columns".into(),
            estimator: self.tree.clone().max_features(crate::MaxFeatures::All),
        };
        let changes =
            self.tree.richer().into_iter().chain((all.estimator != self.tree).then_some(all));
        changes.map(|change| change.map(|tree| Self { tree, ..*self })).collect()
    }
}

ranked_estimators!(RandomForestClassifier, RandomForestRegressor, Bagged, grow_forest, tree);
