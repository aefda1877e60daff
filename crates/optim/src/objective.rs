//! What the drivers need to know of a function.

use wellfit_core::Result;

/// A smooth function to minimise. Closures `|x, gradient| value` are objectives.
pub trait Objective {
    /// Returns the value at `x`, and writes the gradient there over the zeros in `gradient`.
    ///
    /// A value that is not finite tells the driver to take a shorter step.
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64>;
}

impl<C: FnMut(&[f64], &mut [f64]) -> f64> Objective for C {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self(x, gradient))
    }
}

/// What [`Curvature::solve`] stands for after an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// The Hessian at this point.
    Exact,
    /// A matrix of about the Hessian's shape, such as the Hessian at an earlier point.
    Close,
    /// Only a guess at the scale of each variable.
    Rough,
}

/// An objective that knows something of its Hessian.
pub trait Curvature: Objective {
    /// Called before each step, to factor the Hessian at `x` or something like it.
    ///
    /// `steps_left` is the driver's forecast at its present pace, so that a costly update can wait
    /// until it pays. It is infinite for [`Newton`](crate::Newton).
    fn update(&mut self, x: &[f64], steps_left: f64) -> Result<Update>;

    /// Multiplies `vector` by the inverse of that positive definite matrix.
    fn solve(&self, vector: &mut [f64]);
}

/// An objective of whose Hessian nothing is known.
pub(crate) struct Plain<'a>(pub(crate) &'a mut dyn Objective);

impl Objective for Plain<'_> {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.0.evaluate(x, gradient)
    }
}

impl Curvature for Plain<'_> {
    fn update(&mut self, _: &[f64], _: f64) -> Result<Update> {
        Ok(Update::Rough)
    }

    fn solve(&self, _: &mut [f64]) {}
}
