//! The non-generic entry points of the SIMD kernels.

use fearless_simd::{Level, dispatch};
use wellfit_core::{Float, View};

use crate::{math, skinny};

/// Runs `body` compiled for the best instructions of this processor.
///
/// Mark the closure `#[inline(always)]`, and whatever it calls in its loops.
#[inline(always)]
pub fn vectorized<T>(body: impl FnOnce() -> T) -> T {
    dispatch!(Level::new(), _ => body())
}

/// `f32` or `f64`, with vector kernels.
///
/// The elementwise functions are within 4 units in the last place. Results too small to be normal
/// numbers become 0, since subnormal ones slow down whatever uses them.
pub trait Real: Float {
    /// Replaces each `x` by `eˣ`.
    fn exp_each(values: &mut [Self]);

    /// Replaces each `x` by its natural logarithm.
    fn ln_each(values: &mut [Self]);

    /// Replaces each `x` by `tanh x`.
    fn tanh_each(values: &mut [Self]);

    /// Replaces each `x` by `1 / (1 + e⁻ˣ)`.
    fn sigmoid_each(values: &mut [Self]);

    /// Replaces each `x` by `ln(1 + eˣ)`.
    fn softplus_each(values: &mut [Self]);

    /// As [`sigmoid_each`](Self::sigmoid_each), and returns the sum of `ln(1 + eˣ)`.
    fn sigmoid_with_softplus(values: &mut [Self]) -> f64;

    /// Turns scores into probabilities. `scores` holds one run for each class, as long as `excess`.
    ///
    /// `excess` gets each sample's log-sum-exp less its largest score, which stays exact however
    /// large the scores are.
    fn softmax(scores: &mut [Self], excess: &mut [Self]);

    /// The dot product of two slices of one length.
    fn dot(a: &[Self], b: &[Self]) -> Self;

    /// Adds `factor` times `from` to `to`, which is as long.
    fn add_scaled(to: &mut [Self], factor: Self, from: &[Self]);

    /// Sets run `k` of `out` to `x` times run `k` of `vectors`. It is built for few vectors, and
    /// runs on one thread.
    ///
    /// # Panics
    /// If neither the rows nor the columns of `x` are adjacent in memory, or a length is wrong.
    fn multiply(x: View<'_, Self>, vectors: &[Self], out: &mut [Self]);

    /// The view itself, if it holds this type.
    fn downcast(view: wellfit_core::AnyView<'_>) -> Option<View<'_, Self>>;
}

macro_rules! elementwise {
    ($($name:ident => $kernel:ident),*) => {$(
        fn $name(values: &mut [Self]) {
            dispatch!(Level::new(), simd => math::each::<_, Self, math::$kernel>(simd, values));
        }
    )*};
}

macro_rules! impl_real {
    ($float:ty, $variant:ident) => {
        impl Real for $float {
            elementwise!(
                exp_each => Exp, ln_each => Ln, tanh_each => Tanh, sigmoid_each => Sigmoid,
                softplus_each => Softplus
            );

            fn sigmoid_with_softplus(values: &mut [Self]) -> f64 {
                dispatch!(Level::new(), simd => math::sigmoid_with_softplus(simd, values))
            }

            fn softmax(scores: &mut [Self], excess: &mut [Self]) {
                dispatch!(Level::new(), simd => math::softmax(simd, scores, excess));
            }

            fn dot(a: &[Self], b: &[Self]) -> Self {
                dispatch!(Level::new(), simd => skinny::dot(simd, a, b))
            }

            fn add_scaled(to: &mut [Self], factor: Self, from: &[Self]) {
                vectorized(
                    #[inline(always)]
                    || to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from),
                );
            }

            fn multiply(x: View<'_, Self>, vectors: &[Self], out: &mut [Self]) {
                dispatch!(Level::new(), simd => skinny::multiply(simd, x, vectors, out));
            }

            fn downcast(view: wellfit_core::AnyView<'_>) -> Option<View<'_, Self>> {
                match view {
                    wellfit_core::AnyView::$variant(view) => Some(view),
                    _ => None,
                }
            }
        }
    };
}

impl_real!(f32, F32);
impl_real!(f64, F64);
