//! The linear support vector machine.

use nalgebra::{DMatrix, dmatrix};
use proptest::prelude::*;
use wellfit_conformance::{Case, Conformance, Reference, assert_close, seeded};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{DecisionFunction, Fit, Predict, PredictProba, Result};
use wellfit_kernels_svm::linear::{Hinge, LinearSvc};

fn suite() -> Conformance {
    Conformance::new().tolerance(1e-4).cases(4).large_rows(4000)
}

#[test]
fn the_squared_hinge_conforms() {
    suite().classifier(&LinearSvc::new().tol(1e-12));
}

#[test]
fn the_plain_hinge_conforms() {
    suite().classifier(&LinearSvc::new().hinge(Hinge::Plain).tol(1e-12));
}

#[test]
fn it_matches_libsvm_and_liblinear() -> Result<()> {
    let reference = Reference::parse(include_str!("../../linear-models/tests/penalised.json"));
    let (x, svm) = (reference.matrix("x"), LinearSvc::new().c(0.5).tol(1e-12));
    let plain = svm.clone().hinge(Hinge::Plain).fit(&x, &reference.labels("two"))?;
    reference.assert(
        "hinge",
        &[plain.coefficients().as_slice(), &plain.intercepts()].concat(),
        1e-4,
    );
    let squared = svm.intercept(false).fit(&x, &reference.labels("three"))?;
    reference.assert_matrix("squared_hinge", &squared.coefficients(), 1e-5);
    Ok(())
}

#[test]
fn probabilities_agree_with_predictions_on_tiny_data() -> Result<()> {
    let (x, y) = (dmatrix![0.0; 1.0; 10.0; 11.0], [0, 0, 1, 1]);
    for (hinge, folds) in [(Hinge::Plain, None), (Hinge::Squared, None), (Hinge::Plain, Some(2))] {
        let model = LinearSvc::new().hinge(hinge).calibration_folds(folds).fit(&x, &y)?;
        let p = model.predict_proba(&x)?.of(&1).unwrap().to_vec();
        assert!(
            model.predict(&x)? == y && p.is_sorted_by(|a, b| a < b) && p[1] < 0.5 && p[2] > 0.5
        );
    }
    Ok(())
}

#[test]
fn the_duals_calibrate_about_as_refits_do() -> Result<()> {
    let Case { x, labels, .. } = Case::new(600, 40, 2, 1);
    let sharpness =
        |folds| LinearSvc::new().calibration_folds(folds).fit(&x, &labels).map(|m| m.sharpness());
    assert_close(&[sharpness(None)? / sharpness(Some(20))?], &[1.0], 0.2);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn wide_sparse_fits_are_optimal(c in 0.1..3.0, seed: u64) {
        let Case { x, labels, .. } = Case::new(150, 600, 2, seed);
        let dense = x.map(|value| if value.abs() > 2.0 { 0.1 * value } else { 0.0 });
        let (x, svm) = (CsrMatrix::from(&dense), LinearSvc::new().c(c).tol(1e-12));
        let signs = DMatrix::from_fn(150, 1, |row, _| if labels[row] > 2 { 1.0 } else { -1.0 });
        let model = svm.fit(&x, &labels)?;
        let duals = model.decision_function(&x)?.zip_map(&signs, |score, sign| 2.0 * c * sign * (1.0 - sign * score).max(0.0));
        assert_close(model.coefficients().as_slice(), (duals.transpose() * &dense).as_slice(), 1e-4);
        prop_assert!(duals.sum().abs() < 1e-3);

        // With fewer rows than columns, the coefficients determine the duals.
        let model = svm.hinge(Hinge::Plain).fit(&x, &labels)?;
        let duals = (&dense * dense.transpose()).lu().solve(&(&dense * model.coefficients().transpose())).unwrap();
        prop_assert!(duals.sum().abs() < 1e-3);
        for ((dual, sign), score) in duals.iter().zip(&signs).zip(&model.decision_function(&x)?) {
            let size = dual * sign;
            assert_close(&[size], &[(size + 1.0 - sign * score).clamp(0.0, c)], 1e-4);
        }
    }
}
