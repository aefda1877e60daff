//! Normalising each channel by its mean and variance over the batch.

use wellfit_core::{Result, check};

use crate::parallel::{Shards, part};
use crate::{
    Activation, Backward, Forward, Mode, Module, Operation, Param, Parameters, Role, Scalar, Shape,
    Step, Tape, Tensor, Var, kernel, kernels, parameters,
};

/// `weight · (x − mean) / √(variance + eps) + bias` for each channel of the last axis, with the
/// statistics of all the other axes. So it serves rows of features and channels-last images alike.
///
/// It uses its running statistics outside training, when it is frozen, and for a batch with one
/// value in each channel, which has no variance.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchNorm<T: Scalar = f32> {
    /// The gains, which start at 1.
    pub weight: Param<T>,
    /// The offsets, which start at 0.
    pub bias: Param<T>,
    /// The moving average of the batches' means.
    pub running_mean: Param<T>,
    /// The moving average of the batches' unbiased variances.
    pub running_var: Param<T>,
    /// The newest batch's share of the averages, from 0 to 1. The default is 0.1.
    pub momentum: f64,
    /// Above 0. The default is `1e-5`.
    pub eps: f64,
    /// Whether it ends with a ReLU, at less cost than a layer of its own.
    pub relu: bool,
}

impl<T: Scalar> BatchNorm<T> {
    /// A layer for this many channels.
    pub fn new(channels: usize) -> Self {
        let filled = |value, role| Param::new(Tensor::from_fn([channels], |_| T::of(value)), role);
        Self {
            weight: filled(1.0, Role::Bias),
            bias: filled(0.0, Role::Bias),
            running_mean: filled(0.0, Role::State),
            running_var: filled(1.0, Role::State),
            momentum: 0.1,
            eps: 1e-5,
            relu: false,
        }
    }

    wellfit_core::setters! { momentum: f64, eps: f64, relu: bool }
}

impl<T: Scalar> Parameters<T> for BatchNorm<T> {
    parameters!(T: weight, bias, running_mean, running_var);
}

impl<T: Scalar> BatchNorm<T> {
    fn uses_batch(&self, tape: &Tape<T>, rows: usize) -> bool {
        tape.mode() == Mode::Training && !self.running_mean.is_frozen() && rows > 1
    }

    /// The operation for this many rows, and the last four of its inputs.
    pub(crate) fn begin(
        &self,
        tape: &mut Tape<T>,
        rows: usize,
    ) -> Result<(Normalise<T>, [Var; 4])> {
        let Self { momentum, eps, relu, .. } = *self;
        check::positive("eps", eps)?;
        check::setting((0.0..=1.0).contains(&momentum), "momentum", momentum, "from 0 to 1")?;
        let (of_batch, (moments, table)) = (self.uses_batch(tape, rows), Default::default());
        let own = [&self.weight, &self.bias, &self.running_mean, &self.running_var];
        Ok((Normalise { eps, relu, of_batch, moments, table }, own.map(|param| tape.param(param))))
    }

    /// Moves the running statistics towards those that the operation used.
    pub(crate) fn end(
        &self,
        tape: &mut Tape<T>,
        rows: usize,
        [mean, mut variance]: [Tensor<T>; 2],
    ) {
        if self.uses_batch(tape, rows) {
            kernels::scale(&mut variance, T::of(rows as f64 / (rows - 1) as f64));
            tape.blend(&self.running_mean, mean, self.momentum);
            tape.blend(&self.running_var, variance, self.momentum);
        }
    }
}

impl<T: Scalar> Module<T> for BatchNorm<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let rows = tape.shape(x).rows();
        let (operation, own) = self.begin(tape, rows)?;
        let inputs = [x, own[0], own[1], own[2], own[3]];
        let (y, moments) =
            tape.apply_with(operation, &inputs, |done| std::mem::take(&mut done.moments))?;
        self.end(tape, rows, moments);
        Ok(y)
    }

    fn kind(&self) -> String {
        if self.relu { "BatchNorm, Relu" } else { "BatchNorm" }.into()
    }
}

/// The operation, in steps that a convolution can also take while its output is in the cache.
pub(crate) struct Normalise<T> {
    eps: f64,
    relu: bool,
    pub(crate) of_batch: bool,
    /// The means and variances used.
    pub(crate) moments: [Tensor<T>; 2],
    /// The lines `MEAN` to `TILT`. Each repeats the channels up to a span that fills many vectors.
    table: Tensor<T>,
}

const MEAN: usize = 0;
/// The gain over the deviation.
const SCALE: usize = 1;
const BIAS: usize = 2;
/// The inverse of the deviation.
const INVERSE: usize = 3;
/// What the gradient loses through the batch's mean, and through its variance.
const LEVEL: usize = 4;
const TILT: usize = 5;

fn span(channels: usize) -> usize {
    let whole_vectors = (1..=16).map(|times| times * channels).find(|span| span % 64 == 0);
    let unit = whole_vectors.unwrap_or(channels);
    unit * 256_usize.div_ceil(unit)
}

#[inline(always)]
fn lines<T>(table: &[T]) -> [&[T]; TILT + 1] {
    let span = table.len() / (TILT + 1);
    std::array::from_fn(|line| &table[line * span..][..span])
}

/// The sum of one channel's repeats in a line.
fn folded<T: Scalar>(line: &[T], channel: usize, channels: usize) -> f64 {
    line[channel..].iter().step_by(channels).map(|value| value.as_f64()).sum()
}

kernel! {
    /// Sets the first line of `own` to the means of `x`, and starts the second with the sums of
    /// squared deviations from them. The second pass finds `x` in cache.
    pub(crate) fn moments<T>(x: &[T], channels: usize, own: &mut [T]) {
        let (means, squares) = own.split_at_mut(own.len() / 2);
        means.chunks_exact_mut(channels).for_each(|means| means.copy_from_slice(&x[..channels]));
        squares.fill(0.0);
        for x in x.chunks(means.len()) {
            squares.iter_mut().zip(x).zip(&*means).for_each(|((sum, x), first)| *sum += x - first);
        }
        for channel in 0..channels {
            let shift = (folded(squares, channel, channels) / (x.len() / channels) as f64) as T;
            means[channel..].iter_mut().step_by(channels).for_each(|mean| *mean += shift);
        }
        squares.fill(0.0);
        for x in x.chunks(means.len()) {
            squares.iter_mut().zip(x).zip(&*means).for_each(|((sum, x), mean)| *sum += (x - mean) * (x - mean));
        }
    }

    fn forward<T>(x: &[T], table: &[T], relu: bool, y: &mut [T]) {
        let ([mean, scale, bias, ..], floor) = (lines(table), if relu { 0.0 } else { T::NEG_INFINITY });
        for (x, y) in x.chunks(mean.len()).zip(y.chunks_mut(mean.len())) {
            for ((((y, x), mean), scale), bias) in y.iter_mut().zip(x).zip(mean).zip(scale).zip(bias) {
                let value = (x - mean) * scale + bias;
                *y = if value < floor { floor } else { value };
            }
        }
    }

    fn in_place<T>(y: &mut [T], table: &[T], relu: bool, shortcut: Option<&[T]>) {
        let ([mean, scale, bias, ..], floor) = (lines(table), if relu { 0.0 } else { T::NEG_INFINITY });
        for (at, y) in y.chunks_mut(mean.len()).enumerate() {
            let cells = y.iter_mut().zip(mean).zip(scale).zip(bias);
            let set = |(((y, mean), scale), bias): (((&mut T, &T), &T), &T), more: T| {
                let value = (*y - mean) * scale + bias + more;
                *y = if value < floor { floor } else { value };
            };
            match shortcut {
                Some(all) => cells.zip(&all[at * mean.len()..]).for_each(|(cell, &more)| set(cell, more)),
                None => cells.for_each(|cell| set(cell, 0.0)),
            }
        }
    }

    /// Adds up the gradient, and its products with the deviations. Working out where the ReLU was
    /// open is cheaper than reading the output.
    fn gradient_sums<T>(x: &[T], table: &[T], relu: bool, gradient: &[T], sums: &mut [T]) {
        let [mean, scale, bias, ..] = lines(table);
        let (plain, products) = sums.split_at_mut(mean.len());
        for (x, g) in x.chunks(mean.len()).zip(gradient.chunks(mean.len())) {
            let own = mean.iter().zip(scale).zip(bias).zip(plain.iter_mut().zip(&mut *products));
            for ((x, &g), (((mean, scale), bias), (plain, product))) in x.iter().zip(g).zip(own) {
                let g = if relu & ((x - mean) * scale + bias <= 0.0) { 0.0 } else { g };
                *plain += g;
                *product += g * (x - mean);
            }
        }
    }

    fn backward<T>(x: &[T], table: &[T], relu: bool, gradient: &mut [T]) {
        let [mean, scale, bias, _, level, tilt] = lines(table);
        for (x, g) in x.chunks(mean.len()).zip(gradient.chunks_mut(mean.len())) {
            let own = mean.iter().zip(scale).zip(bias).zip(level.iter().zip(tilt));
            for ((x, g), (((mean, scale), bias), (level, tilt))) in x.iter().zip(g).zip(own) {
                let open = if relu & ((x - mean) * scale + bias <= 0.0) { 0.0 } else { *g };
                *g = scale * (open - level - (x - mean) * tilt);
            }
        }
    }
}

impl<T: Scalar> Normalise<T> {
    fn shards(x: &Tensor<T>) -> Shards {
        Shards::new(x.shape().rows(), 4 * x.shape().width())
    }

    fn set(&mut self, line: usize, channel: usize, channels: usize, value: f64) {
        let span = self.table.shape().width();
        self.table[line * span..][channel..span]
            .iter_mut()
            .step_by(channels)
            .for_each(|cell| *cell = T::of(value));
    }

    /// Checks the parameters against the `shape`, and starts from the running statistics.
    pub(crate) fn prepare(&mut self, pass: &Forward<'_, T>, shape: Shape) -> Result<()> {
        let first = pass.n_inputs() - 4;
        let channels = pass.input(first).len();
        let fits = shape.width() == channels
            && channels > 0
            && (1..4).all(|at| pass.input(first + at).len() == channels);
        shape.require(fits, format_args!("{channels} channels on the last axis"))?;
        self.table = pass.pool().zeros([TILT + 1, span(channels)]);
        self.moments = [2, 3].map(|at| pass.pool().copy(pass.input(first + at)));
        Ok(())
    }

    /// The room that [`moments`] needs for one part of the batch.
    pub(crate) fn part_len(&self) -> usize {
        2 * self.table.shape().width()
    }

    /// Merges the moments of parts with these numbers of rows, as Chan, Golub and LeVeque do.
    pub(crate) fn merge<'a>(&mut self, parts: impl Iterator<Item = (usize, &'a [T])> + Clone) {
        let (channels, span) = (self.moments[0].len(), self.table.shape().width());
        for channel in 0..channels {
            let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
            for (rows, own) in parts.clone() {
                let (more, gap) = (rows as f64, own[channel].as_f64() - mean);
                squares += folded(&own[span..], channel, channels)
                    + gap * gap * count * more / (count + more);
                count += more;
                mean += gap * more / count;
            }
            (self.moments[0][channel], self.moments[1][channel]) =
                (T::of(mean), T::of(squares / count));
        }
    }

    /// Fills the table from the moments.
    pub(crate) fn tabulate(&mut self, pass: &Forward<'_, T>) {
        let [gain, bias] = [4, 3].map(|back| pass.input(pass.n_inputs() - back));
        for channel in 0..gain.len() {
            let [mean, variance, own, bias] =
                [&self.moments[0], &self.moments[1], gain, bias].map(|all| all[channel].as_f64());
            let inverse = (variance + self.eps).sqrt().recip();
            for (line, value) in
                [(MEAN, mean), (SCALE, own * inverse), (BIAS, bias), (INVERSE, inverse)]
            {
                self.set(line, channel, gain.len(), value);
            }
        }
    }

    /// Normalises some rows, on this thread.
    pub(crate) fn apply(&self, x: &[T], y: &mut [T]) {
        forward(x, &self.table, self.relu, y);
    }

    /// As [`apply`](Self::apply). With a `shortcut`, it gives the ReLU of the sum.
    pub(crate) fn apply_in_place(&self, y: &mut [T], shortcut: Option<&[T]>) {
        in_place(y, &self.table, self.relu || shortcut.is_some(), shortcut);
    }

    /// Normalises all the rows.
    pub(crate) fn apply_all(&self, pass: &Forward<'_, T>, x: &Tensor<T>) -> Tensor<T> {
        let (mut y, channels) = (pass.pool().tensor(x.shape()), x.shape().width());
        Self::shards(x).fill([&mut y], |rows, [y]| self.apply(part(x, &rows, channels), y));
        y
    }

    /// Gives the parameters' gradients, and completes the table. Of the batch's `count` rows, `x`
    /// may leave out those without a gradient.
    pub(crate) fn reduce(
        &mut self,
        pass: &mut Backward<'_, T>,
        x: &Tensor<T>,
        gradient: &[T],
        count: usize,
    ) {
        let (span, count, channels) = (self.table.shape().width(), count as f64, x.shape().width());
        let sums = Self::shards(x).sum(pass.pool(), 2 * span, [], |rows, [], sums| {
            gradient_sums(
                part(x, &rows, channels),
                &self.table,
                self.relu,
                part(gradient, &rows, channels),
                sums,
            );
        });
        let [mut of_gain, mut of_bias] = [(); 2].map(|()| pass.pool().tensor([channels]));
        for channel in 0..channels {
            let inverse = lines(&self.table)[INVERSE][channel].as_f64();
            let [plain, product] =
                [&sums[..span], &sums[span..]].map(|line| folded(line, channel, channels));
            (of_gain[channel], of_bias[channel]) = (T::of(product * inverse), T::of(plain));
            if self.of_batch {
                self.set(LEVEL, channel, channels, plain / count);
                self.set(TILT, channel, channels, product * inverse * inverse / count);
            }
        }
        pass.give(pass.n_inputs() - 4, of_gain);
        pass.give(pass.n_inputs() - 3, of_bias);
    }

    /// Turns the gradient of some rows' outputs into that of their inputs `x`, on this thread.
    pub(crate) fn chain(&self, x: &[T], gradient: &mut [T]) {
        backward(x, &self.table, self.relu, gradient);
    }
}

impl<T: Scalar> Operation<T> for Normalise<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let x = pass.input(0);
        self.prepare(pass, x.shape())?;
        if self.of_batch {
            let (shards, channels) = (Self::shards(x), x.shape().width());
            let mut parts = pass.pool().tensor([shards.count(), self.part_len()]);
            shards.fill_each([], &mut parts, |rows, [], own| {
                moments(part(x, &rows, channels), channels, own)
            });
            self.merge((0..shards.count()).map(|at| shards.range(at).len()).zip(parts.rows()));
        }
        self.tabulate(pass);
        Ok(self.apply_all(pass, x))
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let (x, channels) = (pass.input(0), gradient.shape().width());
        self.reduce(pass, x, &gradient, x.shape().rows());
        if pass.wants(0) {
            Self::shards(x)
                .fill([&mut gradient], |rows, [g]| self.chain(part(x, &rows, channels), g));
            pass.give(0, gradient);
        }
    }

    fn ends_with(&self) -> Activation {
        if self.relu { Activation::Relu } else { Activation::Identity }
    }

    fn step(&self) -> Option<Step> {
        Some(Step::BatchNorm { eps: self.eps, relu: self.relu })
    }
}
