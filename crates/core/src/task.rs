//! The kinds of learning, and the one form in which a search sees each kind's predictions.

use nalgebra::DMatrix;

use crate::{Dataset, Error, Labels, Predict, PredictProba, Result, Targets, Values};

/// A kind of learning.
pub trait Task: 'static {
    /// A target as a search stores it: a number, or a class code.
    type Target: Copy + Send + Sync + 'static;
}

/// The target type of an estimator's task.
pub type Target<E> = <<E as crate::Estimator>::Task as Task>::Target;

/// Predicting a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Regression;

/// Predicting a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Classification;

/// Making other features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transformation;

impl Task for Regression {
    type Target = f64;
}

impl Task for Classification {
    type Target = u32;
}

impl Task for Transformation {
    type Target = ();
}

/// A task whose predictions can be scored.
pub trait Supervised: Task {
    /// The targets as class codes, if they are.
    fn codes(targets: &[Self::Target]) -> Option<&[u32]>;

    /// The targets as numbers, if they are.
    fn numbers(targets: &[Self::Target]) -> Option<&[f64]>;
}

impl Supervised for Regression {
    fn codes(_: &[f64]) -> Option<&[u32]> {
        None
    }

    fn numbers(targets: &[f64]) -> Option<&[f64]> {
        Some(targets)
    }
}

impl Supervised for Classification {
    fn codes(targets: &[u32]) -> Option<&[u32]> {
        Some(targets)
    }

    fn numbers(_: &[u32]) -> Option<&[f64]> {
        None
    }
}

/// A task that can learn from targets `Y`.
#[diagnostic::on_unimplemented(
    message = "an estimator for `{Self}` cannot be scored on targets `{Y}`",
    note = "regressors take `f32` or `f64` targets, and classifiers take `Clone + Ord` labels"
)]
pub trait Encodes<Y: ?Sized>: Supervised {
    /// The classes, or `()` for numbers.
    type Key;

    /// Predictions in the type of `Y`'s targets.
    type Decoded;

    /// The targets as a search stores them.
    fn encode(y: &Y) -> Result<(Self::Key, Vec<Self::Target>)>;

    /// More targets, under the key of others.
    fn encode_like(key: &Self::Key, y: &Y) -> Result<Vec<Self::Target>>;

    /// Undoes [`encode`](Self::encode).
    fn decode(key: &Self::Key, targets: Vec<Self::Target>) -> Self::Decoded;

    /// Runs `body` on `data` with its training and validation targets encoded.
    fn with_encoded<X: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        body: impl FnOnce(Self::Key, Dataset<'_, X, [Self::Target]>) -> Result<T>,
    ) -> Result<T> {
        let (key, y) = Self::encode(data.y)?;
        let held = data.validation.map(|held| Self::encode_like(&key, held.y)).transpose()?;
        body(key, data.with_y(y.as_slice(), held.as_deref()))
    }
}

impl<Y: Values + ?Sized> Encodes<Y> for Regression {
    type Key = ();
    type Decoded = Vec<f64>;

    fn encode(y: &Y) -> Result<((), Vec<f64>)> {
        Ok(((), y.values()?.into_owned()))
    }

    fn encode_like((): &(), y: &Y) -> Result<Vec<f64>> {
        Ok(y.values()?.into_owned())
    }

    fn decode((): &(), targets: Vec<f64>) -> Vec<f64> {
        targets
    }
}

impl<Y: Labels + Targets + ?Sized> Encodes<Y> for Classification {
    type Key = crate::Classes<Y::Label>;
    type Decoded = Vec<Y::Label>;

    fn encode(y: &Y) -> Result<(Self::Key, Vec<u32>)> {
        y.encode()
    }

    fn encode_like(key: &Self::Key, y: &Y) -> Result<Vec<u32>> {
        let (classes, codes) = y.encode()?;
        let known: Vec<Option<u32>> = classes.iter().map(|label| key.code(label)).collect();
        let unknown = |row| Error::value(row, "the labels", "no training row has this class");
        let recode = |(row, code): (usize, u32)| known[code as usize].ok_or_else(|| unknown(row));
        codes.into_iter().enumerate().map(recode).collect()
    }

    fn decode(key: &Self::Key, targets: Vec<u32>) -> Self::Decoded {
        key.decode(targets)
    }
}

/// What a search wants to know of each model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its predictions.
    pub predictions: bool,
    /// Its probabilities, in this many columns: one for each class of the whole data set.
    pub probabilities: Option<usize>,
    /// Also its answers for the rows that it was fitted on.
    pub training_rows: bool,
}

/// A model's answers for some rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Response<T> {
    /// Its predictions; empty if they were not requested.
    pub predictions: Vec<T>,
    /// Its probabilities, if they were requested. A class that it never saw has zeros.
    pub probabilities: Option<DMatrix<f64>>,
}

impl<T> From<Vec<T>> for Response<T> {
    fn from(predictions: Vec<T>) -> Self {
        Self { predictions, probabilities: None }
    }
}

/// A model that a search can score. Every regressor and classifier is one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be scored as a model for `{T}`",
    note = "a regressor predicts `Vec<f64>`; a classifier implements `Predict` and `PredictProba`"
)]
pub trait Respond<X: ?Sized, T: Task> {
    /// Answers the request for the rows `x`.
    fn respond(&self, x: &X, request: Request) -> Result<Response<T::Target>>;
}

impl<X: ?Sized, M: Predict<X, Output = Vec<f64>>> Respond<X, Regression> for M {
    fn respond(&self, x: &X, _: Request) -> Result<Response<f64>> {
        Ok(self.predict(x)?.into())
    }
}

impl<X: ?Sized, M> Respond<X, Classification> for M
where
    M: Predict<X, Output = Vec<u32>> + PredictProba<X, Label = u32>,
{
    fn respond(&self, x: &X, request: Request) -> Result<Response<u32>> {
        let predictions = if request.predictions { self.predict(x)? } else { Vec::new() };
        let Some(n_classes) = request.probabilities else { return Ok(predictions.into()) };
        let codes: Vec<u32> = (0..n_classes as u32).collect();
        Ok(Response { predictions, probabilities: Some(self.predict_proba(x)?.over(&codes)) })
    }
}
