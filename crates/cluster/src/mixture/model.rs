//! A fitted Gaussian mixture.

use rand_distr::StandardNormal;
use rand_distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{
    AnyView, Classes, Error, Features, Float, Limits, Predict, PredictProba, PredictRow,
    Probabilities, Result, Saved, Schema, Scratch, StopReason, View, check, random,
};
use wellfit_core_linalg::Real;
use wellfit_core_linalg::parallel::{Chunks, blocks};

use super::CovarianceKind;
use super::components::{Block, Components, ROWS};

/// A fitted [`GaussianMixture`](crate::GaussianMixture).
///
/// It predicts each row's likeliest component, and its probabilities are the responsibilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MixtureModel {
    pub(super) inputs: Schema,
    pub(super) components: Components,
    pub(super) history: Vec<f64>,
    pub(super) stop: StopReason,
}

impl MixtureModel {
    /// Each component's share of the density.
    pub fn shares(&self) -> &[f64] {
        &self.components.shares
    }

    /// The means, one for each row.
    pub fn means(&self) -> DMatrix<f64> {
        DMatrix::from_row_slice(self.components.k(), self.inputs.len(), &self.components.means)
    }

    /// Each component's covariance matrix.
    pub fn covariances(&self) -> Vec<DMatrix<f64>> {
        let (kind, p) = (self.components.kind, self.inputs.len());
        let matrix = |own: &[f64]| {
            DMatrix::from_fn(p, p, |i, j| {
                if kind.has_matrix() { own[j * p + i] } else { f64::from(i == j) * own[i] }
            })
        };
        self.components.covariances.chunks_exact(kind.len(p)).map(matrix).collect()
    }

    /// The weighted mean log density of the training rows.
    pub fn log_likelihood(&self) -> f64 {
        self.history[self.history.len() - 1]
    }

    /// That mean at the start, and after each iteration.
    pub fn history(&self) -> &[f64] {
        &self.history
    }

    /// Why the fit stopped.
    pub fn stop_reason(&self) -> StopReason {
        self.stop
    }

    /// The number of free parameters.
    pub fn n_parameters(&self) -> usize {
        let (k, p) = (self.components.k(), self.inputs.len());
        let shapes = match self.components.kind {
            CovarianceKind::Full => k * p * (p + 1) / 2,
            CovarianceKind::Tied => p * (p + 1) / 2,
            CovarianceKind::Diagonal => k * p,
            CovarianceKind::Spherical => k,
        };
        shapes + k * p + k - 1
    }

    /// The natural logarithm of the density at each row.
    pub fn log_density<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.evaluate(x.features_like(&self.inputs)?.dense()?.erase(), false)
    }

    /// Akaike's information criterion on these rows; less is better.
    pub fn aic<X: Features + ?Sized>(&self, x: &X) -> Result<f64> {
        Ok(2.0 * self.n_parameters() as f64 - 2.0 * self.log_density(x)?.iter().sum::<f64>())
    }

    /// The Bayesian information criterion on these rows; less is better. It favours fewer
    /// components than [`aic`](Self::aic) does.
    pub fn bic<X: Features + ?Sized>(&self, x: &X) -> Result<f64> {
        let rows = check::weights(None, x.n_rows())?;
        Ok(self.aic(x)? + self.n_parameters() as f64 * (rows.ln() - 2.0))
    }

    /// Draws `n` rows, and returns them with the component of each.
    pub fn sample(&self, n: usize, seed: u64) -> Result<(DMatrix<f64>, Vec<usize>)> {
        let (Components { kind, shares, means, whiteners, .. }, p) =
            (&self.components, self.inputs.len());
        Limits::default().check_matrix::<f64>("the sample", n, p)?;
        let (choice, mut generator) =
            (WeightedIndex::new(shares).map_err(Error::data)?, random::generator(seed, 0));
        let labels: Vec<usize> = (0..n).map(|_| generator.sample(&choice)).collect();
        let (mut rows, mut offset) = (DMatrix::zeros(n, p), vec![0.0; p]);
        for (row, &label) in labels.iter().enumerate() {
            let whitener = &whiteners[label * kind.len(p)..];
            // Undoing the whitening of standard normal values is a triangular solve.
            for col in 0..p {
                let normal: f64 = generator.sample(StandardNormal);
                offset[col] = match kind.has_matrix() {
                    true => {
                        (normal - f64::dot(&whitener[col * p..][..col], &offset[..col]))
                            / whitener[col * (p + 1)]
                    }
                    false => normal / whitener[col],
                };
                rows[(row, col)] = means[label * p + col] + offset[col];
            }
        }
        Ok((rows, labels))
    }

    /// The responsibilities, one run for each component, or else the log densities.
    fn evaluate(&self, x: AnyView<'_>, responsibilities: bool) -> Result<Vec<f64>> {
        let (n, width) = (x.n_rows(), if responsibilities { self.components.k() } else { 1 });
        Limits::default().check_matrix::<f64>("the responsibilities", n, width)?;
        let mut out = vec![0.0; n * width];
        let finite = Chunks::new(n, self.components.sums_len() / 8 + 20).fill_columns(
            &mut out,
            |chunk, columns| {
                let mut block = Block::default();
                blocks(0..chunk.len(), ROWS).all(|rows| {
                    block.load(x.rows(chunk.start + rows.start..chunk.start + rows.end));
                    self.components.expect(&mut block);
                    let found = if responsibilities {
                        &block.responsibilities
                    } else {
                        &block.log_densities
                    };
                    columns
                        .iter_mut()
                        .zip(found.chunks_exact(rows.len()))
                        .for_each(|(out, run)| out[rows.clone()].copy_from_slice(run));
                    block.log_densities.iter().all(|log| log.is_finite())
                })
            },
        );
        if finite { Ok(out) } else { Err(self.inputs.blame(x, false)) }
    }
}

impl<X: Features + ?Sized> PredictProba<X> for MixtureModel {
    type Label = usize;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<usize>> {
        let (values, k) = (
            self.evaluate(x.features_like(&self.inputs)?.dense()?.erase(), true)?,
            self.components.k(),
        );
        let (classes, _) = Classes::encode(&(0..k).collect::<Vec<_>>());
        Ok(Probabilities { classes, values: DMatrix::from_vec(x.n_rows(), k, values) })
    }
}

impl<X: Features + ?Sized> Predict<X> for MixtureModel {
    type Output = Vec<usize>;

    fn predict(&self, x: &X) -> Result<Vec<usize>> {
        let values = self.predict_proba(x)?.values;
        let likeliest = |row: usize| {
            (1..values.ncols())
                .fold(0, |best, at| if values[(row, at)] > values[(row, best)] { at } else { best })
        };
        Ok((0..values.nrows()).map(likeliest).collect())
    }
}

impl<F: Float> PredictRow<[F]> for MixtureModel {
    type Value<'a> = usize;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<usize> {
        let (Components { kind, means, whiteners, peaks, .. }, p) =
            (&self.components, self.inputs.len());
        check::same_len("columns", p, row.len())?;
        let mut best = (None, f64::NEG_INFINITY);
        scratch.with(|centred: &mut Vec<f64>, _| {
            for (at, (mean, whitener)) in
                means.chunks_exact(p).zip(whiteners.chunks_exact(kind.len(p))).enumerate()
            {
                centred.clear();
                centred.extend(row.iter().zip(mean).map(|(value, mean)| value.as_f64() - mean));
                let whitened = |col: usize| {
                    if kind.has_matrix() {
                        f64::dot(&whitener[col * p..][..=col], &centred[..=col])
                    } else {
                        whitener[col] * centred[col]
                    }
                };
                let score = peaks[at] - 0.5 * (0..p).map(|col| whitened(col).powi(2)).sum::<f64>();
                best = if score > best.1 { (Some(at), score) } else { best };
            }
        });
        best.0.ok_or_else(|| self.inputs.blame(View::padded(row, 1, p, p).erase(), false))
    }
}

impl Saved for MixtureModel {
    fn tag() -> String {
        "gaussian-mixture".into()
    }

    fn validate(&self) -> Result<()> {
        let (Components { kind, shares, means, covariances, whiteners, peaks }, p) =
            (&self.components, self.inputs.len());
        let (k, len) = (shares.len(), kind.len(p));
        let expected = [p, len, len, 1].map(|each| each.saturating_mul(k));
        let sized =
            !means.is_empty() && [means, covariances, whiteners, peaks].map(Vec::len) == expected;
        check::invariant(
            sized && !self.history.is_empty(),
            "its components do not match its columns",
        )
    }
}
