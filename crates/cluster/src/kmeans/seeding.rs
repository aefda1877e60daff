//! Greedy k-means++.

use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;
use wellfit_core::{Collective, Result, Sample, View};
use wellfit_core_linalg::parallel::Chunks;

use super::kernels::{Scalar, gather, squared_apart};
use super::scan::{all_panels, scan};

/// The values of `count` rows drawn in proportion to `mass`; none if there is no mass at all. Every
/// process draws the same marks, and gives the rows at those that fall in its stretch.
fn draw<T: Scalar>(
    x: View<'_, T>,
    count: usize,
    mass: impl Fn(usize) -> f64,
    generator: &mut Generator,
    collective: &dyn Collective,
) -> Result<Vec<T>> {
    let (before, total) = collective.running((0..x.n_rows()).map(&mass).sum())?;
    let mut marks: Vec<f64> =
        (0..count).map(|_| total * generator.random::<f64>() - before).collect();
    marks.retain(|&mark| mark >= 0.0);
    marks.sort_by(f64::total_cmp);
    let (mut passed, mut drawn, mut values) = (0.0, Vec::with_capacity(count), Vec::new());
    for row in 0..x.n_rows() {
        passed += mass(row);
        while marks.get(drawn.len()).is_some_and(|&mark| mark < passed) {
            drawn.push(row);
        }
    }
    gather(x, &drawn, &mut values);
    let own = values.iter().take(drawn.len() * x.n_cols()).map(|value| value.as_f64());
    Ok(collective.gather(own.collect())?.into_iter().flatten().map(T::of).collect())
}

/// `k` rows as centres. Each is the best of a few, drawn by their squared distance from the rest.
pub(super) fn seed<T: Scalar>(
    x: View<'_, T>,
    sample: Sample<'_>,
    k: usize,
    mut generator: Generator,
) -> Result<Vec<T>> {
    let (n, p, collective) = (x.n_rows(), x.n_cols(), sample.context.collective);
    let (chunks, mut centres) = (Chunks::new(n, p + 20), Vec::<T>::new());
    // Each row's nearest centre so far, and its squared distance.
    let mut nearest = vec![(0, f64::INFINITY); n];
    for chosen in 0..k {
        sample.context.report("k-means seeding", chosen, k, None)?;
        let far = |row: usize| sample.weight(row) * nearest[row].1;
        let mut candidates = match chosen {
            0 => Vec::new(),
            _ => draw(x, 2 + (k as f64).ln() as usize, far, &mut generator, collective)?,
        };
        if candidates.is_empty() {
            candidates = draw(x, 1, |row| sample.weight(row), &mut generator, collective)?;
        }
        let drawn =
            Some(candidates.len() / p).filter(|&drawn| drawn > 0).ok_or_else(|| sample.blame())?;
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
        if drawn > 1 {
            let (panels, reach) = (all_panels(&candidates, p), reach(&candidates));
            let mut gains = chunks.sum(|rows| {
                let mut gains = vec![0.0; drawn];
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
            collective.sum(&mut gains)?;
            best = (0..drawn).min_by(|&a, &b| gains[b].total_cmp(&gains[a])).unwrap_or(0);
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
