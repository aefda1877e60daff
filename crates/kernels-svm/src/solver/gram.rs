//! The kernel matrix of one problem, which is never held whole.
//!
//! Cheap values are computed again whenever they are needed, which is quicker than fetching them
//! from memory. Costly ones are kept in a cache of rows over the active variables.

use wellfit_core_linalg::parallel::{self, Chunks};
use wellfit_core_linalg::tiles::PANEL;
use wellfit_core_linalg::vectorized;

use crate::kernel::{Block, HEIGHT, Number};
use crate::training::Sample;

const INACTIVE: u32 = u32::MAX;

/// The size of a working set whose matrix is gathered from the cache. Computing one is quicker.
const CACHED_SET: usize = 8 * PANEL;

pub(crate) struct Gram<'a, T> {
    pub(crate) sample: &'a Sample<'a, T>,
    /// The sample's row for each variable.
    pub(crate) rows: &'a [u32],
    active: Vec<u32>,
    /// Where each variable is among the active ones.
    places: Vec<u32>,
    /// The active rows, packed.
    blocks: Vec<Block<T>>,
    cache: Option<Cache<T>>,
}

struct Cache<T> {
    /// Each variable's row of the matrix, or an empty one.
    lines: Vec<Vec<T>>,
    /// The round in which each variable was last used.
    used: Vec<usize>,
    round: usize,
    held: Vec<u32>,
    /// The most values to hold.
    capacity: usize,
    overflowed: bool,
}

impl<'a, T: Number> Gram<'a, T> {
    pub(crate) fn new(sample: &'a Sample<'a, T>, rows: &'a [u32], cache_bytes: usize) -> Self {
        let (n, capacity) = (rows.len(), cache_bytes / size_of::<T>());
        let share = (capacity as f64 / (n as f64).powi(2)).min(1.0);
        let cache = (sample.evaluator.gains_by_caching(share) && capacity / n >= n.min(CACHED_SET))
            .then(|| Cache {
                lines: vec![Vec::new(); n],
                used: vec![0; n],
                round: 0,
                held: Vec::new(),
                capacity,
                overflowed: false,
            });
        Self { sample, rows, active: Vec::new(), places: Vec::new(), blocks: Vec::new(), cache }
    }

    pub(super) fn active(&self) -> &[u32] {
        &self.active
    }

    pub(super) fn is_active(&self, var: u32) -> bool {
        self.places[var as usize] != INACTIVE
    }

    /// The most variables of a working set.
    pub(super) fn set_size(&self) -> usize {
        if self.cache.is_some() { CACHED_SET } else { 2 * CACHED_SET }
    }

    /// Whether choosing `var` means computing a row for the cache.
    pub(super) fn lacks(&self, var: u32) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.lines[var as usize].is_empty())
    }

    /// Shrinking spoils the cached rows, so it waits until they no longer all fit.
    pub(super) fn gains_by_shrinking(&self) -> bool {
        self.active.len() > self.set_size()
            && self.cache.as_ref().is_none_or(|cache| cache.overflowed)
    }

    fn rows_of(&self, vars: impl IntoIterator<Item = u32>) -> Vec<u32> {
        vars.into_iter().map(|var| self.rows[var as usize]).collect()
    }

    fn activate(&mut self, active: Vec<u32>) {
        self.places = vec![INACTIVE; self.rows.len()];
        active.iter().zip(0..).for_each(|(&var, place)| self.places[var as usize] = place);
        self.blocks.clear();
        self.blocks = self
            .sample
            .evaluator
            .pack_all(&self.sample.points, &self.rows_of(active.iter().copied()));
        self.active = active;
    }

    pub(super) fn activate_all(&mut self) {
        if self.active.len() < self.rows.len() {
            if let Some(cache) = &mut self.cache {
                cache.held.drain(..).for_each(|var| cache.lines[var as usize] = Vec::new());
            }
            self.activate((0..self.rows.len() as u32).collect());
        }
    }

    /// Leaves only `kept` active.
    pub(super) fn restrict(&mut self, kept: Vec<u32>) {
        let places: Vec<u32> = kept.iter().map(|&var| self.places[var as usize]).collect();
        self.activate(kept);
        if let Some(Cache { lines, held, .. }) = &mut self.cache {
            held.retain(|&var| {
                let (line, stays) =
                    (&mut lines[var as usize], self.places[var as usize] != INACTIVE);
                *line = if stays {
                    places.iter().map(|&place| line[place as usize]).collect()
                } else {
                    Vec::new()
                };
                stays
            });
        }
    }

    /// Puts the rows of `vars` in the cache, in place of those that were used longest ago.
    fn fetch(&mut self, vars: &[u32]) {
        let missing: Vec<u32> = vars.iter().copied().filter(|&var| self.lacks(var)).collect();
        let (rows, len) = (self.rows_of(missing.iter().copied()), self.active.len());
        let Some(cache) = &mut self.cache else { return };
        cache.round += 1;
        vars.iter().for_each(|&var| cache.used[var as usize] = cache.round);
        let room = cache.capacity / len - missing.len();
        if cache.held.len() > room {
            cache.held.sort_by_key(|&var| std::cmp::Reverse(cache.used[var as usize]));
            cache.held.drain(room..).for_each(|var| cache.lines[var as usize] = Vec::new());
            cache.overflowed = true;
        }
        let (evaluator, left) = (self.sample.evaluator, self.sample.points.left());
        for (vars, rows) in missing.chunks(HEIGHT).zip(rows.chunks(HEIGHT)) {
            let work = rows.len() * evaluator.block_len() * evaluator.work();
            let tiles = parallel::map(self.blocks.len(), work, |at| {
                let mut tile = vec![T::of(0.0); rows.len() * self.blocks[at].stride()];
                evaluator.tile(left, rows, &self.blocks[at], &mut tile);
                tile
            });
            for (at, &var) in vars.iter().enumerate() {
                let line = &mut cache.lines[var as usize];
                line.reserve_exact(len);
                for (tile, block) in tiles.iter().zip(&self.blocks) {
                    line.extend_from_slice(&tile[at * block.stride()..][..block.len()]);
                }
            }
        }
        cache.held.extend(missing);
    }

    /// Writes the matrix of `vars` to `out`, with rows padded to whole panels.
    pub(super) fn block(&mut self, vars: &[u32], out: &mut [T]) {
        self.fetch(vars);
        let (evaluator, stride) = (self.sample.evaluator, vars.len().next_multiple_of(PANEL));
        if let Some(cache) = &self.cache {
            let places: Vec<u32> = vars.iter().map(|&var| self.places[var as usize]).collect();
            for (out, &var) in out.chunks_mut(stride).zip(vars) {
                let line = &cache.lines[var as usize][..];
                out.iter_mut().zip(&places).for_each(|(out, &place)| *out = line[place as usize]);
            }
        } else {
            let (rows, points) = (self.rows_of(vars.iter().copied()), &self.sample.points);
            let block = evaluator.pack(points, &rows);
            Chunks::at_most(rows.len(), stride * evaluator.work() / 2, 4).fill_rows(
                out,
                |part, out| {
                    evaluator.tile(points.left(), &rows[part], &block, out);
                    true
                },
            );
        }
    }

    /// Updates the active residuals after the last working set's coefficients moved by these steps.
    pub(super) fn update(&self, moves: &[(u32, f64)], residual: &mut [f64]) {
        let Some(cache) = &self.cache else {
            return self.subtract(moves, &self.active, Some(&self.blocks), residual);
        };
        let mut sums = vec![0.0; self.active.len()];
        Chunks::at_most(sums.len(), moves.len() / 4, sums.len() / 2048).fill_rows(
            &mut sums,
            |part, sums| {
                vectorized(
                    #[inline(always)]
                    || {
                        for &(var, step) in moves {
                            let line = &cache.lines[var as usize][part.clone()];
                            sums.iter_mut()
                                .zip(line)
                                .for_each(|(sum, value)| *sum += step * value.as_f64());
                        }
                    },
                );
                true
            },
        );
        self.active.iter().zip(sums).for_each(|(&var, sum)| residual[var as usize] -= sum);
    }

    /// Updates the residuals of `vars` after any coefficients moved by these steps.
    pub(crate) fn update_some(&self, moves: &[(u32, f64)], vars: &[u32], residual: &mut [f64]) {
        self.subtract(moves, vars, None, residual);
    }

    fn subtract(
        &self,
        moves: &[(u32, f64)],
        vars: &[u32],
        packed: Option<&[Block<T>]>,
        residual: &mut [f64],
    ) {
        let Sample { evaluator, points } = self.sample;
        let rows = self.rows_of(moves.iter().map(|step| step.0));
        // Steps are in the targets' units, which may lie outside the range of `f32`.
        let size = moves.iter().fold(f64::MIN_POSITIVE, |most, step| step.1.abs().max(most));
        let steps: Vec<T> = moves.iter().map(|step| T::of(step.1 / size)).collect();
        let runs: Vec<&[u32]> = vars.chunks(evaluator.block_len()).collect();
        let sums = parallel::map(
            runs.len(),
            rows.len() * evaluator.block_len() * evaluator.work(),
            |at| {
                let sums = |block: &Block<T>| evaluator.sums(points.left(), &rows, &steps, block);
                match packed {
                    Some(blocks) => sums(&blocks[at]),
                    None => sums(&evaluator.pack(points, &self.rows_of(runs[at].iter().copied()))),
                }
            },
        );
        vars.iter()
            .zip(sums.iter().flatten())
            .for_each(|(&var, sum)| residual[var as usize] -= size * sum);
    }
}
