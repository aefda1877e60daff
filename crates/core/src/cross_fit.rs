//! The seam through which a search shares work between its candidates.

use crate::split::Fold;
use crate::{Dataset, Estimator, Fit, Request, Respond, Response, Result, Rows, Target, Task};

/// One candidate of a search: its index, and its settings.
pub type Candidate<'a, E> = (usize, &'a E);

/// Receives a search's predictions as they are made, and runs its jobs.
pub trait Sink<T>: Sync {
    /// What to ask of each model.
    fn request(&self) -> Request;

    /// Whether it needs this candidate on this fold. Work that no needed one shares can be skipped.
    fn wants(&self, _candidate: usize, _fold: usize) -> bool {
        true
    }

    /// Takes one candidate's responses to [`Trial::queries`], or the error that it met.
    ///
    /// An error returned from here ends the search.
    fn accept(
        &self,
        candidate: usize,
        fold: usize,
        outcome: Result<Vec<Response<T>>>,
    ) -> Result<()>;

    /// Runs `job(0)` to `job(count - 1)`, in parallel if it can, and returns the first error.
    fn run(&self, count: usize, job: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()>;
}

/// One fold, ready to fit.
pub struct Trial<'a, X: ?Sized, T> {
    /// The fold's index.
    pub fold: usize,
    /// The rows to fit on.
    pub train: Dataset<'a, X, [T]>,
    /// The rows to predict: the held-out ones, then the training ones if they were requested.
    pub queries: &'a [&'a X],
    /// Where the predictions go.
    pub sink: &'a dyn Sink<T>,
}

impl<T> dyn Sink<T> + '_ {
    /// Whether it needs any of `candidates` on this fold.
    pub fn wants_any<E>(&self, candidates: &[Candidate<'_, E>], fold: usize) -> bool {
        candidates.iter().any(|candidate| self.wants(candidate.0, fold))
    }

    /// The rows to predict in a fold: the held-out ones, then the training ones if requested.
    pub fn queries<'f>(&self, fold: &'f Fold) -> impl Iterator<Item = &'f [usize]> + use<'f, T> {
        [&fold.test[..], &fold.train]
            .into_iter()
            .take(1 + usize::from(self.request().training_rows))
    }

    /// Accepts a model's responses to `queries`, or the error of its fit.
    pub fn submit<X: ?Sized, K: Task<Target = T>, M: Respond<X, K>>(
        &self,
        candidate: usize,
        fold: usize,
        model: Result<&M, &crate::Error>,
        queries: &[impl std::borrow::Borrow<X>],
    ) -> Result<()> {
        let respond =
            |model: &M| queries.iter().map(|x| model.respond(x.borrow(), self.request())).collect();
        self.accept(candidate, fold, model.map_err(Clone::clone).and_then(respond))
    }
}

impl<X: ?Sized, T> Trial<'_, X, T> {
    /// Sends a candidate's predictions to the sink, or the error of its fit.
    pub fn submit<K, M>(&self, candidate: usize, model: Result<&M, &crate::Error>) -> Result<()>
    where
        K: Task<Target = T>,
        M: Respond<X, K>,
    {
        self.sink.submit::<X, K, M>(candidate, self.fold, model, self.queries)
    }

    /// Runs `job` on each group that has a needed candidate, in parallel if it can.
    pub fn each_group<E: Sync>(
        &self,
        groups: &[Vec<Candidate<'_, E>>],
        job: impl Fn(&[Candidate<'_, E>]) -> Result<()> + Sync,
    ) -> Result<()> {
        let needed: Vec<_> =
            groups.iter().filter(|group| self.sink.wants_any(group, self.fold)).collect();
        self.sink.run(needed.len(), &|at| job(needed[at]))
    }

    /// Reports an error that all of `candidates` met.
    pub fn fail<E>(&self, candidates: &[Candidate<'_, E>], error: &crate::Error) -> Result<()> {
        candidates.iter().try_for_each(|c| self.sink.accept(c.0, self.fold, Err(error.clone())))
    }
}

/// An estimator that can be cross-validated and searched, on rows whose [`Rows::Owned`] is `X`.
///
/// An empty `impl` fits every candidate on every fold. Override [`fit_trial`](Self::fit_trial) to
/// share work between candidates, or [`cross_fit`](Self::cross_fit) to share it between folds too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cross-validated on `{X}`",
    note = "it must be, or end in, a regressor or a classifier that takes these features",
    note = "for an estimator of your own, an empty `impl CrossFit<X>` is enough"
)]
pub trait CrossFit<X: Sync>:
    Estimator + Sync + Fit<X, [Target<Self>], Model: Respond<X, <Self as Estimator>::Task>>
{
    /// Fits each candidate on each fold, and streams its predictions to `sink`.
    fn cross_fit<R: Rows<Owned = X> + ?Sized>(
        candidates: &[Candidate<'_, Self>],
        data: Dataset<'_, R, [Target<Self>]>,
        folds: &[Fold],
        sink: &dyn Sink<Target<Self>>,
    ) -> Result<()> {
        fit_folds(candidates, data, folds, sink)
    }

    /// Fits each candidate on one fold.
    fn fit_trial(
        candidates: &[Candidate<'_, Self>],
        trial: &Trial<'_, X, Target<Self>>,
    ) -> Result<()> {
        trial.each_group(&Vec::from_iter(candidates.iter().map(|&alone| vec![alone])), |alone| {
            let (index, estimator) = alone[0];
            let model = estimator.fit_dataset(trial.train);
            trial.submit::<Self::Task, _>(index, model.as_ref())
        })
    }
}

/// The default of [`CrossFit::cross_fit`]: copies each fold's rows and calls `fit_trial` on them.
pub fn fit_folds<X: Rows + ?Sized, E: CrossFit<X::Owned>>(
    candidates: &[Candidate<'_, E>],
    data: Dataset<'_, X, [Target<E>]>,
    folds: &[Fold],
    sink: &dyn Sink<Target<E>>,
) -> Result<()> {
    let held = data.validation.map(|held| held.x.as_owned());
    sink.run(folds.len(), &|fold| {
        if !sink.wants_any(candidates, fold) {
            return Ok(());
        }
        let rows = data.subset(&folds[fold].train)?;
        let test = data.x.take_rows(&folds[fold].test);
        let train = rows.like(data, held.as_deref());
        let queries = &[&test, &rows.x][..1 + usize::from(sink.request().training_rows)];
        E::fit_trial(candidates, &Trial { fold, train, queries, sink })
    })
}

/// Sorts candidates into groups that can share work, keeping their order.
pub fn group_candidates<'a, E>(
    candidates: &[Candidate<'a, E>],
    share: impl Fn(&E, &E) -> bool,
) -> Vec<Vec<Candidate<'a, E>>> {
    let mut groups: Vec<Vec<Candidate<'a, E>>> = Vec::new();
    for &candidate in candidates {
        match groups.iter_mut().find(|group| share(group[0].1, candidate.1)) {
            Some(group) => group.push(candidate),
            None => groups.push(vec![candidate]),
        }
    }
    groups
}
