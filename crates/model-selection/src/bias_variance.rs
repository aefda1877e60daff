//! Splitting an estimator's error into bias and variance.

use std::fmt;
use std::sync::OnceLock;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wellfit_core::rand::RngExt;
use wellfit_core::split::Fold;
use wellfit_core::{
    CrossFit, Dataset, Encodes, Error, Request, Result, Rows, Supervised, Target, check, random,
};

use crate::evaluate::{Bench, in_fold, stream};
use crate::scores::mean;
use crate::{Cv, Estimate};

/// The groups of rounds that are left out in turn, to see how much the result owes to the draws.
const BLOCKS: usize = 10;

/// How each round gets its training rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resampling {
    /// As many as there are, with replacement.
    Bootstrap,
    /// This many, without replacement. From a much larger pool, these are like fresh samples.
    Rows(usize),
}

/// An estimator's mean loss on held-out rows, and its parts. It prints on one line.
///
/// For numbers the loss is the squared error, the main prediction is the mean over the rounds, and
/// bias is squared. For classes it is the 0/1 loss, and the main prediction is the most frequent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decomposition {
    /// The loss, which equals `bias_and_noise + net_variance`.
    pub error: Estimate,
    /// The main prediction's loss against the targets. Data alone cannot tell the two apart.
    pub bias_and_noise: Estimate,
    /// The loss of one round's prediction against the main one.
    pub variance: Estimate,
    /// What variance adds to the error. For numbers that is all of it; for classes, variance helps
    /// on the rows whose main prediction is wrong.
    pub net_variance: Estimate,
    /// The main prediction's loss against the true function, if that was given.
    pub bias: Option<Estimate>,
    /// The true function's loss against the targets, if it was given.
    pub noise: Option<Estimate>,
}

impl fmt::Display for Decomposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}, variance {}, ", self.error, self.variance)?;
        match self.bias.zip(self.noise) {
            Some((bias, noise)) => write!(f, "bias {bias}, noise {noise}"),
            None => write!(f, "bias + noise {}", self.bias_and_noise),
        }
    }
}

/// Measures bias and variance by fitting on many resamples, and predicting the same held-out rows.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `rounds` | 50 | At least 4 |
/// | `test_share` | 0.3 | Above 0 and below 1 |
/// | `resampling` | Bootstrap | See [`Resampling`] |
/// | `seed` | 0 | |
///
/// Rounds run in parallel, and candidates share work as in a search. Standard errors count both the
/// choice of held-out rows and that of the resamples, but not the luck of the training pool. For
/// numbers, the bias is corrected for the finite rounds, so one near 0 can come out just below it.
/// Weights and groups are refused: rows are drawn one by one, with equal chances.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::DMatrix};
/// use wellfit_linear_models::LinearRegression;
/// use wellfit_model_selection::BiasVariance;
///
/// let x = DMatrix::from_fn(200, 1, |row, _| row as f64 / 100.0 - 1.0);
/// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// let parts = BiasVariance::new().run(&LinearRegression::new(), Dataset::new(&x, &y))?;
/// assert!(parts.bias_and_noise.value > 10.0 * parts.variance.value);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BiasVariance {
    /// The number of resamples.
    pub rounds: usize,
    /// The share of the rows that is held out.
    pub test_share: f64,
    /// How the others are resampled.
    pub resampling: Resampling,
    /// The seed of the split and the draws.
    pub seed: u64,
}

impl Default for BiasVariance {
    fn default() -> Self {
        let (resampling, seed) = (Resampling::Bootstrap, random::DEFAULT_SEED);
        Self { rounds: 50, test_share: 0.3, resampling, seed }
    }
}

impl BiasVariance {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { rounds: usize, test_share: f64, resampling: Resampling, seed: u64 }

    /// The decomposition of one estimator, when the true function is unknown.
    pub fn run<X: Rows + ?Sized, Y: ?Sized, E>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, Y>,
    ) -> Result<Decomposition>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        Ok(self.run_each(std::slice::from_ref(estimator), data, None)?[0])
    }

    /// The decomposition of each candidate on the same resamples. `truth` has each row's target
    /// without noise: the true mean, or the likeliest class.
    pub fn run_each<X: Rows + ?Sized, Y: ?Sized, E>(
        &self,
        candidates: &[E],
        data: Dataset<'_, X, Y>,
        truth: Option<&Y>,
    ) -> Result<Vec<Decomposition>>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        check::at_least("rounds", self.rounds, 4)?;
        check::fraction("test_share", self.test_share)?;
        let plain = data.weights.is_none() && data.groups.is_none();
        check::setting(plain, "weights or groups", "set", "absent for this decomposition")?;
        E::Task::with_encoded(data, |key, data| {
            let truth = truth.map(|truth| E::Task::encode_like(&key, truth)).transpose()?;
            let rows = truth.as_ref().map_or(data.y.len(), Vec::len);
            check::same_len("true values", data.y.len(), rows)?;
            self.decompose(candidates, data, truth.as_deref())
        })
    }

    fn decompose<X: Rows + ?Sized, E: CrossFit<X::Owned, Task: Supervised>>(
        &self,
        candidates: &[E],
        data: Dataset<'_, X, [Target<E>]>,
        truth: Option<&[Target<E>]>,
    ) -> Result<Vec<Decomposition>> {
        let cv = Cv::shuffle_split(1, self.test_share).seed(self.seed);
        let bench = Bench::<X, E::Task>::new(data, &cv)?;
        let Fold { train: pool, test } = bench.splits.fold(0);
        if let Resampling::Rows(rows) = self.resampling {
            let allowed = format_args!("at least 1, and below the pool of {}", pool.len());
            check::setting((1..pool.len()).contains(&rows), "rows", rows, allowed)?;
        }
        let each = data.y.len() + candidates.len() * test.len();
        data.context.limits.check_matrix::<f64>("the resamples' predictions", self.rounds, each)?;
        let draw = |round: usize| {
            let seed = random::derive_seed(self.seed, 1 + round as u64);
            let (mut generator, size) = (random::generator(seed, 0), pool.len());
            let picked: Vec<usize> = match self.resampling {
                Resampling::Bootstrap => {
                    (0..size).map(|_| generator.random_range(0..size)).collect()
                }
                Resampling::Rows(rows) => random::permutation(size, seed)[..rows].to_vec(),
            };
            Fold { train: pool.take_rows(&picked), test: test.clone() }
        };
        let bench = bench.on((0..self.rounds).map(draw).collect());
        let cells = vec![OnceLock::new(); candidates.len() * self.rounds];
        let request = Request { predictions: true, probabilities: None, training_rows: false };
        stream(&bench, candidates, request, &|candidate, round, _, outcome| {
            let response = outcome.map_err(|error| in_fold(error, round))?.remove(0);
            let predictions = numbers::<E::Task>(&response.predictions);
            check::same_len("predictions", test.len(), predictions.len())?;
            check::finite("the predictions", &predictions)?;
            let _ = cells[candidate * self.rounds + round].set(predictions);
            Ok(())
        })?;
        let rounds: Option<Vec<&[f64]>> =
            cells.iter().map(|c| c.get().map(Vec::as_slice)).collect();
        let rounds =
            rounds.ok_or_else(|| Error::data("the estimator sent no result for a round"))?;
        let held = |all: &[Target<E>]| numbers::<E::Task>(&all.take_rows(&test));
        let scorer = Scorer { y: held(data.y), truth: truth.map(held), n_classes: bench.n_classes };
        Ok(rounds.chunks(self.rounds).map(|rounds| scorer.decompose(rounds)).collect())
    }
}

fn numbers<T: Supervised>(targets: &[T::Target]) -> Vec<f64> {
    let codes = T::codes(targets).unwrap_or_default().iter().map(|&code| f64::from(code));
    codes.chain(T::numbers(targets).unwrap_or_default().iter().copied()).collect()
}

/// The held-out rows.
struct Scorer {
    y: Vec<f64>,
    truth: Option<Vec<f64>>,
    n_classes: Option<usize>,
}

impl Scorer {
    /// One row's terms, in the order of [`Decomposition`]'s fields.
    fn terms(&self, row: usize, rounds: &[&[f64]]) -> [f64; 6] {
        let (count, y) = (rounds.len() as f64, self.y[row]);
        let predictions = || rounds.iter().map(|round| round[row]);
        let loss = |a: f64, b: f64| match self.n_classes {
            Some(_) => f64::from(a != b),
            None => (a - b).powi(2),
        };
        let against = |other: f64| predictions().map(|own| loss(own, other)).sum::<f64>() / count;
        let (main, variance, excess) = match self.n_classes {
            Some(classes) => {
                let mut votes = vec![0; classes];
                predictions().for_each(|class| votes[class as usize] += 1);
                let main = (0..classes).rev().max_by_key(|&class| votes[class]).unwrap_or(0) as f64;
                (main, against(main), 0.0)
            }
            None => {
                let main = predictions().sum::<f64>() / count;
                let variance = against(main) * count / (count - 1.0);
                // The mean of a few rounds has some variance of its own, which is not bias.
                (main, variance, variance / count)
            }
        };
        let (error, steady) = (against(y), loss(main, y) - excess);
        let truth = self.truth.as_ref().map_or(y, |truth| truth[row]);
        [error, steady, variance, error - steady, loss(main, truth) - excess, loss(truth, y)]
    }

    fn over_rows(&self, rounds: &[&[f64]]) -> [Estimate; 6] {
        let terms: Vec<[f64; 6]> =
            (0..self.y.len()).into_par_iter().map(|row| self.terms(row, rounds)).collect();
        std::array::from_fn(|at| Estimate::of(&terms.iter().map(|t| t[at]).collect::<Vec<_>>()))
    }

    fn decompose(&self, rounds: &[&[f64]]) -> Decomposition {
        let blocks = BLOCKS.min(rounds.len());
        let without = |block: usize| {
            let kept = (0..rounds.len()).filter(|round| round % blocks != block);
            self.over_rows(&kept.map(|round| rounds[round]).collect::<Vec<_>>())
        };
        let (all, jackknife) =
            (self.over_rows(rounds), (0..blocks).map(without).collect::<Vec<_>>());
        let [error, bias_and_noise, variance, net_variance, bias, noise] =
            std::array::from_fn(|at| {
                let values: Vec<f64> = jackknife.iter().map(|own| own[at].value).collect();
                let (centre, blocks) = (mean(&values), blocks as f64);
                let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
                let of_rounds = (squares * (blocks - 1.0) / blocks).sqrt();
                Estimate { standard_error: all[at].standard_error.hypot(of_rounds), ..all[at] }
            });
        let known = |part| self.truth.is_some().then_some(part);
        let (bias, noise) = (known(bias), known(noise));
        Decomposition { error, bias_and_noise, variance, net_variance, bias, noise }
    }
}
