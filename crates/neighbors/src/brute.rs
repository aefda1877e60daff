//! Blocked brute force. Tiles of lower bounds rule most rows out, and the rest are measured exactly.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use wellfit_core::{AnyView, Layout, Scratch, View};
use wellfit_core_linalg::parallel::{self, Chunks, blocks};
use wellfit_core_linalg::tiles::{Measure, PANEL, Panels, Tiled};

use crate::best::{Best, Found, sort};
use crate::partition::spatial_order;
use crate::points::Points;
use crate::sketch::{BATCH, Sketcher};

const BLOCK: usize = 8 * PANEL;
/// The leading coordinates of the sketches, by which blocks are formed and skipped.
const LEADING: usize = 32;

type Corner = [f32; LEADING];

/// Sketches that lie close together, and the box around them.
#[derive(Debug)]
struct Block {
    rows: Vec<u32>,
    panels: Panels<f32>,
    low: Corner,
    high: Corner,
    mean: Corner,
    /// The largest norm, or NaN if some row has none.
    norm: f32,
}

#[derive(Debug)]
pub(crate) struct Brute {
    sketcher: Sketcher,
    blocks: Vec<Block>,
}

fn corner(z: &[f32]) -> Corner {
    std::array::from_fn(|col| z.get(col).copied().unwrap_or(0.0))
}

impl Block {
    fn new(sketches: &[f32], sketcher: &Sketcher, rows: &[u32]) -> Self {
        let (dims, width) = (sketcher.dims(), sketcher.width());
        let (mut low, mut high) = ([f32::INFINITY; LEADING], [f32::NEG_INFINITY; LEADING]);
        let (mut mean, mut norm) = ([0.0; LEADING], 0.0_f32);
        for sketch in rows.iter().map(|&row| &sketches[row as usize * width..][..width]) {
            for (col, value) in corner(&sketch[..dims]).into_iter().enumerate() {
                (low[col], high[col]) = (low[col].min(value), high[col].max(value));
                mean[col] += value / rows.len() as f32;
            }
            if sketch[dims + 1] > norm || sketch[dims + 1].is_nan() {
                norm = sketch[dims + 1];
            }
        }
        let panels = if sketcher.manhattan {
            let line = |&row: &u32| &sketches[row as usize * width..][..dims];
            let plain: Vec<f32> = rows.iter().flat_map(line).copied().collect();
            Panels::new(&plain, dims, &Vec::from_iter(0..rows.len() as u32))
        } else {
            Panels::new(sketches, width, rows)
        };
        Self { rows: rows.to_vec(), panels, low, high, mean, norm }
    }
}

/// The distance from a point to a box: Manhattan, or else squared Euclidean.
#[inline(always)]
fn to_box<S: Simd>(simd: S, point: &Corner, low: &Corner, high: &Corner, manhattan: bool) -> f32 {
    let mut sums = f32x16::splat(simd, 0.0);
    for at in (0..LEADING).step_by(16) {
        let point = f32x16::from_slice(simd, &point[at..at + 16]);
        let below = f32x16::from_slice(simd, &low[at..at + 16]) - point;
        let gap = below.max(point - f32x16::from_slice(simd, &high[at..at + 16])).max(0.0);
        sums += if manhattan { gap } else { gap * gap };
    }
    sums.reduce_sum()
}

impl Brute {
    pub(crate) fn new(points: &Points, power: f64) -> Self {
        let sketcher = Sketcher::new(points, power < 1.5);
        let (sketches, order) = Self::arrange(&sketcher, points.view(), BLOCK);
        let runs: Vec<&[u32]> = order.chunks(BLOCK).collect();
        let block = |at: usize| Block::new(&sketches, &sketcher, runs[at]);
        Self { blocks: parallel::map(runs.len(), 4 * BLOCK * sketcher.width(), block), sketcher }
    }

    /// The sketches of the rows, and an order in which each `run` of them lies close together.
    fn arrange(sketcher: &Sketcher, x: AnyView<'_>, run: usize) -> (Vec<f32>, Vec<u32>) {
        let width = sketcher.width();
        let mut sketches = vec![0.0; x.n_rows() * width];
        Chunks::new(x.n_rows(), 4 * x.n_cols()).fill_rows(&mut sketches, |rows, out| {
            let mut scratch = Scratch::new();
            for (rows, out) in blocks(rows, BATCH).zip(out.chunks_mut(BATCH * width)) {
                sketcher.sketch(x.rows(rows), out, &mut scratch);
            }
            true
        });
        let order = spatial_order(&sketches, width, sketcher.dims().min(LEADING), run);
        (sketches, order)
    }

    /// An order of the queries in which those of a batch need the same blocks.
    pub(crate) fn query_order(&self, queries: &Points) -> Vec<u32> {
        Self::arrange(&self.sketcher, queries.view(), BATCH).1
    }

    /// Searches for up to [`BATCH`] row-major queries.
    pub(crate) fn search(
        &self,
        points: &Points,
        power: f64,
        queries: &[f64],
        best: &mut [Best<'_>],
        scratch: &mut Scratch,
    ) {
        let (n, width) = (best.len(), self.sketcher.width());
        scratch.with(|singles: &mut Vec<f32>, scratch| {
            singles.resize(n * (width + LEADING + BLOCK), 0.0);
            let (sketches, rest) = singles.split_at_mut(n * width);
            let (corners, tile) = rest.split_at_mut(n * LEADING);
            let view = View::new(queries, n, points.cols, Layout::RowMajor);
            self.sketcher.sketch(view.erase(), sketches, scratch);
            let (corners, mut norms) = (corners.as_chunks_mut().0, [0.0; BATCH]);
            for (at, sketch) in sketches.chunks_mut(width).enumerate() {
                (corners[at], norms[at]) = (corner(&sketch[..width - 2]), sketch[width - 1]);
                if !self.sketcher.manhattan {
                    // A product with another sketch is now the bound, less this query's norm.
                    sketch.iter_mut().for_each(|value| *value *= -2.0);
                    sketch[width - 1] = 1.0;
                }
            }
            if self.sketcher.manhattan {
                // Only the coordinates enter a Manhattan tile.
                (1..n).for_each(|at| {
                    sketches.copy_within(at * width..(at + 1) * width - 2, at * (width - 2))
                });
            }
            let batch = Batch { brute: self, points, power, queries, sketches, corners, norms };
            scratch.with(|order, scratch| {
                scratch.with(|hits, _| {
                    dispatch!(Level::new(), simd => batch.run(simd, best, tile, order, hits));
                });
            });
        });
    }
}

struct Batch<'a> {
    brute: &'a Brute,
    points: &'a Points,
    power: f64,
    queries: &'a [f64],
    sketches: &'a [f32],
    corners: &'a [Corner],
    norms: [f32; BATCH],
}

impl Batch<'_> {
    /// The largest distance between sketches at which a row could still enter `best`.
    #[inline(always)]
    fn reach(&self, best: &Best<'_>) -> f32 {
        let sketcher = &self.brute.sketcher;
        let own = if sketcher.manhattan { 1.0 } else { 2.0 };
        // Sums that underflow are ties, whatever the rows' true distances.
        let limit = best.limit() + f64::MIN_POSITIVE;
        let length = match self.power {
            1.0 => limit,
            2.0 => limit.sqrt(),
            // Hölder's inequality bounds the sketches' norm by the p-norm.
            p => {
                let stretch = (self.points.cols as f64).powf((1.0 / own - 1.0 / p).max(0.0));
                limit.powf(p.recip()) * stretch
            }
        };
        let length = length * sketcher.scale * (1.0 + 1e-6);
        (if sketcher.manhattan { length } else { length * length }) as f32 + 1e-30
    }

    /// Comparisons here rule a row out only when they are true, so NaN rules out nothing.
    #[inline(always)]
    fn run<S: Simd>(
        &self,
        simd: S,
        best: &mut [Best<'_>],
        tile: &mut [f32],
        order: &mut Vec<f64>,
        hits: &mut Vec<f64>,
    ) {
        let Brute { sketcher, blocks } = self.brute;
        let (manhattan, slack) = (sketcher.manhattan, sketcher.slack);
        // Near blocks go first, so that the limits are tight by the time of the far ones.
        for (at, Block { mean, .. }) in blocks.iter().enumerate() {
            let mut nearest = f32::INFINITY;
            for corner in self.corners.iter().step_by(4) {
                nearest = nearest.min(to_box(simd, corner, mean, mean, manhattan));
            }
            order.extend([f64::from(nearest), at as f64]);
        }
        let mut reach = [0.0; BATCH];
        best.iter().zip(&mut reach).for_each(|(best, reach)| *reach = self.reach(best));
        for &[_, at] in sort(order) {
            let block = &blocks[at as usize];
            let (mut listed, mut count) = ([0; BATCH], 0);
            for (query, corner) in self.corners.iter().enumerate() {
                let bound = to_box(simd, corner, &block.low, &block.high, manhattan);
                let error = 4.0 * slack * (self.norms[query] + block.norm);
                listed[count] = query as u32;
                count += 1 - usize::from(bound > reach[query] + error);
            }
            let (listed, stride) = (&listed[..count], block.panels.stride());
            let measure = if manhattan { Measure::Absolute } else { Measure::Product };
            f32::tile(measure, None, self.sketches, listed, &block.panels, tile);
            for (&query, bounds) in listed.iter().zip(tile.chunks(stride)) {
                let (query, norm) = (query as usize, self.norms[query as usize]);
                let offset = if manhattan { 2.0 * slack * (norm + block.norm) } else { -norm };
                hits.clear();
                let limit = f32x16::splat(simd, reach[query] + offset);
                for (step, values) in bounds.as_chunks::<PANEL>().0.iter().enumerate() {
                    let mut out = 0;
                    for at in (0..PANEL).step_by(16) {
                        let values = f32x16::from_slice(simd, &values[at..at + 16]);
                        out |= values.simd_gt(limit).to_bitmask() << at;
                    }
                    let mut open = !out & ((1 << PANEL) - 1);
                    while open != 0 {
                        let lane = step * PANEL + open.trailing_zeros() as usize;
                        open &= open - 1;
                        if let Some(&row) = block.rows.get(lane) {
                            let bound = f64::from(bounds[lane]) - f64::from(offset);
                            hits.extend([if bound > 0.0 { bound } else { 0.0 }, f64::from(row)]);
                        }
                    }
                }
                if !hits.is_empty() {
                    self.measure(
                        query,
                        hits.as_chunks_mut().0,
                        &mut best[query],
                        &mut reach[query],
                    );
                }
            }
        }
    }

    /// Offers the rows whose bounds stay within reach. The likeliest go first, and so tighten it.
    #[inline(always)]
    fn measure(&self, query: usize, hits: &mut [Found], best: &mut Best<'_>, reach: &mut f32) {
        let values = &self.queries[query * self.points.cols..][..self.points.cols];
        if hits.len() / 2 > best.k {
            hits.select_nth_unstable_by_key(best.k, |hit| hit[0].to_bits());
        }
        for &[bound, row] in &*hits {
            if bound <= f64::from(*reach) {
                let before = best.limit();
                best.offer(self.points.sum(values, row as u32, self.power), row as u32);
                if best.limit() < before {
                    *reach = self.reach(best);
                }
            }
        }
    }
}
