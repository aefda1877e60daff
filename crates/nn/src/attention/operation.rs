//! Scores, masks, softmax and the weighted sum, one head at a time while it is in the cache.

use std::ops::Range;

use wellfit_core::{Limits, Result, View, check};
use wellfit_core_linalg::parallel::blocks;

use crate::conv::matrix;
use crate::kernels::{softmax_rows, softmax_rows_backward, sum_of};
use crate::layers::drop_out;
use crate::parallel::{Shards, part};
use crate::{
    Backward, Dropout, Forward, Operation, Pool, Product, Scalar, Tape, Tensor, Var, kernel,
};

/// The queries whose scores are held at once.
const QUERIES: usize = 96;

/// How queries attend to keys. All three of queries, keys and values are `[batch, steps, width]`.
///
/// Each query gets the mean of the values, weighted by the softmax of its scores against the keys.
/// A query that may see no key gets 0.
///
/// ```
/// use wellfit_nn::{Attention, Mode, Tape, Tensor};
///
/// let mut tape = Tape::new(Mode::Inference);
/// let query = tape.input(&Tensor::new([1, 1, 1], &[0.0])?);
/// let memory = tape.input(&Tensor::new([1, 3, 1], &[2.0, 4.0, 100.0])?);
/// let mask = Some(tape.input(&Tensor::new([1, 3], &[1.0, 1.0, 0.0])?));
/// let attention = Attention { mask, ..Attention::new() };
/// let (mean, weights) = attention.run_with_weights(&mut tape, query, memory, memory)?;
/// assert_eq!((tape.value(mean)[0], &weights[..]), (3.0, &[0.5, 0.5, 0.0][..]));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The equal parts of the width that attend on their own; 1 by default.
    pub heads: usize,
    /// `[batch, keys]`, with 0 for the keys to ignore, such as padding.
    pub mask: Option<Var>,
    /// Whether a query sees no later key. The last query lines up with the last key.
    pub causal: bool,
    /// The dropout of the weights; 0 by default.
    pub dropout: f64,
    /// A vector `a` of the keys' width, for the additive scores `a · tanh(query + key)` of Bahdanau
    /// and others (2015). Without it the scores are `query · key / √width`, within each head.
    pub additive: Option<Var>,
}

impl Default for Attention {
    fn default() -> Self {
        Self { heads: 1, mask: None, causal: false, dropout: 0.0, additive: None }
    }
}

/// Where the queries, the keys and the values lie. Projections that come from one product stay
/// side by side in its result.
#[derive(Clone, Copy)]
pub(super) enum Sources {
    Apart([Var; 3]),
    /// The queries, and the keys beside the values.
    Paired([Var; 2]),
    Together(Var),
}

impl Attention {
    /// One head of dot products, without masks.
    pub fn new() -> Self {
        Self::default()
    }

    /// The weighted values, `[batch, queries, width of the values]`.
    pub fn run<T: Scalar>(
        &self,
        tape: &mut Tape<T>,
        queries: Var,
        keys: Var,
        values: Var,
    ) -> Result<Var> {
        Ok(self.apply(tape, Sources::Apart([queries, keys, values]), false)?.0)
    }

    /// As [`run`](Self::run), with the weights before dropout: `[batch, heads, queries, keys]`.
    pub fn run_with_weights<T: Scalar>(
        &self,
        tape: &mut Tape<T>,
        queries: Var,
        keys: Var,
        values: Var,
    ) -> Result<(Var, Tensor<T>)> {
        self.apply(tape, Sources::Apart([queries, keys, values]), true)
    }

    pub(super) fn apply<T: Scalar>(
        &self,
        tape: &mut Tape<T>,
        sources: Sources,
        show: bool,
    ) -> Result<(Var, Tensor<T>)> {
        let ([a, b, c], places) = match sources {
            Sources::Apart(all) => (all, [(0, 0, 1), (1, 0, 1), (2, 0, 1)]),
            Sources::Paired([a, b]) => ([a, b, b], [(0, 0, 1), (1, 0, 2), (1, 1, 2)]),
            Sources::Together(a) => ([a; 3], [(0, 0, 3), (0, 1, 3), (0, 2, 3)]),
        };
        let (weights, shown) = (Tensor::default(), show.then(Tensor::default));
        // The first input holds the place of whatever is absent.
        let inputs = [a, b, c, self.mask.unwrap_or(a), self.additive.unwrap_or(a)];
        let operation = Attend { settings: *self, places, weights, shown };
        tape.apply_with(operation, &inputs, |done| done.shown.take().unwrap_or_default())
    }
}

const MASK: usize = 3;
const VECTOR: usize = 4;

struct Attend<T> {
    settings: Attention,
    /// For queries, keys and values: the input, which part of its width, and of how many.
    places: [(usize, usize, usize); 3],
    /// Every head's weights, if a backward pass or the caller needs them.
    weights: Tensor<T>,
    shown: Option<Tensor<T>>,
}

/// The queries, the keys or the values.
#[derive(Clone, Copy)]
struct Side<'a, T> {
    all: &'a [T],
    input: usize,
    steps: usize,
    stride: usize,
    offset: usize,
    /// The width of one head.
    width: usize,
}

impl<'a, T: Scalar> Side<'a, T> {
    #[inline(always)]
    fn start(&self, sample: usize, head: usize, step: usize) -> usize {
        (sample * self.steps + step) * self.stride + self.offset + head * self.width
    }

    #[inline(always)]
    fn view(&self, sample: usize, head: usize, steps: Range<usize>) -> View<'a, T> {
        matrix(
            &self.all[self.start(sample, head, steps.start)..],
            steps.len(),
            self.width,
            self.stride,
        )
    }

    #[inline(always)]
    fn row(&self, sample: usize, head: usize, step: usize) -> &'a [T] {
        &self.all[self.start(sample, head, step)..][..self.width]
    }
}

struct Job<'a, T> {
    pool: &'a Pool<T>,
    sides: [Side<'a, T>; 3],
    batch: usize,
    heads: usize,
    /// The distance between rows of scores, which are padded to whole vectors.
    stride: usize,
    mask: &'a [T],
    vector: &'a [T],
    causal: bool,
    dropout: f64,
    seed: u64,
}

impl<T: Scalar> Job<'_, T> {
    fn multiply_adds(&self) -> usize {
        let [q, k, v] = &self.sides;
        self.heads * q.steps * k.steps * (k.width + v.width)
    }

    fn shards(&self) -> Shards {
        Shards::new(self.batch, self.multiply_adds() / 2)
    }

    /// The length of one sample's weights.
    fn weights_len(&self) -> usize {
        self.heads * self.sides[0].steps * self.stride
    }

    /// Sets `hidden` to `tanh(query + key)` of one query and every key.
    #[inline(always)]
    fn sums(&self, sample: usize, head: usize, query: usize, hidden: &mut [T]) {
        let [q, k, _] = &self.sides;
        for (key, hidden) in hidden.chunks_exact_mut(k.width).enumerate() {
            let pairs = q.row(sample, head, query).iter().zip(k.row(sample, head, key));
            hidden.iter_mut().zip(pairs).for_each(|(sum, (&q, &k))| *sum = q + k);
        }
        T::tanh_each(hidden);
    }

    /// Room for [`sums`](Self::sums), if the scores are additive.
    fn hidden(&self) -> Tensor<T> {
        self.pool.tensor([self.sides[1].steps, self.vector.len() / self.heads])
    }
}

kernel! {
    /// `kept` is empty, or gets the samples' weights. Only one sample can do with some `queries`.
    fn forward<T>(job: &Job<'_, T>, samples: Range<usize>, queries: Range<usize>, kept: &mut [T], out: &mut [T]) {
        let ([q, k, v], stride) = (job.sides, job.stride);
        let (hidden, scratch) = (&mut *job.hidden(), &mut *job.pool.tensor([QUERIES.min(q.steps), stride]));
        let open = &mut *job.pool.zeros([stride]);
        let scale = if job.vector.is_empty() { 1.0 / (k.width as T).sqrt() } else { 1.0 };
        open[..k.steps].fill(1.0);
        for (at, sample) in samples.enumerate() {
            if !job.mask.is_empty() {
                open[..k.steps].copy_from_slice(&job.mask[sample * k.steps..][..k.steps]);
            }
            for head in 0..job.heads {
                for rows in blocks(queries.clone(), QUERIES) {
                    let (first, len) = ((head * q.steps + rows.start) * stride, rows.len() * stride);
                    let scores = &mut scratch[..len];
                    if job.vector.is_empty() {
                        let keys = k.view(sample, head, 0..k.steps).transposed();
                        Product::new(q.view(sample, head, rows.clone()), keys).stride(stride).write_here(scores);
                    }
                    for (query, scores) in rows.clone().zip(scores.chunks_exact_mut(stride)) {
                        if let Some(vector) = job.vector.get(head * k.width..(head + 1) * k.width) {
                            job.sums(sample, head, query, hidden);
                            for (score, hidden) in scores.iter_mut().zip(hidden.chunks_exact(k.width)) {
                                *score = sum_of(hidden, vector, |h, a| h * a);
                            }
                        }
                        for (scores, open) in scores.as_chunks_mut::<16>().0.iter_mut().zip(open.as_chunks::<16>().0) {
                            *scores = std::array::from_fn(|j| if open[j] == 0.0 { T::NEG_INFINITY } else { scores[j] * scale });
                        }
                        if job.causal {
                            scores[(query + 1 + k.steps).saturating_sub(q.steps)..].fill(T::NEG_INFINITY);
                        }
                    }
                    softmax_rows(scores, stride);
                    if !kept.is_empty() {
                        kept[at * job.weights_len() + first..][..len].copy_from_slice(scores);
                    }
                    if job.dropout > 0.0 {
                        drop_out(job.dropout, job.seed, sample * job.weights_len() + first, scores);
                    }
                    let product = Product::new(matrix(scores, rows.len(), k.steps, stride), v.view(sample, head, 0..k.steps));
                    let out = &mut out[((at * q.steps + rows.start - queries.start) * job.heads + head) * v.width..];
                    product.stride(job.heads * v.width).write_here(out);
                }
            }
        }
    }

    /// Sets the `gradients` of the samples' inputs, and adds to that of the additive vector.
    fn backward<T>(job: &Job<'_, T>, samples: Range<usize>, kept: &[T], dy: &[T], gradients: [&mut [T]; 3], of_vector: &mut [T]) {
        let ([q, k, v], stride) = (job.sides, job.stride);
        let (hidden, len) = (&mut *job.hidden(), q.steps * stride);
        let (of_scores, dropped) = (&mut *job.pool.zeros([len]), &mut *job.pool.tensor([len]));
        let scale = 1.0 / (k.width as T).sqrt();
        for (at, sample) in samples.enumerate() {
            for head in 0..job.heads {
                let weights = &kept[at * job.weights_len() + head * len..][..len];
                let dy = &dy[(at * q.steps * job.heads + head) * v.width..];
                let dy = matrix(dy, q.steps, v.width, job.heads * v.width);
                Product::new(dy, v.view(sample, head, 0..k.steps).transposed()).stride(stride).write_here(of_scores);
                let mut used = weights;
                if job.dropout > 0.0 {
                    dropped.copy_from_slice(weights);
                    for values in [&mut *dropped, &mut *of_scores] {
                        drop_out(job.dropout, job.seed, sample * job.weights_len() + head * len, values);
                    }
                    used = dropped;
                }
                let product = Product::new(matrix(used, q.steps, k.steps, stride).transposed(), dy);
                product.stride(v.stride).write_here(&mut gradients[v.input][v.start(at, head, 0)..]);
                softmax_rows_backward(of_scores, weights, stride);

                let Some(vector) = job.vector.get(head * k.width..(head + 1) * k.width) else {
                    of_scores.iter_mut().for_each(|g| *g *= scale);
                    let of_scores = matrix(of_scores, q.steps, k.steps, stride);
                    for (own, scores, other) in [(q, of_scores, k), (k, of_scores.transposed(), q)] {
                        let product = Product::new(scores, other.view(sample, head, 0..other.steps));
                        product.stride(own.stride).write_here(&mut gradients[own.input][own.start(at, head, 0)..]);
                    }
                    continue;
                };
                for side in [q, k] {
                    (0..side.steps).for_each(|step| gradients[side.input][side.start(at, head, step)..][..k.width].fill(0.0));
                }
                for (query, of_scores) in of_scores.chunks_exact(stride).enumerate() {
                    job.sums(sample, head, query, hidden);
                    for (key, (hidden, g)) in hidden.chunks_exact_mut(k.width).zip(of_scores).enumerate() {
                        for ((h, a), of_a) in hidden.iter_mut().zip(vector).zip(&mut of_vector[head * k.width..]) {
                            *of_a += g * *h;
                            *h = g * a * (1.0 - *h * *h);
                        }
                        for (side, step) in [(&q, query), (&k, key)] {
                            let to = &mut gradients[side.input][side.start(at, head, step)..];
                            to.iter_mut().zip(&*hidden).for_each(|(to, h)| *to += h);
                        }
                    }
                }
            }
        }
    }
}

impl<T: Scalar> Attend<T> {
    fn job<'a>(&self, pass: &Forward<'a, T>) -> Result<Job<'a, T>> {
        let Attention { heads, causal, dropout, .. } = self.settings;
        Dropout(dropout).check()?;
        let batch = pass.input(0).shape().first().copied().unwrap_or(0);
        let side = |(input, part, parts): (usize, usize, usize)| {
            let (all, shape) = (pass.input(input), pass.input(input).shape());
            let fits = shape.len() == 3 && shape[0] == batch && !shape[1..].contains(&0);
            shape.require(fits, format_args!("[{batch}, steps, width]"))?;
            let (steps, stride, width) = (shape[1], shape[2], shape[2] / parts);
            let allowed = format_args!("a divisor of the width, {width}");
            check::setting(width.is_multiple_of(heads), "heads", heads, allowed)?;
            Result::Ok(Side {
                all,
                input,
                steps,
                stride,
                offset: part * width,
                width: width / heads,
            })
        };
        let [q, k, v] = self.places.map(side);
        let sides @ [q, k, v] = [q?, k?, v?];
        let (keys, width) = (k.steps, heads * k.width);
        pass.input(q.input)
            .shape()
            .require(q.width == k.width, format_args!("queries of width {width}"))?;
        pass.input(v.input).shape().require(v.steps == keys, format_args!("{keys} values"))?;
        let mask = self.settings.mask.map(|_| pass.input(MASK));
        let vector = self.settings.additive.map(|_| pass.input(VECTOR));
        if let Some(shape) = mask.map(Tensor::shape) {
            shape.require(shape == [batch, keys], format_args!("a mask of [{batch}, {keys}]"))?;
        }
        if let Some(shape) = vector.map(Tensor::shape) {
            shape.require(shape.size() == width, format_args!("a vector of {width} values"))?;
        }
        let [mask, vector] = [mask, vector].map(|given| given.map_or(&[][..], |values| values));
        Ok(Job {
            pool: pass.pool(),
            sides,
            batch,
            heads,
            stride: keys.next_multiple_of(16),
            mask,
            vector,
            causal,
            dropout: if pass.is_training() { dropout } else { 0.0 },
            seed: pass.seed(),
        })
    }
}

impl<T: Scalar> Operation<T> for Attend<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let job = self.job(pass)?;
        let [q, k, v] = job.sides;
        if pass.is_recorded() || self.shown.is_some() {
            Limits::default().check_matrix::<T>(
                "the attention weights",
                job.batch,
                job.weights_len(),
            )?;
            self.weights = job.pool.tensor([job.batch, job.weights_len()]);
        }
        let mut out = job.pool.tensor([job.batch, q.steps, job.heads * v.width]);
        if job.batch == 1 && self.weights.is_empty() {
            // Each shard packs the keys anew, so they are few.
            Shards::at_most(q.steps, job.multiply_adds() / q.steps / 2, (q.steps / 48).max(2))
                .fill([&mut out], |queries, [out]| forward(&job, 0..1, queries, &mut [], out));
        } else {
            job.shards().fill([&mut self.weights, &mut out], |at, [kept, out]| {
                forward(&job, at, 0..q.steps, kept, out);
            });
        }
        if let Some(shown) = &mut self.shown {
            let weight = |at: usize| self.weights[at / k.steps * job.stride + at % k.steps];
            *shown = Tensor::from_fn([job.batch, job.heads, q.steps, k.steps], weight);
        }
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let job = self.job(pass).expect("the forward pass checked the shapes");
        let used = job.sides[2].input + 1;
        let mut gradients = [0, 1, 2].map(|at| match at < used {
            true => job.pool.tensor(pass.input(at).shape()),
            false => Tensor::default(),
        });
        let outputs = gradients.each_mut().map(|gradient| &mut gradient[..]);
        let of_vector =
            job.shards().sum(job.pool, job.vector.len(), outputs, |at, outputs, sums| {
                let kept = part(&self.weights, &at, job.weights_len());
                let dy = part(&gradient, &at, gradient.len() / job.batch);
                backward(&job, at, kept, dy, outputs, sums);
            });
        gradients.into_iter().take(used).enumerate().for_each(|(at, own)| pass.give(at, own));
        if self.settings.additive.is_some() {
            pass.give(VECTOR, of_vector);
        }
    }

    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        self.job(pass).map_or(0, |job| job.batch * job.multiply_adds())
    }
}
