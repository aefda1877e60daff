//! L1 penalties on squared and logistic losses.

use nalgebra::dmatrix;
use proptest::prelude::*;
use wellfit_conformance::{Case, Check, Conformance, assert_close, assert_refused, seeded};
use wellfit_core::{Dataset, Fit, Predict, PredictProba, Result, Rows, StopReason};
use wellfit_linear_models::{Alphas, ElasticNet, Lasso, LassoCv, LogisticRegression};

use crate::{assert_optimal, fitted, penalised};

#[test]
fn they_conform() {
    let suite = Conformance::new().tolerance(1e-5).cases(4).large_rows(6000);
    suite.regressor(&Lasso::new().alpha(0.03).tol(1e-10));
    suite.regressor(&ElasticNet::new().alpha(0.03).tol(1e-13));
    suite.classifier(&LogisticRegression::new().l1_ratio(1.0).tol(1e-12));
    let suite = suite.exempt(Check::Weights, "copies of a row can fall in different folds");
    suite.regressor(&LassoCv::new().alphas(Alphas::Grid { count: 10, ratio: 0.01 }).tol(1e-10));
}

#[test]
fn they_match_scikit_learn() -> Result<()> {
    let reference = penalised();
    let (x, y) = (reference.matrix("x"), reference.values("y"));
    reference.assert("lasso", &fitted(&Lasso::new().alpha(0.3).tol(1e-12).fit(&x, &y)?), 1e-8);
    reference.assert(
        "elastic_net",
        &fitted(&ElasticNet::new().alpha(0.3).tol(0.0).fit(&x, &y)?),
        1e-6,
    );
    let path = Lasso::new()
        .tol(1e-12)
        .path(Dataset::new(&x, &y), &Alphas::Grid { count: 6, ratio: 0.01 })?;
    reference.assert("path_alphas", path.alphas(), 1e-12);
    reference.assert(
        "path",
        &path.models().flat_map(|m| m.coefficients().to_vec()).collect::<Vec<_>>(),
        1e-8,
    );
    for (name, labels, l1_ratio) in [("l1_two", "two", 1.0), ("mixed_three", "three", 0.5)] {
        let model = LogisticRegression::new()
            .c(0.3)
            .l1_ratio(l1_ratio)
            .fit(&x, &reference.labels(labels))?;
        reference.assert_matrix(name, &model.predict_proba(&x.rows(0, 4))?.values, 1e-5);
    }
    Ok(())
}

#[test]
fn a_constant_target_converges_at_once() -> Result<()> {
    for estimator in [Lasso::new(), ElasticNet::new()] {
        let model = estimator.alpha(0.1).fit(&dmatrix![1.0; 2.0; 3.0], &[5.0; 3])?;
        assert_eq!(
            (fitted(&model), model.iterations(), model.stop_reason()),
            (vec![0.0, 5.0], 0, StopReason::Converged)
        );
    }
    Ok(())
}

#[test]
fn a_missed_gap_is_an_error() {
    let Case { x, y, .. } = Case::new(30, 90, 2, 1);
    assert_refused(Lasso::new().alpha(0.001).max_iter(2).fit(&x, &y), "duality gap");
    assert_refused(ElasticNet::new().l1_ratio(1.5).fit(&x, &y), "`l1_ratio`");
}

#[test]
fn cross_validation_scores_what_refits_would() -> Result<()> {
    for cols in [8, 100] {
        let Case { x, y, .. } = Case::new(60, cols, 2, 3);
        let groups: Vec<usize> = (0..60).map(|row| row % 2).collect();
        let cv = LassoCv::new().folds(2).alphas(Alphas::Given(vec![0.05])).tol(1e-11);
        let mut total = 0.0;
        for group in 0..2 {
            let (test, train): (Vec<usize>, Vec<usize>) = (0..60).partition(|row| row % 2 == group);
            let model = Lasso::new()
                .alpha(0.05)
                .tol(1e-11)
                .fit(&x.take_rows(&train), &y.take_rows(&train))?;
            total += model
                .predict(&x.take_rows(&test))?
                .iter()
                .zip(test)
                .map(|(p, row)| (p - y[row]).powi(2))
                .sum::<f64>();
        }
        assert_close(
            &[cv.fit_dataset(Dataset::new(&x, &y).groups(&groups))?.errors()[0].1],
            &[total / 60.0],
            1e-6,
        );
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_elastic_net_is_optimal(rows in 20_usize..80, cols in 1_usize..200, power in -3.0..0.0_f64, ratio in 0_u8..3, seed: u64) {
        let (Case { x, y, .. }, alpha, l1_ratio) = (Case::new(rows, cols, 2, seed), 10_f64.powf(power), f64::from(ratio) / 2.0);
        let model = ElasticNet::new().alpha(alpha).l1_ratio(l1_ratio).tol(1e-11).fit(&x, &y)?;
        let slopes: Vec<f64> = model.predict(&x)?.iter().zip(&y).map(|(p, y)| (p - y) / rows as f64).collect();
        assert_optimal(&x, &slopes, model.coefficients(), [alpha * l1_ratio, alpha * (1.0 - l1_ratio)], 1e-5);
    }

    #[test]
    fn l1_logistic_regression_is_optimal(cols in 1_usize..120, classes in 2_usize..5, c in 0.05..20.0, seed: u64) {
        let Case { x, labels, .. } = Case::new(70, cols, classes, seed);
        let model = LogisticRegression::new().c(c).l1_ratio(0.8).tol(1e-12).fit(&x, &labels)?;
        let (p, beta) = (model.predict_proba(&x)?, model.coefficients());
        for (beta, class) in beta.row_iter().zip(&model.classes()[classes - beta.nrows()..]) {
            let slopes: Vec<f64> = p.of(class).unwrap().iter().zip(&labels).map(|(p, label)| p - f64::from(label == class)).collect();
            assert_optimal(&x, &slopes, beta.transpose().as_slice(), [0.8 / c, 0.2 / c], 1e-4);
        }
    }
}
