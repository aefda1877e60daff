//! Solving one working set, two coefficients at a time, with second-order choice of the pair.

use fearless_simd::prelude::*;
use fearless_simd::{Level, SimdFloatElement, dispatch};
use wellfit_core::Result;
use wellfit_core_linalg::tiles::PANEL;

use super::{Gram, Problem, State, overflow};
use crate::kernel::Number;

type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The most steps of one round, for each of its variables.
const STEPS: usize = 20;

/// The buffers of a round.
#[derive(Default)]
pub(super) struct Pairs<T> {
    storage: Vec<T>,
}

/// One working set. Residuals count from their midpoint, in units of the gap, so that `f32` loses
/// nothing as the gap closes. Padding can neither rise nor fall.
struct Round<'a, T> {
    problem: &'a Problem,
    vars: &'a [u32],
    beta: Vec<f64>,
    unit: f64,
    /// The least curvature, which stands in for one that is 0 or negative.
    floor: f64,
    block: &'a [T],
    diagonal: &'a mut [T],
    residual: &'a mut [T],
    up: &'a mut [T],
    down: &'a mut [T],
}

impl<T: Number> Pairs<T> {
    /// Closes the `gap` among `vars` to `enough`. Returns how far each moved, and the steps taken.
    #[expect(clippy::too_many_arguments)]
    pub(super) fn solve(
        &mut self,
        gram: &mut Gram<'_, T>,
        problem: &Problem,
        state: &mut State,
        vars: &[u32],
        gap: f64,
        enough: f64,
        most: usize,
    ) -> Result<(Vec<(u32, f64)>, usize)> {
        let (len, stride) = (vars.len(), vars.len().next_multiple_of(PANEL));
        self.storage.resize(self.storage.len().max((len + 4) * stride + 16), T::of(0.0));
        let start = self.storage.as_ptr().align_offset(64).min(16);
        let (block, rest) = self.storage[start..].split_at_mut(len * stride);
        gram.block(vars, block);
        let mut lines = rest.chunks_exact_mut(stride);
        let [diagonal, residual, up, down] =
            [0.0, 0.0, f64::NEG_INFINITY, f64::INFINITY].map(|value| {
                let line = lines.next().expect("there are four lines");
                line.fill(T::of(value));
                line
            });
        let beta: Vec<f64> = vars.iter().map(|&var| state.beta[var as usize]).collect();
        let gain = |(&var, &beta): (&u32, &f64)| {
            state.residual[var as usize] + problem.offsets(var as usize, beta).0
        };
        let middle = vars.iter().zip(&beta).map(gain).fold(f64::NEG_INFINITY, f64::max) - gap / 2.0;
        let mut largest = 1e-100_f64;
        for (at, &var) in vars.iter().enumerate() {
            block[at * stride..][len..stride].fill(T::of(0.0));
            diagonal[at] = block[at * stride + at];
            residual[at] =
                T::of(((state.residual[var as usize] - middle) / gap).clamp(-1e30, 1e30));
            largest = largest.max(diagonal[at].as_f64().abs());
        }
        if !diagonal.iter().all(|value| (4.0 * value.as_f64()).is_finite()) {
            return Err(overflow());
        }
        let floor = T::PRECISION * largest;
        let mut round =
            Round { problem, vars, beta, unit: gap, floor, block, diagonal, residual, up, down };
        (0..len).for_each(|at| round.set(at, round.beta[at]));
        let steps =
            dispatch!(Level::new(), simd => round.run(simd, enough / gap, most.min(STEPS * len)));
        let moves = vars.iter().zip(round.beta).map(|(&var, beta)| {
            (var, beta - std::mem::replace(&mut state.beta[var as usize], beta))
        });
        Ok((moves.filter(|step| step.1 != 0.0).collect(), steps))
    }
}

/// The largest value in each lane so far, and where it was.
struct Leader<T: Number, S: Simd> {
    value: Vector<T, S>,
    place: Vector<T, S>,
    next: Vector<T, S>,
}

impl<T: Number, S: Simd> Leader<T, S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let next = Vector::<T, S>::from_fn(simd, |lane| T::of(lane as f64));
        Self { value: Vector::<T, S>::splat(simd, T::of(f64::NEG_INFINITY)), place: next, next }
    }

    #[inline(always)]
    fn challenge(&mut self, value: Vector<T, S>) {
        self.place = value.simd_gt(self.value).select(self.next, self.place);
        self.value = SimdBase::max(value, self.value);
        self.next += T::of(Vector::<T, S>::LEN as f64);
    }

    #[inline(always)]
    fn winner(&self) -> (f64, usize) {
        let best = self.value.reduce_max();
        let place = self.value.simd_eq(best).select(self.place, self.next).reduce_min();
        (best.as_f64(), place.as_f64() as u32 as usize)
    }
}

impl<T: Number> Round<'_, T> {
    #[inline(always)]
    fn set(&mut self, at: usize, beta: f64) {
        let (up, down) = self.problem.offsets(self.vars[at] as usize, beta);
        (self.beta[at], self.up[at], self.down[at]) =
            (beta, T::of(up / self.unit), T::of(down / self.unit));
    }

    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S, enough: f64, most: usize) -> usize {
        let (lanes, stride, len) = (Vector::<T, S>::LEN, self.residual.len(), self.vars.len());
        let (load, splat) = (Vector::<T, S>::from_slice, Vector::<T, S>::splat);
        let (zero, floor) = (splat(simd, T::of(0.0)), splat(simd, T::of(self.floor)));
        let (mut i, mut j, mut pull) = (0, 0, zero);
        for steps in 0..most {
            // Apply the last step, and find the best coefficient to raise.
            let mut gains = Leader::<T, S>::new(simd);
            let (first, second) =
                (&self.block[i * stride..][..stride], &self.block[j * stride..][..stride]);
            let rows = first.chunks_exact(lanes).zip(second.chunks_exact(lanes));
            for ((residual, up), (first, second)) in
                self.residual.chunks_exact_mut(lanes).zip(self.up.chunks_exact(lanes)).zip(rows)
            {
                let updated =
                    (load(simd, second) - load(simd, first)).mul_add(pull, load(simd, residual));
                updated.store_slice(residual);
                gains.challenge(updated + load(simd, up));
            }
            let gain;
            (gain, i) = gains.winner();
            if i >= len || !gain.is_finite() {
                return steps;
            }
            // Its partner is the one whose own step would lower the objective most.
            let (mut partners, mut widest) = (Leader::<T, S>::new(simd), zero);
            let (top, own) = (splat(simd, T::of(gain)), splat(simd, self.diagonal[i]));
            let row = &self.block[i * stride..][..stride];
            let curves = row.chunks_exact(lanes).zip(self.diagonal.chunks_exact(lanes));
            for ((residual, down), (shared, theirs)) in
                self.residual.chunks_exact(lanes).zip(self.down.chunks_exact(lanes)).zip(curves)
            {
                let gap = SimdBase::max(top - (load(simd, residual) + load(simd, down)), zero);
                let curvature = load(simd, shared).mul_add(T::of(-2.0), own + load(simd, theirs));
                widest = SimdBase::max(widest, gap);
                partners.challenge(gap * gap / SimdBase::max(curvature, floor));
            }
            j = partners.winner().1;
            if widest.reduce_max().as_f64() < enough || j >= len {
                return steps;
            }
            let gap = (T::of(gain) - (self.residual[j] + self.down[j])).as_f64() * self.unit;
            let curvature =
                self.diagonal[i].as_f64() + self.diagonal[j].as_f64() - 2.0 * row[j].as_f64();
            if gap <= 0.0 {
                return steps;
            }
            // The penalty has a kink at 0, where a step must stop.
            let (rising, falling, kinked) =
                (self.beta[i], self.beta[j], self.problem.epsilon > 0.0);
            let high = if kinked && rising < 0.0 {
                0.0
            } else {
                self.problem.bounds[self.vars[i] as usize].1
            };
            let low = if kinked && falling > 0.0 {
                0.0
            } else {
                self.problem.bounds[self.vars[j] as usize].0
            };
            let step = (gap / curvature.max(self.floor)).min(high - rising).min(falling - low);
            self.set(i, if step >= high - rising { high } else { rising + step });
            self.set(j, if step >= falling - low { low } else { falling - step });
            pull = splat(simd, T::of(step / self.unit));
        }
        most
    }
}
