//! Naming what went wrong with a run.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::watch::{SAMPLES, Stretch, Watch};
use super::{Epoch, LayerHealth, Trainer};

/// A way in which training fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fault {
    /// The loss ended at over ten times its start, or is not finite.
    Divergence,
    /// The gradient grows a thousandfold on its way back through the layers, or is over 10,000
    /// times the loss; and it is not clipped.
    ExplodingGradients,
    /// The gradient shrinks ten-thousandfold on its way back through the layers.
    VanishingGradients,
    /// Over 60% of a layer's ReLUs are 0 for every sample.
    DeadRelus,
    /// Over 80% of a layer's sigmoids or tanhs are flat, and learning did not put them there.
    SaturatedSigmoids,
    /// The loss overshoots or swings, or a step moves the weights by over a tenth.
    RateTooHigh,
    /// The loss and the weights have hardly moved.
    RateTooLow,
    /// An input column has a typical size above 30, or all have one below 0.001.
    UnscaledInputs,
    /// The validation loss rose while the training loss fell, or lies far above it.
    Overfitting,
}

impl Fault {
    /// What to do about it.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Divergence => "lower the learning rate, or clip the gradient",
            Self::ExplodingGradients => {
                "clip the gradient by norm, start from Xavier or He weights, or add normalisation"
            }
            Self::VanishingGradients => {
                "use ReLU with He weights, residual connections or normalisation, or fewer layers"
            }
            Self::DeadRelus => {
                "lower the learning rate, centre the layer's inputs, or use leaky ReLU or GELU"
            }
            Self::SaturatedSigmoids => {
                "scale the inputs, start from smaller weights, add normalisation, or use ReLU"
            }
            Self::RateTooHigh => "divide the learning rate by 10, or let a schedule lower it",
            Self::RateTooLow => "multiply the learning rate by 10 or more",
            Self::UnscaledInputs => {
                "standardise the inputs, with `StandardScaler` or `Field::scaled`"
            }
            Self::Overfitting => {
                "stop early, add an L2 penalty or dropout, narrow the network, or get more data"
            }
        }
    }
}

/// A fault, with its evidence. It prints with its remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What is wrong.
    pub fault: Fault,
    /// The layer that shows it most, if it lies in one.
    pub layer: Option<String>,
    /// What was measured.
    pub evidence: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.fault {
            Fault::Divergence => "divergence",
            Fault::ExplodingGradients => "exploding gradients",
            Fault::VanishingGradients => "vanishing gradients",
            Fault::DeadRelus => "dead ReLUs",
            Fault::SaturatedSigmoids => "saturated sigmoids",
            Fault::RateTooHigh => "learning rate too high",
            Fault::RateTooLow => "learning rate too low",
            Fault::UnscaledInputs => "unscaled inputs",
            Fault::Overfitting => "overfitting",
        })?;
        if let Some(layer) = self.layer.as_ref().filter(|layer| !layer.is_empty()) {
            write!(f, " in layer `{layer}`")?;
        }
        write!(f, ": {}; {}", self.evidence, self.fault.remedy())
    }
}

/// All that is known of a run.
pub(super) struct Evidence<'a> {
    pub(super) trainer: &'a Trainer,
    pub(super) watch: &'a Watch,
    pub(super) history: &'a [Epoch],
    /// The epoch whose weights the model has.
    pub(super) kept: usize,
}

/// A layer's path if one is to blame, and the evidence.
type Sign = Option<(Option<String>, String)>;

/// The first trained layer, and its gradient as a multiple of the last one's.
fn backward_gain(stretch: &Stretch) -> Option<(&LayerHealth, f64)> {
    let mut trained = (stretch.layers.iter().filter(|layer| layer.parameters > 0))
        .filter_map(|layer| Some((layer, layer.gradient?)));
    let ((first, early), (_, late)) =
        (trained.next()?, trained.rfind(|(_, gradient)| *gradient > 0.0)?);
    Some((first, early / late))
}

fn worst(stretch: &Stretch, share: fn(&LayerHealth) -> Option<f64>) -> Option<(&LayerHealth, f64)> {
    stretch
        .layers
        .iter()
        .rev()
        .filter_map(|layer| Some((layer, share(layer)?)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

impl Evidence<'_> {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let (dead, saturated) = (self.dead(), self.saturated());
        // Units that are dead or flat explain a gradient that is gone, and that explains slow progress.
        let vanishing = self.vanishing().filter(|_| dead.is_none() && saturated.is_none());
        let too_low = self
            .too_low()
            .filter(|_| [&dead, &saturated, &vanishing].iter().all(|sign| sign.is_none()));
        let signs = [
            (Fault::Divergence, self.divergence()),
            (Fault::UnscaledInputs, self.unscaled()),
            (Fault::RateTooHigh, self.too_high()),
            (Fault::ExplodingGradients, self.exploding()),
            (Fault::DeadRelus, dead),
            (Fault::SaturatedSigmoids, saturated),
            (Fault::VanishingGradients, vanishing),
            (Fault::RateTooLow, too_low),
            (Fault::Overfitting, self.overfitting()),
        ];
        let finding = |(fault, sign): (Fault, Sign)| {
            sign.map(|(layer, evidence)| Finding { fault, layer, evidence })
        };
        signs.into_iter().filter_map(finding).collect()
    }

    /// The loss that the run began with, and the one that it ended with. The thresholds on losses
    /// are shares of the first, so they mean nothing unless it is above 0.
    fn losses(&self) -> Option<(f64, f64)> {
        let least = self.history.iter().map(|epoch| epoch.train_loss).fold(f64::INFINITY, f64::min);
        let (first, last) = (self.watch.first_loss, self.history.last()?.train_loss);
        // A lucky first batch must not make the rest look bad.
        Some((first.max(least.min(3.0 * first)), last)).filter(|_| first > 0.0)
    }

    fn divergence(&self) -> Sign {
        let (first, last) = self.losses()?;
        (last > 10.0 * first)
            .then(|| (None, format!("the loss grew from {first:.3e} to {last:.3e}")))
    }

    fn unscaled(&self) -> Sign {
        let inputs = self.watch.first().inputs.iter().map(|square| square.sqrt());
        let (col, size) = inputs.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
        (!(1e-3..=30.0).contains(&size))
            .then(|| (None, format!("the largest column, {col}, has a typical size of {size:.3e}")))
    }

    fn too_high(&self) -> Sign {
        let (first, _) = self.losses()?;
        let losses = || self.history.iter().map(|epoch| epoch.train_loss);
        let peak = losses().fold(0.0, f64::max);
        let swings = losses()
            .zip(losses().skip(1))
            .filter(|(before, after)| after - before > 0.1 * first)
            .count();
        let evidence = match self.watch.settled_movement() {
            _ if peak > 2.0 * first => format!("the loss overshot from {first:.3e} to {peak:.3e}"),
            _ if swings >= 2 && 5 * swings >= self.history.len() => {
                format!("the loss jumped up in {swings} of {} epochs", self.history.len())
            }
            Some(movement) if movement > 0.1 => {
                format!("one step moves the weights by {:.0}%", 100.0 * movement)
            }
            _ => return None,
        };
        Some((None, evidence))
    }

    fn too_low(&self) -> Sign {
        let ((first, last), steps) = (self.losses()?, self.watch.steps);
        let pace = self.watch.settled_movement()?.max(self.watch.first().movement?);
        let (first, reach) = (first.min(self.history[0].train_loss), pace * steps as f64);
        (last > 0.9 * first && reach < 0.02).then(|| {
            (None, format!("{steps} steps moved the weights by about {:.1e} of their size, and the loss from {first:.3e} to {last:.3e}", reach))
        })
    }

    fn exploding(&self) -> Sign {
        let stretches = [self.watch.first(), self.watch.latest()];
        let grown = stretches.into_iter().filter_map(backward_gain).find(|(_, gain)| *gain > 1e3);
        let steepness = stretches[0].steepness.max(stretches[1].steepness);
        match grown {
            _ if self.trainer.optimizer.clip.is_some() => None,
            Some((layer, gain)) => Some((
                Some(layer.path.clone()),
                format!("its gradient is {gain:.1e} times the last layer's"),
            )),
            None => (steepness > 1e4).then(|| {
                (None, format!("the gradient's length is {steepness:.1e} times the loss"))
            }),
        }
    }

    fn vanishing(&self) -> Sign {
        let (layer, gain) = backward_gain(self.watch.latest())?;
        (gain < 1e-4).then(|| {
            (Some(layer.path.clone()), format!("its gradient is {gain:.1e} of the last layer's"))
        })
    }

    fn dead(&self) -> Sign {
        let stretch = Some(self.watch.latest()).filter(|stretch| stretch.samples >= SAMPLES)?;
        let (layer, share) = worst(stretch, |layer| layer.dead)?;
        let evidence =
            || format!("{:.0}% of its units were 0 for all of {SAMPLES} samples", 100.0 * share);
        (share > 0.6).then(|| (Some(layer.path.clone()), evidence()))
    }

    fn saturated(&self) -> Sign {
        let flat =
            |stretch| worst(stretch, |layer| layer.saturated).filter(|(_, share)| *share > 0.8);
        let (layer, share) = flat(self.watch.latest())?;
        // A network that has learned its task well often ends with confident, flat units.
        let learned = flat(self.watch.first()).is_none()
            && self.losses().is_some_and(|(first, last)| last < 0.5 * first);
        (!learned).then(|| {
            (
                Some(layer.path.clone()),
                format!("{:.0}% of its outputs lie where it is flat", 100.0 * share),
            )
        })
    }

    fn overfitting(&self) -> Sign {
        let ((first, _), kept) = (self.losses()?, self.history.get(self.kept)?);
        let (train, held) = (kept.train_loss, kept.validation_loss?);
        let (at, best) = self
            .history
            .iter()
            .enumerate()
            .min_by(|a, b| a.1.watched().total_cmp(&b.1.watched()))?;
        let evidence = if held > 1.1 * best.watched() + 0.05 * first && train < best.train_loss {
            format!(
                "the validation loss rose from {:.3e} in epoch {at} to {held:.3e}, while the training loss fell",
                best.watched()
            )
        } else if held > 2.0 * train && held - train > 0.25 * first {
            format!("the validation loss is {held:.3e}, and the training loss only {train:.3e}")
        } else {
            return None;
        };
        Some((None, evidence))
    }
}
