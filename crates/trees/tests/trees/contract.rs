use wellfit_conformance::{Check, Conformance, assert_refused, with_threads};
use wellfit_core::{Fit, Predict, PredictRow, Result, Scratch};
use wellfit_optim::QuantileLoss;
use wellfit_trees::*;

use crate::mixed;

fn suite() -> Conformance {
    Conformance::new().takes_missing().cases(4).large_rows(4000)
}

fn sampling() -> Conformance {
    suite().exempt(Check::Weights, "rows are drawn at random, so it holds only in distribution")
}

#[test]
fn trees_conform() {
    suite().classifier(&DecisionTreeClassifier::new());
    suite()
        .classifier(&DecisionTreeClassifier::new().criterion(ClassCriterion::Entropy).max_depth(4));
    suite().regressor(&DecisionTreeRegressor::new().ccp_alpha(0.001));
    suite()
        .regressor(&DecisionTreeRegressor::new().criterion(NumberCriterion::Absolute).max_depth(3));
}

#[test]
fn forests_and_bagging_conform() {
    sampling().classifier(&RandomForestClassifier::new().trees(5).out_of_bag(true));
    sampling().regressor(&RandomForestRegressor::new().trees(5));
    suite().regressor(&RandomForestRegressor::extra_trees().trees(4).max_depth(5));
    sampling().classifier(&Bagging::new(DecisionTreeClassifier::new().max_depth(3)).bags(3));
    sampling().regressor(&Bagging::new(DecisionTreeRegressor::new().max_depth(3)).bags(3));
}

#[test]
fn adaboost_conforms() {
    suite().classifier(&AdaBoostClassifier::new().rounds(6));
    suite().regressor(&AdaBoostRegressor::new().rounds(6));
}

#[test]
fn gradient_boosting_conforms() {
    // Leaves of one row keep the row count out of the comparison of weights with copies.
    let suite = suite().tolerance(1e-6);
    suite.classifier(&GradientBoostingClassifier::new().rounds(5).min_samples_leaf(1).max_depth(3));
    let regressor = GradientBoostingRegressor::new().rounds(5).min_samples_leaf(1).max_depth(3);
    suite.regressor(&regressor);
    suite.regressor(&regressor.loss(QuantileLoss { quantile: 0.75 }));
}

#[test]
fn sampling_does_not_depend_on_the_threads() -> Result<()> {
    let case = wellfit_conformance::Case::new(20_000, 10, 5, 0);
    let boosting = GradientBoostingClassifier::new().rounds(3).row_share(0.6).column_share(0.7);
    let forest = RandomForestRegressor::new().trees(4).row_share(0.5);
    let fit = |threads| {
        with_threads(threads, || {
            (boosting.fit(&case.x, &case.labels).ok(), forest.fit(&case.x, &case.y).ok())
        })
    };
    let alone = fit(1);
    assert!(alone.0.is_some() && alone.1.is_some() && alone == fit(2) && alone == fit(7));
    Ok(())
}

#[test]
fn batches_and_single_rows_give_the_same_bits_without_allocating() -> Result<()> {
    fn check<O: Origin>(
        model: TreeRegressor<O>,
        x: &wellfit_core::nalgebra::DMatrix<f64>,
    ) -> Result<()> {
        let (batch, rows, mut scratch) = (model.predict(x)?, x.transpose(), Scratch::new());
        model.predict_row(rows.column(0).as_slice(), &mut scratch)?;
        let allocations = allocation_counter::measure(|| {
            for (row, expected) in rows.as_slice().chunks(x.ncols()).zip(&batch) {
                assert_eq!(model.predict_row(row, &mut scratch).ok(), Some(*expected));
            }
        });
        assert_eq!(allocations.count_total, 0);
        Ok(())
    }
    let case = mixed(700, 2);
    let mut x = case.x.clone();
    [1000.0, -1.0, 0.5, 1e300]
        .into_iter()
        .enumerate()
        .for_each(|(row, unseen)| x[(row, 0)] = unseen);
    x[(5, 2)] = f64::NAN;
    check(
        GradientBoostingRegressor::new()
            .rounds(300)
            .min_samples_leaf(3)
            .categorical([0])
            .fit(&case.x, &case.y)?,
        &x,
    )?;
    check(
        RandomForestRegressor::new()
            .trees(20)
            .max_depth(3)
            .categorical([0])
            .fit(&case.x.map(f64::round), &case.y)?,
        &x,
    )?;
    check(RandomForestRegressor::new().trees(5).categorical([0]).fit(&case.x, &case.y)?, &x)?;
    check(
        RandomForestRegressor::extra_trees()
            .trees(5)
            .max_depth(5)
            .categorical([0])
            .fit(&case.x, &case.y)?,
        &x,
    )
}

#[test]
fn bad_settings_are_named() {
    let case = mixed(60, 3);
    let (x, y) = (&case.x, &case.y);
    let (tree, forest, boosting) =
        (DecisionTreeRegressor::new, RandomForestRegressor::new, GradientBoostingRegressor::new);
    assert_refused(tree().min_samples_leaf(0).fit(x, y), "min_samples_leaf");
    assert_refused(tree().max_features(MaxFeatures::Count(5)).fit(x, y), "from 1 to 4");
    assert_refused(tree().categorical([4]).fit(x, y), "a column below 4");
    assert_refused(tree().categorical([2]).fit(x, y), "not a category code");
    assert_refused(forest().trees(0).fit(x, y), "trees");
    assert_refused(forest().trees(1 << 40).fit(x, y), "max_bytes");
    assert_refused(forest().row_share(None).out_of_bag(true).fit(x, y), "out_of_bag");
    assert_refused(boosting().max_bins(256).fit(x, y), "from 2 to 255");
    assert_refused(boosting().row_share(0.0).fit(x, y), "row_share");
    assert_refused(boosting().loss(QuantileLoss { quantile: 1.0 }).fit(x, y), "quantile");
    assert_refused(boosting().loss(wellfit_optim::PoissonLoss).fit(x, y), "below 0");
    assert_refused(
        boosting().categorical([0]).monotone([(0, Monotone::Increasing)]).fit(x, y),
        "numeric columns",
    );
    let rising = GradientBoostingClassifier::new().monotone([(1, Monotone::Increasing)]);
    assert_refused(rising.fit(x, &case.labels), "three or more classes");
}
