//! Who is whose neighbour, and the pull between them.

use rayon::prelude::*;
use wellfit_core::{Result, Sample, with_view};
use wellfit_core_linalg::parallel::{Chunks, blocks, sum_by};
use wellfit_core_linalg::{Real, vectorized};
use wellfit_neighbors::NeighborSearch;

use super::LANES;

/// A vector's worth of one row's neighbours. Spare lanes have an affinity of 0.
#[derive(Clone, Copy)]
struct Edges {
    rows: [u32; LANES],
    affinities: [f32; LANES],
}

/// The symmetric probabilities of pairs of rows, which sum to 1.
pub(super) struct Affinities {
    /// Where each row's edges start, and then where the last ones end.
    starts: Vec<usize>,
    edges: Vec<Edges>,
}

/// A row's Gaussian neighbourhood, whose width gives it this perplexity.
fn neighbourhood(distances: &[f64], perplexity: f64) -> Vec<f32> {
    let (near, far) = (distances[0].powi(2), distances[distances.len() - 1].powi(2));
    let gaps: Vec<f64> = distances
        .iter()
        .map(|d| if far > near { (d * d - near) / (far - near) } else { 0.0 })
        .collect();
    let (mut shares, mut low, mut high, mut rate) = (gaps.clone(), 0.0, f64::INFINITY, 4.0);
    let mut total = 1.0;
    for _ in 0..60 {
        shares.iter_mut().zip(&gaps).for_each(|(share, gap)| *share = -rate * gap);
        f64::exp_each(&mut shares);
        total = shares.iter().sum();
        let excess = total.ln() + rate * f64::dot(&shares, &gaps) / total - perplexity.ln();
        if excess.abs() < 1e-5 {
            break;
        }
        *if excess > 0.0 { &mut low } else { &mut high } = rate;
        rate = if high.is_finite() { (low + high) / 2.0 } else { 4.0 * rate };
    }
    // Products of smaller shares would be subnormal, and slow.
    shares
        .iter()
        .map(|share| if share / total < 1e-12 { 0.0 } else { (share / total) as f32 })
        .collect()
}

/// The attraction on the point `own`, whose edges lead to the points `others`.
#[inline(always)]
fn pull_on<const D: usize>(
    own: [f32; D],
    edges: &[Edges],
    others: &[[[f32; D]; LANES]],
) -> [f32; D] {
    let mut sums = [[0.0; LANES]; D];
    for (edges, others) in edges.iter().zip(others) {
        for lane in 0..LANES {
            let gaps: [f32; D] = std::array::from_fn(
                #[inline(always)]
                |axis| own[axis] - others[lane][axis],
            );
            let strength =
                edges.affinities[lane] / gaps.iter().fold(1.0, |sum, gap| sum + gap * gap);
            (0..D).for_each(|axis| sums[axis][lane] += strength * gaps[axis]);
        }
    }
    // Hiding the sums keeps the compiler from reordering the loop above to suit this one.
    let mut sums = std::hint::black_box(sums);
    std::array::from_fn(
        #[inline(always)]
        |axis| {
            let sums = &mut sums[axis];
            for half in [8, 4, 2, 1] {
                (0..half).for_each(|lane| sums[lane] += sums[lane + half]);
            }
            sums[0]
        },
    )
}

impl Affinities {
    pub(super) fn new(sample: Sample<'_>, neighbours: usize, perplexity: f64) -> Result<Self> {
        let n = sample.x.n_rows();
        sample.context.limits.check_matrix::<[u8; 48]>(
            "the neighbours of all rows",
            n,
            neighbours,
        )?;
        let found = with_view!(sample.x, x => NeighborSearch::new().index(&x))?
            .nearest_others(neighbours)?;
        let own = |row: usize| {
            found
                .indices(row)
                .iter()
                .map(|&other| other as u32)
                .zip(neighbourhood(found.distances(row), perplexity))
                .collect()
        };
        let mut lists: Vec<Vec<(u32, f32)>> = (0..n).into_par_iter().map(own).collect();
        drop(found);
        for row in 0..n {
            for at in 0..neighbours {
                let (other, share) = lists[row][at];
                lists[other as usize].push((row as u32, share));
            }
        }
        lists.par_iter_mut().for_each(|list| list.sort_unstable_by_key(|&(other, _)| other));
        let (mut starts, mut edges) = (vec![0], Vec::new());
        for list in lists {
            let pairs = list.chunk_by(|a, b| a.0 == b.0).map(|both| {
                (both[0].0, both.iter().map(|edge| edge.1).sum::<f32>() / (2 * n) as f32)
            });
            for (at, (other, affinity)) in pairs.filter(|pair| pair.1 > 0.0).enumerate() {
                edges.extend(
                    (at % LANES == 0)
                        .then_some(Edges { rows: [other; LANES], affinities: [0.0; LANES] }),
                );
                if let Some(last) = edges.last_mut() {
                    (last.rows[at % LANES], last.affinities[at % LANES]) = (other, affinity);
                }
            }
            starts.push(edges.len());
        }
        Ok(Self { starts, edges })
    }

    fn of(&self, row: usize) -> &[Edges] {
        &self.edges[self.starts[row]..self.starts[row + 1]]
    }

    /// Sets `forces` to `pull` times the attraction, plus `keep` times what they were.
    pub(super) fn attract<const D: usize>(
        &self,
        points: &[[f32; D]],
        pull: f32,
        keep: f32,
        forces: &mut [[f32; D]],
    ) {
        const BATCH: usize = 8;
        let (last, work) = (points.len() - 1, 2 * LANES * self.edges.len() / points.len());
        Chunks::at_most(points.len(), work, 16).fill_rows(forces, |rows, forces| {
            let mut others = Vec::new();
            for (rows, forces) in blocks(rows, BATCH).zip(forces.chunks_mut(BATCH)) {
                // A vector load stalls on values that have only just been stored, so several rows
                // are gathered before any is used.
                let edges = &self.edges[self.starts[rows.start]..self.starts[rows.end]];
                others.resize(others.len().max(edges.len()), [[0.0; D]; LANES]);
                for (others, edges) in others.iter_mut().zip(edges) {
                    for lane in 0..LANES {
                        others[lane] = points[(edges.rows[lane] as usize).min(last)];
                    }
                }
                vectorized(
                    #[inline(always)]
                    || {
                        for (row, force) in rows.clone().zip(forces) {
                            let sums = pull_on(
                                points[row],
                                self.of(row),
                                &others[self.starts[row] - self.starts[rows.start]..],
                            );
                            for axis in 0..D {
                                force[axis] = keep * force[axis] + pull * sums[axis];
                            }
                        }
                    },
                );
            }
            true
        });
    }

    /// The divergence of the points' neighbourhoods, whose kernel values sum to `total`.
    pub(super) fn divergence<const D: usize>(&self, points: &[[f32; D]], total: f64) -> f64 {
        sum_by(points.len(), |row| {
            let pairs = self
                .of(row)
                .iter()
                .flat_map(|edges| edges.rows.iter().zip(edges.affinities))
                .filter(|pair| pair.1 > 0.0);
            let term = |(&other, affinity): (&u32, f32)| {
                let square: f32 = points[row]
                    .iter()
                    .zip(points[other as usize])
                    .map(|(a, b)| (a - b).powi(2))
                    .sum();
                f64::from(affinity) * (f64::from(affinity) * f64::from(1.0 + square) * total).ln()
            };
            pairs.map(term).sum()
        })
    }
}
