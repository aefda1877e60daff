//! The traits, data views and errors that every wellfit crate shares.
//!
//! An estimator is plain settings that implement [`Estimator`] and [`Fit`]. Fitting returns a
//! separate model, which implements [`Predict`] or [`Transformer`] and any of the capability
//! traits. [`Estimator::then`] joins steps into a pipeline, and [`CrossFit`] lets a search share
//! work between candidates.
//!
//! ```
//! use wellfit_core::*;
//!
//! /// Predicts the mean of the training targets.
//! struct Mean;
//! struct MeanModel(f64);
//!
//! impl Estimator for Mean {
//!     type Task = Regression;
//! }
//!
//! impl<X: Rows + ?Sized, Y: Values + ?Sized> Fit<X, Y> for Mean {
//!     type Model = MeanModel;
//!
//!     fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<MeanModel> {
//!         let total = data.check_supervised()?;
//!         let y = data.y.values()?;
//!         let sum: f64 = y.iter().enumerate().map(|(i, y)| data.weight(i) * y).sum();
//!         Ok(MeanModel(sum / total))
//!     }
//! }
//!
//! impl<X: Rows + ?Sized> Predict<X> for MeanModel {
//!     type Output = Vec<f64>;
//!
//!     fn predict(&self, x: &X) -> Result<Vec<f64>> {
//!         Ok(vec![self.0; x.n_rows()])
//!     }
//! }
//!
//! let x = nalgebra::dmatrix![1.0; 2.0];
//! assert_eq!(Mean.fit(&x, &[1.0, 3.0])?.predict(&x)?, [2.0, 2.0]);
//! # Ok::<(), Error>(())
//! ```

#[cfg(feature = "ndarray")]
mod arrays;
mod boxed;
mod capabilities;
mod chain;
pub mod check;
mod collective;
mod context;
mod cross_fit;
mod dataset;
mod error;
mod features;
mod float;
mod frame;
mod labels;
mod matrix;
pub mod random;
mod sample;
mod schema;
pub mod split;
pub mod stream;
mod targets;
mod task;
mod traits;
mod view;

pub use boxed::{Boxed, BoxedClassifier, BoxedRegressor};
pub use capabilities::{
    Adjustment, Complexity, DecisionFunction, FeatureWeights, PartialFit, PredictProba, PredictRow,
    Probabilities, Saved, Scratch, TransformRow,
};
pub use chain::{Chain, ChainModel};
pub use collective::{Collective, Ledger, Local};
pub use context::{Context, Limits, Observer, Progress, StopReason};
pub use cross_fit::{Candidate, CrossFit, Sink, Trial, fit_folds, group_candidates};
pub use dataset::{Dataset, Subset, Validation};
pub use error::{Error, Result};
pub use features::{Features, Input, Rows};
pub use float::{AnyFrame, AnyView, Float};
pub use frame::{Frame, Layout};
pub use labels::{ClassWeight, Classes, CodedLabels, Label, Labels};
pub use matrix::{AnyMatrix, AnySparse};
pub use sample::{MatrixSample, Sample};
pub use schema::{Feature, Kind, Schema};
pub use stream::{FitStream, Stream};
pub use targets::{RealTargets, TargetShape, Targets, Values};
pub use task::{
    Classification, Encodes, Regression, Request, Respond, Response, Supervised, Target, Task,
    Transformation,
};
pub use traits::{Estimator, Fit, FitTransform, FitUnsupervised, Predict, Transformer};
pub use view::View;
pub use {nalgebra, nalgebra_sparse, rand};
