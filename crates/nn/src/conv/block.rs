//! Convolution, batch normalisation, ReLU and pooling as one operation.
//!
//! Apart, these layers spend more time moving images than computing. Here each block of images takes
//! all the steps that it can while it is in the cache. Normalisation keeps or reverses the order of
//! a channel's values, by the sign of its gain, so pooling can come before it, and need not wait for
//! the statistics.

use wellfit_core::Result;
use wellfit_core_linalg::parallel::blocks;

use super::integer::Filtering;
use super::operation::{propagate, within};
use super::plan::Plan;
use super::{Conv, Pooling2d};
use crate::layers::{Normalise, moments};
use crate::parallel::part;
use crate::{
    Activation, Backward, BatchNorm, Forward, Module, Operation, Parameters, Scalar, Shape, Tape,
    Tensor, Var, Window, kernel, parameters,
};

/// A convolution, batch normalisation with its ReLU, and perhaps 2×2 max pooling. It gives what
/// those layers give one after the other, in less time and memory.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvBlock<T: Scalar = f32> {
    /// The convolution.
    pub conv: Conv<T>,
    /// The normalisation.
    pub norm: BatchNorm<T>,
    /// Whether it ends by halving the height and width.
    pub pool: bool,
}

impl<T: Scalar> ConvBlock<T> {
    /// The convolution, then normalisation and ReLU.
    pub fn new(conv: Conv<T>) -> Self {
        Self { norm: BatchNorm::new(conv.geometry.outputs).relu(true), conv, pool: false }
    }

    wellfit_core::setters! { pool: bool }
}

impl<T: Scalar> Parameters<T> for ConvBlock<T> {
    parameters!(T: conv, norm);
}

impl<T: Scalar> Module<T> for ConvBlock<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        normalised(tape, x, &self.conv, &self.norm, self.pool)
    }

    fn kind(&self) -> String {
        let pool = if self.pool { ", Max pooling" } else { "" };
        format!("{}, {}{pool}", self.conv.kind(), self.norm.kind())
    }
}

pub(super) fn normalised<T: Scalar>(
    tape: &mut Tape<T>,
    x: Var,
    conv: &Conv<T>,
    norm: &BatchNorm<T>,
    pool: bool,
) -> Result<Var> {
    let (plan, shape) = conv.geometry.plan_for(tape.shape(x), conv.weight.shape())?;
    let halves = shape.len() == 4 && shape[1].min(shape[2]) >= 2;
    let apart = conv.bias.is_some() || conv.geometry.transposed.is_some() || (pool && !halves);
    if apart || tape.is_exporting() {
        let x = conv.forward(tape, x)?;
        let x = norm.forward(tape, x)?;
        return if pool { Pooling2d::max(2).forward(tape, x) } else { Ok(x) };
    }
    let (weight, (normalise, own)) = (conv.filters(tape, x), norm.begin(tape, shape.rows())?);
    let (sums, pooled) = Default::default();
    let operation = Fused { plan, shape, normalise, pool, sums, pooled };
    let inputs = [x, weight, own[0], own[1], own[2], own[3]];
    let (y, moments) =
        tape.apply_with(operation, &inputs, |done| std::mem::take(&mut done.normalise.moments))?;
    norm.end(tape, shape.rows(), moments);
    Ok(y)
}

const GAIN: usize = 2;

struct Fused<T> {
    plan: Plan,
    /// The shape of the convolution's output.
    shape: Shape,
    normalise: Normalise<T>,
    pool: bool,
    /// That output, and what pooling picks of it, if they are needed later.
    sums: Tensor<T>,
    pooled: Tensor<T>,
}

/// Calls `visit` with the first index of each of the `len` values' pooled pixels, and those of the
/// upper and the lower pair of pixels that it comes from.
#[inline(always)]
fn each_square(plan: &Plan, len: usize, mut visit: impl FnMut(usize, [usize; 2])) {
    let ([height, width], c) = (plan.output, plan.outputs);
    for row in 0..len / (width / 2 * c) {
        let top = (row / (height / 2) * height + row % (height / 2) * 2) * width;
        for col in 0..width / 2 {
            visit(
                (row * (width / 2) + col) * c,
                [top, top + width].map(|first| (first + 2 * col) * c),
            );
        }
    }
}

kernel! {
    /// Picks the value of each square that will be the largest once it is multiplied by its gain.
    #[allow(clippy::needless_range_loop)]
    fn halve<T>(plan: &Plan, gains: &[T], sums: &[T], pooled: &mut [T]) {
        let c = gains.len();
        each_square(plan, pooled.len(), #[inline(always)] |to, [upper, lower]| {
            let (to, square) = (&mut pooled[to..][..c], [upper, upper + c, lower, lower + c]);
            let [a, b, d, e] = [&sums[square[0]..][..c], &sums[square[1]..][..c], &sums[square[2]..][..c], &sums[square[3]..][..c]];
            for j in 0..c {
                let better = |old: T, new: T| if ((new - old) * gains[j] > 0.0) | new.is_nan() { new } else { old };
                to[j] = better(better(a[j], b[j]), better(d[j], e[j]));
            }
        });
    }

    /// Hands each pooled gradient to the first value of its square that equals the one picked.
    #[allow(clippy::needless_range_loop)]
    fn spread<T>(plan: &Plan, sums: &[T], pooled: &[T], gradient: &[T], out: &mut [T]) {
        let c = plan.outputs;
        if plan.output.iter().any(|side| side % 2 == 1) {
            out.fill(0.0);
        }
        each_square(plan, pooled.len(), #[inline(always)] |from, [upper, lower]| {
            let (picked, g) = (&pooled[from..][..c], &gradient[from..][..c]);
            let [a, b, d] = [&sums[upper..][..c], &sums[upper + c..][..c], &sums[lower..][..c]];
            let (above, below) = out.split_at_mut(lower);
            let ((to_a, to_b), (to_d, to_e)) = (above[upper..].split_at_mut(c), below.split_at_mut(c));
            let (to_b, to_e) = (&mut to_b[..c], &mut to_e[..c]);
            for j in 0..c {
                let (mut left, picked) = (g[j], picked[j]);
                let mut share = |value: T| {
                    let won = if value == picked { left } else { 0.0 };
                    left -= won;
                    won
                };
                (to_a[j], to_b[j], to_d[j]) = (share(a[j]), share(b[j]), share(d[j]));
                to_e[j] = left;
            }
        });
    }
}

impl<T: Scalar> Fused<T> {
    fn output_shape(&self) -> Shape {
        let mut shape = self.shape;
        if self.pool {
            (shape[1], shape[2]) = (shape[1] / 2, shape[2] / 2);
        }
        shape
    }

    /// The values of one image before pooling, and after.
    fn lens(&self) -> [usize; 2] {
        [self.plan.output_len(), self.output_shape()[1..].iter().product()]
    }
}

impl<T: Scalar> Operation<T> for Fused<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (plan, pool, x, gains) = (&self.plan, pass.pool(), pass.input(0), pass.input(GAIN));
        self.normalise.prepare(pass, self.shape)?;
        let (batch, shape, [full, small]) = (self.shape[0], self.output_shape(), self.lens());
        // With statistics known in advance and no backward pass, only the output leaves the cache.
        let (of_batch, at_once) =
            (self.normalise.of_batch, !self.normalise.of_batch && !pass.is_recorded());
        let room = |needed: bool, shape: Shape| {
            if needed { pool.tensor(shape) } else { Tensor::default() }
        };
        let (mut sums, mut pooled) =
            (room(!at_once, self.shape), room(!at_once && self.pool, shape));
        let (mut y, mut parts) =
            (room(at_once, shape), room(of_batch, [batch, self.normalise.part_len()].into()));
        if at_once {
            self.normalise.tabulate(pass);
        }
        let (filters, shards) = (Filtering::new(plan, pass), plan.shards(batch));
        let (normalise, halves) = (&self.normalise, self.pool);
        shards.fill([&mut sums, &mut pooled, &mut y, &mut parts], |images, mut outputs| {
            let scratch = &mut plan.scratch(pool);
            let mut own =
                [full, small].map(|len| room(at_once, [plan.block().min(batch), len].into()));
            for block in blocks(images.clone(), plan.block()) {
                let [mut sums, mut pooled, y, parts] =
                    outputs.each_mut().map(|all| within(all, &images, &block));
                if at_once {
                    let [one, other] = &mut own;
                    (sums, pooled) =
                        (&mut one[..block.len() * full], &mut other[..block.len() * small]);
                }
                filters.forward(plan, part(x, &block, plan.input_len()), sums, scratch);
                if of_batch {
                    moments(sums, plan.outputs, &mut parts[..normalise.part_len()]);
                }
                if halves {
                    halve(plan, gains, sums, pooled);
                }
                if at_once {
                    normalise.apply(if halves { pooled } else { sums }, y);
                }
            }
        });
        if at_once {
            return Ok(y);
        }
        if of_batch {
            let (pixels, len) = (full / plan.outputs, self.normalise.part_len());
            let firsts = (0..shards.count()).flat_map(|at| {
                shards.range(at).step_by(plan.block()).map(move |first| (at, first))
            });
            self.normalise.merge(firsts.map(|(at, first)| {
                (
                    pixels * plan.block().min(shards.range(at).end - first),
                    &parts[first * len..][..len],
                )
            }));
        }
        self.normalise.tabulate(pass);
        (self.sums, self.pooled) = (sums, pooled);
        Ok(self.normalise.apply_all(pass, if self.pool { &self.pooled } else { &self.sums }))
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let picked = if self.pool { &self.pooled } else { &self.sums };
        self.normalise.reduce(pass, picked, &gradient, self.shape.rows());
        if !(pass.wants(0) || pass.wants(1)) {
            return;
        }
        let (plan, [full, small]) = (&self.plan, self.lens());
        propagate(
            pass,
            plan,
            false,
            plan.block().min(self.shape[0]) * full,
            |block, room, visit| {
                let (sums, room) =
                    (part(&self.sums, &block, full), &mut room[..block.len() * full]);
                if self.pool {
                    spread(
                        plan,
                        sums,
                        part(picked, &block, small),
                        part(&gradient, &block, small),
                        room,
                    );
                } else {
                    room.copy_from_slice(part(&gradient, &block, full));
                }
                self.normalise.chain(sums, room);
                visit(room);
            },
        );
    }

    fn multiply_adds(&self, _: &Forward<'_, T>) -> usize {
        self.shape[0] * self.plan.multiply_adds()
    }

    fn window(&self) -> Option<Window> {
        let own @ Window { size, stride } = self.plan.slide.field();
        Some(if self.pool { Window { size: size + stride, stride: 2.0 * stride } } else { own })
    }

    fn ends_with(&self) -> Activation {
        self.normalise.ends_with()
    }
}
