//! Successive halving: the rounds before the last.

use wellfit_core::{CrossFit, Error, Result, Rows, Supervised, check};
use wellfit_metrics::Metric;

use super::space::{Choice, Strategy};
use super::{CandidateReport, Search};
use crate::Scores;
use crate::evaluate::{Bench, score_all, shortened};

/// Fewer training rows than this, for each class, say too little to drop a candidate by.
const LEAST_ROWS: usize = 30;

impl<E: Clone, S: Strategy> Search<E, S> {
    /// Cuts `choices` down to the finalists, and returns the reports of the others.
    pub(super) fn halve<X: Rows + ?Sized>(
        &self,
        bench: &Bench<'_, X, E::Task>,
        metrics: &[Metric],
        factor: usize,
        choices: &mut Vec<Vec<Choice>>,
    ) -> Result<Vec<CandidateReport>>
    where
        E: CrossFit<X::Owned, Task: Supervised>,
    {
        check::at_least("the halving factor", factor, 2)?;
        let folds = bench.growing_folds()?;
        let full = folds.iter().map(|fold| fold.train.len()).min().unwrap_or(0);
        let least = LEAST_ROWS * bench.n_classes.unwrap_or(1);
        let rounds = (choices.len().max(2) - 1).ilog(factor);
        let sizes = (1..=rounds).rev().map(|round| full / factor.pow(round));
        let mut dropped = Vec::new();
        for rows in sizes.filter(|&rows| rows >= least) {
            let round = bench.on(folds.iter().map(|fold| shortened(fold, rows)).collect());
            let candidates: Vec<E> = choices.iter().map(|choices| self.apply(choices)).collect();
            let scores = match score_all(&round, &candidates, metrics, self.train_scores) {
                // A setting may need more rows. If it is wrong on all of them, the last round says so.
                Err(Error::Setting { .. }) => continue,
                scores => scores?,
            };
            // A fit that fails on few rows has not been beaten, so it stays.
            let cost = |scores: &Scores| scores.cost(scores.mean());
            let mut ranked: Vec<(f64, usize)> = (scores.iter().zip(0..))
                .filter_map(|(scores, at)| Some((cost(scores.as_ref().ok()?), at)))
                .collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut stays = vec![true; choices.len()];
            ranked.iter().skip(ranked.len().div_ceil(factor)).for_each(|own| stays[own.1] = false);
            for ((own, scores), stays) in std::mem::take(choices).into_iter().zip(scores).zip(stays)
            {
                if stays {
                    choices.push(own);
                } else {
                    let report = self.describe(&own, scores);
                    dropped.push(CandidateReport { dropped_at: Some(rows), ..report });
                }
            }
        }
        Ok(dropped)
    }
}
