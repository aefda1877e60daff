//! Fitting every pair of classes, and merging their support vectors.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use wellfit_core::Result;
use wellfit_core_linalg::parallel;

use super::calibration::{Calibration, Calibrator};
use super::model::pairs;
use crate::expansion::{Expansion, Group};
use crate::kernel::Number;
use crate::solver::{Budget, Convergence, Gram, Problem, solve_path};
use crate::training::{Sample, Training, with_sample};

pub(super) struct Contest<'a> {
    training: &'a Training<'a>,
    /// The rows of each class.
    members: Vec<Vec<u32>>,
}

/// The machine of one pair of classes.
pub(super) struct Duel {
    /// The rows of its support vectors, and their coefficients: above 0 for the second class.
    support: Vec<(u32, f64)>,
    intercept: f64,
    slope: f64,
    convergence: Convergence,
}

impl<'a> Contest<'a> {
    pub(super) fn new(training: &'a Training<'a>, codes: &[u32], classes: usize) -> Result<Self> {
        // Each pair has some hundred bytes of its own, and each row a coefficient against each class.
        let size = 8.0 * classes as f64 * (codes.len() as f64 + 16.0 * classes as f64);
        training
            .context
            .limits
            .check(format_args!("a machine for each pair of {classes} classes"), size)?;
        let mut members = vec![Vec::new(); classes];
        training.rows.iter().for_each(|&row| members[codes[row as usize] as usize].push(row));
        Ok(Self { training, members })
    }

    /// The machines of all pairs, for each of `cs`.
    pub(super) fn solve(
        &self,
        cs: &[f64],
        budget: Budget,
        calibration: Option<Calibration>,
    ) -> Result<Vec<Result<Vec<Duel>>>> {
        with_sample!(self.training, sample => Ok(self.solve_on(sample, cs, budget, calibration)))
    }

    fn solve_on<T: Number>(
        &self,
        sample: &Sample<'_, T>,
        cs: &[f64],
        budget: Budget,
        calibration: Option<Calibration>,
    ) -> Vec<Result<Vec<Duel>>> {
        let training = self.training;
        let calibrator =
            calibration.map(|method| Calibrator::new(method, training, sample, budget));
        let duel = |(first, second): (usize, usize)| {
            let rows = [&self.members[first][..], &self.members[second]].concat();
            let targets: Vec<f64> = (0..rows.len())
                .map(|var| if var < self.members[first].len() { -1.0 } else { 1.0 })
                .collect();
            let problem = |c: f64| {
                let bounds = rows.iter().zip(&targets).map(|(&row, y)| {
                    let bound = y * c * training.weight(row);
                    (bound.min(0.0), bound.max(0.0))
                });
                Problem { targets: targets.clone(), bounds: bounds.collect(), epsilon: 0.0 }
            };
            let gram = &mut Gram::new(sample, &rows, budget.cache_bytes);
            solve_path(gram, cs, problem, budget, training.context, |gram, problem, solution| {
                let support = rows.iter().copied().zip(solution.state.beta.iter().copied());
                Ok(Duel {
                    support: support.filter(|vector| vector.1 != 0.0).collect(),
                    intercept: solution.intercept,
                    slope: calibrator
                        .as_ref()
                        .map_or(Ok(1.0), |own| own.slope(gram, problem, solution))?,
                    convergence: solution.convergence,
                })
            })
        };
        // One worker for each thread bounds the caches that are alive at once. Pairs are claimed in
        // order, so all that come before a hopeless one still finish, and the first error is fixed.
        let pairs: Vec<_> = pairs(self.members.len()).collect();
        let (next, cells) =
            (AtomicUsize::new(0), Vec::from_iter(pairs.iter().map(|_| OnceLock::new())));
        let work = pairs.len() * training.rows.len() * 256;
        parallel::map(rayon::current_num_threads().min(pairs.len()), work, |_| {
            let claim =
                || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&at| at < pairs.len());
            while let Some(at) = claim() {
                if cells[at].get_or_init(|| duel(pairs[at])).iter().all(Result::is_err) {
                    next.fetch_max(pairs.len(), Ordering::Relaxed);
                }
            }
        });
        let mut paths: Vec<_> =
            cells.into_iter().map_while(OnceLock::into_inner).map(Vec::into_iter).collect();
        let at_next_c =
            |_| paths.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>().into_iter().collect();
        cs.iter().map(at_next_c).collect()
    }

    /// The expansion in which each support vector stands once, and each pair's slope and ending.
    pub(super) fn assemble(&self, duels: Vec<Duel>) -> (Expansion, Vec<f64>, Vec<Convergence>) {
        const UNUSED: usize = usize::MAX;
        let (classes, mut places) =
            (self.members.len(), vec![UNUSED; self.training.source.n_rows()]);
        duels
            .iter()
            .flat_map(|duel| &duel.support)
            .for_each(|vector| places[vector.0 as usize] = 0);
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for members in &self.members {
            let first = rows.len();
            rows.extend(members.iter().filter(|&&row| places[row as usize] != UNUSED));
            rows[first..].iter().enumerate().for_each(|(place, &row)| places[row as usize] = place);
            let len = rows.len() - first;
            groups.push(Group { len, outputs: Vec::new(), coefs: vec![0.0; len * (classes - 1)] });
        }
        for (output, ((first, second), duel)) in pairs(classes).zip(&duels).enumerate() {
            for &(row, coef) in &duel.support {
                let group = &mut groups[if coef > 0.0 { second } else { first }];
                group.coefs[group.outputs.len() * group.len + places[row as usize]] = coef;
            }
            [first, second].into_iter().for_each(|class| groups[class].outputs.push(output));
        }
        let intercepts = duels.iter().map(|duel| duel.intercept).collect();
        let (slopes, convergence) = duels.iter().map(|duel| (duel.slope, duel.convergence)).unzip();
        (self.training.expansion(&rows, groups, intercepts), slopes, convergence)
    }
}
