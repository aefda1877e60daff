//! The tools of model selection, the diagnosis and the report.

use criterion::Criterion;
use wellfit::model_selection::{
    BiasVariance, Calibrated, ConformalRegressor, LearningCurve, PartialDependence,
    PermutationImportance, TunedThreshold, ValidationCurve, doubling_grid,
};
use wellfit::prelude::*;
use wellfit::study::diagnose;
use wellfit_benches::{Problem, SIZES, time_each};

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for problem in SIZES.map(Problem::new) {
        let Problem { x, y, labels } = &problem;
        let (data, ridge, logistic) = (Dataset::new(x, y), Ridge::new(), LogisticRegression::new());
        let model = ridge.fit(x, y)?;
        let lambdas =
            ValidationCurve::new(ridge.clone(), "lambda", doubling_grid(), |r, l| r.alpha = l);
        let trees = GridSearch::new(DecisionTreeRegressor::new().max_depth(4))
            .axis("min_samples_leaf", (0..9).map(|power| 1 << power), |t, rows| {
                t.min_samples_leaf = rows
            })
            .folds(3);
        time_each!(criterion, format!("diagnosis {}", problem.name()), {
            "learning curve" => LearningCurve::new(5).run(&ridge, data),
            "validation curve" => lambdas.run(data),
            "bias and variance" => BiasVariance::new().run(&ridge, data),
            "grid search" => trees.select(data),
            "halving search" => trees.clone().halving(3).select(data),
            "permutation importance" => PermutationImportance::new().regressor(&model, data),
            "partial dependence" => PartialDependence::new("x0").regressor(&model, x),
            "calibration" => Calibrated::new(logistic.clone()).fit(x, labels),
            "threshold" => TunedThreshold::new(logistic.clone(), Metric::F1).fit(x, labels),
            "conformal intervals" => ConformalRegressor::calibrate(model.clone(), x, y, 0.9),
            "diagnose ridge" => diagnose(&ridge, x, y),
        });
    }
    let table = datasets::penguins();
    let study = Study::new(&table, "species").run()?;
    time_each!(criterion, "diagnosis of penguins", {
        "study" => Study::new(&table, "species").run(),
        "report" => study.report(),
    });
    criterion.final_summary();
    Ok(())
}
