//! The plumbing that all estimators and models of this crate share.

use wellfit_core::Adjustment;

/// Gives settings their defaults, `new`, their setters and their task. All take sparse input,
/// unless `sparse` says otherwise.
macro_rules! estimator {
    ($name:ident: $task:ty { $($field:ident: $type:ty = $default:expr),* $(,)? }) => {
        estimator!($name: $task { $($field: $type = $default),* } sparse = true);
    };
    ($name:ident: $task:ty { $($field:ident: $type:ty = $default:expr),* $(,)? } sparse = $sparse:expr) => {
        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }

        impl $name {
            /// The default settings.
            pub fn new() -> Self {
                Self::default()
            }

            wellfit_core::setters! { $($field: $type),* }
        }

        impl wellfit_core::Estimator for $name {
            type Task = $task;

            fn takes_sparse(&self, _: bool) -> bool {
                $sparse
            }
        }
    };
}

/// Makes a struct predict as its field `model` does, and dereference to it. With a tag it can be
/// saved, if that field is all that needs validating.
macro_rules! wraps_regressor {
    ($name:ident: $inner:ty $(, $tag:literal)?) => {
        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.model
            }
        }

        impl<X: wellfit_core::Features + ?Sized> wellfit_core::Predict<X> for $name {
            type Output = Vec<f64>;

            fn predict(&self, x: &X) -> wellfit_core::Result<Vec<f64>> {
                self.model.predict(x)
            }
        }

        impl<F: wellfit_core::Float> wellfit_core::PredictRow<[F]> for $name {
            type Value<'a> = f64;

            fn predict_row(&self, row: &[F], scratch: &mut wellfit_core::Scratch) -> wellfit_core::Result<f64> {
                self.model.predict_row(row, scratch)
            }
        }

        impl wellfit_core::FeatureWeights for $name {
            fn feature_weights(&self) -> Vec<f64> {
                self.model.feature_weights()
            }
        }

        $(impl wellfit_core::Saved for $name {
            fn tag() -> String {
                $tag.into()
            }

            fn validate(&self) -> wellfit_core::Result<()> {
                self.model.validate()
            }
        })?
    };
}

/// As [`wraps_regressor`], for a struct whose `model` is a [`LogisticModel`](crate::LogisticModel).
macro_rules! wraps_classifier {
    ($name:ident) => {
        impl<L> std::ops::Deref for $name<L> {
            type Target = crate::LogisticModel<L>;

            fn deref(&self) -> &Self::Target {
                &self.model
            }
        }

        impl<X: Features + ?Sized, L: Label> wellfit_core::Predict<X> for $name<L> {
            type Output = Vec<L>;

            fn predict(&self, x: &X) -> Result<Vec<L>> {
                self.model.predict(x)
            }
        }

        impl<X: Features + ?Sized, L: Label> wellfit_core::PredictProba<X> for $name<L> {
            type Label = L;

            fn predict_proba(&self, x: &X) -> Result<wellfit_core::Probabilities<L>> {
                self.model.predict_proba(x)
            }
        }

        impl<X: Features + ?Sized, L> wellfit_core::DecisionFunction<X> for $name<L> {
            fn decision_function(&self, x: &X) -> Result<wellfit_core::nalgebra::DMatrix<f64>> {
                self.model.decision_function(x)
            }
        }

        impl<F: wellfit_core::Float, L> wellfit_core::PredictRow<[F]> for $name<L> {
            type Value<'a>
                = &'a L
            where
                L: 'a;

            fn predict_row<'a>(
                &'a self,
                row: &[F],
                scratch: &mut wellfit_core::Scratch,
            ) -> Result<&'a L> {
                self.model.predict_row(row, scratch)
            }
        }

        impl<L> wellfit_core::FeatureWeights for $name<L> {
            fn feature_weights(&self) -> Vec<f64> {
                self.model.feature_weights()
            }
        }
    };
}

pub(crate) use {estimator, wraps_classifier, wraps_regressor};

/// The settings with the one called `name` multiplied by each factor. A value of 0 can only rise,
/// as if from 0.001.
pub(crate) fn adjustments<E: Clone>(
    settings: &E,
    name: &str,
    value: f64,
    factors: [f64; 2],
    set: fn(E, f64) -> E,
) -> Vec<Adjustment<E>> {
    let scaled = |factor: f64| factor * if factor > 1.0 && value <= 0.0 { 1e-3 } else { value };
    Adjustment::each(name, value, factors.map(scaled), |to| set(settings.clone(), to))
}
