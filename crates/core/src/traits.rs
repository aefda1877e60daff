//! The traits that every estimator and model is used through.

use crate::{Boxed, Chain, CrossFit, Dataset, Result, Rows, Task};

/// The settings of a model or a preprocessing step.
pub trait Estimator: Sized {
    /// [`Regression`](crate::Regression), [`Classification`](crate::Classification) or
    /// [`Transformation`](crate::Transformation).
    type Task: Task;

    /// Whether it takes categorical columns and missing values as they are.
    const NATIVE_INPUT: bool = false;

    /// Whether an encoder before this step may hand it sparse features. A transformer whose
    /// output would then be sparse too must pass on `later`, the answer of the steps after it.
    fn takes_sparse(&self, later: bool) -> bool {
        let _ = later;
        false
    }

    /// A pipeline that feeds this step's output to `next`.
    fn then<B: Estimator>(self, next: B) -> Chain<Self, B> {
        Chain { first: self, next }
    }

    /// Hides the type, so that unlike estimators fit in one list.
    fn boxed<X>(self) -> Boxed<X, Self::Task>
    where
        X: Rows<Owned = X> + 'static,
        Self: CrossFit<X, Model: Send + Sync> + Send + 'static,
    {
        crate::boxed::erase(self)
    }
}

/// Learns a model from features `X` and targets `Y`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be fitted on features `{X}` and targets `{Y}`",
    note = "regressors take `f32` or `f64` targets, and classifiers take `Clone + Ord` labels",
    note = "every step of a pipeline but the last must be a transformer"
)]
pub trait Fit<X: ?Sized, Y: ?Sized> {
    /// What is learned.
    type Model;

    /// Fits on data that may have weights, groups, validation rows and an observer.
    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model>;

    /// Fits on features and targets.
    fn fit(&self, x: &X, y: &Y) -> Result<Self::Model> {
        self.fit_dataset(Dataset::new(x, y))
    }
}

/// Fitting without targets, for every estimator that needs none.
pub trait FitUnsupervised<X: ?Sized>: Fit<X, ()> {
    /// Fits on features alone.
    fn fit_unsupervised(&self, x: &X) -> Result<Self::Model> {
        self.fit(x, &())
    }
}

impl<X: ?Sized, E: Fit<X, ()>> FitUnsupervised<X> for E {}

/// A model that predicts a target for each row.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot predict from `{X}`",
    note = "settings do not predict: call `fit`, and use the model that it returns"
)]
pub trait Predict<X: ?Sized> {
    /// Numbers, or labels of the type that the model was fitted on.
    type Output;

    /// Predicts every row.
    fn predict(&self, x: &X) -> Result<Self::Output>;
}

/// A model that turns rows into other features.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot transform `{X}`",
    note = "settings do not transform: call `fit`, and use the model that it returns"
)]
pub trait Transformer<X: ?Sized> {
    /// The new features, usually a [`Frame`](crate::Frame).
    type Output;

    /// Transforms every row.
    fn transform(&self, x: &X) -> Result<Self::Output>;
}

/// An estimator whose model is a [`Transformer`], and so can start a pipeline.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a transformer of `{X}`, so no step can follow it",
    note = "every step of a pipeline but the last must be a transformer"
)]
pub trait FitTransform<X: ?Sized, Y: ?Sized>: Fit<X, Y, Model: Transformer<X>> {
    /// Fits, and returns the features that the next step should learn from.
    ///
    /// These need not be what `transform` gives for the same rows: a step that looks at the
    /// targets keeps each row's own target out of its features.
    fn fit_transform_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Fitted<Self::Model, X>> {
        let model = self.fit_dataset(data)?;
        let features = model.transform(data.x)?;
        Ok((model, features))
    }

    /// As [`fit_transform_dataset`](Self::fit_transform_dataset), on features and targets.
    fn fit_transform(&self, x: &X, y: &Y) -> Result<Fitted<Self::Model, X>> {
        self.fit_transform_dataset(Dataset::new(x, y))
    }
}

/// A fitted transformer with its training features.
type Fitted<M, X> = (M, <M as Transformer<X>>::Output);

/// Defines a builder method for each listed field of an estimator's settings.
#[macro_export]
macro_rules! setters {
    ($($field:ident: $type:ty),* $(,)?) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](Self#structfield.", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field;
            self
        }
    )*};
}
