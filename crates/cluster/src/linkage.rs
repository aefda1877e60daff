//! Finding the merges of a hierarchy.

use rayon::prelude::*;
use wellfit_core::{Result, Sample};
use wellfit_core_linalg::parallel::Chunks;
use wellfit_core_linalg::vectorized;

use crate::Linkage;

/// A row of each of two clusters, and the height at which they merge.
type Join = (usize, usize, f64);

/// Points, column after column. Removing one moves the last into its place.
struct Points {
    columns: Vec<Vec<f64>>,
}

impl Points {
    fn new(sample: Sample<'_>) -> Result<Self> {
        let x = sample.x;
        let columns: Vec<Vec<f64>> = (0..x.n_cols())
            .map(|col| (0..x.n_rows()).map(|row| x.get(row, col) - x.get(0, col)).collect())
            .collect();
        let size: f64 = columns.iter().flatten().map(|value| value * value).sum();
        if (8.0 * size * x.n_rows() as f64).is_finite() {
            Ok(Self { columns })
        } else {
            Err(sample.blame())
        }
    }

    /// The squared distances from point `from` to the first points, as many as `out` holds.
    fn squares(&self, from: usize, out: &mut [f64]) {
        Chunks::new(out.len(), self.columns.len() / 2).fill_rows(out, |rows, out| {
            out.fill(0.0);
            vectorized(
                #[inline(always)]
                || {
                    for (start, out) in (rows.start..).step_by(1024).zip(out.chunks_mut(1024)) {
                        for column in &self.columns {
                            let own = column[from];
                            out.iter_mut()
                                .zip(&column[start..])
                                .for_each(|(out, value)| *out += (value - own) * (value - own));
                        }
                    }
                },
            );
            true
        });
    }

    fn remove(&mut self, point: usize) {
        self.columns.iter_mut().for_each(|column| _ = column.swap_remove(point));
    }
}

/// The first index of the least of values that are at least 0, and whose bits so sort as they do.
fn least(values: &[f64]) -> usize {
    let bits = vectorized(
        #[inline(always)]
        || values.iter().fold(u64::MAX, |least, value| least.min(value.to_bits())),
    );
    values.iter().position(|value| value.to_bits() == bits).unwrap_or(0)
}

pub(crate) fn joins(sample: Sample<'_>, linkage: Linkage) -> Result<Vec<Join>> {
    let (n, points) = (sample.x.n_rows(), Points::new(sample)?);
    match linkage {
        Linkage::Single => spanning_tree(sample, points),
        Linkage::Ward => chains(sample, Centroids(points)),
        Linkage::Average | Linkage::Complete => {
            sample.context.limits.check_matrix::<f64>(
                "the distances between all rows",
                n,
                n / 2,
            )?;
            let row = |from: usize| {
                let mut distances = vec![0.0; from];
                points.squares(from, &mut distances);
                distances.iter_mut().for_each(|distance| *distance = distance.sqrt());
                distances
            };
            chains(sample, Distances { lower: (0..n).into_par_iter().map(row).collect(), linkage })
        }
    }
}

/// Prim's algorithm.
fn spanning_tree(sample: Sample<'_>, mut points: Points) -> Result<Vec<Join>> {
    let n = sample.x.n_rows();
    let (mut rows, mut joins): (Vec<usize>, _) = ((0..n).collect(), Vec::new());
    // For each point outside the tree: its squared distance from the tree, and the row that is at.
    let (mut gaps, mut sources, mut squares, mut newest) =
        (vec![f64::INFINITY; n], vec![0; n], vec![0.0; n], 0);
    while rows.len() > 1 {
        sample.context.report("agglomerative clustering", joins.len(), n - 1, None)?;
        points.squares(newest, &mut squares[..rows.len()]);
        let row = rows.swap_remove(newest);
        for ((gap, source), &square) in gaps.iter_mut().zip(&mut sources).zip(&squares) {
            (*gap, *source) = if square < *gap { (square, row) } else { (*gap, *source) };
        }
        points.remove(newest);
        gaps.swap_remove(newest);
        sources.swap_remove(newest);
        newest = least(&gaps);
        joins.push((sources[newest], rows[newest], gaps[newest].sqrt()));
    }
    Ok(joins)
}

/// Clusters at positions `0..sizes.len()`.
trait Space {
    /// Numbers that rise with each cluster's distance from `from`.
    fn costs(&self, from: usize, sizes: &[f64], out: &mut [f64]);

    fn height(cost: f64) -> f64;

    /// Merges `gone` into the earlier `kept`, and moves the last cluster into its place.
    fn merge(&mut self, kept: usize, gone: usize, sizes: &[f64]);
}

struct Centroids(Points);

impl Space for Centroids {
    fn costs(&self, from: usize, sizes: &[f64], out: &mut [f64]) {
        let own = sizes[from];
        self.0.squares(from, out);
        vectorized(
            #[inline(always)]
            || {
                out.iter_mut()
                    .zip(sizes)
                    .for_each(|(cost, size)| *cost *= own * size / (own + size))
            },
        );
    }

    fn height(cost: f64) -> f64 {
        (2.0 * cost).sqrt()
    }

    fn merge(&mut self, kept: usize, gone: usize, sizes: &[f64]) {
        let share = sizes[gone] / (sizes[kept] + sizes[gone]);
        self.0
            .columns
            .iter_mut()
            .for_each(|column| column[kept] += share * (column[gone] - column[kept]));
        self.0.remove(gone);
    }
}

struct Distances {
    /// Each cluster's distances from the earlier ones.
    lower: Vec<Vec<f64>>,
    linkage: Linkage,
}

impl Space for Distances {
    fn costs(&self, from: usize, _: &[f64], out: &mut [f64]) {
        out[..from].copy_from_slice(&self.lower[from]);
        out.iter_mut().zip(&self.lower).skip(from + 1).for_each(|(out, row)| *out = row[from]);
    }

    fn height(cost: f64) -> f64 {
        cost
    }

    fn merge(&mut self, kept: usize, gone: usize, sizes: &[f64]) {
        let (last, share) = (sizes.len() - 1, sizes[gone] / (sizes[kept] + sizes[gone]));
        for other in (0..=last).filter(|&other| other != kept && other != gone) {
            let from_gone = self.lower[other.max(gone)][other.min(gone)];
            let own = &mut self.lower[other.max(kept)][other.min(kept)];
            *own = if self.linkage == Linkage::Complete {
                own.max(from_gone)
            } else {
                *own + share * (from_gone - *own)
            };
        }
        let moved = self.lower.pop().unwrap_or_default();
        for other in (0..last).filter(|&other| other != gone && gone != last) {
            self.lower[other.max(gone)][other.min(gone)] = moved[other];
        }
    }
}

/// Follows nearest neighbours until two are each other's, and merges those.
fn chains<S: Space>(sample: Sample<'_>, mut space: S) -> Result<Vec<Join>> {
    let n = sample.x.n_rows();
    let (mut rows, mut sizes, mut costs): (Vec<usize>, _, _) =
        ((0..n).collect(), vec![1.0; n], vec![0.0; n]);
    let (mut chain, mut joins) = (vec![0], Vec::new());
    while rows.len() > 1 {
        let (tip, costs) = (chain[chain.len() - 1], &mut costs[..rows.len()]);
        space.costs(tip, &sizes, costs);
        // Earlier links are never nearer than the last, and leaving them out guards against rounding.
        chain
            .iter()
            .rev()
            .enumerate()
            .filter(|&(back, _)| back != 1)
            .for_each(|(_, &link)| costs[link] = f64::INFINITY);
        let nearest = least(costs);
        let Some(back) =
            chain.iter().rev().nth(1).copied().filter(|&back| costs[back] <= costs[nearest])
        else {
            chain.push(nearest);
            continue;
        };
        sample.context.report("agglomerative clustering", joins.len(), n - 1, None)?;
        joins.push((rows[tip], rows[back], S::height(costs[back])));
        let (kept, gone, last) = (tip.min(back), tip.max(back), rows.len() - 1);
        space.merge(kept, gone, &sizes);
        sizes[kept] += sizes.swap_remove(gone);
        rows.swap_remove(gone);
        chain.truncate(chain.len() - 2);
        chain.iter_mut().filter(|link| **link == last).for_each(|link| *link = gone);
        chain.extend(chain.is_empty().then_some(kept));
    }
    Ok(joins)
}
