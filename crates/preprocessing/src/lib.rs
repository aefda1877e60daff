//! Scalers, imputers, encoders, text vectorizers, and feature expansion and selection for wellfit.
//!
//! Every step learns its statistics from the rows that it is fitted on, and applies those same
//! numbers to all later rows. Never fit a step again on the test rows: their own mean and spread
//! differ, so equal measurements would reach the model as different numbers, one row's prediction
//! would depend on its neighbours, and a real shift in the data would vanish. A pipeline makes
//! this automatic, also inside cross-validation.
//!
//! ```
//! use wellfit_core::{Estimator, FitUnsupervised, Transformer};
//! use wellfit_data::Table;
//! use wellfit_preprocessing::{StandardScaler, TableEncoder};
//!
//! let table = Table::new()
//!     .with("size", vec![1.0, 3.0, f64::NAN, 2.0])?
//!     .with("colour", vec!["red", "blue", "red", "blue"])?;
//! let steps = TableEncoder::new().then(StandardScaler::new()).fit_unsupervised(&table)?;
//! let names = steps.transform(&table)?.schema().names();
//! assert_eq!(names, ["size", "size (missing)", "colour=blue", "colour=red"]);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod compose;
mod encode;
mod imputer;
mod numeric;
mod order;
mod polynomial;
mod scaler_model;
mod scalers;
mod select;
mod sparse;
mod text;

pub use compose::{OnColumns, OnColumnsModel, Passthrough, PassthroughModel, Union};
pub use encode::{
    EncoderModel, Missing, OneHotEncoder, OrdinalEncoder, TableEncoder, TargetEncoder,
    TargetSignal, Treatment, Unseen, encoding,
};
pub use imputer::{Fill, Imputer, ImputerModel};
pub use polynomial::{PolynomialFeatures, PolynomialModel};
pub use scaler_model::ScalerModel;
pub use scalers::{MinMaxScaler, RobustScaler, StandardScaler};
pub use select::{
    Anova, ChiSquared, ColumnScore, Correlation, Keep, RecursiveElimination, SelectBest,
    SelectByWeights, SelectorModel, VarianceThreshold,
};
pub use text::{
    CountVectorizer, Counting, Documents, HashingVectorizer, Terms, TfidfVectorizer,
    VectorizerModel,
};
