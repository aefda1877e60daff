//! Snapshots of the weights, and the checkpoint file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, Saved, check};
use wellfit_optim::Stepper;

use super::watch::Watch;
use super::{Epoch, Trainer};
use crate::{Parameters, Path, Role, Scalar, Tensor, kernel};

/// Every parameter, in the order of the visitor. It shares their memory until they change.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Scalar")]
pub(super) struct Snapshot<T: Scalar>(Vec<Arc<Tensor<T>>>);

kernel! {
    /// The squared length of `before`, and its squared distance from `after`.
    fn displacement<T>(before: &[T], after: &[T]) -> [f64; 2] {
        use crate::kernels::sum_of;
        [sum_of(before, after, |a, _| a * a) as f64, sum_of(before, after, |a, b| (a - b) * (a - b)) as f64]
    }
}

impl<T: Scalar> Snapshot<T> {
    pub(super) fn of(model: &(impl Parameters<T> + ?Sized)) -> Self {
        let mut values = Vec::new();
        model.visit(Path::default(), &mut |_, param| values.push(param.shared()));
        Self(values)
    }

    fn is_like(&self, other: &Self) -> bool {
        self.0.iter().map(|value| value.shape()).eq(other.0.iter().map(|value| value.shape()))
    }

    pub(super) fn restore(&self, model: &mut (impl Parameters<T> + ?Sized)) {
        let mut values = self.0.iter();
        model.visit_mut(Path::default(), &mut |_, param| {
            values.next().into_iter().for_each(|value| param.set_shared(value))
        });
    }

    /// How far the trained weights have moved since, as a share of their length.
    pub(super) fn movement(&self, model: &(impl Parameters<T> + ?Sized)) -> Option<f64> {
        let (mut values, mut length, mut distance) = (self.0.iter(), 0.0, 0.0);
        model.visit(Path::default(), &mut |_, param| {
            if let Some(before) =
                values.next().filter(|_| param.role() == Role::Weight && !param.is_frozen())
            {
                let [own, moved] = displacement(before, param);
                (length, distance) = (length + own, distance + moved);
            }
        });
        Some((distance / length).sqrt()).filter(|share| share.is_finite())
    }
}

/// How far a run has come.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Scalar")]
pub(super) struct State<T: Scalar> {
    pub(super) history: Vec<Epoch>,
    pub(super) watch: Watch,
    /// The epoch with the least watched loss, and the weights at its end.
    pub(super) best_epoch: usize,
    pub(super) best: Snapshot<T>,
    /// The weights to go back to if the loss stops being finite.
    pub(super) sound: Snapshot<T>,
    /// The watched loss at the last gain, and the epochs since.
    pub(super) last_gain: f64,
    pub(super) waited: usize,
}

impl<T: Scalar> State<T> {
    pub(super) fn new(start: Snapshot<T>) -> Self {
        Self {
            history: Vec::new(),
            watch: Watch::default(),
            best_epoch: 0,
            best: start.clone(),
            sound: start,
            last_gain: f64::INFINITY,
            waited: 0,
        }
    }

    /// Takes in an epoch that led from the weights `start` to the weights `end`.
    pub(super) fn record(&mut self, epoch: Epoch, start: Snapshot<T>, end: Snapshot<T>, tol: f64) {
        if self.history.get(self.best_epoch).is_none_or(|best| epoch.watched() < best.watched()) {
            // Without validation data, nothing has yet been run on the weights at the end.
            self.sound = if epoch.validation_loss.is_some() { end.clone() } else { start };
            (self.best_epoch, self.best) = (self.history.len(), end);
        }
        self.history.push(epoch);
        self.waited += 1;
        if epoch.watched() < self.last_gain - tol * self.history[0].watched().abs() {
            (self.last_gain, self.waited) = (epoch.watched(), 0);
        }
    }
}

/// Those of the training data, and of the validation data if there is any.
pub(super) type Fingerprints = Vec<Option<u64>>;

/// All that a run needs to go on.
#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Scalar")]
pub(super) struct Checkpoint<T: Scalar> {
    pub(super) trainer: Trainer,
    pub(super) data: Fingerprints,
    pub(super) weights: Snapshot<T>,
    pub(super) stepper: Stepper<T>,
    pub(super) state: State<T>,
}

impl<T: Scalar> Checkpoint<T> {
    /// Checks that it is of this run. Only the number of epochs may have grown.
    pub(super) fn check(
        &self,
        trainer: &Trainer,
        weights: &Snapshot<T>,
        data: &Fingerprints,
    ) -> Result<()> {
        let other = if !self.weights.is_like(weights) {
            "another network"
        } else if self.trainer.epochs(trainer.epochs) != *trainer {
            "other settings"
        } else if self.data != *data {
            "other data"
        } else if self.state.history.len() > trainer.epochs {
            "more epochs"
        } else {
            return Ok(());
        };
        Err(Error::Format(format!(
            "the checkpoint is of a run with {other}; delete it to start afresh"
        )))
    }
}

impl<T: Scalar> Saved for Checkpoint<T> {
    fn tag() -> String {
        format!("training-checkpoint-f{}", 8 * size_of::<T>())
    }

    fn validate(&self) -> Result<()> {
        let State { history, best_epoch, best, sound, watch, waited, .. } = &self.state;
        self.stepper.validate()?;
        check::counters(&[*waited as u64]).and(watch.validate())?;
        let whole = *best_epoch < history.len()
            && best.is_like(&self.weights)
            && sound.is_like(&self.weights);
        check::invariant(whole, "its history and its weights do not match")
    }
}
