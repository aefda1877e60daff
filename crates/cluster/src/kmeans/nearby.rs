//! Each centre's nearest centres. With few columns, a row's next centre is nearly always among them.

use fearless_simd::prelude::*;
use wellfit_core_linalg::parallel;

use super::kernels::{Scalar, Vector, squared, two_least, with_simd};

/// The centres that a row meets at once.
const RING: usize = 16;

const MAX_RINGS: usize = 4;

/// With more columns, all centres are about equally far apart.
const MAX_COLUMNS: usize = 16;

/// The rows for each centre from which sorting the centres is repaid.
const ROWS_FOR_A_CENTRE: usize = 64;

struct Ring<T> {
    members: [u32; RING],
    /// Infinite where there is no member.
    columns: Vec<[T; RING]>,
    /// At most the distance to any centre beyond this ring.
    reach: f64,
}

/// The centres around one, itself included, from the nearest on.
pub(super) struct Nearby<T>(Vec<Ring<T>>);

impl<T: Scalar> Nearby<T> {
    /// One for each centre, or none if they would not save time on `n` rows.
    pub(super) fn all(centres: &[T], p: usize, n: usize) -> Vec<Self> {
        let k = centres.len() / p;
        let useful = k > RING && p <= MAX_COLUMNS && n / ROWS_FOR_A_CENTRE >= k;
        parallel::map(if useful { k } else { 0 }, 32 * k, |own| Self::new(centres, p, own))
    }

    fn new(centres: &[T], p: usize, own: usize) -> Self {
        let mut others: Vec<(f64, u32)> = Vec::with_capacity(centres.len() / p);
        with_simd!(simd => for (centre, at) in centres.chunks_exact(p).zip(0..) {
            others.push((squared(simd, centre, &centres[own * p..][..p]), at));
        });
        // Squares are never negative, so their bits are in their order.
        let (key, listed) = (|other: &(f64, u32)| (other.0.to_bits(), other.1), MAX_RINGS * RING);
        if others.len() > listed {
            others.select_nth_unstable_by_key(listed, key);
            others.truncate(listed + 1);
        }
        others.sort_unstable_by_key(key);
        let ring = |(at, run): (usize, &[(f64, u32)])| {
            let value = |col: usize, lane: usize| {
                run.get(lane).map_or(T::of(f64::INFINITY), |o| centres[o.1 as usize * p + col])
            };
            Ring {
                members: std::array::from_fn(|lane| run.get(lane).map_or(0, |other| other.1)),
                columns: (0..p).map(|col| std::array::from_fn(|lane| value(col, lane))).collect(),
                reach: others.get((at + 1) * RING).map_or(f64::INFINITY, |next| next.0.sqrt()),
            }
        };
        Self(others.chunks(RING).take(MAX_RINGS).enumerate().map(ring).collect())
    }

    /// For a row at `distance` from this centre: its nearest centre, its distance from that, and at
    /// most its distance from any other. `None` if the rings do not reach far enough, or on a near tie.
    #[inline(always)]
    pub(super) fn settle<S: Simd>(
        &self,
        simd: S,
        row: &[T],
        distance: f64,
    ) -> Option<(u32, f64, f64)> {
        let (up, down) = (1.0 + 32.0 * T::PRECISION, 1.0 - 32.0 * T::PRECISION);
        if self.0.last()?.reach < 2.0 * distance {
            return None;
        }
        let (mut label, mut best, mut second) = (0, f64::INFINITY, f64::INFINITY);
        for ring in &self.0 {
            let (least, at, next) = two_least(simd, &ring.squares(simd, row), RING);
            label = if least < best { ring.members[at % RING] } else { label };
            (best, second) = (best.min(least), second.min(next).min(best.max(least)));
            let (nearest, beyond) = (best.sqrt(), ring.reach * down - distance * up);
            if beyond > nearest * up {
                let lower = second.sqrt().min(beyond);
                return (lower > nearest * up).then_some((label, nearest, lower));
            }
        }
        None
    }
}

impl<T: Scalar> Ring<T> {
    #[inline(always)]
    fn squares<S: Simd>(&self, simd: S, row: &[T]) -> [T; RING] {
        let (lanes, mut squares) = (Vector::<T, S>::LEN, [T::of(0.0); RING]);
        let mut sums = [Vector::<T, S>::splat(simd, T::of(0.0)); RING];
        for (column, &value) in self.columns.iter().zip(row) {
            for (sum, part) in sums.iter_mut().zip(column.chunks_exact(lanes)) {
                let gap = Vector::<T, S>::from_slice(simd, part) - value;
                *sum = gap.mul_add(gap, *sum);
            }
        }
        for (sum, part) in sums.iter().zip(squares.chunks_exact_mut(lanes)) {
            sum.store_slice(part);
        }
        squares
    }
}
