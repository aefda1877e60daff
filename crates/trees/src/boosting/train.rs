//! The rounds of gradient boosting.

use std::sync::Mutex;

use rayon::prelude::*;
use wellfit_core::rand::RngExt;
use wellfit_core::rand::seq::SliceRandom;
use wellfit_core::{AnyView, Context, Error, Result, StopReason, check, random};
use wellfit_core_linalg::parallel::{self, Chunks};

use super::objective::{Derivatives, Objective, total_loss};
use super::{Boosted, GradientBoosting, Growth, Monotone, Order};
use crate::histogram::{Binned, Grower, Grown, Plan, Rules};
use crate::input::{Sample, share_of};
use crate::{Ensemble, Tree, predict};

/// The rows of a fit, ready for any settings that bin them alike.
pub(super) struct Problem<'a> {
    pub(super) sample: &'a Sample<'a>,
    pub(super) binned: &'a Binned,
    /// The training rows whose weight is above 0.
    pub(super) rows: &'a [u32],
    pub(super) held: Option<AnyView<'a>>,
}

/// The loss on the training rows, and on the validation rows.
pub(super) type Objectives<'a> = (&'a dyn Objective, Option<&'a dyn Objective>);

/// Decides when to stop, and which round to keep.
struct Watch {
    best: (usize, f64),
    /// The last round that made progress, and its loss.
    progress: (usize, f64),
}

impl Watch {
    /// Takes a round's loss, and returns the rounds since the last progress.
    fn see(&mut self, round: usize, loss: f64, tol: f64) -> usize {
        if loss < self.best.1 {
            self.best = (round, loss);
        }
        if loss + tol * loss.abs() < self.progress.1 {
            self.progress = (round, loss);
        }
        round - self.progress.0
    }
}

impl GradientBoosting<()> {
    fn plan(&self, sample: &Sample<'_>, outputs: usize, max_step: f64) -> Result<Plan> {
        let (max_leaves, max_depth) =
            (self.max_leaves.unwrap_or(usize::MAX), self.max_depth.unwrap_or(usize::MAX));
        for (name, value, least) in [
            ("rounds", self.rounds, 1),
            ("max_leaves", max_leaves, 2),
            ("max_depth", max_depth, 1),
            ("min_samples_leaf", self.min_samples_leaf, 1),
            ("patience", self.patience, 1),
        ] {
            check::at_least(name, value, least)?;
        }
        let Self { l1, l2, min_gain, min_child_weight, tol, .. } = *self;
        for (name, value) in [
            ("l1", l1),
            ("l2", l2),
            ("min_gain", min_gain),
            ("min_child_weight", min_child_weight),
            ("tol", tol),
        ] {
            check::non_negative(name, value)?;
        }
        check::positive("learning_rate", self.learning_rate)?;
        share_of("row_share", self.row_share, 1)?;
        check::setting(
            outputs == 1 || self.monotone.is_empty(),
            "monotone",
            "set",
            "empty for three or more classes",
        )?;
        let mut directions = vec![0.0; sample.x.n_cols()];
        for &(col, direction) in &self.monotone {
            let usable = sample.categorical.get(col) == Some(&false) && directions[col] == 0.0;
            check::setting(
                usable,
                "monotone",
                format_args!("on column {col}"),
                "on numeric columns of the data, once each",
            )?;
            directions[col] = if direction == Monotone::Increasing { 1.0 } else { -1.0 };
        }
        let min_leaf = self.min_samples_leaf;
        let rules = Rules { l1, l2, min_gain, min_child_weight, min_leaf, max_step, directions };
        Ok(Plan { rules, max_leaves, max_depth, depth_wise: self.growth == Growth::DepthWise })
    }

    /// Boosts from the best constant, or from an earlier model.
    pub(super) fn train(
        &self,
        problem: &Problem<'_>,
        objectives: Objectives<'_>,
        start: Option<(&Ensemble, &Boosted)>,
    ) -> Result<(Ensemble, Boosted)> {
        // Inside the pool, handing work to another thread costs far less.
        rayon::scope(|_| self.run(problem, objectives, start))
    }

    fn run(
        &self,
        problem: &Problem<'_>,
        (objective, judge): Objectives<'_>,
        start: Option<(&Ensemble, &Boosted)>,
    ) -> Result<(Ensemble, Boosted)> {
        let Problem { sample, binned, rows, held } = *problem;
        let (n, p, Context { limits, collective, .. }) =
            (binned.n_rows, sample.x.n_cols(), sample.context);
        let base = start
            .map_or_else(|| objective.baseline(collective), |start| Ok(start.0.base.clone()))?;
        let outputs = base.len();
        check::same_len(
            "scores from the loss",
            Some(sample.truth.n_outputs()).filter(|&count| count > 2).unwrap_or(1),
            outputs,
        )?;
        let plan = self.plan(sample, outputs, objective.max_step())?;
        let n_columns = share_of("column_share", self.column_share, p)?;
        limits.check_matrix::<f64>("the scores", n, outputs)?;
        let leaves =
            plan.max_leaves.min(n / self.min_samples_leaf).min(1 << plan.max_depth.min(31));
        limits.check_matrix::<[i64; 2]>("the histograms", leaves, binned.n_bins())?;

        let initial = match start {
            Some((ensemble, _)) => ensemble,
            None => &Ensemble::sum(sample, base.clone(), Vec::new()),
        };
        let mut trees = initial.trees().to_vec();
        let mut scores = match start {
            Some(_) => initial.scores(sample.x)?,
            None => (0..n * outputs).map(|at| base[at / n]).collect(),
        };
        let mut held = held
            .zip(judge)
            .map(|(x, judge)| initial.scores(x).map(|scores| (x, judge, scores)))
            .transpose()?;
        let first = trees.len() / outputs;
        let mut record =
            Boosted::continuing(start.map(|start| start.1), first, held.is_some(), objective)?;

        let searches_leaves = objective.best_shift(&rows[..1], &scores).is_some();
        let alone = collective.size() == 1;
        check::setting(
            alone || !searches_leaves,
            "loss",
            "one that searches each leaf",
            "a smooth one on several ranks",
        )?;
        let first_order = self.order == Order::First || searches_leaves;
        let mut derivatives =
            Derivatives::new(n, outputs, first_order, (collective, collective.count(n)?));
        // Several outputs keep the threads busy with a tree each.
        let threads = rayon::current_num_threads();
        let (side_by_side, growers) = (alone && outputs >= 2 * threads, Mutex::new(Vec::new()));
        let total = |objective: &dyn Objective, n: usize| {
            collective.total(objective.weights().map_or(n as f64, |weights| weights.iter().sum()))
        };
        let totals = (
            total(objective, n)?,
            held.as_ref().map_or(Ok(1.0), |(x, judge, _)| total(*judge, x.n_rows()))?,
        );
        let (mut watch, mut drawn) = (
            Watch { best: (first, f64::INFINITY), progress: (first, f64::INFINITY) },
            [Vec::new(), Vec::new()],
        );
        for round in first.. {
            let mut loss = derivatives.update(objective, &scores)? / totals.0;
            record.train_losses.push(loss);
            if let Some((x, judge, scores)) = &held {
                loss = collective.total(total_loss(*judge, scores, x.n_rows()))? / totals.1;
                record.validation_losses.push(loss);
            }
            sample.context.report("gradient boosting", round - first, self.rounds, Some(loss))?;
            if watch.see(round, loss, self.tol) >= self.patience {
                record.stop = StopReason::Converged;
                break;
            } else if round - first == self.rounds {
                break;
            }

            let seed = random::derive_seed(self.seed, round as u64);
            let rows = if self.row_share < 1.0 {
                draw_rows(rows, self.row_share, seed ^ collective.rank() as u64, &mut drawn)
            } else {
                [rows, &[]]
            };
            let fit_tree = |(output, scores): (usize, &mut [f64])| {
                let mut columns: Vec<usize> = (0..p).collect();
                if n_columns < p {
                    columns = columns
                        .partial_shuffle(&mut random::generator(seed, 1 + output as u64), n_columns)
                        .0
                        .to_vec();
                    columns.sort_unstable();
                }
                let unused = growers.lock().ok().and_then(|mut growers| growers.pop());
                let mut grower = unused.unwrap_or_else(|| {
                    Grower::new(binned, &plan, if side_by_side { 1 } else { threads }, collective)
                });
                let mut grown = grower.grow(&derivatives.of(output), rows, &columns)?;
                if searches_leaves {
                    search_leaves(&mut grown, &plan.rules, |leaf| {
                        objective.best_shift(&grower.rows_of(leaf), scores)
                    });
                }
                let Grown { mut tree, steps } = grown;
                for (node, step) in steps.into_iter().enumerate() {
                    if tree.is_leaf(node) {
                        tree.set_leaf(node, &[(output as u32, self.learning_rate * step)]);
                    }
                }
                grower.add_leaves(&tree, scores);
                growers
                    .lock()
                    .into_iter()
                    .zip([grower])
                    .for_each(|(mut growers, grower)| growers.push(grower));
                Ok(tree)
            };
            let grown: Result<Vec<Tree>> = match side_by_side {
                true => {
                    scores.par_chunks_mut(n).enumerate().with_max_len(1).map(fit_tree).collect()
                }
                false => scores.chunks_mut(n).enumerate().map(fit_tree).collect(),
            };
            trees.extend(grown?);
            if let Some((x, _, scores)) = &mut held {
                Chunks::new(x.n_rows(), 64 * outputs).fill_columns(scores, |rows, scores| {
                    predict::add_rows(&trees[round * outputs..], x.rows(rows), true, scores);
                    true
                });
            }
        }
        record.rounds = watch.best.0;
        trees.truncate(record.rounds * outputs);
        Ok((Ensemble::sum(sample, base, trees), record))
    }
}

impl Boosted {
    /// The record of a model of `rounds` rounds, without the losses from that round on.
    fn continuing(
        earlier: Option<&Self>,
        rounds: usize,
        validated: bool,
        objective: &dyn Objective,
    ) -> Result<Self> {
        let (stop, link) = (StopReason::BudgetSpent, objective.link());
        let mut record =
            Self { rounds, train_losses: Vec::new(), validation_losses: Vec::new(), stop, link };
        if let Some(Self { train_losses: train, validation_losses: held, link: theirs, .. }) =
            earlier
        {
            if *theirs != link {
                return Err(Error::Data(format!(
                    "the model's link is {theirs:?}, but this loss's is {link:?}"
                )));
            }
            let dropped = train.len().saturating_sub(rounds);
            record.train_losses.extend(&train[..train.len() - dropped]);
            record
                .validation_losses
                .extend(&held[..if validated { held.len().saturating_sub(dropped) } else { 0 }]);
        }
        Ok(record)
    }
}

/// The rows that take part in a round, of which there is at least one, and the others.
fn draw_rows<'a>(
    rows: &[u32],
    share: f64,
    seed: u64,
    drawn: &'a mut [Vec<u32>; 2],
) -> [&'a [u32]; 2] {
    let mut random = random::generator(seed, 0);
    let (certain, limit) =
        (rows[random.random_range(0..rows.len() as u32) as usize], (share * 2_f64.powi(32)) as u32);
    drawn.iter_mut().for_each(Vec::clear);
    for &row in rows {
        drawn[usize::from((random.random::<u32>() >= limit) & (row != certain))].push(row);
    }
    [&drawn[0], &drawn[1]]
}

/// Gives each leaf its `best` step, as far as monotone constraints allow.
fn search_leaves(
    Grown { tree, steps }: &mut Grown,
    rules: &Rules,
    best: impl Fn(usize) -> Option<f64> + Sync,
) {
    let tree: &Tree = tree;
    *steps = parallel::map(tree.n_nodes(), 1 << 13, |node| {
        tree.is_leaf(node).then(|| best(node)).flatten().unwrap_or(0.0)
    });
    let children = |node: usize| [0, 1].map(|side| tree.nodes()[node].left as usize + side);
    for node in tree.splits().rev() {
        let [left, right] = children(node);
        let share =
            tree.weight(right) / (tree.weight(left) + tree.weight(right)).max(f64::MIN_POSITIVE);
        steps[node] = steps[left] + share * (steps[right] - steps[left]);
    }
    let mut bounds = vec![(-rules.max_step, rules.max_step); tree.n_nodes()];
    for node in 0..tree.n_nodes() {
        let (low, high) = bounds[node];
        steps[node] = steps[node].max(low).min(high);
        if !tree.is_leaf(node) {
            let [left, right] = children(node);
            let middle = steps[left].midpoint(steps[right]).max(low).min(high);
            [bounds[left], bounds[right]] = match rules.directions[tree.nodes()[node].column()] {
                1.0 => [(low, middle), (middle, high)],
                -1.0 => [(middle, high), (low, middle)],
                _ => [(low, high); 2],
            };
        }
    }
}
