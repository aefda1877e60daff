//! Grid and random search.

mod halving;
mod model;
mod nested;
mod pick;
mod report;
mod space;
mod three_way;

use std::fmt::{self, Debug};

use serde::Serialize;
use serde::ser::SerializeStruct;
use wellfit_core::{
    Adjustment, Complexity, CrossFit, Dataset, Encodes, Estimator, Fit, PartialFit, Respond,
    Result, Rows, Supervised, Target, random,
};
use wellfit_metrics::Metric;

pub use model::SearchModel;
pub use nested::NestedReport;
pub use pick::Pick;
pub use report::{CandidateReport, Param, SearchReport};
use space::{Axis, Choice};
pub use space::{Grid, Random};
pub use three_way::ThreeWay;

use crate::Cv;
use crate::evaluate::{Bench, score_all};

/// A [`Search`] over every combination of the axes' values.
pub type GridSearch<E> = Search<E, Grid>;

/// A [`Search`] over random draws from the axes.
pub type RandomSearch<E> = Search<E, Random>;

/// Cross-validates many settings of an estimator, picks one, and refits it on all rows.
///
/// A search is itself an estimator, so it fits in pipelines, and cross-validating it is nested
/// cross-validation. Candidates share whatever work their estimator can share: equal first steps
/// of a pipeline are fitted once for each fold, and ridge reads the data once for all penalties.
///
/// | Setting | Default |
/// |---|---|
/// | `cv` | 5 folds; see [`Cv`] |
/// | `metrics` | Accuracy, or mean squared error. The first one ranks |
/// | `pick` | The best mean; see [`Pick`] |
/// | `train_scores` | `false` |
/// | `halving` | Off; see [`halving`](Self::halving) |
///
/// A candidate that fails on the data, or scores NaN, ranks last and keeps its error in the report.
/// If all do, that is the search's error. So is a setting out of range. Of equal candidates, the
/// first wins.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::DMatrix};
/// use wellfit_linear_models::Ridge;
/// use wellfit_model_selection::RandomSearch;
///
/// let x = DMatrix::from_fn(30, 1, |row, _| row as f64);
/// let y: Vec<f64> = x.iter().map(|x| 2.0 * x).collect();
/// let search = RandomSearch::new(Ridge::new(), 20).log_uniform("alpha", 1e-3..=1e3, |r, a| r.alpha = a);
/// assert!((search.fit(&x, &y)?.coefficients()[0] - 2.0).abs() < 1e-3);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Search<E, S> {
    /// The settings that no axis changes.
    pub estimator: E,
    /// The folds.
    pub cv: Cv,
    /// The scores to compute; empty for the default.
    pub metrics: Vec<Metric>,
    /// How the winner is chosen.
    pub pick: Pick,
    /// Whether to score the training rows too.
    pub train_scores: bool,
    halving: Option<usize>,
    axes: Vec<Axis<E>>,
    strategy: S,
}

impl<E> GridSearch<E> {
    /// A search without axes yet.
    pub fn new(estimator: E) -> Self {
        Self::with(estimator, Grid)
    }
}

impl<E> RandomSearch<E> {
    /// A search of `trials` candidates, without axes yet. If the axes are all lists, candidates
    /// are distinct, and no more than there are combinations.
    pub fn new(estimator: E, trials: usize) -> Self {
        Self::with(estimator, Random { trials, seed: random::DEFAULT_SEED })
    }

    /// Sets the seed of the draws. That of the folds belongs to [`Cv`].
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.strategy.seed = seed;
        self
    }

    /// Adds a setting drawn evenly from `range`.
    #[must_use]
    pub fn uniform(
        mut self,
        name: &str,
        range: std::ops::RangeInclusive<f64>,
        set: impl Fn(&mut E, f64) + Send + Sync + 'static,
    ) -> Self {
        self.axes.push(Axis::range(name, range, false, set));
        self
    }

    /// Adds a setting whose logarithm is drawn evenly, as suits a penalty or a rate.
    #[must_use]
    pub fn log_uniform(
        mut self,
        name: &str,
        range: std::ops::RangeInclusive<f64>,
        set: impl Fn(&mut E, f64) + Send + Sync + 'static,
    ) -> Self {
        self.axes.push(Axis::range(name, range, true, set));
        self
    }
}

impl<E, S> Search<E, S> {
    fn with(estimator: E, strategy: S) -> Self {
        let (cv, metrics, axes) = (Cv::default(), Vec::new(), Vec::new());
        let (pick, halving) = (Pick::BestMean, None);
        Self { estimator, cv, metrics, pick, train_scores: false, halving, axes, strategy }
    }

    wellfit_core::setters! { cv: Cv, pick: Pick, train_scores: bool }

    /// Adds a setting to vary: its name in reports, its values, and how to apply one.
    #[must_use]
    pub fn axis<V: Clone + Debug + Send + Sync + 'static>(
        mut self,
        name: &str,
        values: impl IntoIterator<Item = V>,
        set: impl Fn(&mut E, V) + Send + Sync + 'static,
    ) -> Self {
        self.axes.push(Axis::list(name, values.into_iter().collect(), set));
        self
    }

    /// Searches by successive halving: all candidates are fitted on a few of each fold's rows, the
    /// best one in `factor` go on to `factor` times as many, and so on up to all rows. The factor is
    /// at least 2. It saves most where fits are slow, and can drop a candidate that needs many rows.
    #[must_use]
    pub fn halving(self, factor: usize) -> Self {
        Self { halving: Some(factor), ..self }
    }

    /// Uses `k` shuffled folds.
    #[must_use]
    pub fn folds(self, k: usize) -> Self {
        self.cv(Cv::k_fold(k))
    }

    /// Sets the one score to compute and rank by.
    #[must_use]
    pub fn metric(self, metric: Metric) -> Self {
        self.metrics([metric])
    }

    /// Sets the scores to compute. The first one ranks.
    #[must_use]
    pub fn metrics(self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        Self { metrics: metrics.into_iter().collect(), ..self }
    }
}

impl<E: Clone, S: space::Strategy> Search<E, S> {
    fn apply(&self, choices: &[Choice]) -> E {
        let mut estimator = self.estimator.clone();
        self.axes
            .iter()
            .zip(choices)
            .for_each(|(axis, &choice)| axis.apply(&mut estimator, choice));
        estimator
    }

    fn describe(&self, choices: &[Choice], scores: Result<crate::Scores>) -> CandidateReport {
        let settings = self.axes.iter().zip(choices).map(|(axis, &choice)| axis.describe(choice));
        let scores = scores.map_err(|error| error.to_string());
        CandidateReport { settings: settings.collect(), scores, dropped_at: None }
    }

    /// The settings of every candidate.
    pub fn candidates(&self) -> Result<Vec<E>> {
        Ok(self.strategy.choices(&self.axes)?.iter().map(|choices| self.apply(choices)).collect())
    }

    /// Runs the search without refitting, and returns the winning settings with the report.
    pub fn select<X: Rows + ?Sized, Y: ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<(E, SearchReport)>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        E::Task::with_encoded(data, |_, data| self.select_encoded(data))
    }

    pub(crate) fn select_encoded<X: Rows + ?Sized>(
        &self,
        data: Dataset<'_, X, [Target<E>]>,
    ) -> Result<(E, SearchReport)>
    where
        E: CrossFit<X::Owned, Task: Supervised>,
    {
        let bench = Bench::<X, E::Task>::new(data, &self.cv)?;
        let (metrics, per_repeat) = (bench.metrics(&self.metrics)?, bench.splits.per_repeat());
        let evaluate = |choices: &[Vec<Choice>]| {
            let candidates: Vec<E> = choices.iter().map(|choices| self.apply(choices)).collect();
            score_all(
                &bench,
                &candidates,
                &metrics,
                self.train_scores || self.pick == Pick::OneStandardError,
            )
        };
        let mut choices = self.strategy.choices(&self.axes)?;
        let dropped = match self.halving {
            Some(factor) => self.halve(&bench, &metrics, factor, &mut choices)?,
            None => Vec::new(),
        };
        let mut scores = evaluate(&choices)?;
        let mut best = pick::best_mean(&scores)?;
        match self.pick {
            Pick::BestMean => {}
            Pick::OneStandardError => best = pick::one_standard_error(&scores, best, per_repeat),
            Pick::AverageOfRepeats => {
                let winners: Vec<&[Choice]> =
                    pick::winners(&scores, per_repeat).map(|at| choices[at].as_slice()).collect();
                let average = |(at, axis): (usize, &Axis<E>)| {
                    axis.average(winners.iter().map(|winner| winner[at]))
                };
                let average: Vec<Choice> = self.axes.iter().enumerate().map(average).collect();
                best =
                    choices.iter().position(|choices| *choices == average).unwrap_or(choices.len());
                if best == choices.len() {
                    choices.push(average);
                    scores.extend(evaluate(&choices[best..])?);
                }
                scores[best].as_ref().map_err(Clone::clone)?;
            }
        }
        let finalists = choices.iter().zip(scores).map(|(own, scores)| self.describe(own, scores));
        let report = SearchReport { candidates: finalists.chain(dropped).collect(), best };
        Ok((self.apply(&choices[best]), report))
    }
}

impl<E: Estimator, S> Estimator for Search<E, S> {
    type Task = E::Task;
    const NATIVE_INPUT: bool = E::NATIVE_INPUT;
}

impl<X: Rows + ?Sized, Y: ?Sized, E, S: space::Strategy> Fit<X, Y> for Search<E, S>
where
    E: Clone + CrossFit<X::Owned, Task: Encodes<Y>> + Fit<X, Y>,
{
    type Model = SearchModel<<E as Fit<X, Y>>::Model>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        let (best, report) = self.select(data)?;
        Ok(SearchModel { model: <E as Fit<X, Y>>::fit_dataset(&best, data)?, report })
    }
}

impl<X: Sync, E: Estimator + Sync, S: Sync> CrossFit<X> for Search<E, S> where
    Self: Estimator<Task = E::Task> + Fit<X, [Target<E>], Model: Respond<X, E::Task>>
{
}

/// Later batches go to the winner; the search is not run again.
impl<X: Rows + ?Sized, Y: ?Sized, E, S: space::Strategy> PartialFit<X, Y> for Search<E, S>
where
    E: Clone + CrossFit<X::Owned, Task: Encodes<Y>> + PartialFit<X, Y>,
{
    fn partial_fit(&self, model: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()> {
        let settings = &model.report.best().settings;
        let choices: Option<Vec<Choice>> =
            self.axes.iter().map(|axis| axis.recall(settings)).collect();
        let choices = choices
            .ok_or_else(|| wellfit_core::Error::data("the model was fitted by another search"))?;
        self.apply(&choices).partial_fit(&mut model.model, batch)
    }
}

impl<E: Clone + PartialEq, S: space::Strategy + Clone> Search<E, S> {
    /// The changes that no axis would undo.
    fn surviving(&self, changes: Vec<Adjustment<E>>) -> Vec<Adjustment<Self>> {
        let now = self.candidates().ok();
        let changed = changes
            .into_iter()
            .map(|change| change.map(|estimator| Self { estimator, ..self.clone() }));
        changed.filter(|change| change.estimator.candidates().ok() != now).collect()
    }
}

impl<E: Complexity + Clone + PartialEq, S: space::Strategy + Clone> Complexity for Search<E, S> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.surviving(self.estimator.simpler())
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.surviving(self.estimator.richer())
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        self.surviving(self.estimator.longer())
    }
}

/// Searches are equal if they try the same candidates in the same way.
impl<E: Clone + PartialEq, S: space::Strategy> PartialEq for Search<E, S> {
    fn eq(&self, other: &Self) -> bool {
        (&self.cv, &self.metrics, self.pick, self.train_scores, self.halving)
            == (&other.cv, &other.metrics, other.pick, other.train_scores, other.halving)
            && self.candidates().ok() == other.candidates().ok()
    }
}

impl<E: Clone + Serialize, S: space::Strategy> Serialize for Search<E, S> {
    fn serialize<Z: serde::Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let mut fields = serializer.serialize_struct("Search", 6)?;
        fields.serialize_field(
            "candidates",
            &self.candidates().map_err(serde::ser::Error::custom)?,
        )?;
        fields.serialize_field("cv", &self.cv)?;
        fields.serialize_field("metrics", &self.metrics)?;
        fields.serialize_field("pick", &self.pick)?;
        fields.serialize_field("train_scores", &self.train_scores)?;
        fields.serialize_field("halving", &self.halving)?;
        fields.end()
    }
}

impl<E: Debug, S: Debug> Debug for Search<E, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<&str> = self.axes.iter().map(Axis::name).collect();
        let mut fields = f.debug_struct("Search");
        fields
            .field("estimator", &self.estimator)
            .field("axes", &axes)
            .field("strategy", &self.strategy);
        fields
            .field("cv", &self.cv)
            .field("metrics", &self.metrics)
            .field("pick", &self.pick)
            .finish_non_exhaustive()
    }
}
