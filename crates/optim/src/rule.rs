//! The update rules, each as one pass over parameters, gradient and state.

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};
use wellfit_core_linalg::{Real, vectorized};

use crate::Penalty;

/// How a gradient `g` moves a parameter `x` at the rate `r`. The equations are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// `x −= r·g`.
    Sgd,
    /// `m = momentum·m + g`, then `x −= r·m`.
    Momentum {
        /// From 0 to below 1.
        momentum: f64,
    },
    /// `m = momentum·m + g`, then `x −= r·(g + momentum·m)`.
    Nesterov {
        /// From 0 to below 1.
        momentum: f64,
    },
    /// `v += g²`, then `x −= r·g / (√v + eps)`.
    Adagrad {
        /// At least `1e-30`.
        eps: f64,
    },
    /// `v = decay·v + (1 − decay)·g²`, then `x −= r·g / (√v + eps)`.
    RmsProp {
        /// From 0 to below 1.
        decay: f64,
        /// At least `1e-30`.
        eps: f64,
    },
    /// With `m` and `v` the bias-corrected moving means of `g` and `g²`:
    /// `x −= r·(weight_decay·x + m / (√v + eps))`. A weight decay makes it AdamW.
    Adam {
        /// The memory of `m` and of `v`, each from 0 to below 1.
        betas: (f64, f64),
        /// At least `1e-30`.
        eps: f64,
        /// At least 0. Unlike an L2 penalty, it bypasses the moving means.
        weight_decay: f64,
    },
}

impl Rule {
    /// Adagrad with `eps` of `1e-10`.
    pub const ADAGRAD: Self = Self::Adagrad { eps: 1e-10 };
    /// RMSprop with `decay` of 0.99 and `eps` of `1e-8`.
    pub const RMSPROP: Self = Self::RmsProp { decay: 0.99, eps: 1e-8 };
    /// Adam with `betas` of 0.9 and 0.999, and `eps` of `1e-8`.
    pub const ADAM: Self = Self::adamw(0.0);

    /// [`ADAM`](Self::ADAM) with decoupled weight decay (Loshchilov and Hutter, 2019).
    pub const fn adamw(weight_decay: f64) -> Self {
        Self::Adam { betas: (0.9, 0.999), eps: 1e-8, weight_decay }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let memory = |name, value: f64| {
            check::setting((0.0..1.0).contains(&value), name, value, "from 0 to below 1")
        };
        let floor = |eps: f64| {
            check::setting(eps >= 1e-30 && eps.is_finite(), "eps", eps, "finite and at least 1e-30")
        };
        match *self {
            Self::Sgd => Ok(()),
            Self::Momentum { momentum } | Self::Nesterov { momentum } => {
                memory("momentum", momentum)
            }
            Self::Adagrad { eps } => floor(eps),
            Self::RmsProp { decay, eps } => memory("decay", decay).and(floor(eps)),
            Self::Adam { betas, eps, weight_decay } => (memory("betas", betas.0))
                .and(memory("betas", betas.1))
                .and(floor(eps))
                .and(check::non_negative("weight_decay", weight_decay)),
        }
    }

    /// The numbers that it remembers for each parameter.
    pub(crate) fn moments(&self) -> usize {
        match self {
            Self::Sgd => 0,
            Self::Adam { .. } => 2,
            _ => 1,
        }
    }
}

/// Everything about one step that is the same for all parameters.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub(crate) rule: Rule,
    pub(crate) rate: f64,
    /// The step's number, from 1.
    pub(crate) count: u64,
    /// The gradient is multiplied by `gain`, and then kept within `±bound`.
    pub(crate) gain: f64,
    pub(crate) bound: f64,
    pub(crate) penalty: Penalty,
}

/// Some parameters, with their gradient and their moments. Unused moments are empty.
#[derive(Debug)]
pub struct Run<'a, T> {
    pub(crate) x: &'a mut [T],
    pub(crate) gradient: &'a [T],
    pub(crate) moments: [&'a mut [T]; 2],
    /// How many steps of the penalty each parameter is owed; empty for one each.
    pub(crate) owed: &'a [T],
}

impl<T> Run<'_, T> {
    fn halves(mut self) -> (Self, Self) {
        let half = (self.x.len() / 2).next_multiple_of(16);
        let left = Self {
            x: self.x.split_off_mut(..half).unwrap_or_default(),
            gradient: self.gradient.split_off(..half).unwrap_or_default(),
            moments: self.moments.each_mut().map(|m| m.split_off_mut(..half).unwrap_or_default()),
            owed: self.owed.split_off(..half).unwrap_or_default(),
        };
        (left, self)
    }
}

/// `f32` or `f64`, with the update rules compiled for it.
pub trait Parameter: Real {
    #[doc(hidden)]
    fn update(step: &Step, run: Run<'_, Self>);
}

impl Parameter for f32 {
    fn update(step: &Step, run: Run<'_, Self>) {
        share_out(step, run);
    }
}

impl Parameter for f64 {
    fn update(step: &Step, run: Run<'_, Self>) {
        share_out(step, run);
    }
}

fn share_out<T: Real>(step: &Step, run: Run<'_, T>) {
    if run.x.len() < 1 << 15 {
        return apply(step, run);
    }
    let (left, right) = run.halves();
    rayon::join(|| share_out(step, left), || share_out(step, right));
}

fn apply<T: Real>(step: &Step, run: Run<'_, T>) {
    let (rate, zero) = (T::of(step.rate), T::of(0.0));
    // A moment left to decay would turn subnormal, and slow every later step down.
    let tiny = T::of(if size_of::<T>() == 4 { 1e-35 } else { 1e-300 });
    let flush = move |moment: T| if moment.abs() < tiny { zero } else { moment };
    match step.rule {
        Rule::Sgd => sweep::<T, 0>(step, run, move |x, g, _| x - rate * g),
        Rule::Momentum { momentum } | Rule::Nesterov { momentum } => {
            let ahead = matches!(step.rule, Rule::Nesterov { .. });
            let [fresh, kept] = if ahead { [1.0, momentum] } else { [0.0, 1.0] }.map(T::of);
            let momentum = T::of(momentum);
            sweep::<T, 1>(step, run, move |x, g, [m]| {
                *m = flush(momentum * *m + g);
                x - rate * (fresh * g + kept * *m)
            });
        }
        Rule::Adagrad { eps } | Rule::RmsProp { eps, .. } => {
            let [kept, fresh, eps] = match step.rule {
                Rule::RmsProp { decay, .. } => [decay, 1.0 - decay, eps].map(T::of),
                _ => [1.0, 1.0, eps].map(T::of),
            };
            sweep::<T, 1>(step, run, move |x, g, [v]| {
                *v = flush(kept * *v + fresh * g * g);
                x - rate * g / (v.sqrt() + eps)
            });
        }
        Rule::Adam { betas: (a, b), eps, weight_decay } => {
            let unbiased = |beta: f64| 1.0 - beta.powf(step.count as f64);
            let [length, widen] = [step.rate / unbiased(a), unbiased(b).sqrt().recip()].map(T::of);
            let [kept, eps] = [1.0 - step.rate * weight_decay, eps].map(T::of);
            let [a, fresh_a, b, fresh_b] = [a, 1.0 - a, b, 1.0 - b].map(T::of);
            sweep::<T, 2>(step, run, move |x, g, [m, v]| {
                *m = flush(a * *m + fresh_a * g);
                *v = flush(b * *v + fresh_b * g * g);
                kept * x - length * *m / (v.sqrt() * widen + eps)
            });
        }
    }
}

/// Clips each gradient, adds the penalty, and moves the parameter to `rule(x, g, moments)`.
#[inline(always)]
fn sweep<T: Real, const N: usize>(
    step: &Step,
    Run { x, gradient, moments, owed }: Run<'_, T>,
    rule: impl Fn(T, T, &mut [T; N]) -> T + Copy,
) {
    let [gain, bound, l1, l2, zero] =
        [step.gain, step.bound, step.penalty.l1, step.penalty.l2, 0.0].map(T::of);
    let clipped = move |g: T| clamp(g * gain, bound);
    let [first, second] = moments;
    vectorized(
        #[inline(always)]
        move || {
            if l1 == zero && owed.is_empty() {
                let smooth = move |_, x, g, moments: &mut _| rule(x, clipped(g) + l2 * x, moments);
                return each::<T, N>(x, gradient, first, second, smooth);
            }
            each::<T, N>(x, gradient, first, second, move |at, x, g, moments| {
                let times = owed.get(at).copied().unwrap_or(T::of(1.0));
                let moved = rule(x, with_l1(x, clipped(g) + times * l2 * x, times * l1), moments);
                // Stopping at the kink is what leaves parameters at exactly 0.
                if l1 > zero && moved * x < zero { zero } else { moved }
            });
        },
    );
}

#[inline(always)]
fn each<T: Real, const N: usize>(
    x: &mut [T],
    gradient: &[T],
    first: &mut [T],
    second: &mut [T],
    update: impl Fn(usize, T, T, &mut [T; N]) -> T,
) {
    let len = x.len();
    let gradient = &gradient[..len];
    let first = &mut first[..if N > 0 { len } else { 0 }];
    let second = &mut second[..if N > 1 { len } else { 0 }];
    for at in 0..len {
        let mut moments = std::array::from_fn(|k| if k == 0 { first[at] } else { second[at] });
        x[at] = update(at, x[at], gradient[at], &mut moments);
        for (k, moment) in moments.into_iter().enumerate() {
            *(if k == 0 { &mut first[at] } else { &mut second[at] }) = moment;
        }
    }
}

/// Keeps `value` within `±bound`. NaN stays NaN, so that a driver can see it.
#[inline(always)]
fn clamp<T: Real>(value: T, bound: T) -> T {
    let value = if value > bound { bound } else { value };
    if value < -bound { -bound } else { value }
}

/// The smallest subgradient of a function with slope `g` plus `l1·|x|`.
#[inline(always)]
pub(crate) fn with_l1<T: Real>(x: T, g: T, l1: T) -> T {
    g + if x == T::of(0.0) { -clamp(g, l1) } else { l1.copysign(x) }
}
