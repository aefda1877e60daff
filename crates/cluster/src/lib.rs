//! k-means, Gaussian mixtures, DBSCAN and agglomerative clustering for wellfit.
//!
//! All but the mixture measure Euclidean distance in the columns as they are, so standardise
//! columns in different units first.
//!
//! ```
//! use wellfit_cluster::KMeans;
//! use wellfit_core::{FitUnsupervised, Predict, nalgebra::dmatrix};
//!
//! let x = dmatrix![0.0; 1.0; 10.0; 11.0];
//! let labels = KMeans::new(2).fit_unsupervised(&x)?.predict(&x)?;
//! assert!(labels[0] == labels[1] && labels[1] != labels[2]);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod agglomerative;
mod dbscan;
mod forest;
mod kmeans;
mod linkage;
mod mixture;
mod sample;

pub use agglomerative::{Agglomerative, Dendrogram, Linkage, Merge};
pub use dbscan::{Dbscan, DbscanModel};
pub use kmeans::{KMeans, KMeansModel, MiniBatchKMeans};
pub use mixture::{CovarianceKind, GaussianMixture, MixtureModel};
