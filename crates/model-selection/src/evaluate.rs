//! Running candidates over folds: the other side of [`CrossFit`].

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use wellfit_core::split::Fold;
use wellfit_core::{
    Context, CrossFit, Dataset, Error, Estimator, Request, Response, Result, Rows, Sink,
    Supervised, Target, check,
};
use wellfit_metrics::Metric;

use crate::{Cv, MetricScores, Scores, Splits};

/// The most folds whose row lists are held at once, unless one repetition has more of few rows.
const BATCH: usize = 64;

/// Takes a candidate's index, a fold's index and rows, and the responses or the error.
pub(crate) type Receiver<'a, T> =
    dyn Fn(usize, usize, &Fold, Result<Vec<Response<T>>>) -> Result<()> + Sync + 'a;

struct Relay<'a, T> {
    request: Request,
    folds: &'a [Fold],
    first_fold: usize,
    receive: &'a Receiver<'a, T>,
    context: Context<'a>,
    done: &'a AtomicUsize,
    total: usize,
}

impl<T> Sink<T> for Relay<'_, T> {
    fn request(&self) -> Request {
        self.request
    }

    fn accept(
        &self,
        candidate: usize,
        fold: usize,
        outcome: Result<Vec<Response<T>>>,
    ) -> Result<()> {
        // One candidate may fail on the data, but a wrong setting is the caller's mistake.
        if let Err(
            error @ (Error::Setting { .. } | Error::UnknownColumn { .. } | Error::Cancelled),
        ) = outcome
        {
            return Err(error);
        }
        (self.receive)(candidate, self.first_fold + fold, &self.folds[fold], outcome)?;
        self.context.report(
            "cross-validation",
            self.done.fetch_add(1, Ordering::Relaxed) + 1,
            self.total,
            None,
        )
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        run(count, job)
    }
}

/// Runs the jobs in order on one worker for each thread.
///
/// With a task for each job, a thread waiting inside one would start others, and the copies of
/// many folds would be in memory at once.
pub(crate) fn run(count: usize, job: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    let (next, failures) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    (0..rayon::current_num_threads().min(count)).into_par_iter().with_max_len(1).for_each(|_| {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count);
        while let Some(index) = claim() {
            if let Err(error) = job(index) {
                next.fetch_max(count, Ordering::Relaxed);
                failures.lock().expect("no job panics under the lock").push((index, error));
            }
        }
    });
    let failures = failures.into_inner().expect("no job panics under the lock");
    failures.into_iter().min_by_key(|(index, _)| *index).map_or(Ok(()), |(_, error)| Err(error))
}

/// A data set with encoded targets, and its folds.
pub(crate) struct Bench<'a, X: ?Sized, T: Supervised> {
    pub(crate) data: Dataset<'a, X, [T::Target]>,
    pub(crate) splits: Splits,
    pub(crate) n_classes: Option<usize>,
}

impl<'a, X: Rows + ?Sized, T: Supervised> Bench<'a, X, T> {
    pub(crate) fn new(data: Dataset<'a, X, [T::Target]>, cv: &Cv) -> Result<Self> {
        data.check_supervised()?;
        let codes = T::codes(data.y);
        let n_classes = codes.map(|codes| codes.iter().max().map_or(0, |&last| last as usize + 1));
        Ok(Self { data, splits: cv.split(data.x.n_rows(), codes, data.groups)?, n_classes })
    }

    /// The same data on other folds.
    pub(crate) fn on(&self, folds: Vec<Fold>) -> Self {
        Self { data: self.data, splits: Splits::given(folds), n_classes: self.n_classes }
    }

    /// Each fold with its training rows in an order of which every start is a fair sample.
    pub(crate) fn growing_folds(&self) -> Result<Vec<Fold>> {
        let Dataset { y, groups, context, .. } = self.data;
        context.limits.check_matrix::<usize>(
            "the rows of all folds",
            self.splits.len(),
            y.len(),
        )?;
        let grow = |(Fold { train, test }, seed): (Fold, u64)| Fold {
            train: crate::growing_order(&train, T::codes(y), groups, seed),
            test,
        };
        Ok(self.splits.iter().zip(0..).map(grow).collect())
    }

    /// The metrics asked for, or accuracy or mean squared error if there are none.
    pub(crate) fn metrics(&self, asked: &[Metric]) -> Result<Vec<Metric>> {
        asked.iter().try_for_each(|metric| metric.check(self.n_classes))?;
        let usual = if self.n_classes.is_some() { Metric::Accuracy } else { Metric::Mse };
        Ok(if asked.is_empty() { vec![usual] } else { asked.to_vec() })
    }

    pub(crate) fn request(&self, metrics: &[Metric], training_rows: bool) -> Request {
        Request {
            predictions: metrics.iter().any(|metric| !metric.needs_probabilities()),
            probabilities: self
                .n_classes
                .filter(|_| metrics.iter().any(Metric::needs_probabilities)),
            training_rows,
        }
    }

    /// Scores a response to `rows` by each metric.
    pub(crate) fn score(
        &self,
        metrics: &[Metric],
        rows: &[usize],
        response: &Response<T::Target>,
    ) -> Result<Vec<f64>> {
        let (truth, weights) =
            (self.data.y.take_rows(rows), self.data.weights.map(|all| all.take_rows(rows)));
        metrics
            .iter()
            .map(|metric| metric.score::<T>(&truth, response, weights.as_deref()))
            .collect()
    }
}

/// Fits every candidate on every fold, and hands `receive` the responses.
pub(crate) fn stream<X: Rows + ?Sized, E: CrossFit<X::Owned, Task: Supervised>>(
    bench: &Bench<'_, X, E::Task>,
    candidates: &[E],
    request: Request,
    receive: &Receiver<'_, Target<E>>,
) -> Result<()> {
    let (splits, context) = (&bench.splits, bench.data.context);
    let candidates: Vec<_> = candidates.iter().enumerate().collect();
    let (done, total) = (&AtomicUsize::new(0), candidates.len() * splits.len());
    context.report("cross-validation", 0, total, None)?;
    // Whole repetitions stay together, so that their folds can share work.
    let batch =
        if splits.per_repeat() <= BATCH { BATCH - BATCH % splits.per_repeat() } else { BATCH };
    (0..splits.len()).step_by(batch).try_for_each(|first_fold| {
        let folds: &Vec<Fold> = &(first_fold..splits.len().min(first_fold + batch))
            .map(|index| splits.fold(index))
            .collect();
        E::cross_fit(
            &candidates,
            bench.data,
            folds,
            &Relay { request, folds, first_fold, receive, context, done, total },
        )
    })
}

/// Each candidate's scores, or the error of the first fold on which it failed.
pub(crate) fn score_all<X: Rows + ?Sized, E: CrossFit<X::Owned, Task: Supervised>>(
    bench: &Bench<'_, X, <E as Estimator>::Task>,
    candidates: &[E],
    metrics: &[Metric],
    training_rows: bool,
) -> Result<Vec<Result<Scores>>> {
    let n_folds = bench.splits.len();
    bench.data.context.limits.check_matrix::<[u8; 200]>(
        "the scores of all candidates and folds",
        candidates.len(),
        n_folds,
    )?;
    let cells: Vec<OnceLock<Result<Vec<Vec<f64>>>>> =
        vec![OnceLock::new(); candidates.len() * n_folds];
    stream(
        bench,
        candidates,
        bench.request(metrics, training_rows),
        &|candidate, index, fold, outcome| {
            let scored = outcome.map_err(|error| in_fold(error, index)).and_then(|responses| {
                responses
                    .iter()
                    .zip([&fold.test, &fold.train])
                    .map(|(response, rows)| bench.score(metrics, rows, response))
                    .collect()
            });
            let _ = cells[candidate * n_folds + index].set(scored);
            Ok(())
        },
    )?;
    let lost = || Err(Error::data("the estimator sent no result for a fold"));
    let mut cells = cells.into_iter().map(|cell| cell.into_inner().unwrap_or_else(lost));
    Ok(candidates
        .iter()
        .map(|_| collect(metrics, cells.by_ref().take(n_folds).collect()))
        .collect())
}

/// The fold with only its first `rows` training rows, back in their own order.
pub(crate) fn shortened(fold: &Fold, rows: usize) -> Fold {
    let mut train = fold.train[..rows.min(fold.train.len())].to_vec();
    train.sort_unstable();
    Fold { train, test: fold.test.clone() }
}

/// Says that a row number counts within a fold.
pub(crate) fn in_fold(error: Error, fold: usize) -> Error {
    match error {
        Error::Value { row, column, problem } => {
            Error::value(row, format_args!("{column}, counting within fold {fold}"), problem)
        }
        other => other,
    }
}

/// Turns each fold's scores, for its held-out and perhaps its training rows, into each metric's.
pub(crate) fn collect(metrics: &[Metric], folds: Vec<Result<Vec<Vec<f64>>>>) -> Result<Scores> {
    check::at_least("the number of metrics", metrics.len(), 1)?;
    let mut all: Vec<MetricScores> = metrics.iter().map(MetricScores::empty).collect();
    for fold in folds {
        let parts = fold?;
        for (at, scores) in all.iter_mut().enumerate() {
            scores.validation.extend(parts.first().map(|part| part[at]));
            scores.train.extend(parts.get(1).map(|part| part[at]));
        }
    }
    Ok(Scores { first: all.remove(0), others: all })
}
