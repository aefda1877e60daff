use wellfit_conformance::{Case, assert_close, assert_refused};
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::{ClassWeight, Dataset, Fit, Predict, PredictProba, Result, StopReason};
use wellfit_trees::*;

use crate::{column, reference};

fn squared_error(found: &[f64], truth: &[f64]) -> f64 {
    found.iter().zip(truth).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / truth.len() as f64
}

#[test]
fn averaging_beats_one_tree_and_the_out_of_bag_score_foretells_it() -> Result<()> {
    let case = Case::new(3000, 5, 2, 0);
    let (train, test) =
        (case.take(&Vec::from_iter(0..1500)), case.take(&Vec::from_iter(1500..3000)));
    let (tree, error) =
        (DecisionTreeRegressor::new(), |found: Vec<f64>| squared_error(&found, &test.y));
    let alone = error(tree.fit(&train.x, &train.y)?.predict(&test.x)?);
    let forest = RandomForestRegressor::new().trees(50).out_of_bag(true).fit(&train.x, &train.y)?;
    let extra = RandomForestRegressor::extra_trees().trees(50).fit(&train.x, &train.y)?;
    let bags = Bagging::new(tree).fit(&train.x, &train.y)?;
    for found in [forest.predict(&test.x)?, extra.predict(&test.x)?, bags.predict(&test.x)?] {
        assert!(error(found) < 0.7 * alone);
    }
    let r2 = 1.0 - error(forest.predict(&test.x)?) / error(vec![1.0; 1500]);
    assert_close(&[forest.training().out_of_bag_score.unwrap()], &[r2], 0.06);

    let forest =
        RandomForestClassifier::new().trees(50).out_of_bag(true).fit(&train.x, &train.labels)?;
    let right = forest.predict(&test.x)?.iter().zip(&test.labels).filter(|(a, b)| a == b).count();
    assert_close(&[forest.training().out_of_bag_score.unwrap()], &[right as f64 / 1500.0], 0.04);
    Ok(())
}

#[test]
fn a_forest_obeys_weights_in_distribution() -> Result<()> {
    let (x, y, forest) = (column(&[0.0; 3]), [0, 1, 1], RandomForestClassifier::new().trees(1000));
    let data = Dataset::new(&x, &y).weights(&[6.0, 2.0, 0.0]);
    assert_close(&[forest.fit_dataset(data)?.predict_proba(&x)?.values[0]], &[0.75], 0.02);
    let model = forest
        .row_share(None)
        .class_weight(ClassWeight::Given(vec![1.0, 9.0]))
        .fit_dataset(data)?;
    assert_close(&[model.predict_proba(&x)?.values[0]], &[0.25], 1e-12);
    Ok(())
}

#[test]
fn samme_matches_scikit_learn() -> Result<()> {
    let stored = reference();
    let (x, y, w) = (stored.matrix("x"), stored.labels("three"), stored.values("w"));
    let model = AdaBoostClassifier::new()
        .rounds(8)
        .learning_rate(0.7)
        .fit_dataset(Dataset::new(&x, &y).weights(&w))?;
    stored.assert("ada_votes", model.votes(), 1e-10);
    stored.assert_matrix("ada_proba", &model.predict_proba(&x.rows(0, 12))?.values, 1e-10);
    assert_eq!(model.staged_predict(&x)?.last(), Some(&model.predict(&x)?));
    assert_close(&[model.impurity_importances().iter().sum()], &[1.0], 1e-12);
    Ok(())
}

#[test]
fn a_perfect_learner_ends_adaboost_and_a_useless_one_is_refused() -> Result<()> {
    let x = column(&[1.0, 2.0, 3.0, 4.0]);
    let model = AdaBoostClassifier::new().fit(&x, &[0, 0, 1, 1])?;
    assert_eq!(
        (model.votes(), model.stop_reason(), model.predict(&x)?),
        (&[1.0][..], StopReason::Converged, vec![0, 0, 1, 1])
    );
    assert!(model.predict_proba(&x)?.values.iter().all(|p| p.is_finite()));
    assert_refused(AdaBoostClassifier::new().fit(&dmatrix![1.0; 1.0], &[0, 1]), "chance");
    Ok(())
}

#[test]
fn adaboost_r2_follows_its_formula_with_any_learner() -> Result<()> {
    // The first stump predicts 0, 0, 11, 11: the losses are 0, 0, 1/2, 1/2 and 1 for the last row.
    let (x, y) = (column(&[1.0, 2.0, 3.0, 3.0, 3.0]), [0.0, 0.0, 10.0, 10.0, 13.0]);
    assert_close(&AdaBoostRegressor::new().fit(&x, &y)?.votes()[..1], &[1.5_f64.ln()], 1e-12);
    let squares = AdaBoostRegressor::new().loss(AdaBoostLoss::Square).fit(&x, &y)?;
    assert_close(&squares.votes()[..1], &[(0.7_f64 / 0.3).ln()], 1e-12);

    // A forest of one full-sample stump is a stump that takes the general path.
    let Case { x, y, .. } = Case::new(300, 3, 2, 0);
    let stump = RandomForestRegressor::new()
        .trees(1)
        .row_share(None)
        .max_features(MaxFeatures::All)
        .max_depth(1);
    let boost = AdaBoostRegressor::new().rounds(20).loss(AdaBoostLoss::Exponential);
    let (model, general) = (boost.fit(&x, &y)?, boost.learner(stump).fit(&x, &y)?);
    let stages = model.staged_predict(&x)?;
    assert_close(&general.predict(&x)?, &stages[stages.len() - 1], 1e-10);
    assert!(squared_error(&model.predict(&x)?, &y) < squared_error(&stages[0], &y));
    Ok(())
}
