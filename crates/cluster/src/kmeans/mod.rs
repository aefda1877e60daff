//! k-means: its settings and restarts.

mod kernels;
mod lloyd;
mod mini_batch;
mod model;
mod nearby;
mod scan;
mod seeding;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Complexity, Features, FitTransform, Result, Sample, View, check, random, unsupervised,
    with_view,
};
use wellfit_core_linalg::{column_moments, gather_moments};

pub use mini_batch::MiniBatchKMeans;
pub use model::KMeansModel;

use kernels::Scalar;
use lloyd::Lloyd;

/// Splits rows into `k` round clusters of about equal spread. It is the first clustering to try.
///
/// It lowers the inertia `Σ wᵢ ‖xᵢ − centre(xᵢ)‖²` by Lloyd's iteration. That has local minima, so
/// it starts several times from greedy k-means++ seeds (Arthur and Vassilvitskii, 2007) and keeps
/// the best. Bounds on groups of centres (Ding and others, 2015) skip most distances without
/// changing the result; with few columns, a row meets only the centres around its own.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `k` | | From 1 to the number of rows |
/// | `restarts` | 4, or 1 from given `centers` | At least 1 |
/// | `max_iter` | 300 | At least 1 |
/// | `tol` | `1e-4` | It stops when the centres' squared movement is below this share of a column's mean variance |
/// | `seed` | 0 | |
///
/// An iteration takes at most `O(n k p)` time. Beside the data it keeps a few numbers for each row.
/// An empty cluster moves to the row that is furthest from its centre; with fewer than `k` distinct
/// rows, some stay empty. Missing or infinite values and sparse input are errors. Weights count as
/// repeated rows, in the seeding only in distribution.
///
/// ```
/// use wellfit_cluster::KMeans;
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
///
/// let start = KMeans::new(2).centers(&dmatrix![0.0; 1.0]);
/// let model = start.fit_unsupervised(&dmatrix![0.0; 1.0; 10.0; 11.0])?;
/// assert_eq!((model.centers(), model.inertia()), (dmatrix![0.5; 10.5], 1.0));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KMeans {
    /// The number of clusters.
    pub k: usize,
    /// How many times to start.
    pub restarts: Option<usize>,
    /// The most iterations of one start.
    pub max_iter: usize,
    /// How little the centres must move for it to stop.
    pub tol: f64,
    /// The seed of the starts.
    pub seed: u64,
    /// The centres to start from, instead of seeding.
    pub centers: Option<Vec<Vec<f64>>>,
}

impl KMeans {
    /// The default settings for `k` clusters.
    pub fn new(k: usize) -> Self {
        Self {
            k,
            restarts: None,
            max_iter: 300,
            tol: 1e-4,
            seed: random::DEFAULT_SEED,
            centers: None,
        }
    }

    wellfit_core::setters! { max_iter: usize, tol: f64, seed: u64 }

    /// Sets how many times to start.
    #[must_use]
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts: Some(restarts), ..self }
    }

    /// Starts from these centres, one for each row.
    #[must_use]
    pub fn centers(self, centers: &DMatrix<f64>) -> Self {
        Self {
            centers: Some(centers.row_iter().map(|row| row.iter().copied().collect()).collect()),
            ..self
        }
    }

    pub(crate) fn learn(&self, sample: Sample<'_>) -> Result<KMeansModel> {
        crate::require_rows(sample, self.k)?;
        check::at_least("max_iter", self.max_iter, 1)?;
        check::non_negative("tol", self.tol)?;
        let restarts = self.restarts.unwrap_or(if self.centers.is_some() { 1 } else { 4 });
        check::at_least("restarts", restarts, 1)?;
        if let Some(centers) = &self.centers {
            check::setting(restarts == 1, "restarts", restarts, "1 when the centres are given")?;
            check::same_len("centres", self.k, centers.len())?;
            for centre in centers {
                check::same_len("values in a centre", sample.x.n_cols(), centre.len())
                    .and(check::finite("a centre", centre))?;
            }
        }
        with_view!(sample.x, x => self.best_of(restarts, x, sample))
    }

    fn best_of<T: Scalar>(
        &self,
        restarts: usize,
        x: View<'_, T>,
        sample: Sample<'_>,
    ) -> Result<KMeansModel> {
        let moments =
            gather_moments(column_moments(sample.x, sample.weights), sample.context.collective)?;
        let variance = moments.iter().map(|m| m.scatter).sum::<f64>() / sample.total_weight;
        if !variance.is_finite() {
            return Err(sample.blame());
        }
        let (mean, mut best) =
            (moments.iter().map(|m| m.mean).collect::<Vec<_>>(), None::<KMeansModel>);
        for restart in 0..restarts as u64 {
            let centres = match &self.centers {
                Some(centers) => centers.iter().flatten().map(|&value| T::of(value)).collect(),
                None => seeding::seed(x, sample, self.k, random::generator(self.seed, restart))?,
            };
            let found =
                Lloyd::new(x, sample, &mean, variance, centres).run(self.max_iter, self.tol)?;
            // Starts that reach the same minimum differ by rounding, which must not pick among them.
            best = best
                .filter(|best| best.inertia() <= found.inertia() * (1.0 + 1e-6))
                .or(Some(found));
        }
        Ok(best.expect("there is a start"))
    }
}

unsupervised!(KMeans => KMeansModel, with_shard);

impl Complexity for KMeans {}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for KMeans {}
