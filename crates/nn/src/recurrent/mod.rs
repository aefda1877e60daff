//! Recurrent layers.

mod cell;
mod operation;

use wellfit_core::random::Generator;
use wellfit_core::{Limits, Result, check};

use crate::{Dropout, Init, Module, Param, Parameters, Path, Role, Scalar, Tape, Var};
pub use cell::Cell;
use operation::{Settings, Unroll};

/// The settings of a plain RNN, a GRU or an LSTM over `[batch, steps, inputs]`.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Cell, Mode, Recurrence, Tape, Tensor};
///
/// let lstm = Recurrence::new(Cell::Lstm, 4, 16).layers(2).build(&mut generator(0, 0))?;
/// let mut tape = Tape::new(Mode::Inference);
/// let x = tape.input(&Tensor::zeros([2, 7, 4]));
/// let lengths = tape.input(&Tensor::new([2], &[7.0, 3.0])?);
/// let (outputs, state) = lstm.run(&mut tape, x, Some(lengths), None)?;
/// assert_eq!(tape.shape(outputs), [2, 7, 16]);
/// assert_eq!(tape.shape(state), [2, 4, 16]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recurrence {
    /// What each step computes.
    pub cell: Cell,
    /// The values of each step.
    pub inputs: usize,
    /// The units of each layer and direction.
    pub hidden: usize,
    /// The layers, each of which reads the outputs of the one below; 1 by default.
    pub layers: usize,
    /// Whether each layer also reads backwards, which doubles the outputs.
    pub bidirectional: bool,
    /// The dropout between layers; 0 by default.
    pub dropout: f64,
    /// The mean of the first biases of an LSTM's forget gates or a GRU's update gates; 0 by
    /// default. To remember across `n` steps from the start, set it to about `ln n`.
    pub memory_bias: f64,
    /// Whether, as a [`Module`], it gives `[batch, outputs]` of the last states, not every step.
    pub last_only: bool,
}

/// With fewer units, making bytes at each step costs more than their products save.
const FEWEST_UNITS: usize = 64;

/// The weights of one layer in one direction: of the input and of the state, then their biases.
type Direction<T> = [Param<T>; 4];

impl Recurrence {
    /// One layer of `hidden` units that reads forwards.
    pub fn new(cell: Cell, inputs: usize, hidden: usize) -> Self {
        let (layers, bidirectional, last_only) = (1, false, false);
        Self {
            cell,
            inputs,
            hidden,
            layers,
            bidirectional,
            dropout: 0.0,
            memory_bias: 0.0,
            last_only,
        }
    }

    wellfit_core::setters! {
        layers: usize, bidirectional: bool, dropout: f64, memory_bias: f64, last_only: bool,
    }

    fn directions(&self) -> usize {
        1 + usize::from(self.bidirectional)
    }

    /// Checks the settings, and draws the weights within `1/√hidden` of 0.
    pub fn build<T: Scalar>(self, rng: &mut Generator) -> Result<Recurrent<T>> {
        let Self { cell, inputs, hidden, layers, dropout, memory_bias, .. } = self;
        check::at_least("inputs", inputs, 1)?;
        check::at_least("hidden", hidden, 1)?;
        check::at_least("layers", layers, 1)?;
        Dropout(dropout).check()?;
        check::setting(layers > 1 || dropout == 0.0, "dropout", dropout, "0 for one layer")?;
        let gated = cell.gates() > 1 && memory_bias.is_finite();
        let allowed = "finite, and 0 for a cell without gates";
        check::setting(gated || memory_bias == 0.0, "memory_bias", memory_bias, allowed)?;
        let rows =
            inputs as f64 + (layers as f64 * (1 + self.directions()) as f64 - 1.0) * hidden as f64;
        let columns = hidden as f64 * (cell.gates() * self.directions()) as f64;
        Limits::default().check("the recurrent weights", rows * columns * size_of::<T>() as f64)?;

        let (init, gates) = (Init::Uniform((hidden as f64).sqrt().recip()), cell.gates() * hidden);
        let direction = |at: usize| {
            let inputs = if at < self.directions() { inputs } else { hidden * self.directions() };
            let [of_input, of_state] = [inputs, hidden].map(|rows| {
                Param::new(init.tensor([rows, gates], [1, 1], rng), Role::Weight).saved_as(&[1, 0])
            });
            let [mut bias, other] =
                [(); 2].map(|()| Param::new(init.tensor([gates], [1, 1], rng), Role::Bias));
            let keeping = bias.values_mut().iter_mut().skip(hidden).take(hidden);
            keeping.for_each(|bias| *bias += T::of(memory_bias));
            [of_input, of_state, bias, other]
        };
        Ok(Recurrent {
            settings: self,
            weights: (0..layers * self.directions()).map(direction).collect(),
        })
    }
}

/// A recurrent network, as [`Recurrence`] builds it. Its parameters have PyTorch's names, such as
/// `weight_ih_l0` and `bias_hh_l1_reverse`.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrent<T: Scalar = f32> {
    settings: Recurrence,
    weights: Vec<Direction<T>>,
}

impl<T: Scalar> Recurrent<T> {
    /// Its settings.
    pub fn settings(&self) -> Recurrence {
        self.settings
    }

    /// The shape of its state for one sequence. The rows are `h`, followed for an LSTM by `c`, of
    /// each direction of each layer.
    pub fn state_shape(&self) -> [usize; 2] {
        [self.weights.len() * self.settings.cell.parts(), self.settings.hidden]
    }

    /// Returns the top layer's output at every step, and the last state.
    ///
    /// With `lengths`, one for each sequence, later steps are never read and their outputs are 0.
    /// The first `state` is zeros unless given. To carry it into the next pass, clone its value and
    /// [`input`](Tape::input) that; the gradient then stops there, which is truncated
    /// backpropagation through time.
    pub fn run(
        &self,
        tape: &mut Tape<T>,
        x: Var,
        lengths: Option<Var>,
        state: Option<Var>,
    ) -> Result<(Var, Var)> {
        self.unroll(tape, x, lengths, state, true)
    }

    /// As [`run`](Self::run), but returns the top layer's `h` after each sequence's end, as
    /// `[batch, outputs]`, in place of all its steps.
    pub fn last(
        &self,
        tape: &mut Tape<T>,
        x: Var,
        lengths: Option<Var>,
        state: Option<Var>,
    ) -> Result<(Var, Var)> {
        self.unroll(tape, x, lengths, state, false)
    }

    fn unroll(
        &self,
        tape: &mut Tape<T>,
        mut x: Var,
        lengths: Option<Var>,
        first: Option<Var>,
        every_step: bool,
    ) -> Result<(Var, Var)> {
        let Recurrence { cell, hidden, layers, dropout, .. } = self.settings;
        let (parts, directions, mut last) = (cell.parts(), self.settings.directions(), None);
        if let Some(found) = first.map(|state| tape.shape(state)) {
            let ([_, batch, _], [rows, hidden]) = (tape.shape(x).around(0)?, self.state_shape());
            let expected = [batch, rows, hidden];
            found.require(found == expected, format_args!("a state of {expected:?}"))?;
        }
        let append = |tape: &mut Tape<T>, all: Option<Var>, more: Var, axis: usize| match all {
            Some(all) => tape.concat(&[all, more], axis).map(Some),
            None => Ok(Some(more)),
        };
        for (layer, weights) in self.weights.chunks(directions).enumerate() {
            let (sequence, mut outputs) = (every_step || layer + 1 < layers, None);
            if layer > 0 {
                x = Dropout(dropout).forward(tape, x)?;
            }
            for (direction, weights) in weights.iter().enumerate() {
                let at = (layer * directions + direction) * parts;
                let state = first.map(|all| tape.slice(all, 1, at..at + parts)).transpose()?;
                let [a, b, c, d] = weights.each_ref().map(|weight| {
                    if hidden >= FEWEST_UNITS { tape.param(weight) } else { tape.floats(weight) }
                });
                let (has_state, has_lengths) = (state.is_some(), lengths.is_some());
                let settings =
                    Settings { cell, reverse: direction == 1, sequence, has_state, has_lengths };
                // `x` holds the place of whatever is absent.
                let inputs = [x, a, b, c, d, state.unwrap_or(x), lengths.unwrap_or(x)];
                let both = tape.apply(Unroll::new(settings), &inputs)?;
                let steps = tape.shape(both)[1] - parts;
                let output =
                    if sequence { tape.slice(both, 1, 0..steps) } else { tape.select(both, 1, 0) };
                outputs = append(tape, outputs, output?, 1 + usize::from(sequence))?;
                let state = tape.slice(both, 1, steps..steps + parts)?;
                last = append(tape, last, state, 1)?;
            }
            x = outputs.unwrap_or(x);
        }
        Ok((x, last.unwrap_or(x)))
    }
}

/// Visits the parameters under PyTorch's names.
macro_rules! visit_weights {
    ($settings:expr, $weights:expr, $path:ident, $visit:ident) => {
        for (at, weights) in $weights.enumerate() {
            let layer = at / $settings.directions();
            let suffix = ["", "_reverse"][at % $settings.directions()];
            for (name, param) in
                ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].iter().zip(weights)
            {
                $visit($path.join(&format_args!("{name}_l{layer}{suffix}")), param);
            }
        }
    };
}

impl<T: Scalar> Parameters<T> for Recurrent<T> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        visit_weights!(self.settings, self.weights.iter(), path, visit);
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        visit_weights!(self.settings, self.weights.iter_mut(), path, visit);
    }
}

impl<T: Scalar> Module<T> for Recurrent<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        Ok(self.unroll(tape, x, None, None, !self.settings.last_only)?.0)
    }

    fn kind(&self) -> String {
        match self.settings.cell {
            Cell::Tanh | Cell::Relu => "RNN",
            Cell::Gru => "GRU",
            Cell::Lstm => "LSTM",
        }
        .into()
    }
}
