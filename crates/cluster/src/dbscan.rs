//! Clustering by density.

use serde::{Deserialize, Serialize};
use wellfit_core::{Complexity, Result, Sample, Saved, check, unsupervised, with_view};
use wellfit_core_linalg::parallel::blocks;
use wellfit_neighbors::{Distance, NeighborSearch};

use crate::forest::Forest;

/// The most neighbours held at a time, however large the radius.
const MAX_PAIRS: usize = 1 << 25;

/// Finds clusters of any shape as connected dense regions, and calls the other rows noise (Ester
/// and others, 1996). Choose it when the number of clusters is unknown, and their density alike.
///
/// A row is a core row if the rows within `eps` of it, itself included, weigh at least
/// `min_samples`. Core rows within `eps` of each other share a cluster. Any other row joins that of
/// its nearest core row within `eps`, so unlike in scikit-learn the order of the rows does not matter.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `eps` | | Finite and above 0 |
/// | `min_samples` | 5 | At least 1 |
/// | `distance` | Euclidean | See [`Distance`] |
///
/// Its time is that of a radius search for each row, and it holds the neighbours of only a few rows
/// at a time. It labels its own rows, and predicts no others. Missing or infinite values and sparse
/// input are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_cluster::Dbscan;
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
///
/// let found = Dbscan::new(1.5).min_samples(3).fit_unsupervised(&dmatrix![0.0; 1.0; 2.0; 9.0])?;
/// assert_eq!(found.labels, [Some(0), Some(0), Some(0), None]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dbscan {
    /// The radius of a neighbourhood.
    pub eps: f64,
    /// The least weight of a core row's neighbourhood.
    pub min_samples: usize,
    /// How far apart two rows are.
    pub distance: Distance,
}

/// The clusters that a [`Dbscan`] found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DbscanModel {
    /// Each row's cluster, numbered in order of first appearance; `None` is noise.
    pub labels: Vec<Option<usize>>,
    /// Whether each row is a core row.
    pub core: Vec<bool>,
}

impl Dbscan {
    /// The default settings for the radius `eps`.
    pub fn new(eps: f64) -> Self {
        Self { eps, min_samples: 5, distance: Distance::Euclidean }
    }

    wellfit_core::setters! { min_samples: usize, distance: Distance }

    fn learn(&self, sample: Sample<'_>) -> Result<DbscanModel> {
        check::positive("eps", self.eps).and(check::at_least(
            "min_samples",
            self.min_samples,
            1,
        ))?;
        let n = sample.x.n_rows();
        let index =
            with_view!(sample.x, x => NeighborSearch::new().distance(self.distance).index(&x))?;
        let (mut forest, mut core) = (Forest::new(n), vec![false; n]);
        // Each row's nearest core row so far, and its distance.
        let mut nearest = vec![(None, f64::INFINITY); n];
        for rows in blocks(0..n, (MAX_PAIRS / n).clamp(64, 4096)) {
            sample.context.report("DBSCAN", rows.start, n, None)?;
            let found = with_view!(sample.x, x => index.within(&x.rows(rows.clone()), self.eps))?;
            for (query, row) in rows.enumerate() {
                let weight: f64 =
                    found.indices(query).iter().map(|&other| sample.weight(other)).sum();
                core[row] = sample.weight(row) > 0.0 && weight >= self.min_samples as f64;
                // A later core row finds this one in its turn.
                for (&other, &distance) in
                    found.indices(query).iter().zip(found.distances(query)).filter(|_| core[row])
                {
                    if core[other] {
                        forest.join(row.max(other), row.min(other));
                    } else if distance < nearest[other].1 {
                        nearest[other] = (Some(row), distance);
                    }
                }
            }
        }
        Ok(DbscanModel {
            labels: forest
                .labels((0..n).map(|row| if core[row] { Some(row) } else { nearest[row].0 })),
            core,
        })
    }
}

unsupervised!(Dbscan => DbscanModel);

impl Complexity for Dbscan {}

impl DbscanModel {
    /// The number of clusters.
    pub fn n_clusters(&self) -> usize {
        self.labels.iter().flatten().max().map_or(0, |last| last.saturating_add(1))
    }
}

impl Saved for DbscanModel {
    fn tag() -> String {
        "dbscan".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.labels.len() == self.core.len(), "its labels do not match its rows")
    }
}
