//! The weights, and the two halves of a Gibbs step.

use serde::{Deserialize, Serialize};
use wellfit_core::rand::Rng;
use wellfit_core::random::{self, Generator};
use wellfit_core::{AnyMatrix, Layout, View};
use wellfit_core_linalg::{Real, vectorized};

use crate::Product;
use crate::kernels::random_bits;
use crate::parallel::Shards;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Machine {
    /// A row for each visible unit.
    pub(super) weights: Vec<f32>,
    /// The biases.
    pub(super) visible: Vec<f32>,
    pub(super) hidden: Vec<f32>,
}

fn rows_of(values: &[f32], width: usize) -> View<'_, f32> {
    View::new(values, values.len() / width, width, Layout::RowMajor)
}

impl Machine {
    /// The numbers of visible and hidden units.
    pub(super) fn shape(&self) -> (usize, usize) {
        (self.visible.len(), self.hidden.len())
    }

    pub(super) fn is_finite(&self) -> bool {
        [&self.weights, &self.visible, &self.hidden].into_iter().flatten().all(|v| v.is_finite())
    }

    pub(super) fn hidden_scores(&self, visible: &[f32], scores: &mut [f32]) {
        let (p, m) = self.shape();
        Product::new(rows_of(visible, p), rows_of(&self.weights, m))
            .bias(&self.hidden)
            .write(scores);
    }

    pub(super) fn hidden_chances(&self, visible: &[f32], chances: &mut [f32]) {
        self.hidden_scores(visible, chances);
        f32::sigmoid_each(chances);
    }

    pub(super) fn sample_visible(
        &self,
        hidden: &[f32],
        visible: &mut [f32],
        sampler: &mut Sampler,
    ) {
        let (m, seed) = (self.hidden.len(), sampler.generator.next_u64());
        let weights = rows_of(&self.weights, m).transposed();
        Product::new(rows_of(hidden, m), weights).bias(&self.visible).write(visible);
        Shards::new(visible.len(), 16).fill([visible], |at, [visible]| {
            f32::sigmoid_each(visible);
            draw(seed, at.start, visible);
        });
    }

    /// Adds `visibleᵀ · hidden` to the weights.
    pub(super) fn add_products(&mut self, visible: &[f32], hidden: &[f32]) {
        let (p, m) = self.shape();
        let product = Product::new(rows_of(visible, p).transposed(), rows_of(hidden, m));
        product.accumulate(true).write(&mut self.weights);
    }
}

/// Turns each chance into 0 or 1.
fn draw(seed: u64, first: usize, units: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            for (at, unit) in units.iter_mut().enumerate() {
                let bits = random_bits(seed, (first as u32).wrapping_add(at as u32));
                *unit = f32::from(((bits >> 8) as i32 as f32) < *unit * 16_777_216.0);
            }
        },
    );
}

pub(super) struct Sampler {
    pub(super) generator: Generator,
}

impl Sampler {
    pub(super) fn new(seed: u64, item: u64) -> Self {
        Self { generator: random::generator(seed, item) }
    }

    pub(super) fn draw(&mut self, units: &mut [f32]) {
        draw(self.generator.next_u64(), 0, units);
    }

    /// Samples `units` from as many `chances`.
    pub(super) fn draw_from(&mut self, chances: &[f32], units: &mut [f32]) {
        units.copy_from_slice(chances);
        self.draw(units);
    }
}

/// Copies the listed rows, one after the other.
pub(super) fn read_rows(x: AnyMatrix<'_>, rows: impl Iterator<Item = usize>, out: &mut [f32]) {
    out.fill(0.0);
    for (row, out) in rows.zip(out.chunks_mut(x.n_cols())) {
        x.each_in_row(row, |col, value| out[col] = value as f32);
    }
}
