//! The fitted classifier and regressor of every family of trees.

use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, Features, Float, Label, Predict, PredictProba, PredictRow, Probabilities, Result,
    Saved, Scratch,
};
use wellfit_core_linalg::Real;
use wellfit_core_linalg::parallel::Chunks;
use wellfit_optim::Link;

use crate::Ensemble;

/// How a model's trees were made: [`Single`](crate::Single), [`Bagged`](crate::Bagged) or
/// [`Boosted`](crate::Boosted).
pub trait Origin: Serialize + DeserializeOwned {
    /// The family's name in saved files.
    const TAG: &'static str;

    /// Whether raw scores are the mean of the trees, not their sum.
    const AVERAGED: bool = true;

    /// What turns a regressor's raw score into its prediction.
    fn link(&self) -> Link {
        Link::Identity
    }
}

/// Fitted trees that predict a number. It dereferences to their [`Ensemble`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeRegressor<O> {
    pub(crate) ensemble: Ensemble,
    pub(crate) origin: O,
}

/// Fitted trees that predict labels of type `L`. It dereferences to their [`Ensemble`].
///
/// Of classes that are equally likely, it predicts the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeClassifier<L, O> {
    pub(crate) ensemble: Ensemble,
    pub(crate) origin: O,
    pub(crate) classes: Classes<L>,
}

impl<O> TreeRegressor<O> {
    pub(crate) fn new((ensemble, origin): (Ensemble, O)) -> Self {
        Self { ensemble, origin }
    }

    /// What its fit recorded: an out-of-bag score, or a history of losses.
    pub fn training(&self) -> &O {
        &self.origin
    }
}

impl<L: Clone, O> TreeClassifier<L, O> {
    pub(crate) fn new((ensemble, origin): (Ensemble, O), classes: &Classes<L>) -> Self {
        Self { ensemble, origin, classes: classes.clone() }
    }

    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// What its fit recorded: an out-of-bag score, or a history of losses.
    pub fn training(&self) -> &O {
        &self.origin
    }
}

impl<O: Origin> TreeRegressor<O> {
    /// A regressor of trees that were fitted elsewhere. They must have one output.
    pub fn from_ensemble(ensemble: Ensemble, origin: O) -> Result<Self> {
        let model = Self { ensemble, origin };
        model.validate().map(|()| model)
    }
}

impl<L: Label + Serialize + DeserializeOwned, O: Origin> TreeClassifier<L, O> {
    /// A classifier of trees that were fitted elsewhere. They must have an output for each class,
    /// or the log-odds of the second of two.
    pub fn from_ensemble(ensemble: Ensemble, origin: O, classes: Classes<L>) -> Result<Self> {
        let model = Self { ensemble, origin, classes };
        model.validate().map(|()| model)
    }
}

impl<O> Deref for TreeRegressor<O> {
    type Target = Ensemble;

    fn deref(&self) -> &Ensemble {
        &self.ensemble
    }
}

impl<L, O> Deref for TreeClassifier<L, O> {
    type Target = Ensemble;

    fn deref(&self) -> &Ensemble {
        &self.ensemble
    }
}

/// The index of the first of the highest scores.
pub(crate) fn leader(scores: impl IntoIterator<Item = f64>) -> u32 {
    let higher = |best: (u32, f64), next: (u32, f64)| if next.1 > best.1 { next } else { best };
    (0..).zip(scores).fold((0, f64::NEG_INFINITY), higher).0
}

/// The leading class of each row. One column is the log-odds of the second class.
pub(crate) fn leaders(scores: &DMatrix<f64>) -> Vec<u32> {
    match scores.ncols() {
        1 => scores.iter().map(|&score| u32::from(score > 0.0)).collect(),
        _ => scores.row_iter().map(|row| leader(row.iter().copied())).collect(),
    }
}

/// Turns log-odds, or one score for each class, into probabilities.
pub(crate) fn softmax(mut scores: DMatrix<f64>) -> DMatrix<f64> {
    let n = scores.nrows();
    if scores.ncols() > 1 {
        f64::softmax(scores.as_mut_slice(), &mut vec![0.0; n]);
        return scores;
    }
    let mut values = DMatrix::zeros(n, 2);
    Chunks::new(n, 16).fill_columns(values.as_mut_slice(), |rows, columns| {
        for (column, sign) in columns.iter_mut().zip([-1.0, 1.0]) {
            column
                .iter_mut()
                .zip(&scores.as_slice()[rows.clone()])
                .for_each(|(out, score)| *out = sign * score);
            f64::sigmoid_each(column);
        }
        true
    });
    values
}

impl<X: Features + ?Sized, O: Origin> Predict<X> for TreeRegressor<O> {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        let mut scores: Vec<f64> = self.raw_scores(x)?.data.into();
        self.origin.link().invert(&mut scores);
        Ok(scores)
    }
}

impl<F: Float, O: Origin> PredictRow<[F]> for TreeRegressor<O> {
    type Value<'a>
        = f64
    where
        O: 'a;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        self.with_row(row, scratch, |scores| {
            self.origin.link().invert(scores);
            scores[0]
        })
    }
}

impl<X: Features + ?Sized, L: Label, O> Predict<X> for TreeClassifier<L, O> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        Ok(self.classes.decode(leaders(&self.raw_scores(x)?)))
    }
}

impl<X: Features + ?Sized, L: Label, O: Origin> PredictProba<X> for TreeClassifier<L, O> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let scores = self.raw_scores(x)?;
        let values = if O::AVERAGED { scores } else { softmax(scores) };
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

impl<F: Float, L, O> PredictRow<[F]> for TreeClassifier<L, O> {
    type Value<'a>
        = &'a L
    where
        Self: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        let class = self.with_row(row, scratch, |scores| match scores {
            [score] => u32::from(*score > 0.0),
            _ => leader(scores.iter().copied()),
        })?;
        Ok(&self.classes[class as usize])
    }
}

impl<O: Origin> Saved for TreeRegressor<O> {
    fn tag() -> String {
        format!("{}-regressor", O::TAG)
    }

    fn validate(&self) -> Result<()> {
        self.ensemble.validate(1, O::AVERAGED)
    }
}

impl<L: Label + Serialize + DeserializeOwned, O: Origin> Saved for TreeClassifier<L, O> {
    fn tag() -> String {
        format!("{}-classifier", O::TAG)
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        let log_odds = !O::AVERAGED && self.classes.len() == 2;
        self.ensemble.validate(if log_odds { 1 } else { self.classes.len() }, O::AVERAGED)
    }
}
