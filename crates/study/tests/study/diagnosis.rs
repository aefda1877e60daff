//! Verdicts on problems whose cause is known.

use std::ops::ControlFlow;

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{Dataset, Estimator, Progress, Result, Rows, random};
use wellfit_data::{Table, datasets};
use wellfit_kernels_svm::{Kernel, Svr};
use wellfit_linear_models::{LinearRegression, LogisticRegression, Ridge, SgdRegressor};
use wellfit_model_selection::Cv;
use wellfit_neighbors::KnnRegressor;
use wellfit_preprocessing::{CountVectorizer, TableEncoder};
use wellfit_study::*;
use wellfit_trees::{DecisionTreeRegressor, RandomForestClassifier};

/// Columns from −1 to 1, and `mean` of each row plus noise of up to `noise`.
fn problem(
    rows: usize,
    cols: usize,
    noise: f64,
    mean: fn(&[f64]) -> f64,
) -> (DMatrix<f64>, Vec<f64>) {
    let mut generator = random::generator(rows as u64, cols as u64);
    let mut even = || generator.random_range(-1.0..1.0);
    let x = DMatrix::from_fn(cols, rows, |_, _| even());
    (x.transpose(), x.as_slice().chunks(cols).map(|row| mean(row) + noise * even()).collect())
}

fn plane(x: &[f64]) -> f64 {
    x[0] - x[1]
}

#[track_caller]
fn assert_verdict(diagnosis: &Diagnosis, verdict: Verdict) {
    assert_eq!(diagnosis.verdict, verdict, "{diagnosis}");
}

fn has(diagnosis: &Diagnosis, kind: FindingKind) -> bool {
    diagnosis.findings.iter().any(|finding| finding.kind == kind)
}

#[test]
fn a_line_through_a_curve_is_bias_though_it_beats_the_mean() -> Result<()> {
    let (x, y) = problem(300, 2, 0.05, |x| (x[0] + 1.0).powi(2));
    let found = diagnose(&Ridge::new(), &x, &y)?;
    assert_verdict(&found, Verdict::HighBias);
    assert!(found.model.unwrap().error.value < 0.3 * found.baselines["constant"].error.value);
    assert_eq!(found.remedies[0].kind, RemedyKind::Products);
    assert!(found.confirmation.is_some_and(|own| own.rows == 50 && own.gain.low > 0.0));
    assert!(found.remedies.iter().any(|remedy| remedy.outcome() == "hurts"));
    assert!(found.remedies.is_sorted_by_key(|remedy| -remedy.trial.unwrap().gain.value));
    Ok(())
}

#[test]
fn noise_is_no_bias_and_a_perfect_training_score_no_variance() -> Result<()> {
    let (x, y) = problem(400, 3, 3.0, plane);
    assert_verdict(&diagnose(&Ridge::new(), &x, &y)?, Verdict::GoodFit);
    let (x, y) = problem(500, 3, 0.1, |x| x[0].min(x[1]) + 0.4);
    let labels: Vec<bool> = y.iter().map(|&y| y > 0.0).collect();
    assert_verdict(&diagnose(&RandomForestClassifier::new(), &x, &labels)?, Verdict::GoodFit);
    Ok(())
}

#[test]
fn memorising_is_variance_and_a_simpler_model_cures_it() -> Result<()> {
    let (x, y) = problem(300, 2, 1.0, plane);
    let narrow = Svr::new().kernel(Kernel::rbf(3e3));
    for found in [diagnose(&DecisionTreeRegressor::new(), &x, &y)?, diagnose(&narrow, &x, &y)?] {
        assert_verdict(&found, Verdict::HighVariance);
        assert!(found.remedies.iter().any(|own| own.kind == RemedyKind::Simpler && own.helps()));
    }
    // One neighbour repeats the noise, so half of its squared error is variance.
    let (x, y) = problem(900, 1, 1.0, |x| x[0]);
    let share = diagnose(&KnnRegressor::new().k(1), &x, &y)?.evidence.unwrap().variance_share;
    assert_close(&[share], &[0.5], 0.07);
    Ok(())
}

#[test]
fn choosing_columns_finds_nothing_in_noise() -> Result<()> {
    let (x, y) = problem(90, 200, 1.0, |_| 0.0);
    let found = diagnose(&LinearRegression::new(), &x, &y)?;
    assert_verdict(&found, Verdict::NoSignal);
    assert!(found.advice().is_none());
    let (x, y) = problem(14, 2, 1.0, |_| 0.0);
    assert_verdict(&diagnose(&Ridge::new(), &x, &y)?, Verdict::Inconclusive);
    Ok(())
}

#[test]
fn an_unfinished_fit_is_not_called_bias() -> Result<()> {
    let (x, y) = problem(200, 2, 0.3, plane);
    let mut slow = SgdRegressor::new().epochs(1);
    slow.optimizer.rate = 0.005;
    assert_verdict(&diagnose(&slow, &x, &y)?, Verdict::NotConverged);
    let labels: Vec<bool> = y.iter().map(|&y| y > 0.0).collect();
    let found = diagnose(&LogisticRegression::new().max_iter(1), &x, &labels)?;
    assert_verdict(&found, Verdict::NotConverged);
    assert!(found.remedies.iter().any(|own| own.kind == RemedyKind::Longer && own.helps()));
    Ok(())
}

#[test]
fn a_leak_is_named_and_a_strong_cause_is_not() -> Result<()> {
    let (x, y) = problem(200, 2, 1.0, plane);
    let table =
        Table::from_features(&x)?.with("cube", y.iter().map(|y| y.powi(3)).collect::<Vec<_>>())?;
    let found = diagnose(&Ridge::new(), &table, &y)?;
    assert_verdict(&found, Verdict::Leakage);
    assert_eq!(
        (found.leaks.as_slice(), found.remedies[0].outcome()),
        (&["cube".to_string()][..], "honest")
    );

    let labels: Vec<bool> = y.iter().map(|&y| y > 0.0).collect();
    let refund = labels.iter().zip(&x).map(|(&left, &x)| if left { x } else { f64::NAN });
    let table = Table::from_features(&x)?.with("refund", refund.collect::<Vec<_>>())?;
    let pipeline = TableEncoder::new().then(LogisticRegression::new());
    assert_verdict(&diagnose(&pipeline, &table, &labels)?, Verdict::Leakage);

    let (x, y) = problem(200, 3, 0.1, |x| 3.0 * x[0] + 0.2 * x[1]);
    let found = diagnose(&Ridge::new().alpha(0.01), &x, &y)?;
    assert!(found.verdict == Verdict::GoodFit && has(&found, FindingKind::StrongColumn), "{found}");
    let (x, y) = datasets::iris().split_target("species")?;
    assert!(diagnose(&pipeline, &x, &y)?.leaks.is_empty());
    Ok(())
}

#[test]
fn the_forecast_holds_what_least_squares_is_known_to_reach() -> Result<()> {
    let (x, y) = problem(360, 15, 1.0, plane);
    let more = diagnose(&Ridge::new(), &x, &y)?.more_rows.unwrap();
    assert_eq!(more.forecasts.iter().map(|own| own.rows).collect::<Vec<_>>(), [600, 1200]);
    for Forecast { rows, error, .. } in more.forecasts {
        assert!((error.low..error.high).contains(&((1.0 + 16.0 / rows as f64) / 3.0).sqrt()));
    }
    // Its error peaks where the rows equal the columns.
    let (x, y) = problem(150, 90, 1.0, plane);
    let more = Diagnose::new()
        .budget(0)
        .run(&LinearRegression::new(), Dataset::new(&x, &y))?
        .more_rows
        .unwrap();
    assert!(more.forecasts.is_empty() && more.declined.unwrap().contains("irregular"));
    Ok(())
}

#[test]
fn faults_of_the_data_are_found_and_groups_mend_copies() -> Result<()> {
    let (x, y) = problem(150, 2, 1.0, |_| 0.0);
    let twice: Vec<usize> = (0..300).map(|row| row / 2).collect();
    let (x, y, tree) = (x.take_rows(&twice), y.take_rows(&twice), DecisionTreeRegressor::new());
    assert!(has(&diagnose(&tree, &x, &y)?, FindingKind::Duplicates));
    let grouped = Diagnose::new().run(&tree, Dataset::new(&x, &y).groups(&twice))?;
    assert!(grouped.verdict == Verdict::NoSignal && grouped.findings.is_empty(), "{grouped}");

    let table =
        Table::from_features(&x)?.with("line", (0..300).map(f64::from).collect::<Vec<_>>())?;
    let rare: Vec<bool> = y.iter().map(|&y| y > 0.8).collect();
    let found = Diagnose::new()
        .max_rows(200)
        .run(&LogisticRegression::new(), Dataset::new(&table, &rare))?;
    let kinds: Vec<FindingKind> = found.findings.iter().map(|finding| finding.kind).collect();
    assert_eq!(kinds, [FindingKind::Identifier, FindingKind::Imbalance, FindingKind::Sample]);
    Ok(())
}

#[test]
fn no_remedy_brings_back_the_identifier_of_a_sorted_file() -> Result<()> {
    let (x, _) = problem(200, 2, 0.0, plane);
    let table =
        Table::from_features(&x)?.with("id", (0..200).map(f64::from).collect::<Vec<_>>())?;
    let sorted: Vec<bool> = (0..200).map(|row| row >= 60).collect();
    let found = diagnose(&TableEncoder::new().then(LogisticRegression::new()), &table, &sorted)?;
    assert!(found.verdict == Verdict::NoSignal && has(&found, FindingKind::Identifier), "{found}");
    Ok(())
}

#[test]
fn only_the_working_rows_of_some_weight_decide() -> Result<()> {
    let (x, y) = problem(150, 3, 0.5, plane);
    let (plan, model) = (Diagnose::new().confirm_on(120..150).budget(3), Ridge::new().alpha(500.0));
    let weights: Vec<f64> = (0..150).map(|row| f64::from(row % 3)).collect();
    let run = |y: &Vec<f64>, threads| {
        with_threads(threads, || plan.run(&model, Dataset::new(&x, y).weights(&weights)))
    };
    let found = run(&y, 1)?;
    assert_eq!((&found, found.remedies.len(), found.rows), (&run(&y, 3)?, 3 + 2, 80));
    let spoiled = run(
        &(0..150).map(|row| if row >= 120 || row % 3 == 0 { 99.0 } else { y[row] }).collect(),
        1,
    )?;
    assert_ne!(spoiled.confirmation, found.confirmation);
    assert_eq!(Diagnosis { confirmation: found.confirmation, ..spoiled }, found);
    Ok(())
}

#[test]
fn units_storage_and_folds_do_not_change_the_verdict() -> Result<()> {
    let (x, y) = problem(240, 2, 0.2, |x| x[0] * x[1]);
    let model = LinearRegression::new();
    for scale in [1e-30, 1e30] {
        let y: Vec<f64> = y.iter().map(|y| (y + 1e6) * scale).collect();
        assert_verdict(&diagnose(&model, &x.add_scalar(1e9), &y)?, Verdict::HighBias);
    }
    assert_verdict(&diagnose(&model, &CsrMatrix::from(&x), &y)?, Verdict::HighBias);
    assert_verdict(
        &Diagnose::new().cv(Cv::time_series(4)).run(&model, Dataset::new(&x, &y))?,
        Verdict::HighBias,
    );

    let text = |row: usize| {
        format!("a {} film with w{} and v{}", ["good", "bad"][row % 2], row % 37, row % 41)
    };
    let (texts, liked): (Vec<String>, Vec<bool>) =
        (0..120).map(|row| (text(row), row % 2 == 0)).unzip();
    let timid = CountVectorizer::new().then(LogisticRegression::new().c(1e-3));
    assert_verdict(&diagnose(&timid, &texts, &liked)?, Verdict::HighBias);
    Ok(())
}

#[test]
fn bad_requests_are_refused_and_the_observer_can_cancel() {
    let (x, y) = problem(60, 2, 0.5, plane);
    let (data, ridge) = (Dataset::new(&x, &y), Ridge::new());
    assert_refused(diagnose(&ridge.clone().alpha(-1.0), &x, &y), "alpha");
    assert_refused(diagnose(&ridge, &x, &vec![0.1; 60]), "same target");
    assert_refused(diagnose(&ridge, &x, &y[1..]), "targets");
    assert_refused(diagnose(&ridge, &x.rows(0, 3), &y[..3]), "3 rows");
    assert_refused(Diagnose::new().confirm_on([60]).run(&ridge, data), "row 60");
    let stop = |_: Progress<'_>| ControlFlow::Break(());
    assert_refused(Diagnose::new().run(&ridge, data.observer(&stop)), "cancelled");
}
