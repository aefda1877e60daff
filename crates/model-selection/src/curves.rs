//! Training and validation scores against the number of rows, or against a setting.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};

use serde::{Deserialize, Serialize};
use wellfit_core::{CrossFit, Dataset, Encodes, Error, Result, Rows, check, random};
use wellfit_metrics::Metric;

use crate::evaluate::{Bench, score_all, shortened};
use crate::{Cv, GridSearch, MetricScores, Param, Scores};

/// The scores at one place of a [`Curve`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// The number of training rows, or the setting's value.
    pub at: Param,
    /// The training and validation scores on each fold.
    pub scores: Scores,
}

/// A learning or validation curve. It prints as a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// What varies.
    pub axis: String,
    /// The points, with numbers in rising order.
    pub points: Vec<CurvePoint>,
}

impl Curve {
    /// The place of each point: its number, or its index if the values are not all numbers.
    pub fn places(&self) -> Vec<f64> {
        let numbers: Option<Vec<f64>> = self.points.iter().map(|point| point.at.number()).collect();
        numbers.unwrap_or_else(|| (0..self.points.len()).map(|at| at as f64).collect())
    }

    /// The first metric's mean on held-out rows, at each point.
    pub fn validation(&self) -> Vec<f64> {
        self.points.iter().map(|point| point.scores.mean()).collect()
    }

    /// Its mean on the training rows; empty if those were not scored.
    pub fn train(&self) -> Vec<f64> {
        self.points.iter().filter_map(|point| point.scores.train_mean()).collect()
    }

    /// The first of the points with the best validation score.
    pub fn best(&self) -> Option<&CurvePoint> {
        let cost = |point: &CurvePoint| point.scores.cost(point.scores.mean());
        self.points.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }
}

impl fmt::Display for Curve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |point: &CurvePoint| format!("{}={}  {}", self.axis, point.at, point.scores);
        f.write_str(&self.points.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// The penalties 0, 0.01, 0.02, 0.04 and so on up to 10.24.
pub fn doubling_grid() -> [f64; 12] {
    std::array::from_fn(|at| f64::from((1_u32 << at) / 2) / 100.0)
}

/// The `rows` in a random order of which every start, and every end, is a fair sample.
///
/// `classes` and `groups` have an entry for each row of the whole data set. Groups stay together.
/// Without them, each class is spread evenly and reaches both ends.
pub fn growing_order(
    rows: &[usize],
    classes: Option<&[u32]>,
    groups: Option<&[usize]>,
    seed: u64,
) -> Vec<usize> {
    let mut order = rows.take_rows(&random::permutation(rows.len(), seed));
    if let Some(groups) = groups {
        order.sort_by_cached_key(|&row| random::derive_seed(seed, groups[row] as u64));
    } else if let Some(classes) = classes {
        let mut members = BTreeMap::<u32, Vec<usize>>::new();
        order.iter().for_each(|&row| members.entry(classes[row]).or_default().push(row));
        let mut placed = Vec::with_capacity(rows.len());
        for class in members.values() {
            let last = (class.len() - 1).max(1) as f64;
            placed.extend(class.iter().enumerate().map(|(at, &row)| (at as f64 / last, row)));
        }
        placed.sort_by(|a, b| a.0.total_cmp(&b.0));
        order = placed.into_iter().map(|(_, row)| row).collect();
    }
    order
}

/// Training and validation scores against the number of training rows.
///
/// | Setting | Default |
/// |---|---|
/// | `cv` | 5 folds; see [`Cv`] |
/// | `shares` | 1/16, 1/8, 1/4, 1/2 and all of a fold's training rows; each above 0 and at most 1 |
/// | `metrics` | Accuracy, or mean squared error |
///
/// Each size adds rows to the one before, keeps the classes' shares, and is scored on the same
/// held-out rows, so the points differ only by what was learned from. All fits run in parallel. One
/// that fails is an error, which may call for larger `shares`.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::DMatrix};
/// use wellfit_linear_models::Ridge;
/// use wellfit_model_selection::LearningCurve;
///
/// let x = DMatrix::from_fn(100, 1, |row, _| row as f64 / 100.0);
/// let curve = LearningCurve::new(5).run(&Ridge::new(), Dataset::new(&x, x.as_slice()))?;
/// assert_eq!(curve.places(), [5.0, 10.0, 20.0, 40.0, 80.0]);
/// assert!(curve.validation()[4] < curve.validation()[0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LearningCurve {
    /// The folds.
    pub cv: Cv,
    /// The sizes, as shares of the smallest fold's training rows.
    pub shares: Vec<f64>,
    /// The scores to compute; empty for the default.
    pub metrics: Vec<Metric>,
}

impl LearningCurve {
    /// A curve on these folds, or on this many.
    pub fn new(cv: impl Into<Cv>) -> Self {
        Self { cv: cv.into(), shares: vec![0.0625, 0.125, 0.25, 0.5, 1.0], metrics: Vec::new() }
    }

    /// Sets the sizes.
    #[must_use]
    pub fn shares(self, shares: impl IntoIterator<Item = f64>) -> Self {
        Self { shares: shares.into_iter().collect(), ..self }
    }

    /// Sets the scores to compute.
    #[must_use]
    pub fn metrics(self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        Self { metrics: metrics.into_iter().collect(), ..self }
    }

    /// The curve of `estimator`.
    pub fn run<X: Rows + ?Sized, Y: ?Sized, E>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, Y>,
    ) -> Result<Curve>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        check::at_least("the number of shares", self.shares.len(), 1)?;
        for &share in &self.shares {
            check::setting(share > 0.0 && share <= 1.0, "share", share, "above 0 and at most 1")?;
        }
        E::Task::with_encoded(data, |_, data| {
            let bench = Bench::<X, E::Task>::new(data, &self.cv)?;
            let (metrics, folds) = (bench.metrics(&self.metrics)?, bench.growing_folds()?);
            let full = folds.iter().map(|fold| fold.train.len()).min().unwrap_or(0);
            let size = |share: &f64| ((share * full as f64).round() as usize).max(2).min(full);
            let mut sizes: Vec<usize> = self.shares.iter().map(size).collect();
            sizes.sort_unstable();
            sizes.dedup();
            let count = sizes.len() * folds.len();
            data.context.limits.check_matrix::<usize>(
                "the rows of all fits",
                count,
                data.y.len(),
            )?;
            let cut = sizes.iter().flat_map(|&rows| folds.iter().map(move |f| shortened(f, rows)));
            let bench = bench.on(cut.collect());
            let all =
                score_all(&bench, std::slice::from_ref(estimator), &metrics, true)?.remove(0)?;
            let point = |(index, &rows): (usize, &usize)| {
                let own = index * folds.len()..(index + 1) * folds.len();
                let part = |scores: &MetricScores| MetricScores {
                    validation: scores.validation[own.clone()].to_vec(),
                    train: scores.train[own.clone()].to_vec(),
                    metric: scores.metric.clone(),
                    ..*scores
                };
                let others = all.others.iter().map(part).collect();
                let scores = Scores { first: part(&all.first), others };
                CurvePoint { at: Param::Number(rows as f64), scores }
            };
            Ok(Curve { axis: "rows".into(), points: sizes.iter().enumerate().map(point).collect() })
        })
    }
}

/// Training and validation scores against any one setting.
///
/// It is a [`GridSearch`] of one axis, with the same defaults, and shares work as that does. A
/// value that cannot be fitted is an error. A search of several axes has
/// [`curves`](crate::SearchReport::curves) too.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::DMatrix};
/// use wellfit_linear_models::Ridge;
/// use wellfit_model_selection::{ValidationCurve, doubling_grid};
///
/// let x = DMatrix::from_fn(30, 1, |row, _| row as f64);
/// let plan = ValidationCurve::new(Ridge::new(), "lambda", doubling_grid(), |r, l| r.alpha = l);
/// let curve = plan.run(Dataset::new(&x, x.as_slice()))?;
/// assert!(curve.train().is_sorted() && curve.places()[11] == 10.24);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ValidationCurve<E>(GridSearch<E>);

impl<E: Clone> ValidationCurve<E> {
    /// The curve over a setting: its name, its values, and how to apply one.
    pub fn new<V: Clone + Debug + Send + Sync + 'static>(
        estimator: E,
        name: &str,
        values: impl IntoIterator<Item = V>,
        set: impl Fn(&mut E, V) + Send + Sync + 'static,
    ) -> Self {
        Self(GridSearch::new(estimator).axis(name, values, set).train_scores(true))
    }

    /// Sets the folds, or their number.
    #[must_use]
    pub fn cv(self, cv: impl Into<Cv>) -> Self {
        Self(self.0.cv(cv.into()))
    }

    /// Sets the scores to compute.
    #[must_use]
    pub fn metrics(self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        Self(self.0.metrics(metrics))
    }

    /// Computes the curve.
    pub fn run<X: Rows + ?Sized, Y: ?Sized>(&self, data: Dataset<'_, X, Y>) -> Result<Curve>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        let (_, report) = self.0.select(data)?;
        for candidate in report.candidates() {
            if let Err(error) = &candidate.scores {
                return Err(Error::Data(format!("at {}: {error}", candidate.label())));
            }
        }
        Ok(report.curves().remove(0))
    }
}
