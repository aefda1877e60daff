//! Proximal Newton steps (Lee, Sun and Saunders, 2014) for a smooth loss with an L1 penalty.

use wellfit_core::{Result, StopReason, check};
use wellfit_core_linalg::{Gram, Real};
use wellfit_optim::{Minimum, Penalty, Stopping};

use super::descent::{Hessian, best_move, penalty_at};
use super::hessians::Softmax;
use super::{Centred, Quadratic};
use crate::smooth::Likelihood;

/// The most sweeps of one step. A step that is cut short still descends.
const SWEEPS: usize = 2000;

/// Hands `descend` the quadratic at `x`, to be solved the more exactly the less is left to gain.
fn inexactly(
    likelihood: &Likelihood<'_>,
    (gradient, diagonal): (&[f64], &[f64]),
    (penalty, period): (Penalty, usize),
    (x, value): (&mut [f64], f64),
    descend: impl FnOnce(&Quadratic<'_>, &mut [f64], &mut usize) -> Result<()>,
) -> Result<()> {
    let gain = |x: &[f64], slopes: &[f64]| -> f64 {
        let one = |j| best_move(x[j], slopes[j], diagonal[j], penalty_at(penalty, period, j)).1;
        (0..x.len()).map(one).sum()
    };
    let first = gain(x, gradient);
    let goal = (first * (0.1 * (first / value).sqrt()).clamp(1e-4, 0.01)).max(1e-24 * value);
    let excess = &|x: &[f64], slopes: &[f64]| (gain(x, slopes) / goal).sqrt();
    let context = wellfit_core::Context { observer: None, ..likelihood.sample.context };
    descend(&Quadratic { gradient, penalty, period, excess, context }, x, &mut { SWEEPS })
}

/// Minimises the likelihood's loss plus `penalty` from `x`.
pub(crate) fn minimize(
    likelihood: &Likelihood<'_>,
    penalty: Penalty,
    Stopping { tol, max_iter, .. }: Stopping,
    mut x: Vec<f64>,
) -> Result<Minimum> {
    check::non_negative("tol", tol)?;
    check::at_least("max_iter", max_iter, 1)?;
    let Likelihood { design, intercept, sample, .. } = likelihood;
    let (p, intercept) = (sample.x.n_cols(), *intercept);
    let penalized = |x: &[f64]| x.chunks(p + 1).map(|run| penalty.value(&run[..p])).sum::<f64>();
    let (mut loss, mut gradient) = likelihood.data_term::<f64>(&x);
    if !gradient.iter().all(|slope| slope.is_finite()) {
        return Err(sample.schema.blame(sample.x, false));
    }
    let weights = || likelihood.weights.clone().unwrap_or_else(|| vec![1.0; sample.x.n_rows()]);
    let mut softmax = (likelihood.outputs > 1).then(|| Softmax::new(design, &weights(), intercept));
    let mut iterations = 0;
    let stop = loop {
        let (value, mut next) = (loss + penalized(&x), x.clone());
        sample.context.report("proximal Newton", iterations, max_iter, Some(value))?;
        if iterations == max_iter {
            break StopReason::BudgetSpent;
        }
        if let Some(softmax) = &mut softmax {
            softmax.update(design.scores(&x));
            let (slopes, start) = ((&gradient[..], softmax.diagonal()), (&mut next[..], value));
            inexactly(likelihood, slopes, (penalty, p + 1), start, |q, x, n| {
                q.descend(softmax, x, n)
            })?;
        } else {
            let curvatures = likelihood.curvatures(&x);
            let hessian = match Centred::suits_gram(design, 200) {
                true => {
                    Centred::of_gram(&Gram::new::<f64>(&[design], Some(&curvatures)), p, intercept)
                }
                false => Centred::of_columns(design, &curvatures, intercept, false),
            };
            let mut centred = gradient.clone();
            let level = hessian.centre(&mut centred) / curvatures.iter().sum::<f64>();
            let (slopes, start) = ((&centred[..], hessian.diagonal()), (&mut next[..p], value));
            inexactly(likelihood, slopes, (penalty, usize::MAX), start, |q, x, n| {
                hessian.descend(q, x, n)
            })?;
            if intercept {
                next[p] -=
                    level + (0..p).map(|j| hessian.offsets[j] * (next[j] - x[j])).sum::<f64>();
            }
        }
        let step: Vec<f64> = next.iter().zip(&x).map(|(to, from)| to - from).collect();
        let promised = penalized(&x) - penalized(&next) - f64::dot(&gradient, &step);
        iterations += 1;
        if promised.abs() <= tol.max(1e-15) * value {
            x = next;
            break StopReason::Converged;
        }
        let found = (0..40).map(|halvings| 0.5_f64.powi(halvings)).find_map(|length| {
            let point: Vec<f64> = x.iter().zip(&step).map(|(x, step)| x + length * step).collect();
            let (loss, gradient) = likelihood.data_term::<f64>(&point);
            let lower =
                loss + penalized(&point) <= value * (1.0 + 1e-14) - 1e-4 * length * promised;
            lower.then_some((point, loss, gradient))
        });
        let Some(found) = found.filter(|_| promised > 0.0) else { break StopReason::Stalled };
        (x, loss, gradient) = found;
    };
    Ok(Minimum { value: loss + penalized(&x), x, iterations, stop })
}
