//! Solvers for an L1 penalty: coordinate descent on a quadratic, and Newton's method around it.

mod descent;
mod hessians;
mod newton;

pub(crate) use descent::Quadratic;
pub(crate) use hessians::Centred;
pub(crate) use newton::minimize;
