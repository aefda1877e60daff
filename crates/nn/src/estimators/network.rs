//! The dense layers of a fitted estimator, run without a tape.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use wellfit_core::{AnyMatrix, Features, Float, Result, Schema, Scratch, View, check};
use wellfit_core_linalg::parallel::{Chunks, blocks};

use super::settings::{Recipe, Task};
use crate::train::Scaling;
use crate::{Activation, Dense, Loss, Product, Training, kernel};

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
    /// Trains a network with this many outputs on the task's targets.
    pub(super) fn learn(
        recipe: &Recipe<'_>,
        task: Task<'_>,
        outputs: usize,
        loss: Loss,
    ) -> Result<(Self, Training)> {
        let (inputs, scaling) = (task.schema.clone(), task.scaling.clone());
        let mut layers = recipe.layers(
            &[&[inputs.len()], recipe.hidden, &[outputs]].concat(),
            0,
            task.context,
        )?;
        let training = recipe.train(&mut layers, task, &|layers, tape, fields| {
            let scores = recipe.forward(layers, 0, tape, fields[0])?;
            match fields.get(2) {
                Some(&weights) => tape.weighted_loss(loss, scores, fields[1], weights),
                None => tape.loss(loss, scores, fields[1]),
            }
        })?;
        Ok((Self { inputs, scaling, layers }, training))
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
        for Dense { weight, bias, activation } in &self.layers {
            let relu = *activation == Activation::Relu;
            let product =
                Product::new(View::padded(from, count, width, width), weight.matrix()).relu(relu);
            bias.iter().fold(product, |product, bias| product.bias(bias)).write_here(to);
            width = weight.shape().width();
            if !relu {
                activation.apply(&mut to[..count * width], &mut []);
            }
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
        let mut width = self.inputs.len();
        let scaled =
            [&self.scaling.shift, &self.scaling.scale].iter().all(|values| values.len() == width);
        check::invariant(
            scaled && width > 0 && !self.layers.is_empty(),
            "its scaling does not match its columns",
        )?;
        for Dense { weight, bias, activation } in &self.layers {
            let outputs = weight.shape().width();
            let fits = weight.shape() == [width, outputs]
                && outputs > 0
                && bias.iter().all(|bias| bias.len() == outputs);
            check::invariant(fits && activation.check().is_ok(), "its layers do not fit together")?;
            width = outputs;
        }
        Ok(width)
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
