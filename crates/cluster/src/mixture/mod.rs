//! Gaussian mixtures: the settings, and expectation-maximisation.

mod components;
mod model;

use serde::{Deserialize, Serialize};
use wellfit_core::{Complexity, Result, Sample, StopReason, check, random, unsupervised};
use wellfit_core_linalg::column_moments;
use wellfit_core_linalg::parallel::{Chunks, blocks};

pub use model::MixtureModel;

use crate::KMeans;
use components::{Block, Components, ROWS};

/// The shapes that the components of a mixture may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CovarianceKind {
    /// Each has its own covariance matrix.
    Full,
    /// All share one covariance matrix.
    Tied,
    /// Each has its own variance for each column.
    Diagonal,
    /// Each has one variance.
    Spherical,
}

/// A density made of `k` Gaussians. Choose it over k-means for clusters that are stretched, overlap
/// or differ in size, or for soft memberships and a density.
///
/// Expectation-maximisation raises `Σ wᵢ ln Σⱼ πⱼ N(xᵢ | μⱼ, Σⱼ)` from a k-means start. It ends in a
/// local maximum; `restarts` keeps the best of several. Compare values of `k` by
/// [`MixtureModel::bic`].
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `k` | | From 1 to the number of rows |
/// | `covariance` | Full | See [`CovarianceKind`] |
/// | `regularization` | `1e-6` of each column's variance | Added to the variances; at least 0 |
/// | `restarts` | 1 | At least 1 |
/// | `max_iter` | 500 | At least 1 |
/// | `tol` | `1e-4` | It stops when the mean log density changes by less |
/// | `seed` | 0 | |
///
/// An iteration is one pass of `O(n k p²)` time, or `O(n k p)` without covariances, and keeps
/// nothing for each row. Missing or infinite values, sparse input, and a component that collapses
/// for want of regularization are errors. Weights count as repeated rows, in the start only in
/// distribution.
///
/// ```
/// use wellfit_cluster::GaussianMixture;
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
///
/// let x = dmatrix![0.0; 0.1; 0.3; 0.4; 9.0; 9.2; 9.3; 9.5];
/// let bic = |k| GaussianMixture::new(k).fit_unsupervised(&x)?.bic(&x);
/// assert!(bic(2)? < bic(1)?);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn adds `1e-6` itself, which swamps a column in small units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GaussianMixture {
    /// The number of components.
    pub k: usize,
    /// Their shapes.
    pub covariance: CovarianceKind,
    /// What is added to every variance.
    pub regularization: Option<f64>,
    /// How many times to start.
    pub restarts: usize,
    /// The most iterations of one start.
    pub max_iter: usize,
    /// How little the mean log density must change for it to stop.
    pub tol: f64,
    /// The seed of the starts.
    pub seed: u64,
}

impl GaussianMixture {
    /// The default settings for `k` components.
    pub fn new(k: usize) -> Self {
        Self {
            k,
            covariance: CovarianceKind::Full,
            regularization: None,
            restarts: 1,
            max_iter: 500,
            tol: 1e-4,
            seed: random::DEFAULT_SEED,
        }
    }

    wellfit_core::setters! { covariance: CovarianceKind, restarts: usize, max_iter: usize, tol: f64, seed: u64 }

    /// Sets what is added to every variance.
    #[must_use]
    pub fn regularization(self, added: f64) -> Self {
        Self { regularization: Some(added), ..self }
    }

    fn learn(&self, sample: Sample<'_>) -> Result<MixtureModel> {
        crate::require_rows(sample, self.k)?;
        check::at_least("restarts", self.restarts, 1).and(check::at_least(
            "max_iter",
            self.max_iter,
            1,
        ))?;
        check::non_negative("tol", self.tol)
            .and(check::non_negative("regularization", self.regularization.unwrap_or(0.0)))?;
        sample.context.limits.check_matrix::<[f64; 4]>(
            "the covariances",
            self.k,
            self.covariance.len(sample.x.n_cols()),
        )?;
        let relative =
            |scatter: f64| if scatter > 0.0 { 1e-6 * scatter / sample.total_weight } else { 1e-6 };
        let added: Vec<f64> = column_moments(sample.x, sample.weights)
            .iter()
            .map(|m| self.regularization.unwrap_or(relative(m.scatter)))
            .collect();
        let mut best = None::<MixtureModel>;
        for restart in 0..self.restarts as u64 {
            let found = self.ascend(sample, &added, random::derive_seed(self.seed, restart))?;
            best = best
                .filter(|best| best.log_likelihood() >= found.log_likelihood() - 1e-9)
                .or(Some(found));
        }
        Ok(best.expect("there is a start"))
    }

    fn ascend(&self, sample: Sample<'_>, added: &[f64], seed: u64) -> Result<MixtureModel> {
        let start = KMeans::new(self.k).restarts(1).seed(seed).learn(sample)?;
        let labels = start.assign(sample.x)?;
        let around = Components::at(self.covariance, start.centres, sample.x.n_cols());
        let mut components = around.maximised(&pass(sample, &around, Some(&labels)), added)?;
        drop(labels);
        let mut history: Vec<f64> = Vec::new();
        let stop = loop {
            let sums = pass(sample, &components, None);
            let (mean, last) =
                (sums[sums.len() - 1] / sample.total_weight, history.last().copied());
            if !mean.is_finite() {
                return Err(sample.blame());
            }
            sample.context.report("Gaussian mixture", history.len(), self.max_iter, Some(-mean))?;
            history.push(mean);
            if last.is_some_and(|last| (mean - last).abs() < self.tol) {
                break StopReason::Converged;
            } else if history.len() > self.max_iter {
                break StopReason::BudgetSpent;
            }
            components = components.maximised(&sums, added)?;
        };
        Ok(MixtureModel { inputs: sample.schema.clone(), components, history, stop })
    }
}

/// Both steps in one pass: each component's sums, then the log-likelihood. With `labels`, each row
/// belongs wholly to its own component.
fn pass(sample: Sample<'_>, components: &Components, labels: Option<&[(usize, f64)]>) -> Vec<f64> {
    let (n, len) = (sample.x.n_rows(), components.sums_len());
    Chunks::at_most(n, len / 4 + 20, n * sample.x.n_cols() / (8 * len)).sum(|rows| {
        let (mut sums, mut block) = (vec![0.0; len + 1], Block::default());
        for rows in blocks(rows, ROWS) {
            block.load(sample.x.rows(rows.clone()));
            match labels {
                None => components.expect(&mut block),
                Some(labels) => {
                    block.assign(components.k(), labels[rows.clone()].iter().map(|found| found.0))
                }
            }
            sums[len] += rows
                .clone()
                .zip(&block.log_densities)
                .map(|(row, log)| sample.weight(row) * log)
                .sum::<f64>();
            components.accumulate(
                &mut block,
                sample.weights.map(|weights| &weights[rows]),
                &mut sums[..len],
            );
        }
        sums
    })
}

unsupervised!(GaussianMixture => MixtureModel);

impl Complexity for GaussianMixture {}
