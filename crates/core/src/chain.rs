//! Pipelines.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::{
    Adjustment, Candidate, Complexity, Context, CrossFit, Dataset, DecisionFunction, Estimator,
    Fit, FitStream, FitTransform, PartialFit, Predict, PredictProba, PredictRow, Probabilities,
    Respond, Result, Saved, Scratch, Stream, Target, TransformRow, Transformer, Trial,
    group_candidates,
};

/// Two steps that are fitted and used as one; [`Estimator::then`] makes it.
///
/// Each step learns from the training rows only, so a cross-validated pipeline leaks nothing.
/// In `a.then(b).then(c)`, `next` is `c`, `first.next` is `b` and `first.first` is `a`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain<A, B> {
    /// The transformer.
    pub first: A,
    /// The step that takes its output.
    pub next: B,
}

/// A fitted [`Chain`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainModel<A, B> {
    /// The fitted transformer.
    pub first: A,
    /// The fitted step that takes its output.
    pub next: B,
}

/// What the fitted `A` turns `X` into.
type Middle<A, X, Y> = <<A as Fit<X, Y>>::Model as Transformer<X>>::Output;

/// A fitted first step, with its features for the training and the validation rows.
struct Prefix<M, O> {
    model: M,
    train: O,
    held: Option<O>,
}

impl<A, B: Estimator> Chain<A, B> {
    /// Tells the first step what the next one takes.
    fn for_first<'a>(&self, context: Context<'a>) -> Context<'a> {
        let sparse_consumer = self.next.takes_sparse(context.sparse_consumer);
        Context { native_consumer: B::NATIVE_INPUT, sparse_consumer, ..context }
    }

    fn fit_prefix<X: ?Sized, Y: ?Sized>(
        &self,
        mut data: Dataset<'_, X, Y>,
    ) -> Result<Prefix<A::Model, Middle<A, X, Y>>>
    where
        A: FitTransform<X, Y>,
    {
        data.context = self.for_first(data.context);
        let (model, train) = self.first.fit_transform_dataset(data)?;
        let held = data.validation.map(|held| model.transform(held.x)).transpose()?;
        Ok(Prefix { model, train, held })
    }
}

impl<A: Estimator, B: Estimator> Estimator for Chain<A, B> {
    type Task = B::Task;
    const NATIVE_INPUT: bool = A::NATIVE_INPUT;

    fn takes_sparse(&self, later: bool) -> bool {
        self.first.takes_sparse(self.next.takes_sparse(later))
    }
}

impl<X: ?Sized, Y: ?Sized, A, B> Fit<X, Y> for Chain<A, B>
where
    A: FitTransform<X, Y>,
    B: Estimator + Fit<Middle<A, X, Y>, Y>,
{
    type Model = ChainModel<A::Model, B::Model>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        let Prefix { model, train, held } = self.fit_prefix(data)?;
        let next = self.next.fit_dataset(data.with_x(&train, held.as_ref()))?;
        Ok(ChainModel { first: model, next })
    }
}

impl<X: ?Sized, Y: ?Sized, A, B> FitTransform<X, Y> for Chain<A, B>
where
    A: FitTransform<X, Y>,
    B: Estimator + FitTransform<Middle<A, X, Y>, Y>,
{
    fn fit_transform_dataset(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<(Self::Model, Middle<Self, X, Y>)> {
        let Prefix { model, train, held } = self.fit_prefix(data)?;
        let (next, out) = self.next.fit_transform_dataset(data.with_x(&train, held.as_ref()))?;
        Ok((ChainModel { first: model, next }, out))
    }
}

/// A stream whose batches go through a fitted step.
struct Transformed<'a, X: ?Sized, Y: ?Sized, M>(&'a dyn Stream<X, Y>, &'a M);

impl<X: ?Sized, Y: ?Sized, M: Transformer<X> + Sync> Stream<M::Output, Y>
    for Transformed<'_, X, Y, M>
{
    fn each(&self, visit: crate::stream::Visit<'_, M::Output, Y>) -> Result<()> {
        self.0.each(&mut |batch| visit(batch.with_x(&self.1.transform(batch.x)?, None)))
    }
}

impl<X: ?Sized, Y: ?Sized, A, B> FitStream<X, Y> for Chain<A, B>
where
    A: FitTransform<X, Y, Model: Sync> + FitStream<X, Y>,
    B: Estimator + FitStream<Middle<A, X, Y>, Y>,
{
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        let first = self.first.fit_batches(stream, self.for_first(context))?;
        let next = self.next.fit_batches(&Transformed(stream, &first), context)?;
        Ok(ChainModel { first, next })
    }
}

/// Only the last step learns on: moving an earlier one would change what its features mean.
impl<X: ?Sized, Y: ?Sized, A, B> PartialFit<X, Y> for Chain<A, B>
where
    A: FitTransform<X, Y>,
    B: Estimator + PartialFit<Middle<A, X, Y>, Y>,
{
    fn partial_fit(&self, model: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()> {
        let train = model.first.transform(batch.x)?;
        let held = batch.validation.map(|held| model.first.transform(held.x)).transpose()?;
        self.next.partial_fit(&mut model.next, batch.with_x(&train, held.as_ref()))
    }
}

/// Candidates with equal first steps share one fit of it.
impl<X, A, B, O> CrossFit<X> for Chain<A, B>
where
    X: Sync,
    O: Sync,
    A: Estimator + PartialEq + Sync,
    A: FitTransform<X, [Target<B>], Model: Transformer<X, Output = O>>,
    B: CrossFit<O>,
    ChainModel<A::Model, B::Model>: Respond<X, B::Task>,
{
    fn fit_trial(
        candidates: &[Candidate<'_, Self>],
        trial: &Trial<'_, X, Target<B>>,
    ) -> Result<()> {
        let sparse = |chain: &Self| chain.next.takes_sparse(trial.train.context.sparse_consumer);
        let groups =
            group_candidates(candidates, |a, b| a.first == b.first && sparse(a) == sparse(b));
        trial.each_group(&groups, |group| {
            let prepared = group[0].1.fit_prefix(trial.train).and_then(|prefix| {
                let queries = trial.queries.iter().map(|x| prefix.model.transform(x));
                Ok((queries.collect::<Result<Vec<O>>>()?, prefix))
            });
            let (queries, prefix) = match prepared {
                Ok(prepared) => prepared,
                Err(error) => return trial.fail(group, &error),
            };
            let rest: Vec<_> = group.iter().map(|&(index, chain)| (index, &chain.next)).collect();
            let train = trial.train.with_x(&prefix.train, prefix.held.as_ref());
            let queries = &queries.iter().collect::<Vec<_>>();
            B::fit_trial(&rest, &Trial { fold: trial.fold, train, queries, sink: trial.sink })
        })
    }
}

impl<A: Complexity + Clone, B: Complexity + Clone> Chain<A, B> {
    fn adjusted(&self, a: Vec<Adjustment<A>>, b: Vec<Adjustment<B>>) -> Vec<Adjustment<Self>> {
        let a = a.into_iter().map(|a| a.map(|first| Self { first, next: self.next.clone() }));
        let b = b.into_iter().map(|b| b.map(|next| Self { first: self.first.clone(), next }));
        a.chain(b).collect()
    }
}

impl<A: Complexity + Clone, B: Complexity + Clone> Complexity for Chain<A, B> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.adjusted(self.first.simpler(), self.next.simpler())
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.adjusted(self.first.richer(), self.next.richer())
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        self.adjusted(self.first.longer(), self.next.longer())
    }
}

impl<X: ?Sized, A: Transformer<X>, B: Predict<A::Output>> Predict<X> for ChainModel<A, B> {
    type Output = B::Output;

    fn predict(&self, x: &X) -> Result<B::Output> {
        self.next.predict(&self.first.transform(x)?)
    }
}

impl<X: ?Sized, A: Transformer<X>, B: Transformer<A::Output>> Transformer<X> for ChainModel<A, B> {
    type Output = B::Output;

    fn transform(&self, x: &X) -> Result<B::Output> {
        self.next.transform(&self.first.transform(x)?)
    }
}

impl<X: ?Sized, A, B> PredictProba<X> for ChainModel<A, B>
where
    A: Transformer<X>,
    B: PredictProba<A::Output>,
{
    type Label = B::Label;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<B::Label>> {
        self.next.predict_proba(&self.first.transform(x)?)
    }
}

impl<X: ?Sized, A, B> DecisionFunction<X> for ChainModel<A, B>
where
    A: Transformer<X>,
    B: DecisionFunction<A::Output>,
{
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        self.next.decision_function(&self.first.transform(x)?)
    }
}

impl<R: ?Sized, A: TransformRow<R>, B: PredictRow<[A::Float]>> PredictRow<R> for ChainModel<A, B> {
    type Value<'a>
        = B::Value<'a>
    where
        Self: 'a;

    fn predict_row<'a>(&'a self, row: &R, scratch: &mut Scratch) -> Result<B::Value<'a>> {
        scratch.with(|middle, scratch| {
            self.first.transform_row(row, middle, scratch)?;
            self.next.predict_row(middle, scratch)
        })
    }
}

impl<R: ?Sized, A, B> TransformRow<R> for ChainModel<A, B>
where
    A: TransformRow<R>,
    B: TransformRow<[A::Float]>,
{
    type Float = B::Float;

    fn transform_row(&self, row: &R, out: &mut Vec<B::Float>, scratch: &mut Scratch) -> Result<()> {
        scratch.with(|middle, scratch| {
            self.first.transform_row(row, middle, scratch)?;
            self.next.transform_row(middle, out, scratch)
        })
    }
}

impl<A: Saved, B: Saved> Saved for ChainModel<A, B> {
    fn tag() -> String {
        format!("chain({}, {})", A::tag(), B::tag())
    }

    fn validate(&self) -> Result<()> {
        self.first.validate().and(self.next.validate())
    }
}
