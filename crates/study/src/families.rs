//! The models that a study tries, and the settings that it searches for each.

use std::fmt;

use serde::{Deserialize, Serialize};
use wellfit_core::{Chain, Classification, Error, Estimator, Regression, Result};
use wellfit_linear_models::{LogisticRegression, Ridge};
use wellfit_model_selection::GridSearch;
use wellfit_preprocessing::{PolynomialFeatures, StandardScaler, TableEncoder, TargetEncoder};

use crate::contest::{Contest, Outcome};
use crate::{MajorityBaseline, MeanBaseline, TaskKind, networks, proximity, trees};

/// Penalties run from strong to weak, so that the simpler of two equal candidates wins.
const ALPHAS: [f64; 8] = [1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01, 0.001];
const CS: [f64; 6] = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0];

/// The most multiplications of one polynomial fit that is tried unasked: about a second in all.
const POLYNOMIAL_BUDGET: f64 = 3e9;

/// A family of models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelKind {
    /// The mean, or the most frequent class.
    Baseline,
    /// Ridge or logistic regression on the encoded, standardised columns.
    Linear,
    /// The same, with all squares and products of two of those columns.
    Polynomial,
    /// One unpruned decision tree.
    Tree,
    /// A random forest.
    Forest,
    /// Gradient boosting, stopped early.
    Boosting,
    /// A support vector machine with the RBF kernel, which is approximated on large tables.
    Svm,
    /// The nearest neighbours.
    Knn,
    /// A multi-layer perceptron.
    Mlp,
}

impl ModelKind {
    /// Every family, simplest first.
    pub const ALL: &[Self] = &[
        Self::Baseline,
        Self::Linear,
        Self::Polynomial,
        Self::Tree,
        Self::Forest,
        Self::Boosting,
        Self::Svm,
        Self::Knn,
        Self::Mlp,
    ];

    /// Its name in reports and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Linear => "linear",
            Self::Polynomial => "polynomial",
            Self::Tree => "tree",
            Self::Forest => "forest",
            Self::Boosting => "boosting",
            Self::Svm => "svm",
            Self::Knn => "knn",
            Self::Mlp => "mlp",
        }
    }

    /// Searches the family. A costly one is skipped unless it was `asked` for by name.
    pub(crate) fn search(
        self,
        task: TaskKind,
        contest: &Contest<'_>,
        asked: bool,
    ) -> Result<Outcome> {
        let (numbers, classes) = (scaled::<Regression>(contest), scaled::<Classification>(contest));
        let products = PolynomialFeatures::new();
        match (self, task) {
            (Self::Baseline, TaskKind::Regression) => contest.search(GridSearch::new(MeanBaseline)),
            (Self::Baseline, TaskKind::Classification) => {
                contest.search(GridSearch::new(MajorityBaseline))
            }
            (Self::Linear, TaskKind::Regression) => contest.search(ridge(numbers)),
            (Self::Linear, TaskKind::Classification) => contest.search(logistic(classes)),
            (Self::Polynomial, _)
                if !asked && polynomial_cost(task, contest) > POLYNOMIAL_BUDGET =>
            {
                let terms = products.n_outputs(contest.n_features);
                Ok(Outcome::Skipped(format!(
                    "its {terms} columns would be slow on this table; ask for it by name to try it"
                )))
            }
            (Self::Polynomial, TaskKind::Regression) => {
                contest.search(ridge(numbers.then(products)))
            }
            (Self::Polynomial, TaskKind::Classification) => {
                contest.search(logistic(classes.then(products)))
            }
            (Self::Tree, _) => trees::tree(task, contest),
            (Self::Forest, _) => trees::forest(task, contest, asked),
            (Self::Boosting, _) => trees::boosting(task, contest, asked),
            (Self::Svm, _) => proximity::svm(task, contest, asked),
            (Self::Knn, _) => proximity::knn(task, contest, asked),
            (Self::Mlp, _) => networks::mlp(task, contest, asked),
        }
    }
}

fn polynomial_cost(task: TaskKind, contest: &Contest<'_>) -> f64 {
    let (rows, terms) =
        (contest.train.x.n_rows() as f64, PolynomialFeatures::new().n_outputs(contest.n_features));
    match task {
        TaskKind::Regression => rows * terms * rows.min(terms) / 8.0,
        TaskKind::Classification => (rows + terms) * terms * terms * contest.n_outputs as f64,
    }
}

pub(crate) fn scaled<T>(contest: &Contest<'_>) -> Chain<TableEncoder<T>, StandardScaler> {
    standardised(contest.seed)
}

/// Indicators stay 0 or 1, so that the penalty shrinks rare categories most.
pub(crate) fn standardised<T>(seed: u64) -> Chain<TableEncoder<T>, StandardScaler> {
    encoder(seed).then(StandardScaler::new().skip_indicators(true))
}

pub(crate) fn encoder<T>(seed: u64) -> TableEncoder<T> {
    TableEncoder::new().with_target(TargetEncoder::default().seed(seed))
}

fn ridge<A: Estimator + 'static>(features: A) -> GridSearch<Chain<A, Ridge>> {
    GridSearch::new(features.then(Ridge::new()))
        .axis("alpha", ALPHAS, |p, alpha| p.next.alpha = alpha)
}

fn logistic<A: Estimator + 'static>(features: A) -> GridSearch<Chain<A, LogisticRegression>> {
    GridSearch::new(features.then(LogisticRegression::new())).axis("c", CS, |p, c| p.next.c = c)
}

impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for ModelKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
            let names: Vec<&str> = Self::ALL.iter().map(|kind| kind.name()).collect();
            Error::setting(
                "model",
                format_args!("{name:?}"),
                format_args!("one of {}", names.join(", ")),
            )
        })
    }
}
