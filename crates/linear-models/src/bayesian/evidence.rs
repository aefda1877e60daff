//! Choosing the variances under which the data is likeliest (MacKay, 1992).

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Result, View};
use wellfit_core_linalg::{Eigen, Real};

/// The evidence as a function of one number: the noise's variance over the prior's.
pub(super) struct Evidence {
    /// Each eigenvalue of the columns' products, and the squared product of its direction with
    /// the targets.
    directions: Vec<(f64, f64)>,
    squares: f64,
    freedom: f64,
    prior: Option<f64>,
    noise: Option<f64>,
}

impl Evidence {
    /// `scatter` holds the products of the columns, and then of the target.
    pub(super) fn new(
        scatter: &DMatrix<f64>,
        freedom: f64,
        prior: Option<f64>,
        noise: Option<f64>,
    ) -> Result<Self> {
        let p = scatter.nrows() - 1;
        let Eigen { values, vectors } = Eigen::new(View::of(scatter).rows(0..p).cols(0..p))?;
        let (squares, targets) =
            (scatter[(p, p)].max(0.0), &scatter.as_slice()[p * (p + 1)..][..p]);
        let direction = |(&value, vector): (&f64, &[f64])| {
            // Rounding must not let a direction explain more than there is.
            let reach: f64 =
                (0..p).map(|j| vector[j].abs() * scatter[(j, j)].max(0.0).sqrt()).sum();
            let real = value > 1e-13 * reach * reach;
            real.then(|| (value, f64::dot(vector, targets).powi(2).min(value * squares)))
        };
        let directions =
            values.iter().zip(vectors.as_slice().chunks_exact(p)).filter_map(direction).collect();
        Ok(Self { directions, squares, freedom, prior, noise })
    }

    /// The noise's variance at `ratio`, minus twice the log evidence, and its slope in `ln ratio`.
    fn at(&self, ratio: f64) -> (f64, f64, f64) {
        let (mut misfit, mut volume, mut determined, mut shrinkage) = (self.squares, 0.0, 0.0, 0.0);
        for &(value, pull) in &self.directions {
            misfit -= pull / (value + ratio);
            volume += (value / ratio).ln_1p();
            determined += value / (value + ratio);
            shrinkage += ratio / (value + ratio) * pull / (value + ratio);
        }
        let misfit = misfit.max(1e-14 * self.squares).max(1e-200);
        let noise =
            self.noise.or(self.prior.map(|prior| prior * ratio)).unwrap_or(misfit / self.freedom);
        let tied = if self.prior.is_some() { self.freedom - misfit / noise } else { 0.0 };
        (
            noise,
            volume + self.freedom * noise.ln() + misfit / noise,
            shrinkage / noise - determined + tied,
        )
    }

    /// The best variances of the prior and of the noise.
    pub(super) fn maximize(&self) -> (f64, f64) {
        if self.prior == Some(f64::INFINITY) {
            let explained: f64 = self.directions.iter().map(|(value, pull)| pull / value).sum();
            let left = (self.freedom - self.directions.len() as f64).max(1.0);
            return (
                f64::INFINITY,
                ((self.squares - explained) / left).max(1e-14 * self.squares / left).max(1e-200),
            );
        }
        let mut ends = self.directions.iter().map(|direction| direction.0.ln()).collect::<Vec<_>>();
        ends.extend(self.prior.map(|prior| (self.squares.max(1e-200) / self.freedom / prior).ln()));
        let low = ends.iter().copied().reduce(f64::min).unwrap_or(0.0) - 25.0;
        let high = ends.iter().copied().reduce(f64::max).unwrap_or(0.0) + 20.0;
        // The evidence can have several peaks, so a grid finds the best and bisection refines it.
        let grid = (0..=(4.0 * (high - low)) as usize).map(|k| high - 0.25 * k as f64);
        let scored = grid.map(|log| (self.at(log.exp()).1, log));
        let best = scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(high, |best| best.1);
        let mut bracket = (best - 0.25, best + 0.25);
        for _ in 0..50 {
            let middle = bracket.0.midpoint(bracket.1);
            bracket = if self.at(middle.exp()).2 > 0.0 {
                (bracket.0, middle)
            } else {
                (middle, bracket.1)
            };
        }
        let noise = self.at(bracket.0.exp()).0;
        (self.prior.unwrap_or(noise / bracket.0.exp()), noise)
    }
}
