//! Drawing rows with replacement, and fitting many members side by side.

use std::sync::Mutex;

use rand_distr::weighted::WeightedAliasIndex;
use rayon::prelude::*;
use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_core::{Context, Error, Result};

use crate::input::{share_of, weighted_rows};

/// The most draws for each row, however heavy the rows are.
const MOST_DRAWS: usize = 8;

/// Draws rows in proportion to their weights, as often as the total weight says, but no less
/// often than there are rows.
pub(crate) struct Bootstrap {
    n_rows: usize,
    rows: Vec<u32>,
    weighted: Option<WeightedAliasIndex<f64>>,
    draws: usize,
}

impl Bootstrap {
    pub(crate) fn new(weights: Option<&[f64]>, n_rows: usize, share: f64) -> Result<Self> {
        let rows = weighted_rows(weights, n_rows);
        let total = weights.map_or(n_rows as f64, |weights| weights.iter().sum());
        let draws = share_of(
            "row_share",
            share,
            (total.round() as usize).clamp(rows.len(), MOST_DRAWS * rows.len()),
        )?;
        let shares =
            |weights: &[f64]| rows.iter().map(|&row| weights[row as usize] / total).collect();
        let weighted = weights.map(|weights| WeightedAliasIndex::new(shares(weights))).transpose();
        Ok(Self { n_rows, weighted: weighted.map_err(Error::data)?, rows, draws })
    }

    /// How often each row was drawn.
    pub(crate) fn counts(&self, random: &mut Generator) -> Vec<u32> {
        let mut counts = vec![0; self.n_rows];
        for _ in 0..self.draws {
            let at = match &self.weighted {
                Some(weighted) => random.sample(weighted),
                None => random.random_range(0..self.rows.len() as u32) as usize,
            };
            counts[self.rows[at] as usize] += 1;
        }
        counts
    }
}

/// Fits the members `0..count` in parallel, and reports each that is done.
pub(crate) fn fit_members<M: Send>(
    stage: &str,
    count: usize,
    context: Context<'_>,
    fit: impl Fn(usize) -> Result<M> + Sync,
) -> Result<Vec<M>> {
    let done = Mutex::new(0);
    let member = |index: usize| {
        let member = fit(index)?;
        let mut done = done.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        *done += 1;
        context.report(stage, *done, count, None).map(|()| member)
    };
    (0..count).into_par_iter().with_max_len(1).map(member).collect()
}
