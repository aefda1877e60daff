use proptest::prelude::*;
use wellfit_conformance::{Case, Conformance, assert_close, assert_refused, seeded};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{ClassWeight, Dataset, DecisionFunction, Fit, PredictProba, Result, StopReason};
use wellfit_linear_models::{LogisticModel, LogisticRegression};

use crate::reference;

fn parameters<L>(model: &LogisticModel<L>) -> DMatrix<f64> {
    let last = model.inputs().len();
    let mut all = model.coefficients().insert_column(last, 0.0);
    all.column_mut(last).copy_from_slice(&model.intercepts());
    all
}

/// The penalised loss of a model.
fn objective(model: &LogisticModel<u32>, case: &Case, c: f64) -> Result<f64> {
    let found = model.predict_proba(&case.x)?;
    let loss: f64 = case
        .labels
        .iter()
        .enumerate()
        .map(|(row, label)| -found.of(label).unwrap()[row].ln())
        .sum();
    Ok(loss + model.coefficients().norm_squared() / (2.0 * c))
}

#[test]
fn keeps_the_contract() {
    Conformance::new().tolerance(2e-4).classifier(&LogisticRegression::new());
    Conformance::new()
        .tolerance(2e-4)
        .cases(3)
        .classifier(&LogisticRegression::new().class_weight(ClassWeight::Balanced));
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = reference();
    let (x, w, two, three, base) =
        (r.matrix("x"), r.values("w"), r.labels("two"), r.labels("three"), LogisticRegression::new);
    let multinomial = base().c(2.0).fit(&x, &three)?;
    r.assert_matrix("multinomial_proba", &multinomial.predict_proba(&x.rows(0, 5))?.values, 1e-7);
    for (name, model) in [
        ("logistic", base().c(0.5).fit_dataset(Dataset::new(&x, &two).weights(&w))?),
        ("logistic_origin", base().intercept(false).fit(&x, &two)?),
        ("logistic_free", base().c(f64::INFINITY).fit(&x, &two)?),
        ("multinomial", multinomial),
        ("balanced", base().class_weight(ClassWeight::Balanced).fit(&x, &three)?),
        ("class_weights", base().class_weight(ClassWeight::Given(vec![1.0, 4.0])).fit(&x, &two)?),
    ] {
        r.assert_matrix(name, &parameters(&model), 1e-6);
        assert_eq!(model.stop_reason(), StopReason::Converged);
    }
    Ok(())
}

#[test]
fn probability_columns_follow_the_sorted_classes() -> Result<()> {
    for (x, y) in [
        (dmatrix![3.0; 2.0; 1.0; 0.0; -1.0], [7, 7, 2, 2, 2]),
        (dmatrix![-1.0; 0.0; 1.0; 2.0; 3.0], [2, 2, 2, 7, 7]),
    ] {
        let model = LogisticRegression::new().fit(&x, &y)?;
        let found = model.predict_proba(&dmatrix![3.0])?;
        assert_eq!(*found.classes, [2, 7]);
        assert_close(found.values.as_slice(), &[0.1844, 0.8156], 1e-4);
        assert_close(
            model.decision_function(&dmatrix![3.0])?.as_slice(),
            &[(0.8156_f64 / 0.1844).ln()],
            1e-3,
        );
    }
    Ok(())
}

#[test]
fn a_missed_tolerance_is_an_error_unless_the_budget_is_fixed() -> Result<()> {
    let (case, hurried) = (Case::new(200, 5, 3, 0), LogisticRegression::new().max_iter(1));
    assert_refused(hurried.fit(&case.x, &case.labels), "did not converge in 1 iterations");
    let model = hurried.fixed_budget(true).fit(&case.x, &case.labels)?;
    assert_eq!((model.iterations(), model.stop_reason()), (1, StopReason::BudgetSpent));
    Ok(())
}

#[test]
fn bad_settings_and_hopeless_data_are_named() {
    let (x, y) = (dmatrix![0.0; 1.0; 2.0; 3.0], [0, 0, 1, 1]);
    assert_refused(LogisticRegression::new().c(f64::INFINITY).fit(&x, &y), "separates");
    assert_refused(LogisticRegression::new().c(0.0).fit(&x, &y), "`c` is 0");
    assert_refused(
        LogisticRegression::new().class_weight(ClassWeight::Given(vec![1.0])).fit(&x, &y),
        "class weights",
    );
    assert_refused(
        LogisticRegression::new().fit_dataset(Dataset::new(&x, &y).weights(&[1.0, 1.0, 0.0, 0.0])),
        "two classes",
    );
}

#[test]
fn a_class_without_weight_is_not_learned() -> Result<()> {
    let x = dmatrix![0.0; 1.0; 2.0; 3.0];
    let model = LogisticRegression::new()
        .fit_dataset(Dataset::new(&x, &["a", "b", "c", "b"]).weights(&[0.0, 1.0, 1.0, 1.0]))?;
    assert_eq!(model.classes(), ["b", "c"]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(24))]

    /// The shapes reach every kind of Hessian that the solver builds.
    #[test]
    fn the_default_tolerance_is_really_met(
        (rows, cols) in prop::sample::select(vec![(40, 2), (2000, 8), (1500, 60), (60, 900)]),
        classes in 2_usize..7, power in -3_i32..5, spread in 0_i32..4, seed in 0_u64..1000,
    ) {
        let (mut case, c) = (Case::new(rows, cols, classes, seed), 10_f64.powi(power));
        case.x.set_column(1, &(case.x.column(0) + 0.01 * case.x.column(1)));
        case.x.column_iter_mut().zip(0..).for_each(|(mut column, col)| column *= 10_f64.powi(spread * (col % 3 - 1)));
        let model = LogisticRegression::new().c(c).fit(&case.x, &case.labels)?;
        let tight = LogisticRegression::new().c(c).tol(1e-14).fixed_budget(true).fit(&case.x, &case.labels)?;
        let (found, least) = (objective(&model, &case, c)?, objective(&tight, &case, c)?);
        prop_assert!(found <= least * (1.0 + 1e-7) + 1e-13, "{found} against {least}");
    }

    #[test]
    fn the_gradient_vanishes(cols in 1_usize..30, classes in 3_usize..6, intercept in prop::bool::ANY, seed in 0_u64..1000) {
        let case = Case::new(300, cols, classes, seed);
        let model = LogisticRegression::new().tol(1e-14).intercept(intercept).fit(&case.x, &case.labels)?;
        let found = model.predict_proba(&case.x)?;
        let residuals = DMatrix::from_fn(300, classes, |row, k| f64::from(found.classes[k] == case.labels[row]) - found.values[(row, k)]);
        assert_close((residuals.transpose() * &case.x).as_slice(), model.coefficients().as_slice(), 1e-4);
    }
}
