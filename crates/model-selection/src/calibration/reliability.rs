//! Whether probabilities come true.

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};

use super::threshold::{check_forecasts, tally};

/// Rows with similar probabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReliabilityBin {
    /// Their mean probability.
    pub predicted: f64,
    /// The share of them that is positive.
    pub observed: f64,
    /// Their number, or total weight.
    pub weight: f64,
}

/// A calibration curve: how often an outcome happened, against the probability given to it.
///
/// ```
/// use wellfit_model_selection::Reliability;
///
/// let curve = Reliability::new(&[false, false, true, false], &[0.1, 0.1, 0.9, 0.9], 2, None)?;
/// assert_eq!((curve.bins[1].predicted, curve.bins[1].observed), (0.9, 0.5));
/// assert_eq!(curve.error(), 0.25);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reliability {
    /// The bins that have rows, rising.
    pub bins: Vec<ReliabilityBin>,
}

impl Reliability {
    /// The curve over this many bins of equal width.
    pub fn new(
        positive: &[bool],
        probabilities: &[f64],
        bins: usize,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        check::at_least("bins", bins, 1).and(check_forecasts(positive, probabilities, weights))?;
        let bin = |p: f64| ((p * bins as f64) as usize).min(bins - 1);
        let pool = |tallies: &[(f64, [f64; 2])]| {
            let sum =
                |of: fn(f64, [f64; 2]) -> f64| tallies.iter().map(|t| of(t.0, t.1)).sum::<f64>();
            let weight = sum(|_, [no, yes]| no + yes);
            let predicted = sum(|p, [no, yes]| p * (no + yes)) / weight;
            ReliabilityBin { predicted, observed: sum(|_, [_, yes]| yes) / weight, weight }
        };
        let tallies = tally(positive, probabilities, weights);
        Ok(Self { bins: tallies.chunk_by(|a, b| bin(a.0) == bin(b.0)).map(pool).collect() })
    }

    /// The expected calibration error: the rows' mean distance of their bin from the diagonal.
    pub fn error(&self) -> f64 {
        let gap = |bin: &ReliabilityBin| bin.weight * (bin.predicted - bin.observed).abs();
        self.bins.iter().map(gap).sum::<f64>() / self.bins.iter().map(|bin| bin.weight).sum::<f64>()
    }
}
