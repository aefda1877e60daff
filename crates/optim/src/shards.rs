//! The best constant for targets that are spread over processes.

use wellfit_core::{Collective, Result};

use crate::Loss;

/// A target of which many can be stood in for by a few with weights.
pub trait Condense: Sized {
    /// Targets and weights with the mean, or the shares of classes, of all processes' targets.
    fn condense(
        targets: &[Self],
        weights: Option<&[f64]>,
        collective: &dyn Collective,
    ) -> Result<(Vec<Self>, Vec<f64>)>;
}

impl Condense for f64 {
    fn condense(
        targets: &[f64],
        weights: Option<&[f64]>,
        collective: &dyn Collective,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let total = weights.map_or(targets.len() as f64, |weights| weights.iter().sum());
        let all =
            collective.gather(vec![crate::SquaredLoss.baseline(targets, weights)[0], total])?;
        Ok(all.into_iter().map(|pair| (pair[0], pair[1])).unzip())
    }
}

impl Condense for u32 {
    fn condense(
        codes: &[u32],
        weights: Option<&[f64]>,
        collective: &dyn Collective,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        let last =
            collective.gather(vec![codes.iter().max().copied().unwrap_or(0).into()])?.concat();
        let mut totals = vec![0.0; last.into_iter().fold(0.0, f64::max) as usize + 1];
        for (row, &code) in codes.iter().enumerate() {
            totals[code as usize] += weights.map_or(1.0, |weights| weights[row]);
        }
        collective.sum(&mut totals).map(|()| ((0..totals.len() as u32).collect(), totals))
    }
}

/// [`Loss::baseline`] over all processes. It is exact where that depends only on the targets' mean
/// or the classes' shares.
pub fn shared_baseline<L: Loss<Target: Condense>>(
    loss: &L,
    targets: &[L::Target],
    weights: Option<&[f64]>,
    collective: &dyn Collective,
) -> Result<Vec<f64>> {
    if collective.size() == 1 {
        return Ok(loss.baseline(targets, weights));
    }
    let (targets, weights) = Condense::condense(targets, weights, collective)?;
    Ok(loss.baseline(&targets, Some(&weights)))
}
