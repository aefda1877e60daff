//! Trying changes to the estimator, within a budget.

use wellfit_core::{Adjustment, Result};

use super::lab::{Lab, Run, clear};
use super::pool::{Batch, Inputs, Pool};
use super::{RemedyKind, columns};

/// The most changes on top of each other.
const MAX_STEPS: usize = 4;

/// A model that was measured on the lab's folds.
#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) kind: RemedyKind,
    pub(super) steps: Vec<String>,
    /// The baseline that it is a member of, or `None` for a variant of the estimator.
    pub(super) baseline: Option<usize>,
    pub(super) member: usize,
    pub(super) inputs: Inputs,
    pub(super) run: Result<Run>,
}

impl Attempt {
    pub(super) fn loss(&self) -> f64 {
        self.run.as_ref().map_or(f64::INFINITY, |run| run.loss)
    }
}

/// The successful attempt of these kinds with the least loss.
pub(super) fn best<'a>(
    attempts: &'a [Attempt],
    kinds: &[RemedyKind],
) -> Option<(&'a Attempt, &'a Run)> {
    let own = attempts.iter().filter(|attempt| kinds.is_empty() || kinds.contains(&attempt.kind));
    let runs = own.filter_map(|attempt| Some((attempt, attempt.run.as_ref().ok()?)));
    runs.min_by(|a, b| a.1.loss.total_cmp(&b.1.loss))
}

/// The steps so far and one more, which replaces an earlier change to the same setting.
fn and_then(steps: &[String], change: String) -> Vec<String> {
    let setting = |change: &str| Some(change.split_once(" to ")?.0.split_once(' ')?.1.to_owned());
    let stays = |step: &&String| setting(step).is_none() || setting(step) != setting(&change);
    steps.iter().filter(stays).chain([&change]).cloned().collect()
}

struct Workshop<'a> {
    lab: &'a Lab<'a>,
    pool: &'a mut dyn Pool,
    budget: usize,
    attempts: Vec<Attempt>,
    /// Attempts that may be worth going on from, each with its depth.
    open: Vec<(usize, usize)>,
}

impl Workshop<'_> {
    fn left(&self) -> usize {
        self.budget - self.attempts.len()
    }

    /// Tries every change of one kind to `from`, and opens the best if it is a step forward.
    fn step(&mut self, from: &Attempt, start: &Run, kind: RemedyKind, depth: usize) -> Result<()> {
        let mut changes = self.pool.adjust(from.member, kind);
        changes.truncate(self.left());
        if changes.is_empty() {
            return Ok(());
        }
        let members: Vec<usize> = changes.iter().map(|change| change.estimator).collect();
        let batch = Batch::new(&members, &from.inputs, &self.lab.folds);
        let runs =
            self.lab.run(self.pool, Batch { frugal: kind == RemedyKind::Richer, ..batch })?;
        let first = self.attempts.len();
        for (Adjustment { change, estimator: member }, run) in changes.into_iter().zip(runs) {
            let steps = and_then(&from.steps, change);
            self.attempts.push(Attempt { kind, steps, member, run, ..from.clone() });
        }
        let loss = |&at: &usize| self.attempts[at].loss();
        let leader = (first..self.attempts.len()).min_by(|a, b| loss(a).total_cmp(&loss(b)));
        // A gain counts by its steadiness, not its size: far from a good setting, curves are flat.
        let forward = |&at: &usize| {
            self.attempts[at].run.as_ref().is_ok_and(|run| {
                clear(self.lab.gain(start, run), 1.0) || run.loss < 0.8 * start.loss
            })
        };
        self.open
            .extend(leader.filter(forward).filter(|_| depth < MAX_STEPS).map(|at| (at, depth)));
        Ok(())
    }

    fn with_inputs(&mut self, kind: RemedyKind, change: String, inputs: Inputs) -> Result<()> {
        if self.left() > 0 {
            let batch = Batch::new(&[0], &inputs, &self.lab.folds);
            let run = self
                .lab
                .run(self.pool, Batch { frugal: kind == RemedyKind::Products, ..batch })?
                .remove(0);
            self.attempts.push(Attempt {
                kind,
                steps: vec![change],
                baseline: None,
                member: 0,
                inputs,
                run,
            });
        }
        Ok(())
    }
}

/// Tries one step in every direction from the estimator, whose run is `start`, and then follows the
/// steps that helped, best first.
pub(super) fn try_all<'a>(
    lab: &'a Lab<'a>,
    pool: &'a mut dyn Pool,
    start: &Run,
    budget: usize,
) -> Result<Vec<Attempt>> {
    use RemedyKind::*;
    let mut shop = Workshop { lab, pool, budget, attempts: Vec::new(), open: Vec::new() };
    let (steps, run) = (Vec::new(), Ok(start.clone()));
    let root =
        Attempt { kind: Simpler, steps, baseline: None, member: 0, inputs: Inputs::All, run };
    [Longer, Simpler, Richer].into_iter().try_for_each(|kind| shop.step(&root, start, kind, 1))?;

    let change = match columns::n_factors(lab) {
        0 => None,
        1 => Some("add squares of the numbers".into()),
        count => Some(format!("add squares and products of {count} columns")),
    };
    change.map_or(Ok(()), |change| shop.with_inputs(Products, change, Inputs::Products))?;
    let (total, mut before) = (lab.table.n_cols(), start.loss);
    for count in std::iter::successors(Some(total / 2), |count| Some(count / 3))
        .take_while(|&c| c > 0)
        .take(MAX_STEPS)
    {
        let change = format!("keep the {count} most relevant of {total} columns");
        shop.with_inputs(FewerColumns, change, Inputs::Best(count))?;
        // With more columns than rows, errors can rise before they fall.
        let loss = shop.attempts.last().map_or(f64::INFINITY, Attempt::loss);
        if loss > before && 4 * count < lab.working().len() {
            break;
        }
        before = loss;
    }

    while shop.left() > 0 {
        shop.open.sort_by(|a, b| shop.attempts[b.0].loss().total_cmp(&shop.attempts[a.0].loss()));
        let Some((at, depth)) = shop.open.pop() else { break };
        let from = shop.attempts[at].clone();
        shop.step(&from, from.run.as_ref().map_err(Clone::clone)?, from.kind, depth + 1)?;
    }
    Ok(shop.attempts)
}
