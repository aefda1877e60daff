//! The two float types, and the enums that carry either through a non-generic function.

use std::borrow::Cow;

use nalgebra_sparse::CsrMatrix;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{AnySparse, Frame, Scratch, View};

mod sealed {
    pub trait Sealed {}
}

/// `f32` or `f64`.
pub trait Float:
    sealed::Sealed + nalgebra::RealField + Copy + Default + Serialize + DeserializeOwned
{
    /// The gap between 1 and the next larger value.
    const PRECISION: f64;

    /// The nearest value to `value`.
    fn of(value: f64) -> Self;

    /// The same value as an `f64`.
    fn as_f64(self) -> f64;

    /// The same values as `f64`, borrowed if they are that already.
    fn widen(values: &[Self]) -> Cow<'_, [f64]>;

    /// Hides the float type, so that a hot loop is compiled once, in its own crate.
    fn erase(view: View<'_, Self>) -> AnyView<'_>;

    /// As [`erase`](Self::erase), for a sparse matrix.
    fn erase_sparse(matrix: &CsrMatrix<Self>) -> AnySparse<'_>;

    /// Restores the float type of a frame made from an [`AnyView`].
    ///
    /// # Panics
    /// If the frame holds the other type.
    fn restore(frame: AnyFrame) -> Frame<Self>;

    #[doc(hidden)]
    fn pool(scratch: &mut Scratch) -> &mut Vec<Vec<Self>>;
}

/// A dense view of either float type.
#[derive(Clone, Copy, Debug)]
pub enum AnyView<'a> {
    /// Single precision.
    F32(View<'a, f32>),
    /// Double precision.
    F64(View<'a, f64>),
}

/// A frame of either float type.
#[derive(Clone, Debug)]
pub enum AnyFrame {
    /// Single precision.
    F32(Frame<f32>),
    /// Double precision.
    F64(Frame<f64>),
}

/// Evaluates an expression on the [`View`] inside an [`AnyView`].
#[macro_export]
macro_rules! with_view {
    ($any:expr, $view:ident => $body:expr) => {
        match $any {
            $crate::AnyView::F32($view) => $body,
            $crate::AnyView::F64($view) => $body,
        }
    };
}

impl AnyView<'_> {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        with_view!(self, view => view.n_rows())
    }

    /// The number of columns.
    pub fn n_cols(&self) -> usize {
        with_view!(self, view => view.n_cols())
    }

    /// One value, as an `f64`.
    pub fn get(&self, row: usize, col: usize) -> f64 {
        with_view!(self, view => view.get(row, col).as_f64())
    }

    /// A range of the rows.
    pub fn rows(&self, rows: std::ops::Range<usize>) -> Self {
        with_view!(self, view => view.rows(rows).erase())
    }

    /// [`Float::PRECISION`] of the values.
    pub fn precision(&self) -> f64 {
        match self {
            Self::F32(_) => f32::PRECISION,
            Self::F64(_) => f64::PRECISION,
        }
    }
}

macro_rules! impl_float {
    ($float:ident, $variant:ident, $values:ident => $widened:expr) => {
        impl sealed::Sealed for $float {}

        impl Float for $float {
            const PRECISION: f64 = $float::EPSILON as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn as_f64(self) -> f64 {
                self as f64
            }

            fn widen($values: &[Self]) -> Cow<'_, [f64]> {
                $widened
            }

            fn erase(view: View<'_, Self>) -> AnyView<'_> {
                AnyView::$variant(view)
            }

            fn erase_sparse(matrix: &CsrMatrix<Self>) -> AnySparse<'_> {
                AnySparse::$variant(matrix)
            }

            fn restore(frame: AnyFrame) -> Frame<Self> {
                match frame {
                    AnyFrame::$variant(frame) => frame,
                    _ => unreachable!("a kernel returns the float type that it was given"),
                }
            }

            fn pool(scratch: &mut Scratch) -> &mut Vec<Vec<Self>> {
                &mut scratch.$float
            }
        }

        impl From<Frame<$float>> for AnyFrame {
            fn from(frame: Frame<$float>) -> Self {
                Self::$variant(frame)
            }
        }
    };
}

impl_float!(f32, F32, values => values.iter().map(|&value| f64::from(value)).collect());
impl_float!(f64, F64, values => Cow::Borrowed(values));
