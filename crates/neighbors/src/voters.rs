//! What the classifier and the regressor share: rows with targets, and the weight of each vote.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Candidate, Dataset, Features, Float, Response, Result, Rows, Scratch, Trial, check,
    group_candidates,
};

use crate::{NeighborIndex, NeighborSearch, Neighbors};

/// How much each neighbour counts. It multiplies the row's sample weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Weighting {
    /// All count alike.
    #[default]
    Uniform,
    /// By one over the distance. Neighbours at distance 0, if there are any, share all the weight.
    Distance,
}

/// Which neighbours vote, and how.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub(crate) k: usize,
    pub(crate) weighting: Weighting,
}

/// The training rows of positive weight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Voters<T> {
    pub(crate) index: NeighborIndex,
    pub(crate) targets: Vec<T>,
    weights: Option<Vec<f64>>,
}

/// The targets of one query's neighbours, each with its share of the vote.
pub(crate) type Votes<'a, T> = &'a mut dyn Iterator<Item = (T, f64)>;

impl<T: Copy + Send + Sync> Voters<T> {
    /// The data must have passed its checks.
    pub(crate) fn new<X: Features + ?Sized, Y: ?Sized>(
        search: NeighborSearch,
        data: Dataset<'_, X, Y>,
        targets: Vec<T>,
    ) -> Result<Self> {
        let (input, search) = (data.x.features()?, search.limits(data.context.limits));
        let kept: Option<Vec<usize>> =
            data.weights.map(|all| (0..all.len()).filter(|&row| all[row] > 0.0).collect());
        let index = search.index_rows(input.dense()?.erase(), input.schema(), kept.as_deref())?;
        let weights = data.weights.zip(kept.as_ref()).map(|(all, kept)| all.take_rows(kept));
        let targets = kept.map(|kept| targets.take_rows(&kept)).unwrap_or(targets);
        Ok(Self { index, targets, weights })
    }

    pub(crate) fn check(&self, rule: Rule) -> Result<()> {
        self.index.check_k(rule.k, self.index.n_rows())
    }

    /// `found` gives distances and rows, nearest first.
    fn votes(
        &self,
        rule: Rule,
        found: impl Iterator<Item = (f64, usize)> + Clone,
    ) -> impl Iterator<Item = (T, f64)> {
        let nearest = found.clone().next().map_or(0.0, |first| first.0);
        let weighted = found.take(rule.k).map(move |(distance, row)| {
            // Measuring against the nearest keeps tiny distances from overflowing.
            let plain = rule.weighting == Weighting::Uniform || distance == nearest;
            let closeness = if plain { 1.0 } else { nearest / distance };
            (self.targets[row], closeness * self.weights.as_ref().map_or(1.0, |all| all[row]))
        });
        let total: f64 = weighted.clone().map(|vote| vote.1).sum();
        weighted.map(move |(target, weight)| (target, weight / total))
    }

    /// The votes for one query.
    pub(crate) fn votes_of(
        &self,
        rule: Rule,
        found: &Neighbors,
        query: usize,
    ) -> impl Iterator<Item = (T, f64)> {
        let rows = found.indices(query).iter().copied();
        self.votes(rule, found.distances(query).iter().copied().zip(rows))
    }

    /// Hands `body` the votes for one row, without allocating.
    pub(crate) fn with_votes<F: Float, R>(
        &self,
        rule: Rule,
        row: &[F],
        scratch: &mut Scratch,
        body: impl FnOnce(Votes<'_, T>, &mut Scratch) -> R,
    ) -> Result<R> {
        self.index.with_nearest(row, rule.k, scratch, |found, scratch| {
            body(&mut self.votes(rule, found.iter().map(|f| (f[0], f[1] as usize))), scratch)
        })
    }

    pub(crate) fn validate(&self, rule: Rule) -> Result<()> {
        wellfit_core::Saved::validate(&self.index)?;
        let n = self.index.n_rows();
        let weighted = self.weights.as_ref().is_none_or(|all| {
            check::weights(Some(all), n).is_ok() && all.iter().all(|&weight| weight > 0.0)
        });
        let sound = weighted && self.targets.len() == n && self.check(rule).is_ok();
        check::invariant(sound, "its targets, weights or k do not match its rows")
    }
}

/// Answers all candidates with the same search from one list of neighbours, that of the largest `k`.
pub(crate) fn share_neighbors<E: Sync, X: Features, T: Copy + Send + Sync>(
    candidates: &[Candidate<'_, E>],
    trial: &Trial<'_, X, T>,
    settings: impl Fn(&E) -> (NeighborSearch, Rule) + Sync,
    check_targets: impl Fn() -> Result<()> + Sync,
    respond: impl Fn(&Voters<T>, Rule, &Neighbors) -> Response<T> + Sync,
) -> Result<()> {
    let groups = group_candidates(candidates, |a, b| settings(a).0 == settings(b).0);
    trial.sink.run(groups.len(), &|group| {
        let group = &groups[group];
        let search = || -> Result<_> {
            trial.train.check_supervised()?;
            check_targets()?;
            let voters = Voters::new(settings(group[0].1).0, trial.train, trial.train.y.to_vec())?;
            let rules = group.iter().map(|candidate| settings(candidate.1).1);
            let k = rules.filter(|&rule| voters.check(rule).is_ok()).map(|rule| rule.k).max();
            let found = trial.queries.iter().map(|&x| voters.index.nearest(x, k.unwrap_or(1)));
            Ok((found.collect::<Result<Vec<_>>>()?, voters))
        };
        let (found, voters) = match search() {
            Ok(searched) => searched,
            Err(error) => return trial.fail(group, &error),
        };
        group.iter().try_for_each(|&(index, estimator)| {
            let rule = settings(estimator).1;
            let answers = |()| found.iter().map(|found| respond(&voters, rule, found)).collect();
            trial.sink.accept(index, trial.fold, voters.check(rule).map(answers))
        })
    })
}

/// Defines the settings of a k-nearest-neighbour estimator.
macro_rules! knn_settings {
    ($(#[$doc:meta])* $name:ident, $task:ty) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            /// The number of neighbours.
            pub k: usize,
            /// How much each counts.
            pub weighting: crate::Weighting,
            /// How far apart two rows are.
            pub distance: crate::Distance,
            /// How to search.
            pub algorithm: crate::Algorithm,
        }

        impl Default for $name {
            fn default() -> Self {
                let (weighting, distance, algorithm) = Default::default();
                Self { k: 5, weighting, distance, algorithm }
            }
        }

        impl $name {
            /// The default settings.
            pub fn new() -> Self {
                Self::default()
            }

            wellfit_core::setters! {
                k: usize, weighting: crate::Weighting, distance: crate::Distance,
                algorithm: crate::Algorithm
            }

            fn parts(&self) -> (crate::NeighborSearch, Rule) {
                let search = crate::NeighborSearch::new().distance(self.distance);
                (search.algorithm(self.algorithm), Rule { k: self.k, weighting: self.weighting })
            }
        }

        impl wellfit_core::Estimator for $name {
            type Task = $task;
        }

        impl wellfit_core::Complexity for $name {
            fn simpler(&self) -> Vec<wellfit_core::Adjustment<Self>> {
                let ks = [3, 9].map(|factor| self.k.saturating_mul(factor));
                wellfit_core::Adjustment::counts("k", self.k, ks, |k| self.clone().k(k))
            }

            fn richer(&self) -> Vec<wellfit_core::Adjustment<Self>> {
                let ks = [self.k / 3, self.k / 9];
                wellfit_core::Adjustment::counts("k", self.k, ks, |k| self.clone().k(k))
            }
        }
    };
}

pub(crate) use knn_settings;
