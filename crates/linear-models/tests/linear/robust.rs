//! Poisson, Huber and quantile regression.

use proptest::prelude::*;
use wellfit_conformance::{Case, Conformance, Subject, assert_close, assert_refused, seeded};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Dataset, Fit, Frame, Predict, PredictRow, Result, Scratch, with_view};
use wellfit_linear_models::{HuberRegression, PoissonModel, PoissonRegression, QuantileRegression};

use crate::{assert_optimal, fitted, penalised};

/// Poisson regression on the sizes of the suite's targets, some of which are negative.
struct Sizes(PoissonRegression);

fn sizes(case: &Case) -> Vec<f64> {
    case.y.iter().map(|y| y.abs()).collect()
}

impl Subject for Sizes {
    type Model = PoissonModel;

    fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<PoissonModel> {
        with_view!(*data.x, x => self.0.fit_dataset(data.with_x(&x, None).with_y(&sizes(data.y), None)))
    }

    fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<PoissonModel> {
        self.0.fit_dataset(data.with_y(&sizes(data.y), None))
    }

    fn outputs(&self, model: &PoissonModel, x: AnyView<'_>) -> Result<DMatrix<f64>> {
        Ok(DMatrix::from_vec(x.n_rows(), 1, with_view!(x, x => model.predict(&x))?))
    }

    fn row(&self, model: &PoissonModel, row: &[f64], _: &[f64]) -> Result<Vec<f64>> {
        Ok(vec![model.predict_row(row, &mut Scratch::new())?])
    }
}

fn suite() -> Conformance {
    Conformance::new().tolerance(1e-4).cases(4).large_rows(6000)
}

#[test]
fn poisson_regression_conforms() {
    suite().run(&Sizes(PoissonRegression::new()));
}

#[test]
fn huber_regression_conforms() {
    suite().regressor(&HuberRegression::new());
}

#[test]
fn quantile_regression_conforms() {
    suite().regressor(&QuantileRegression::new().quantile(0.71).tol(1e-11));
}

#[test]
fn they_match_scikit_learn() -> Result<()> {
    let reference = penalised();
    let (x, y) = (reference.matrix("x"), reference.values("y"));
    let poisson = PoissonRegression::new().alpha(0.1).fit(&x, &reference.values("counts"))?;
    reference.assert("poisson", &fitted(poisson.log_mean()), 1e-6);
    let huber = HuberRegression::new().alpha(0.5).fit(&x, &y)?;
    reference.assert("huber", &[fitted(&huber), vec![huber.scale()]].concat(), 5e-4);
    reference.assert(
        "quantile",
        &fitted(&QuantileRegression::new().quantile(0.8).fit(&x, &y)?),
        1e-5,
    );
    assert_refused(PoissonRegression::new().fit(&x, &vec![-1.0; 40]), "below 0");
    Ok(())
}

#[test]
fn units_and_the_size_of_outliers_do_not_matter() -> Result<()> {
    let Case { x, y, .. } = Case::new(80, 3, 2, 5);
    let fits = |unit: f64, wild: f64| -> Result<Vec<f64>> {
        let y: Vec<f64> =
            y.iter().enumerate().map(|(row, y)| unit * if row < 5 { wild } else { *y }).collect();
        let both = [
            fitted(&*HuberRegression::new().fit(&x, &y)?),
            fitted(&QuantileRegression::new().fit(&x, &y)?),
        ];
        Ok(both.concat().iter().map(|beta| beta / unit).collect())
    };
    assert_close(&fits(1e-12, 100.0)?, &fits(1e12, 100.0)?, 1e-4);
    assert_close(&fits(1.0, 1e9)?, &fits(1.0, 100.0)?, 1e-3);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn each_is_optimal(cols in 1_usize..30, alpha in 0.001..1.0, quantile in 0.05..0.95, seed: u64) {
        let case = Case::new(100, cols, 2, seed);
        let (x, y) = (&case.x, &sizes(&case));
        let errors = |predicted: Vec<f64>| predicted.into_iter().zip(y).map(|(p, y)| p - y);
        let poisson = PoissonRegression::new().alpha(alpha).tol(1e-13).fit(x, y)?;
        let slopes: Vec<f64> = errors(poisson.predict(x)?).collect();
        assert_optimal(x, &slopes, poisson.log_mean().coefficients(), [0.0, 100.0 * alpha], 1e-4);

        let huber = HuberRegression::new().alpha(alpha).tol(1e-13).fit(x, y)?;
        let slopes: Vec<f64> = errors(huber.predict(x)?).map(|e| (e / huber.scale()).clamp(-1.35, 1.35)).collect();
        assert_optimal(x, &slopes, huber.coefficients(), [0.0, alpha], 1e-3);
        assert_close(&[slopes.iter().map(|slope| slope * slope).sum()], &[100.0], 1e-4);

        // The rows on the plane must be able to balance the pull of those on either side.
        let model = QuantileRegression::new().quantile(quantile).tol(1e-12).fit(x, y)?;
        let errors: Vec<f64> = errors(model.predict(x)?).collect();
        let (on, off): (Vec<usize>, Vec<usize>) = (0..100).partition(|&row| errors[row].abs() < 1e-7);
        let rows = x.clone().insert_column(0, 1.0);
        let duals = DMatrix::from_fn(off.len(), 1, |at, _| f64::from(errors[off[at]] > 0.0) - quantile);
        let balance = rows.select_rows(&on).transpose().lu().solve(&(rows.select_rows(&off).transpose() * duals)).unwrap();
        prop_assert!(balance.iter().all(|dual| (quantile - 1.0 - 1e-6..=quantile + 1e-6).contains(dual)));
    }
}
