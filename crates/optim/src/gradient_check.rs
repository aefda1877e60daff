//! Comparing a gradient with finite differences.

use wellfit_core::{Result, check};

use crate::Objective;

/// The entry at which a gradient and its finite differences disagree most.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GradientCheck {
    /// Their distance, relative to the larger of the two, beyond what rounding explains. A right
    /// gradient of a smooth function stays below about `1e-6`.
    pub error: f64,
    /// The entry's index.
    pub index: usize,
    /// What the objective gave.
    pub analytic: f64,
    /// What differences of its values give.
    pub numeric: f64,
}

/// Checks the gradient of `objective` at `x` by fourth-order central differences, with four
/// evaluations for each entry.
///
/// ```
/// let mut wrong = |x: &[f64], gradient: &mut [f64]| {
///     gradient.copy_from_slice(&[x[0].cos(), x[1]]);
///     x[0].sin() + x[1] * x[1]
/// };
/// let worst = wellfit_optim::check_gradient(&mut wrong, &[1.0, 2.0])?;
/// assert!(worst.index == 1 && worst.error > 0.4);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub fn check_gradient(objective: &mut dyn Objective, x: &[f64]) -> Result<GradientCheck> {
    check::finite("the point", x)?;
    let (mut gradient, mut unused) = (vec![0.0; x.len()], vec![0.0; x.len()]);
    let value = objective.evaluate(x, &mut gradient)?;
    let (mut moved, mut worst) = (x.to_vec(), GradientCheck::default());
    for (index, &analytic) in gradient.iter().enumerate() {
        let (step, mut numeric) = (1e-5 * x[index].abs().max(1.0), 0.0);
        for (steps, share) in [(-2.0, 1.0), (2.0, -1.0), (-1.0, -8.0), (1.0, 8.0)] {
            moved[index] = x[index] + steps * step;
            unused.fill(0.0);
            numeric += share * (objective.evaluate(&moved, &mut unused)? - value) / (12.0 * step);
        }
        moved[index] = x[index];
        let beyond = (analytic - numeric).abs() - 16.0 * f64::EPSILON * value.abs() / step;
        let error = match beyond {
            _ if !beyond.is_finite() => f64::INFINITY,
            ..=0.0 => 0.0,
            _ => beyond / analytic.abs().max(numeric.abs()),
        };
        if index == 0 || error > worst.error {
            worst = GradientCheck { error, index, analytic, numeric };
        }
    }
    Ok(worst)
}
