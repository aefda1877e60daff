//! The float types, and the way to compile a loop once for each.

use wellfit_optim::Parameter;

/// `f32`, for training, or `f64`, for checking gradients.
pub trait Scalar: Parameter {}

impl Scalar for f32 {}
impl Scalar for f64 {}

/// Defines functions that are generic over [`Scalar`] to their callers, but are compiled here,
/// once for each float type and instruction set.
///
/// Generic code is compiled in the caller's crate at the caller's optimisation level, and for the
/// oldest processor. A body given to this macro is neither. In it `T` is an alias of `f32` or `f64`,
/// so literals and inherent methods work. Mark what its loops call `#[inline(always)]`.
///
/// ```
/// wellfit_nn::kernel! {
///     fn cube<T>(values: &mut [T]) {
///         values.iter_mut().for_each(|x| *x *= *x * *x);
///     }
/// }
/// let mut values = [2.0_f32];
/// cube(&mut values);
/// assert_eq!(values, [8.0]);
/// ```
#[macro_export]
macro_rules! kernel {
    ($(
        $(#[$meta:meta])*
        $vis:vis fn $name:ident<T>($($arg:ident: $type:ty),* $(,)?) $(-> $out:ty)? $body:block
    )*) => {$(
        $(#[$meta])*
        #[allow(clippy::unnecessary_cast, clippy::excessive_precision, clippy::useless_conversion)]
        $vis fn $name<T: $crate::Scalar>($($arg: $type),*) $(-> $out)? {
            let single = $crate::kernel!(@for f32, ($($arg: $type),*) ($(-> $out)?) $body);
            let double = $crate::kernel!(@for f64, ($($arg: $type),*) ($(-> $out)?) $body);
            let own: &dyn ::std::any::Any = if size_of::<T>() == 4 { &single } else { &double };
            let run: &fn($($type),*) $(-> $out)? = own.downcast_ref().expect("T is f32 or f64");
            run($($arg),*)
        }
    )*};
    (@for $float:ty, ($($arg:ident: $type:ty),*) ($($out:tt)*) $body:block) => {{
        type T = $float;
        // As arguments, unlike as captures, the slices are known not to overlap.
        #[inline(always)]
        fn body($($arg: $type),*) $($out)* $body
        #[inline(never)]
        fn run($($arg: $type),*) $($out)* {
            $crate::kernels::vectorized(#[inline(always)] move || body($($arg),*))
        }
        run as fn($($type),*) $($out)*
    }};
}
