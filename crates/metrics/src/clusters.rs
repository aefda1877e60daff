//! Scores of a clustering.

use std::collections::BTreeMap;

use wellfit_core::{AnyView, Error, Features, Labels, Result, Schema, check};
use wellfit_core_linalg::parallel::{Chunks, blocks, sum_by};
use wellfit_core_linalg::tiles::{Measure, Panels, Tiled};
use wellfit_core_linalg::{Real, vectorized};

/// The weight of each pair of clusters that shares rows, and of each side's clusters.
fn overlaps<A: Labels + ?Sized, B: Labels + ?Sized>(
    a: &A,
    b: &B,
    weights: Option<&[f64]>,
) -> Result<[Vec<f64>; 3]> {
    let ((a_classes, a), (b_classes, b)) = (a.encode()?, b.encode()?);
    check::same_len("labels", a.len(), b.len()).and(check::weights(weights, a.len()))?;
    let (mut both, mut first, mut second) =
        (BTreeMap::new(), vec![0.0; a_classes.len()], vec![0.0; b_classes.len()]);
    for (row, (a, b)) in a.into_iter().zip(b).enumerate() {
        let weight = weights.map_or(1.0, |weights| weights[row]);
        *both.entry((a, b)).or_insert(0.0) += weight;
        first[a as usize] += weight;
        second[b as usize] += weight;
    }
    Ok([both.into_values().collect(), first, second])
}

/// How far two clusterings agree on which pairs of rows belong together: 1 if wholly, and about 0
/// by chance (Hubert and Arabie, 1985). The labels' names do not matter.
///
/// It counts pairs, so weights must be whole numbers.
pub fn adjusted_rand_index<A: Labels + ?Sized, B: Labels + ?Sized>(
    a: &A,
    b: &B,
    weights: Option<&[f64]>,
) -> Result<f64> {
    let sizes = overlaps(a, b, weights)?;
    require_whole(weights)?;
    let pairs = |size: f64| size * (size - 1.0) / 2.0;
    let all = pairs(sizes[0].iter().sum());
    let [both, first, second] = sizes.map(|sizes| sizes.into_iter().map(pairs).sum::<f64>());
    if both == first && both == second {
        return Ok(1.0);
    }
    let by_chance = first / all * second;
    Ok((both - by_chance) / ((first + second) / 2.0 - by_chance))
}

fn require_whole(weights: Option<&[f64]>) -> Result<()> {
    let row = weights.and_then(|weights| weights.iter().position(|weight| weight.fract() != 0.0));
    row.map_or(Ok(()), |row| {
        Err(Error::value(
            row,
            "the weights",
            "this score counts pairs of rows, so weights must be whole",
        ))
    })
}

/// The mutual information of two clusterings over the mean of their entropies, from 0 to 1. It is 1
/// if both have a single cluster.
pub fn normalized_mutual_information<A: Labels + ?Sized, B: Labels + ?Sized>(
    a: &A,
    b: &B,
    weights: Option<&[f64]>,
) -> Result<f64> {
    let entropy = |sizes: Vec<f64>| {
        let total: f64 = sizes.iter().sum();
        sizes
            .iter()
            .filter(|&&size| size > 0.0)
            .map(|size| size / total * (total / size).ln())
            .sum::<f64>()
    };
    let [both, first, second] = overlaps(a, b, weights)?.map(entropy);
    Ok(if first + second > 0.0 {
        (2.0 - 2.0 * both / (first + second)).clamp(0.0, 1.0)
    } else {
        1.0
    })
}

/// How much nearer each row is to its own cluster than to the next, from −1 to 1 (Rousseeuw, 1987).
///
/// With `a` its mean Euclidean distance from the rest of its cluster, and `b` the least such mean
/// for another cluster, it is `(b − a) / max(a, b)`; a row alone in its cluster gets 0. It takes
/// `O(n² p)` time and copies the data. Weights must be whole numbers, and one cluster is an error.
pub fn silhouettes<X: Features + ?Sized, Y: Labels + ?Sized>(
    x: &X,
    labels: &Y,
    weights: Option<&[f64]>,
) -> Result<Vec<f64>> {
    let (input, (classes, codes)) = (x.features()?, labels.encode()?);
    check::same_len("labels", x.n_rows(), codes.len()).and(check::weights(weights, codes.len()))?;
    require_whole(weights)?;
    of_rows(input.dense()?.erase(), &input.schema(), &codes, classes.len(), weights)
}

/// The mean of the [`silhouettes`].
pub fn silhouette<X: Features + ?Sized, Y: Labels + ?Sized>(
    x: &X,
    labels: &Y,
    weights: Option<&[f64]>,
) -> Result<f64> {
    let each = silhouettes(x, labels, weights)?;
    Ok(sum_by(each.len(), |row| weights.map_or(1.0, |weights| weights[row]) * each[row])
        / check::weights(weights, each.len())?)
}

fn of_rows(
    x: AnyView<'_>,
    schema: &Schema,
    codes: &[u32],
    n_clusters: usize,
    weights: Option<&[f64]>,
) -> Result<Vec<f64>> {
    const ROWS: usize = 64;
    let (n, p) = (x.n_rows(), x.n_cols());
    let mut values = vec![0.0; n * p];
    if !f64::read_rows(x, &vec![0.0; p], 1.0, &mut values) {
        return Err(schema.blame(x, false));
    }
    let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
    let mut order: Vec<u32> = (0..n as u32).collect();
    order.sort_by_key(|&row| codes[row as usize]);
    let mut sizes = vec![0.0; n_clusters];
    order.iter().for_each(|&row| sizes[codes[row as usize] as usize] += weight(row));
    if sizes.iter().filter(|&&size| size > 0.0).count() < 2 {
        return Err(Error::data("a silhouette needs at least two clusters"));
    }
    // Runs of rows, each with its weights and the places where its clusters end.
    let run = |rows: &[u32]| {
        let clusters = rows
            .chunk_by(|&a, &b| codes[a as usize] == codes[b as usize])
            .map(|rows| (codes[rows[0] as usize] as usize, rows.len()));
        (
            Panels::new(&values, p, rows),
            rows.iter().map(|&row| weight(row)).collect::<Vec<_>>(),
            clusters.collect::<Vec<_>>(),
        )
    };
    let runs: Vec<_> = order.chunks(512).map(run).collect();
    let mut scores = vec![0.0; n];
    let finite = Chunks::new(n, n * p / 4).fill_rows(&mut scores, |chunk, scores| {
        let mut tile = vec![0.0; ROWS * runs[0].0.stride()];
        for (rows, scores) in blocks(chunk, ROWS).zip(scores.chunks_mut(ROWS)) {
            let (listed, mut sums) = (
                (rows.start as u32..rows.end as u32).collect::<Vec<_>>(),
                vec![0.0; rows.len() * n_clusters],
            );
            for (panels, weights, clusters) in &runs {
                f64::tile(Measure::Squared, None, &values, &listed, panels, &mut tile);
                vectorized(
                    #[inline(always)]
                    || {
                        tile[..rows.len() * panels.stride()]
                            .iter_mut()
                            .for_each(|square| *square = square.sqrt())
                    },
                );
                for (sums, distances) in
                    sums.chunks_exact_mut(n_clusters).zip(tile.chunks(panels.stride()))
                {
                    clusters.iter().fold(0, |at, &(cluster, len)| {
                        sums[cluster] += f64::dot(&distances[at..at + len], &weights[at..at + len]);
                        at + len
                    });
                }
            }
            for ((score, sums), row) in
                scores.iter_mut().zip(sums.chunks_exact(n_clusters)).zip(rows)
            {
                let (own, size) =
                    (codes[row] as usize, sizes[codes[row] as usize] - weight(row as u32).min(1.0));
                let others = (0..n_clusters).filter(|&other| other != own && sizes[other] > 0.0);
                let (a, b) = (
                    sums[own] / size,
                    others.map(|other| sums[other] / sizes[other]).fold(f64::INFINITY, f64::min),
                );
                *score = if size > 0.0 && a.max(b) > 0.0 { (b - a) / a.max(b) } else { 0.0 };
            }
        }
        scores.iter().all(|score| score.is_finite())
    });
    if finite { Ok(scores) } else { Err(schema.blame(x, false)) }
}
