//! 3×3 filters at stride 1 by Winograd's F(4×4, 3×3), with a quarter of the multiplications.
//!
//! With the matrices of Lavin and Gray (2016), a 6×6 tile `d` and a filter `g` give the 4×4 outputs
//! `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`. Over channels and tiles, each of the 36 points of `⊙` is one matrix
//! product. The backward pass is the transpose of each step, so both gradients share one transform
//! of the outputs' gradient.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, SimdFloatElement, dispatch};
use wellfit_core_linalg::parallel::blocks;

use super::plan::{Plan, matrix};
use crate::{Product, Scalar};

pub(super) type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// A float type with vectors.
pub(super) trait Lane: Scalar + SimdFloatElement {}

impl<T: Scalar + SimdFloatElement> Lane for T {}

/// The points of a transformed tile.
pub(super) const POINTS: usize = 36;

/// Channels come in multiples of this: a whole number of vectors on every instruction set.
pub(super) const WIDTH: usize = 16;

/// The most tiles transformed at once, so that they stay in the second cache.
pub(super) const TILES: usize = 64;

/// An offset past any slice, which marks padding. Adding a few does not overflow.
const OUTSIDE: usize = usize::MAX / 4;

/// A linear map from `I` vectors to `O`.
pub(super) trait Line<const I: usize, const O: usize> {
    fn map<S: Simd, F: Lane>(values: [Vector<F, S>; I]) -> [Vector<F, S>; O];
}

/// `Bᵀ`, and back again by `B`.
pub(super) struct Input;
struct InputBack;
/// `Aᵀ` and `A`.
pub(super) struct Output;
/// `G` and `Gᵀ`.
pub(super) struct Filter;

impl Line<6, 6> for Input {
    #[inline(always)]
    fn map<S: Simd, F: Lane>(d: [Vector<F, S>; 6]) -> [Vector<F, S>; 6] {
        let (even, odd) = (d[2].mul_add(F::of(-4.0), d[4]), d[1].mul_add(F::of(-4.0), d[3]));
        let (near, far) = (d[4] - d[2], d[3] - d[1]);
        [
            d[0].mul_add(F::of(4.0), even - d[2]),
            even + odd,
            even - odd,
            far.mul_add(F::of(2.0), near),
            far.mul_add(F::of(-2.0), near),
            far.mul_add(F::of(-4.0), d[5] - d[3]),
        ]
    }
}

impl Line<6, 6> for InputBack {
    #[inline(always)]
    fn map<S: Simd, F: Lane>(v: [Vector<F, S>; 6]) -> [Vector<F, S>; 6] {
        let (sum, gap, outer_gap) = (v[1] + v[2] + v[0], v[1] - v[2], v[3] - v[4]);
        let (outer, odd) = (v[3] + v[4], gap - v[5]);
        [
            v[0] * F::of(4.0),
            odd.mul_add(F::of(-4.0), outer_gap * F::of(-2.0)),
            sum.mul_sub(F::of(-4.0), outer + v[0]),
            v[5].mul_add(F::of(-4.0), outer_gap.mul_add(F::of(2.0), odd)),
            sum + outer,
            v[5],
        ]
    }
}

impl Line<6, 4> for Output {
    #[inline(always)]
    fn map<S: Simd, F: Lane>(m: [Vector<F, S>; 6]) -> [Vector<F, S>; 4] {
        let (sum, gap, outer, outer_gap) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
        [
            m[0] + sum + outer,
            outer_gap.mul_add(F::of(2.0), gap),
            outer.mul_add(F::of(4.0), sum),
            outer_gap.mul_add(F::of(8.0), gap + m[5]),
        ]
    }
}

impl Line<4, 6> for Output {
    #[inline(always)]
    fn map<S: Simd, F: Lane>(y: [Vector<F, S>; 4]) -> [Vector<F, S>; 6] {
        let (even, odd) = (y[0] + y[2], y[1] + y[3]);
        let (far, far_odd) = (y[2].mul_add(F::of(4.0), y[0]), y[3].mul_add(F::of(4.0), y[1]));
        let (plus, minus) = (far_odd.mul_add(F::of(2.0), far), far_odd.mul_add(F::of(-2.0), far));
        [y[0], even + odd, even - odd, plus, minus, y[3]]
    }
}

impl Line<3, 6> for Filter {
    #[inline(always)]
    fn map<S: Simd, F: Lane>(g: [Vector<F, S>; 3]) -> [Vector<F, S>; 6] {
        let (ends, sixth) = (g[0] + g[2], F::of(-1.0 / 6.0));
        let far = g[0].mul_add(F::of(1.0 / 24.0), g[2] * F::of(1.0 / 6.0));
        [
            g[0] * F::of(0.25),
            (ends + g[1]) * sixth,
            (ends - g[1]) * sixth,
            g[1].mul_add(F::of(1.0 / 12.0), far),
            g[1].mul_add(F::of(-1.0 / 12.0), far),
            g[2],
        ]
    }
}

impl Line<6, 3> for Filter {
    #[inline(always)]
    fn map<S: Simd, F: Lane>(u: [Vector<F, S>; 6]) -> [Vector<F, S>; 3] {
        let (inner, outer) = ((u[1] + u[2]) * F::of(-1.0 / 6.0), u[3] + u[4]);
        [
            u[0].mul_add(F::of(0.25), outer.mul_add(F::of(1.0 / 24.0), inner)),
            (u[3] - u[4]).mul_add(F::of(1.0 / 12.0), (u[2] - u[1]) * F::of(1.0 / 6.0)),
            outer.mul_add(F::of(1.0 / 6.0), inner + u[5]),
        ]
    }
}

/// Where a square of vectors lies in a slice: at `rows[i] + cols[j]`.
#[derive(Clone, Copy)]
pub(super) struct Square<const N: usize> {
    rows: [usize; N],
    cols: [usize; N],
}

impl<const N: usize> Square<N> {
    /// Points that are `slot` apart, from `first` on.
    #[inline(always)]
    pub(super) fn of_slots(first: usize, slot: usize) -> Self {
        let rows = std::array::from_fn(|i| first + i * N * slot);
        Self { rows, cols: std::array::from_fn(|j| j * slot) }
    }

    /// The pixels of a tile, in images of this `size`, whose corner is `padding` before the edge.
    #[inline(always)]
    pub(super) fn of_tile(
        tile: [usize; 3],
        size: [usize; 2],
        padding: [usize; 2],
        channels: usize,
    ) -> Self {
        let place = |axis: usize, at: usize| (4 * tile[axis + 1] + at).wrapping_sub(padding[axis]);
        let row =
            |y| if y < size[0] { (tile[0] * size[0] + y) * size[1] * channels } else { OUTSIDE };
        let col = |x| if x < size[1] { x * channels } else { OUTSIDE };
        Self {
            rows: std::array::from_fn(|i| row(place(0, i))),
            cols: std::array::from_fn(|j| col(place(1, j))),
        }
    }
}

/// Visits `0..N`, for `N` up to 6. The compiler would keep a loop, and its vectors in memory.
#[inline(always)]
pub(super) fn unrolled<const N: usize>(mut visit: impl FnMut(usize)) {
    macro_rules! each {
        ($($at:literal)*) => { $(if $at < N { visit($at) })* };
    }
    each!(0 1 2 3 4 5);
}

/// Maps the columns and then the rows of a square of runs of `len` values. Padding reads as 0 and
/// is not written. With `ADD`, the result adds to what is there.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) fn transform<
    S: Simd,
    F: Lane,
    L: Line<I, O>,
    const I: usize,
    const O: usize,
    const ADD: bool,
>(
    simd: S,
    (from, source): (&[F], Square<I>),
    (to, target): (&mut [F], Square<O>),
    len: usize,
) {
    let (lanes, zero) = (Vector::<F, S>::LEN, Vector::<F, S>::splat(simd, F::of(0.0)));
    assert!(from.len() >= lanes && to.len() >= lanes);
    let (last_read, last_written) = (from.len() - lanes, to.len() - lanes);
    for channel in (0..len).step_by(lanes) {
        let mut half = [[zero; I]; O];
        unrolled::<I>(
            #[inline(always)]
            |j| {
                let mut column = [zero; I];
                for (value, row) in column.iter_mut().zip(source.rows) {
                    let at = row + source.cols[j] + channel;
                    if at <= last_read {
                        *value = Vector::<F, S>::from_slice(simd, &from[at..][..lanes]);
                    }
                }
                for (row, value) in half.iter_mut().zip(L::map::<S, F>(column)) {
                    row[j] = value;
                }
            },
        );
        unrolled::<O>(
            #[inline(always)]
            |i| {
                let row = L::map::<S, F>(half[i]);
                for j in 0..O {
                    let at = target.rows[i] + target.cols[j] + channel;
                    if at <= last_written {
                        let to = &mut to[at..][..lanes];
                        let sum = if ADD {
                            row[j] + Vector::<F, S>::from_slice(simd, to)
                        } else {
                            row[j]
                        };
                        sum.store_slice(to);
                    }
                }
            },
        );
    }
}

/// Transforms 9 matrices, one for each tap, into 36.
pub(super) fn expand<F: Lane>(taps: &[F], points: &mut [F]) {
    let len = taps.len() / 9;
    let (from, to) = ((taps, Square::of_slots(0, len)), (points, Square::of_slots(0, len)));
    dispatch!(Level::new(), simd => transform::<_, F, Filter, 3, 6, false>(simd, from, to, len));
}

/// The transpose of [`expand`].
pub(super) fn contract<F: Lane>(points: &[F], taps: &mut [F]) {
    let len = taps.len() / 9;
    let (from, to) = ((points, Square::of_slots(0, len)), (taps, Square::of_slots(0, len)));
    dispatch!(Level::new(), simd => transform::<_, F, Filter, 6, 3, false>(simd, from, to, len));
}

/// The room for one point of this many tiles.
pub(super) fn slot(plan: &Plan, tiles: usize) -> usize {
    slot_for(tiles * plan.inputs.max(plan.outputs))
}

/// An odd number of cache lines, which keeps the 36 slots out of each other's cache sets.
pub(super) const fn slot_for(values: usize) -> usize {
    values.next_multiple_of(2 * WIDTH) + WIDTH
}

/// Some tiles of some images, and the slots that hold one point of each.
struct Run<'a> {
    plan: &'a Plan,
    tiles: Range<usize>,
    slot: usize,
}

impl<'a> Run<'a> {
    /// Runs of about equal length that cover `images`.
    fn all(plan: &'a Plan, images: usize) -> (usize, impl Iterator<Item = Self>) {
        let total = images * plan.tiles();
        let most = total.div_ceil(total.div_ceil(TILES));
        let slot = slot(plan, most);
        (slot, blocks(0..total, most).map(move |tiles| Self { plan, tiles, slot }))
    }

    /// Each tile's image, row and column.
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = (usize, [usize; 3])> {
        let [down, across] = self.plan.output.map(|side| side.div_ceil(4));
        let place = move |tile| [tile / (down * across), tile / across % down, tile % across];
        self.tiles.clone().map(place).enumerate()
    }

    /// Transforms tiles of the input, or with `N` of 4 of the output, into the slots.
    fn gather<F: Lane, L: Line<N, 6>, const N: usize>(&self, images: &[F], slots: &mut [F]) {
        let (size, padding, channels) = self.side(N);
        dispatch!(Level::new(), simd => for (index, tile) in self.places() {
            let from = (images, Square::of_tile(tile, size, padding, channels));
            let to = (&mut *slots, Square::of_slots(index * channels, self.slot));
            transform::<_, F, L, N, 6, false>(simd, from, to, channels);
        });
    }

    /// The other way. Tiles of the input overlap, so they must `ADD`.
    fn scatter<F: Lane, L: Line<6, N>, const N: usize, const ADD: bool>(
        &self,
        slots: &[F],
        images: &mut [F],
    ) {
        let (size, padding, channels) = self.side(N);
        dispatch!(Level::new(), simd => for (index, tile) in self.places() {
            let from = (slots, Square::of_slots(index * channels, self.slot));
            let to = (&mut *images, Square::of_tile(tile, size, padding, channels));
            transform::<_, F, L, 6, N, ADD>(simd, from, to, channels);
        });
    }

    fn side(&self, tile: usize) -> ([usize; 2], [usize; 2], usize) {
        let plan = self.plan;
        match tile {
            6 => (plan.input, plan.slide.padding, plan.inputs),
            _ => (plan.output, [0, 0], plan.outputs),
        }
    }
}

/// One point's products for groups of `C` inputs and `K` outputs, if whole groups fit in a vector.
/// Shuffles bring each input to its group's lanes, which skips the zeros of a bundle.
#[inline(always)]
fn within_lanes<S: Simd, F: Lane, const C: usize, const K: usize>(
    simd: S,
    plan: &Plan,
    count: usize,
    [tiles, filters]: [&[F]; 2],
    products: &mut [F],
) -> bool {
    let lanes = Vector::<F, S>::LEN;
    if K > lanes || (plan.inputs, plan.outputs) != (plan.groups * C, plan.groups * K) {
        return false;
    }
    let zero = Vector::<F, S>::splat(simd, F::of(0.0));
    for output in (0..plan.outputs).step_by(lanes) {
        // A lane has one weight among the rows that lie `C` apart; the others are the zeros.
        let mut weights = [zero; C];
        for row in 0..plan.bundle.0 {
            let row_of_weights = &filters[row * plan.outputs + output..][..lanes];
            weights[row % C] += Vector::<F, S>::from_slice(simd, row_of_weights);
        }
        for tile in 0..count {
            let inputs = &tiles[tile * plan.inputs + output / K * C..][..lanes];
            let (inputs, mut sums) = (Vector::<F, S>::from_slice(simd, inputs), zero);
            for (input, &weight) in weights.iter().enumerate() {
                let mut shuffled = zero;
                for lane in 0..lanes {
                    shuffled.as_mut_slice()[lane] = inputs.as_slice()[lane / K * C + input];
                }
                sums = shuffled.mul_add(weight, sums);
            }
            sums.store_slice(&mut products[tile * plan.outputs + output..][..lanes]);
        }
    }
    true
}

/// Tries [`within_lanes`] for the usual narrow groups.
fn narrow<F: Lane>(plan: &Plan, count: usize, factors: [&[F]; 2], products: &mut [F]) -> bool {
    macro_rules! any_of {
        ($(($c:literal, $k:literal)),*) => {
            dispatch!(Level::new(), simd => {
                $(within_lanes::<_, F, $c, $k>(simd, plan, count, factors, products))||*
            })
        };
    }
    plan.groups > 1 && any_of!((2, 2), (2, 4), (4, 4), (4, 8), (8, 8))
}

pub(super) fn forward<F: Lane>(plan: &Plan, filters: &[F], x: &[F], y: &mut [F], slots: &mut [F]) {
    let ((slot, runs), (c, k)) = (Run::all(plan, x.len() / plan.input_len()), plan.bundle);
    for run in runs {
        run.gather::<F, Input, 6>(x, &mut slots[slot..]);
        // Each product lands in the slot that the one before has finished reading.
        for point in 0..POINTS {
            let (products, tiles) = slots[point * slot..].split_at_mut(slot);
            let filters = &filters[point * c * plan.outputs..];
            if narrow(plan, run.tiles.len(), [tiles, filters], products) {
                continue;
            }
            for bundle in 0..plan.bundles {
                let tiles = matrix(&tiles[bundle * c..], run.tiles.len(), c, plan.inputs);
                let filters = &filters[bundle * k..];
                let product = Product::new(tiles, matrix(filters, c, k, plan.outputs));
                plan.write(product.stride(plan.outputs), &mut products[bundle * k..]);
            }
        }
        run.scatter::<F, Output, 4, false>(slots, y);
    }
}

pub(super) fn backward<F: Lane>(
    plan: &Plan,
    dy: &[F],
    mut to_input: Option<(&[F], &mut [F])>,
    mut to_filters: Option<(&[F], &mut [F])>,
    slots: &mut [F],
) {
    let ((slot, runs), (c, k)) = (Run::all(plan, dy.len() / plan.output_len()), plan.bundle);
    let (inputs, outputs) = slots.split_at_mut(POINTS * slot);
    for run in runs {
        let n = run.tiles.len();
        run.gather::<F, Output, 4>(dy, outputs);
        if let Some((x, _)) = &to_filters {
            run.gather::<F, Input, 6>(x, inputs);
        }
        for point in 0..POINTS {
            for bundle in 0..plan.bundles {
                let first = point * c * plan.outputs;
                let tiles = &mut inputs[point * slot + bundle * c..];
                let dy = matrix(&outputs[point * slot + bundle * k..], n, k, plan.outputs);
                if let Some((_, sums)) = &mut to_filters {
                    let product = Product::new(matrix(tiles, n, c, plan.inputs).transposed(), dy);
                    let sums = &mut sums[first + bundle * k..];
                    plan.write(product.accumulate(true).stride(plan.outputs), sums);
                }
                if let Some((filters, _)) = &to_input {
                    let filters = matrix(&filters[first + bundle * k * c..], k, c, c);
                    plan.write(Product::new(dy, filters).stride(plan.inputs), tiles);
                }
            }
        }
        if let Some((_, dx)) = &mut to_input {
            run.scatter::<F, InputBack, 6, true>(inputs, dx);
        }
    }
}
