//! Kernels and support vector machines for wellfit.

pub mod linear;
