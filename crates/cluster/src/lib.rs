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

pub use agglomerative::{Agglomerative, Dendrogram, Linkage, Merge};
pub use dbscan::{Dbscan, DbscanModel};
pub use kmeans::{KMeans, KMeansModel, MiniBatchKMeans};
pub use mixture::{CovarianceKind, GaussianMixture, MixtureModel};

/// Checks that there is a row of positive weight for each of `k` clusters.
fn require_rows(sample: wellfit_core::Sample<'_>, k: usize) -> wellfit_core::Result<()> {
    let rows = sample.context.collective.count(sample.counted_rows().len())?;
    let range = format_args!("from 1 to the number of rows, {rows}");
    wellfit_core::check::setting((1..=rows).contains(&k), "k", k, range)
}
