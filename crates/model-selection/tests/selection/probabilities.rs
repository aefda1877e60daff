//! Calibration, thresholds and conformal prediction.

use wellfit_conformance::{Case, Check, Conformance, Subject, assert_close, assert_refused};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Dataset, Fit, Frame, Predict, PredictProba, Result, with_view};
use wellfit_linear_models::{LinearRegression, LogisticModel, LogisticRegression};
use wellfit_metrics::{Average, CustomMetric, Metric, f1};
use wellfit_model_selection::*;
use wellfit_persist::Persist;

use crate::{even, in_order, reference};

#[test]
fn calibration_and_thresholds_match_the_reference() -> Result<()> {
    let stored = reference();
    let (x, chances) = (stored.matrix("x"), stored.values("chances"));
    let y: Vec<bool> = stored.labels("labels").iter().map(|&label| label == 1).collect();
    let calibrated = Calibrated::new(LogisticRegression::new().tol(1e-14)).cv(in_order());
    let model = calibrated.method(CalibrationMethod::Isotonic).fit(&x, &y)?;
    stored.assert("isotonic", model.predict_proba(&x)?.of(&true).unwrap(), 1e-4);

    let bins = Reliability::new(&y, &chances, 5, None)?.bins;
    stored.assert("observed", &bins.iter().map(|bin| bin.observed).collect::<Vec<_>>(), 1e-12);
    stored.assert("predicted", &bins.iter().map(|bin| bin.predicted).collect::<Vec<_>>(), 1e-12);

    let cut = best_threshold(&y, &chances, Metric::F1, None)?;
    let called: Vec<bool> = chances.iter().map(|&chance| chance > cut).collect();
    stored.assert("best_f1", &[f1(&y, &called, Average::Binary(true), None)?], 1e-12);
    assert_refused(best_threshold(&y, &chances, Metric::LogLoss, None), "decisions");
    assert_refused(best_threshold(&[true], &[f64::NAN], Metric::F1, None), "row 0");
    Ok(())
}

/// One column, with labels whose log-odds are four times it.
fn noisy(rows: usize, seed: u64) -> (DMatrix<f64>, Vec<bool>) {
    let (x, luck) = (even(rows, 1, seed), even(rows, 1, seed + 1000));
    let y = x.iter().zip(&luck).map(|(x, luck)| (2.0 * x).tanh() > *luck).collect();
    (x, y)
}

#[test]
fn timid_probabilities_come_true_and_prices_move_the_threshold() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (noisy(3000, 0), noisy(3000, 1));
    let error = |chances: wellfit_core::Probabilities<bool>| {
        Reliability::new(&new_y, chances.of(&true).unwrap(), 10, None).map(|curve| curve.error())
    };
    let timid = LogisticRegression::new().c(0.002);
    assert!(error(timid.fit(&x, &y)?.predict_proba(&new_x)?)? > 0.15);
    for method in [CalibrationMethod::Sigmoid, CalibrationMethod::Isotonic] {
        assert!(
            error(
                Calibrated::new(timid.clone())
                    .method(method)
                    .cv(Cv::k_fold(20))
                    .fit(&x, &y)?
                    .predict_proba(&new_x)?
            )? < 0.03
        );
    }

    // A miss costs three false alarms, so the best threshold is a quarter.
    let score = |truth: &[f64], called: &[f64], weights: Option<&[f64]>| {
        let price = |row: usize| (truth[row] - called[row]).abs() * (1.0 + 2.0 * truth[row]);
        (0..truth.len()).map(|row| price(row) * weights.map_or(1.0, |weights| weights[row])).sum()
    };
    let price = Metric::Custom(CustomMetric { name: "price", greater_is_better: false, score });
    let model = TunedThreshold::new(LogisticRegression::new(), price).fit(&x, &y)?;
    let threshold = model.threshold().unwrap();
    assert!((threshold - 0.25).abs() < 0.08, "{threshold}");
    let raw = model.model.predict_proba(&new_x)?;
    let called: Vec<bool> =
        raw.of(&true).unwrap().iter().map(|&chance| chance > threshold).collect();
    assert_eq!(model.predict(&new_x)?, called);
    let three: Vec<usize> = (0..3000).map(|row| row % 3).collect();
    assert_refused(
        TunedThreshold::new(timid, Metric::Accuracy).fit(&x, &three),
        "classes for a threshold",
    );
    Ok(())
}

struct Corrected(Calibrated<LogisticRegression>);

impl Subject for Corrected {
    type Model = CalibratedModel<LogisticModel<u32>>;

    fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<Self::Model> {
        with_view!(*data.x, x => self.0.fit_dataset(data.with_x(&x, None).with_y(&data.y.labels, None)))
    }

    fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<Self::Model> {
        self.0.fit_dataset(data.with_y(&data.y.labels, None))
    }

    fn outputs(&self, model: &Self::Model, x: AnyView<'_>) -> Result<DMatrix<f64>> {
        Ok(with_view!(x, x => model.predict_proba(&x))?.values)
    }

    fn row(&self, model: &Self::Model, row: &[f64], _: &[f64]) -> Result<Vec<f64>> {
        Ok(model
            .predict_proba(&DMatrix::from_row_slice(1, row.len(), row))?
            .values
            .as_slice()
            .to_vec())
    }
}

#[test]
fn a_calibrated_classifier_keeps_the_contract() {
    let suite = Conformance::new().cases(2).large_rows(1000).tolerance(1e-3);
    let suite = suite.exempt(Check::Weights, "copies of a row fall into different folds");
    suite.run(&Corrected(Calibrated::new(LogisticRegression::new())));
}

#[test]
fn conformal_intervals_and_sets_cover_as_promised() -> Result<()> {
    // Poor models, skewed errors and 19 rows: the chance is still exactly 90%.
    let skewed = |x: &DMatrix<f64>| x.iter().map(|x| (3.0 * x).exp()).collect::<Vec<_>>();
    let (x, y) = noisy(30, 0);
    let (line, logistic) =
        (LinearRegression::new().fit(&x, &skewed(&x))?, LogisticRegression::new().fit(&x, &y)?);
    let mut held = [0.0; 2];
    for seed in 1..=400 {
        let ((x, y), (new_x, new_y)) = (noisy(19, 2 * seed), noisy(25, 2 * seed + 1));
        let intervals =
            ConformalRegressor::calibrate(line.clone(), &x, &skewed(&x), 0.9)?.intervals(&new_x)?;
        let sets = ConformalClassifier::calibrate(logistic.clone(), &x, &y, 0.9)?.sets(&new_x)?;
        for (row, number) in skewed(&new_x).iter().enumerate() {
            held[0] += f64::from((intervals[row][0]..=intervals[row][1]).contains(number)) / 1e4;
            held[1] += f64::from(sets[row].contains(&new_y[row])) / 1e4;
        }
    }
    assert_close(&held, &[0.9; 2], 0.015);
    let model = ConformalClassifier::calibrate(logistic, &x, &y, 0.9)?;
    assert_eq!(ConformalClassifier::from_bytes(&model.to_bytes()?)?, model);
    assert_refused(
        ConformalRegressor::calibrate(line, &x, &skewed(&x), 0.99),
        "needs 99 calibration rows",
    );
    Ok(())
}
