use wellfit_conformance::{assert_close, assert_refused};
use wellfit_core::{Context, Result, StopReason};
use wellfit_optim::{Lbfgs, SigmoidCalibration, Stopping};

fn valley(x: &[f64], gradient: &mut [f64]) -> f64 {
    let (across, along) = (x[1] - x[0] * x[0], 1.0 - x[0]);
    gradient.copy_from_slice(&[-400.0 * across * x[0] - 2.0 * along, 200.0 * across]);
    100.0 * across * across + along * along
}

#[test]
fn lbfgs_follows_a_curved_valley_and_says_why_it_stopped() -> Result<()> {
    let found = Lbfgs::new().minimize(&mut valley, vec![-1.2, 1.0], Context::default())?;
    assert_close(&found.x, &[1.0, 1.0], 1e-8);
    assert!(found.stop == StopReason::Converged && found.iterations < 60);

    let hurried =
        Lbfgs { stopping: Stopping { max_iter: 3, ..Stopping::default() }, ..Lbfgs::new() };
    let found = hurried.minimize(&mut valley, vec![-1.2, 1.0], Context::default())?;
    assert_eq!((found.stop, found.iterations), (StopReason::BudgetSpent, 3));
    assert_refused(found.converged("the search"), "the search did not converge in 3");
    Ok(())
}

#[test]
fn lbfgs_steps_back_from_values_that_are_not_finite() -> Result<()> {
    let mut barrier = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = 50.0 - x[0].recip();
        50.0 * x[0] - x[0].ln()
    };
    assert_close(
        &Lbfgs::new().minimize(&mut barrier, vec![1.0], Context::default())?.x,
        &[0.02],
        1e-6,
    );
    assert_refused(
        Lbfgs::new().minimize(&mut barrier, vec![-1.0], Context::default()),
        "not finite",
    );
    Ok(())
}

#[test]
fn a_wrong_gradient_is_never_called_converged() -> Result<()> {
    let mut uphill = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = -2.0 * x[0];
        x[0] * x[0]
    };
    assert_eq!(
        Lbfgs::new().minimize(&mut uphill, vec![1.0], Context::default())?.stop,
        StopReason::Stalled
    );
    Ok(())
}

#[test]
fn calibration_reaches_the_softened_labels() -> Result<()> {
    let (scores, positive) = ([1e9, 1e9, 1e9 + 2.0], [false, false, true]);
    let curve = SigmoidCalibration::fit(&scores, &positive, Some(&[1.0, 1.0, 3.0]))?;
    assert_close(&[curve.probability(1e9), curve.probability(1e9 + 2.0)], &[0.25, 0.8], 1e-6);
    assert_eq!(SigmoidCalibration::fit(&[1.0; 3], &positive, None)?.slope, 0.0);
    Ok(())
}
