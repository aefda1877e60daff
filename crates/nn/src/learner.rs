//! One step of training.

use wellfit_core::random::derive_seed;
use wellfit_core::{Collective, Error, Result, check};
use wellfit_optim::{Optimizer, Stepper};

use crate::{Mode, Param, Parameters, Path, Role, Scalar, Tape, Var};

/// What one step found, before it moved the parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepReport {
    /// The loss, without penalties.
    pub loss: f64,
    /// The length of the gradient, before clipping.
    pub gradient_norm: f64,
}

/// An optimizer and a tape, for a training loop of your own. Run the loop
/// [`in_pool`](crate::parallel::in_pool).
#[derive(Debug)]
pub struct Learner<T: Scalar = f32> {
    pub(crate) stepper: Stepper<T>,
    pub(crate) tape: Tape<T>,
    seed: u64,
}

impl<T: Scalar> Learner<T> {
    /// Prepares to train `model`.
    pub fn new(optimizer: Optimizer, model: &(impl Parameters<T> + ?Sized)) -> Result<Self> {
        Ok(Self {
            stepper: optimizer.start(model.n_parameters())?,
            tape: Tape::new(Mode::Training),
            seed: 0,
        })
    }

    /// Sets the seed of dropout and noise.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The optimizer's state: its rate, its count of steps, and its watch for plateaus.
    pub fn stepper(&mut self) -> &mut Stepper<T> {
        &mut self.stepper
    }

    /// The last step's tape, with its values and gradients.
    pub fn tape(&self) -> &Tape<T> {
        &self.tape
    }

    /// Runs `loss`, and moves the model one step down its gradient.
    ///
    /// A loss or gradient that is not finite is [`Error::NotConverged`]. After any error the model
    /// is as it was.
    pub fn step<M: Parameters<T> + ?Sized>(
        &mut self,
        model: &mut M,
        loss: impl FnOnce(&M, &mut Tape<T>) -> Result<Var>,
    ) -> Result<StepReport> {
        let report = self.evaluate(model, loss)?;
        let Self { stepper, tape, .. } = self;
        check_finite(report, stepper)?;
        tape.finish(model);
        descend(stepper, model, report, |param| {
            tape.gradient_of(param).map(|gradient| &gradient[..])
        })
    }

    /// Runs `loss`, and finds its gradient.
    fn evaluate<M: Parameters<T> + ?Sized>(
        &mut self,
        model: &M,
        loss: impl FnOnce(&M, &mut Tape<T>) -> Result<Var>,
    ) -> Result<StepReport> {
        let Self { stepper, tape, seed } = self;
        check::same_len("parameters", stepper.n_parameters(), model.n_parameters())?;
        tape.reset(Mode::Training);
        tape.set_seed(derive_seed(*seed, stepper.steps()));
        let loss = loss(model, tape)?;
        tape.backward(loss)?;
        Ok(StepReport { loss: tape.value(loss)[0].as_f64(), gradient_norm: tape.gradient_norm() })
    }

    /// One step of all processes, down the mean gradient of all their samples. This one brings a
    /// batch of `samples`, which may be none. Returns `None` if no process has any, and else their number.
    pub(crate) fn step_together<M: Parameters<T> + ?Sized>(
        &mut self,
        model: &mut M,
        collective: &dyn Collective,
        samples: usize,
        loss: impl FnOnce(&M, &mut Tape<T>) -> Result<Var>,
    ) -> Result<Option<(StepReport, f64)>> {
        let (own, weight) =
            ((samples > 0).then(|| self.evaluate(model, loss)).transpose()?, samples as f64);
        // After the totals, each parameter has a count of the processes with a gradient, and then that.
        let mut sums = vec![weight, own.map_or(0.0, |own| weight * own.loss)];
        model.visit(Path::default(), &mut |_, param| match own.and(self.tape.gradient_of(param)) {
            _ if param.role() == Role::State || param.is_frozen() => {}
            Some(gradient) => {
                sums.extend([1.0].into_iter().chain(gradient.iter().map(|g| weight * g.as_f64())))
            }
            None => sums.resize(sums.len() + 1 + param.len(), 0.0),
        });
        collective.sum(&mut sums)?;
        let total = sums[0];
        if total == 0.0 {
            return Ok(None);
        }
        let (mut rest, mut squares, mut gradients) = (&sums[2..], 0.0, Vec::new());
        model.visit(Path::default(), &mut |_, param| {
            let trained = param.role() != Role::State && !param.is_frozen();
            if let Some([(1.0..), sums @ ..]) =
                trained.then(|| rest.split_off(..1 + param.len())).flatten()
            {
                squares += sums.iter().map(|sum| (sum / total).powi(2)).sum::<f64>();
                gradients
                    .push((param.id(), Vec::from_iter(sums.iter().map(|sum| T::of(sum / total)))));
            }
        });
        let report = StepReport { loss: sums[1] / total, gradient_norm: squares.sqrt() };
        check_finite(report, &self.stepper)?;
        own.inspect(|_| self.tape.finish(model));
        let mut gradients = gradients.iter().peekable();
        descend(&mut self.stepper, model, report, |param| {
            gradients.next_if(|next| next.0 == param.id()).map(|next| &next.1[..])
        })?;
        Ok(Some((report, total)))
    }
}

fn check_finite<T: Scalar>(
    StepReport { loss, gradient_norm }: StepReport,
    stepper: &Stepper<T>,
) -> Result<()> {
    if loss.is_finite() && gradient_norm.is_finite() {
        return Ok(());
    }
    let reason = format!(
        "divergence: the loss is {loss:.3e} and its gradient's length {gradient_norm:.3e}; lower the learning rate, clip the gradient, or scale the data"
    );
    Err(Error::NotConverged { solver: "training", iterations: stepper.steps() as usize, reason })
}

/// Moves each parameter that has a gradient.
fn descend<'g, T: Scalar, M: Parameters<T> + ?Sized>(
    stepper: &mut Stepper<T>,
    model: &mut M,
    report: StepReport,
    mut gradient_of: impl FnMut(&Param<T>) -> Option<&'g [T]>,
) -> Result<StepReport> {
    let (mut pass, mut result) = (stepper.pass(|| report.gradient_norm), Ok(()));
    model.visit_mut(Path::default(), &mut |_, param| {
        let updated = match (param.role(), gradient_of(param)) {
            (Role::State, _) => Ok(()),
            (_, None) => pass.skip(param.len()),
            (role, Some(gradient)) => {
                pass.update(param.values_mut(), gradient, role == Role::Weight)
            }
        };
        if updated.is_err() {
            result = updated;
        }
    });
    result.map(|()| report)
}

/// Replaces the parameters that are `chosen` by their sum over all processes, each times its `share`.
pub(crate) fn mix<T: Scalar, M: Parameters<T> + ?Sized>(
    model: &mut M,
    collective: &dyn Collective,
    share: f64,
    chosen: impl Fn(&Param<T>) -> bool,
) -> Result<()> {
    if collective.size() == 1 {
        return Ok(());
    }
    let mut sums = Vec::new();
    model.visit(Path::default(), &mut |_, param| {
        sums.extend(param.iter().filter(|_| chosen(param)).map(|value| share * value.as_f64()))
    });
    collective.sum(&mut sums)?;
    let mut sums = sums.into_iter();
    model.visit_mut(Path::default(), &mut |_, param| {
        if chosen(param) {
            param
                .values_mut()
                .iter_mut()
                .zip(&mut sums)
                .for_each(|(value, sum)| *value = T::of(sum));
        }
    });
    Ok(())
}
