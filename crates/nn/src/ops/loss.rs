//! Losses on raw scores, each fused with its gradient.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, check};
use wellfit_core_linalg::Real;

use crate::kernels::{largest, sum_of};
use crate::parallel::{Shards, part};
use crate::{Backward, Forward, Operation, Scalar, Shape, Tape, Tensor, Var, kernel, kernels};

/// The mean cost of scores `s` against targets `y`.
///
/// A target of NaN is missing: it adds nothing, and the mean is over the others. That is how to
/// ignore padding, and the labels that a task lacks. If all are missing the loss is 0. Targets and
/// weights get no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// `(s − y)²`.
    Squared,
    /// `|s − y|`.
    Absolute,
    /// `(s − y)² / 2` within `delta` of the target, and `delta · (|s − y| − delta / 2)` beyond.
    Huber {
        /// Above 0.
        delta: f64,
    },
    /// The cross-entropy of `sigmoid(s)` against probabilities `y`.
    BinaryCrossEntropy {
        /// The share of each target that is replaced by ½; from 0 to 1.
        smoothing: f64,
    },
    /// The cross-entropy of the softmax over the last axis, against one class number for each row.
    CrossEntropy {
        /// The share of each target that is spread evenly over the classes; from 0 to 1.
        smoothing: f64,
    },
    /// `Σ y · (ln y − ln softmax(s))` over the last axis, against rows of probabilities `y`.
    KlDivergence,
}

impl Loss {
    /// [`CrossEntropy`](Self::CrossEntropy) without smoothing.
    pub const CROSS_ENTROPY: Self = Self::CrossEntropy { smoothing: 0.0 };
    /// [`BinaryCrossEntropy`](Self::BinaryCrossEntropy) without smoothing.
    pub const BINARY_CROSS_ENTROPY: Self = Self::BinaryCrossEntropy { smoothing: 0.0 };

    pub(crate) fn check(self) -> Result<()> {
        match self {
            Self::Huber { delta } => check::positive("delta", delta),
            Self::BinaryCrossEntropy { smoothing } | Self::CrossEntropy { smoothing } => {
                check::setting(
                    (0.0..=1.0).contains(&smoothing),
                    "smoothing",
                    smoothing,
                    "from 0 to 1",
                )
            }
            _ => Ok(()),
        }
    }

    fn is_by_row(self) -> bool {
        matches!(self, Self::CrossEntropy { .. } | Self::KlDivergence)
    }
}

impl<T: Scalar> Tape<T> {
    /// The mean loss of `scores`.
    pub fn loss(&mut self, loss: Loss, scores: Var, targets: Var) -> Result<Var> {
        self.apply(Mean { loss, slopes: Tensor::default(), share: 0.0 }, &[scores, targets])
    }

    /// The mean of the losses times their `weights`, whose shape is that of the first axes of
    /// `scores`. To weigh classes, give each row the weight of its class.
    ///
    /// The divisor is the number of terms, not their weight, so a weight counts for the same in
    /// every batch.
    pub fn weighted_loss(
        &mut self,
        loss: Loss,
        scores: Var,
        targets: Var,
        weights: Var,
    ) -> Result<Var> {
        self.apply(
            Mean { loss, slopes: Tensor::default(), share: 0.0 },
            &[scores, targets, weights],
        )
    }
}

struct Mean<T> {
    loss: Loss,
    /// The gradient of the sum, and what turns the sum into the mean.
    slopes: Tensor<T>,
    share: f64,
}

/// The weights of a run of terms.
#[derive(Clone, Copy)]
struct Weights<'a, T> {
    values: Option<&'a [T]>,
    terms_each: usize,
    first: usize,
}

impl<T: Scalar> Weights<'_, T> {
    #[inline(always)]
    fn of(&self, term: usize) -> T {
        self.values.map_or(T::of(1.0), |values| values[(self.first + term) / self.terms_each])
    }
}

/// The terms that are worked on at a time.
const BLOCK: usize = 256;

kernel! {
    /// The place of the first target that the loss cannot take, and the number that are not missing.
    fn survey<T>(loss: Loss, targets: &[T], width: usize) -> (Option<usize>, usize) {
        let sound = |y: T| y.is_nan() | match loss {
            Loss::CrossEntropy { .. } => (y >= 0.0) & (y < width as T) & (y == y.trunc()),
            Loss::BinaryCrossEntropy { .. } | Loss::KlDivergence => (0.0..=1.0).contains(&y),
            _ => y.is_finite(),
        };
        let present = match loss {
            Loss::KlDivergence => targets.chunks_exact(width).filter(|row| !row.iter().any(|y| y.is_nan())).count(),
            _ => targets.iter().filter(|y| !y.is_nan()).count(),
        };
        let all_sound = targets.iter().fold(true, |all, &y| all & sound(y));
        (if all_sound { None } else { targets.iter().position(|&y| !sound(y)) }, present)
    }

    fn by_value<T>(loss: Loss, scores: &[T], targets: &[T], weights: Weights<'_, T>, slopes: &mut [T]) -> T {
        let (mut total, mut costs) = (0.0, [0.0; BLOCK]);
        let blocks = scores.chunks(BLOCK).zip(targets.chunks(BLOCK)).zip(slopes.chunks_mut(BLOCK));
        for (block, ((scores, targets), slopes)) in blocks.enumerate() {
            let costs = &mut costs[..scores.len()];
            if let Loss::BinaryCrossEntropy { .. } = loss {
                costs.iter_mut().zip(scores).for_each(|(cost, s)| *cost = -s.abs());
                T::softplus_each(costs);
                slopes.copy_from_slice(scores);
                T::sigmoid_each(slopes);
            }
            for (((cost, slope), &s), &y) in costs.iter_mut().zip(&mut *slopes).zip(scores).zip(targets) {
                let gap = s - y;
                let found = match loss {
                    Loss::Absolute => (gap.abs(), if gap == 0.0 { 0.0 } else { gap.signum() }),
                    Loss::Huber { delta } => {
                        let held = gap.max(-delta as T).min(delta as T);
                        (held * (gap - 0.5 * held), held)
                    }
                    Loss::BinaryCrossEntropy { smoothing } => {
                        let y = y + smoothing as T * (0.5 - y);
                        (*cost + s * if s > 0.0 { 1.0 - y } else { -y }, *slope - y)
                    }
                    _ => (gap * gap, 2.0 * gap),
                };
                (*cost, *slope) = if y.is_nan() { (0.0, 0.0) } else { found };
            }
            if weights.values.is_some() {
                for (at, (cost, slope)) in costs.iter_mut().zip(slopes).enumerate() {
                    let weight = weights.of(block * BLOCK + at);
                    (*cost, *slope) = (*cost * weight, *slope * weight);
                }
            }
            total += sum_of(costs, costs, |cost, _| cost) as f64;
        }
        total as T
    }

    fn by_row<T>(loss: Loss, width: usize, scores: &[T], targets: &[T], weights: Weights<'_, T>, slopes: &mut [T]) -> T {
        let (mut total, rows) = (0.0, (4096 / width).clamp(1, BLOCK));
        let (mut tops, mut sums, mut logs) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
        let blocks = scores.chunks(rows * width).zip(slopes.chunks_mut(rows * width));
        for (first, (scores, slopes)) in (0..).step_by(rows).zip(blocks) {
            let count = scores.len() / width;
            for ((s, e), top) in scores.chunks_exact(width).zip(slopes.chunks_exact_mut(width)).zip(&mut tops) {
                *top = largest(s);
                e.iter_mut().zip(s).for_each(|(e, s)| *e = s - *top);
            }
            T::exp_each(slopes);
            slopes.chunks_exact(width).zip(&mut sums).for_each(|(e, sum)| *sum = sum_of(e, e, |e, _| e));
            logs[..count].copy_from_slice(&sums[..count]);
            T::ln_each(&mut logs[..count]);
            for (at, (s, e)) in scores.chunks_exact(width).zip(slopes.chunks_exact_mut(width)).enumerate() {
                let (row, weight) = (first + at, weights.of(first + at));
                // Subtracting the top score first keeps this exact however large the scores are.
                let surprise = |s: T| (tops[at] - s) + logs[at];
                // Probabilities this small would only breed subnormal gradients.
                let share = |e: T, factor: T| if e < 1e-20 { 0.0 } else { e * factor };
                let cost = if let Loss::CrossEntropy { smoothing } = loss {
                    if targets[row].is_nan() {
                        e.fill(0.0);
                        continue;
                    }
                    let (class, kept) = (targets[row] as usize, 1.0 - smoothing as T);
                    let (even, factor) = (smoothing as T / width as T, weight / sums[at]);
                    e.iter_mut().for_each(|e| *e = share(*e, factor) - weight * even);
                    e[class] -= weight * kept;
                    let others = if even > 0.0 { even * sum_of(s, s, |s, _| surprise(s)) } else { 0.0 };
                    kept * surprise(s[class]) + others
                } else {
                    let y = &targets[row * width..][..width];
                    let mass = sum_of(y, y, |y, _| y);
                    if mass.is_nan() {
                        e.fill(0.0);
                        continue;
                    }
                    let factor = weight * mass / sums[at];
                    e.iter_mut().zip(y).for_each(|(e, y)| *e = share(*e, factor) - weight * y);
                    sum_of(y, s, |y, s| if y > 0.0 { y * (y.ln() + surprise(s)) } else { 0.0 })
                };
                total += (weight * cost) as f64;
            }
        }
        total as T
    }
}

impl<T: Scalar> Operation<T> for Mean<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (loss, scores, targets) = (self.loss, pass.input(0), pass.input(1));
        loss.check()?;
        let (shape, classes) = (scores.shape(), matches!(loss, Loss::CrossEntropy { .. }));
        shape.require(shape.width() > 0, "at least one score in a row")?;
        let width = if loss.is_by_row() { shape.width() } else { 1 };
        let (terms, targets_each) = (scores.len() / width, if classes { 1 } else { width });
        // A last axis of 1 may be left out or added.
        let trimmed = |shape: Shape| {
            shape
                .removed(shape.len().wrapping_sub(1))
                .ok()
                .filter(|_| shape.width() == 1)
                .unwrap_or(shape)
        };
        let expected = if classes { shape.with_width(1) } else { shape };
        let fits = |found: Shape| {
            [found, trimmed(found)]
                .iter()
                .any(|found| [expected, trimmed(expected)].contains(found))
        };
        targets.shape().require(
            fits(targets.shape()),
            format_args!("targets of the shape {} for scores of {shape}", trimmed(expected)),
        )?;

        let weights = pass.optional(2);
        if let Some(weights) = weights {
            let fits = shape.starts_with(&weights.shape()) && weights.len() <= terms;
            weights.shape().require(fits, format_args!("weights for the first axes of {shape}"))?;
            if let Some(at) = weights.iter().position(|w| !(w.is_finite() && *w >= T::of(0.0))) {
                return Err(Error::value(
                    at,
                    "the batch's weights",
                    format_args!("{} is not a finite number of at least 0", weights[at]),
                ));
            }
        }
        let (unsound, present) = survey(loss, targets, shape.width());
        if let Some(at) = unsound {
            let allowed = match loss {
                Loss::CrossEntropy { .. } => format!("a class from 0 to {}", width - 1),
                Loss::BinaryCrossEntropy { .. } | Loss::KlDivergence => "a probability".into(),
                _ => "a finite number".into(),
            };
            let row = at / (targets.len() / targets.shape().first().unwrap_or(&1));
            return Err(Error::value(
                row,
                "the batch's targets",
                format_args!("{} is not {allowed}", targets[at]),
            ));
        }

        let terms_each = weights.map_or(1, |weights| terms / weights.len().max(1));
        self.slopes = pass.pool().tensor(shape);
        let mut total = Shards::new(terms, 16 * width).sum(
            pass.pool(),
            1,
            [&mut self.slopes],
            |run, [slopes], total| {
                let weights =
                    Weights { values: weights.map(|w| &w[..]), terms_each, first: run.start };
                let (scores, targets) =
                    (part(scores, &run, width), part(targets, &run, targets_each));
                total[0] = match loss.is_by_row() {
                    true => by_row(loss, width, scores, targets, weights, slopes),
                    false => by_value(loss, scores, targets, weights, slopes),
                };
            },
        );
        self.share = 1.0 / present.max(1) as f64;
        total[0] *= T::of(self.share);
        total.reshaped(Shape::SCALAR)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        kernels::scale(&mut self.slopes, gradient[0] * T::of(self.share));
        pass.give(0, std::mem::take(&mut self.slopes));
    }
}
