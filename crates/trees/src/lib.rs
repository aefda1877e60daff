//! Decision trees, forests and boosting for wellfit.
//!
//! | Estimators | Choose them for |
//! |---|---|
//! | [`GradientBoostingClassifier`], [`GradientBoostingRegressor`] | The best accuracy on most tables |
//! | [`RandomForestClassifier`], [`RandomForestRegressor`] | Good accuracy without tuning |
//! | [`DecisionTreeClassifier`], [`DecisionTreeRegressor`] | Rules that a person can read |
//! | [`AdaBoostClassifier`], [`AdaBoostRegressor`] | Boosting any learner that takes weights |
//! | [`Bagging`] | Lowering the variance of any estimator |
//!
//! Trees take missing values and categorical columns as they are. Their models dereference to an
//! [`Ensemble`], which has importances, SHAP values and exports.
//!
//! ```
//! use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
//! use wellfit_trees::RandomForestClassifier;
//!
//! let x = dmatrix![1.0; 2.0; 3.0; f64::NAN; f64::NAN; f64::NAN];
//! let model = RandomForestClassifier::new().fit(&x, &["a", "a", "a", "b", "b", "b"])?;
//! assert_eq!(model.predict(&dmatrix![2.5; f64::NAN])?, ["a", "b"]);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod adaboost;
mod bagging;
mod boosting;
mod bootstrap;
mod cart;
mod ensemble;
mod exact;
mod export;
mod forest;
mod frontier;
mod histogram;
mod input;
mod model;
mod predict;
mod shap;
mod shards;
mod tree;
mod unchecked;

pub use adaboost::{
    AdaBoost, AdaBoostClassifier, AdaBoostClassifierModel, AdaBoostLoss, AdaBoostRegressor,
    AdaBoostRegressorModel, Committee,
};
pub use bagging::{Bagging, BaggingClassifierModel, BaggingRegressorModel, Bags};
pub use boosting::{
    Boosted, CrossEntropy, GradientBoosting, GradientBoostingClassifier,
    GradientBoostingClassifierModel, GradientBoostingRegressor, GradientBoostingRegressorModel,
    Growth, Monotone, Order,
};
pub use cart::{
    ClassCriterion, DecisionTree, DecisionTreeClassifier, DecisionTreeClassifierModel,
    DecisionTreeRegressor, DecisionTreeRegressorModel, MaxFeatures, NumberCriterion, Single,
};
pub use ensemble::Ensemble;
pub use exact::PruningPath;
pub use forest::{
    Bagged, RandomForest, RandomForestClassifier, RandomForestClassifierModel,
    RandomForestRegressor, RandomForestRegressorModel,
};
pub use input::ForClasses;
pub use model::{Origin, TreeClassifier, TreeRegressor};
pub use shap::Shap;
pub use tree::{Condition, NodeView, Tree};
