//! The training loop, its data, and its account of what went wrong.

mod field;
mod findings;
mod infer;
mod run;
mod source;
mod state;
mod watch;

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, StopReason, check, random};
use wellfit_optim::{Optimizer, Rule};

pub use field::Field;
pub(crate) use field::Scaling;
pub use findings::{Fault, Finding};
pub use run::Run;
pub use source::{Batching, Samples, Source, Stream};
pub use watch::LayerHealth;

/// The settings of a training loop, for any network.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `optimizer` | Adam at a rate of 0.001 | See [`Optimizer`], which has the penalties, clipping and schedule |
/// | `epochs` | 10 | At least 1 |
/// | `batch_size` | 32 | At least 1; see also [`full_batch`](Self::full_batch) |
/// | `shuffle` | `true` | |
/// | `patience` | None | At least 1 |
/// | `tol` | `1e-4` | At least 0 |
/// | `seed` | 0 | |
///
/// The loss that is watched, for early stopping and by a plateau schedule, is that of the
/// validation data if there is any, and else the training loss. Other schedules count steps.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Dense, Field, Loss, Samples, Trainer};
///
/// let x: Vec<f32> = (0..200).map(|at| at as f32 / 100.0 - 1.0).collect();
/// let y: Vec<f32> = x.iter().map(|x| 0.5 * x + 0.2).collect();
/// let data = Samples::new([Field::new(&x, [1]), Field::new(&y, [1])])?;
///
/// let mut line: Dense = Dense::new(1, 1, &mut generator(0, 0));
/// let training = Trainer::new().learning_rate(0.02).epochs(50).on(&data).fit(&mut line, Loss::Squared)?;
/// assert!(training.last().train_loss < 1e-4 && training.findings.is_empty());
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trainer {
    /// The rule, rate, schedule, penalties and clipping. Penalties spare biases.
    pub optimizer: Optimizer,
    /// The most passes over the data.
    pub epochs: usize,
    /// The samples of one step. The last batch of an epoch may be shorter.
    pub batch_size: usize,
    /// Whether each epoch takes the samples in a new order.
    pub shuffle: bool,
    /// Stops after this many epochs without a gain, and goes back to the best epoch's weights.
    pub patience: Option<usize>,
    /// The fall in the loss that counts as a gain, as a share of the first epoch's loss.
    pub tol: f64,
    /// The seed of shuffles, dropout and noise.
    pub seed: u64,
}

impl Default for Trainer {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::new(Rule::ADAM, 1e-3),
            epochs: 10,
            batch_size: 32,
            shuffle: true,
            patience: None,
            tol: 1e-4,
            seed: random::DEFAULT_SEED,
        }
    }
}

impl Trainer {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { optimizer: Optimizer, epochs: usize, batch_size: usize, shuffle: bool, tol: f64, seed: u64 }

    /// Sets the optimizer's rate.
    #[must_use]
    pub fn learning_rate(self, rate: f64) -> Self {
        self.optimizer(self.optimizer.rate(rate))
    }

    /// Takes one step on all the samples in each epoch.
    #[must_use]
    pub fn full_batch(self) -> Self {
        self.batch_size(usize::MAX)
    }

    /// Sets [`patience`](Self#structfield.patience).
    #[must_use]
    pub fn patience(self, patience: impl Into<Option<usize>>) -> Self {
        Self { patience: patience.into(), ..self }
    }

    fn check(&self) -> Result<()> {
        check::at_least("epochs", self.epochs, 1)?;
        check::at_least("batch_size", self.batch_size, 1)?;
        check::at_least("patience", self.patience.unwrap_or(1), 1)?;
        check::non_negative("tol", self.tol)
    }
}

/// What one epoch found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The mean of its batches' losses, without penalties.
    pub train_loss: f64,
    /// The loss of the validation data at its end.
    pub validation_loss: Option<f64>,
    /// The learning rate at its start.
    pub rate: f64,
    /// The mean length of its gradients, before clipping.
    pub gradient_norm: f64,
}

impl Epoch {
    fn watched(&self) -> f64 {
        self.validation_loss.unwrap_or(self.train_loss)
    }
}

/// The account of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// Every epoch that was run.
    pub history: Vec<Epoch>,
    /// The epoch, from 0, whose weights the model has.
    pub kept_epoch: usize,
    /// `Converged` if patience ran out, `Diverged` if the loss ended far above its start, and else
    /// `BudgetSpent`.
    pub stop: StopReason,
    /// Each layer when it was last watched.
    pub layers: Vec<LayerHealth>,
    /// What went wrong. It is empty for a healthy run.
    pub findings: Vec<Finding>,
}

impl Training {
    /// The epoch whose weights the model has.
    pub fn last(&self) -> &Epoch {
        &self.history[self.kept_epoch]
    }

    /// Whether this fault was found.
    pub fn found(&self, fault: Fault) -> bool {
        self.findings.iter().any(|finding| finding.fault == fault)
    }
}
