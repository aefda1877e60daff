//! Bayesian linear regression.

use nalgebra::dmatrix;
use wellfit_conformance::{Case, Conformance, assert_close};
use wellfit_core::{Dataset, Fit, PartialFit, Result};
use wellfit_linear_models::{BayesianRegression, Lasso, LinearRegression, Ridge};

use crate::{fitted, parameters, penalised};

#[test]
fn it_conforms() {
    Conformance::new().tolerance(1e-7).cases(4).regressor(&BayesianRegression::new());
}

#[test]
fn the_evidence_matches_scikit_learn() -> Result<()> {
    let reference = penalised();
    let (x, y, settings) =
        (reference.matrix("x"), reference.values("y"), BayesianRegression::new().intercept(false));
    let model = settings.fit(&x, &y)?;
    let (prior, noise) = (model.prior_variance(), model.noise_variance());
    reference.assert("bayes", &[model.coefficients(), &[prior, noise]].concat(), 1e-8);
    reference.assert_matrix("bayes_covariance", &model.covariance(), 1e-8);
    let given_prior = settings.clone().prior_variance(Some(prior)).fit(&x, &y)?;
    let given_noise = settings.noise_variance(Some(noise)).fit(&x, &y)?;
    assert_close(
        &[given_prior.noise_variance(), given_noise.prior_variance()],
        &[noise, prior],
        1e-8,
    );
    Ok(())
}

#[test]
fn priors_are_penalties() -> Result<()> {
    let Case { x, y, .. } = Case::new(50, 4, 2, 2);
    let under = |prior| {
        BayesianRegression::new().prior_variance(Some(prior)).noise_variance(Some(0.5)).fit(&x, &y)
    };
    assert_close(
        &fitted(&*under(0.01)?),
        &parameters(&Ridge::new().alpha(50.0).fit(&x, &y)?),
        1e-10,
    );
    assert_close(
        &fitted(&*under(f64::INFINITY)?),
        &parameters(&LinearRegression::new().fit(&x, &y)?),
        1e-10,
    );
    let size =
        |prior| under(prior).map(|model| model.coefficients().iter().map(|b| b * b).sum::<f64>());
    assert!(size(0.001)? < size(0.01)? && size(0.01)? < size(1.0)?);
    Ok(())
}

#[test]
fn the_mode_under_a_laplace_prior_is_the_lasso() -> Result<()> {
    let (Case { x, y, .. }, noise, scale) = (Case::new(30, 2, 2, 4), 0.5, 0.1);
    let log_posterior = |(a, b): (f64, f64)| {
        let squares: f64 =
            (0..30).map(|row| (y[row] - a * x[(row, 0)] - b * x[(row, 1)]).powi(2)).sum();
        -squares / (2.0 * noise) - (a.abs() + b.abs()) / scale
    };
    let axis = || (-100..=100).map(|step| f64::from(step) / 50.0);
    let grid = axis().flat_map(|a| axis().map(move |b| (log_posterior((a, b)), [a, b])));
    let mode = grid.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1;
    assert_close(
        Lasso::new().alpha(noise / scale / 30.0).intercept(false).fit(&x, &y)?.coefficients(),
        &mode,
        0.02,
    );
    Ok(())
}

#[test]
fn uncertainty_grows_away_from_the_data() -> Result<()> {
    let (x, queries) = (dmatrix![98.0; 99.0; 100.0; 101.0; 102.0], dmatrix![100.0; 110.0; 0.0]);
    let deviations = |shift: f64| {
        BayesianRegression::new()
            .fit(&x.add_scalar(shift), &[1.1, 1.9, 3.2, 3.9, 5.0])?
            .predict_std(&queries.add_scalar(shift))
    };
    assert!(deviations(0.0)?.is_sorted_by(|a, b| a < b));
    assert_close(&deviations(-100.0)?, &deviations(0.0)?, 1e-10);
    Ok(())
}

#[test]
fn batches_add_up_and_intervals_cover() -> Result<()> {
    let (Case { x, y, .. }, settings) = (Case::new(3000, 5, 2, 6), BayesianRegression::new());
    let mut model = settings.fit(&x.rows(0, 10), &y[..10])?;
    settings.partial_fit(&mut model, Dataset::new(&x.rows(10, 990), &y[10..1000]))?;
    let whole = settings.fit(&x.rows(0, 1000), &y[..1000])?;
    assert_close(
        &[fitted(&model), model.predict_std(&x)?].concat(),
        &[fitted(&whole), whole.predict_std(&x)?].concat(),
        1e-9,
    );
    let intervals = model.predict_interval(&x, 0.9)?;
    let covered =
        (1000..3000).filter(|&row| (intervals[row].0..intervals[row].1).contains(&y[row])).count();
    assert!((1740..1860).contains(&covered), "{covered}");
    Ok(())
}
