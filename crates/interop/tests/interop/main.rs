//! Imported boosters against their own libraries, and ONNX files against onnxruntime.

mod import;
mod onnx;
mod traced;
