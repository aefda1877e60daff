//! A model in a world, and what is measured of it.

use std::sync::Mutex;

use wellfit::model_selection::Cv;
use wellfit::prelude::*;
use wellfit::rand::RngExt;
use wellfit::rand::seq::IndexedRandom;
use wellfit::split::Fold;
use wellfit::study::{Diagnose, Diagnosis, Verdict};
use wellfit::{Complexity, CrossFit, Encodes, Limits, Request, Supervised, Target, random};

use crate::world::{Draw, Drawn, World};

/// The fresh rows that score the oracle's fits, and the remedies.
const UNSEEN: usize = 2000;

/// The fresh training sets of the oracle.
const ROUNDS: usize = 10;

/// The true parts of a model's squared error.
#[derive(Clone, Copy, Debug)]
pub struct Oracle {
    pub bias: f64,
    pub variance: f64,
    pub noise: f64,
    /// The variance of the true function.
    pub signal: f64,
}

impl Oracle {
    /// Whether the construction clearly produced the cause that it was meant to.
    pub fn confirms(&self, cause: Verdict) -> bool {
        let Self { bias, variance, noise, signal } = *self;
        let excess = bias + variance;
        let poor = excess >= 0.25 * signal || (excess >= noise && excess >= 0.05 * signal);
        match cause {
            Verdict::HighBias => poor && bias >= 2.0 * variance,
            Verdict::HighVariance => poor && variance >= 2.0 * bias,
            Verdict::NotConverged => poor,
            Verdict::GoodFit => {
                excess <= 0.15 * signal && excess <= (0.5 * noise).max(0.002 * signal)
            }
            _ => true,
        }
    }
}

/// The share of the error on unseen rows that each way of changing the model removes.
pub struct Gains {
    pub top_remedy: f64,
    /// The mean of as many random changes as the diagnosis tried remedies.
    pub random_change: f64,
    /// The best of those by cross-validation, or none if none is better.
    pub random_search: f64,
}

pub trait Subject {
    fn diagnose(&self, world: &World, rows: usize, seed: u64) -> Result<Diagnosis>;
    fn oracle(&self, world: &World, rows: usize, seed: u64) -> Result<Oracle>;
    /// Unless the model cannot be fitted, or has no settings to change.
    fn gains(&self, world: &World, rows: usize, seed: u64) -> Result<Option<Gains>>;
}

pub struct Problem {
    pub cause: Verdict,
    pub world: World,
    pub rows: usize,
    pub name: String,
    pub model: Box<dyn Subject>,
}

/// A list of problems.
#[derive(Default)]
pub struct Set(pub Vec<Problem>);

impl Set {
    /// Adds the model in each world at each size.
    pub fn add<E: Subject + Clone + 'static>(
        &mut self,
        cause: Verdict,
        (name, model): (&str, E),
        worlds: &[&World],
        sizes: &[usize],
    ) {
        for (&world, &rows) in
            worlds.iter().flat_map(|world| sizes.iter().map(move |rows| (world, rows)))
        {
            let (name, model) =
                (format!("{name} on {}, {rows} rows", world.name), Box::new(model.clone()));
            self.0.push(Problem { cause, world: world.clone(), rows, name, model });
        }
    }
}

/// Each candidate's answers on each fold; `None` where a fit failed.
fn answers<E: CrossFit<Frame<f64>, Task: Supervised>>(
    candidates: &[E],
    draw: &Draw<Target<E>>,
    folds: &[Fold],
) -> Result<Vec<Vec<Option<DMatrix<f64>>>>> {
    let probabilities = E::Task::codes(&draw.y).map(|_| draw.truth.ncols());
    let request =
        Request { predictions: probabilities.is_none(), probabilities, training_rows: false };
    let all = Mutex::new(vec![vec![None; folds.len()]; candidates.len()]);
    let data = Dataset::new(&draw.x, draw.y.as_slice()).limits(Limits { max_bytes: 64_000_000 });
    CrossValidation::new(Cv::given(folds.to_vec())).stream(
        candidates,
        data,
        request,
        &|at, fold, _, found| {
            all.lock().expect("no panic")[at][fold] = found.ok().map(|mut found| {
                let found = found.remove(0);
                let numbers = E::Task::numbers(&found.predictions).unwrap_or_default();
                found
                    .probabilities
                    .unwrap_or_else(|| DMatrix::from_column_slice(numbers.len(), 1, numbers))
            });
            Ok(())
        },
    )?;
    Ok(all.into_inner().expect("no panic"))
}

/// One to three steps, each of them any that the estimator offers.
fn random_change<E: Complexity + Clone>(
    estimator: &E,
    random: &mut random::Generator,
) -> Option<E> {
    (0..random.random_range(1..=3)).try_fold(estimator.clone(), |now, _| {
        let changes = [now.simpler(), now.richer(), now.longer()].concat();
        Some(changes.choose(random)?.estimator.clone())
    })
}

impl<E> Subject for E
where
    E: CrossFit<Frame<f64>, Task: Drawn + Encodes<[Target<E>]>> + Complexity + Clone + PartialEq,
{
    fn diagnose(&self, world: &World, rows: usize, seed: u64) -> Result<Diagnosis> {
        let draw = world.draw::<E::Task>(rows, &mut random::generator(seed, 0));
        Diagnose::new().run(self, Dataset::new(&draw.x, draw.y.as_slice()))
    }

    fn oracle(&self, world: &World, rows: usize, seed: u64) -> Result<Oracle> {
        // The size of the diagnosis's own fits.
        let rows = rows * 2 / 3;
        let draw = world.draw::<E::Task>(UNSEEN + ROUNDS * rows, &mut random::generator(seed, 1));
        let fold = |round| Fold {
            train: (UNSEEN + round * rows..).take(rows).collect(),
            test: (0..UNSEEN).collect(),
        };
        let folds: Vec<Fold> = (0..ROUNDS).map(fold).collect();
        let fits: Vec<_> = answers(std::slice::from_ref(self), &draw, &folds)?
            .remove(0)
            .into_iter()
            .flatten()
            .collect();
        let truth = draw.truth.rows(0, UNSEEN).into_owned();
        let square = |gap: DMatrix<f64>| gap.norm_squared() / UNSEEN as f64;
        let noise = square(E::Task::matrix(&draw.y[..UNSEEN], truth.ncols()) - &truth);
        let (signal, count) = (truth.row_variance().sum(), fits.len() as f64);
        if fits.len() < 2 {
            return Ok(Oracle { bias: signal, variance: 0.0, noise, signal });
        }
        let mean = fits.iter().sum::<DMatrix<f64>>() / count;
        let variance = fits.iter().map(|fit| square(fit - &mean)).sum::<f64>() / (count - 1.0);
        Ok(Oracle {
            bias: (square(mean - truth) - variance / count).max(0.0),
            variance,
            noise,
            signal,
        })
    }

    fn gains(&self, world: &World, rows: usize, seed: u64) -> Result<Option<Gains>> {
        let mut random = random::generator(seed, 0);
        if random_change(self, &mut random::generator(seed, 2)).is_none() {
            return Ok(None);
        }
        let draw = world.draw::<E::Task>(rows + UNSEEN, &mut random);
        let plan = Diagnose::new().confirm_on(rows..rows + UNSEEN);
        let diagnosis = plan.run(self, Dataset::new(&draw.x, draw.y.as_slice()))?;
        if diagnosis.model.is_none() {
            return Ok(None);
        }
        let changes = diagnosis.remedies.iter().filter_map(|_| random_change(self, &mut random));
        let candidates: Vec<E> = [self.clone()].into_iter().chain(changes).collect();
        let splits = Cv::k_fold(5).split(rows, E::Task::codes(&draw.y[..rows]), None)?;
        let unseen = Fold { train: (0..rows).collect(), test: (rows..rows + UNSEEN).collect() };
        let folds: Vec<Fold> = splits.iter().chain([unseen]).collect();
        let y = E::Task::matrix(&draw.y, draw.truth.ncols());
        let errors = |estimator: &E| {
            let fits = answers(std::slice::from_ref(estimator), &draw, &folds).ok()?.remove(0);
            let loss = |(fit, fold): (Option<DMatrix<f64>>, &Fold)| {
                Some((fit? - y.select_rows(&fold.test)).norm_squared())
            };
            let losses: Vec<f64> = fits.into_iter().zip(&folds).map(loss).collect::<Option<_>>()?;
            Some((losses[..5].iter().sum::<f64>(), losses[5].sqrt()))
        };
        let errors: Vec<(f64, f64)> = candidates.iter().filter_map(errors).collect();
        // A change that blows up counts as doubling the error, so that no one of them decides a mean.
        let gain = |own: &(f64, f64)| (1.0 - own.1 / errors[0].1).max(-1.0);
        Ok(Some(Gains {
            top_remedy: diagnosis
                .confirmation
                .map_or(0.0, |own| (1.0 - own.after / own.before).max(-1.0)),
            random_change: errors[1..].iter().map(gain).sum::<f64>()
                / (errors.len() - 1).max(1) as f64,
            random_search: errors.iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, gain),
        }))
    }
}
