//! Linear regressors and classifiers for wellfit, and naive Bayes. All take dense or sparse input.
//!
//! The intercept is implicit, optional and never penalised. Columns may be far from 0, in any
//! units, constant or repeated. Penalties act on the coefficients as they are, so standardise
//! columns in different units first.
//!
//! ```
//! use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
//! use wellfit_linear_models::LinearRegression;
//!
//! let model = LinearRegression::new().fit(&dmatrix![1.0; 2.0; 3.0], &[3.0, 5.0, 7.0])?;
//! assert!((model.predict(&dmatrix![10.0])?[0] - 21.0).abs() < 1e-12);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod bayesian;
mod dual;
mod family;
mod inference;
mod iterative_model;
mod lasso;
mod least_squares;
mod logistic;
mod margin;
mod model;
mod naive_bayes;
mod online;
mod poisson;
mod problem;
mod proximal;
mod ridge;
mod ridge_cv;
mod robust;
mod scorer;
mod smooth;
mod streams;

pub use bayesian::{BayesianModel, BayesianRegression};
pub use inference::{Estimate, Inference};
pub use iterative_model::IterativeModel;
pub use lasso::{
    Alphas, ElasticNet, ElasticNetCv, ElasticNetCvModel, Lasso, LassoCv, RegularizationPath,
};
pub use least_squares::LinearRegression;
pub use logistic::{LogisticModel, LogisticRegression};
pub use margin::MarginProblem;
pub use model::LinearModel;
pub use naive_bayes::{
    GaussianNaiveBayes, GaussianNaiveBayesModel, MultinomialNaiveBayes, MultinomialNaiveBayesModel,
};
pub use online::{
    Perceptron, SgdClassifier, SgdClassifierModel, SgdLoss, SgdRegressionLoss, SgdRegressor,
    SgdRegressorModel,
};
pub use poisson::{PoissonModel, PoissonRegression};
pub use ridge::Ridge;
pub use ridge_cv::{RidgeCv, RidgeCvModel, RidgeFolds};
pub use robust::{HuberModel, HuberRegression, QuantileRegression};
