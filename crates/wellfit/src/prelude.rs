//! The names that most programs need.

#[cfg(feature = "cluster")]
pub use wellfit_cluster::{Agglomerative, Dbscan, GaussianMixture, KMeans, MiniBatchKMeans};
pub use wellfit_core::nalgebra::{self, DMatrix, DVector, dmatrix, dvector};
pub use wellfit_core::{
    ChainModel, ClassWeight, Dataset, DecisionFunction, Error, Estimator, Fit, FitStream,
    FitTransform, FitUnsupervised, Frame, PartialFit, Predict, PredictProba, PredictRow, Result,
    Scratch, TransformRow, Transformer, View,
};
#[cfg(feature = "datasets")]
pub use wellfit_data::datasets;
#[cfg(feature = "data")]
pub use wellfit_data::{Column, ColumnType, Record, Table, Value};
#[cfg(feature = "csv")]
pub use wellfit_data::{CsvReader, CsvWriter, TableFile};
#[cfg(feature = "decomposition")]
pub use wellfit_decomposition::{
    FisherProjection, KernelPca, LinearDiscriminant, Pca, TruncatedSvd, Tsne,
};
#[cfg(feature = "import")]
pub use wellfit_interop::Booster;
#[cfg(feature = "onnx")]
pub use wellfit_interop::ToOnnx;
#[cfg(feature = "kernels-svm")]
pub use wellfit_kernels_svm::{
    Amount, FourierFeatures, Kernel, KernelRidge, Nystroem, OneClassSvm, Svc, Svr,
    linear::LinearSvc,
};
#[cfg(feature = "linear-models")]
pub use wellfit_linear_models::{
    BayesianRegression, ElasticNet, ElasticNetCv, GaussianNaiveBayes, HuberRegression, Lasso,
    LassoCv, LinearModel, LinearRegression, LogisticModel, LogisticRegression,
    MultinomialNaiveBayes, Perceptron, PoissonRegression, QuantileRegression, Ridge, RidgeCv,
    SgdClassifier, SgdRegressor,
};
#[cfg(feature = "metrics")]
pub use wellfit_metrics::{self as metrics, Average, Metric};
#[cfg(feature = "model-selection")]
pub use wellfit_model_selection::{
    BiasVariance, Calibrated, CrossValidation, Cv, GridSearch, HoldOut, LearningCurve,
    PermutationImportance, Pick, RandomSearch, ValidationCurve, cross_validate, train_test_split,
    train_validation_test_split,
};
#[cfg(feature = "neighbors")]
pub use wellfit_neighbors::{Distance, KnnClassifier, KnnRegressor, NeighborSearch, Weighting};
#[cfg(feature = "nn")]
pub use wellfit_nn::{Autoencoder, MlpClassifier, MlpRegressor, Rbm};
#[cfg(feature = "persist")]
pub use wellfit_persist::Persist;
#[cfg(feature = "preprocessing")]
pub use wellfit_preprocessing::{
    CountVectorizer, EncoderModel, HashingVectorizer, Imputer, MinMaxScaler, OnColumns,
    OneHotEncoder, OrdinalEncoder, Passthrough, PolynomialFeatures, RecursiveElimination,
    RobustScaler, ScalerModel, SelectBest, SelectByWeights, StandardScaler, TableEncoder,
    TargetEncoder, TfidfVectorizer, VarianceThreshold,
};
#[cfg(feature = "pretrained")]
pub use wellfit_pretrained::{ImageEncoder, TextEncoder};
#[cfg(feature = "study")]
pub use wellfit_study::{Diagnose, ModelKind, Study, StudyModel, Verdict, diagnose};
#[cfg(feature = "trees")]
pub use wellfit_trees::{
    AdaBoostClassifier, AdaBoostRegressor, Bagging, DecisionTreeClassifier, DecisionTreeRegressor,
    GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier,
    RandomForestRegressor,
};

#[cfg(all(feature = "linear-models", feature = "preprocessing"))]
pub use crate::polynomial_regression;
