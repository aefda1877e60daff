//! The dense layers of a fitted estimator, run without a tape.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use wellfit_core::{AnyMatrix, Features, Float, Result, Schema, Scratch, View, check};
use wellfit_core_linalg::parallel::{Chunks, blocks};

use super::settings::{Recipe, Task};
use crate::train::Scaling;
use crate::{Dense, QuantizationReport, Quantizer, Tape, Tensor, Training, Var, kernel};

/// The rows that pass through all the layers together.
const BLOCK: usize = 96;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Network {
    pub(super) inputs: Schema,
    pub(super) scaling: Scaling,
    pub(super) layers: Vec<Dense>,
}

kernel! {
    fn all_finite<T>(values: &[T]) -> bool {
        values.iter().fold(true, |all, value| all & value.is_finite())
    }
}

impl Network {
    /// Trains a network with this many outputs on the `loss` of its scores, the targets and
    /// the weights.
    pub(super) fn learn(
        recipe: &Recipe<'_>,
        task: Task<'_>,
        outputs: usize,
        loss: &(dyn Fn(&mut Tape, Var, Var, Option<Var>) -> Result<Var> + Sync),
    ) -> Result<(Self, Training)> {
        let columns = (task.schema, task.scaling, task.context);
        Self::trained(recipe, columns, outputs, loss, |layers, loss| {
            recipe.train(layers, task, loss)
        })
    }

    /// The same, with any way to `train` new layers on the loss of a batch.
    pub(super) fn trained(
        recipe: &Recipe<'_>,
        (inputs, scaling, context): (&Schema, &Scaling, wellfit_core::Context<'_>),
        outputs: usize,
        loss: &(dyn Fn(&mut Tape, Var, Var, Option<Var>) -> Result<Var> + Sync),
        train: impl FnOnce(
            &mut Vec<Dense>,
            &(dyn Fn(&Vec<Dense>, &mut Tape, &[Var]) -> Result<Var> + Sync),
        ) -> Result<Training>,
    ) -> Result<(Self, Training)> {
        let mut layers =
            recipe.layers(&[&[inputs.len()], recipe.hidden, &[outputs]].concat(), 0, context)?;
        let training = train(&mut layers, &|layers, tape, fields| {
            let scores = recipe.forward(layers, 0, tape, fields[0])?;
            loss(tape, scores, fields[1], fields.get(2).copied())
        })?;
        Ok((Self { inputs: inputs.clone(), scaling: scaling.clone(), layers }, training))
    }

    pub(super) fn n_outputs(&self) -> usize {
        self.layers.last().map_or(0, Dense::n_outputs)
    }

    /// The outputs of some rows, somewhere in `buffer`; or `None` if a value is not finite.
    fn run<'a>(
        &self,
        x: AnyMatrix<'_>,
        rows: Range<usize>,
        buffer: &'a mut Vec<f32>,
    ) -> Option<&'a [f32]> {
        let (count, mut width) = (rows.len(), self.inputs.len());
        let widest = self.layers.iter().map(Dense::n_outputs).fold(width, usize::max);
        let half = (count * widest).next_multiple_of(16);
        buffer.resize(buffer.len().max(2 * half + 16), 0.0);
        let aligned = buffer.as_ptr().align_offset(64).min(16);
        let (mut from, mut to) = buffer[aligned..].split_at_mut(half);
        self.scaling.read(x, rows, from);
        // A ReLU or a sigmoid can make something finite of an infinity.
        all_finite(&from[..count * width]).then_some(())?;
        for layer in &self.layers {
            layer.apply(&from[..count * width], &mut to[..count * layer.n_outputs()]);
            width = layer.n_outputs();
            (from, to) = (to, from);
        }
        Some(&from[..count * width]).filter(|outputs| all_finite(outputs))
    }

    /// The outputs of every row, column after column.
    pub(super) fn outputs<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.columns(x.features_like(&self.inputs)?.matrix()?)
    }

    pub(super) fn columns(&self, x: AnyMatrix<'_>) -> Result<Vec<f64>> {
        let (width, work) =
            (self.n_outputs(), self.layers.iter().map(|layer| layer.weight.len()).sum::<usize>());
        let mut columns = vec![0.0; x.n_rows() * width];
        let chunks = Chunks::at_most(x.n_rows(), work / 8, x.n_rows() / BLOCK);
        let finite = chunks.fill_columns(&mut columns, |rows, columns| {
            let (first, mut buffer) = (rows.start, Vec::new());
            blocks(rows, BLOCK).all(|rows| {
                let Some(outputs) = self.run(x, rows.clone(), &mut buffer) else { return false };
                for (row, outputs) in rows.zip(outputs.chunks_exact(width)) {
                    columns
                        .iter_mut()
                        .zip(outputs)
                        .for_each(|(column, &output)| column[row - first] = output.into());
                }
                true
            })
        });
        if finite { Ok(columns) } else { Err(self.inputs.blame(x, false)) }
    }

    /// Hands `answer` the outputs of one row.
    pub(super) fn row<F: Float, R>(
        &self,
        row: &[F],
        scratch: &mut Scratch,
        answer: impl FnOnce(&[f32]) -> R,
    ) -> Result<R> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        let x = AnyMatrix::from(View::padded(row, 1, row.len(), row.len()).erase());
        scratch
            .with(|buffer, _| self.run(x, 0..1, buffer).map(answer))
            .ok_or_else(|| self.inputs.blame(x, false))
    }

    /// Returns the number of outputs.
    pub(super) fn validate(&self) -> Result<usize> {
        let [inputs, outputs] = Dense::validate_stack(&self.layers)?;
        let fits =
            [self.inputs.len(), self.scaling.shift.len(), self.scaling.scale.len()] == [inputs; 3];
        check::invariant(fits, "its layers do not match its columns").map(|()| outputs)
    }

    /// Quantizes the layers, and measures the errors on the rows `x`.
    pub(super) fn quantize(
        &mut self,
        quantizer: Quantizer,
        x: AnyMatrix<'_>,
    ) -> Result<QuantizationReport> {
        self.inputs.check_finite(x)?;
        let mut sample = Tensor::zeros([x.n_rows(), x.n_cols()]);
        self.scaling.read(x, 0..x.n_rows(), &mut sample);
        quantizer.apply(&mut self.layers, &sample)
    }
}

/// Writes the accessors of a model with the fields `network` and `training`.
macro_rules! accessors {
    () => {
        /// The columns that it was fitted on.
        pub fn inputs(&self) -> &wellfit_core::Schema {
            &self.network.inputs
        }

        /// The account of its training: the history, why it stopped, and any findings.
        pub fn training(&self) -> &$crate::Training {
            &self.training
        }

        /// Why training stopped.
        pub fn stop_reason(&self) -> wellfit_core::StopReason {
            self.training.stop
        }

        /// The layers from the columns to the outputs. They act on scaled columns.
        pub fn layers(&self) -> &[$crate::Dense] {
            &self.network.layers
        }

        /// Turns the weights of those layers into bytes, and reports the errors on the `sample`
        /// rows. A few hundred are enough.
        pub fn quantize<X: wellfit_core::Features + ?Sized>(
            &mut self,
            quantizer: $crate::Quantizer,
            sample: &X,
        ) -> wellfit_core::Result<$crate::QuantizationReport> {
            self.network.quantize(quantizer, sample.features_like(&self.network.inputs)?.matrix()?)
        }

        /// What is taken from each column, and what it is then multiplied by.
        pub fn scaling(&self) -> (&[f64], &[f64]) {
            (&self.network.scaling.shift, &self.network.scaling.scale)
        }
    };
}

pub(super) use accessors;

pub(super) fn validate_training(training: &Training) -> Result<()> {
    check::invariant(training.kept_epoch < training.history.len(), "its history is too short")
}
