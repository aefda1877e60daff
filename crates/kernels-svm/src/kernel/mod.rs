//! The kernels, and their evaluation.

mod matrix;
mod points;
mod space;
mod sparse;
mod tiles;

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, check};

pub use matrix::{kernel_matrix, kernel_product};
pub(crate) use points::{Left, Points, Source};
pub(crate) use space::{Needs, Space};
pub(crate) use tiles::{Block, Evaluator, HEIGHT, Number};

pub(crate) fn overflow() -> Error {
    Error::data("the kernel's values overflow or are not numbers; rescale the columns")
}

/// A setting whose natural size depends on the data. A plain number converts to `Absolute`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Amount {
    /// This multiple of a scale that is measured on the training data.
    Relative(f64),
    /// This number.
    Absolute(f64),
}

impl From<f64> for Amount {
    fn from(value: f64) -> Self {
        Self::Absolute(value)
    }
}

impl Amount {
    /// The measured scale itself.
    pub const AUTO: Self = Self::Relative(1.0);

    /// The number that it stands for, given the measured scale.
    pub(crate) fn at(self, scale: f64) -> f64 {
        match self {
            Self::Relative(factor) => factor * scale,
            Self::Absolute(value) => value,
        }
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        match self {
            Self::Relative(value) => Self::Relative(value * factor),
            Self::Absolute(value) => Self::Absolute(value * factor),
        }
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Relative(factor) => write!(f, "{factor} times the data's scale"),
            Self::Absolute(value) => write!(f, "{value}"),
        }
    }
}

/// The similarity of two rows `a` and `b`.
///
/// A relative `gamma` is measured against one over: the sum of the columns' variances for `Rbf`,
/// of their standard deviations for `Laplacian`, and of their mean squares for the others. The
/// default is `Rbf` with [`Amount::AUTO`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kernel {
    /// `a · b`.
    Linear,
    /// `(gamma · a · b + coef0)^degree`.
    Polynomial {
        /// From 1 to 64.
        degree: u32,
        /// Above 0.
        gamma: Amount,
        /// Any finite number.
        coef0: f64,
    },
    /// `exp(−gamma · ‖a − b‖²)`.
    Rbf {
        /// Above 0.
        gamma: Amount,
    },
    /// `tanh(gamma · a · b + coef0)`. It is not positive definite, so a fit may stop at a local optimum.
    Sigmoid {
        /// Above 0.
        gamma: Amount,
        /// Any finite number.
        coef0: f64,
    },
    /// `exp(−gamma · ‖a − b‖₁)`.
    Laplacian {
        /// Above 0.
        gamma: Amount,
    },
    /// The features are the kernel's values: one column for each training row.
    Precomputed,
}

impl Default for Kernel {
    fn default() -> Self {
        Self::rbf(Amount::AUTO)
    }
}

impl Kernel {
    /// `exp(−gamma · ‖a − b‖²)`.
    pub fn rbf(gamma: impl Into<Amount>) -> Self {
        Self::Rbf { gamma: gamma.into() }
    }

    /// `exp(−‖a − b‖² / (2 sigma²))`, for `sigma` above 0.
    pub fn rbf_sigma(sigma: f64) -> Self {
        // The sign stays, so that fitting refuses a negative bandwidth.
        Self::rbf(0.5 / (sigma * sigma.abs()))
    }

    /// `exp(−gamma · ‖a − b‖₁)`.
    pub fn laplacian(gamma: impl Into<Amount>) -> Self {
        Self::Laplacian { gamma: gamma.into() }
    }

    /// `(gamma · a · b + 1)^degree`, with `gamma` scaled to the data.
    pub fn polynomial(degree: u32) -> Self {
        Self::Polynomial { degree, gamma: Amount::AUTO, coef0: 1.0 }
    }

    /// `tanh(gamma · a · b + coef0)`.
    pub fn sigmoid(gamma: impl Into<Amount>, coef0: f64) -> Self {
        Self::Sigmoid { gamma: gamma.into(), coef0 }
    }

    /// Its `gamma`, if it has one. That of a fitted model's kernel is absolute.
    pub fn gamma(mut self) -> Option<Amount> {
        self.gamma_mut().copied()
    }

    fn gamma_mut(&mut self) -> Option<&mut Amount> {
        match self {
            Self::Linear | Self::Precomputed => None,
            Self::Polynomial { gamma, .. }
            | Self::Rbf { gamma }
            | Self::Sigmoid { gamma, .. }
            | Self::Laplacian { gamma } => Some(gamma),
        }
    }

    /// Whether it depends only on `a − b`.
    pub(crate) fn is_radial(self) -> bool {
        matches!(self, Self::Rbf { .. } | Self::Laplacian { .. })
    }

    pub(crate) fn check(self) -> Result<()> {
        self.gamma().map_or(Ok(()), |gamma| check::positive("gamma", gamma.at(1.0)))?;
        if let Self::Polynomial { degree, .. } = self {
            check::setting((1..=64).contains(&degree), "degree", degree, "from 1 to 64")?;
        }
        match self {
            Self::Polynomial { coef0, .. } | Self::Sigmoid { coef0, .. } => {
                check::setting(coef0.is_finite(), "coef0", coef0, "finite")
            }
            _ => Ok(()),
        }
    }
}

/// A kernel of your own. It must be symmetric, and should be positive semidefinite.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_kernels_svm::{KernelFunction, Svc};
///
/// #[derive(Clone, PartialEq)]
/// struct Overlap;
///
/// impl KernelFunction for Overlap {
///     fn value(&self, a: &[f64], b: &[f64]) -> f64 {
///         a.iter().zip(b).map(|(a, b)| a.min(*b)).sum()
///     }
/// }
///
/// let model = Svc::new().kernel(Overlap).fit(&dmatrix![4.0, 0.0; 0.0, 4.0], &['a', 'b'])?;
/// assert_eq!(model.predict(&dmatrix![1.0, 3.0])?, ['b']);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub trait KernelFunction: Sync {
    /// The similarity of two rows.
    fn value(&self, a: &[f64], b: &[f64]) -> f64;
}

/// A kernel with its type hidden.
#[derive(Clone, Copy)]
pub enum KernelRef<'a> {
    BuiltIn(Kernel),
    Own(&'a dyn KernelFunction),
}

/// What estimators take as a kernel: a [`Kernel`], or a [`KernelFunction`] that is `Clone + PartialEq`.
pub trait AsKernel: Clone + PartialEq + Sync {
    #[doc(hidden)]
    fn as_kernel(&self) -> KernelRef<'_>;

    #[doc(hidden)]
    fn with_gamma(&self, _: Amount) -> Self {
        self.clone()
    }
}

impl AsKernel for Kernel {
    fn as_kernel(&self) -> KernelRef<'_> {
        KernelRef::BuiltIn(*self)
    }

    fn with_gamma(&self, gamma: Amount) -> Self {
        let mut kernel = *self;
        kernel.gamma_mut().into_iter().for_each(|own| *own = gamma);
        kernel
    }
}

impl<K: KernelFunction + Clone + PartialEq> AsKernel for K {
    fn as_kernel(&self) -> KernelRef<'_> {
        KernelRef::Own(self)
    }
}
