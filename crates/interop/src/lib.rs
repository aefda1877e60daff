//! Other libraries' model files.
//!
//! | Feature | Gives |
//! |---|---|
//! | `import` | [`Booster`]: XGBoost and LightGBM models, run by wellfit's own trees |
//! | `onnx` | [`ToOnnx`]: fitted models and pipelines as ONNX files |

#[cfg(feature = "import")]
mod import;
#[cfg(feature = "onnx")]
pub mod onnx;

#[cfg(feature = "import")]
pub use import::Booster;
#[cfg(feature = "onnx")]
pub use onnx::{OnnxExport, ToOnnx};
