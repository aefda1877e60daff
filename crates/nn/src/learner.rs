//! One step of training.

use wellfit_core::random::derive_seed;
use wellfit_core::{Error, Result, check};
use wellfit_optim::{Optimizer, Stepper};

use crate::{Mode, Parameters, Path, Role, Scalar, Tape, Var};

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
        let Self { stepper, tape, seed } = self;
        check::same_len("parameters", stepper.n_parameters(), model.n_parameters())?;
        tape.reset(Mode::Training);
        tape.set_seed(derive_seed(*seed, stepper.steps()));
        let loss = loss(model, tape)?;
        tape.backward(loss)?;
        let (loss, gradient_norm) = (tape.value(loss)[0].as_f64(), tape.gradient_norm());
        if !(loss.is_finite() && gradient_norm.is_finite()) {
            let reason = format!(
                "divergence: the loss is {loss:.3e} and its gradient's length {gradient_norm:.3e}; lower the learning rate, clip the gradient, or scale the data"
            );
            return Err(Error::NotConverged {
                solver: "training",
                iterations: stepper.steps() as usize,
                reason,
            });
        }
        tape.finish(model);
        let (mut pass, mut result) = (stepper.pass(|| gradient_norm), Ok(()));
        model.visit_mut(Path::default(), &mut |_, param| {
            let updated = match (param.role(), tape.gradient_of(param)) {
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
        result.map(|()| StepReport { loss, gradient_norm })
    }
}
