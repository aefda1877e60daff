//! A fitted support vector classifier.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, DecisionFunction, Features, Float, Label, Predict, PredictProba, PredictRow,
    Probabilities, Result, Saved, Scratch, check,
};
use wellfit_core_linalg::Real;

use crate::expansion::Expansion;
use crate::{AsKernel, Convergence, Kernel};

/// A fitted [`Svc`](crate::Svc) with labels of type `L`.
///
/// It has one decision value for each pair of classes, in the order (0, 1), (0, 2), …, (1, 2), …,
/// which is above 0 for the second of the pair. The class with the most wins is predicted; of
/// those with as many, the one with the larger sum of decision values, and then the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SvcModel<L, K = Kernel> {
    pub(super) kernel: K,
    pub(super) expansion: Expansion,
    pub(super) classes: Classes<L>,
    /// Each pair's log-odds for a unit of its decision value.
    pub(super) slopes: Vec<f64>,
    pub(super) convergence: Vec<Convergence>,
}

pub(super) fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// Each class's wins, plus less than half a win for the sum of its decision values.
/// `values` holds one run of rows for each pair, and `scores` gets two for each class.
fn tally(values: &[f64], classes: usize, scores: &mut Vec<f64>) {
    let n = values.len() / (classes * (classes - 1) / 2);
    scores.resize(2 * classes * n, 0.0);
    let (wins, sums) = scores.split_at_mut(classes * n);
    for ((first, second), values) in pairs(classes).zip(values.chunks(n.max(1))) {
        for (row, &value) in values.iter().enumerate() {
            wins[if value > 0.0 { second } else { first } * n + row] += 1.0;
            sums[first * n + row] -= value;
            sums[second * n + row] += value;
        }
    }
    wins.iter_mut().zip(&*sums).for_each(|(wins, sum)| *wins += sum / (3.0 * (1.0 + sum.abs())));
    scores.truncate(classes * n);
}

/// The first class with the highest score in one of `n` rows.
fn winner(scores: &[f64], n: usize, row: usize) -> usize {
    let better = |best: usize, class: usize| {
        if scores[class * n + row] > scores[best * n + row] { class } else { best }
    };
    (1..scores.len() / n).fold(0, better)
}

/// Makes `winner` the likeliest class with the least change: it shares evenly with those above it,
/// and then takes a trace from each.
fn promote(shares: &mut [f64], winner: usize) {
    let mut rivals: Vec<usize> =
        (0..shares.len()).filter(|&c| c != winner && shares[c] >= shares[winner]).collect();
    rivals.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    let (mut sum, mut pooled) = (shares[winner], 0);
    while rivals.get(pooled).is_some_and(|&class| shares[class] >= sum / (pooled + 1) as f64) {
        (sum, pooled) = (sum + shares[rivals[pooled]], pooled + 1);
    }
    let level = sum / (pooled + 1) as f64 * (1.0 - 1e-9);
    rivals[..pooled].iter().for_each(|&class| shares[class] = level);
    shares[winner] = sum - level * pooled as f64;
}

/// Couples the pairs' odds as `pᵢ ∝ 1 / (1 + Σⱼ oddsⱼᵢ)` (Price, Knerr, Personnaz and Dreyfus, 1994).
fn probabilities(values: &DMatrix<f64>, slopes: &[f64], classes: usize) -> DMatrix<f64> {
    let (n, mut scores) = (values.nrows(), Vec::new());
    tally(values.as_slice(), classes, &mut scores);
    let (mut shares, mut odds) = (DMatrix::from_element(n, classes, 1.0), vec![0.0; n]);
    for (((first, second), values), slope) in pairs(classes).zip(values.column_iter()).zip(slopes) {
        odds.iter_mut()
            .zip(&values)
            .for_each(|(odds, value)| *odds = (slope * value).clamp(-500.0, 500.0));
        f64::exp_each(&mut odds);
        shares.column_mut(first).iter_mut().zip(&odds).for_each(|(sum, odds)| *sum += odds);
        shares
            .column_mut(second)
            .iter_mut()
            .zip(&odds)
            .for_each(|(sum, odds)| *sum += odds.recip());
    }
    let mut own = vec![0.0; classes];
    for (at, mut row) in shares.row_iter_mut().enumerate() {
        own.iter_mut().zip(row.iter()).for_each(|(share, sum)| *share = sum.recip());
        let total: f64 = own.iter().sum();
        own.iter_mut().for_each(|share| *share /= total);
        promote(&mut own, winner(&scores, n, at));
        row.copy_from_slice(&own);
    }
    shares
}

impl<L, K: AsKernel> SvcModel<L, K> {
    crate::machine::support_accessors!();

    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// Each pair's log-odds for a unit of its decision value.
    pub fn slopes(&self) -> &[f64] {
        &self.slopes
    }

    /// How the solver ended on each pair of classes.
    pub fn convergence(&self) -> &[Convergence] {
        &self.convergence
    }

    /// For the linear kernel, the full width `2 / ‖w‖` between each pair of classes.
    pub fn margins(&self) -> Option<Vec<f64>> {
        Some(self.expansion.weight_columns()?.column_iter().map(|w| 2.0 / w.norm()).collect())
    }

    /// The narrowest of the [`margins`](Self::margins); with two classes, the only one.
    pub fn margin(&self) -> Option<f64> {
        self.margins()?.into_iter().reduce(f64::min)
    }

    /// The decision values: a row for each row of `x`, and a column for each pair of classes.
    pub fn pairwise_decisions<X: Features + ?Sized>(&self, x: &X) -> Result<DMatrix<f64>> {
        self.expansion.values(self.kernel.as_kernel(), x)
    }

    fn scores<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        let mut scores = Vec::new();
        tally(self.pairwise_decisions(x)?.as_slice(), self.classes.len(), &mut scores);
        Ok(scores)
    }
}

impl<X: Features + ?Sized, L: Label, K: AsKernel> Predict<X> for SvcModel<L, K> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        let (scores, n) = (self.scores(x)?, x.n_rows());
        Ok(self.classes.decode((0..n).map(|row| winner(&scores, n, row) as u32)))
    }
}

impl<X: Features + ?Sized, L: Label, K: AsKernel> PredictProba<X> for SvcModel<L, K> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let values = probabilities(&self.pairwise_decisions(x)?, &self.slopes, self.classes.len());
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

/// With more than two classes, a class's score is its wins, plus or minus less than a third for the
/// sum of its decision values, as in scikit-learn.
impl<X: Features + ?Sized, L, K: AsKernel> DecisionFunction<X> for SvcModel<L, K> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        match self.classes.len() {
            2 => self.pairwise_decisions(x),
            classes => Ok(DMatrix::from_vec(x.n_rows(), classes, self.scores(x)?)),
        }
    }
}

impl<F: Float, L, K: AsKernel> PredictRow<[F]> for SvcModel<L, K> {
    type Value<'a>
        = &'a L
    where
        Self: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        scratch.with(|values, scratch| {
            self.expansion.push_row(self.kernel.as_kernel(), row, values, scratch)?;
            Ok(scratch.with(|scores, _| {
                tally(values, self.classes.len(), scores);
                &self.classes[winner(scores, 1, 0)]
            }))
        })
    }
}

impl<L, K> Saved for SvcModel<L, K>
where
    L: Label + Serialize + DeserializeOwned,
    K: AsKernel + Serialize + DeserializeOwned,
{
    fn tag() -> String {
        "svc".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        let pairs = self.classes.len().saturating_mul(self.classes.len() - 1) / 2;
        self.expansion.validate(self.kernel.as_kernel(), pairs)?;
        let rising = self.slopes.iter().all(|&slope| slope > 0.0 && slope.is_finite());
        let sound = rising && self.slopes.len() == pairs && self.convergence.len() == pairs;
        check::invariant(sound, "its calibration does not match its classes")
    }
}
