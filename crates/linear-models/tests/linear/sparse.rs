//! Sparse input.

use nalgebra::DMatrix;
use wellfit_conformance::{Case, assert_close, assert_refused, with_threads};
use wellfit_core::nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};
use wellfit_core::{Fit, Predict, PredictProba, Result};
use wellfit_linear_models::*;

/// Eight values in each row, a number and one of three classes.
fn scattered(rows: usize, cols: usize) -> (CsrMatrix<f64>, Vec<f64>, Vec<u32>) {
    let (case, mut entries) = (Case::new(rows, 8, 3, 1), CooMatrix::new(rows, cols));
    for (at, value) in case.x.iter().enumerate() {
        entries.push(at % rows, (value * 4096.0).abs() as usize * 7919 % cols, 0.3 * value);
    }
    (CsrMatrix::from(&entries), case.y, case.labels)
}

#[test]
fn sparse_and_dense_fits_agree_on_every_route() -> Result<()> {
    for (rows, cols) in [(200, 70), (500, 600)] {
        let (x, y, labels) = scattered(rows, cols);
        let (dense, columns) = (DMatrix::from(&x), CscMatrix::from(&x));
        let two: Vec<bool> = labels.iter().map(|&label| label > 2).collect();
        let sizes: Vec<f64> = y.iter().map(|y| y.abs()).collect();
        macro_rules! agree {
            ($($estimator:expr, $y:expr => $outputs:ident $(.$field:ident)?;)*) => {$(
                let expected = $estimator.fit(&dense, $y)?.$outputs(&dense)?$(.$field)?;
                assert_close($estimator.fit(&columns, $y)?.$outputs(&x)?$(.$field)?.as_slice(), expected.as_slice(), 1e-3);
            )*};
        }
        agree! {
            LinearRegression::new(), &y => predict;
            Ridge::new(), &y => predict;
            RidgeCv::new().alphas([0.1, 100.0]).folds(3), &y => predict;
            Lasso::new().alpha(0.001).tol(1e-9), &y => predict;
            PoissonRegression::new().alpha(0.01), &sizes => predict;
            HuberRegression::new().alpha(1.0), &y => predict;
            QuantileRegression::new().alpha(0.01).quantile(0.701), &y => predict;
            SgdRegressor::new(), &y => predict;
            LogisticRegression::new(), &two => predict_proba.values;
            LogisticRegression::new(), &labels => predict_proba.values;
            LogisticRegression::new().c(10.0).l1_ratio(0.5), &two => predict_proba.values;
            GaussianNaiveBayes::new().smoothing(0.01), &labels => predict_proba.values;
        }
    }
    Ok(())
}

#[test]
fn memory_follows_the_non_zeros() -> Result<()> {
    // A dense copy would take 1.6 GB, and either Gram matrix at least 200 MB.
    let (x, y, labels) = scattered(5000, 40_000);
    let two: Vec<bool> = labels.iter().map(|&label| label > 2).collect();
    let fit_all = || -> Result<()> {
        Ridge::new().fit(&x, &y)?;
        Lasso::new().alpha(3e-4).fit(&x, &y)?;
        SgdRegressor::new().epochs(2).fit(&x, &y)?;
        LogisticRegression::new().fit(&x, &two)?;
        LogisticRegression::new().l1_ratio(1.0).fit(&x, &two).map(drop)
    };
    let used = with_threads(1, || allocation_counter::measure(|| fit_all().unwrap()));
    assert!(used.bytes_max < 12_000_000, "{used:?}");
    let run = |threads| with_threads(threads, || LogisticRegression::new().fit(&x, &two));
    assert_eq!(run(1)?, run(7)?);
    Ok(())
}

#[test]
fn a_stored_nan_is_named() {
    let (mut x, y, labels) = scattered(600, 900);
    x.values_mut()[0] = f64::NAN;
    assert_refused(Ridge::new().fit(&x, &y), "row 0");
    assert_refused(Lasso::new().fit(&x, &y), "row 0");
    assert_refused(LogisticRegression::new().fit(&x, &labels), "row 0");
}
