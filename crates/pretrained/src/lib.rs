//! Pretrained networks for wellfit: ResNet for images, and BERT for texts.
//!
//! An [`ImageEncoder`] or a [`TextEncoder`] loads from a folder of safetensors weights and their
//! configuration, or with the feature `hub` by name from the Hugging Face hub. Each is a feature
//! step for a pipeline, and a [`Module`](wellfit_nn::Module) to fine-tune.
//!
//! ```no_run
//! use wellfit_core::{Estimator, Fit, Predict};
//! use wellfit_linear_models::LogisticRegression;
//! use wellfit_pretrained::TextEncoder;
//!
//! let pipeline = TextEncoder::load("all-MiniLM-L6-v2")?.then(LogisticRegression::new());
//! let model = pipeline.fit(&["The cat purrs", "Shares fell"], &["pets", "money"])?;
//! assert_eq!(model.predict(&["A dog barks"])?, ["pets"]);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod batches;
mod config;
mod files;
#[cfg(feature = "hub")]
mod hub;
mod image;
mod step;
mod tensors;
mod text;

pub use image::ImageEncoder;
pub use text::TextEncoder;
