//! Multi-layer perceptrons on a stream. One pass measures the columns, and each epoch is another,
//! or two with early stopping. The stream's rows should be in random order, and a stream that is
//! sorted by its target is an error.

use wellfit_core::random::derive_seed;
use wellfit_core::{
    ClassWeight, Classes, Classification, Context, Dataset, Encodes, Features, FitStream, Labels,
    MatrixSample, RealTargets, Result, Schema, Stream, Targets, check, stream,
};
use wellfit_core_linalg::Moments;

use super::network::Network;
use super::regressor::{standardised, target_moments};
use super::settings::{FEWEST_HELD, Part, Recipe, deviation, moments, scaling};
use super::{MlpClassifier, MlpClassifierModel, MlpRegressor, MlpRegressorModel};
use crate::train::Scaling;
use crate::{Batching, Loss, Source, Tensor, Training};

/// What the first pass finds.
struct Survey {
    schema: Schema,
    columns: Vec<Moments>,
    /// The rows that have weight.
    rows: usize,
}

fn merge(all: &mut Vec<Moments>, more: Vec<Moments>) -> Result<()> {
    if all.is_empty() {
        all.resize(more.len(), Moments::default());
    }
    check::same_len("columns", all.len(), more.len())?;
    all.iter_mut().zip(more).for_each(|(all, more)| *all = all.merge(more));
    Ok(())
}

fn survey<X: Features + ?Sized, Y: Targets + ?Sized>(
    stream: &dyn Stream<X, Y>,
    context: Context<'_>,
    mut see: impl FnMut(Dataset<'_, X, Y>) -> Result<()>,
) -> Result<Survey> {
    let (mut schema, mut columns, mut rows) = (None, Vec::new(), 0);
    stream::pass(stream, context, |batch| {
        batch.check_supervised()?;
        rows += (0..batch.x.n_rows()).filter(|&row| batch.weight(row) > 0.0).count();
        MatrixSample::with_matrix(batch, schema.clone().as_ref(), |sample| {
            schema.get_or_insert_with(|| sample.schema.clone());
            merge(&mut columns, moments(sample)?)
        })?;
        see(batch)
    })?;
    Ok(Survey { schema: schema.expect("a pass has rows"), columns, rows })
}

/// A batch's targets, row after row, and its weights.
type Answers<'a, X, Y> =
    &'a (dyn Fn(Dataset<'_, X, Y>) -> Result<(Vec<f32>, Option<Vec<f64>>)> + Sync);

/// The rows of a stream that are held out, or the others.
struct Parts<'a, X: ?Sized, Y: ?Sized> {
    stream: &'a dyn Stream<X, Y>,
    context: Context<'a>,
    survey: &'a Survey,
    scaling: &'a Scaling,
    answers: Answers<'a, X, Y>,
    share: f64,
    held: bool,
}

impl<X: Features + ?Sized, Y: ?Sized> Source for Parts<'_, X, Y> {
    fn batches(
        &self,
        plan: Batching<'_>,
        take: &mut dyn FnMut(&mut Vec<Tensor>) -> Result<()>,
    ) -> Result<()> {
        let (mut first, mean_weight) = (0, self.survey.columns[0].weight / self.survey.rows as f64);
        stream::pass(self.stream, Context { observer: None, ..self.context }, |batch| {
            let (input, (targets, weights)) =
                (batch.x.features_like(&self.survey.schema)?, (self.answers)(batch)?);
            let part =
                Part { x: input.matrix()?, targets: Some(targets), weights: weights.as_deref() };
            let (all, rows) = part.samples(self.scaling, Some(mean_weight))?;
            let is_held = |row: usize| {
                (derive_seed(0, (first + row) as u64) as f64) < self.share * u64::MAX as f64
            };
            let own = all.subset(rows.into_iter().filter(|&row| is_held(row) == self.held))?;
            first += batch.x.n_rows();
            own.batches(
                Batching { seed: plan.seed.map(|seed| derive_seed(seed, first as u64)), ..plan },
                take,
            )
        })
    }
}

impl Survey {
    fn train<X: Features + ?Sized, Y: ?Sized>(
        &self,
        (stream, context): (&dyn Stream<X, Y>, Context<'_>),
        recipe: &Recipe<'_>,
        (outputs, loss): (usize, Loss),
        answers: Answers<'_, X, Y>,
    ) -> Result<(Network, Training)> {
        let stops = recipe.trainer.patience.is_some()
            && recipe.held_share * self.rows as f64 >= FEWEST_HELD;
        let (scaling, share) =
            (scaling(&self.columns, deviation), if stops { recipe.held_share } else { 0.0 });
        let [train, held] = [false, true].map(|held| Parts {
            stream,
            context,
            survey: self,
            scaling: &scaling,
            answers,
            share,
            held,
        });
        let loss = |tape: &mut crate::Tape, scores, y, weights| {
            tape.weighted_loss(loss, scores, y, weights)
        };
        Network::trained(
            recipe,
            (&self.schema, &scaling, context),
            outputs,
            &loss,
            |layers, loss| {
                recipe.run(layers, (&train, stops.then_some(&held as &dyn Source)), context, loss)
            },
        )
    }
}

impl<X: Features + ?Sized, Y: Labels<Label: Sync> + ?Sized> FitStream<X, Y> for MlpClassifier {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        let stream = &stream::Unsorted::labels(stream);
        let (recipe, loss, mut classes) = (self.recipe()?, self.entropy()?, Classes::encode([]).0);
        let balanced = self.class_weight == ClassWeight::Balanced;
        check::setting(!balanced, "class_weight", "`Balanced`", "uniform or given for a stream")?;
        let survey = survey(stream, context, |batch| {
            classes = Classes::encode(classes.iter().chain(&*batch.y.encode()?.0)).0;
            Ok(())
        })?;
        classes.require_two()?;
        let (network, training) =
            survey.train((stream, context), &recipe, (classes.len(), loss), &|batch| {
                let codes = <Classification as Encodes<Y>>::encode_like(&classes, batch.y)?;
                let weights = self.class_weight.apply(&codes, classes.len(), batch.weights)?;
                Ok((codes.into_iter().map(|code| code as f32).collect(), weights))
            })?;
        Ok(MlpClassifierModel { network, classes, training })
    }
}

impl<X: Features + ?Sized, Y: RealTargets + ?Sized> FitStream<X, Y> for MlpRegressor {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        let stream = &stream::Unsorted::numbers(stream);
        let (recipe, mut spread) = (self.recipe()?, Vec::new());
        let survey = survey(stream, context, |batch| {
            merge(&mut spread, target_moments(batch, &batch.y.values()?)?)
        })?;
        let standard = scaling(&spread, deviation);
        let fitted = survey.train(
            (stream, context),
            &recipe,
            (spread.len(), self.loss.into()),
            &|batch| {
                Ok((
                    standardised(&standard, &batch.y.values()?, batch.x.n_rows())?,
                    batch.weights.map(<[f64]>::to_vec),
                ))
            },
        )?;
        Ok(MlpRegressorModel::new(fitted, &spread))
    }
}
