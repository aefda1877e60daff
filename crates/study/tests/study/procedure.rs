//! The whole procedure.

use std::ops::ControlFlow;

use wellfit_conformance::{Check, Conformance, assert_close, assert_refused, with_threads};
use wellfit_core::{
    Dataset, Fit, Predict, PredictProba, PredictRow, Progress, Result, Rows, Scratch,
};
use wellfit_data::{Column, CsvReader, Table, datasets};
use wellfit_persist::Persist;
use wellfit_study::*;

#[test]
fn the_baselines_predict_the_weighted_mean_and_majority() -> Result<()> {
    let x = vec![(); 3];
    assert_eq!(
        MeanBaseline
            .fit_dataset(Dataset::new(&x, &[1.0, 2.0, 5.0]).weights(&[1.0, 0.0, 3.0]))?
            .mean,
        4.0
    );
    let model = MajorityBaseline
        .fit_dataset(Dataset::new(&x, &["a", "a", "b"]).weights(&[1.0, 1.0, 6.0]))?;
    assert_eq!((model.predict(&x)?, model.predict_proba(&x)?.values[0]), (vec!["b"; 3], 0.25));
    let unread = "it never reads the features";
    let suite = Conformance::new().cases(2).takes_missing().exempt(Check::BadInput, unread);
    suite.regressor(&MeanBaseline);
    suite.classifier(&MajorityBaseline);
    Ok(())
}

#[test]
fn the_saved_model_is_the_one_that_was_tested() -> Result<()> {
    let table = datasets::penguins();
    let study = Study::new(&table, "sex").run()?;
    let summary = study.summary();
    assert_eq!(summary.rows, RowCounts { total: 344, without_target: 11, train: 266, test: 67 });
    assert_eq!(summary.task, TaskKind::Classification);
    // An unpruned tree is sure even when it is wrong, so its log loss is worse than a guess's.
    let last: Vec<ModelKind> = summary.leaderboard.iter().rev().take(2).map(|e| e.model).collect();
    assert_eq!(last, [ModelKind::Tree, ModelKind::Baseline]);

    let (model, test) =
        (StudyModel::from_bytes(&study.model().to_bytes()?)?, table.take_rows(study.test_rows()));
    let predicted = model.predict(&test)?;
    let accuracy = wellfit_metrics::accuracy(test.column("sex")?, &predicted, None)?;
    let log_loss =
        wellfit_metrics::log_loss(test.column("sex")?, &model.predict_proba(&test)?, None)?;
    assert_close(
        &[accuracy, log_loss],
        &[summary.test["accuracy"], summary.test["log_loss"]],
        1e-12,
    );
    assert!(accuracy > 0.8);
    assert_eq!(model.predict_row(&test.row(5), &mut Scratch::new())?, predicted.get(5));
    Ok(())
}

#[test]
fn test_rows_have_no_say_in_the_model() -> Result<()> {
    let table = datasets::diabetes();
    let study = Study::new(&table, "progression").run()?;
    let mut spoiled = table.without(["bmi", "progression"])?;
    for name in ["bmi", "progression"] {
        let mut values = table.column(name)?.numbers().unwrap().into_owned();
        study.test_rows().iter().for_each(|&row| values[row] = 1e3 + row as f64);
        spoiled = spoiled.with(name, values)?;
    }
    let spoiled = spoiled.select(table.names())?;
    assert_eq!(Study::new(&spoiled, "progression").run()?.model(), study.model());
    assert!(study.summary().test["r2"] > 0.3 && study.summary().task == TaskKind::Regression);
    Ok(())
}

#[test]
fn the_seed_decides_and_the_threads_do_not() -> Result<()> {
    let table = datasets::iris();
    let run =
        |seed, threads| with_threads(threads, || Study::new(&table, "species").seed(seed).run());
    assert_eq!(
        (run(1, 1)?.summary(), run(1, 1)?.model()),
        (run(1, 7)?.summary(), run(1, 7)?.model())
    );
    assert_ne!(run(1, 1)?.test_rows(), run(2, 1)?.test_rows());
    Ok(())
}

#[test]
fn a_curve_is_found_and_settings_are_obeyed() -> Result<()> {
    let x: Vec<f64> = (0..60).map(|row| f64::from(row) - 30.0).collect();
    let table =
        Table::new().with("y", x.iter().map(|x| x * x).collect::<Vec<_>>())?.with("x", x)?;
    let best = |study: Study<'_>| study.run().map(|result| result.summary().leaderboard[0].model);
    assert_eq!(
        best(Study::new(&table, "y").model(ModelKind::Linear).model(ModelKind::Polynomial))?,
        ModelKind::Polynomial
    );

    let table = table.with("patient", (0..60).map(|row| f64::from(row / 6)).collect::<Vec<_>>())?;
    let study = Study::new(&table, "y")
        .model(ModelKind::Linear)
        .groups("patient")
        .test_share(0.3)
        .folds(3)
        .metric(wellfit_metrics::Metric::Mae)
        .run()?;
    let summary = study.summary();
    assert_eq!(
        (summary.leaderboard.len(), summary.rows.test, summary.folds, summary.metrics[0].as_str()),
        (1, 18, 3, "mae")
    );
    assert!(study.test_rows().chunks(6).all(|rows| rows[0] % 6 == 0 && rows[5] == rows[0] + 5));
    let rows = study.model().csv_reader(CsvReader::new()).parse("note,x\n01/02/2024,007\n")?;
    assert_eq!(study.model().predict(&rows)?.len(), 1);
    Ok(())
}

#[test]
fn trees_find_steps_among_categories_and_gaps() -> Result<()> {
    let shop = |row: u32| format!("shop {}", row % 7);
    let size = |row: u32| if row.is_multiple_of(11) { f64::NAN } else { f64::from(row % 50) };
    let high = |row: u32| (row % 7).is_multiple_of(2) != (size(row) > 15.0);
    let table = Table::new()
        .with("shop", (0..1300).map(shop).collect::<Vec<_>>())?
        .with("size", (0..1300).map(size).collect::<Vec<_>>())?
        .with("y", (0..1300).map(|row| f64::from(high(row))).collect::<Vec<_>>())?;
    for name in ["tree", "forest", "boosting"] {
        for (task, metric) in [(TaskKind::Classification, "accuracy"), (TaskKind::Regression, "r2")]
        {
            let study = Study::new(&table, "y")
                .model(name.parse()?)
                .task(task)
                .folds(2)
                .diagnose(false)
                .run()?;
            assert!(study.summary().test[metric] > 0.9, "{name}: {study}");
            assert_eq!(StudyModel::from_bytes(&study.model().to_bytes()?)?, *study.model());
        }
    }
    Ok(())
}

#[test]
fn targets_are_recognised_or_refused() -> Result<()> {
    let with = |target: Column| {
        Table::new().with("x", (0..30).map(f64::from).collect::<Vec<_>>())?.with("y", target)
    };
    let numbers = |of: fn(i32) -> f64| with((0..30).map(of).collect::<Vec<_>>().into());
    let task = |table: Table| {
        Study::new(&table, "y").diagnose(false).run().map(|study| study.summary().task)
    };
    assert_eq!(task(numbers(|row| f64::from(row % 3))?)?, TaskKind::Classification);
    assert_eq!(task(numbers(|row| f64::from(row % 3) / 2.0)?)?, TaskKind::Regression);
    assert_eq!(
        Study::new(&numbers(|row| f64::from(row % 3))?, "y")
            .task(TaskKind::Regression)
            .run()?
            .model()
            .task(),
        TaskKind::Regression
    );
    assert_refused(task(numbers(|_| 1.0)?), "same value");
    assert_refused(
        task(numbers(|row| if row < 5 { f64::from(row) } else { f64::NAN })?),
        "needs 10 rows",
    );
    assert_refused(task(numbers(|row| 1.0 / f64::from(row - 4))?), "row 4 of \"y\"");
    assert_refused(
        task(with((0..30).map(|row| format!("id{row}")).collect::<Vec<_>>().into())?),
        "too many different values",
    );
    assert_refused(
        Study::new(&datasets::penguins(), "Specie").run(),
        "closest names are \"species\"",
    );
    assert_refused("forrest".parse::<ModelKind>(), "one of baseline, linear");
    Ok(())
}

#[test]
fn the_observer_can_cancel() {
    let stop = |progress: Progress<'_>| {
        if progress.stage == "linear" && progress.done > 5 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert_refused(Study::new(&datasets::iris(), "species").observer(&stop).run(), "cancelled");
}

#[test]
fn kernels_neighbours_and_networks_find_a_ring_and_an_approximation_is_named() -> Result<()> {
    for (name, rows, noted) in
        [("svm", 300, false), ("knn", 300, false), ("mlp", 600, false), ("svm", 20_000, true)]
    {
        let spread = |step: f64| (0..rows).map(move |row| (f64::from(row) * step).fract() - 0.5);
        let (a, b) = (spread(0.618_034), spread(0.414_214));
        let inside = a.clone().zip(b.clone()).map(|(a, b)| f64::from(a.hypot(b) < 0.35));
        let table = Table::new()
            .with("y", inside.collect::<Vec<_>>())?
            .with("a", a.map(|a| 1e3 * a).collect::<Vec<_>>())?
            .with("b", b.collect::<Vec<_>>())?;
        for (task, metric) in [(TaskKind::Classification, "accuracy"), (TaskKind::Regression, "r2")]
        {
            let study = Study::new(&table, "y")
                .model(name.parse()?)
                .task(task)
                .folds(2)
                .diagnose(false)
                .run()?;
            assert!(study.summary().test[metric] > 0.7, "{name}: {study}");
            assert_eq!(study.to_string().contains("Nyström"), noted);
            assert_eq!(StudyModel::from_bytes(&study.model().to_bytes()?)?, *study.model());
        }
    }
    Ok(())
}
