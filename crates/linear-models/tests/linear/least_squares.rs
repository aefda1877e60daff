use proptest::prelude::*;
use wellfit_conformance::{Case, Conformance, assert_close, assert_refused, seeded};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{Dataset, Fit, Predict, Result};
use wellfit_linear_models::LinearRegression;

use crate::{parameters, reference};

fn assert_digits(found: &[f64], certified: &[f64], digits: i32) {
    let ratios: Vec<f64> =
        found.iter().zip(certified).map(|(found, exact)| found / exact).collect();
    assert_close(&ratios, &vec![1.0; certified.len()], 10_f64.powi(-digits));
}

#[test]
fn keeps_the_contract() {
    Conformance::new().regressor(&LinearRegression::new());
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = reference();
    let (x, y, w, ols) = (r.matrix("x"), r.values("y"), r.values("w"), LinearRegression::new());
    r.assert("ols", &parameters(&ols.fit(&x, &y)?), 1e-11);
    r.assert(
        "ols_weighted",
        &parameters(&ols.fit_dataset(Dataset::new(&x, &y).weights(&w))?),
        1e-11,
    );
    r.assert("ols_origin", &parameters(&ols.clone().intercept(false).fit(&x, &y)?), 1e-11);
    r.assert("ols_wide", &parameters(&ols.fit(&r.matrix("wide"), &y[..12])?), 1e-10);

    let (several, expected) = (ols.fit(&x, &r.matrix("y2"))?, r.matrix("ols_several"));
    assert_close(
        several.coefficients().as_slice(),
        expected.columns(0, 4).into_owned().as_slice(),
        1e-11,
    );
    assert_close(&several.intercepts(), expected.column(4).as_slice(), 1e-11);
    assert_close(several.predict(&x)?.column(0).as_slice(), &ols.fit(&x, &y)?.predict(&x)?, 1e-11);
    Ok(())
}

#[test]
fn gets_nists_certified_longley_values() -> Result<()> {
    let data = reference().matrix("longley");
    let model =
        LinearRegression::new().inference(true).fit(&data.columns(0, 6), &data.column(6))?;
    let values = [
        15.0618722713733,
        -0.0358191792925910,
        -2.02022980381683,
        -1.03322686717359,
        -0.0511041056535807,
        1829.15146461355,
        -3482258.63459582,
    ];
    let errors = [
        84.9149257747669,
        0.0334910077722432,
        0.488399681651699,
        0.214274163161675,
        0.226073200069370,
        455.478499142212,
        890420.383607373,
    ];
    assert_digits(&parameters(&model), &values, 10);
    let inference = model.inference().unwrap();
    let found: Vec<f64> =
        inference.coefficients.iter().chain(&inference.intercept).map(|e| e.std_error).collect();
    assert_digits(&found, &errors, 9);
    assert_digits(&[inference.residual_std], &[304.854073561965], 9);
    Ok(())
}

#[test]
fn gets_nists_certified_wampler1_values() -> Result<()> {
    let x = DMatrix::from_fn(21, 5, |row, col| (row as f64).powi(col as i32 + 1));
    let y: Vec<f64> = x.row_iter().map(|row| 1.0 + row.sum()).collect();
    assert_digits(&parameters(&LinearRegression::new().fit(&x, &y)?), &[1.0; 6], 9);
    Ok(())
}

#[test]
fn p_values_match_scipy() -> Result<()> {
    let (r, ols) = (reference(), LinearRegression::new().inference(true));
    let model = ols.fit(&r.matrix("x").column(3), &r.values("y"))?;
    let (slope, intercept) =
        model.inference().map(|i| (i.coefficients[0], i.intercept.unwrap())).unwrap();
    r.assert(
        "inference",
        &[slope.value, slope.std_error, slope.p_value, intercept.std_error],
        1e-9,
    );

    let x = DMatrix::from_fn(200_000, 1, |step, _| (step as f64).sin());
    let y: Vec<f64> = (0..200_000)
        .map(|step| f64::from(step).powf(1.5).cos() + 0.004 * x[step as usize])
        .collect();
    let slope = ols.fit(&x, &y)?.inference().unwrap().coefficients[0];
    r.assert("inference_many", &[slope.value, slope.std_error, slope.p_value], 1e-7);

    assert_refused(
        ols.fit(&dmatrix![1.0, 2.0; 2.0, 4.0; 3.0, 6.0; 5.0, 10.0], &[1.0, 2.0, 2.0, 4.0]),
        "independent",
    );
    assert_refused(ols.fit(&dmatrix![1.0; 2.0], &[1.0, 2.0]), "more rows");
    Ok(())
}

#[test]
fn a_dependent_column_changes_no_prediction() -> Result<()> {
    let (a, b, y) =
        ([0.1, 0.2, 0.3, 0.4, 0.5], [0.7, 0.1, 0.4, 0.9, 0.2], [1.0, 3.0, 2.0, 5.0, 4.0]);
    let x = DMatrix::from_fn(5, 3, |row, col| [a[row], b[row], b[row] - a[row]][col]);
    let expected = [1.560714, 1.894643, 2.951786, 4.169643, 4.423214];
    assert_close(
        &LinearRegression::new().fit(&x.columns(0, 2), &y)?.predict(&x.columns(0, 2))?,
        &expected,
        1e-6,
    );
    for model in [
        LinearRegression::new().fit(&x, &y)?,
        LinearRegression::new().fit(&x.map(|v| v as f32), &y)?,
    ] {
        assert_close(&model.predict(&x)?, &expected, 1e-6);
        assert_close(model.coefficients(), &[5.708333, 3.255952, -2.452381], 1e-6);
        assert_eq!(model.rank(), 2);
    }
    Ok(())
}

#[test]
fn more_columns_than_rows_give_the_shortest_exact_fit() -> Result<()> {
    let model =
        LinearRegression::new().fit(&dmatrix![1.0, 0.0, 2.0; 0.0, 1.0, 4.0], &[1.0, 7.0])?;
    assert_close(&parameters(&model), &[-1.0, 1.0, 2.0, -2.0], 1e-12);
    // A repeated row takes the route through QR.
    let x = dmatrix![1.0, 0.0, 2.0, 0.0; 0.0, 1.0, 4.0, 0.0; 0.0, 1.0, 4.0, 0.0];
    assert_close(
        &parameters(&LinearRegression::new().fit(&x, &[1.0, 6.0, 8.0])?),
        &[-1.0, 1.0, 2.0, 0.0, -2.0],
        1e-12,
    );
    Ok(())
}

#[test]
fn one_row_and_constant_columns_give_the_mean() -> Result<()> {
    assert_eq!(
        parameters(&LinearRegression::new().fit(&dmatrix![1.0, 2.0], &[5.0])?),
        [0.0, 0.0, 5.0]
    );
    assert_eq!(
        parameters(&LinearRegression::new().fit(&dmatrix![0.1; 0.1; 0.1], &[1.0, 2.0, 3.0])?),
        [0.0, 2.0]
    );
    Ok(())
}

#[test]
fn a_condition_past_the_gram_matrix_is_still_solved() -> Result<()> {
    let case = Case::new(3000, 3, 2, 0);
    let tiny = 2_f64.powi(-28);
    let x = DMatrix::from_fn(3000, 3, |row, col| {
        if col == 1 { case.x[(row, 0)] + tiny * case.x[(row, 1)] } else { case.x[(row, col)] }
    });
    let model = LinearRegression::new().fit(&x, &case.y)?;
    assert_eq!(model.rank(), 3);
    assert_close(
        &model.predict(&x)?,
        &LinearRegression::new().fit(&case.x, &case.y)?.predict(&case.x)?,
        1e-6,
    );
    Ok(())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn units_offsets_and_dependent_columns_change_no_prediction(
        seed in 0_u64..1000, powers in prop::collection::vec(-9_i32..10, 8), offset in prop::bool::ANY,
    ) {
        let case = Case::new(80, 4, 2, seed);
        let x = DMatrix::from_fn(80, 8, |row, col| {
            let value = |col: usize| case.x[(row, col)];
            let plain = [value(0), value(1), value(2), value(3), value(0), value(1) - value(2), value(3), 1.0][col];
            (plain + if offset && col % 2 == 0 { 1e4 } else { 0.0 }) * 10_f64.powi(powers[col])
        });
        let (model, plain) = (LinearRegression::new().fit(&x, &case.y)?, LinearRegression::new().fit(&case.x, &case.y)?);
        prop_assert_eq!(model.rank(), 4);
        assert_close(&model.predict(&x)?, &plain.predict(&case.x)?, 1e-7);
    }

    #[test]
    fn wide_data_in_any_units_is_fitted_exactly(seed in 0_u64..1000, spread in 0_i32..10) {
        let mut case = Case::new(10, 15, 2, seed);
        case.x.column_iter_mut().zip(0..).for_each(|(mut column, col)| column *= 10_f64.powi(spread * (col % 3 - 1)));
        assert_close(&LinearRegression::new().fit(&case.x, &case.y)?.predict(&case.x)?, &case.y, 1e-7);
    }
}
