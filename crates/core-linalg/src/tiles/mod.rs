//! Tiles of products and distances between two sets of rows.
//!
//! One set is packed once, as [`Panels`]. The other stays row-major, and any list of its rows can
//! be used without a copy. A value has the same bits whatever else is in its tile.
//!
//! ```
//! use wellfit_core_linalg::tiles::{Measure, Panels, Tiled};
//!
//! let points = [0.0_f32, 0.0, 3.0, 4.0];
//! let panels = Panels::new(&points, 2, &[0, 1]);
//! let mut tile = vec![0.0; panels.stride()];
//! f32::tile(Measure::Squared, None, &points, &[1], &panels, &mut tile);
//! assert_eq!(tile[..2], [25.0, 0.0]);
//! ```

mod kernel;
mod panels;
mod rows;

use fearless_simd::{Level, dispatch};
use wellfit_core::{AnyView, with_view};

use crate::{Real, vectorized};
pub use panels::{PANEL, Panels};

/// The numbers `0..128`, for listing the first rows of a matrix without allocating.
pub const FIRST_ROWS: [u32; 128] = {
    let (mut rows, mut at) = ([0; 128], 0);
    while at < rows.len() {
        rows[at] = at as u32;
        at += 1;
    }
    rows
};

/// What a tile holds for a pair of rows `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// `a · b`.
    Product,
    /// `‖a − b‖²`, from the differences.
    Squared,
    /// `‖a‖² − 2 a · b + ‖b‖²`, and at least 0. It takes half the operations of `Squared`, but
    /// its error grows with the norms, so centre the rows first.
    Expanded,
    /// `‖a − b‖₁`.
    Absolute,
}

/// `f32` or `f64`, with the tile kernels compiled for it. Each call runs on one thread.
pub trait Tiled: Real {
    /// Measures the listed `rows` of the row-major matrix `left` against every row of `right`.
    ///
    /// `out` gets [`Panels::stride`] values for each listed row; those past [`Panels::len`] are
    /// padding. With a `decay` above 0, which is for distances, each `v` becomes `exp(−decay · v)`.
    ///
    /// # Panics
    /// If a row is out of range, or `out` is too short.
    fn tile(
        measure: Measure,
        decay: Option<f64>,
        left: &[Self],
        rows: &[u32],
        right: &Panels<Self>,
        out: &mut [Self],
    );

    /// Writes `(x − shift) · scale` to `out`, row after row. Returns whether all of `x` is finite.
    ///
    /// # Panics
    /// If `shift` or `out` has the wrong length.
    fn read_rows(x: AnyView<'_>, shift: &[f64], scale: f64, out: &mut [Self]) -> bool;
}

macro_rules! impl_tiled {
    ($float:ty) => {
        impl Tiled for $float {
            fn tile(
                measure: Measure,
                decay: Option<f64>,
                left: &[Self],
                rows: &[u32],
                right: &Panels<Self>,
                out: &mut [Self],
            ) {
                let job = kernel::Job { measure, decay, left, rows, right };
                dispatch!(Level::new(), simd => job.run(simd, out));
            }

            fn read_rows(x: AnyView<'_>, shift: &[f64], scale: f64, out: &mut [Self]) -> bool {
                with_view!(x, x => vectorized(#[inline(always)] || rows::read(x, shift, scale, out)))
            }
        }
    };
}

impl_tiled!(f32);
impl_tiled!(f64);
