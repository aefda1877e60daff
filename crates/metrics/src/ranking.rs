//! Scores and curves of how well one class is ranked above the others.

use rayon::prelude::*;
use wellfit_core::{Error, Labels, Result, check};

/// The weight of the positive and of the negative rows at or above each distinct score, falling.
pub(crate) struct Ranking {
    thresholds: Vec<f64>,
    positives: Vec<f64>,
    negatives: Vec<f64>,
}

impl Ranking {
    pub(crate) fn new(
        codes: &[u32],
        positive: u32,
        scores: &[f64],
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        check::same_len("scores", codes.len(), scores.len())?;
        check::weights(weights, codes.len())?;
        check::finite("the scores", scores)?;
        // The weight's sign carries the class.
        let signed = |row: usize| {
            weights.map_or(1.0, |w| w[row]) * if codes[row] == positive { 1.0 } else { -1.0 }
        };
        let mut rows: Vec<(f64, f64)> = (0..codes.len())
            .map(|row| (scores[row] + 0.0, signed(row)))
            .filter(|row| row.1 != 0.0)
            .collect();
        // Ties are ordered by weight, so that their sum does not depend on the order of the rows.
        rows.par_sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)));
        let mut ranking =
            Self { thresholds: Vec::new(), positives: Vec::new(), negatives: Vec::new() };
        let (mut positives, mut negatives) = (0.0, 0.0);
        for tied in rows.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|row| {
                (positives, negatives) = (positives + row.1.max(0.0), negatives - row.1.min(0.0))
            });
            ranking.thresholds.push(tied[0].0);
            ranking.positives.push(positives);
            ranking.negatives.push(negatives);
        }
        if positives == 0.0 || negatives == 0.0 {
            return Err(Error::data(
                "a ranking score needs rows of the positive class and of another",
            ));
        }
        Ok(ranking)
    }

    fn of<Y: Labels + ?Sized>(
        truth: &Y,
        scores: &[f64],
        positive: &Y::Label,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        let (classes, codes) = truth.encode()?;
        Self::new(&codes, classes.code(positive).unwrap_or(u32::MAX), scores, weights)
    }

    pub(crate) fn roc(self) -> RocCurve {
        let from_zero = |sums: &[f64]| [0.0].into_iter().chain(shares(sums)).collect();
        RocCurve {
            thresholds: [f64::INFINITY].into_iter().chain(self.thresholds).collect(),
            false_positive_rates: from_zero(&self.negatives),
            true_positive_rates: from_zero(&self.positives),
        }
    }

    pub(crate) fn pr(self) -> PrCurve {
        let precisions =
            self.positives.iter().zip(&self.negatives).map(|(p, n)| p / (p + n)).collect();
        PrCurve {
            precisions,
            recalls: shares(&self.positives).collect(),
            thresholds: self.thresholds,
        }
    }
}

fn shares(sums: &[f64]) -> impl Iterator<Item = f64> {
    sums.iter().map(|sum| sum / sums[sums.len() - 1])
}

/// The error rates of calling a row positive if its score is at least each threshold.
#[derive(Clone, Debug, PartialEq)]
pub struct RocCurve {
    /// Infinity, then every distinct score, falling.
    pub thresholds: Vec<f64>,
    /// The share of negative rows called positive, from 0 to 1.
    pub false_positive_rates: Vec<f64>,
    /// The share of positive rows found, from 0 to 1.
    pub true_positive_rates: Vec<f64>,
}

impl RocCurve {
    /// The area under the curve: the chance that a positive row outranks a negative one, with
    /// ties counting half.
    pub fn area(&self) -> f64 {
        let steps = self.false_positive_rates.windows(2).zip(self.true_positive_rates.windows(2));
        steps.map(|(x, y)| (x[1] - x[0]) * (y[0] + y[1]) / 2.0).sum()
    }
}

/// The precision and recall of calling a row positive if its score is at least each threshold.
#[derive(Clone, Debug, PartialEq)]
pub struct PrCurve {
    /// Every distinct score, falling.
    pub thresholds: Vec<f64>,
    /// The share of rows called positive that are.
    pub precisions: Vec<f64>,
    /// The share of positive rows found, rising to 1.
    pub recalls: Vec<f64>,
}

impl PrCurve {
    /// The average precision: each precision weighted by the recall that it adds. Joining the
    /// points by straight lines would overstate it.
    pub fn area(&self) -> f64 {
        let before = [0.0].iter().chain(&self.recalls);
        self.recalls
            .iter()
            .zip(before)
            .zip(&self.precisions)
            .map(|((now, before), p)| (now - before) * p)
            .sum()
    }
}

/// The ROC curve of `scores`, which are higher for the class `positive`.
///
/// It is an error if that class has no rows, or all of them.
pub fn roc_curve<Y: Labels + ?Sized>(
    truth: &Y,
    scores: &[f64],
    positive: &Y::Label,
    weights: Option<&[f64]>,
) -> Result<RocCurve> {
    Ranking::of(truth, scores, positive, weights).map(Ranking::roc)
}

/// The precision-recall curve, with the arguments and errors of [`roc_curve`].
pub fn pr_curve<Y: Labels + ?Sized>(
    truth: &Y,
    scores: &[f64],
    positive: &Y::Label,
    weights: Option<&[f64]>,
) -> Result<PrCurve> {
    Ranking::of(truth, scores, positive, weights).map(Ranking::pr)
}

/// The area under the [`roc_curve`].
pub fn roc_auc<Y: Labels + ?Sized>(
    truth: &Y,
    scores: &[f64],
    positive: &Y::Label,
    weights: Option<&[f64]>,
) -> Result<f64> {
    Ok(roc_curve(truth, scores, positive, weights)?.area())
}

/// The area under the [`pr_curve`].
pub fn average_precision<Y: Labels + ?Sized>(
    truth: &Y,
    scores: &[f64],
    positive: &Y::Label,
    weights: Option<&[f64]>,
) -> Result<f64> {
    Ok(pr_curve(truth, scores, positive, weights)?.area())
}
