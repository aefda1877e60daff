//! Fast, dependable machine learning for Rust programs.
//!
//! ```
//! use wellfit::prelude::*;
//!
//! let (features, species) = datasets::penguins().split_target("species")?;
//! let [train, test] = train_test_split(&features, &species)?;
//!
//! // A pipeline is an estimator, and so is a search, so nothing leaks across folds.
//! let pipeline = TableEncoder::new().then(StandardScaler::new()).then(LogisticRegression::new());
//! let search = GridSearch::new(pipeline).axis("c", [0.1, 1.0, 10.0], |p, c| p.next.c = c);
//! let model = search.folds(10).fit(&train.x, &train.y)?;
//!
//! assert!(metrics::accuracy(&test.y, &model.predict(&test.x)?, None)? > 0.95);
//! # Ok::<(), Error>(())
//! ```
//!
//! The traits and data types are at the root. Each module is a crate behind the Cargo feature of
//! its name; `interop` has two, `import` and `onnx`. The default features turn most on. Only
//! `pretrained`, `hub`, `arrow`, `parquet`, `ndarray` and `mpi` must be asked for.

#[cfg(feature = "cluster")]
pub use wellfit_cluster as cluster;
pub use wellfit_core::*;
#[cfg(feature = "linalg")]
pub use wellfit_core_linalg as linalg;
#[cfg(feature = "data")]
pub use wellfit_data as data;
#[cfg(feature = "decomposition")]
pub use wellfit_decomposition as decomposition;
#[cfg(feature = "distributed")]
pub use wellfit_distributed as distributed;
#[cfg(any(feature = "import", feature = "onnx"))]
pub use wellfit_interop as interop;
#[cfg(feature = "kernels-svm")]
pub use wellfit_kernels_svm as kernels_svm;
#[cfg(feature = "linear-models")]
pub use wellfit_linear_models as linear_models;
#[cfg(feature = "metrics")]
pub use wellfit_metrics as metrics;
#[cfg(feature = "model-selection")]
pub use wellfit_model_selection as model_selection;
#[cfg(feature = "neighbors")]
pub use wellfit_neighbors as neighbors;
#[cfg(feature = "nn")]
pub use wellfit_nn as nn;
#[cfg(feature = "optim")]
pub use wellfit_optim as optim;
#[cfg(feature = "persist")]
pub use wellfit_persist as persist;
#[cfg(feature = "plot")]
pub use wellfit_plot as plot;
#[cfg(feature = "preprocessing")]
pub use wellfit_preprocessing as preprocessing;
#[cfg(feature = "pretrained")]
pub use wellfit_pretrained as pretrained;
#[cfg(feature = "reinforcement")]
pub use wellfit_reinforcement as reinforcement;
#[cfg(feature = "study")]
pub use wellfit_study as study;
#[cfg(feature = "trees")]
pub use wellfit_trees as trees;

#[cfg(all(feature = "linear-models", feature = "preprocessing"))]
mod polynomial;
pub mod prelude;

#[cfg(all(feature = "linear-models", feature = "preprocessing"))]
pub use polynomial::{PolynomialRegression, polynomial_regression};

/// Runs the code of the README and the docs as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../../docs/choosing.md")]
    struct Choosing;
    #[doc = include_str!("../../../docs/own-estimator.md")]
    struct OwnEstimator;
    #[doc = include_str!("../../../docs/data.md")]
    struct Data;
    #[doc = include_str!("../../../docs/models.md")]
    struct Models;
    #[doc = include_str!("../../../docs/model-selection.md")]
    struct ModelSelection;
    #[doc = include_str!("../../../docs/saved-models.md")]
    struct SavedModels;
    #[doc = include_str!("../../../docs/scaling.md")]
    struct Scaling;
    #[doc = include_str!("../../../docs/interop.md")]
    struct Interop;
    #[doc = include_str!("../../../docs/trees.md")]
    struct Trees;
    #[doc = include_str!("../../../docs/optimizers.md")]
    struct Optimizers;
    #[doc = include_str!("../../../docs/text-and-sparse.md")]
    struct TextAndSparse;
    #[doc = include_str!("../../../docs/svm-and-neighbors.md")]
    struct SvmAndNeighbors;
    #[doc = include_str!("../../../docs/unsupervised.md")]
    struct Unsupervised;
    #[doc = include_str!("../../../docs/diagnosis.md")]
    struct Diagnosis;
    #[doc = include_str!("../../../docs/bias-and-variance.md")]
    struct BiasAndVariance;
    #[doc = include_str!("../../../docs/networks.md")]
    struct Networks;
    #[doc = include_str!("../../../docs/deep-networks.md")]
    struct DeepNetworks;
    #[cfg(feature = "pretrained")]
    #[doc = include_str!("../../../docs/pretrained.md")]
    struct Pretrained;
    #[doc = include_str!("../../../docs/compression.md")]
    struct Compression;
    #[doc = include_str!("../../../docs/rbm.md")]
    struct Rbm;
    #[doc = include_str!("../../../docs/reinforcement.md")]
    struct Reinforcement;
}
