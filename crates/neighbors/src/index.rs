//! The index, and its queries.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyView, Error, Features, Float, Layout, Limits, Result, Saved, Schema, Scratch, View, check,
};
use wellfit_core_linalg::parallel;

use crate::Distance;
use crate::best::{Best, Found, Goal};
use crate::brute::Brute;
use crate::points::{Points, push_row};
use crate::sketch::BATCH;
use crate::tree::Tree;

/// How an index searches. The answer is the same, to the bit, with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algorithm {
    /// A tree for few columns, and else brute force.
    #[default]
    Auto,
    /// A k-d tree.
    Tree,
    /// Blocks of rows against blocks of queries, with bounds that skip most exact distances.
    BruteForce,
}

/// Exact search for the nearest rows.
///
/// Distances are computed in `f64` from the differences, so columns may be far from 0. Of rows at
/// the same distance, the earlier counts as nearer.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `distance` | Euclidean | See [`Distance`] |
/// | `algorithm` | Auto | See [`Algorithm`] |
/// | `limits` | 16 GB | The largest answer |
///
/// Indexing `n` rows of `p` columns takes `O(n p log n)` time, and at most three times the memory
/// of the rows. A query takes `O(n p)` time at worst, and about `O(log n)` with few columns.
///
/// Missing or infinite values, sparse input and asking for more rows than there are are errors.
///
/// ```
/// use wellfit_core::nalgebra::dmatrix;
/// use wellfit_neighbors::{Distance, NeighborSearch};
///
/// let x = dmatrix![0.0, 0.0; 1.0, 1.0; 5.0, 5.0];
/// let index = NeighborSearch::new().distance(Distance::Manhattan).index(&x)?;
/// assert_eq!(index.within(&dmatrix![1.0, 2.0], 3.0)?.indices(0), [1, 0]);
/// assert_eq!(index.nearest_others(1)?.distances(2), [8.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NeighborSearch {
    /// How far apart two rows are.
    pub distance: Distance,
    /// How to search.
    pub algorithm: Algorithm,
    /// The size past which an answer is refused.
    pub limits: Limits,
}

impl NeighborSearch {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { distance: Distance, algorithm: Algorithm, limits: Limits }

    /// Copies the rows of `x` into an index.
    pub fn index<X: Features + ?Sized>(&self, x: &X) -> Result<NeighborIndex> {
        let input = x.features()?;
        self.index_rows(input.dense()?.erase(), input.schema(), None)
    }

    /// Indexes all rows, or only those that are `kept`.
    pub(crate) fn index_rows(
        &self,
        x: AnyView<'_>,
        inputs: Schema,
        kept: Option<&[usize]>,
    ) -> Result<NeighborIndex> {
        self.distance.check()?;
        check::weights(None, x.n_rows())?;
        check_count(x.n_rows())?;
        let mut points = Points::new(x, &inputs, self.distance)?;
        kept.inspect(|rows| points.retain(rows));
        let index = NeighborIndex { search: *self, inputs, points, engine: Arc::default() };
        index.engine();
        Ok(index)
    }
}

fn check_count(rows: usize) -> Result<()> {
    u32::try_from(rows).map(drop).map_err(|_| Error::data("a search takes fewer than 2³² rows"))
}

#[derive(Debug)]
enum Engine {
    Tree(Tree),
    Brute(Brute),
}

/// Rows that are ready to be searched; [`NeighborSearch::index`] makes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NeighborIndex {
    search: NeighborSearch,
    inputs: Schema,
    points: Points,
    /// A loaded index builds this again on first use.
    #[serde(skip)]
    engine: Arc<OnceLock<Engine>>,
}

impl PartialEq for NeighborIndex {
    fn eq(&self, other: &Self) -> bool {
        (&self.search, &self.inputs, &self.points) == (&other.search, &other.inputs, &other.points)
    }
}

/// The neighbours of each query, nearest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbors {
    offsets: Vec<usize>,
    indices: Vec<usize>,
    distances: Vec<f64>,
}

impl Neighbors {
    /// The number of queries.
    pub fn n_queries(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The rows that one query found.
    ///
    /// # Panics
    /// If there is no such query.
    pub fn indices(&self, query: usize) -> &[usize] {
        &self.indices[self.offsets[query]..self.offsets[query + 1]]
    }

    /// The distance to each of [`indices`](Self::indices).
    ///
    /// # Panics
    /// If there is no such query.
    pub fn distances(&self, query: usize) -> &[f64] {
        &self.distances[self.offsets[query]..self.offsets[query + 1]]
    }
}

fn overflow() -> Error {
    Error::data("the values are so large that their distances overflow; rescale them")
}

impl NeighborIndex {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.points.len()
    }

    /// The columns of the rows.
    pub fn inputs(&self) -> &Schema {
        &self.inputs
    }

    /// The algorithm in use, which is never [`Algorithm::Auto`].
    pub fn algorithm(&self) -> Algorithm {
        match self.search.algorithm {
            Algorithm::Auto if self.inputs.len() <= 10 => Algorithm::Tree,
            Algorithm::Auto => Algorithm::BruteForce,
            chosen => chosen,
        }
    }

    /// The `k` nearest rows to each row of `queries`.
    pub fn nearest<X: Features + ?Sized>(&self, queries: &X, k: usize) -> Result<Neighbors> {
        self.check_k(k, self.n_rows())?;
        self.find(&self.queries(queries)?, Goal::nearest(k), Keep::All)
    }

    /// The `k` nearest other rows to each row of the index.
    pub fn nearest_others(&self, k: usize) -> Result<Neighbors> {
        self.check_k(k, self.n_rows() - 1)?;
        self.find(&self.points, Goal::nearest(k + 1), Keep::Others)
    }

    /// All rows at a distance of at most `radius` from each row of `queries`.
    pub fn within<X: Features + ?Sized>(&self, queries: &X, radius: f64) -> Result<Neighbors> {
        check::non_negative("radius", radius)?;
        let goal = Goal { k: usize::MAX, within: self.search.distance.sum_above(radius) };
        if goal.within.is_infinite() {
            return Err(overflow());
        }
        self.find(&self.queries(queries)?, goal, Keep::Within(radius))
    }

    pub(crate) fn check_k(&self, k: usize, available: usize) -> Result<()> {
        check::at_least("k", k, 1)?;
        if k <= available {
            return Ok(());
        }
        Err(Error::Data(format!("k is {k}, but there are only {available} rows to choose from")))
    }

    fn queries<X: Features + ?Sized>(&self, x: &X) -> Result<Points> {
        check_count(x.n_rows())?;
        let input = x.features_like(&self.inputs)?;
        Points::new(input.dense()?.erase(), &self.inputs, self.search.distance)
    }

    fn engine(&self) -> &Engine {
        self.engine.get().unwrap_or_else(|| {
            // Building inside the cell could deadlock: a waiting thread may take up another query.
            let built = match self.algorithm() {
                Algorithm::Tree => Engine::Tree(Tree::new(&self.points)),
                _ => Engine::Brute(Brute::new(&self.points, self.search.distance.power())),
            };
            self.engine.get_or_init(|| built)
        })
    }

    fn search(&self, queries: &[f64], best: &mut [Best<'_>], scratch: &mut Scratch) {
        let (points, power) = (&self.points, self.search.distance.power());
        match self.engine() {
            Engine::Brute(brute) => brute.search(points, power, queries, best, scratch),
            Engine::Tree(tree) => (queries.chunks(points.cols).zip(best))
                .for_each(|(query, best)| tree.search(points, power, query, best)),
        }
    }

    fn find(&self, queries: &Points, goal: Goal, keep: Keep) -> Result<Neighbors> {
        let (n, cols, distance) = (queries.len(), queries.cols, self.search.distance);
        // Each neighbour is held twice: in its batch's list, and in the answer.
        let check_size =
            |count: f64| self.search.limits.check("the list of neighbours", 32.0 * count);
        if goal.k != usize::MAX {
            check_size(n as f64 * goal.k as f64)?;
        }
        let (order, work) = match self.engine() {
            Engine::Tree(_) => (queries.spatial_order(BATCH), 4096),
            Engine::Brute(brute) => (brute.query_order(queries), 4096 + self.n_rows() * cols / 16),
        };
        let (batches, total): (Vec<&[u32]>, _) =
            (order.chunks(BATCH).collect(), AtomicUsize::new(0));
        let search = |batch: usize| -> Result<(Vec<usize>, Vec<Found>)> {
            check_size(total.load(Ordering::Relaxed) as f64)?;
            let rows = batches[batch];
            let mut values = vec![0.0; rows.len() * cols];
            values
                .chunks_mut(cols)
                .zip(rows)
                .for_each(|(out, &row)| queries.read(row as usize, out));
            let mut lists = vec![Vec::new(); rows.len()];
            let mut best: Vec<_> = lists.iter_mut().map(|list| Best::new(goal, list)).collect();
            self.search(&values, &mut best, &mut Scratch::new());
            let (mut ends, mut all) = (vec![0], Vec::new());
            for (best, &query) in best.iter_mut().zip(rows) {
                let found = best.finish();
                if goal.k != usize::MAX && found.len() < goal.k {
                    return Err(overflow());
                }
                let found = found.iter().map(|&[sum, row]| [distance.of_sum(sum), row]);
                match keep {
                    Keep::All => all.extend(found),
                    Keep::Others => {
                        all.extend(found.filter(|f| f[1] != f64::from(query)).take(goal.k - 1))
                    }
                    Keep::Within(radius) => all.extend(found.filter(|f| f[0] <= radius)),
                }
                ends.push(all.len());
            }
            total.fetch_add(all.len(), Ordering::Relaxed);
            Ok((ends, all))
        };
        let found: Vec<_> = parallel::map(batches.len(), BATCH * work, search)
            .into_iter()
            .collect::<Result<_>>()?;
        let total = total.into_inner();
        check_size(total as f64)?;
        let mut places = vec![0; n];
        order.iter().enumerate().for_each(|(place, &query)| places[query as usize] = place);
        let (indices, distances) = (Vec::with_capacity(total), Vec::with_capacity(total));
        let mut answer = Neighbors { offsets: vec![0], indices, distances };
        for place in places {
            let ((ends, all), at) = (&found[place / BATCH], place % BATCH);
            let list = &all[ends[at]..ends[at + 1]];
            answer.distances.extend(list.iter().map(|found| found[0]));
            answer.indices.extend(list.iter().map(|found| found[1] as usize));
            answer.offsets.push(answer.indices.len());
        }
        Ok(answer)
    }

    /// Hands `body` the distances and rows of the `k` nearest to `row`, without allocating.
    pub(crate) fn with_nearest<F: Float, T>(
        &self,
        row: &[F],
        k: usize,
        scratch: &mut Scratch,
        body: impl FnOnce(&[Found], &mut Scratch) -> T,
    ) -> Result<T> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        if !row.iter().all(|value| value.is_finite()) {
            return Err(self
                .inputs
                .blame(View::new(row, 1, row.len(), Layout::RowMajor).erase(), false));
        }
        scratch.with(|query, scratch| {
            push_row(self.search.distance, row.iter().map(|value| value.as_f64()), query);
            scratch.with(|list, scratch| {
                let mut best = [Best::new(Goal::nearest(k), list)];
                self.search(query, &mut best, scratch);
                let count = best[0].finish().len();
                let found = &mut list.as_chunks_mut::<2>().0[..count];
                found.iter_mut().for_each(|found| found[0] = self.search.distance.of_sum(found[0]));
                if count < k { Err(overflow()) } else { Ok(body(found, scratch)) }
            })
        })
    }
}

/// Which of the rows that a search found go into its answer.
#[derive(Clone, Copy)]
enum Keep {
    All,
    Others,
    Within(f64),
}

impl Saved for NeighborIndex {
    fn tag() -> String {
        "neighbor-index".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.search.distance.check().is_ok(), "its distance is out of range")?;
        check::invariant(!self.inputs.is_empty(), "it has no columns")?;
        let extra = usize::from(self.search.distance == Distance::Cosine);
        self.points.validate(self.inputs.len().saturating_add(extra))
    }
}
