//! The families of trees, and the settings that a study searches for each.

use wellfit_core::{Chain, Classification, Estimator, Regression, Result};
use wellfit_model_selection::GridSearch;
use wellfit_preprocessing::TableEncoder;
use wellfit_trees::{
    DecisionTreeClassifier, DecisionTreeRegressor, GradientBoosting, GradientBoostingClassifier,
    GradientBoostingRegressor, RandomForest, RandomForestClassifier, RandomForestRegressor,
};

use crate::TaskKind;
use crate::contest::{Contest, Outcome};
use crate::families::encoder;

/// The most values in a table on which forests are tried unasked.
const FOREST_BUDGET: f64 = 5e5;

/// The most values, counted once for each output, on which boosting is tried unasked.
const BOOSTING_BUDGET: f64 = 5e7;

/// The most such values on which boosting tries several sizes of tree, in small steps.
const CAREFUL_BOOSTING: f64 = 1e6;

/// The fewest rows from which boosting can spare some to stop by.
const STOPPING_ROWS: usize = 1000;

type Search<T, E> = GridSearch<Chain<TableEncoder<T>, E>>;

fn encoded<T, E: Estimator>(contest: &Contest<'_>, estimator: E) -> Search<T, E>
where
    TableEncoder<T>: Estimator,
{
    GridSearch::new(encoder(contest.seed).then(estimator))
}

fn values(contest: &Contest<'_>) -> f64 {
    contest.train.x.n_rows() as f64 * contest.n_features as f64
}

pub(crate) fn tree(task: TaskKind, contest: &Contest<'_>) -> Result<Outcome> {
    match task {
        TaskKind::Regression => {
            contest.search(encoded::<Regression, _>(contest, DecisionTreeRegressor::new()))
        }
        TaskKind::Classification => {
            contest.search(encoded::<Classification, _>(contest, DecisionTreeClassifier::new()))
        }
    }
}

pub(crate) fn forest(task: TaskKind, contest: &Contest<'_>, asked: bool) -> Result<Outcome> {
    let small = values(contest) <= FOREST_BUDGET;
    match task {
        _ if !small && !asked => Ok(Outcome::too_slow()),
        TaskKind::Regression => {
            contest.search(forests::<Regression, _>(contest, RandomForestRegressor::new(), small))
        }
        TaskKind::Classification => contest.search(forests::<Classification, _>(
            contest,
            RandomForestClassifier::new(),
            small,
        )),
    }
}

fn forests<T: 'static, G: 'static>(
    contest: &Contest<'_>,
    forest: RandomForest<G>,
    small: bool,
) -> Search<T, RandomForest<G>>
where
    TableEncoder<T>: Estimator,
    RandomForest<G>: Estimator,
{
    let leaves = if small { vec![5, 1] } else { vec![5] };
    encoded(contest, forest.seed(contest.seed))
        .axis("min_samples_leaf", leaves, |p, rows| p.next.tree.min_samples_leaf = rows)
}

pub(crate) fn boosting(task: TaskKind, contest: &Contest<'_>, asked: bool) -> Result<Outcome> {
    // Each tree costs something however few its rows are.
    let cost = (values(contest) + 1e4) * contest.n_outputs as f64;
    match task {
        _ if cost > BOOSTING_BUDGET && !asked => Ok(Outcome::too_slow()),
        TaskKind::Regression => contest.search(boosters::<Regression, _>(
            contest,
            GradientBoostingRegressor::new(),
            cost,
        )),
        TaskKind::Classification => contest.search(boosters::<Classification, _>(
            contest,
            GradientBoostingClassifier::new(),
            cost,
        )),
    }
}

fn boosters<T: 'static, G: 'static>(
    contest: &Contest<'_>,
    boosting: GradientBoosting<G>,
    cost: f64,
) -> Search<T, GradientBoosting<G>>
where
    TableEncoder<T>: Estimator,
    GradientBoosting<G>: Estimator,
{
    let (rows, boosting) = (contest.train.x.n_rows(), boosting.seed(contest.seed));
    let (search, leaves) = if rows < STOPPING_ROWS {
        let search = encoded(contest, boosting.min_samples_leaf((rows / 20).clamp(1, 20)));
        (search.axis("rounds", [30, 100], |p, rounds| p.next.rounds = rounds), vec![4, 16])
    } else if cost <= CAREFUL_BOOSTING {
        (encoded(contest, boosting.rounds(500).validation_share(0.1).patience(20)), vec![8, 31])
    } else {
        (encoded(contest, boosting.rounds(200).learning_rate(0.2).validation_share(0.1)), vec![63])
    };
    search.axis("max_leaves", leaves, |p, leaves: usize| p.next.max_leaves = Some(leaves))
}
