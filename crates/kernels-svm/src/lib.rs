//! Kernels and support vector machines for wellfit.
//!
//! [`Svc`], [`Svr`] and [`OneClassSvm`] share one solver, and [`KernelRidge`] fits squared error.
//! All take any [`Kernel`], or a [`KernelFunction`] of your own. For more rows than an exact
//! kernel can handle, put [`Nystroem`] or [`FourierFeatures`] before a linear model. Kernels add up
//! the columns as they are, so standardise columns in different units first.
//!
//! ```
//! use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
//! use wellfit_kernels_svm::Svc;
//!
//! let x = dmatrix![0.0, 0.0; 1.0, 1.0; 0.0, 1.0; 1.0, 0.0];
//! let y = ["same", "same", "different", "different"];
//! assert_eq!(Svc::rbf().c(10.0).fit(&x, &y)?.predict(&x)?, y);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod expansion;
mod fourier;
mod kernel;
pub mod linear;
mod machine;
mod map;
mod nystroem;
mod one_class;
mod ridge;
mod search;
mod solver;
mod svc;
mod svr;
mod symmetric;
mod training;

pub use fourier::{FourierFeatures, FourierFeaturesModel};
pub use kernel::{Amount, AsKernel, Kernel, KernelFunction, kernel_matrix, kernel_product};
pub use map::{KernelMap, KernelOperator};
pub use nystroem::{Nystroem, NystroemModel};
pub use one_class::{OneClassSvm, OneClassSvmModel};
pub use ridge::{KernelRidge, KernelRidgeModel};
pub use solver::Convergence;
pub use svc::{Calibration, Svc, SvcModel};
pub use svr::{Svr, SvrModel};
