//! Measuring the layers during short stretches of training.
//!
//! The stretches lie ever further apart, so that they cost next to nothing and the other steps
//! allocate nothing. They look at the steps that are taken anyway, and change none of them.

use serde::{Deserialize, Serialize};

use crate::tape::Trace;
use crate::{Activation, Scalar, StepReport, Tape, Tensor, kernel, kernels};

/// The samples that a stretch sees.
pub(super) const SAMPLES: usize = 256;

/// The samples whose loss stands for that of the untrained network.
const FIRST_SAMPLES: usize = 16;

/// The most steps between two stretches.
const LONGEST_GAP: u64 = 2048;

/// One layer over a stretch of training.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LayerHealth {
    /// Its name, as in a summary.
    pub path: String,
    /// Its trained values.
    pub parameters: usize,
    /// The root mean square of its outputs.
    pub output: f64,
    /// The mean length of the gradient at its output, if any reaches it.
    pub gradient: Option<f64>,
    /// For a ReLU, the share of its units that were 0 for every sample.
    pub dead: Option<f64>,
    /// For a sigmoid or tanh, the share of its outputs whose slope is below 4% of the steepest.
    pub saturated: Option<f64>,
}

/// What one stretch saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stretch {
    pub(super) samples: usize,
    steps: usize,
    pub(super) layers: Vec<LayerHealth>,
    /// For each layer, each ReLU unit's largest output.
    peaks: Vec<Vec<f64>>,
    /// The mean square of each column of the data that the first weights multiply.
    pub(super) inputs: Vec<f64>,
    /// The largest length of a gradient, over the larger of its loss and 1.
    pub(super) steepness: f64,
    /// How far its first step moved the weights, as a share of their length.
    pub(super) movement: Option<f64>,
}

kernel! {
    fn raise_peaks<T>(values: &[T], peaks: &mut [f64]) {
        for row in values.chunks_exact(peaks.len().max(1)) {
            peaks.iter_mut().zip(row).for_each(|(peak, &value)| *peak = peak.max(value as f64));
        }
    }

    /// The share of `values` that lie further than `reach` from `centre`.
    fn share_beyond<T>(values: &[T], centre: T, reach: T) -> f64 {
        values.iter().filter(|&&value| (value - centre).abs() > reach).count() as f64 / values.len().max(1) as f64
    }

    fn add_squares<T>(values: &[T], factor: f64, sums: &mut [f64]) {
        for row in values.chunks_exact(sums.len().max(1)) {
            sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += factor * value as f64 * value as f64);
        }
    }
}

impl Stretch {
    fn add<T: Scalar>(&mut self, tape: &Tape<T>, trace: &Trace, samples: usize) {
        let looked_at =
            |tensor: &Tensor<T>| (tensor.len() / samples.max(1) * SAMPLES).min(tensor.len());
        (self.samples, self.steps) = (self.samples + samples, self.steps + 1);
        let share = 1.0 / self.steps as f64;
        let blend = |mean: Option<f64>, new: f64| {
            Some(mean.map_or(new, |mean| mean + share * (new - mean)))
        };
        for layer in trace.layers.iter().filter(|layer| layer.acts) {
            let (path, parameters) = (&layer.summary.path, layer.summary.parameters);
            let at = self.layers.iter().position(|own| own.path == *path).unwrap_or_else(|| {
                self.layers.push(LayerHealth {
                    path: path.clone(),
                    parameters,
                    ..LayerHealth::default()
                });
                self.layers.len() - 1
            });
            self.peaks.resize(self.layers.len(), Vec::new());
            let (health, peaks) = (&mut self.layers[at], &mut self.peaks[at]);
            if let Some(output) = tape.node_value(layer.output) {
                let output = &output[..looked_at(output)];
                health.output += share
                    * ((kernels::squares(output) / output.len().max(1) as f64).sqrt()
                        - health.output);
            }
            if let Some(&Some(gradient)) = trace.gradients.get(layer.output) {
                health.gradient = blend(health.gradient, gradient);
            }
            let Some(&(node, activation)) = layer.activations.first() else { continue };
            let Some(output) = tape.node_value(node) else { continue };
            let (width, output) = (output.shape().width(), &output[..looked_at(output)]);
            match activation {
                Activation::Relu => {
                    peaks.resize(width, 0.0);
                    raise_peaks(output, peaks);
                    health.dead = Some(
                        peaks.iter().filter(|&&peak| peak == 0.0).count() as f64
                            / width.max(1) as f64,
                    );
                }
                Activation::Sigmoid => {
                    health.saturated =
                        blend(health.saturated, share_beyond(output, T::of(0.5), T::of(0.49)))
                }
                Activation::Tanh => {
                    health.saturated =
                        blend(health.saturated, share_beyond(output, T::of(0.0), T::of(0.98)))
                }
                _ => {}
            }
        }
        if let Some(data) = trace.data.and_then(|node| tape.node_value(node)) {
            let (width, data) = (data.shape().width(), &data[..looked_at(data)]);
            self.inputs.resize(width, 0.0);
            self.inputs.iter_mut().for_each(|mean| *mean *= 1.0 - share);
            add_squares(data, share * width as f64 / data.len().max(1) as f64, &mut self.inputs);
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Watch {
    /// The samples behind `first_loss`.
    first_samples: usize,
    pub(super) first_loss: f64,
    first: Option<Stretch>,
    latest: Option<Stretch>,
    open: Stretch,
    /// The step at which the next stretch begins.
    next: u64,
    pub(super) steps: u64,
}

impl Watch {
    pub(super) fn validate(&self) -> wellfit_core::Result<()> {
        let Self { first_samples, open, steps, .. } = self;
        let counts = [*first_samples as u64, open.samples as u64, open.steps as u64, *steps];
        wellfit_core::check::counters(&counts)
    }

    /// Whether the next step is to be traced.
    pub(super) fn is_due(&self) -> bool {
        self.steps >= self.next
    }

    /// Whether the next step is the first of its stretch.
    pub(super) fn is_opening(&self) -> bool {
        self.is_due() && self.open.steps == 0
    }

    /// Takes note of a step, which has no `report` if it failed.
    pub(super) fn note<T: Scalar>(
        &mut self,
        tape: &mut Tape<T>,
        samples: usize,
        report: Option<StepReport>,
        movement: Option<f64>,
    ) {
        self.steps += 1;
        if let Some(report) = report.filter(|_| self.first_samples < FIRST_SAMPLES) {
            self.first_samples += samples;
            self.first_loss +=
                (report.loss - self.first_loss) * samples as f64 / self.first_samples as f64;
        }
        // The values of a failed step would swamp those that led up to it.
        let Some(trace) = tape.trace.take().filter(|_| report.is_some() || self.steps == 1) else {
            return;
        };
        let open = &mut self.open;
        open.add(tape, &trace, samples);
        open.movement = open.movement.or(movement);
        let steepness =
            report.map_or(0.0, |report| report.gradient_norm / report.loss.abs().max(1.0));
        open.steepness = open.steepness.max(steepness);
        if open.samples >= SAMPLES {
            self.next = self.steps + (self.steps / 2).min(LONGEST_GAP);
            let slot = if self.first.is_none() { &mut self.first } else { &mut self.latest };
            *slot = Some(std::mem::take(open));
        }
    }

    pub(super) fn first(&self) -> &Stretch {
        self.first.as_ref().unwrap_or(&self.open)
    }

    pub(super) fn latest(&self) -> &Stretch {
        self.latest.as_ref().unwrap_or(self.first())
    }

    /// The movement of a step once the optimizer has left its first, longest steps behind.
    pub(super) fn settled_movement(&self) -> Option<f64> {
        self.latest.as_ref().filter(|_| self.steps >= 20)?.movement
    }
}
