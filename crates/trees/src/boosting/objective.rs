//! A loss with its targets and weights, behind one object-safe face.

use std::ops::Range;

use wellfit_core::{Collective, Error, Result};
use wellfit_core_linalg::parallel::{Chunks, blocks};
use wellfit_core_linalg::{on_huge_pages, vectorized};
use wellfit_optim::{Condense, Link, Loss, shared_baseline};

use crate::histogram::{Gradients, Pair};
use crate::input::unit_near;

pub(super) trait Objective: Sync {
    fn weights(&self) -> Option<&[f64]>;

    fn link(&self) -> Link;

    fn max_step(&self) -> f64;

    fn baseline(&self, collective: &dyn Collective) -> Result<Vec<f64>>;

    /// [`Loss::evaluate`] on a run of the rows.
    fn evaluate(
        &self,
        rows: Range<usize>,
        scores: &mut [f64],
        curvature: Option<&mut [f64]>,
    ) -> f64;

    /// [`Loss::best_shift`] on some of the rows.
    fn best_shift(&self, rows: &[u32], scores: &[f64]) -> Option<f64>;
}

pub(super) struct Scored<'a, L: Loss> {
    pub(super) loss: &'a L,
    pub(super) targets: &'a [L::Target],
    pub(super) weights: Option<&'a [f64]>,
}

impl<L: Loss<Target: Condense>> Objective for Scored<'_, L> {
    fn weights(&self) -> Option<&[f64]> {
        self.weights
    }

    fn link(&self) -> Link {
        self.loss.link()
    }

    fn max_step(&self) -> f64 {
        self.loss.max_step()
    }

    fn baseline(&self, collective: &dyn Collective) -> Result<Vec<f64>> {
        shared_baseline(self.loss, self.targets, self.weights, collective)
    }

    fn evaluate(
        &self,
        rows: Range<usize>,
        scores: &mut [f64],
        curvature: Option<&mut [f64]>,
    ) -> f64 {
        self.loss.evaluate(
            &self.targets[rows.clone()],
            self.weights.map(|weights| &weights[rows]),
            scores,
            curvature,
        )
    }

    fn best_shift(&self, rows: &[u32], scores: &[f64]) -> Option<f64> {
        let weights = self.weights.map(|weights| picked(weights, rows));
        self.loss.best_shift(&picked(self.targets, rows), weights.as_deref(), &picked(scores, rows))
    }
}

pub(super) fn picked<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

/// The rows that are evaluated at a time.
const BLOCK: usize = 256;

/// Copies a block of rows from each of the runs of `n` scores.
fn copy_block(scores: &[f64], n: usize, rows: &Range<usize>, block: &mut Vec<f64>) {
    block.clear();
    scores.chunks_exact(n).for_each(|run| block.extend_from_slice(&run[rows.clone()]));
}

/// The weighted sum of the losses of `n` rows.
pub(super) fn total_loss(objective: &dyn Objective, scores: &[f64], n: usize) -> f64 {
    let chunk = |rows: Range<usize>| {
        let mut block = Vec::new();
        let of_block = |rows: Range<usize>| {
            copy_block(scores, n, &rows, &mut block);
            objective.evaluate(rows, &mut block, None)
        };
        blocks(rows, BLOCK).map(of_block).sum::<f64>()
    };
    Chunks::new(n, 16 * scores.len() / n).reduce(chunk, |a, b| a + b)
}

/// Every row's derivatives, with a run for each output.
pub(super) struct Derivatives<'a> {
    n: usize,
    /// The processes, and the rows of them all.
    everywhere: (&'a dyn Collective, usize),
    first_order: bool,
    pairs: Vec<Pair>,
    /// For each output: what a pair's two numbers are multiples of, to keep them within `f32`.
    units: Vec<[f64; 2]>,
    /// For each output: the sums of their absolute values.
    totals: Vec<[f64; 2]>,
}

impl<'a> Derivatives<'a> {
    pub(super) fn new(
        n: usize,
        outputs: usize,
        first_order: bool,
        everywhere: (&'a dyn Collective, usize),
    ) -> Self {
        Self {
            n,
            everywhere,
            first_order,
            pairs: on_huge_pages(vec![[0.0; 2]; n * outputs]),
            units: vec![[1.0; 2]; outputs],
            totals: Vec::new(),
        }
    }

    pub(super) fn of(&self, output: usize) -> Gradients<'_> {
        Gradients::new(
            &self.pairs[output * self.n..][..self.n],
            self.units[output],
            self.totals[output],
            self.everywhere.1,
        )
    }

    /// Takes the derivatives at `scores`, and returns the weighted sum of the losses.
    pub(super) fn update(&mut self, objective: &dyn Objective, scores: &[f64]) -> Result<f64> {
        let loss = self.pass(objective, scores)?;
        if !(loss.is_finite() && self.totals.as_flattened().iter().all(|total| *total < 1e100)) {
            return Err(Error::data(
                "the loss overflows; rescale the targets or weights, or lower `learning_rate`",
            ));
        }
        let mut rescaled = false;
        for (unit, &total) in
            self.units.as_flattened_mut().iter_mut().zip(self.totals.as_flattened())
        {
            if total > 1e-250 && !(1e-15..1e15).contains(&(total / *unit)) {
                (*unit, rescaled) = (unit_near(total), true);
            }
        }
        if rescaled { self.pass(objective, scores) } else { Ok(loss) }
    }

    fn pass(&mut self, objective: &dyn Objective, scores: &[f64]) -> Result<f64> {
        let (n, units, first_order) = (self.n, &self.units, self.first_order);
        let parts = std::sync::Mutex::new(Vec::new());
        Chunks::new(n, 16 * units.len()).fill_columns(&mut self.pairs, |chunk, runs| {
            let (mut slopes, mut bends, mut loss, mut totals) =
                (Vec::new(), Vec::new(), 0.0, vec![[0.0; 2]; units.len()]);
            for rows in blocks(chunk.clone(), BLOCK) {
                copy_block(scores, n, &rows, &mut slopes);
                bends.resize(slopes.len(), 1.0);
                loss += objective.evaluate(
                    rows.clone(),
                    &mut slopes,
                    (!first_order).then_some(&mut bends[..]),
                );
                if let Some(weights) = objective.weights().filter(|_| first_order) {
                    bends
                        .chunks_exact_mut(rows.len())
                        .for_each(|run| run.copy_from_slice(&weights[rows.clone()]));
                }
                let outputs = slopes.chunks_exact(rows.len()).zip(bends.chunks_exact(rows.len()));
                for (output, (slopes, bends)) in outputs.enumerate() {
                    let sums = narrow(
                        slopes,
                        bends,
                        units[output],
                        &mut runs[output][rows.start - chunk.start..],
                    );
                    totals[output] = [0, 1].map(|at| totals[output][at] + sums[at]);
                }
            }
            parts.lock().map(|mut parts| parts.push((chunk.start, loss, totals))).is_ok()
        });
        let mut parts = parts.into_inner().expect("nothing panics under the lock");
        parts.sort_by_key(|part| part.0);
        self.totals = (0..units.len())
            .map(|output| [0, 1].map(|at| parts.iter().map(|part| part.2[output][at]).sum()))
            .collect();
        self.everywhere.0.sum(self.totals.as_flattened_mut())?;
        self.everywhere.0.total(parts.iter().map(|part| part.1).sum())
    }
}

/// Writes derivatives as pairs, and returns the sums of their absolute values.
fn narrow(slopes: &[f64], bends: &[f64], units: [f64; 2], pairs: &mut [Pair]) -> [f64; 2] {
    #[inline(always)]
    fn size(values: &[f64]) -> f64 {
        let ((runs, rest), mut lanes) = (values.as_chunks::<16>(), [0.0; 16]);
        for run in runs {
            lanes = std::array::from_fn(|lane| lanes[lane] + run[lane].abs());
        }
        lanes.iter().chain(rest).map(|value| value.abs()).sum()
    }
    let scales = units.map(f64::recip);
    vectorized(
        #[inline(always)]
        || {
            for (pair, (slope, bend)) in pairs.iter_mut().zip(slopes.iter().zip(bends)) {
                *pair = [(slope * scales[0]) as f32, (bend.max(0.0) * scales[1]) as f32];
            }
            [size(slopes), size(bends)]
        },
    )
}
