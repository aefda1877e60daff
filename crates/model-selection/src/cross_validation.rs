//! Scoring one estimator on held-out rows.

use std::sync::Mutex;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classification, CrossFit, Dataset, Encodes, Error, Estimator, Labels, Probabilities, Request,
    Response, Result, Rows, Supervised, Target,
};
use wellfit_metrics::Metric;

use crate::evaluate::{Bench, Receiver, in_fold, score_all, stream};
use crate::{Cv, Scores};

/// Fits an estimator on each fold's training rows, and scores it on the rest.
///
/// | Setting | Default |
/// |---|---|
/// | `cv` | 5 folds; see [`Cv`] |
/// | `metrics` | Accuracy, or mean squared error |
/// | `train_scores` | `true` |
///
/// Folds run in parallel, with one copy of the training rows for each thread. Weights enter both
/// the fits and the scores. A fit that fails on any fold is an error. To score a search without
/// the optimism of its own choice, cross-validate the search itself.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::DMatrix};
/// use wellfit_linear_models::LinearRegression;
/// use wellfit_metrics::Metric;
/// use wellfit_model_selection::CrossValidation;
///
/// let x = DMatrix::from_fn(20, 1, |row, _| row as f64);
/// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// let plan = CrossValidation::new(4).metrics([Metric::Rmse, Metric::R2]);
/// let scores = plan.scores(&LinearRegression::new(), Dataset::new(&x, &y))?;
/// assert!(scores.mean() > scores.train_mean().unwrap());
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct CrossValidation {
    /// The folds.
    pub cv: Cv,
    /// The scores to compute; empty for the default.
    pub metrics: Vec<Metric>,
    /// Whether to score the training rows too.
    pub train_scores: bool,
}

impl Default for CrossValidation {
    fn default() -> Self {
        Self::new(Cv::default())
    }
}

impl CrossValidation {
    /// Cross-validation on these folds, or on this many.
    pub fn new(cv: impl Into<Cv>) -> Self {
        Self { cv: cv.into(), metrics: Vec::new(), train_scores: true }
    }

    wellfit_core::setters! { train_scores: bool }

    /// Sets the scores to compute.
    #[must_use]
    pub fn metrics(self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        Self { metrics: metrics.into_iter().collect(), ..self }
    }

    /// The scores on every fold.
    pub fn scores<X: Rows + ?Sized, Y: ?Sized, E>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, Y>,
    ) -> Result<Scores>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        E::Task::with_encoded(data, |_, data| {
            let bench = Bench::<X, E::Task>::new(data, &self.cv)?;
            score_all(
                &bench,
                std::slice::from_ref(estimator),
                &bench.metrics(&self.metrics)?,
                self.train_scores,
            )?
            .remove(0)
        })
    }

    /// Each row's prediction by the model that was fitted without it.
    ///
    /// The folds must hold out each row exactly once.
    pub fn out_of_fold<X: Rows + ?Sized, Y: ?Sized, E>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, Y>,
    ) -> Result<<E::Task as Encodes<Y>>::Decoded>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        E::Task::with_encoded(data, |key, data| {
            let response = self.gather(estimator, data, false)?;
            Ok(E::Task::decode(&key, response.predictions))
        })
    }

    /// Each row's probabilities by the model that was fitted without it.
    ///
    /// There is a column for every class of the data; it is 0 where a fold never saw that class.
    pub fn out_of_fold_proba<X: Rows + ?Sized, Y: Labels + ?Sized, E>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, Y>,
    ) -> Result<Probabilities<Y::Label>>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y, Key = wellfit_core::Classes<Y::Label>> + Classifies>,
    {
        E::Task::with_encoded(data, |classes, data| {
            let values = self.gather(estimator, data, true)?.probabilities;
            Ok(Probabilities { classes, values: values.expect("probabilities were requested") })
        })
    }

    /// Fits every candidate on every fold, sharing work, and hands `receive` the candidate's index,
    /// the fold's index and rows, and the responses or the error. The responses are those for the
    /// held-out rows, and then for the training rows if requested. Calls come from any thread.
    pub fn stream<X: Rows + ?Sized, E: CrossFit<X::Owned, Task: Supervised>>(
        &self,
        candidates: &[E],
        data: Dataset<'_, X, [Target<E>]>,
        request: Request,
        receive: &Receiver<'_, Target<E>>,
    ) -> Result<()> {
        stream(&Bench::<X, E::Task>::new(data, &self.cv)?, candidates, request, receive)
    }

    fn gather<X: Rows + ?Sized, E: CrossFit<X::Owned, Task: Supervised>>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, [Target<E>]>,
        probabilities: bool,
    ) -> Result<Response<Target<E>>> {
        let (bench, n) = (Bench::<X, <E as Estimator>::Task>::new(data, &self.cv)?, data.y.len());
        let mut held = vec![0_usize; n];
        bench.splits.iter().flat_map(|fold| fold.test).for_each(|row| held[row] += 1);
        if held.iter().any(|&times| times != 1) {
            return Err(Error::data(
                "out-of-fold predictions need folds that hold out each row exactly once",
            ));
        }
        let request = Request {
            predictions: !probabilities,
            probabilities: bench.n_classes.filter(|_| probabilities),
            training_rows: false,
        };
        data.context.limits.check_matrix::<f64>(
            "the probabilities",
            n,
            request.probabilities.unwrap_or(0),
        )?;
        let values = request.probabilities.map(|classes| DMatrix::zeros(n, classes));
        let all = Mutex::new(Response { predictions: data.y.to_vec(), probabilities: values });
        stream(&bench, std::slice::from_ref(estimator), request, &|_, index, fold, outcome| {
            let part = outcome.map_err(|error| in_fold(error, index))?.remove(0);
            let expected = if probabilities { 0 } else { fold.test.len() };
            wellfit_core::check::same_len("predictions", expected, part.predictions.len())?;
            let mut all = all.lock().expect("no fold panics under the lock");
            fold.test
                .iter()
                .zip(part.predictions)
                .for_each(|(&row, value)| all.predictions[row] = value);
            if let Some((all, part)) = all.probabilities.as_mut().zip(part.probabilities) {
                fold.test.iter().enumerate().for_each(|(at, &row)| all.set_row(row, &part.row(at)));
            }
            Ok(())
        })?;
        Ok(all.into_inner().expect("no fold panics under the lock"))
    }
}

/// The task of a classifier.
#[diagnostic::on_unimplemented(message = "only classifiers have probabilities")]
pub trait Classifies {}

impl Classifies for Classification {}

/// The training and validation scores of `estimator` on `cv`, or on that many folds.
/// [`CrossValidation`] takes other metrics, weights and groups.
pub fn cross_validate<X: Rows + ?Sized, Y: ?Sized, E>(
    estimator: &E,
    x: &X,
    y: &Y,
    cv: impl Into<Cv>,
) -> Result<Scores>
where
    E: CrossFit<X::Owned, Task: Encodes<Y>>,
{
    CrossValidation::new(cv).scores(estimator, Dataset::new(x, y))
}
