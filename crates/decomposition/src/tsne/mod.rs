//! t-SNE: the settings, and the descent.

mod affinities;
mod repulsion;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{Complexity, Error, Result, Sample, Saved, check, random, unsupervised};
use wellfit_optim::AdaptiveGains;

use crate::Pca;
use affinities::Affinities;
use repulsion::Tree;

/// The points that one vector of forces covers.
const LANES: usize = 16;

/// Up to this many rows, every pair is used unless `exact` says otherwise.
const EXACT_ROWS: usize = 500;

/// How large a cell may be, against its distance, and still act as one point.
const OPENING: f32 = 0.5;

/// Lays rows out in a plane so that neighbours stay neighbours (van der Maaten and Hinton, 2008).
/// It is for looking at data: the sizes of clusters and the gaps between them mean little.
///
/// It lowers the Kullback-Leibler divergence between Gaussian neighbourhoods of the rows and
/// Student-t ones of the points, from a PCA start. The first 250 iterations, or the first third of
/// fewer than 750, exaggerate the attraction. The rate is the number of rows over the exaggeration
/// (Belkina and others, 2019).
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `perplexity` | 30 | About how many neighbours count; from 1 to below the number of rows less 1 |
/// | `dimensions` | 2 | 1, 2 or 3 |
/// | `iterations` | 750 | At least 1; all are run |
/// | `exaggeration` | 12 | At least 1 |
/// | `exact` | Up to 500 rows | Whether to use every pair, in `O(n²)` time and memory |
/// | `seed` | 0 | A slight jitter of the start |
///
/// Otherwise each row attracts its `3 · perplexity` exact nearest neighbours, and a Barnes-Hut tree
/// sums the repulsion in `O(n log n)` time an iteration. It embeds its own rows, and transforms no
/// others. Missing or infinite values, sparse input and weights are errors.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::DMatrix};
/// use wellfit_decomposition::Tsne;
///
/// let x = DMatrix::from_fn(40, 3, |row, col| (row / 20 * 50 + row * (col + 1) % 7) as f64);
/// let points = Tsne::new().perplexity(8.0).fit_unsupervised(&x)?.points();
/// assert!((points.row(0) - points.row(1)).norm() < (points.row(0) - points.row(39)).norm());
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tsne {
    /// About how many neighbours of a row count.
    pub perplexity: f64,
    /// The columns of the result.
    pub dimensions: usize,
    /// The steps of the descent.
    pub iterations: usize,
    /// The factor on the attraction in the first steps.
    pub exaggeration: f64,
    /// Whether to use every pair of rows.
    pub exact: Option<bool>,
    /// The seed of the start's jitter.
    pub seed: u64,
}

impl Default for Tsne {
    fn default() -> Self {
        Self {
            perplexity: 30.0,
            dimensions: 2,
            iterations: 750,
            exaggeration: 12.0,
            exact: None,
            seed: random::DEFAULT_SEED,
        }
    }
}

/// The points that a [`Tsne`] found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embedding {
    /// Row after row.
    values: Vec<f32>,
    dimensions: usize,
    kl_divergence: f64,
}

impl Tsne {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { perplexity: f64, dimensions: usize, iterations: usize, exaggeration: f64, seed: u64 }

    /// Sets whether to use every pair of rows.
    #[must_use]
    pub fn exact(self, exact: bool) -> Self {
        Self { exact: Some(exact), ..self }
    }

    fn learn(&self, sample: Sample<'_>) -> Result<Embedding> {
        let (n, &Self { perplexity, exaggeration, .. }) = (sample.x.n_rows(), self);
        let allowed = format_args!("from 1 to below the number of other rows, {}", n - 1);
        check::setting(
            (1.0..(n - 1) as f64).contains(&perplexity),
            "perplexity",
            perplexity,
            allowed,
        )?;
        check::setting(
            (1.0..1e6).contains(&exaggeration),
            "exaggeration",
            exaggeration,
            "from 1 to a million",
        )?;
        check::at_least("iterations", self.iterations, 1)?;
        if sample.weights.is_some() {
            return Err(Error::data("t-SNE takes no weights"));
        }
        match self.dimensions {
            1 => self.embed::<1>(sample),
            2 => self.embed::<2>(sample),
            3 => self.embed::<3>(sample),
            other => Err(Error::setting("dimensions", other, "1, 2 or 3")),
        }
    }

    /// The principal components, so small that nothing repels yet.
    fn start<const D: usize>(&self, sample: Sample<'_>) -> Result<Vec<[f32; D]>> {
        let n = sample.x.n_rows();
        let pca = Pca::new().components(D.min(sample.x.n_cols())).learn(sample)?;
        let (scores, deviation) =
            (pca.projection.scores::<f64>(sample.x)?, pca.variances()[0].sqrt());
        let mut generator = random::generator(self.seed, 0);
        let mut value = |at: usize| {
            let score =
                scores.get(at).filter(|_| deviation > 0.0).map_or(0.0, |score| score / deviation);
            (1e-4 * score + 1e-6 * (generator.random::<f64>() - 0.5)) as f32
        };
        Ok((0..n).map(|row| std::array::from_fn(|axis| value(axis * n + row))).collect())
    }

    fn embed<const D: usize>(&self, sample: Sample<'_>) -> Result<Embedding> {
        let n = sample.x.n_rows();
        let exact = self.exact.unwrap_or(n <= EXACT_ROWS);
        let neighbours = if exact { n - 1 } else { ((3.0 * self.perplexity) as usize).min(n - 1) };
        let mut points = self.start::<D>(sample)?;
        let affinities = Affinities::new(sample, neighbours, self.perplexity)?;
        let (mut tree, mut gradient) =
            (Tree::new(n, if exact { 0.0 } else { OPENING }), vec![[0.0; D]; n]);
        let (early, mut rule) = ((self.iterations / 3).min(250), AdaptiveGains::new(n * D, 0.8));
        for step in 0..self.iterations {
            // The divergence costs a logarithm for each pair, so it is found only now and then.
            let total = tree.repel(&points, step % 10 == 0, &mut gradient);
            let loss = (sample.context.observer.is_some() && step % 50 == 0)
                .then(|| affinities.divergence(&points, total));
            sample.context.report("t-SNE", step, self.iterations, loss)?;
            let exaggeration = if step < early { self.exaggeration } else { 1.0 };
            affinities.attract(&points, exaggeration as f32, -total.recip() as f32, &mut gradient);
            rule.step(
                points.as_flattened_mut(),
                gradient.as_flattened(),
                (n as f64 / exaggeration) as f32,
                5.0,
            );
        }
        let kl_divergence =
            affinities.divergence(&points, tree.repel(&points, true, &mut gradient));
        let centre: [f64; D] = std::array::from_fn(|axis| {
            points.iter().map(|point| f64::from(point[axis])).sum::<f64>() / n as f64
        });
        let values = points
            .iter()
            .flat_map(|point| point.iter().zip(centre).map(|(value, centre)| value - centre as f32))
            .collect();
        Ok(Embedding { values, dimensions: D, kl_divergence })
    }
}

unsupervised!(Tsne => Embedding);

impl Complexity for Tsne {}

impl Embedding {
    /// Each row's point. They are centred on the origin.
    pub fn points(&self) -> DMatrix<f64> {
        DMatrix::from_row_iterator(
            self.values.len() / self.dimensions,
            self.dimensions,
            self.values.iter().map(|&value| value.into()),
        )
    }

    /// The final Kullback-Leibler divergence; less is better for the same rows and perplexity.
    pub fn kl_divergence(&self) -> f64 {
        self.kl_divergence
    }
}

impl Saved for Embedding {
    fn tag() -> String {
        "embedding".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(
            (1..=3).contains(&self.dimensions) && self.values.len().is_multiple_of(self.dimensions),
            "its points are incomplete",
        )
    }
}
