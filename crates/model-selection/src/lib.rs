//! Splits, search, curves, calibration and model inspection for wellfit.
//!
//! Everything here works on any regressor, classifier or pipeline. Scores come from predictions
//! alone, so they never include a model's penalty. Splits are shuffled with a fixed seed, give each
//! part its share of every class, and keep groups whole.
//!
//! ```
//! use wellfit_core::{Fit, nalgebra::DMatrix};
//! use wellfit_linear_models::Ridge;
//! use wellfit_model_selection::{GridSearch, Param};
//!
//! let x = DMatrix::from_fn(30, 1, |row, _| row as f64);
//! let y: Vec<f64> = x.iter().map(|x| 2.0 * x + 1.0).collect();
//! let search = GridSearch::new(Ridge::new()).axis("alpha", [0.01, 1e4], |r, a| r.alpha = a);
//! let best = search.folds(10).fit(&x, &y)?;
//! assert_eq!(best.report.best().setting("alpha"), Some(&Param::Number(0.01)));
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod bias_variance;
mod calibration;
pub mod capacity;
mod columns;
mod compare;
mod conformal;
mod cross_validation;
mod curves;
mod cv;
mod evaluate;
mod hold_out;
mod inspect;
mod scores;
mod search;

pub use bias_variance::{BiasVariance, Decomposition, Resampling};
pub use calibration::{
    Calibrated, CalibratedModel, CalibrationMethod, Reliability, ReliabilityBin, TunedThreshold,
    best_threshold,
};
pub use columns::Columns;
pub use compare::{Comparison, Estimate, compare};
pub use conformal::{ConformalClassifier, ConformalRegressor};
pub use cross_validation::{CrossValidation, cross_validate};
pub use curves::{Curve, CurvePoint, LearningCurve, ValidationCurve, doubling_grid, growing_order};
pub use cv::{Cv, Splits};
pub use hold_out::{HoldOut, train_test_split, train_validation_test_split};
pub use inspect::{Dependence, Importance, PartialDependence, PermutationImportance};
pub use scores::{MetricScores, Scores};
pub use search::{
    CandidateReport, Grid, GridSearch, NestedReport, Param, Pick, Random, RandomSearch, Search,
    SearchModel, SearchReport, ThreeWay,
};
