//! k-means from small batches.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Complexity, Dataset, Features, FitTransform, PartialFit, Result, Rows, Sample, StopReason,
    check, random, unsupervised, with_view,
};

use super::{KMeans, KMeansModel};

/// The batches without a new low of the smoothed inertia after which a fit stops.
const PATIENCE: usize = 20;

/// k-means that moves its centres after each small batch of rows (Sculley, 2010). Choose it when
/// rows arrive in batches, or are so many that a slightly higher inertia is a fair price.
///
/// Each centre is the running mean of the rows that were given to it. It starts from
/// [`KMeans`] on a sample, and stops when the smoothed inertia has not fallen for 20 batches.
/// `partial_fit` takes one step on the rows that it is given.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `k` | | From 1 to the number of rows |
/// | `batch_size` | 1,024 | At least 1 |
/// | `max_epochs` | 100 | At least 1 |
/// | `seed` | 0 | |
///
/// A step takes `O(batch_size · k p)` time. Errors and weights are those of [`KMeans`].
///
/// ```
/// use wellfit_cluster::MiniBatchKMeans;
/// use wellfit_core::{Dataset, FitUnsupervised, PartialFit, nalgebra::dmatrix};
///
/// let settings = MiniBatchKMeans::new(1);
/// let mut model = settings.fit_unsupervised(&dmatrix![1.0; 3.0])?;
/// settings.partial_fit(&mut model, Dataset::unlabelled(&dmatrix![8.0]))?;
/// assert!((model.centers()[0] - 4.0).abs() < 1e-12);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MiniBatchKMeans {
    /// The number of clusters.
    pub k: usize,
    /// The rows of one step.
    pub batch_size: usize,
    /// The most passes over the rows.
    pub max_epochs: usize,
    /// The seed of the start and of the batches.
    pub seed: u64,
}

impl MiniBatchKMeans {
    /// The default settings for `k` clusters.
    pub fn new(k: usize) -> Self {
        Self { k, batch_size: 1024, max_epochs: 100, seed: random::DEFAULT_SEED }
    }

    wellfit_core::setters! { batch_size: usize, max_epochs: usize, seed: u64 }

    fn learn(&self, sample: Sample<'_>) -> Result<KMeansModel> {
        crate::require_rows(sample, self.k)?;
        check::at_least("batch_size", self.batch_size, 1).and(check::at_least(
            "max_epochs",
            self.max_epochs,
            1,
        ))?;
        let shuffled = |epoch: usize| {
            let mut rows = random::permutation(
                sample.x.n_rows(),
                random::derive_seed(self.seed, epoch as u64),
            );
            rows.retain(|&row| sample.weight(row) > 0.0);
            rows
        };
        let rows = shuffled(0);
        let start = &rows[..rows.len().min(self.batch_size.saturating_mul(3).max(10 * self.k))];
        let mut model = with_rows(sample, start, |part| {
            KMeans::new(self.k).seed(self.seed).restarts(3).max_iter(10).learn(part)
        })?;
        let batches = rows.len().div_ceil(self.batch_size);
        let (mut smoothed, mut least, mut waited) = (f64::NAN, f64::INFINITY, 0);
        (model.iterations, model.stop) = (0, StopReason::BudgetSpent);
        'epochs: for epoch in 1..=self.max_epochs {
            for batch in shuffled(epoch).chunks(self.batch_size) {
                sample.context.report(
                    "mini-batch k-means",
                    model.iterations,
                    batches.saturating_mul(self.max_epochs),
                    None,
                )?;
                let mean = with_rows(sample, batch, |part| {
                    step(&mut model, part).map(|()| model.inertia / part.total_weight)
                })?;
                smoothed = if smoothed.is_nan() {
                    mean
                } else {
                    smoothed + (mean - smoothed) * (2.0 / (batches + 1) as f64).max(0.1)
                };
                (least, waited) = if smoothed < least * (1.0 - 1e-4) {
                    (smoothed, 0)
                } else {
                    (least, waited + 1)
                };
                if waited == PATIENCE {
                    model.stop = StopReason::Converged;
                    break 'epochs;
                }
            }
        }
        (model.inertia, model.weights) = (0.0, vec![0.0; self.k]);
        for (row, (label, square)) in model.assign(sample.x)?.into_iter().enumerate() {
            model.inertia += sample.weight(row) * square;
            model.weights[label] += sample.weight(row);
        }
        Ok(model)
    }
}

/// Runs `body` on a copy of some rows.
fn with_rows<T>(
    sample: Sample<'_>,
    rows: &[usize],
    body: impl FnOnce(Sample<'_>) -> Result<T>,
) -> Result<T> {
    let weights: Vec<f64> = rows.iter().map(|&row| sample.weight(row)).collect();
    let part = Sample { weights: Some(&weights), total_weight: weights.iter().sum(), ..sample };
    let result =
        with_view!(sample.x, x => body(Sample { x: x.take_rows(rows).view()?.erase(), ..part }));
    result.map_err(|error| {
        if let wellfit_core::Error::Value { .. } = error { sample.blame() } else { error }
    })
}

fn step(model: &mut KMeansModel, batch: Sample<'_>) -> Result<()> {
    let (found, p) = (model.assign(batch.x)?, batch.x.n_cols());
    (model.inertia, model.iterations) = (0.0, model.iterations + 1);
    for (row, (label, square)) in
        found.into_iter().enumerate().filter(|&(row, _)| batch.weight(row) > 0.0)
    {
        model.inertia += batch.weight(row) * square;
        model.weights[label] += batch.weight(row);
        let (share, centre) =
            (batch.weight(row) / model.weights[label], &mut model.centres[label * p..][..p]);
        with_view!(batch.x, x => {
            centre.iter_mut().enumerate().for_each(|(col, value)| *value += share * (wellfit_core::Float::as_f64(x.get(row, col)) - *value));
        });
    }
    Ok(())
}

unsupervised!(MiniBatchKMeans => KMeansModel);
wellfit_core::streams_once!(MiniBatchKMeans);

impl Complexity for MiniBatchKMeans {}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for MiniBatchKMeans {}

impl<X: Features + ?Sized, Y: ?Sized> PartialFit<X, Y> for MiniBatchKMeans {
    fn partial_fit(&self, model: &mut KMeansModel, batch: Dataset<'_, X, Y>) -> Result<()> {
        check::same_len("clusters in the model", self.k, model.weights.len())?;
        Sample::with(batch, Some(&model.inputs.clone()), |batch| step(model, batch))
    }
}
