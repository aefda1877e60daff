//! The specimens that hold other models.

use std::collections::BTreeMap;

use wellfit::model_selection::{
    CalibrationMethod, ConformalClassifier, ConformalRegressor, TunedThreshold,
};
use wellfit::prelude::*;
use wellfit::study::{MajorityBaseline, MeanBaseline};

use super::answers::{export, run};
use super::inputs::*;
use super::{Answers, Zoo};

pub fn selection(zoo: &mut Zoo) {
    let search = || {
        GridSearch::new(Ridge::new()).axis("alpha", [0.1, 1.0], |ridge, alpha| ridge.alpha = alpha)
    };
    zoo.add(
        "search",
        move || search().folds(2).fit(&*X, &*Y),
        |m, a| {
            a.predicts(m);
            run!(m.report.to_string(), m.report.best().label(), m.report.curves());
        },
    );

    let logistic = LogisticRegression::new;
    for (name, method) in
        [("sigmoid", CalibrationMethod::Sigmoid), ("isotonic", CalibrationMethod::Isotonic)]
    {
        zoo.add(
            name,
            move || Calibrated::new(logistic()).method(method).fit(&*X, &*LABELS),
            |m, a| {
                a.keep(m.predict(&*QUERY));
                a.keep(m.predict_proba(&*QUERY));
            },
        );
    }
    zoo.add(
        "threshold",
        move || TunedThreshold::new(logistic(), Metric::BalancedAccuracy).fit(&*X, &*TWO_LABELS),
        |m, a| {
            a.keep(m.predict(&*QUERY));
            a.keep(Ok(m.threshold()));
        },
    );
    zoo.add(
        "conformal-intervals",
        || ConformalRegressor::calibrate(Ridge::new().fit(&*X, &*Y)?, &*X, &*Y, 0.8),
        |m, a| a.keep(m.intervals(&*QUERY)),
    );
    zoo.add(
        "conformal-sets",
        move || ConformalClassifier::calibrate(logistic().fit(&*X, &*LABELS)?, &*X, &*LABELS, 0.8),
        |m, a| a.keep(m.sets(&*QUERY)),
    );
}

fn studied(model: &mut StudyModel, answers: &mut Answers) {
    answers.keep(model.predict(&*TABLE_QUERY));
    if model.task() == wellfit::study::TaskKind::Classification {
        answers.keep(model.predict_proba(&*TABLE_QUERY));
    }
    run!(model.predict_row(&TABLE_QUERY.row(3), &mut Scratch::new()));
    run!(model.csv_reader(CsvReader::new()));
    export(model);
}

/// A study's model around a pipeline far smaller than any that a study would fit in that family.
fn study_of(variant: &str, pipeline: impl serde::Serialize) -> Result<StudyModel> {
    let fields = ("y", BTreeMap::from([(variant, pipeline)]));
    rmp_serde::from_slice(&rmp_serde::to_vec_named(&fields).unwrap()).map_err(Error::data)
}

pub fn studies(zoo: &mut Zoo) {
    zoo.add("mean", || MeanBaseline.fit(&*X, &*Y), |m, a| a.predicts(m));
    zoo.add("majority", || MajorityBaseline.fit(&*X, &*LABELS), |m, a| a.classifies(m));

    let x = || TABLE.select(["size", "open"]);
    use ModelKind::*;
    for (task, y) in [("regressor", Column::from(Y.clone())), ("classifier", LABELS.clone().into())]
    {
        for kind in [Baseline, Linear, Polynomial, Tree, Svm, Knn] {
            let table = x().and_then(|x| x.with("y", y.clone())).unwrap();
            let fit = move || {
                Ok(Study::new(&table, "y")
                    .model(kind)
                    .folds(2)
                    .diagnose(false)
                    .run()?
                    .model()
                    .clone())
            };
            zoo.add(&format!("study-{kind:?}-{task}").to_lowercase(), fit, studied);
        }
    }

    macro_rules! shrunk {
        ($($name:literal, $variant:literal, $y:ident: $pipeline:expr;)*) => {$(
            zoo.add($name, move || study_of($variant, $pipeline.fit(&x()?, &*$y)?), studied);
        )*};
    }
    let scaled = || TableEncoder::new().then(StandardScaler::new());
    let landmarks = move || scaled().then(Nystroem::new().n_components(2));
    shrunk! {
        "study-forest-regressor", "ForestRegressor", Y:
            TableEncoder::new().then(RandomForestRegressor::new().trees(1).max_depth(1));
        "study-forest-classifier", "ForestClassifier", TWO_LABELS:
            TableEncoder::new().then(RandomForestClassifier::new().trees(1).max_depth(1));
        "study-boosting-regressor", "BoostingRegressor", Y:
            TableEncoder::new().then(GradientBoostingRegressor::new().rounds(1).min_samples_leaf(7));
        "study-boosting-classifier", "BoostingClassifier", TWO_LABELS:
            TableEncoder::new().then(GradientBoostingClassifier::new().rounds(1).min_samples_leaf(7));
        "study-nystroem-regressor", "NystroemRidge", Y: landmarks().then(Ridge::new());
        "study-nystroem-classifier", "NystroemLogistic", TWO_LABELS:
            landmarks().then(LogisticRegression::new());
        "study-mlp-regressor", "MlpRegressor", Y:
            scaled().then(MlpRegressor::new().hidden([2]).epochs(1));
        "study-mlp-classifier", "MlpClassifier", TWO_LABELS:
            scaled().then(MlpClassifier::new().hidden([2]).epochs(1));
    }
}
