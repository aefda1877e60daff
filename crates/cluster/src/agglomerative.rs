//! Hierarchical clustering: the settings, and the tree of merges.

use serde::{Deserialize, Serialize};
use wellfit_core::{Complexity, Error, Result, Sample, Saved, check, unsupervised};

use crate::forest::Forest;
use crate::linkage::joins;

/// How far apart two clusters are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Linkage {
    /// The root of twice the inertia that merging them adds. It gives round clusters of like size.
    #[default]
    Ward,
    /// The mean distance between their rows.
    Average,
    /// The greatest distance between their rows.
    Complete,
    /// The least distance between their rows. It follows chains.
    Single,
}

/// Merges the two closest clusters until one is left, which gives a clustering for every number of
/// clusters at once. Choose it for up to some tens of thousands of rows.
///
/// Its one setting is the [`Linkage`], by default Ward's, on Euclidean distances. It takes
/// `O(n² p)` time, by nearest-neighbour chains or a minimum spanning tree (Müllner, 2011). Average
/// and complete linkage hold `n² / 2` distances, and the others one copy of the data.
///
/// It labels its own rows, and predicts no others. Missing or infinite values and sparse input are
/// errors. So are weights, since a row of weight 0 would have no place in the tree.
///
/// ```
/// use wellfit_cluster::Agglomerative;
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
///
/// let tree = Agglomerative::new().fit_unsupervised(&dmatrix![0.0; 9.0; 1.0; 30.0])?;
/// assert_eq!((tree.labels(2)?, tree.cut(2.0)?), (vec![0, 0, 0, 1], vec![0, 1, 0, 2]));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agglomerative {
    /// How far apart two clusters are.
    pub linkage: Linkage,
}

/// One merge. Rows are clusters `0..n`, and merge `i` makes cluster `n + i`, as in SciPy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// The two clusters, the lower first.
    pub clusters: [usize; 2],
    /// How far apart they were.
    pub height: f64,
    /// The rows of both.
    pub size: usize,
}

/// The tree that an [`Agglomerative`] built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dendrogram {
    merges: Vec<Merge>,
}

impl Agglomerative {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { linkage: Linkage }

    fn learn(&self, sample: Sample<'_>) -> Result<Dendrogram> {
        if sample.weights.is_some() {
            return Err(Error::data("agglomerative clustering takes no weights"));
        }
        let (n, mut joins) = (sample.x.n_rows(), joins(sample, self.linkage)?);
        joins.sort_by(|a, b| a.2.total_cmp(&b.2));
        let (mut forest, mut merges) = (Forest::new(2 * n), Vec::<Merge>::new());
        for (a, b, height) in joins {
            let (a, b) = (forest.root(a), forest.root(b));
            let size =
                |cluster: usize| cluster.checked_sub(n).map_or(1, |merge| merges[merge].size);
            let merge = Merge { clusters: [a.min(b), a.max(b)], height, size: size(a) + size(b) };
            merge.clusters.iter().for_each(|&cluster| forest.join(cluster, n + merges.len()));
            merges.push(merge);
        }
        Ok(Dendrogram { merges })
    }
}

unsupervised!(Agglomerative => Dendrogram);

impl Complexity for Agglomerative {}

impl Dendrogram {
    /// Every merge, lowest first.
    pub fn merges(&self) -> &[Merge] {
        &self.merges
    }

    /// Each row's cluster when there are `k`, numbered in order of first appearance.
    pub fn labels(&self, k: usize) -> Result<Vec<usize>> {
        let n = self.merges.len() + 1;
        check::setting(
            (1..=n).contains(&k),
            "k",
            k,
            format_args!("from 1 to the number of rows, {n}"),
        )?;
        let mut forest = Forest::new(2 * n);
        for (at, merge) in self.merges[..n - k].iter().enumerate() {
            merge.clusters.iter().for_each(|&cluster| forest.join(cluster, n + at));
        }
        Ok(forest.labels((0..n).map(Some)).into_iter().flatten().collect())
    }

    /// Each row's cluster after the merges of at most this height.
    pub fn cut(&self, height: f64) -> Result<Vec<usize>> {
        check::non_negative("height", height)?;
        self.labels(
            self.merges.len() + 1 - self.merges.partition_point(|merge| merge.height <= height),
        )
    }
}

impl Saved for Dendrogram {
    fn tag() -> String {
        "dendrogram".into()
    }

    fn validate(&self) -> Result<()> {
        let mut merges = self.merges.iter().zip(self.merges.len() + 1..);
        check::invariant(
            merges.all(|(merge, made)| merge.clusters.iter().all(|&c| c < made)),
            "a merge names a later cluster",
        )
    }
}
