//! Greedy k-means++.

use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_core::{Result, Sample, View};
use wellfit_core_linalg::parallel::Chunks;

use super::kernels::{Scalar, gather, squared_apart};
use super::scan::{all_panels, scan};

/// `count` rows drawn in proportion to `mass`, or `None` if there is no mass at all.
pub(super) fn draw(
    n: usize,
    count: usize,
    mass: impl Fn(usize) -> f64,
    generator: &mut Generator,
) -> Option<Vec<usize>> {
    let total: f64 = (0..n).map(&mass).sum();
    let mut marks: Vec<f64> = (0..count).map(|_| total * generator.random::<f64>()).collect();
    marks.sort_by(f64::total_cmp);
    let (mut passed, mut drawn) = (0.0, Vec::with_capacity(count));
    for row in 0..n {
        passed += mass(row);
        while marks.get(drawn.len()).is_some_and(|&mark| mark < passed) {
            drawn.push(row);
        }
    }
    (!drawn.is_empty()).then_some(drawn)
}

/// `k` rows as centres. Each is the best of a few, drawn by their squared distance from the rest.
pub(super) fn seed<T: Scalar>(
    x: View<'_, T>,
    sample: Sample<'_>,
    k: usize,
    mut generator: Generator,
) -> Result<Vec<T>> {
    let (n, p) = (x.n_rows(), x.n_cols());
    let (chunks, mut centres) = (Chunks::new(n, p + 20), Vec::<T>::new());
    // Each row's nearest centre so far, and its squared distance.
    let mut nearest = vec![(0, f64::INFINITY); n];
    for chosen in 0..k {
        sample.context.report("k-means seeding", chosen, k, None)?;
        let far = |row: usize| sample.weight(row) * nearest[row].1;
        let drawn = (chosen > 0)
            .then(|| draw(n, 2 + (k as f64).ln() as usize, far, &mut generator))
            .flatten();
        let drawn = drawn
            .or_else(|| draw(n, 1, |row| sample.weight(row), &mut generator))
            .ok_or_else(|| sample.blame())?;
        let mut candidates = Vec::new();
        gather(x, &drawn, &mut candidates);
        // A row cannot gain from a candidate that is over twice as far from its centre as it is.
        let reach = |candidates: &[T]| -> Vec<f64> {
            let closest = |centre: &[T]| {
                candidates
                    .chunks_exact(p)
                    .map(|other| squared_apart(centre, other))
                    .fold(f64::INFINITY, f64::min)
            };
            centres.chunks_exact(p).map(|centre| closest(centre) / 4.0).chain([0.0]).collect()
        };
        let mut best = 0;
        if drawn.len() > 1 {
            let (panels, reach) = (all_panels(&candidates, p), reach(&candidates));
            let gains = chunks.sum(|rows| {
                let mut gains = vec![0.0; drawn.len()];
                scan(
                    x,
                    rows,
                    &panels,
                    |row| nearest[row].1 > reach[nearest[row].0],
                    |row, squares| {
                        for (gain, square) in gains.iter_mut().zip(squares) {
                            *gain +=
                                sample.weight(row) * (nearest[row].1 - square.as_f64()).max(0.0);
                        }
                    },
                );
                gains
            });
            best = (0..drawn.len()).min_by(|&a, &b| gains[b].total_cmp(&gains[a])).unwrap_or(0);
        }
        let winner = &candidates[best * p..][..p];
        let (panels, reach) = (all_panels(winner, p), reach(winner));
        chunks.fill_rows(&mut nearest, |rows, nearest| {
            let nearest = std::cell::Cell::from_mut(nearest).as_slice_of_cells();
            let own = |row: usize| &nearest[row - rows.start];
            scan(
                x,
                rows.clone(),
                &panels,
                |row| own(row).get().1 > reach[own(row).get().0],
                |row, squares| {
                    if squares[0].as_f64() < own(row).get().1 {
                        own(row).set((chosen, squares[0].as_f64()));
                    }
                },
            );
            true
        });
        if nearest.iter().any(|(_, square)| square.is_infinite()) {
            return Err(sample.blame());
        }
        centres.extend_from_slice(winner);
    }
    Ok(centres)
}
