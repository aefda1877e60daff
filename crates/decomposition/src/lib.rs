//! Covariance, PCA, kernel PCA, Fisher's discriminant and t-SNE for wellfit.
//!
//! A direction's sign is arbitrary, so one rule fixes it everywhere: its entry of largest size, or
//! the first of those that tie, is positive.
//!
//! ```
//! use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
//! use wellfit_decomposition::Pca;
//!
//! let model = Pca::new().components(1).fit_unsupervised(&dmatrix![-3.0, 4.0; 0.0, 0.0; 3.0, -4.0])?;
//! assert!((model.components() - dmatrix![-0.6, 0.8]).norm() < 1e-12);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod covariance;
mod discriminant;
mod incremental;
mod kernel_pca;
mod leading;
mod moments;
mod pca;
mod pca_model;
mod projection;
mod truncated_svd;
mod tsne;

pub use covariance::{Covariance, CovarianceModel, Shrinkage};
pub use discriminant::{DiscriminantModel, FisherProjection, LinearDiscriminant};
pub use incremental::{IncrementalPca, IncrementalPcaModel};
pub use kernel_pca::{KernelPca, KernelPcaModel};
pub use pca::{Keep, Pca};
pub use pca_model::PcaModel;
pub use truncated_svd::{SvdModel, TruncatedSvd};
pub use tsne::{Embedding, Tsne};
