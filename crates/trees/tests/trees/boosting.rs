use wellfit_conformance::{Case, assert_close, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{
    ClassWeight, Dataset, Fit, PartialFit, Predict, PredictProba, Result, StopReason,
};
use wellfit_core_linalg::Real;
use wellfit_optim::{AbsoluteLoss, HuberLoss, Loss, PoissonLoss, QuantileLoss, SquaredLoss};
use wellfit_persist::Persist;
use wellfit_trees::*;

use crate::{column, mixed, reference};

#[test]
fn leaves_match_xgboost() -> Result<()> {
    fn like_xgboost<G>(boosting: GradientBoosting<G>) -> GradientBoosting<G> {
        let shape = boosting.growth(Growth::DepthWise).max_depth(3).min_samples_leaf(1);
        shape.rounds(4).learning_rate(0.3).l2(2.0).min_child_weight(1.5)
    }
    let stored = reference();
    let (x, y, labels, w) =
        (stored.matrix("few"), stored.values("y"), stored.labels("two"), stored.values("w"));
    let regressor = like_xgboost(GradientBoostingRegressor::new())
        .l1(0.5)
        .min_gain(2.0)
        .fit_dataset(Dataset::new(&x, &y).weights(&w))?;
    let classifier = like_xgboost(GradientBoostingClassifier::new())
        .fit_dataset(Dataset::new(&x, &labels).weights(&w))?;
    for (name, model) in [("xgb_squared", &*regressor), ("xgb_logistic", &*classifier)] {
        let nodes =
            model.trees().iter().flat_map(|tree| (0..tree.n_nodes()).map(|node| tree.node(node)));
        let mut leaves: Vec<f64> = nodes
            .filter_map(|node| if let NodeView::Leaf(own) = node { Some(own[0].1) } else { None })
            .collect();
        leaves.sort_by(f64::total_cmp);
        stored.assert(&format!("{name}_leaves"), &leaves, 1e-5);
        stored.assert_matrix(&format!("{name}_scores"), &model.raw_scores(&x.rows(0, 30))?, 1e-5);
    }
    Ok(())
}

#[test]
fn first_order_boosting_fits_residuals() -> Result<()> {
    let stored = reference();
    let (x, y) = (stored.matrix("x"), stored.values("y"));
    let classic = GradientBoostingRegressor::new()
        .order(Order::First)
        .l2(0.0)
        .rounds(5)
        .max_depth(2)
        .min_samples_leaf(8);
    stored.assert("classic", &classic.fit(&x, &y)?.predict(&x.rows(0, 30))?, 1e-6);

    // The residuals of an even guess are ±1/2, and its curvature is 1/4.
    let (x, stump) = (
        dmatrix![0.0; 1.0],
        GradientBoostingClassifier::new().rounds(1).min_samples_leaf(1).l2(0.0),
    );
    for (order, step) in [(Order::First, 0.05), (Order::Second, 0.2)] {
        assert_close(
            stump.clone().order(order).fit(&x, &[0, 1])?.raw_scores(&x)?.as_slice(),
            &[-step, step],
            1e-12,
        );
    }
    Ok(())
}

#[test]
fn close_values_and_missing_ones_survive_saving() -> Result<()> {
    let check = |x: DMatrix<f64>, y: Vec<usize>, queries: DMatrix<f64>, expected: [usize; 3]| {
        let model = GradientBoostingClassifier::new().fit(&x, &y)?;
        let loaded = GradientBoostingClassifierModel::<usize>::from_bytes(&model.to_bytes()?)?;
        assert_eq!(loaded.predict(&queries)?, expected);
        assert_eq!(loaded.predict_proba(&queries)?, model.predict_proba(&queries)?);
        Ok(())
    };
    let days = DMatrix::from_fn(150, 1, |row, _| (20_250_315 + row % 3) as f64);
    check(
        days.clone(),
        (0..150).map(|row| row % 3 % 2).collect(),
        days.rows(0, 3).into(),
        [0, 1, 0],
    )?;
    let gaps =
        DMatrix::from_fn(100, 1, |row, _| if row < 50 { row as f64 + 1.0 } else { f64::NAN });
    check(gaps, (0..100).map(|row| row / 50).collect(), dmatrix![25.0; 1e300; f64::NAN], [0, 0, 1])
}

/// Squared error around twice the target.
struct Doubling;

impl Loss for Doubling {
    type Target = f64;

    fn baseline(&self, _: &[f64], _: Option<&[f64]>) -> Vec<f64> {
        vec![0.0]
    }

    fn evaluate<T: Real>(
        &self,
        targets: &[f64],
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64 {
        SquaredLoss.evaluate(
            &targets.iter().map(|y| 2.0 * y).collect::<Vec<_>>(),
            weights,
            scores,
            curvature,
        )
    }
}

#[test]
fn each_loss_finds_its_own_centre() -> Result<()> {
    // Each of two groups has 0 to 99 and one outlier; the second is 10 times the first.
    let x = DMatrix::from_fn(202, 1, |row, _| (row % 2) as f64);
    let y: Vec<f64> = (0..202).map(|row| if row < 200 { f64::from(row / 2) } else { 5150.0 } * (1.0 + 9.0 * x[row as usize])).collect();
    let (boosting, both) = (|| GradientBoostingRegressor::new().rounds(400).tol(0.0), x.rows(0, 2));
    assert_close(&boosting().fit(&x, &y)?.predict(&both)?, &[100.0, 1000.0], 1e-4);
    assert_close(
        &boosting().loss(PoissonLoss).fit(&x, &y)?.predict(&both)?,
        &[100.0, 1000.0],
        1e-4,
    );
    assert_close(&boosting().loss(Doubling).fit(&x, &y)?.predict(&both)?, &[200.0, 2000.0], 1e-4);
    assert_close(&boosting().loss(AbsoluteLoss).fit(&x, &y)?.predict(&both)?, &[50.0, 500.0], 1e-2);
    assert_close(
        &boosting().loss(HuberLoss { delta: 5.0 }).fit(&x, &y)?.predict(&both)?,
        &[50.0, 500.0],
        1e-2,
    );
    assert_close(
        &boosting().loss(QuantileLoss { quantile: 0.9 }).fit(&x, &y)?.predict(&both)?,
        &[90.0, 900.0],
        1e-2,
    );
    for unit in [1e-60, 1e60] {
        let found =
            boosting().fit(&x, &y.iter().map(|y| y * unit).collect::<Vec<_>>())?.predict(&both)?;
        assert_close(&[found[0] / unit], &[100.0], 1e-4);
    }
    assert_refused(
        boosting().fit(&x, &y.iter().map(|y| y * 1e200).collect::<Vec<_>>()),
        "overflows",
    );
    Ok(())
}

#[test]
fn monotone_constraints_hold_for_every_row() -> Result<()> {
    let Case { x, y, .. } = Case::new(600, 3, 2, 0);
    let free = GradientBoostingRegressor::new().rounds(20).min_samples_leaf(3);
    let bound = free.clone().monotone([(0, Monotone::Increasing), (1, Monotone::Decreasing)]);
    let holds = |model: GradientBoostingRegressorModel| {
        [(0, 0.1), (1, -0.1)].into_iter().all(|(col, step)| {
            let moved = model
                .predict(
                    &x.map_with_location(|_, at, value| value + if at == col { step } else { 0.0 }),
                )
                .unwrap();
            moved
                .iter()
                .zip(model.predict(&x).unwrap())
                .all(|(after, before)| *after >= before - 1e-12)
        }) && model.trees()[0].n_leaves() > 2
    };
    assert!(
        !holds(free.fit(&x, &y)?)
            && holds(bound.fit(&x, &y)?)
            && holds(bound.loss(AbsoluteLoss).fit(&x, &y)?)
    );
    Ok(())
}

#[test]
fn it_stops_early_and_keeps_the_best_round() -> Result<()> {
    let case = mixed(900, 2);
    let (train, held) = (case.take(&Vec::from_iter(0..600)), case.take(&Vec::from_iter(600..900)));
    let boosting = GradientBoostingRegressor::new().rounds(1000).categorical([0]).row_share(0.7);
    let model =
        boosting.fit_dataset(Dataset::new(&train.x, &train.y).validation(&held.x, &held.y))?;
    let record = model.training();
    assert_eq!(
        (record.stop, record.validation_losses.len(), model.trees().len()),
        (StopReason::Converged, record.rounds + 11, record.rounds)
    );
    for (part, losses) in [(&train, &record.train_losses), (&held, &record.validation_losses)] {
        let loss = SquaredLoss.evaluate(&part.y, None, &mut model.predict(&part.x)?, None);
        assert_close(&[loss / part.y.len() as f64], &[losses[record.rounds]], 1e-12);
    }
    assert!(
        record
            .validation_losses
            .iter()
            .all(|&loss| loss >= record.validation_losses[record.rounds])
    );
    assert!((5..200).contains(
        &boosting.clone().validation_share(0.2).fit(&case.x, &case.y)?.training().rounds
    ));
    assert_eq!(boosting.tol(0.05).fit(&case.x, &case.y)?.training().stop, StopReason::Converged);
    Ok(())
}

#[test]
fn continuing_equals_one_longer_fit() -> Result<()> {
    let Case { x, labels, .. } = mixed(400, 3);
    let boosting = GradientBoostingClassifier::new()
        .rounds(4)
        .categorical([0])
        .row_share(0.8)
        .column_share(0.5);
    let mut model = boosting.fit(&x, &labels)?;
    assert_refused(
        boosting.partial_fit(&mut model, Dataset::new(&x, &vec![99; 400])),
        "no training row has this class",
    );
    boosting.partial_fit(&mut model, Dataset::new(&x, &labels))?;
    assert_eq!(model, boosting.rounds(8).fit(&x, &labels)?);
    Ok(())
}

#[test]
fn growth_categories_and_class_weights_are_obeyed() -> Result<()> {
    let x = DMatrix::from_fn(640, 1, |row, _| (row % 32) as f64);
    let one = || GradientBoostingRegressor::new().rounds(1).learning_rate(1.0).l2(0.0);
    let steep: Vec<f64> = x
        .iter()
        .map(|&x| {
            if x < 16.0 {
                (x / 8.0).floor()
            } else {
                100.0 + [0.0, 20.0, 30.0, 30.0][x as usize / 4 - 4]
            }
        })
        .collect();
    let depth = |growth| {
        one().max_leaves(4).growth(growth).fit(&x, &steep).map(|model| model.trees()[0].depth())
    };
    assert_eq!((depth(Growth::DepthWise)?, depth(Growth::LeafWise)?), (2, 3));
    let odd: Vec<f64> = x.iter().map(|x| x % 2.0).collect();
    assert_close(&one().max_leaves(2).categorical([0]).fit(&x, &odd)?.predict(&x)?, &odd, 1e-7);

    let (x, balanced) =
        (column(&[0.0; 4]), GradientBoostingClassifier::new().class_weight(ClassWeight::Balanced));
    assert_close(
        balanced.fit(&x, &[0, 0, 0, 1])?.predict_proba(&x)?.values.as_slice(),
        &[0.5; 8],
        1e-7,
    );
    Ok(())
}
