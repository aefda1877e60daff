//! Importances, dependence and capacity.

use wellfit_conformance::{assert_close, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{Dataset, Estimator, Fit, Result};
use wellfit_data::{Column, Table};
use wellfit_linear_models::{LinearRegression, LogisticRegression, Ridge};
use wellfit_model_selection::capacity::*;
use wellfit_model_selection::*;
use wellfit_preprocessing::{PolynomialFeatures, TableEncoder};

use crate::{even, reference};

#[test]
fn shuffling_costs_twice_a_terms_variance() -> Result<()> {
    let x = even(1000, 3, 0);
    let y: Vec<f64> = x.row_iter().map(|row| row[0] + 3.0 * row[2]).collect();
    let (model, plan) = (LinearRegression::new().fit(&x, &y)?, PermutationImportance::new());
    let ranked = plan.regressor(&model, Dataset::new(&x, &y))?;
    assert_eq!(
        ranked.iter().map(|own| own.column.as_str()).collect::<Vec<_>>(),
        ["x2", "x0", "x1"]
    );
    let losses =
        |ranked: &[Importance]| ranked.iter().map(|own| own.loss.value).collect::<Vec<_>>();
    assert_close(&losses(&ranked), &[6.0, 2.0 / 3.0, 0.0], 0.08);
    let sparse = plan.regressor(&model, Dataset::new(&CsrMatrix::from(&x), &y))?;
    assert_close(&losses(&sparse), &losses(&ranked), 1e-9);
    assert_refused(plan.columns(["x9"]).regressor(&model, Dataset::new(&x, &y)), "closest names");
    Ok(())
}

#[test]
fn a_category_is_one_column_of_a_pipeline() -> Result<()> {
    let shops: Vec<&str> = (0..90).map(|row| ["a", "b", "b", "c", "c", "c"][row % 6]).collect();
    let y: Vec<bool> = shops.iter().map(|&shop| shop == "b").collect();
    let x = Table::new().with("noise", even(90, 1, 0).as_slice().to_vec())?.with("shop", shops)?;
    let model = TableEncoder::new().then(LogisticRegression::new()).fit(&x, &y)?;
    let ranked = PermutationImportance::new().classifier(&model, Dataset::new(&x, &y))?;
    assert!(
        ranked[0].column == "shop" && ranked[0].loss.value > 0.3 && ranked[1].loss.value == 0.0
    );
    let effect = PartialDependence::new("shop").classifier(&model, &x)?;
    assert_eq!(effect.values, Column::from(vec!["c", "b", "a"]));
    assert!(effect.means[(1, 1)] > 0.8 && effect.means[(0, 1)] < 0.2);
    assert_eq!(PartialDependence::new("noise").points(7).classifier(&model, &x)?.values.len(), 7);
    Ok(())
}

#[test]
fn partial_dependence_matches_the_reference() -> Result<()> {
    let stored = reference();
    let x = stored.matrix("x");
    let model = PolynomialFeatures::new().then(Ridge::new()).fit(&x, &stored.values("y"))?;
    let effect = PartialDependence::new("x0").regressor(&model, &x)?;
    stored.assert("grid", &effect.values.numbers().unwrap(), 0.0);
    stored.assert("dependence", effect.means.as_slice(), 1e-9);
    Ok(())
}

#[test]
fn known_classes_shatter_what_they_should() -> Result<()> {
    let (two, lines) = (dmatrix![1.0, 0.0; 0.0, 2.0], Learner(LogisticRegression::new().c(1e6)));
    assert_eq!(counterexample(&OriginSpheres::InsidePositive, &two)?, Some(vec![false, true]));
    assert!(shatters(&OriginSpheres::EitherSide, &two)?);
    assert!(!shatters(&OriginSpheres::EitherSide, &dmatrix![1.0, 0.0; 0.0, 1.0])?);
    assert!(!shatters(&lines, &dmatrix![0.0, 0.0; 1.0, 1.0; 2.0, 2.0])?);
    let square = dmatrix![0.0, 0.0; 0.0, 1.0; 1.0, 0.0; 1.0, 1.0];
    assert_eq!(counterexample(&lines, &square)?, Some(vec![false, true, true, false]));
    assert_eq!(VcSearch::new(3).attempts(10).run(&lines)?.nrows(), 4);

    let rectangles = |points: &DMatrix<f64>, labels: &[bool]| {
        let inside =
            points.select_rows(&(0..labels.len()).filter(|&row| labels[row]).collect::<Vec<_>>());
        let covered = |row: usize| {
            (0..2).all(|col| {
                (inside.column(col).min()..=inside.column(col).max()).contains(&points[(row, col)])
            })
        };
        Ok(inside.is_empty() || (0..labels.len()).all(|row| labels[row] == covered(row)))
    };
    assert_eq!(VcSearch::new(2).run(&rectangles)?.nrows(), 4);
    assert_refused(shatters(&lines, &DMatrix::zeros(21, 2)), "at most 20");
    Ok(())
}
