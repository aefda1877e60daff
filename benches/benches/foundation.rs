//! Kernels, files, preprocessing, linear models, metrics, search and the study.

use criterion::Criterion;
use wellfit::linalg::{Real, covariance};
use wellfit::prelude::*;
use wellfit_benches::{Problem, SIZES, time_each};

fn matrices(criterion: &mut Criterion, problem: &Problem) -> Result<()> {
    let (Problem { x, y, labels }, mut scratch) = (problem, Scratch::new());
    let (model, row) = (Ridge::new().fit(x, y)?, x.row(0).transpose());
    let (predicted, mut exponents) = (model.predict(x)?, y.clone());
    let search = GridSearch::new(StandardScaler::new().then(Ridge::new())).axis(
        "alpha",
        [0.1, 1.0, 10.0],
        |p, a| p.next.alpha = a,
    );
    time_each!(criterion, problem.name(), {
        "covariance" => covariance(View::of(x).erase(), None, 1.0),
        "sigmoid" => { f64::sigmoid_each(&mut exponents); exponents.first().copied() },
        "standard scaler" => StandardScaler::new().fit_transform(x, &()),
        "min-max scaler" => MinMaxScaler::new().fit_transform(x, &()),
        "robust scaler" => RobustScaler::new().fit_transform(x, &()),
        "imputer" => Imputer::new().fit_transform(x, &()),
        "polynomial features" => PolynomialFeatures::new().fit_transform(&x.columns(0, 10), &()),
        "least squares" => LinearRegression::new().fit(x, y),
        "ridge, leave-one-out" => RidgeCv::new().fit(x, y),
        "ridge, 10 folds" => RidgeCv::new().folds(10).fit(x, y),
        "logistic regression" => LogisticRegression::new().fit(x, labels),
        "predict" => model.predict(x),
        "predict one row" => model.predict_row(row.as_slice(), &mut scratch),
        "r2" => metrics::r2(y, &predicted, None),
        "accuracy" => metrics::accuracy(labels, labels, None),
        "roc auc" => metrics::roc_auc(labels, &predicted, &true, None),
        "grid search" => search.fit(x, y),
    });
    Ok(())
}

fn tables(criterion: &mut Criterion, problem: &Problem) -> Result<()> {
    let towns: Vec<String> =
        problem.x.column(0).iter().map(|value| format!("town {}", (8.0 * value).round())).collect();
    let table = Table::from_features(&problem.x.columns(1, 8))?
        .with("town", towns)?
        .with("y", problem.y.clone())?;
    let (town, mut text) = (table.select(["town"])?, Vec::new());
    CsvWriter::new().write_to(&table, &mut text).map_err(Error::data)?;
    let study = Study::new(&table, "y").model(ModelKind::Linear);
    let model = study.run()?.model().clone();
    let (bytes, record, mut scratch) = (model.to_bytes()?, table.row(0), Scratch::new());
    time_each!(criterion, format!("table of {} rows", table.n_rows()), {
        "read csv" => Table::parse_csv(&text),
        "write csv" => CsvWriter::new().write_to(&table, std::io::sink()),
        "table encoder" => TableEncoder::new().fit_transform(&table, &()),
        "one-hot encoder" => OneHotEncoder::new().fit_transform(&town, &()),
        "ordinal encoder" => OrdinalEncoder::new().fit_transform(&town, &()),
        "target encoder" => TargetEncoder::regression().fit_transform(&town, &problem.y),
        "study" => study.run(),
        "load" => StudyModel::from_bytes(&bytes),
        "predict" => model.predict(&table),
        "predict one row" => model.predict_row(&record, &mut scratch),
    });
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for problem in SIZES.map(Problem::new) {
        matrices(&mut criterion, &problem)?;
        tables(&mut criterion, &problem)?;
    }
    criterion.final_summary();
    Ok(())
}
