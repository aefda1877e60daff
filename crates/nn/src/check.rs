//! Checking a backward pass against finite differences.

use wellfit_core::Result;
use wellfit_core::random::generator;

use crate::{Init, Mode, Param, Parameters, Path, Role, Tape, Tensor, Var};

/// The value whose gradient is furthest from its finite difference.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GradientError {
    /// The parameter's path, or `input 0` and so on.
    pub tensor: String,
    /// The value's place in the tensor.
    pub index: usize,
    /// What the backward pass gave.
    pub analytic: f64,
    /// The central difference.
    pub numeric: f64,
    /// Their distance, divided by the larger's size if that is above 1. Sound operations stay
    /// below `1e-6`, away from their kinks.
    pub error: f64,
}

const STEP: f64 = 1e-6;

/// Compares the gradients of `inputs` and of the model's parameters with central differences, at
/// the cost of two passes for each value. The model may be `()`.
///
/// `forward` runs in [`Mode::Training`] with a fixed seed, and may return a tensor of any shape.
/// Make labels and token numbers inside it, since they have no gradient.
pub fn check_gradients<M: Parameters<f64> + ?Sized>(
    model: &mut M,
    inputs: &[Tensor<f64>],
    forward: impl Fn(&M, &mut Tape<f64>, &[Var]) -> Result<Var>,
) -> Result<GradientError> {
    let run = |model: &M, inputs: &[Tensor<f64>]| -> Result<_> {
        let mut tape = Tape::new(Mode::Training);
        let inputs: Vec<Var> = inputs.iter().map(|input| tape.variable(input)).collect();
        let output = forward(model, &mut tape, &inputs)?;
        // Unequal weights bring out errors that a plain sum would cancel.
        let weights = Init::Normal(1.0).tensor(tape.shape(output), [1, 1], &mut generator(0, 0));
        let weights = tape.constant(weights);
        let weighted = tape.mul(output, weights)?;
        let total = tape.sum(weighted)?;
        Ok((tape, inputs, total))
    };
    let value = |model: &M, inputs: &[Tensor<f64>]| {
        run(model, inputs).map(|(tape, _, total)| tape.value(total)[0])
    };
    let (mut tape, variables, total) = run(model, inputs)?;
    tape.backward(total)?;

    let mut worst = GradientError::default();
    let mut compare = |name: &str,
                       old: &[f64],
                       gradient: Option<&Tensor<f64>>,
                       at: &mut dyn FnMut(usize, f64) -> Result<f64>|
     -> Result<()> {
        for (index, &old) in old.iter().enumerate() {
            let (above, below) = (at(index, old + STEP), at(index, old - STEP));
            at(index, old)?;
            let (analytic, numeric) =
                (gradient.map_or(0.0, |g| g[index]), (above? - below?) / (2.0 * STEP));
            let error = (analytic - numeric).abs() / analytic.abs().max(numeric.abs()).max(1.0);
            let error = if error.is_nan() { f64::INFINITY } else { error };
            if error >= worst.error {
                worst = GradientError { tensor: name.to_owned(), index, analytic, numeric, error };
            }
        }
        Ok(())
    };
    let mut moved = inputs.to_vec();
    for (at, (input, &variable)) in inputs.iter().zip(&variables).enumerate() {
        compare(&format!("input {at}"), input, tape.gradient(variable), &mut |index, new| {
            moved[at][index] = new;
            value(model, &moved)
        })?;
    }
    let mut params = Vec::new();
    model.visit(Path::default(), &mut |path, param| {
        if param.role() != Role::State && !param.is_frozen() {
            params.push((path.to_string(), param.id(), param.shared(), tape.gradient_of(param)));
        }
    });
    for (path, id, old, gradient) in params {
        compare(&path, &old, gradient, &mut |index, new| {
            model.visit_mut(Path::default(), &mut |_, param: &mut Param<f64>| {
                if param.id() == id {
                    param.values_mut()[index] = new;
                }
            });
            value(model, inputs)
        })?;
    }
    Ok(worst)
}
