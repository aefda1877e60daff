use proptest::prelude::*;
use wellfit_conformance::{Case, Check, Conformance, assert_close, assert_refused, seeded};
use wellfit_core::nalgebra::DVector;
use wellfit_core::split::{Fold, Plan};
use wellfit_core::{Complexity, Dataset, Fit, Predict, Result};
use wellfit_linear_models::{Ridge, RidgeCv, RidgeCvModel};

use crate::{parameters, reference};

const ALPHAS: [f64; 4] = [0.01, 1.0, 10.0, 100.0];

fn errors(model: &RidgeCvModel) -> Vec<f64> {
    model.errors().iter().map(|&(_, error)| error).collect()
}

/// The mean squared error of plain fits on the folds of `parts`.
fn refitted(case: &Case, parts: &[u32], ridge: &Ridge) -> Result<f64> {
    let mut sum = 0.0;
    for part in 0..=*parts.iter().max().unwrap() {
        let Fold { train, test } = Fold::leaving_out(parts, part);
        let (train, test) = (case.take(&train), case.take(&test));
        let predicted = ridge.fit(&train.x, &train.y)?.predict(&test.x)?;
        sum += predicted.iter().zip(&test.y).map(|(p, y)| (p - y).powi(2)).sum::<f64>();
    }
    Ok(sum / parts.len() as f64)
}

#[test]
fn keeps_the_contract() {
    Conformance::new().regressor(&Ridge::new());
    Conformance::new()
        .exempt(Check::Offsets, "no intercept takes the offset")
        .regressor(&Ridge::new().intercept(false));
    let suite = Conformance::new().exempt(
        Check::Weights,
        "a row is held out with its whole weight, and its copies one by one",
    );
    suite.regressor(&RidgeCv::new());
    suite.regressor(&RidgeCv::new().folds(5));
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = reference();
    let (x, wide, y, w) = (r.matrix("x"), r.matrix("wide"), r.values("y"), r.values("w"));
    let (tall, wide) =
        (Dataset::new(&x, &y[..]).weights(&w), Dataset::new(&wide, &y[..12]).weights(&w[..12]));
    r.assert("ridge", &parameters(&Ridge::new().alpha(5.0).fit_dataset(tall)?), 1e-11);
    r.assert("ridge_wide", &parameters(&Ridge::new().alpha(0.5).fit_dataset(wide)?), 1e-11);
    r.assert("loo", &errors(&RidgeCv::new().alphas(ALPHAS).fit_dataset(tall)?), 1e-10);
    r.assert("loo_wide", &errors(&RidgeCv::new().alphas(ALPHAS).fit_dataset(wide)?), 1e-10);
    Ok(())
}

#[test]
fn groups_are_held_out_whole() -> Result<()> {
    let (case, groups) =
        (Case::new(40, 3, 2, 0), (0..40).map(|row| row % 4).collect::<Vec<usize>>());
    let model =
        RidgeCv::new().alphas([2.0]).fit_dataset(Dataset::new(&case.x, &case.y).groups(&groups))?;
    let parts: Vec<u32> = groups.iter().map(|&group| group as u32).collect();
    assert_close(&errors(&model), &[refitted(&case, &parts, &Ridge::new().alpha(2.0))?], 1e-10);
    Ok(())
}

#[test]
fn bad_settings_are_named() {
    let case = Case::new(10, 2, 2, 0);
    assert_refused(Ridge::new().alpha(-1.0).fit(&case.x, &case.y), "`alpha` is -1");
    assert_refused(RidgeCv::new().alphas([]).fit(&case.x, &case.y), "alphas");
    assert_refused(RidgeCv::new().folds(11).fit(&case.x, &case.y), "11 parts");
    assert_refused(RidgeCv::new().fit(&case.x.rows(0, 1), &[1.0]), "too few rows");
}

#[test]
fn simpler_means_a_stronger_penalty() {
    assert!(Ridge::new().alpha(0.0).simpler().iter().all(|change| change.estimator.alpha > 0.0));
    assert_eq!(
        (Ridge::new().richer()[0].estimator.alpha, Ridge::new().alpha(0.0).richer().len()),
        (0.1, 0)
    );
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_gradient_vanishes(rows in 2_usize..40, cols in 1_usize..40, alpha in 1e-6..10.0, seed in 0_u64..1000) {
        let case = Case::new(rows, cols, 2, seed);
        let model = Ridge::new().alpha(alpha).fit(&case.x, &case.y)?;
        let residuals = DVector::from(case.y.clone()) - DVector::from(model.predict(&case.x)?);
        let pull: Vec<f64> = model.coefficients().iter().map(|beta| alpha * beta).collect();
        assert_close((case.x.transpose() * &residuals).as_slice(), &pull, 1e-10);
        prop_assert!(residuals.sum().abs() < 1e-10);
    }

    #[test]
    fn shared_work_gives_the_errors_of_refitting(
        cols in prop::sample::select(vec![1, 6, 40]), spread in 0_i32..7, intercept in prop::bool::ANY, seed in 0_u64..1000,
    ) {
        let mut case = Case::new(24, cols, 2, seed);
        case.x.column_mut(0).scale_mut(10_f64.powi(spread));
        let alphas = if cols < 24 { [0.0, 1e-4, 1e5] } else { [0.1, 1.0, 1e5] };
        let search = RidgeCv::new().alphas(alphas).intercept(intercept);
        let folds = Plan { n_rows: 24, seed: Some(0), ..Plan::default() }.folds(4)?;
        for (search, parts) in [(search.clone(), (0..24).collect()), (search.folds(4), folds)] {
            let expected = alphas.iter().map(|&alpha| refitted(&case, &parts, &Ridge { alpha, intercept }));
            assert_close(&errors(&search.fit(&case.x, &case.y)?), &expected.collect::<Result<Vec<_>>>()?, 1e-6);
        }
    }
}
