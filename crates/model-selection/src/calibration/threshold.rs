//! The best place to cut probabilities into decisions.

use wellfit_core::{Classification, Response, Result, check};
use wellfit_metrics::Metric;

/// Each distinct probability, rising, with the weights of its negative and its positive rows.
pub(super) fn tally(
    positive: &[bool],
    probabilities: &[f64],
    weights: Option<&[f64]>,
) -> Vec<(f64, [f64; 2])> {
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let mut rows: Vec<usize> = (0..positive.len()).filter(|&row| weight(row) > 0.0).collect();
    rows.sort_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]));
    let sum = |tied: &[usize]| {
        let mut sums = [0.0; 2];
        tied.iter().for_each(|&row| sums[usize::from(positive[row])] += weight(row));
        (probabilities[tied[0]], sums)
    };
    rows.chunk_by(|&a, &b| probabilities[a] == probabilities[b]).map(sum).collect()
}

/// Checks two-class outcomes with their probabilities.
pub(super) fn check_forecasts(
    positive: &[bool],
    probabilities: &[f64],
    weights: Option<&[f64]>,
) -> Result<()> {
    check::same_len("probabilities", positive.len(), probabilities.len())?;
    check::weights(weights, positive.len())?;
    match probabilities.iter().position(|p| !(0.0..=1.0 + 1e-9).contains(p)) {
        Some(row) => {
            Err(wellfit_core::Error::value(row, "the probabilities", "it must be from 0 to 1"))
        }
        None => Ok(()),
    }
}

/// The threshold at which calling the rows above it positive has the best `metric`.
///
/// It tries every cut, midway between neighbouring probabilities, in `O(n log n)` time. Of equal
/// cuts it takes the one nearest to a half. The metric must score decisions, and sees the four
/// outcomes as four weighted rows, so a [`Metric::Custom`] can put a price on each kind of mistake.
pub fn best_threshold(
    positive: &[bool],
    probabilities: &[f64],
    metric: Metric,
    weights: Option<&[f64]>,
) -> Result<f64> {
    check_forecasts(positive, probabilities, weights)?;
    metric.check(Some(2))?;
    check::setting(!metric.needs_probabilities(), "metric", metric, "a score of decisions")?;
    let tallies = tally(positive, probabilities, weights);
    let add = |sums: [f64; 2], own: [f64; 2]| [sums[0] + own[0], sums[1] + own[1]];
    let all = tallies.iter().fold([0.0; 2], |sums, own| add(sums, own.1));
    let (decisions, sign) =
        (Response::from(vec![0, 0, 1, 1]), if metric.greater_is_better() { -1.0 } else { 1.0 });
    let (mut below, mut last, mut best) = ([0.0; 2], 0.0, (f64::INFINITY, 0.0, 0.5));
    for &(next, own) in tallies.iter().chain(&[(1.0, [0.0; 2])]) {
        let cut = last + (next - last) / 2.0;
        if last < cut && cut < next {
            let outcomes = [below[0], below[1], all[0] - below[0], all[1] - below[1]];
            let score =
                metric.score::<Classification>(&[0, 1, 0, 1], &decisions, Some(&outcomes))?;
            let found = (sign * score, (cut - 0.5).abs(), cut);
            best = if found < best { found } else { best };
        }
        (below, last) = (add(below, own), next);
    }
    Ok(best.2)
}
