//! A rule with its rate, schedule, penalty and clipping, and the state that it keeps.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, Saved, check};
use wellfit_core_linalg::parallel::sum_by;

use crate::rule::{Run, Step};
use crate::schedule::Watch;
use crate::{Parameter, Rule, Schedule};

/// `l1 · ‖x‖₁ + l2 · ‖x‖² / 2`, added to the objective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Penalty {
    /// At least 0. A parameter that would change its sign stops at 0, and stays there while its
    /// gradient is within `±l1`.
    pub l1: f64,
    /// At least 0. It is what PyTorch calls `weight_decay`, except in AdamW.
    pub l2: f64,
}

impl Penalty {
    /// Its value at `x`.
    pub fn value(&self, x: &[f64]) -> f64 {
        x.iter().map(|x| x.abs() * (self.l1 + 0.5 * self.l2 * x.abs())).sum()
    }
}

/// A limit on the gradient, applied before the penalty is added.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Clip {
    /// Keeps each entry within this distance of 0.
    Value(f64),
    /// Shortens the whole gradient to this length, if it is longer.
    Norm(f64),
}

/// The settings of first-order optimization. [`start`](Self::start) makes a [`Stepper`] for a
/// loop of your own; [`GradientDescent`](crate::GradientDescent) runs the loop for you.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `rule`, `rate` | Given | See [`Rule`]; the rate is above 0 |
/// | `schedule` | Constant | See [`Schedule`] |
/// | `warm_up` | 0 | The first steps, over which the rate rises evenly; the schedule follows them |
/// | `l1`, `l2` | 0 | See [`Penalty`] |
/// | `clip` | None | Above 0; see [`Clip`] |
///
/// A step is one pass in place, and one more to clip by norm.
///
/// ```
/// use wellfit_optim::{Optimizer, Rule};
///
/// let mut x = [0.0_f32];
/// let mut adam = Optimizer::new(Rule::ADAM, 0.1).start(x.len())?;
/// for _ in 0..300 {
///     let gradient = [2.0 * (x[0] - 3.0)];
///     adam.step(&mut x, &gradient)?;
/// }
/// assert!((x[0] - 3.0).abs() < 1e-3);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimizer {
    /// The update rule.
    pub rule: Rule,
    /// The learning rate, before the schedule.
    pub rate: f64,
    /// How the rate changes.
    pub schedule: Schedule,
    /// The steps over which the rate rises to its full value.
    pub warm_up: usize,
    /// What is added to the objective.
    pub penalty: Penalty,
    /// The limit on the gradient.
    pub clip: Option<Clip>,
}

impl Optimizer {
    /// A rule at a constant rate.
    pub fn new(rule: Rule, rate: f64) -> Self {
        let (schedule, penalty) = Default::default();
        Self { rule, rate, schedule, warm_up: 0, penalty, clip: None }
    }

    wellfit_core::setters! { rule: Rule, rate: f64, schedule: Schedule, warm_up: usize }

    /// Sets the L1 penalty.
    #[must_use]
    pub fn l1(self, l1: f64) -> Self {
        Self { penalty: Penalty { l1, ..self.penalty }, ..self }
    }

    /// Sets the L2 penalty.
    #[must_use]
    pub fn l2(self, l2: f64) -> Self {
        Self { penalty: Penalty { l2, ..self.penalty }, ..self }
    }

    /// Sets the limit on the gradient.
    #[must_use]
    pub fn clip(self, clip: Clip) -> Self {
        Self { clip: Some(clip), ..self }
    }

    fn check(&self) -> Result<()> {
        check::positive("rate", self.rate)?;
        check::non_negative("l1", self.penalty.l1)?;
        check::non_negative("l2", self.penalty.l2)?;
        if let Some(Clip::Value(limit) | Clip::Norm(limit)) = self.clip {
            check::positive("clip", limit)?;
        }
        self.rule.check().and(self.schedule.check())
    }

    /// The state before the first step, for `len` parameters.
    pub fn start<T: Parameter>(&self, len: usize) -> Result<Stepper<T>> {
        self.check()?;
        let moment = |k| vec![T::of(0.0); if k < self.rule.moments() { len } else { 0 }];
        Ok(Stepper {
            settings: *self,
            len,
            steps: 0,
            watch: Watch::default(),
            moments: [0, 1].map(moment),
            visited: Vec::new(),
        })
    }
}

/// An [`Optimizer`] under way. Saved and loaded, it goes on with the same bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stepper<T> {
    settings: Optimizer,
    len: usize,
    steps: u64,
    watch: Watch,
    moments: [Vec<T>; 2],
    /// The last sparse step of each parameter, once there has been one.
    visited: Vec<u64>,
}

impl<T: Parameter> Stepper<T> {
    /// Its settings.
    pub fn settings(&self) -> &Optimizer {
        &self.settings
    }

    /// The number of parameters.
    pub fn n_parameters(&self) -> usize {
        self.len
    }

    /// The steps taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The learning rate of the next step.
    pub fn rate(&self) -> f64 {
        let Optimizer { rate, schedule, warm_up, .. } = self.settings;
        rate * match self.steps.checked_sub(warm_up as u64) {
            Some(t) => schedule.factor(t, self.watch),
            None => (self.steps + 1) as f64 / warm_up as f64,
        }
    }

    /// Tells [`Schedule::Plateau`] of a loss, usually once an epoch.
    pub fn observe(&mut self, loss: f64) {
        self.settings.schedule.observe(loss, &mut self.watch);
    }

    fn begin(&mut self, gradient_norm: impl FnOnce() -> f64) -> Step {
        let (Optimizer { rule, penalty, clip, .. }, rate) = (self.settings, self.rate());
        let (gain, bound) = match clip {
            None => (1.0, f64::INFINITY),
            Some(Clip::Value(limit)) => (1.0, limit),
            // The 1e-6 is PyTorch's.
            Some(Clip::Norm(limit)) => ((limit / (gradient_norm() + 1e-6)).min(1.0), f64::INFINITY),
        };
        self.steps = self.steps.saturating_add(1);
        Step { rule, rate, count: self.steps, gain, bound, penalty }
    }

    /// Moves the parameters `x` one step against `gradient`.
    pub fn step(&mut self, x: &mut [T], gradient: &[T]) -> Result<()> {
        self.step_all(&mut [(x, gradient)])
    }

    /// One step of parameters that lie in several slices, each with its gradient. Give the same
    /// slices in the same order each time. Clipping by norm takes them all together.
    pub fn step_all(&mut self, parts: &mut [(&mut [T], &[T])]) -> Result<()> {
        check::same_len("parameters", self.len, parts.iter().map(|part| part.0.len()).sum())?;
        parts
            .iter()
            .try_for_each(|(x, g)| check::same_len("gradient entries", x.len(), g.len()))?;
        let mut pass = self.pass(|| norm(parts.iter().map(|part| part.1)));
        parts.iter_mut().try_for_each(|(x, gradient)| pass.update(x, gradient, true))
    }

    /// Begins a step whose parameters are handed over one slice at a time, in the same order at
    /// every step. `gradient_norm` is called only to clip by norm.
    pub fn pass(&mut self, gradient_norm: impl FnOnce() -> f64) -> Pass<'_, T> {
        let step = self.begin(gradient_norm);
        self.visited.clear();
        Pass { step, left: self.len, moments: self.moments.each_mut().map(Vec::as_mut_slice) }
    }

    /// A step of only the parameters at the distinct `positions`, in time that does not depend on
    /// the others. `gradient` has an entry for each position.
    ///
    /// The moments and weight decay of the others wait. Their penalty is made up for at their
    /// next step.
    pub fn step_sparse(&mut self, x: &mut [T], positions: &[usize], gradient: &[T]) -> Result<()> {
        check::same_len("parameters", self.len, x.len())?;
        check::same_len("gradient entries", positions.len(), gradient.len())?;
        if let Some(at) = positions.iter().find(|&&at| at >= x.len()) {
            return Err(Error::Data(format!("position {at} is not among {} parameters", x.len())));
        }
        self.visited.resize(self.len, self.steps);
        let step = self.begin(|| norm([gradient].into_iter()));
        // Making up for more steps than this would overshoot 0.
        let most = (step.rate * step.penalty.l2).recip().max(1.0);
        const PART: usize = 128;
        for (positions, gradient) in positions.chunks(PART).zip(gradient.chunks(PART)) {
            let ([mut own, mut first, mut second, mut owed], len) =
                ([[T::of(0.0); PART]; 4], positions.len());
            for (owed, &at) in owed.iter_mut().zip(positions) {
                let last = std::mem::replace(&mut self.visited[at], step.count);
                *owed = T::of((step.count.saturating_sub(last) as f64).min(most));
            }
            let [m, v] = self.moments.each_mut().map(Vec::as_mut_slice);
            let mut pairs = [(&mut *x, &mut own), (m, &mut first), (v, &mut second)];
            let pairs = &mut pairs[..=step.rule.moments()];
            for (all, part) in &mut *pairs {
                part.iter_mut().zip(positions).for_each(|(value, &at)| *value = all[at]);
            }
            let mut parts = pairs.iter_mut().map(|(_, part)| &mut part[..len]);
            let [x, m, v] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            T::update(&step, Run { x, gradient, moments: [m, v], owed: &owed[..len] });
            for (all, part) in pairs {
                part.iter().zip(positions).for_each(|(&value, &at)| all[at] = value);
            }
        }
        Ok(())
    }
}

fn norm<'a, T: Parameter>(parts: impl Iterator<Item = &'a [T]>) -> f64 {
    parts.map(|g| sum_by(g.len(), |at| g[at].as_f64().powi(2))).sum::<f64>().sqrt()
}

/// One step of a [`Stepper`], under way.
#[derive(Debug)]
pub struct Pass<'a, T> {
    step: Step,
    left: usize,
    moments: [&'a mut [T]; 2],
}

impl<'a, T: Parameter> Pass<'a, T> {
    fn take(&mut self, len: usize) -> Result<[&'a mut [T]; 2]> {
        check::same_len("further parameters", self.left.min(len), len)?;
        self.left -= len;
        Ok(self.moments.each_mut().map(|m| m.split_off_mut(..len).unwrap_or_default()))
    }

    /// Moves the next parameters. Unless they are `penalised`, neither the penalty nor weight
    /// decay applies to them.
    pub fn update(&mut self, x: &mut [T], gradient: &[T], penalised: bool) -> Result<()> {
        check::same_len("gradient entries", x.len(), gradient.len())?;
        let (moments, mut step) = (self.take(x.len())?, self.step);
        if !penalised {
            step.penalty = Penalty::default();
            if let Rule::Adam { weight_decay, .. } = &mut step.rule {
                *weight_decay = 0.0;
            }
        }
        T::update(&step, Run { x, gradient, moments, owed: &[] });
        Ok(())
    }

    /// Leaves the next `len` parameters and their moments as they are.
    pub fn skip(&mut self, len: usize) -> Result<()> {
        self.take(len).map(drop)
    }
}

impl<T: Parameter> Saved for Stepper<T> {
    fn tag() -> String {
        format!("stepper-f{}", 8 * size_of::<T>())
    }

    fn validate(&self) -> Result<()> {
        self.settings.check()?;
        check::counters(&[self.steps])?;
        let needed = [0, 1].map(|k| if k < self.settings.rule.moments() { self.len } else { 0 });
        let sound = self.moments.each_ref().map(Vec::len) == needed
            && [0, self.len].contains(&self.visited.len())
            && self.visited.iter().all(|&step| step <= self.steps);
        check::invariant(sound, "its state does not match its parameters")
    }
}
