//! Feature selection.

use wellfit_conformance::{Check, Conformance, Reference, assert_refused};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{Fit, FitTransform, Result};
use wellfit_linear_models::Ridge;
use wellfit_preprocessing::*;

#[test]
fn they_conform() {
    let suite = Conformance::new().cases(3).large_rows(3000);
    let suite = (suite.exempt(Check::Offsets, "the values pass through as they are"))
        .exempt(Check::WeightsMatter, "weights change the scores, but need not change the choice");
    suite.clone().takes_missing().transformer(&VarianceThreshold::new());
    let suite =
        suite.exempt(Check::Missing, "fitting refuses a missing value, but the model passes it on");
    suite.transformer(&SelectBest::new(1, Correlation));
    suite.transformer(&SelectByWeights::new(Ridge::new(), Keep::AboveMean));
    suite.transformer(&RecursiveElimination::new(Ridge::new(), 1).step(0.5));
}

#[test]
fn a_columns_unit_does_not_decide_whether_it_is_kept() -> Result<()> {
    let reference = Reference::parse(include_str!("../text_and_selection.json"));
    let (mut x, y) = (reference.matrix("x"), reference.values("y"));
    x.column_mut(0).scale_mut(1e6);
    assert_eq!(SelectByWeights::new(Ridge::new(), Keep::Best(2)).fit(&x, &y)?.kept(), [0, 2]);
    assert_eq!(RecursiveElimination::new(Ridge::new(), 2).fit(&x, &y)?.kept(), [0, 2]);
    Ok(())
}

#[test]
fn scores_match_scikit_learn_on_sparse_input() -> Result<()> {
    let reference = Reference::parse(include_str!("../text_and_selection.json"));
    let (dense, y, labels) =
        (reference.matrix("x"), reference.values("y"), reference.labels("three"));
    let x = CsrMatrix::from(&dense);
    reference.assert("correlation", SelectBest::new(1, Correlation).fit(&x, &y)?.scores(), 1e-10);
    reference.assert("anova", SelectBest::new(1, Anova).fit(&x, &labels)?.scores(), 1e-10);
    reference.assert(
        "chi_squared",
        SelectBest::new(1, ChiSquared).fit(&dense.abs(), &labels)?.scores(),
        1e-10,
    );
    let (model, kept) = RecursiveElimination::new(Ridge::new(), 2).fit_transform(&x, &y)?;
    reference.assert(
        "eliminated",
        &model.kept().iter().map(|&col| col as f64).collect::<Vec<_>>(),
        0.0,
    );
    assert!(kept.as_sparse().is_some() && kept.to_matrix() == dense.select_columns(model.kept()));
    assert_refused(SelectBest::new(5, Anova).fit(&x, &labels), "from 1 to the 4 columns");
    assert_refused(SelectBest::new(1, ChiSquared).fit(&x, &labels), "needs counts");
    Ok(())
}
