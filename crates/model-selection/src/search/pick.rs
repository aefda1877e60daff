//! Choosing the winner from the scores.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result};

use crate::Scores;
use crate::scores::mean;

/// How a search chooses its winner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pick {
    /// The best mean score over all folds.
    BestMean,
    /// The simplest candidate within one standard error of the best mean.
    ///
    /// The simplest is the one that fits its own training rows worst, so axes need no order. The
    /// standard error is the deviation of the best candidate's scores over the root of the folds
    /// in one repetition; repeating folds brings no new rows, so it does not shrink.
    OneStandardError,
    /// Each repetition of the folds picks its own best candidate. Their numeric settings are
    /// averaged, and rounded if whole; other settings go by majority.
    AverageOfRepeats,
}

/// The first of the scored candidates with the least `cost`.
fn least(scores: &[Result<Scores>], cost: impl Fn(&Scores) -> f64) -> Option<usize> {
    let costs = scores
        .iter()
        .enumerate()
        .filter_map(|(at, scores)| Some((at, cost(scores.as_ref().ok()?))));
    costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
}

pub(super) fn best_mean(scores: &[Result<Scores>]) -> Result<usize> {
    least(scores, |scores| scores.cost(scores.mean())).ok_or_else(|| {
        let first = scores.iter().find_map(|scores| scores.as_ref().err());
        first.cloned().unwrap_or_else(|| Error::data("the search has no candidates"))
    })
}

pub(super) fn one_standard_error(
    scores: &[Result<Scores>],
    best: usize,
    per_repeat: usize,
) -> usize {
    let Ok(leader) = &scores[best] else { return best };
    let reach = leader.cost(leader.mean()) + leader.std() / (per_repeat as f64).sqrt();
    let flexibility = |scores: &Scores| match scores.cost(scores.mean()) <= reach {
        true => -scores.cost(mean(&scores.train)),
        false => f64::INFINITY,
    };
    least(scores, flexibility).filter(|_| reach.is_finite()).unwrap_or(best)
}

/// The best candidate of each repetition.
pub(super) fn winners(scores: &[Result<Scores>], per_repeat: usize) -> impl Iterator<Item = usize> {
    let folds = scores.iter().flatten().next().map_or(0, |scores| scores.validation.len());
    (0..folds).step_by(per_repeat).filter_map(move |first| {
        least(scores, |scores| scores.cost(mean(&scores.validation[first..first + per_repeat])))
    })
}
