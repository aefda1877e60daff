//! Winograd's forward pass, with filters transformed a panel at a time as they are needed.
//!
//! Transformed filters take four times the room. Made within the cache and used at once, they never
//! cross the memory bus, so the method pays even for one small image with many channels.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use wellfit_core_linalg::prefetch;

use super::forward::Job;
use super::winograd::{
    Filter, Input, Lane, Line, Output, POINTS, Square, TILES, Vector, WIDTH, slot_for, transform,
    unrolled,
};
use crate::gemm::small_product;
use crate::parallel::{MIN_WORK, split};

/// The input channels of a layer, which is the part of a panel that is transformed at once.
const DEPTH: usize = 64;

/// Tiles times outputs, of the sums that one thread keeps going at once.
const SUMS: usize = 1024;

pub(super) fn convolve<F: Lane>(job: &Job<'_, F>, y: &mut [F]) {
    // A product needs two vectors of outputs to keep the multipliers busy.
    let lanes = dispatch!(Level::new(), simd => lanes_of::<_, F>(simd));
    if lanes >= WIDTH && job.plan.outputs.is_multiple_of(2 * WIDTH) {
        in_panels_of::<F, { 2 * WIDTH }>(job, y);
    } else {
        in_panels_of::<F, WIDTH>(job, y);
    }
}

fn lanes_of<S: Simd, F: Lane>(_: S) -> usize {
    Vector::<F, S>::LEN
}

fn in_panels_of<F: Lane, const W: usize>(job: &Job<'_, F>, y: &mut [F]) {
    let [down, across] = job.plan.output.map(|side| side.div_ceil(4));
    let rows = 0..y.len() / job.plan.output_len() * down;
    let whole = Band::<F, W> { job, rows, down, across };
    split(whole.rows.clone(), TILES / across, y, &|row| whole.start(row), &|rows, y| {
        Band { rows, ..whole }.run(y);
    });
}

/// Some rows of tiles, which count over all images. A panel has `W` outputs.
struct Band<'a, F, const W: usize> {
    job: &'a Job<'a, F>,
    rows: Range<usize>,
    /// The tiles of an image.
    down: usize,
    across: usize,
}

impl<F: Lane, const W: usize> Band<'_, F, W> {
    /// The room for one point of a panel of filters.
    const FILTER_SLOT: usize = slot_for(DEPTH * W);

    /// Where a row of tiles starts in the output.
    fn start(&self, row: usize) -> usize {
        let plan = self.job.plan;
        (row / self.down * plan.output[0] + row % self.down * 4) * plan.output[1] * plan.outputs
    }

    fn tiles(&self) -> usize {
        self.rows.len() * self.across
    }

    /// The room for one point of all tiles: of a layer of inputs, and of a panel's sums.
    fn slots(&self) -> [usize; 2] {
        [DEPTH.min(self.job.plan.inputs), W].map(|channels| slot_for(self.tiles() * channels))
    }

    fn run(&self, y: &mut [F]) {
        let (plan, pool, tiles) = (self.job.plan, self.job.pool, self.tiles());
        let (layers, panels) = (plan.inputs.div_ceil(DEPTH), plan.outputs / W);
        let [layer, panel] = self.slots().map(|slot| POINTS * slot);
        let (mut inputs, mut sums) = (pool.tensor([layers, layer]), pool.tensor([panels, panel]));
        // A transform takes about as long as 8 simple operations for each value.
        split(0..layers, MIN_WORK / (8 * layer), &mut inputs, &|at| at * layer, &|layers, room| {
            layers.zip(room.chunks_exact_mut(layer)).for_each(|(at, room)| self.gather(at, room));
        });
        let shared = panels.div_ceil(rayon::current_num_threads());
        let most = (SUMS / (tiles * W)).min(shared).max(MIN_WORK / (panel * plan.inputs / 8));
        split(0..panels, most, &mut sums, &|at| at * panel, &|panels, sums| {
            self.multiply(panels, &inputs, sums);
        });
        let most = MIN_WORK / (8 * POINTS * self.across * plan.outputs);
        split(self.rows.clone(), most, y, &|row| self.start(row), &|rows, y| {
            for row in rows.clone() {
                let [first, end] =
                    [row, row + 1].map(|row| self.start(row) - self.start(rows.start));
                self.scatter(row, &sums, &mut y[first..end]);
                (self.job.finish)(self.start(row), &mut y[first..end]);
            }
        });
    }

    /// The input channels of a layer.
    fn channels(&self, layer: usize) -> Range<usize> {
        layer * DEPTH..self.job.plan.inputs.min((layer + 1) * DEPTH)
    }

    /// Transforms one layer of the tiles' inputs.
    fn gather(&self, layer: usize, room: &mut [F]) {
        let (plan, channels, [slot, _]) = (self.job.plan, self.channels(layer), self.slots());
        let x = &self.job.x[channels.start..];
        dispatch!(Level::new(), simd => for (at, row) in self.rows.clone().enumerate() {
            for col in 0..self.across {
                let tile = [row / self.down, row % self.down, col];
                let from = Square::of_tile(tile, plan.input, plan.slide.padding, plan.inputs);
                let to = Square::of_slots((at * self.across + col) * channels.len(), slot);
                transform::<_, F, Input, 6, 6, false>(simd, (x, from), (room, to), channels.len());
            }
        });
    }

    /// Where the weights from an input channel to the outputs of a panel begin, for one tap.
    #[inline(always)]
    fn place(&self, tap: usize, channel: usize, panel: usize) -> usize {
        (tap * self.job.plan.inputs + channel) * self.job.plan.outputs + panel * W
    }

    /// Sets the sums of some panels.
    fn multiply(&self, panels: Range<usize>, inputs: &[F], sums: &mut [F]) {
        let [layer_len, panel_len] = self.slots().map(|slot| POINTS * slot);
        let room = &mut *self.job.pool.tensor([9 + 6, Self::FILTER_SLOT]);
        let (taps, points) = room.split_at_mut(9 * Self::FILTER_SLOT);
        for (layer, inputs) in inputs.chunks_exact(layer_len).enumerate() {
            for (panel, sums) in panels.clone().zip(sums.chunks_exact_mut(panel_len)) {
                let next = match panel + 1 {
                    next if next < panels.end => [layer, next],
                    _ if self.channels(layer).end < self.job.plan.inputs => {
                        [layer + 1, panels.start]
                    }
                    next => [0, next],
                };
                dispatch!(Level::new(), simd => self.add_layer(simd, [[layer, panel], next], inputs, [taps, points, sums]));
            }
        }
    }

    /// Adds one layer's share to one panel's sums, and asks for the weights of the `next` pair.
    ///
    /// The filters' 36 points are made six at a time, which the first cache can hold.
    #[inline(always)]
    fn add_layer<S: Simd>(
        &self,
        simd: S,
        [[layer, panel], next]: [[usize; 2]; 2],
        inputs: &[F],
        [taps, points, sums]: [&mut [F]; 3],
    ) {
        let (weights, channels, slot) = (self.job.weights, self.channels(layer), Self::FILTER_SLOT);
        let (taps, points) = (&mut taps[..9 * slot], &mut points[..6 * slot]);
        let ([input_slot, sum_slot], depth, tiles) =
            (self.slots(), channels.len().min(DEPTH), self.tiles());
        for tap in 0..9 {
            for (to, channel) in taps[tap * slot..].chunks_exact_mut(W).zip(channels.clone()) {
                to.copy_from_slice(&weights[self.place(tap, channel, panel)..][..W]);
            }
        }
        let lanes = Vector::<F, S>::LEN;
        unrolled::<6>(
            #[inline(always)]
            |row| {
                for at in (0..depth * W / lanes).map(|vector| vector * lanes) {
                    let mut line = [Vector::<F, S>::splat(simd, F::of(0.0)); 3];
                    for (col, value) in line.iter_mut().enumerate() {
                        let mut column = [*value; 3];
                        for (down, tap) in column.iter_mut().enumerate() {
                            *tap = Vector::<F, S>::from_slice(
                                simd,
                                &taps[(3 * down + col) * slot + at..][..lanes],
                            );
                        }
                        *value = <Filter as Line<3, 6>>::map::<S, F>(column)[row];
                    }
                    for (col, point) in <Filter as Line<3, 6>>::map::<S, F>(line).iter().enumerate()
                    {
                        point.store_slice(&mut points[col * slot + at..][..lanes]);
                    }
                }
                for (col, point) in (6 * row..6 * row + 6).enumerate() {
                    // They lie too far apart for the processor to foresee.
                    let first = next[0] * DEPTH + point % 4 * DEPTH / 4;
                    for channel in first..first + DEPTH / 4 {
                        let ahead =
                            weights.as_ptr().wrapping_add(self.place(point / 4, channel, next[1]));
                        (0..size_of::<[F; W]>() / 64)
                            .for_each(|line| prefetch(ahead.wrapping_byte_add(64 * line)));
                    }
                    let factors = [
                        &inputs[point * input_slot..][..tiles * depth],
                        &points[col * slot..][..depth * W],
                    ];
                    small_product::<S, F, W>(
                        simd,
                        factors,
                        layer > 0,
                        &mut sums[point * sum_slot..][..tiles * W],
                    );
                }
            },
        );
    }

    /// Transforms the sums of one row of tiles into its pixels `y`.
    fn scatter(&self, row: usize, sums: &[F], y: &mut [F]) {
        let (plan, [_, slot]) = (self.job.plan, self.slots());
        let size = [y.len() / (plan.output[1] * plan.outputs), plan.output[1]];
        dispatch!(Level::new(), simd => for (panel, sums) in sums.chunks_exact(POINTS * slot).enumerate() {
            for col in 0..self.across {
                let from = Square::of_slots(((row - self.rows.start) * self.across + col) * W, slot);
                let to = Square::of_tile([0, 0, col], size, [0, 0], plan.outputs);
                transform::<_, F, Output, 6, 4, false>(simd, (sums, from), (&mut y[panel * W..], to), W);
            }
        });
    }
}

/// Only AVX-512 picks the wide panels, so other processors test them here.
#[test]
fn both_widths_of_panel_give_the_same_bits() {
    let slide = super::slide::Slide { padding: [1; 2], ..super::slide::Slide::new(2, [3; 2]) };
    let (plan, pool) =
        (&super::plan::Plan::new(slide, [[7, 10]; 2], [80, 96], 1, 2), &crate::Pool::new());
    let waves = |len: usize| Vec::from_iter((0..len).map(|at| ((at * at % 1009) as f32).sin()));
    let (weights, x) = (&waves(plan.taps_len()), &waves(2 * plan.input_len()));
    let job = Job { plan, pool, weights, x, finish: &|_, _| () };
    let [mut narrow, mut wide] = [0.0, 1.0].map(|old| vec![old; 2 * plan.output_len()]);
    in_panels_of::<f32, WIDTH>(&job, &mut narrow);
    in_panels_of::<f32, { 2 * WIDTH }>(&job, &mut wide);
    assert_eq!(narrow, wide);
}
