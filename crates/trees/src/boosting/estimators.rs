//! From a data set to a binned problem, and the traits through which boosting is used.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::split::Plan;
use wellfit_core::{
    Candidate, ClassWeight, Classification, CrossFit, Dataset, DecisionFunction, Encodes, Error,
    Estimator, Features, Fit, Labels, PartialFit, Regression, Result, Trial, Values, View, check,
};
use wellfit_optim::{Condense, LogisticLoss, Loss, SoftmaxLoss};

use super::objective::{Objective, Scored, picked};
use super::train::Problem;
use super::{
    Boosted, GradientBoosting, GradientBoostingClassifier, GradientBoostingClassifierModel,
    GradientBoostingRegressorModel,
};
use crate::histogram::{Binned, Cuts};
use crate::input::{Sample, Truth, fit_groups, submit_each, weighted_rows, with_codes};
use crate::{Ensemble, TreeClassifier, TreeRegressor};

/// A problem with the targets and weights of its training rows, and of its validation rows.
pub(super) struct Prepared<'a, T> {
    pub(super) problem: Problem<'a>,
    pub(super) train: (&'a [T], Option<&'a [f64]>),
    pub(super) held: Option<(&'a [T], Option<&'a [f64]>)>,
}

type Start<'a> = Option<(&'a Ensemble, &'a Boosted)>;

impl<G> GradientBoosting<G> {
    /// Whether `prepare` gives the same for both, given the same class weights.
    fn prepares_like(&self, other: &Self) -> bool {
        let key = |of: &Self| (of.max_bins, of.validation_share, of.seed);
        key(self) == key(other) && self.categorical == other.categorical
    }

    pub(super) fn check_bins(&self) -> Result<()> {
        check::setting(
            (2..=255).contains(&self.max_bins),
            "max_bins",
            self.max_bins,
            "from 2 to 255",
        )
    }

    /// Checks the data, sets the validation rows aside, bins the rest, and runs `body` on it all.
    fn prepare<X: Features + ?Sized, T: Class + Copy, R>(
        &self,
        data: Dataset<'_, X, [T]>,
        truth: Truth<'_>,
        class_weight: &ClassWeight,
        body: impl FnOnce(&Prepared<'_, T>) -> Result<R>,
    ) -> Result<R> {
        data.check_supervised_shard()?;
        self.check_bins()?;
        self.validation_share
            .map(|share| check::fraction("validation_share", share))
            .transpose()?;
        Sample::with(data, truth, &self.categorical, |sample| {
            let (n, mut weights) = (sample.x.n_rows(), sample.weigh(class_weight)?);
            let (input, copy, targets);
            let held = match (data.validation, self.validation_share) {
                (Some(held), _) => {
                    check::same_len("validation targets", held.x.n_rows(), held.y.len())?;
                    check::weights(held.weights, held.y.len())?;
                    input = held.x.features_like(&sample.schema)?;
                    Some((
                        input.dense()?.erase(),
                        held.y,
                        held_weights(sample, weights.as_deref(), held.y, held.weights),
                    ))
                }
                (None, Some(share)) => {
                    let rows = hold_out(sample, data.groups, share, self.seed)?;
                    let value = |at: usize, col| sample.x.get(rows[at] as usize, col);
                    (copy, targets) = (
                        DMatrix::from_fn(rows.len(), sample.x.n_cols(), value),
                        picked(data.y, &rows),
                    );
                    let weights = weights.get_or_insert_with(|| vec![1.0; n]);
                    let taken = rows
                        .iter()
                        .map(|&row| std::mem::take(&mut weights[row as usize]))
                        .collect();
                    Some((View::of(&copy).erase(), &targets[..], Some(taken)))
                }
                (None, None) => None,
            };
            let (weights, held) = (weights.as_deref(), held.as_ref());
            let rows = &weighted_rows(weights, n);
            let binned = &Binned::new(
                sample.x,
                Cuts::of_sample(sample, rows, weights, self.max_bins, self.seed)?,
            );
            let problem = Problem { sample, binned, rows, held: held.map(|held| held.0) };
            body(&Prepared {
                problem,
                train: (data.y, weights),
                held: held.map(|held| (held.1, held.2.as_deref())),
            })
        })
    }

    pub(super) fn boost<L: Loss<Target: Condense>>(
        &self,
        loss: &L,
        prepared: &Prepared<'_, L::Target>,
        start: Start<'_>,
    ) -> Result<(Ensemble, Boosted)> {
        let scored =
            |(targets, weights)| loss.check(targets).map(|()| Scored { loss, targets, weights });
        let (train, held) = (scored(prepared.train)?, prepared.held.map(scored).transpose()?);
        if let Some((earlier, _)) = start {
            let sample = prepared.problem.sample;
            earlier.inputs().check(&sample.schema)?;
            if earlier.categorical != sample.categorical {
                return Err(Error::data(
                    "the categorical columns are not those that the model was fitted with",
                ));
            }
        }
        self.with_goal(()).train(
            &prepared.problem,
            (&train, held.as_ref().map(|held| held as &dyn Objective)),
            start,
        )
    }
}

/// A target that may stand for a class.
trait Class {
    fn class(self) -> usize;
}

impl Class for u32 {
    fn class(self) -> usize {
        self as usize
    }
}

impl Class for f64 {
    fn class(self) -> usize {
        0
    }
}

/// The validation rows' weights times the factors that their classes have in `weighted`.
fn held_weights<T: Class + Copy>(
    sample: &Sample<'_>,
    weighted: Option<&[f64]>,
    targets: &[T],
    own: Option<&[f64]>,
) -> Option<Vec<f64>> {
    let (Truth::Classes(codes, count), Some(weighted)) = (sample.truth, weighted) else {
        return own.map(<[f64]>::to_vec);
    };
    let mut factors = vec![1.0; count];
    for row in weighted_rows(sample.weights, codes.len()).into_iter().map(|row| row as usize) {
        factors[codes[row] as usize] =
            weighted[row] / sample.weights.map_or(1.0, |weights| weights[row]);
    }
    Some(
        targets
            .iter()
            .enumerate()
            .map(|(row, target)| factors[target.class()] * own.map_or(1.0, |own| own[row]))
            .collect(),
    )
}

/// A share of the rows that have weight, with whole groups and each class's part.
fn hold_out(
    sample: &Sample<'_>,
    groups: Option<&[usize]>,
    share: f64,
    seed: u64,
) -> Result<Vec<u32>> {
    let rows = weighted_rows(sample.weights, sample.x.n_rows());
    let classes =
        if let Truth::Classes(codes, _) = sample.truth { Some(picked(codes, &rows)) } else { None };
    let groups = groups.map(|groups| picked(groups, &rows));
    let plan = Plan {
        n_rows: rows.len(),
        classes: classes.as_deref(),
        groups: groups.as_deref(),
        seed: Some(seed),
    };
    let parts = plan.parts(&[1.0 - share, share])?;
    Ok(rows.into_iter().zip(parts).filter(|pair| pair.1 == 1).map(|pair| pair.0).collect())
}

impl GradientBoostingClassifier {
    fn prepare_classes<X: Features + ?Sized, R>(
        &self,
        data: Dataset<'_, X, [u32]>,
        count: usize,
        body: impl FnOnce(&Prepared<'_, u32>) -> Result<R>,
    ) -> Result<R> {
        self.prepare(data, Truth::Classes(data.y, count), &self.goal.class_weight, body)
    }

    pub(super) fn boost_classes(
        &self,
        prepared: &Prepared<'_, u32>,
        start: Start<'_>,
    ) -> Result<(Ensemble, Boosted)> {
        match prepared.problem.sample.truth.n_outputs() {
            2 => self.boost(&LogisticLoss, prepared, start),
            n_classes => self.boost(&SoftmaxLoss { n_classes }, prepared, start),
        }
    }
}

impl<L: Loss<Target = f64>> GradientBoosting<L> {
    fn prepare_numbers<X: Features + ?Sized, Y: Values + ?Sized, R>(
        &self,
        data: Dataset<'_, X, Y>,
        body: impl FnOnce(&Prepared<'_, f64>) -> Result<R>,
    ) -> Result<R> {
        let (targets, held) =
            (data.y.values()?, data.validation.map(|held| held.y.values()).transpose()?);
        self.prepare(
            data.with_y(&*targets, held.as_deref()),
            Truth::Numbers(&targets),
            &ClassWeight::Uniform,
            body,
        )
    }
}

impl Estimator for GradientBoostingClassifier {
    type Task = Classification;
    const NATIVE_INPUT: bool = true;
}

impl<L: Loss<Target = f64>> Estimator for GradientBoosting<L> {
    type Task = Regression;
    const NATIVE_INPUT: bool = true;
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for GradientBoostingClassifier {
    type Model = GradientBoostingClassifierModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        with_codes(data, |classes, data| {
            let fitted = self.prepare_classes(data, classes.len(), |prepared| {
                self.boost_classes(prepared, None)
            })?;
            Ok(TreeClassifier::new(fitted, &classes))
        })
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized, L: Loss<Target = f64>> Fit<X, Y>
    for GradientBoosting<L>
{
    type Model = GradientBoostingRegressorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        self.prepare_numbers(data, |prepared| self.boost(&self.goal, prepared, None))
            .map(TreeRegressor::new)
    }
}

/// Adds up to `rounds` more rounds, fitted on the batch. Its classes must be among the model's.
impl<X: Features + ?Sized, Y: Labels + ?Sized> PartialFit<X, Y> for GradientBoostingClassifier {
    fn partial_fit(&self, model: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()> {
        let encode = |labels: &Y| Classification::encode_like(&model.classes, labels);
        let (codes, held) =
            (encode(batch.y)?, batch.validation.map(|held| encode(held.y)).transpose()?);
        let more = |prepared: &Prepared<'_, u32>| {
            self.boost_classes(prepared, Some((&model.ensemble, &model.origin)))
        };
        (model.ensemble, model.origin) = self.prepare_classes(
            batch.with_y(&codes[..], held.as_deref()),
            model.classes.len(),
            more,
        )?;
        Ok(())
    }
}

/// Adds up to `rounds` more rounds, fitted on the batch.
impl<X: Features + ?Sized, Y: Values + ?Sized, L: Loss<Target = f64>> PartialFit<X, Y>
    for GradientBoosting<L>
{
    fn partial_fit(&self, model: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()> {
        let more = |prepared: &Prepared<'_, f64>| {
            self.boost(&self.goal, prepared, Some((&model.ensemble, &model.origin)))
        };
        *model = TreeRegressor::new(self.prepare_numbers(batch, more)?);
        Ok(())
    }
}

/// Candidates share their bins.
impl<X: Features> CrossFit<X> for GradientBoostingClassifier {
    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, u32>) -> Result<()> {
        fit_groups(
            candidates,
            trial,
            |a, b| a.prepares_like(b) && a.goal == b.goal,
            |group| {
                with_codes(trial.train, |classes, data| {
                    group[0].1.prepare_classes(data, classes.len(), |prepared| {
                        Ok(submit_each(group, trial, |settings| {
                            Ok(TreeClassifier::new(
                                settings.boost_classes(prepared, None)?,
                                &classes,
                            ))
                        }))
                    })
                })
            },
        )
    }
}

/// Candidates share their bins.
impl<X: Features, L: Loss<Target = f64>> CrossFit<X> for GradientBoosting<L> {
    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
        fit_groups(candidates, trial, Self::prepares_like, |group| {
            group[0].1.prepare_numbers(trial.train, |prepared| {
                Ok(submit_each(group, trial, |settings| {
                    settings.boost(&settings.goal, prepared, None).map(TreeRegressor::new)
                }))
            })
        })
    }
}

impl<X: Features + ?Sized, L> DecisionFunction<X> for GradientBoostingClassifierModel<L> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        self.raw_scores(x)
    }
}
