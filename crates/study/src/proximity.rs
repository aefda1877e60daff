//! The families that compare rows with rows, and the settings that a study searches for each.

use wellfit_core::{Chain, Classification, Estimator, Regression, Result};
use wellfit_kernels_svm::{Amount, Kernel, Nystroem, Svc, Svr};
use wellfit_linear_models::{LogisticRegression, Ridge};
use wellfit_model_selection::GridSearch;
use wellfit_neighbors::{KnnClassifier, KnnRegressor, Weighting};

use crate::TaskKind;
use crate::contest::{Contest, Outcome};
use crate::families::scaled;

/// The most multiplications in a whole kernel matrix for which the kernel is exact.
const EXACT_BUDGET: f64 = 4e9;

/// The most rows for an exact kernel on many classes, whose pairs are each a fit.
const EXACT_ROWS_OF_MANY_CLASSES: usize = 5000;

/// The most rows, counted once for each output, on which an approximate kernel is tried unasked.
const APPROXIMATE_BUDGET: usize = 100_000;

/// The most multiplications in comparing all rows for which neighbours are tried unasked.
const NEIGHBOUR_BUDGET: f64 = 1e11;

/// Up to this many columns and rows a search tree finds neighbours without comparing all rows.
const TREE_SEARCH: (usize, usize) = (10, 200_000);

/// Multiples of the default, smoothest first, so that the simpler of two equal candidates wins.
const GAMMAS: [f64; 3] = [0.3, 1.0, 3.0];
const CS: [f64; 3] = [0.1, 1.0, 10.0];

fn rbf(gamma: f64) -> Kernel {
    Kernel::rbf(Amount::Relative(gamma))
}

pub(crate) fn svm(task: TaskKind, contest: &Contest<'_>, asked: bool) -> Result<Outcome> {
    let (numbers, classes) = (scaled::<Regression>(contest), scaled::<Classification>(contest));
    let rows = contest.train.x.n_rows();
    // An exponential costs about as much as 16 columns.
    let exact = (rows as f64).powi(2) * (contest.n_features + 16) as f64 <= EXACT_BUDGET
        && (contest.n_outputs <= 10 || rows <= EXACT_ROWS_OF_MANY_CLASSES);
    let approximate = match task {
        TaskKind::Regression if exact => {
            return contest.search(
                GridSearch::new(numbers.then(Svr::new()))
                    .axis("relative_gamma", GAMMAS, |p, gamma| p.next.kernel = rbf(gamma))
                    .axis("relative_c", CS, |p, c| p.next.c = Amount::Relative(c)),
            );
        }
        TaskKind::Classification if exact => {
            return contest.search(
                GridSearch::new(classes.then(Svc::new()))
                    .axis("relative_gamma", GAMMAS, |p, gamma| p.next.kernel = rbf(gamma))
                    .axis("c", CS, |p, c| p.next.c = c),
            );
        }
        _ if rows * contest.n_outputs > APPROXIMATE_BUDGET && !asked => {
            return Ok(Outcome::too_slow());
        }
        TaskKind::Regression => {
            contest.search(GridSearch::new(landmarks(contest, numbers).then(Ridge::new())).axis(
                "alpha",
                [10.0, 1.0, 0.1, 0.01],
                |p, alpha| p.next.alpha = alpha,
            ))
        }
        TaskKind::Classification => {
            let pipeline = landmarks(contest, classes).then(LogisticRegression::new());
            contest.search(GridSearch::new(pipeline).axis("c", CS, |p, c| p.next.c = c))
        }
    };
    Ok(approximate?.noting(format!(
        "the exact kernel would be slow on this table, so this is a linear model on {} Nyström \
         features",
        Nystroem::new().n_components
    )))
}

fn landmarks<A: Estimator>(contest: &Contest<'_>, features: A) -> Chain<A, Nystroem> {
    features.then(Nystroem::new().seed(contest.seed))
}

pub(crate) fn knn(task: TaskKind, contest: &Contest<'_>, asked: bool) -> Result<Outcome> {
    let (rows, columns) = (contest.train.x.n_rows(), contest.n_features);
    let quick = (columns <= TREE_SEARCH.0 && rows <= TREE_SEARCH.1)
        || (rows as f64).powi(2) * columns as f64 <= NEIGHBOUR_BUDGET;
    // Every fold trains on at least half of the rows, unless groups are very unequal.
    let ks = [45, 15, 5, 1].into_iter().filter(|&k| k <= rows / 2);
    let weighting =
        |by_distance| if by_distance { Weighting::Distance } else { Weighting::Uniform };
    macro_rules! search {
        ($task:ty, $knn:ty) => {
            contest.search(
                GridSearch::new(scaled::<$task>(contest).then(<$knn>::new()))
                    .axis("k", ks, |p, k: usize| p.next.k = k)
                    .axis("by_distance", [false, true], move |p, by_distance| {
                        p.next.weighting = weighting(by_distance);
                    }),
            )
        };
    }
    match task {
        _ if !quick && !asked => Ok(Outcome::too_slow()),
        TaskKind::Regression => search!(Regression, KnnRegressor),
        TaskKind::Classification => search!(Classification, KnnClassifier),
    }
}
