//! Lloyd's iteration, with an upper bound for each row and a lower bound for each group of centres.

use std::ops::Range;

use fearless_simd::Simd;
use rayon::prelude::*;
use wellfit_core::{Result, Sample, StopReason, View};
use wellfit_core_linalg::Line;
use wellfit_core_linalg::parallel::{Chunks, blocks, sum_by};
use wellfit_core_linalg::tiles::{PANEL, Panels};

use super::KMeansModel;
use super::kernels::{Scalar, gather, squared, squared_apart, two_least, with_simd};
use super::nearby::Nearby;
use super::scan::{block_rows, each_distances};

/// The label of a row before the first pass.
const NONE: u32 = u32::MAX;

/// The most pieces of the rows; each may hold its own sums for all centres.
const PIECES: usize = 16;

/// What is known of some rows.
struct Piece<T> {
    rows: Range<usize>,
    labels: Vec<u32>,
    /// For each row: at least its distance from its centre, then at most its distance from any
    /// other centre of each group.
    bounds: Vec<T>,
    /// For each centre: the weighted sum of its rows here less the mean, their weight, their count.
    sums: Vec<f64>,
    values: Vec<T>,
}

/// The centres during one pass.
struct Pass<'a, T> {
    centres: &'a [T],
    groups: &'a [Vec<u32>],
    group_of: &'a [usize],
    /// Each group's centres; none if each centre is a group of its own.
    panels: Vec<Panels<T>>,
    /// Empty unless columns are few.
    nearby: Vec<Nearby<T>>,
    /// How far each centre has just moved, and the furthest of each group.
    drifts: &'a [T],
    group_drifts: Vec<T>,
}

pub(super) struct Lloyd<'a, T> {
    x: View<'a, T>,
    sample: Sample<'a>,
    mean: &'a [f64],
    variance: f64,
    centres: Vec<T>,
    groups: Vec<Vec<u32>>,
    pieces: Vec<Piece<T>>,
}

/// Splits the centres into `count` groups of neighbours, each a whole number of panels.
fn group<T: Scalar>(
    centres: &[T],
    p: usize,
    mut members: Vec<u32>,
    count: usize,
    groups: &mut Vec<Vec<u32>>,
) {
    if count == 1 {
        members.sort_unstable();
        return groups.push(members);
    }
    let centre = |at: u32| &centres[at as usize * p..][..p];
    let furthest = |from: u32| {
        members
            .iter()
            .map(|&at| (squared_apart(centre(at), centre(from)), at))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |far| far.1)
    };
    let one_end = furthest(members[0]);
    let other_end = furthest(one_end);
    let side = |at: u32| {
        squared_apart(centre(at), centre(one_end)) - squared_apart(centre(at), centre(other_end))
    };
    members.sort_by(|&a, &b| side(a).total_cmp(&side(b)));
    let rest = members.split_off(members.len().div_ceil(PANEL) * (count / 2) / count * PANEL);
    group(centres, p, members, count / 2, groups);
    group(centres, p, rest, count - count / 2, groups);
}

impl<'a, T: Scalar> Lloyd<'a, T> {
    pub(super) fn new(
        x: View<'a, T>,
        sample: Sample<'a>,
        mean: &'a [f64],
        variance: f64,
        centres: Vec<T>,
    ) -> Self {
        let (n, p, k) = (x.n_rows(), x.n_cols(), centres.len() / x.n_cols());
        // The bounds take at most a third of the data's memory.
        let mut groups = Vec::new();
        if k <= p / 3 {
            groups.extend((0..k as u32).map(|centre| vec![centre]));
        } else {
            group(
                &centres,
                p,
                (0..k as u32).collect(),
                k.div_ceil(PANEL).min(p / 3).max(1),
                &mut groups,
            );
        }
        let count = groups.len();
        let pieces = Chunks::at_most(n, k * p / 8 + 20, PIECES.min(n / (16 * k))).count();
        let piece = |rows: Range<usize>| Piece {
            labels: vec![NONE; rows.len()],
            bounds: vec![T::of(0.0); rows.len() * (count + 1)],
            sums: vec![0.0; k * (p + 2)],
            values: Vec::new(),
            rows,
        };
        Self {
            x,
            sample,
            mean,
            variance,
            centres,
            groups,
            pieces: blocks(0..n, n.div_ceil(pieces)).map(piece).collect(),
        }
    }

    pub(super) fn run(mut self, max_iter: usize, tol: f64) -> Result<KMeansModel> {
        let (p, collective) = (self.x.n_cols(), self.sample.context.collective);
        let mut group_of = vec![0; self.centres.len() / p];
        self.groups.iter().enumerate().for_each(|(at, group)| {
            group.iter().for_each(|&centre| group_of[centre as usize] = at)
        });
        let (mut drifts, mut iterations) = (vec![T::of(0.0); group_of.len()], 0);
        let stop = loop {
            self.sample.context.report("k-means", iterations, max_iter, None)?;
            let moved = collective.count(self.assign(&group_of, &drifts)?)?;
            let movement: f64 = drifts.iter().map(|drift| drift.as_f64().powi(2)).sum();
            if iterations > 0 && (moved == 0 || movement <= tol * self.variance / p as f64) {
                break StopReason::Converged;
            } else if iterations == max_iter {
                break StopReason::BudgetSpent;
            }
            let moved_to = self.next_centres()?;
            let pairs = self.centres.chunks_exact(p).zip(moved_to.chunks_exact(p));
            drifts = pairs.map(|(old, new)| T::of(squared_apart(old, new).sqrt())).collect();
            (self.centres, iterations) = (moved_to, iterations + 1);
        };
        let squares = self.squares();
        let inertia = collective
            .total(sum_by(squares.len(), |row| self.sample.weight(row) * squares[row]))?;
        let weights = self
            .sums()?
            .chunks_exact(p + 2)
            .map(|sums| if sums[p + 1] > 0.0 { sums[p] } else { 0.0 })
            .collect();
        Ok(KMeansModel::new(self.sample.schema, &self.centres, weights, inertia, iterations, stop))
    }

    /// Gives each row its nearest centre, and returns how many of positive weight moved.
    fn assign(&mut self, group_of: &[usize], drifts: &[T]) -> Result<usize> {
        let Self { x, sample, mean, ref centres, ref groups, .. } = *self;
        let furthest = |group: &Vec<u32>| {
            T::of(group.iter().map(|&at| drifts[at as usize].as_f64()).fold(0.0, f64::max))
        };
        let packed = groups.iter().filter(|_| groups.len() < group_of.len());
        let panels = packed.map(|group| Panels::new(centres, x.n_cols(), group)).collect();
        let pass = Pass {
            centres,
            groups,
            group_of,
            panels,
            nearby: Nearby::all(centres, x.n_cols(), x.n_rows()),
            drifts,
            group_drifts: groups.iter().map(furthest).collect(),
        };
        let moved = self
            .pieces
            .par_iter_mut()
            .with_max_len(1)
            .map(|piece| with_simd!(simd => piece.assign(simd, x, sample, mean, &pass)));
        moved.sum::<Option<usize>>().ok_or_else(|| sample.blame())
    }

    fn sums(&self) -> Result<Vec<f64>> {
        let mut all = self.pieces[0].sums.clone();
        for piece in &self.pieces[1..] {
            all.iter_mut().zip(&piece.sums).for_each(|(all, sum)| *all += sum);
        }
        self.sample.context.collective.sum(&mut all).map(|()| all)
    }

    /// Each row's squared distance from its centre.
    fn squares(&self) -> Vec<f64> {
        let (x, p) = (self.x, self.x.n_cols());
        let of_piece = |piece: &Piece<T>| {
            let (mut values, mut squares) = (Vec::new(), Vec::with_capacity(piece.rows.len()));
            for rows in blocks(piece.rows.clone(), block_rows(x)) {
                gather(x, &rows.clone().collect::<Vec<_>>(), &mut values);
                for (row, values) in rows.zip(values.chunks_exact(p)) {
                    let label = piece.labels[row - piece.rows.start] as usize;
                    squares.push(squared_apart(values, &self.centres[label * p..][..p]));
                }
            }
            squares
        };
        self.pieces.par_iter().flat_map_iter(of_piece).collect()
    }

    fn next_centres(&self) -> Result<Vec<T>> {
        let (p, mut centres, mut squares) = (self.x.n_cols(), self.centres.clone(), None);
        // Moving onto a row that only rounding parts from its centre would never end.
        let size: f64 = self.mean.iter().map(|mean| mean * mean).sum::<f64>() + self.variance;
        let noise = 16.0 * T::PRECISION * T::PRECISION * size + 1e-20 * self.variance;
        for (centre, sums) in centres.chunks_exact_mut(p).zip(self.sums()?.chunks_exact(p + 2)) {
            if sums[p + 1] > 0.0 && sums[p] > 0.0 {
                centre
                    .iter_mut()
                    .zip(sums.iter().zip(self.mean))
                    .for_each(|(value, (sum, mean))| *value = T::of(mean + sum / sums[p]));
                continue;
            }
            let squares = squares.get_or_insert_with(|| self.squares());
            let usable = (0..squares.len())
                .filter(|&row| self.sample.weight(row) > 0.0 && squares[row] > noise);
            let row = usable.min_by(|&a, &b| squares[b].total_cmp(&squares[a]));
            // Each process offers its furthest row: the square, and then the values.
            let offer = row.into_iter().flat_map(|row| {
                [squares[row]]
                    .into_iter()
                    .chain((0..p).map(move |col| self.x.get(row, col).as_f64()))
            });
            let collective = self.sample.context.collective;
            let offers = collective
                .gather(offer.collect())?
                .into_iter()
                .enumerate()
                .filter(|offer| !offer.1.is_empty());
            if let Some((rank, offer)) = offers.min_by(|a, b| b.1[0].total_cmp(&a.1[0])) {
                centre.iter_mut().zip(&offer[1..]).for_each(|(value, &new)| *value = T::of(new));
                row.filter(|_| rank == collective.rank()).inspect(|&row| squares[row] = 0.0);
            }
        }
        Ok(centres)
    }
}

/// A row's nearest centre so far.
#[derive(Clone, Copy)]
struct Best {
    label: u32,
    distance: f64,
}

impl Best {
    /// Takes in one group's least squared distance, its centre and the second least, and brings
    /// the row's lower bounds up to date.
    #[inline(always)]
    fn meet<T: Scalar>(
        &mut self,
        group: usize,
        (least, centre, second): (f64, u32, f64),
        lowers: &mut [T],
        group_of: &[usize],
    ) {
        let least = least.sqrt();
        if centre != self.label && least < self.distance {
            if let Some(&passed) = group_of.get(self.label as usize) {
                lowers[passed] = T::of(lowers[passed].as_f64().min(self.distance));
            }
            *self = Self { label: centre, distance: least };
        }
        lowers[group] = T::of(if self.label == centre { second.sqrt() } else { least });
    }
}

/// Lists those of `all` that are `wanted`, without a branch.
#[inline(always)]
fn keep(all: &[u32], listed: &mut Vec<u32>, wanted: impl Fn(usize) -> bool) {
    listed.resize(all.len(), 0);
    let mut count = 0;
    for &at in all {
        listed[count] = at;
        count += usize::from(wanted(at as usize));
    }
    listed.truncate(count);
}

impl<T: Scalar> Piece<T> {
    /// Returns how many rows of positive weight moved, or `None` if a distance is not finite.
    #[inline(always)]
    fn assign<S: Simd>(
        &mut self,
        simd: S,
        x: View<'_, T>,
        sample: Sample<'_>,
        mean: &[f64],
        pass: &Pass<'_, T>,
    ) -> Option<usize> {
        let (p, stride, first) = (x.n_cols(), pass.groups.len() + 1, self.rows.start);
        // Bounds loosen a little at each step, to cover their own rounding.
        let (up, down) = (T::of(1.0 + 32.0 * T::PRECISION), T::of(1.0 - 32.0 * T::PRECISION));
        let (mut doubtful, mut listed, mut tile, mut moved) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        let (mut best, mut open) = (Vec::<Best>::new(), Vec::new());
        for rows in blocks(self.rows.clone(), block_rows(x)) {
            doubtful.resize(rows.len(), 0);
            let (mut count, local) = (0, rows.start - first..rows.end - first);
            let known = self.bounds[local.start * stride..]
                .chunks_exact_mut(stride)
                .zip(&self.labels[local]);
            for (row, (bounds, &label)) in rows.zip(known) {
                let drift =
                    pass.drifts.get(label as usize).copied().unwrap_or(T::of(f64::INFINITY));
                let (upper, mut doubt) = ((bounds[0] + drift) * up, false);
                bounds[0] = upper;
                for (lower, &drift) in bounds[1..].iter_mut().zip(&pass.group_drifts) {
                    *lower = *lower * down - drift;
                    doubt |= *lower < upper;
                }
                doubtful[count] = row;
                count += usize::from(doubt);
            }
            let doubtful = &doubtful[..count];
            // Rows that meet one centre at a time are read where they lie, while the next is fetched.
            let in_place = pass.panels.is_empty() && x.strides().1 == 1;
            if !in_place {
                gather(x, doubtful, &mut self.values);
            }
            let values_at = |at: usize| {
                if in_place {
                    x.row(doubtful[at]).unwrap_or_default()
                } else {
                    &self.values[at * p..][..p]
                }
            };

            best.clear();
            for (at, &row) in doubtful.iter().enumerate() {
                if in_place && at + 1 < count {
                    values_at(at + 1)
                        .chunks(512 / size_of::<T>())
                        .for_each(|part| Line::Dense(part).prefetch());
                }
                let values = values_at(at);
                let label = self.labels[row - first];
                let square = if label == NONE {
                    f64::INFINITY
                } else {
                    squared(simd, values, &pass.centres[label as usize * p..][..p])
                };
                let mut own = Best { label, distance: square.sqrt() };
                if pass.panels.is_empty() {
                    let lowers = &mut self.bounds[(row - first) * stride + 1..][..stride - 1];
                    for (at, centre) in pass.centres.chunks_exact(p).enumerate() {
                        if lowers[at] < T::of(own.distance) * up && at as u32 != own.label {
                            own.meet(
                                at,
                                (squared(simd, values, centre), at as u32, f64::INFINITY),
                                lowers,
                                pass.group_of,
                            );
                        }
                    }
                }
                best.push(own);
            }
            let lowers = |at: usize| (doubtful[at] - first) * stride + 1;
            open.clear();
            open.extend(0..count as u32);
            if !pass.nearby.is_empty() {
                keep(&open, &mut listed, |at| {
                    let upper = T::of(best[at].distance) * up;
                    let lowers = &self.bounds[lowers(at)..][..stride - 1];
                    lowers.iter().fold(false, |doubt, &lower| doubt | (lower < upper))
                });
                open.clear();
                for &at in &listed {
                    let (own, values) = (&mut best[at as usize], values_at(at as usize));
                    let found = match pass.nearby.get(own.label as usize) {
                        Some(nearby) => nearby.settle(simd, values, own.distance),
                        None => None,
                    };
                    let Some((label, distance, lower)) = found else {
                        open.push(at);
                        continue;
                    };
                    *own = Best { label, distance };
                    self.bounds[lowers(at as usize)..][..stride - 1].fill(T::of(lower));
                }
            }
            for (group, (members, panels)) in pass.groups.iter().zip(&pass.panels).enumerate() {
                keep(&open, &mut listed, |at| {
                    self.bounds[lowers(at) + group] < T::of(best[at].distance) * up
                });
                each_distances(
                    &self.values,
                    &listed,
                    panels,
                    &mut tile,
                    #[inline(always)]
                    |at, squares| {
                        let (least, index, second) = two_least(simd, squares, members.len());
                        best[at].meet(
                            group,
                            (least, members[index], second),
                            &mut self.bounds[lowers(at)..],
                            pass.group_of,
                        );
                    },
                );
            }

            for (at, (&row, &Best { label, distance })) in doubtful.iter().zip(&best).enumerate() {
                if label == NONE {
                    return None;
                }
                self.bounds[(row - first) * stride] = T::of(distance);
                let (old, weight) =
                    (std::mem::replace(&mut self.labels[row - first], label), sample.weight(row));
                if old == label || weight == 0.0 {
                    continue;
                }
                moved += 1;
                for (centre, sign) in
                    [(label, 1.0), (old, -1.0)].into_iter().filter(|&(centre, _)| centre != NONE)
                {
                    let sums = &mut self.sums[centre as usize * (p + 2)..][..p + 2];
                    for (sum, (value, mean)) in sums.iter_mut().zip(values_at(at).iter().zip(mean))
                    {
                        *sum += sign * weight * (value.as_f64() - mean);
                    }
                    sums[p] += sign * weight;
                    sums[p + 1] += sign;
                    // The last row to leave takes its rounding with it.
                    if sums[p + 1] == 0.0 {
                        sums.fill(0.0);
                    }
                }
            }
        }
        Some(moved)
    }
}
