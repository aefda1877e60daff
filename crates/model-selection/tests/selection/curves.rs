//! Curves, halving, comparisons, and bias and variance.

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Dataset, Estimator, Fit, Predict, Result, Rows};
use wellfit_linear_models::{LinearRegression, LogisticRegression, Ridge};
use wellfit_model_selection::*;
use wellfit_preprocessing::PolynomialFeatures;

use crate::{even, in_order, reference};

/// `3 x₀` with noise of variance a third.
fn plane(rows: usize, cols: usize) -> (DMatrix<f64>, Vec<f64>, Vec<f64>) {
    let (x, noise) = (even(rows, cols, 1), even(rows, 1, 2));
    let truth: Vec<f64> = x.column(0).iter().map(|x| 3.0 * x).collect();
    let y = truth.iter().zip(&noise).map(|(truth, noise)| truth + noise).collect();
    (x, y, truth)
}

#[test]
fn the_validation_curve_and_the_comparison_match_the_reference() -> Result<()> {
    let stored = reference();
    let (x, y) = (stored.matrix("x"), stored.values("y"));
    let data = Dataset::new(&x, &y);
    let plan = ValidationCurve::new(Ridge::new(), "lambda", doubling_grid(), |r, l| r.alpha = l);
    let curve = plan.cv(in_order()).run(data)?;
    stored.assert("train_curve", &curve.train(), 1e-9);
    stored.assert("validation_curve", &curve.validation(), 1e-9);

    let (curved, plan) =
        (PolynomialFeatures::new().then(Ridge::new()), CrossValidation::new(in_order()));
    let found = compare(&curved, &Ridge::new(), data, &plan)?;
    stored.assert("comparison", &[found.advantage.value, found.p_value], 1e-8);
    assert_eq!(compare(&curved, &curved, data, &plan)?.p_value, 1.0);
    assert_refused(
        compare(&curved, &curved, data, &CrossValidation::new(Cv::shuffle_split(1, 0.3))),
        "folds",
    );
    Ok(())
}

#[test]
fn the_learning_curve_of_least_squares_follows_its_theory() -> Result<()> {
    let (x, y, _) = plane(800, 9);
    let plan = LearningCurve::new(Cv::k_fold(5).repeats(8));
    let run = |threads| {
        with_threads(threads, || plan.run(&LinearRegression::new(), Dataset::new(&x, &y)))
    };
    let curve = run(1)?;
    assert_eq!(curve, run(3)?);
    let law = |side: f64| {
        curve.places().iter().map(|n| (1.0 + side * 10.0 / n) / 3.0).collect::<Vec<_>>()
    };
    assert_close(&curve.train(), &law(-1.0), 0.05);
    assert_close(&curve.validation(), &law(1.0), 0.05);
    let whole = cross_validate(&LinearRegression::new(), &x, &y, plan.cv.clone())?;
    assert_close(&curve.points[4].scores.validation, &whole.validation, 1e-9);
    assert_refused(plan.shares([1.5]).run(&Ridge::new(), Dataset::new(&x, &y)), "share");
    Ok(())
}

#[test]
fn growing_rows_keep_rare_classes_and_whole_groups() -> Result<()> {
    let (rows, classes): (Vec<usize>, Vec<u32>) =
        (0..200).map(|row| (row, u32::from(row < 6))).unzip();
    let order = growing_order(&rows, Some(&classes), None, 0);
    assert!([&order[..2], &order[198..]].iter().all(|end| end.iter().any(|&row| row < 6)));
    let groups: Vec<usize> = rows.iter().map(|row| row % 20).collect();
    let order = growing_order(&rows, None, Some(&groups), 0);
    assert_eq!(order.chunk_by(|&a, &b| groups[a] == groups[b]).count(), 20);
    let curve = LearningCurve::new(3)
        .run(&LogisticRegression::new(), Dataset::new(&even(200, 2, 0), &classes))?;
    assert_eq!(curve.points.len(), 5);
    Ok(())
}

#[test]
fn halving_finds_the_winner_on_fewer_rows() -> Result<()> {
    let (x, y, _) = plane(2000, 2);
    let alphas = (0..27).map(|power| 1.6_f64.powi(26 - power));
    let grid = GridSearch::new(Ridge::new()).axis("alpha", alphas, |r, alpha| r.alpha = alpha);
    let (full, halved) = (grid.fit(&x, &y)?.report, grid.clone().halving(3).fit(&x, &y)?.report);
    let ends: Vec<Option<usize>> = halved.ranked().iter().map(|own| own.dropped_at).collect();
    assert_eq!(ends, [vec![None; 3], vec![Some(533); 6], vec![Some(177); 18]].concat());
    assert_close(&[halved.best_scores().mean()], &[full.best_scores().mean()], 1e-4);
    assert_refused(grid.halving(1).fit(&x, &y), "halving factor");
    Ok(())
}

#[test]
fn the_third_part_reports_and_does_not_choose() -> Result<()> {
    let (x, mut y, _) = plane(100, 2);
    let search = GridSearch::new(PolynomialFeatures::new().then(Ridge::new()))
        .axis("degree", 1..=4_usize, |p, degree| p.first.degree = degree)
        .axis("lambda", doubling_grid(), |p, lambda| p.next.alpha = lambda);
    let split = HoldOut::new([0.6, 0.2, 0.2]);
    let found = search.three_way(Dataset::new(&x, &y), split)?;
    let model = found.estimator.fit(&x.take_rows(&found.rows[0]), &y.take_rows(&found.rows[0]))?;
    let plain = |rows: &[usize]| {
        wellfit_metrics::mse(&y.take_rows(rows), &model.predict(&x.take_rows(rows))?, None)
    };
    let reported = [found.report.best_scores().mean(), found.test.mean()];
    assert_close(&reported, &[plain(&found.rows[1])?, plain(&found.rows[2])?], 1e-9);
    assert_eq!(found.report.curves().iter().map(|c| c.points.len()).collect::<Vec<_>>(), [4, 12]);

    found.rows[2].iter().for_each(|&row| y[row] = 1e3);
    assert_eq!(search.three_way(Dataset::new(&x, &y), split)?.estimator, found.estimator);
    assert_refused(search.folds(3).three_way(Dataset::new(&x, &y), split), "cv");
    Ok(())
}

#[test]
fn squared_error_splits_as_theory_says() -> Result<()> {
    let (x, y, truth) = plane(4000, 4);
    let plan = BiasVariance::new().rounds(100).test_share(0.1).resampling(Resampling::Rows(50));
    let models = [Ridge::new().alpha(0.0), Ridge::new().alpha(1e9)];
    let parts = plan.run_each(&models, Dataset::new(&x, &y), Some(&truth))?;
    let near = |found: Estimate, known: f64| {
        assert!(
            (found.value - known).abs() < 3.0 * found.standard_error + 1e-3,
            "{found} for {known}"
        );
        assert!(found.standard_error < 0.1 * known + 1e-3);
    };
    near(parts[0].variance, (1.0 / 50.0 + 4.0 / 44.0) / 3.0);
    near(parts[0].bias.unwrap(), 0.0);
    near(parts[0].noise.unwrap(), 1.0 / 3.0);
    near(parts[1].bias.unwrap(), 3.0);
    assert_close(
        &[parts[1].error.value],
        &[parts[1].bias_and_noise.value + parts[1].variance.value],
        1e-12,
    );

    let unknown = BiasVariance::new().rounds(4).run(&models[0], Dataset::new(&x, &y))?;
    assert!(unknown.bias.is_none() && unknown.to_string().contains("bias + noise"));
    assert_refused(
        plan.resampling(Resampling::Rows(4000)).run(&models[0], Dataset::new(&x, &y)),
        "pool",
    );
    assert_refused(plan.run(&models[0], Dataset::new(&x, &y).weights(&vec![1.0; 4000])), "weights");
    Ok(())
}

#[test]
fn zero_one_loss_has_bias_where_a_line_cannot_follow() -> Result<()> {
    let x = even(1500, 2, 3);
    let plan = BiasVariance::new().rounds(20).resampling(Resampling::Rows(100));
    let parts = |rule: fn(f64, f64) -> bool| {
        let y: Vec<bool> = x.row_iter().map(|row| rule(row[0], row[1])).collect();
        plan.run_each(&[LogisticRegression::new()], Dataset::new(&x, &y), Some(&y))
            .map(|all| all[0])
    };
    let (straight, round) = (parts(|a, b| a > b)?, parts(|a, b| a.hypot(b) < 0.6)?);
    assert!(straight.bias.unwrap().value < 0.02 && straight.variance.value > 0.01);
    assert!((round.bias.unwrap().value - 0.28).abs() < 0.03 && round.noise.unwrap().value == 0.0);
    assert!(straight.net_variance.value <= straight.variance.value + 1e-12);
    Ok(())
}
