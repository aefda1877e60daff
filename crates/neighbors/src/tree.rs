//! A k-d tree whose nodes have eight children, so that one vector holds the distances to them all.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8, mask64x8};
use wellfit_core_linalg::parallel::Chunks;

use crate::best::Best;
use crate::distance::{IN_ORDER, raised};
use crate::points::Points;

const FAN: usize = 8;
const LEAF: usize = 32;
/// Enough levels for 2³² rows.
const DEPTH: usize = 10;

/// One column of the boxes of a node's children. A missing child's box is infinitely far away.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Sides {
    low: [f64; FAN],
    high: [f64; FAN],
}

/// One column of a leaf. Missing rows are at infinity.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Column([f64; LEAF]);

/// The nodes of one height.
#[derive(Debug)]
struct Tier {
    sides: Vec<Sides>,
    /// The earliest row under each child, which spares a search the later of many equal rows.
    earliest: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct Tree {
    order: Vec<u32>,
    leaves: Vec<Column>,
    /// From the parents of the leaves up to the root.
    tiers: Vec<Tier>,
}

impl Tier {
    /// The parents of children with these earliest rows, whose columns span `range(child, col)`.
    fn new(earliest: Vec<u32>, cols: usize, range: impl Fn(usize, usize) -> (f64, f64)) -> Self {
        let empty = Sides { low: [f64::INFINITY; FAN], high: [f64::NEG_INFINITY; FAN] };
        let mut sides = vec![empty; earliest.len().div_ceil(FAN) * cols];
        for child in 0..earliest.len() {
            for (col, sides) in sides[child / FAN * cols..][..cols].iter_mut().enumerate() {
                (sides.low[child % FAN], sides.high[child % FAN]) = range(child, col);
            }
        }
        Self { sides, earliest }
    }
}

fn span(low: &[f64], high: &[f64]) -> (f64, f64) {
    (
        low.iter().fold(f64::INFINITY, |least, &v| if v < least { v } else { least }),
        high.iter().fold(f64::NEG_INFINITY, |most, &v| if v > most { v } else { most }),
    )
}

fn least_of_each(rows: &[u32], run: usize) -> Vec<u32> {
    rows.chunks(run).map(|rows| rows.iter().fold(u32::MAX, |a, &b| a.min(b))).collect()
}

impl Tree {
    pub(crate) fn new(points: &Points) -> Self {
        let (order, cols) = (points.spatial_order(LEAF), points.cols);
        let count = order.len().div_ceil(LEAF);
        let mut leaves = vec![Column([f64::INFINITY; LEAF]); count * cols];
        Chunks::new(count, 4 * LEAF * cols).fill_rows(&mut leaves, |range, leaves| {
            let mut values = vec![0.0; cols];
            for (leaf, rows) in
                leaves.chunks_mut(cols).zip(order[range.start * LEAF..].chunks(LEAF))
            {
                for (lane, &row) in rows.iter().enumerate() {
                    points.read(row as usize, &mut values);
                    leaf.iter_mut().zip(&values).for_each(|(column, &v)| column.0[lane] = v);
                }
            }
            true
        });
        let mut tiers = vec![Tier::new(least_of_each(&order, LEAF), cols, |leaf, col| {
            let values = &leaves[leaf * cols + col].0[..LEAF.min(order.len() - leaf * LEAF)];
            span(values, values)
        })];
        while let Some(below) = tiers.last().filter(|tier| tier.earliest.len() > FAN) {
            tiers.push(Tier::new(least_of_each(&below.earliest, FAN), cols, |node, col| {
                let sides = &below.sides[node * cols + col];
                span(&sides.low, &sides.high)
            }));
        }
        Self { order, leaves, tiers }
    }

    pub(crate) fn search(&self, points: &Points, power: f64, query: &[f64], best: &mut Best<'_>) {
        dispatch!(Level::new(), simd => match power {
            2.0 => self.walk::<_, 2>(simd, points, power, query, best),
            1.0 => self.walk::<_, 1>(simd, points, power, query, best),
            _ => self.walk::<_, 0>(simd, points, power, query, best),
        });
    }

    /// Visits the children of each node nearest first. `POWER` is 0 for any but 1 and 2.
    #[inline(always)]
    fn walk<S: Simd, const POWER: u8>(
        &self,
        simd: S,
        points: &Points,
        power: f64,
        query: &[f64],
        best: &mut Best<'_>,
    ) {
        let (cols, top) = (query.len(), self.tiers.len() - 1);
        // Rounding is monotonic, so a box's sum is never above that of a row in it. Where the
        // lanes' sums are not those that decide, they only filter, with room for the difference.
        let decisive = POWER != 0 && cols <= IN_ORDER;
        let room = if decisive { 1.0 } else { 1.0 - 1e-9 };
        let (zero, far) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, f64::INFINITY));
        let (mut waiting, mut height, mut node) = ([far; DEPTH], top, 0);
        loop {
            let mut sums = zero;
            for (sides, &value) in self.tiers[height].sides[node * cols..][..cols].iter().zip(query)
            {
                let below = f64x8::from_slice(simd, &sides.low) - value;
                let above = f64x8::splat(simd, value) - f64x8::from_slice(simd, &sides.high);
                sums += term::<S, POWER>(simd, below.max(above).max(zero), power);
            }
            waiting[height] = sums * room;
            loop {
                let sums = waiting[height];
                let nearest = sums.reduce_min();
                if nearest > best.limit() {
                    if height == top {
                        return;
                    }
                    (height, node) = (height + 1, node / FAN);
                    continue;
                }
                let lane = sums.simd_eq(nearest).to_bitmask().trailing_zeros() as usize;
                waiting[height] = mask64x8::from_bitmask(simd, 1 << lane).select(far, sums);
                let child = node * FAN + lane;
                if nearest == best.limit()
                    && !best.admits(nearest, self.tiers[height].earliest[child])
                {
                    continue;
                }
                if height > 0 {
                    (height, node) = (height - 1, child);
                    break;
                }
                let mut parts = [zero; LEAF / 8];
                for (column, &value) in self.leaves[child * cols..][..cols].iter().zip(query) {
                    for (part, values) in parts.iter_mut().zip(column.0.as_chunks::<8>().0) {
                        *part +=
                            term::<S, POWER>(simd, f64x8::from_slice(simd, values) - value, power);
                    }
                }
                let (mut sums, mut hits) = ([0.0; LEAF], 0);
                for (at, part) in parts.into_iter().enumerate() {
                    part.store_slice(&mut sums[8 * at..][..8]);
                    hits |= (part * room).simd_le(best.limit()).to_bitmask() << (8 * at);
                }
                while hits != 0 {
                    let lane = hits.trailing_zeros() as usize;
                    hits &= hits - 1;
                    let row = self.order[child * LEAF + lane];
                    best.offer(
                        if decisive { sums[lane] } else { points.sum(query, row, power) },
                        row,
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn term<S: Simd, const POWER: u8>(simd: S, gap: f64x8<S>, power: f64) -> f64x8<S> {
    match POWER {
        2 => gap * gap,
        1 => gap.abs(),
        _ if power.fract() != 0.0 => f64x8::from_fn(simd, |lane| raised(gap[lane], power)),
        _ => {
            let mut product = gap;
            for _ in 1..power as u32 {
                product *= gap;
            }
            product.abs()
        }
    }
}
