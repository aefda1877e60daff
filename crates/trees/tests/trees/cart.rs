use proptest::prelude::*;
use wellfit_conformance::{Case, assert_close, seeded};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{ClassWeight, Dataset, Fit, Predict, PredictProba, Result};
use wellfit_persist::Persist;
use wellfit_trees::*;

use crate::{column, reference};

#[test]
fn shallow_trees_make_the_splits_of_scikit_learn() -> Result<()> {
    let stored = reference();
    let (x, y, w) =
        (stored.matrix("x").map(|value| value as f32), stored.values("y"), stored.values("w"));
    let check = |name: &str, model: &Ensemble| {
        let tree = &model.trees()[0];
        let split = |index| match tree.node(index) {
            NodeView::Split { column, condition: Condition::AtMost(limit), .. } => {
                Some([column as f64, limit])
            }
            _ => None,
        };
        let mut splits: Vec<_> = (0..tree.n_nodes()).filter_map(split).collect();
        splits.sort_by(|a, b| a.partial_cmp(b).unwrap());
        stored.assert(&format!("{name}_splits"), splits.as_flattened(), 0.0);
        stored.assert(&format!("{name}_importances"), &model.impurity_importances(), 1e-10);
        model
            .raw_scores(&x.rows(0, 12))
            .map(|found| stored.assert_matrix(&format!("{name}_scores"), &found, 1e-12))
    };
    for (name, labels, criterion) in [
        ("gini_two", "two", ClassCriterion::Gini),
        ("gini", "three", ClassCriterion::Gini),
        ("entropy", "three", ClassCriterion::Entropy),
    ] {
        let tree =
            DecisionTreeClassifier::new().max_depth(3).min_samples_leaf(8).criterion(criterion);
        check(name, &*tree.fit_dataset(Dataset::new(&x, &stored.labels(labels)).weights(&w))?)?;
    }
    let tree = || DecisionTreeRegressor::new().max_depth(3).min_samples_leaf(8);
    for (name, tree) in [
        ("squared", tree()),
        ("absolute", tree().criterion(NumberCriterion::Absolute)),
        ("best_first", tree().max_leaves(6)),
    ] {
        check(name, &*tree.fit_dataset(Dataset::new(&x, &y).weights(&w))?)?;
    }
    Ok(())
}

#[test]
fn the_pruning_path_is_that_of_scikit_learn_and_pruning_follows_it() -> Result<()> {
    let stored = reference();
    let (x, y, w) = (stored.matrix("x"), stored.values("y"), stored.values("w"));
    let (data, tree) =
        (Dataset::new(&x, &y).weights(&w), DecisionTreeRegressor::new().min_samples_leaf(5));
    let path = tree.pruning_path(data)?;
    stored.assert("alphas", &path.alphas, 1e-10);
    stored.assert("impurities", &path.impurities, 1e-10);
    for (step, &alpha) in path.alphas.iter().enumerate() {
        let model = tree.clone().ccp_alpha(alpha).fit_dataset(data)?;
        let error: f64 =
            model.predict(&x)?.iter().zip(&y).zip(&w).map(|((a, b), w)| w * (a - b).powi(2)).sum();
        assert_eq!(model.trees()[0].n_leaves(), path.leaves[step]);
        assert_close(&[error / w.iter().sum::<f64>()], &[path.impurities[step]], 1e-10);
    }
    Ok(())
}

#[test]
fn thresholds_separate_any_two_values() -> Result<()> {
    for pair in [[1.0 + f64::EPSILON, 1.0 + 2.0 * f64::EPSILON], [1e308, 1.7e308], [0.0, 1e-9]] {
        let x = column(&pair);
        for random_cuts in [false, true] {
            let model = DecisionTreeClassifier::new().random_cuts(random_cuts).fit(&x, &[0, 1])?;
            assert_eq!((model.predict(&x)?, model.trees()[0].n_leaves()), (vec![0, 1], 2));
            assert!(
                matches!(model.trees()[0].node(0), NodeView::Split { condition: Condition::AtMost(t), .. } if t.is_finite())
            );
        }
    }
    Ok(())
}

#[test]
fn missing_values_get_their_own_side() -> Result<()> {
    let (nan, tree) = (f64::NAN, DecisionTreeClassifier::new().max_depth(1));
    let x = column(&[4.0, 4.0, 4.0, nan, nan]);
    assert_eq!(tree.fit(&x, &[0, 0, 0, 1, 1])?.predict(&dmatrix![4.0; nan; 1e300])?, [0, 1, 0]);
    let x = column(&[1.0, 2.0, 3.0, 4.0, nan]);
    for y in [[0, 1, 1, 1, 0], [0, 0, 0, 1, 1]] {
        assert_eq!(tree.fit(&x, &y)?.predict(&x)?, y);
    }
    assert_eq!(tree.fit(&x.rows(0, 3), &[0, 1, 1])?.predict(&dmatrix![nan])?, [1]);
    Ok(())
}

#[test]
fn one_split_takes_any_set_of_categories() -> Result<()> {
    let x = column(&[0.0, 1.0, 2.0, 900.0, 5.0, f64::NAN]);
    for criterion in [ClassCriterion::Gini, ClassCriterion::Entropy] {
        let y = [0, 1, 0, 1, 0, 1];
        let model = DecisionTreeClassifier::new()
            .criterion(criterion)
            .max_depth(1)
            .categorical([0])
            .fit(&x, &y)?;
        assert_eq!((model.predict(&x)?, model.predict(&dmatrix![77.0])?), (y.to_vec(), vec![1]));
    }
    let (tree, y) = (
        DecisionTreeRegressor::new().criterion(NumberCriterion::Absolute),
        [1.0, 5.0, 1.0, 5.0, 1.0, 1.0],
    );
    assert_eq!(tree.max_depth(1).categorical([0]).fit(&x, &y)?.predict(&x)?, y);
    Ok(())
}

#[test]
fn class_weights_and_extreme_units_are_respected() -> Result<()> {
    let (x, y) = (column(&[0.0; 4]), [0, 0, 0, 1]);
    let balanced = DecisionTreeClassifier::new().class_weight(ClassWeight::Balanced).fit(&x, &y)?;
    assert_close(balanced.predict_proba(&x)?.values.as_slice(), &[0.5; 8], 1e-15);
    let x = column(&[1.0, 2.0, 3.0, 4.0]);
    for unit in [1e-200, 1e200] {
        let (y, weights) = ([unit, unit, unit, 3.0 * unit], [unit; 4]);
        let model = DecisionTreeRegressor::new()
            .max_depth(1)
            .fit_dataset(Dataset::new(&x, &y).weights(&weights))?;
        assert_eq!(model.predict(&x)?, y);
    }
    Ok(())
}

#[test]
fn fitting_a_chain_needs_no_stack() {
    let fit = || {
        let x = DMatrix::from_fn(4001, 1, |row, _| row as f64);
        let y: Vec<bool> = (0..4001).map(|row| row % 2 == 0).collect();
        let model = DecisionTreeClassifier::new().ccp_alpha(1e-12).fit(&x, &y).unwrap();
        assert_eq!((model.trees()[0].depth(), model.predict(&x).unwrap()), (4000, y));
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(fit).unwrap().join().unwrap();
}

#[test]
fn a_tree_of_100_000_levels_saves_explains_and_drops() -> Result<()> {
    const LEVELS: u64 = 100_000;
    let mut json =
        serde_json::to_value(DecisionTreeRegressor::new().fit(&dmatrix![0.0], &[0.0])?).unwrap();
    let leaf = |level: u64, index: u64| [0x7ff8 << 48 | 1 << 32 | level, 0, index];
    let level = |level: u64| {
        [[(level as f64 + 0.5).to_bits(), 0, 2 * level + 1], leaf(level, 2 * level + 1)]
    };
    let nodes: Vec<_> = (0..LEVELS).flat_map(level).chain([leaf(LEVELS, 2 * LEVELS)]).collect();
    let statistics: Vec<_> =
        (0..=2 * LEVELS).map(|at| [if at % 2 == 1 { 1 } else { LEVELS + 1 - at / 2 }, 1]).collect();
    let entries: Vec<_> = (0..=LEVELS).map(|level| [0, level]).collect();
    json["ensemble"]["trees"][0] = serde_json::json!({ "nodes": nodes, "statistics": statistics, "entries": entries, "sets": [] });
    let model: DecisionTreeRegressorModel = serde_json::from_value(json).unwrap();
    let (model, x) =
        (DecisionTreeRegressorModel::from_bytes(&model.to_bytes()?)?, dmatrix![99_999.0]);
    assert_eq!((model.trees()[0].depth(), model.predict(&x)?), (100_000, vec![99_999.0]));
    assert_close(&[model.shap(&x)?[0].values[0]], &[49_999.0], 1e-9);
    assert!(model.to_text(0)?.len() < 50_000_000);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(24))]

    /// The sizes cover every way of giving slots to ranks.
    #[test]
    fn a_full_tree_fits_its_rows_and_has_no_small_leaf(rows in 2_usize..3000, classes in 2_usize..9, least in 2_usize..9, seed in 0_u64..99) {
        let case = Case::new(rows, 3, classes, seed);
        let tree = DecisionTreeClassifier::new().max_features(MaxFeatures::Count(1)).random_cuts(seed % 3 == 0);
        prop_assert_eq!(tree.fit(&case.x, &case.labels)?.predict(&case.x)?, case.labels.clone());
        let model = tree.min_samples_leaf(least.min(rows)).fit(&case.x, &case.labels)?;
        let tree = &model.trees()[0];
        prop_assert!((0..tree.n_nodes()).all(|node| tree.weight(node) >= least.min(rows) as f64));
    }
}
