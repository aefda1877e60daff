//! The restricted Boltzmann machine.

mod machine;
mod model;

use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use wellfit_core::rand::RngExt;
use wellfit_core::rand::seq::SliceRandom;
use wellfit_core::{
    Adjustment, AnyMatrix, Complexity, Context, Dataset, Error, Estimator, Features, Fit,
    FitTransform, Result, Schema, Transformation, check, random,
};
use wellfit_core_linalg::Real;

use crate::parallel::in_pool;
use machine::{Machine, Sampler, read_rows};
pub use model::RbmModel;

/// A restricted Boltzmann machine: a model of binary data, whose hidden units are features.
///
/// Visible units `v` and hidden units `h` have the probability `exp(a·v + b·h + vᵀWh) / Z`.
/// Training climbs the mean log-likelihood. Its gradient is the data's statistics less the model's,
/// and `gibbs_steps` of sampling estimate the latter. The chains start from the batch (contrastive
/// divergence, CD-k) or, if `persistent`, from where they stopped.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `n_components` | 256 | At least 1 |
/// | `learning_rate` | 0.1 | Above 0 |
/// | `batch_size` | 32 | At least 1 |
/// | `epochs` | 10 | At least 1 |
/// | `gibbs_steps` | 1 | At least 1 |
/// | `persistent` | true | |
/// | `anneal` | true | |
/// | `seed` | 0 | |
///
/// With `p` columns and `m` components, a row takes `O(p m)` time for each Gibbs step. The
/// arithmetic is `f32`.
///
/// Training values must lie between 0 and 1, and count as probabilities. Missing values are errors.
/// Weights scale each row's statistics. Input may be sparse.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::{DMatrix, dmatrix}};
/// use wellfit_nn::Rbm;
///
/// let x = DMatrix::from_fn(200, 4, |row, col| f64::from(row % 2 == col / 2));
/// let model = Rbm::new().n_components(4).epochs(200).fit_unsupervised(&x)?;
/// let energy = model.free_energy(&dmatrix![1.0, 1.0, 0.0, 0.0; 1.0, 0.0, 1.0, 0.0])?;
/// assert!(energy[0] < energy[1], "a pattern of the data is likelier than a new one");
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Hinton (2002) and Tieleman (2008). scikit-learn's `BernoulliRBM` has only persistent chains
/// of one step, does not shuffle or anneal, and starts the visible biases at 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rbm {
    /// The number of hidden units.
    pub n_components: usize,
    /// The first step size, on a batch's mean gradient.
    pub learning_rate: f64,
    /// The rows of one step, and the number of chains.
    pub batch_size: usize,
    /// The passes over the data.
    pub epochs: usize,
    /// The `k` of CD-k: the rounds of sampling for each step.
    pub gibbs_steps: usize,
    /// Whether the chains carry on between steps, which fits the density better.
    pub persistent: bool,
    /// Whether the step size falls evenly to 0, which settles the noise of sampling.
    pub anneal: bool,
    /// The seed of the first weights, the order of the rows and the sampling.
    pub seed: u64,
}

impl Default for Rbm {
    fn default() -> Self {
        Self {
            n_components: 256,
            learning_rate: 0.1,
            batch_size: 32,
            epochs: 10,
            gibbs_steps: 1,
            persistent: true,
            anneal: true,
            seed: random::DEFAULT_SEED,
        }
    }
}

/// Refuses values that are not probabilities, beyond the rounding of a scaler.
fn check_unit(x: AnyMatrix<'_>, schema: &Schema) -> Result<()> {
    match x.find(|value| !(-1e-6..=1.0 + 1e-6).contains(&value)) {
        None => Ok(()),
        Some((row, col, value)) => {
            let problem = format_args!("{value} is not from 0 to 1; `MinMaxScaler` makes it so");
            Err(if value.is_finite() {
                schema.error_at(row, col, problem)
            } else {
                schema.blame(x, false)
            })
        }
    }
}

impl Rbm {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! {
        n_components: usize, learning_rate: f64, batch_size: usize, epochs: usize,
        gibbs_steps: usize, persistent: bool, anneal: bool, seed: u64,
    }

    /// Small random weights, and visible biases that already give each column its mean.
    fn start(&self, x: AnyMatrix<'_>, rows: &[usize], share: impl Fn(usize) -> f64) -> Machine {
        let mut ones = vec![0.5; x.n_cols()];
        for &row in rows {
            let share = share(row);
            x.each_in_row(row, |col, value| ones[col] += share * value.clamp(0.0, 1.0));
        }
        let log_odds = |ones: &f64| (ones / (rows.len() as f64 + 1.0 - ones)).ln() as f32;
        let mut generator = random::generator(self.seed, 0);
        let small = |_| 0.01 * generator.sample::<f32, _>(StandardNormal);
        Machine {
            weights: (0..x.n_cols() * self.n_components).map(small).collect(),
            visible: ones.iter().map(log_odds).collect(),
            hidden: vec![0.0; self.n_components],
        }
    }

    fn train(
        &self,
        x: AnyMatrix<'_>,
        weights: Option<&[f64]>,
        context: Context<'_>,
    ) -> Result<Machine> {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let mut rows: Vec<usize> = (0..x.n_rows()).filter(|&row| weight(row) > 0.0).collect();
        let mean = rows.iter().map(|&row| weight(row)).sum::<f64>() / rows.len() as f64;
        let (p, m, size) = (x.n_cols(), self.n_components, self.batch_size.min(rows.len()));
        context.limits.check_matrix::<f32>("the weights", p, m)?;
        context.limits.check_matrix::<[f32; 4]>("a batch", size, p + m)?;

        let mut machine = self.start(x, &rows, |row| weight(row) / mean);
        let mut sampler = Sampler::new(self.seed, 1);
        // The batch's rows and then the chains', so that one product gives the whole gradient.
        let (mut visible, mut hidden) = (vec![0.0; 2 * size * p], vec![0.0; 2 * size * m]);
        let mut chains = vec![0.0; size * m];
        let (mut step, steps) = (0.0, self.epochs as f64 * rows.len().div_ceil(size) as f64);
        for epoch in 0..self.epochs {
            rows.shuffle(&mut sampler.generator);
            for batch in rows.chunks(size) {
                let n = batch.len();
                let count = if self.persistent { size } else { n };
                let (visible, hidden) =
                    (&mut visible[..(n + count) * p], &mut hidden[..(n + count) * m]);
                let ((data, dreamt), (seen, imagined)) =
                    (visible.split_at_mut(n * p), hidden.split_at_mut(n * m));
                let chains = &mut chains[..count * m];
                read_rows(x, batch.iter().copied(), data);
                machine.hidden_chances(data, seen);
                if !self.persistent || step == 0.0 {
                    sampler.draw_from(seen, chains);
                }
                for _ in 0..self.gibbs_steps {
                    machine.sample_visible(chains, dreamt, &mut sampler);
                    machine.hidden_chances(dreamt, imagined);
                    sampler.draw_from(imagined, chains);
                }

                let rate = self.learning_rate * if self.anneal { 1.0 - step / steps } else { 1.0 };
                let share = |at: usize| rate * weight(batch[at]) / (mean * n as f64);
                // Persistent chains belong to no row, and balance the batch as a whole.
                let each = (0..n).map(share).sum::<f64>() / count as f64;
                let against = |at| if self.persistent { -each } else { -share(at) };
                let factors = (0..n).map(share).chain((0..count).map(against));
                for (at, factor) in factors.enumerate() {
                    f32::add_scaled(&mut machine.visible, factor as f32, &visible[at * p..][..p]);
                    for (unit, bias) in hidden[at * m..][..m].iter_mut().zip(&mut machine.hidden) {
                        *unit *= factor as f32;
                        *bias += *unit;
                    }
                }
                machine.add_products(visible, hidden);
                step += 1.0;
            }
            if !machine.is_finite() {
                let reason = "the weights overflowed; lower `learning_rate`".into();
                return Err(Error::NotConverged {
                    solver: "the RBM",
                    iterations: epoch + 1,
                    reason,
                });
            }
            context.report("restricted Boltzmann machine", epoch + 1, self.epochs, None)?;
        }
        Ok(machine)
    }

    fn fit_matrix(
        &self,
        x: AnyMatrix<'_>,
        inputs: Schema,
        weights: Option<&[f64]>,
        context: Context<'_>,
    ) -> Result<RbmModel> {
        check::at_least("n_components", self.n_components, 1)?;
        check::positive("learning_rate", self.learning_rate)?;
        check::at_least("batch_size", self.batch_size, 1)?;
        check::at_least("epochs", self.epochs, 1)?;
        check::at_least("gibbs_steps", self.gibbs_steps, 1)?;
        let machine = in_pool(|| {
            check_unit(x, &inputs)?;
            self.train(x, weights, context)
        })?;
        Ok(RbmModel { inputs, machine })
    }

    fn resized(&self, to: usize) -> Vec<Adjustment<Self>> {
        let verb = if to < self.n_components { "lower" } else { "raise" };
        let change = format!("{verb} n_components to {to}");
        Vec::from_iter(
            (to > 0).then(|| Adjustment { change, estimator: self.clone().n_components(to) }),
        )
    }
}

impl Estimator for Rbm {
    type Task = Transformation;

    fn takes_sparse(&self, _: bool) -> bool {
        true
    }
}

impl Complexity for Rbm {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.resized(self.n_components / 2)
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.resized(self.n_components.saturating_mul(2))
    }
}

impl<X: Features + ?Sized, Y: ?Sized> Fit<X, Y> for Rbm {
    type Model = RbmModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<RbmModel> {
        data.check()?;
        let input = data.x.features()?;
        self.fit_matrix(input.matrix()?, input.schema(), data.weights, data.context)
    }
}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for Rbm {}
