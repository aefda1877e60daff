//! One layer in one direction, over all the steps.
//!
//! Sequences do not depend on each other, so each thread takes some through every step and never
//! waits for another.

use std::ops::Range;

use wellfit_core::{Error, Limits, Result, View};
use wellfit_core_linalg::Real;
use wellfit_core_linalg::parallel::blocks;

use super::cell::{self, Cell};
use crate::conv::matrix;
use crate::parallel::{Shards, part};
use crate::{
    Backward, Forward, IntegerMatrix, Operation, Pool, Product, Scalar, Tensor, kernel, kernels,
};

/// The columns of a right factor that [`Product`] reads in place.
const PANEL: usize = 64;

/// The sequences of one shard, at least, unless that would leave a second thread idle.
const ROWS: usize = 32;

/// The rows of steps whose gradients are multiplied into the weights' at once.
const DEPTH: usize = 128;

/// A weight matrix that every step multiplies by. For several steps it is cut into panels once.
struct Factor<'a, T> {
    whole: View<'a, T>,
    panels: Tensor<T>,
}

impl<'a, T: Scalar> Factor<'a, T> {
    fn new(pool: &Pool<T>, whole: View<'a, T>, steps: usize) -> Self {
        let mut panels = Tensor::default();
        if steps > 1 {
            panels = pool.tensor([whole.n_rows(), whole.n_cols()]);
            cut(whole, &mut panels);
        }
        Self { whole, panels }
    }

    /// Writes `left · self` plus the `bias` to `out`, or with `accumulate`, adds it.
    fn multiply(
        &self,
        left: View<'_, T>,
        bias: &[T],
        accumulate: bool,
        out: &mut [T],
        stride: usize,
    ) {
        let (depth, width) = (self.whole.n_rows(), self.whole.n_cols());
        for cols in blocks(0..width, PANEL) {
            let right = match self.panels.is_empty() {
                true => self.whole.cols(cols.clone()),
                false => matrix(&self.panels[cols.start * depth..], depth, cols.len(), cols.len()),
            };
            let product = Product::new(left, right).stride(stride).accumulate(accumulate);
            let product = bias.get(cols.clone()).map_or(product, |bias| product.bias(bias));
            product.write_here(&mut out[cols.start..]);
        }
    }
}

/// A weight matrix of the forward pass, in either form.
enum Weight<'a, T> {
    Floats(Factor<'a, T>),
    Integers(&'a IntegerMatrix),
}

impl<'a, T: Scalar> Weight<'a, T> {
    fn new(pass: &Forward<'a, T>, at: usize, steps: usize) -> Self {
        let floats = || Self::Floats(Factor::new(pass.pool(), pass.input(at).matrix(), steps));
        pass.integers(at).map_or_else(floats, Self::Integers)
    }

    fn multiply(&self, left: View<'_, T>, bias: &[T], out: &mut [T], stride: usize) {
        match self {
            Self::Floats(factor) => factor.multiply(left, bias, false, out, stride),
            Self::Integers(matrix) => {
                let row = |at| left.row(at).expect("a step's values are adjacent");
                let round = |at, bytes: &mut [u8]| matrix.round(row(at), bytes);
                let cols = 0..matrix.shape().width();
                matrix.multiply_bytes(left.n_rows(), round, Some(bias), cols, out, stride);
            }
        }
    }
}

kernel! {
    fn cut<T>(whole: View<'_, T>, panels: &mut [T]) {
        let depth = whole.n_rows();
        for (cols, panel) in blocks(0..whole.n_cols(), PANEL).zip(panels.chunks_mut(PANEL * depth)) {
            let whole = whole.cols(cols.clone());
            for (row, to) in panel.chunks_exact_mut(cols.len()).enumerate() {
                match whole.row(row) {
                    Some(from) => to.copy_from_slice(from),
                    None => to.iter_mut().enumerate().for_each(|(col, to)| *to = whole.get(row, col)),
                }
            }
        }
    }
}

/// The places of the inputs. The first state and the lengths are there only if the operation says so.
const X: usize = 0;
const WEIGHTS: [usize; 4] = [1, 2, 3, 4];
const STATE: usize = 5;
const LENGTHS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) cell: Cell,
    pub(super) reverse: bool,
    /// Whether the output has every step's `h` before the last state.
    pub(super) sequence: bool,
    pub(super) has_state: bool,
    pub(super) has_lengths: bool,
}

/// The operation. Its output is `[batch, steps + parts, hidden]`, or without the steps.
pub(super) struct Unroll<T> {
    settings: Settings,
    /// For each shard, what every step keeps and then every state, in the order of the steps.
    history: Tensor<T>,
}

/// The sizes of a pass, and its inputs.
struct Run<'a, T> {
    settings: Settings,
    pool: &'a Pool<T>,
    x: &'a [T],
    lengths: Option<&'a Tensor<T>>,
    steps: usize,
    inputs: usize,
    hidden: usize,
    /// The widths of the gates, of what a step keeps, and of the state.
    gates: usize,
    kept: usize,
    state: usize,
    /// The distance between the rows of states; the extra cache line spreads them over the sets.
    stride: usize,
    /// The steps in the output, and those in the history.
    shown: usize,
    remembered: usize,
}

impl<'a, T: Scalar> Run<'a, T> {
    fn new(settings: Settings, pass: &Forward<'a, T>) -> Self {
        let (shape, cell, hidden) = (pass.input(X).shape(), settings.cell, pass.shape(2)[0]);
        Self {
            settings,
            pool: pass.pool(),
            x: pass.input(X),
            lengths: settings.has_lengths.then(|| pass.input(LENGTHS)),
            steps: shape[1],
            inputs: shape[2],
            hidden,
            gates: cell.gates() * hidden,
            kept: cell.kept() * hidden,
            state: cell.parts() * hidden,
            stride: (cell.parts() * hidden).next_multiple_of(32) + 16,
            shown: if settings.sequence { shape[1] } else { 0 },
            remembered: if pass.is_recorded() { shape[1] } else { 1 },
        }
    }

    fn multiply_adds(&self) -> usize {
        self.steps * (self.inputs + self.hidden) * self.gates
    }

    fn shards(&self, batch: usize) -> Shards {
        Shards::at_most(batch, self.multiply_adds() / 8, (batch / ROWS).clamp(2, 16))
    }

    fn history_len(&self) -> usize {
        (self.remembered * self.kept + (self.remembered + 1) * self.stride).next_multiple_of(16)
    }

    fn output_len(&self) -> usize {
        self.shown * self.hidden + self.state
    }

    fn length(&self, row: usize) -> usize {
        self.lengths.map_or(self.steps, |lengths| lengths[row].as_f64() as usize)
    }

    /// The number of turns that some rows take, and the step of each turn.
    fn turns(&self, rows: &Range<usize>) -> (usize, impl Fn(usize) -> usize) {
        let turns = rows.clone().map(|row| self.length(row)).max().unwrap_or(0);
        (turns, move |turn| if self.settings.reverse { turns - 1 - turn } else { turn })
    }
}

kernel! {
    fn forward<T>(run: &Run<'_, T>, weights: &[Weight<'_, T>; 2], biases: [&[T]; 2], first: &[T], rows: Range<usize>, history: &mut [T], out: &mut [T]) {
        let Run { steps, inputs, hidden, gates, kept, state, stride, remembered, .. } = *run;
        let (n, (turns, step_of)) = (rows.len(), run.turns(&rows));
        let (keeps, states) = history.split_at_mut(remembered * n * kept);
        let recurrent = &mut *run.pool.tensor([n, gates]);
        for (row, to) in rows.clone().zip(states.chunks_mut(stride)) {
            match first.get(row * state..(row + 1) * state) {
                Some(from) => to[..state].copy_from_slice(from),
                None => to.fill(0.0),
            }
        }
        if run.lengths.is_some() {
            out.fill(0.0);
        }
        // Without a backward pass to come, two states take turns.
        let state_of = |turn: usize| turn % (remembered + 1) * n * stride;
        for turn in 0..turns {
            let (step, keeps) = (step_of(turn), &mut keeps[turn % remembered * n * kept..]);
            let both = [turn, turn + 1].map(|turn| state_of(turn)..state_of(turn) + n * stride);
            let [old, new] = states.get_disjoint_mut(both).expect("the states differ");
            let x = matrix(&run.x[(rows.start * steps + step) * inputs..], n, inputs, steps * inputs);
            weights[0].multiply(x, biases[0], keeps, kept);
            weights[1].multiply(matrix(old, n, hidden, stride), biases[1], recurrent, gates);
            for (at, out) in out.chunks_exact_mut(run.output_len()).enumerate() {
                let (old, new) = (&old[at * stride..][..state], &mut new[at * stride..][..state]);
                if step >= run.length(rows.start + at) {
                    new.copy_from_slice(old);
                    continue;
                }
                cell::forward(run.settings.cell, &mut keeps[at * kept..][..kept], &recurrent[at * gates..][..gates], old, new);
                if step < run.shown {
                    out[step * hidden..][..hidden].copy_from_slice(&new[..hidden]);
                }
            }
        }
        for (out, last) in out.chunks_exact_mut(run.output_len()).zip(states[state_of(turns)..].chunks(stride)) {
            out[run.shown * hidden..].copy_from_slice(&last[..state]);
        }
    }

    /// Sets `dx` unless it is empty, and `carry` to the gradient of the first state. `sums` has
    /// those of the two weights and the two biases.
    fn backward<T>(run: &Run<'_, T>, weights: &[Factor<'_, T>; 2], rows: Range<usize>, history: &[T], dy: &[T], outputs: [&mut [T]; 2], sums: &mut [T]) {
        let Run { steps, inputs, hidden, gates, kept, state, stride, .. } = *run;
        let (n, (turns, step_of), [dx, carry]) = (rows.len(), run.turns(&rows), outputs);
        let ((keeps, states), together) = (history.split_at(steps * n * kept), (DEPTH / n).clamp(1, steps));
        let apart = run.settings.cell == Cell::Gru;
        let of_input = &mut *run.pool.tensor([together * n, gates]);
        let of_state = &mut *run.pool.tensor([if apart { together * n } else { 0 }, gates]);
        let x = &mut *run.pool.tensor([together * n, inputs]);
        let (of_weights, of_biases) = sums.split_at_mut((inputs + hidden) * gates);
        for (carry, dy) in carry.chunks_exact_mut(state).zip(dy.chunks_exact(run.output_len())) {
            carry.copy_from_slice(&dy[run.shown * hidden..]);
        }
        if turns < steps {
            dx.fill(0.0);
        }
        for first in (0..turns).step_by(together).rev() {
            let block = first..turns.min(first + together);
            for turn in block.clone().rev() {
                let (step, top) = (step_of(turn), (turn - first) * n);
                for (at, carry) in carry.chunks_exact_mut(state).enumerate() {
                    let (line, x) = ((top + at) * gates..(top + at + 1) * gates, &mut x[(top + at) * inputs..][..inputs]);
                    let (of_input, of_state) = (&mut of_input[line.clone()], of_state.get_mut(line).unwrap_or_default());
                    if step >= run.length(rows.start + at) {
                        // Padding may hold anything, so it must not even be multiplied by 0.
                        [x, of_input, of_state].into_iter().for_each(|values| values.fill(0.0));
                        continue;
                    }
                    x.copy_from_slice(&run.x[((rows.start + at) * steps + step) * inputs..][..inputs]);
                    if step < run.shown {
                        T::add_scaled(&mut carry[..hidden], 1.0, &dy[at * run.output_len() + step * hidden..][..hidden]);
                    }
                    let (kept, old) = (&keeps[(turn * n + at) * kept..][..kept], &states[(turn * n + at) * stride..]);
                    cell::backward(run.settings.cell, kept, old, carry, of_input, of_state);
                }
                let [of_input, of_state] = [&*of_input, if apart { of_state } else { of_input }]
                    .map(|all| matrix(&all[top * gates..], n, gates, gates));
                weights[1].multiply(of_state, &[], true, carry, state);
                if !dx.is_empty() {
                    weights[0].multiply(of_input, &[], false, &mut dx[step * inputs..], steps * inputs);
                }
            }
            let depth = block.len() * n;
            let shares = [&*of_input, if apart { of_state } else { of_input }].map(|all| &all[..depth * gates]);
            let sources = [matrix(x, depth, inputs, inputs), matrix(&states[first * n * stride..], depth, hidden, stride)];
            for (side, (source, share)) in sources.into_iter().zip(shares).enumerate() {
                let product = Product::new(source.transposed(), matrix(share, depth, gates, gates));
                product.accumulate(true).write_here(&mut of_weights[side * inputs * gates..]);
                kernels::add_rows(&mut of_biases[side * gates..][..gates], share);
            }
        }
    }
}

impl<T: Scalar> Unroll<T> {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, history: Tensor::default() }
    }

    fn check(&self, pass: &Forward<'_, T>) -> Result<()> {
        let (shape, inputs) = (pass.input(X).shape(), pass.shape(1)[0]);
        let fits = shape.len() == 3 && shape[1] > 0 && shape[2] == inputs;
        shape.require(fits, format_args!("[batch, steps, {inputs}]"))?;
        if !self.settings.has_lengths {
            return Ok(());
        }
        let (lengths, steps) = (pass.input(LENGTHS), shape[1]);
        lengths.shape().require(lengths.shape() == [shape[0]], "a length for each sequence")?;
        let whole = |length: f64| length >= 0.0 && length <= steps as f64 && length.fract() == 0.0;
        match lengths.iter().position(|length| !whole(length.as_f64())) {
            None => Ok(()),
            Some(row) => Err(Error::data(format_args!(
                "length {row} is {}, but must be a whole number from 0 to {steps}",
                lengths[row]
            ))),
        }
    }
}

impl<T: Scalar> Operation<T> for Unroll<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        self.check(pass)?;
        let (run, batch, pool) =
            (Run::new(self.settings, pass), pass.input(X).shape()[0], pass.pool());
        Limits::default().check_matrix::<T>("the recurrent states", batch, run.history_len())?;
        let [input, state, input_bias, state_bias] = WEIGHTS;
        let weights = [input, state].map(|at| Weight::new(pass, at, run.steps));
        let biases = [input_bias, state_bias].map(|at| &pass.input(at)[..]);
        let first = if self.settings.has_state { &pass.input(STATE)[..] } else { &[] };
        let mut out = pool.tensor([batch, run.output_len() / run.hidden, run.hidden]);
        self.history = pool.tensor([batch, run.history_len()]);
        run.shards(batch).fill([&mut self.history, &mut out], |rows, [history, out]| {
            forward(&run, &weights, biases, first, rows, history, out);
        });
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let (run, shape, pool) =
            (Run::new(self.settings, pass), pass.input(X).shape(), pass.pool());
        let weights = [(1, pass.wants(X)), (2, true)].map(|(at, used)| {
            Factor::new(
                pool,
                pass.input(at).matrix().transposed(),
                if used { run.steps } else { 0 },
            )
        });
        let mut dx = if pass.wants(X) { pool.tensor(shape) } else { Tensor::default() };
        let (mut carry, width) =
            (pool.tensor([shape[0], run.state]), (run.inputs + run.hidden + 2) * run.gates);
        let sums =
            run.shards(shape[0]).sum(pool, width, [&mut dx, &mut carry], |rows, outputs, sums| {
                let history = part(&self.history, &rows, run.history_len());
                let dy = part(&gradient, &rows, run.output_len());
                backward(&run, &weights, rows, history, dy, outputs, sums);
            });
        pass.give(X, dx);
        if self.settings.has_state {
            pass.give(STATE, carry);
        }
        let mut rest = &sums[..];
        for at in WEIGHTS {
            let own = rest.split_off(..pass.input(at).len()).unwrap_or_default();
            pass.add(at, |gradient| T::add_scaled(gradient, T::of(1.0), own));
        }
    }

    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        pass.input(X).shape()[0] * Run::new(self.settings, pass).multiply_adds()
    }
}
