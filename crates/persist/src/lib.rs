//! The saved-model file of wellfit.
//!
//! Any fitted model or pipeline saves to one file and reloads to the same bits. A file that is
//! damaged, or that holds another type, is an error.
//!
//! ```
//! use wellfit_core::{Result, Saved};
//! use wellfit_persist::Persist;
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Threshold(f64);
//!
//! impl Saved for Threshold {
//!     fn tag() -> String {
//!         "threshold".into()
//!     }
//!
//!     fn validate(&self) -> Result<()> {
//!         wellfit_core::check::invariant(!self.0.is_nan(), "its threshold is NaN")
//!     }
//! }
//!
//! let bytes = Threshold(f64::INFINITY).to_bytes()?;
//! assert_eq!(Threshold::from_bytes(&bytes)?, Threshold(f64::INFINITY));
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod files;
mod format;

pub use files::{read_file, write_atomically};
pub use format::{FORMAT_VERSION, Persist};
