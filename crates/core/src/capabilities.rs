//! What only some estimators and models can do. Pipelines and searches forward all of it.

use nalgebra::DMatrix;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Classes, Dataset, Fit, Float, Label, Result};

/// The probability of each class for each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Probabilities<L> {
    /// The classes, sorted.
    pub classes: Classes<L>,
    /// One row for each sample, and one column for each class.
    pub values: DMatrix<f64>,
}

impl<L: Label> Probabilities<L> {
    /// Each row's probability of `label`, if that is a class.
    pub fn of(&self, label: &L) -> Option<&[f64]> {
        let (class, rows) = (self.classes.code(label)? as usize, self.values.nrows());
        Some(&self.values.as_slice()[class * rows..][..rows])
    }

    /// The values with one column for each of `labels`; it is 0 for one that is not a class.
    pub fn over(self, labels: &[L]) -> DMatrix<f64> {
        if *self.classes == *labels {
            return self.values;
        }
        let mut values = DMatrix::zeros(self.values.nrows(), labels.len());
        for (label, mut column) in labels.iter().zip(values.column_iter_mut()) {
            self.of(label).inspect(|known| column.copy_from_slice(known));
        }
        values
    }
}

/// A classifier's probabilities. The likeliest class of a row is the one it predicts.
pub trait PredictProba<X: ?Sized> {
    /// The type of the labels.
    type Label: Label;

    /// The probabilities of every row.
    fn predict_proba(&self, x: &X) -> Result<Probabilities<Self::Label>>;
}

/// A classifier's raw scores.
pub trait DecisionFunction<X: ?Sized> {
    /// A column for each class; for two classes, one column that is above 0 for the second.
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>>;
}

/// A model that can say how much it relies on each column. Feature selection ranks by this.
pub trait FeatureWeights {
    /// For each column that the model was fitted on: the size of the effect of one unit of it.
    fn feature_weights(&self) -> Vec<f64>;
}

/// Learning batch by batch. The first batch goes to [`Fit::fit`].
pub trait PartialFit<X: ?Sized, Y: ?Sized>: Fit<X, Y> {
    /// Updates `model` with more rows. After an error the model is as it was.
    fn partial_fit(&self, model: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()>;
}

/// Buffers that single-row calls borrow. After the first call, reusing one allocates nothing.
#[derive(Debug, Default)]
pub struct Scratch {
    pub(crate) f32: Vec<Vec<f32>>,
    pub(crate) f64: Vec<Vec<f64>>,
}

impl Scratch {
    /// Scratch space without buffers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lends `body` an empty buffer, and the rest of the space.
    #[inline]
    pub fn with<F: Float, T>(&mut self, body: impl FnOnce(&mut Vec<F>, &mut Self) -> T) -> T {
        let mut buffer = F::pool(self).pop().unwrap_or_default();
        buffer.clear();
        let result = body(&mut buffer, self);
        F::pool(self).push(buffer);
        result
    }
}

/// Predicts one row, such as a `[f32]` or `[f64]`, without allocating.
pub trait PredictRow<R: ?Sized> {
    /// A number, or a label borrowed from the model.
    type Value<'a>
    where
        Self: 'a;

    /// Predicts the row.
    fn predict_row<'a>(&'a self, row: &R, scratch: &mut Scratch) -> Result<Self::Value<'a>>;
}

/// Transforms one row without allocating.
pub trait TransformRow<R: ?Sized> {
    /// The type of the new features.
    type Float: Float;

    /// Appends the row's new features to `out`.
    fn transform_row(
        &self,
        row: &R,
        out: &mut Vec<Self::Float>,
        scratch: &mut Scratch,
    ) -> Result<()>;
}

/// The same estimator with one thing changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Adjustment<E> {
    /// The change in words, such as `"raise alpha to 10"`.
    pub change: String,
    /// The changed settings.
    pub estimator: E,
}

impl<E> Adjustment<E> {
    /// The same change, to an estimator that contains this one.
    pub fn map<T>(self, wrap: impl FnOnce(E) -> T) -> Adjustment<T> {
        Adjustment { change: self.change, estimator: wrap(self.estimator) }
    }

    /// The changes of the setting `name` from its value `now` to each of `values`, rounded to six
    /// digits. Those that change nothing or are not finite are left out.
    pub fn each(
        name: &str,
        now: f64,
        values: impl IntoIterator<Item = f64>,
        set: impl Fn(f64) -> E,
    ) -> Vec<Self> {
        let round = |value: f64| format!("{value:.5e}").parse().unwrap_or(value);
        let change = |to: f64| {
            let verb = if to > now { "raise" } else { "lower" };
            Self { change: format!("{verb} {name} to {to}"), estimator: set(to) }
        };
        let mut values: Vec<f64> = values.into_iter().filter(|&to| to != now).map(round).collect();
        values.dedup();
        values.into_iter().filter(|&to| to != now && to.is_finite()).map(change).collect()
    }

    /// As [`each`](Self::each), for a count, which stays at least 1.
    pub fn counts(
        name: &str,
        now: usize,
        values: impl IntoIterator<Item = usize>,
        set: impl Fn(usize) -> E,
    ) -> Vec<Self> {
        let values = values.into_iter().map(|to| to.max(1) as f64);
        Self::each(name, now as f64, values, |to| set(to as usize))
    }
}

/// How to trade an estimator's bias against its variance. By default there is no way.
pub trait Complexity: Sized {
    /// Changes that lower variance.
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        Vec::new()
    }

    /// Changes that lower bias.
    fn richer(&self) -> Vec<Adjustment<Self>> {
        Vec::new()
    }

    /// Changes that keep the model and its objective, and let the optimiser come closer to the
    /// minimum: more iterations, or another step size.
    fn longer(&self) -> Vec<Adjustment<Self>> {
        Vec::new()
    }
}

/// A model that can be written to a file.
pub trait Saved: Serialize + DeserializeOwned {
    /// The name of the type in the file. It is a constant, or built from its parts' tags.
    fn tag() -> String;

    /// Checks every shape and index that using a loaded model relies on.
    fn validate(&self) -> Result<()>;
}
