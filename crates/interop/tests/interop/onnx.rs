//! The ignored tests need a Python with `onnx` and `onnxruntime`, which `WELLFIT_PYTHON` names.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value as Json, json};
use wellfit_conformance::{Case, assert_close, assert_refused};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::*;
use wellfit_data::{Column, Table, datasets};
use wellfit_decomposition::Pca;
use wellfit_interop::{OnnxExport, ToOnnx};
use wellfit_kernels_svm::{Kernel, KernelRidge, Nystroem, Svc, Svr};
use wellfit_linear_models::*;
use wellfit_optim::PoissonLoss;
use wellfit_preprocessing::*;
use wellfit_trees::*;

/// Each output's values, column after column, or what the run printed on failing.
pub fn run(export: OnnxExport<'_>, inputs: &Json) -> Result<BTreeMap<String, Vec<String>>> {
    let folder = tempfile::tempdir().unwrap();
    let (model, feeds) = (folder.path().join("model.onnx"), folder.path().join("inputs.json"));
    export.save(&model)?;
    std::fs::write(&feeds, inputs.to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/check_onnx.py");
    let python = std::env::var("WELLFIT_PYTHON").unwrap_or("python3".into());
    let done = Command::new(python).arg(script).args([model, feeds]).output().unwrap();
    serde_json::from_slice(&done.stdout)
        .map_err(|_| Error::data(String::from_utf8_lossy(&done.stderr)))
}

pub fn assert_numbers(found: &[String], expected: &[f64]) {
    let present = |value: f64| if value.is_nan() { -77.0 } else { value };
    let found: Vec<f64> = found.iter().map(|text| present(text.parse().unwrap())).collect();
    assert_close(&found, &Vec::from_iter(expected.iter().copied().map(present)), 1e-5);
}

trait Inputs {
    fn json(&self) -> Json;
}

impl Inputs for DMatrix<f64> {
    fn json(&self) -> Json {
        json!({ "x": Vec::from_iter(self.row_iter().map(|row| Vec::from_iter(row.iter().copied()))) })
    }
}

impl Inputs for Table {
    fn json(&self) -> Json {
        let values = |column: &Column| match column.numbers() {
            Some(numbers) => json!(numbers),
            None => (0..column.len())
                .map(|row| column.to_text().get(row).unwrap_or("").to_owned())
                .collect(),
        };
        self.columns().map(|(name, column)| (name, values(column))).collect()
    }
}

#[track_caller]
fn regressor<X: Inputs>(model: impl ToOnnx + Predict<X, Output = Vec<f64>>, x: &X) -> Result<()> {
    assert_numbers(&run(model.to_onnx(), &x.json())?["prediction"], &model.predict(x)?);
    Ok(())
}

#[track_caller]
fn classifier<X: Inputs, L: ToString>(
    model: impl ToOnnx + Predict<X, Output = Vec<L>> + PredictProba<X>,
    x: &X,
) -> Result<()> {
    let outputs = run(model.to_onnx(), &x.json())?;
    assert_eq!(outputs["label"], Vec::from_iter(model.predict(x)?.iter().map(L::to_string)));
    assert_numbers(&outputs["probabilities"], model.predict_proba(x)?.values.as_slice());
    Ok(())
}

#[track_caller]
fn transformer<X: Inputs>(
    model: impl ToOnnx + Transformer<X, Output = Frame<f64>>,
    x: &X,
) -> Result<()> {
    assert_numbers(
        &run(model.to_onnx(), &x.json())?["features"],
        model.transform(x)?.to_matrix().as_slice(),
    );
    Ok(())
}

/// Rows to fit on and others to ask about, with a first column far from zero.
fn rows(classes: usize) -> (Case, DMatrix<f64>) {
    let case = Case::new(200, 4, classes, 1);
    let case =
        case.with_x(case.x.map_with_location(|_, col, v| if col == 0 { v + 1e6 } else { v }));
    (case.take(&Vec::from_iter(0..120)), case.x.rows(120, 80).into())
}

fn with_gaps(x: &DMatrix<f64>) -> DMatrix<f64> {
    x.map_with_location(|row, col, v| if col > 0 && (row + col) % 7 == 0 { f64::NAN } else { v })
}

#[test]
#[ignore = "needs Python"]
fn numeric_steps_and_linear_models_match() -> Result<()> {
    let (Case { x, y, labels, .. }, new) = rows(3);
    let steps = Imputer::new().indicators(true).then(MinMaxScaler { low: -1.0, high: 2.0 });
    let steps = steps
        .then(PolynomialFeatures::new().degree(3))
        .then(VarianceThreshold::new().threshold(0.3));
    transformer(
        steps.then(Pca::new().components(5).whiten(true)).fit(&with_gaps(&x), &y)?,
        &with_gaps(&new),
    )?;
    regressor(Ridge::new().fit(&x, &y)?, &new)?;
    regressor(StandardScaler::new().then(Lasso::new().alpha(0.01)).fit(&x, &y)?, &new)?;
    regressor(PoissonRegression::new().fit(&x, &Vec::from_iter(y.iter().map(|y| y.abs())))?, &new)?;
    classifier(LogisticRegression::new().fit(&x, &labels)?, &new)?;
    classifier(StandardScaler::new().then(Perceptron::new()).fit(&x, &rows(2).0.labels)?, &new)?;

    let model = LinearRegression::new().fit(&x, &x.columns(1, 2).map(f64::sin))?;
    assert_numbers(
        &run(model.to_onnx(), &new.json())?["prediction"],
        model.predict(&new)?.as_slice(),
    );
    Ok(())
}

#[test]
#[ignore = "needs Python"]
fn trees_match() -> Result<()> {
    let (Case { x, y, labels, .. }, new) = rows(3);
    let (x, new, two) = (with_gaps(&x), with_gaps(&new), rows(2).0.labels);
    let counts = Vec::from_iter(y.iter().map(|y| y.abs()));
    regressor(RandomForestRegressor::new().trees(7).fit(&x, &y)?, &new)?;
    regressor(GradientBoostingRegressor::new().loss(PoissonLoss).fit(&x, &counts)?, &new)?;
    regressor(GradientBoostingRegressor::new().fit(&x, &vec![3.0; 120])?, &new)?;
    regressor(AdaBoostRegressor::new().rounds(9).fit(&x, &y)?, &new)?;
    classifier(DecisionTreeClassifier::new().fit(&x, &two)?, &new)?;
    classifier(RandomForestClassifier::new().trees(8).fit(&x, &labels)?, &new)?;
    classifier(GradientBoostingClassifier::new().fit(&x, &two)?, &new)?;
    classifier(GradientBoostingClassifier::new().fit(&x, &labels)?, &new)?;
    classifier(AdaBoostClassifier::new().rounds(9).fit(&x, &two)?, &new)
}

#[test]
#[ignore = "needs Python"]
fn kernel_models_match() -> Result<()> {
    let (Case { x, y, labels, .. }, new) = rows(5);
    classifier(Svc::rbf().fit(&x, &labels)?, &new)?;
    classifier(Svc::linear().fit(&x, &rows(2).0.labels)?, &new)?;
    classifier(
        StandardScaler::new().then(Svc::new().kernel(Kernel::polynomial(3))).fit(&x, &labels)?,
        &new,
    )?;
    regressor(
        StandardScaler::new().then(Svr::new().kernel(Kernel::sigmoid(0.01, 0.1))).fit(&x, &y)?,
        &new,
    )?;
    regressor(Svr::new().epsilon(1e3).fit(&x, &y)?, &new)?;
    regressor(KernelRidge::new().kernel(Kernel::laplacian(0.3)).fit(&x, &y)?, &new)?;
    regressor(Nystroem::new().n_components(10).then(Ridge::new()).fit(&x, &y)?, &new)
}

#[test]
#[ignore = "needs Python"]
fn networks_match() -> Result<()> {
    use wellfit_nn::{Activation, MlpClassifier, MlpRegressor};
    let (Case { x, y, labels, .. }, new) = rows(3);
    classifier(MlpClassifier::new().epochs(5).fit(&x, &rows(2).0.labels)?, &new)?;
    classifier(
        MlpClassifier::new().epochs(5).activation(Activation::Gelu).fit(&x, &labels)?,
        &new,
    )?;
    regressor(
        MlpRegressor::new().epochs(5).activation(Activation::LeakyRelu(0.2)).fit(&x, &y)?,
        &new,
    )
}

#[test]
#[ignore = "needs Python"]
fn quantized_networks_match_and_stay_small() -> Result<()> {
    use wellfit_nn::{MlpClassifier, Quantizer};
    let (Case { x, labels, .. }, new) = rows(3);
    let exact = MlpClassifier::new().hidden([300, 301]).epochs(2).fit(&x, &labels)?;
    for quantizer in [Quantizer::Dynamic, Quantizer::Calibrated] {
        let mut model = exact.clone();
        model.quantize(quantizer, &x)?;
        assert!(model.to_onnx().to_bytes()?.len() * 7 < exact.to_onnx().to_bytes()?.len() * 2);
        classifier(model, &new)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs Python"]
fn imported_models_match() -> Result<()> {
    let rows = crate::import::reference().matrix("rows");
    for name in ["xgboost_squared.json", "lightgbm_poisson.txt", "lightgbm_zero_missing.txt"] {
        regressor(crate::import::read(name)?, &rows)?;
    }
    for name in ["xgboost_softmax.ubj", "lightgbm_binary.txt"] {
        classifier(crate::import::read(name)?, &rows)?;
    }
    Ok(())
}

/// Categories of every kind, gaps, and dates from 1890 to 2110. Two names are those of outputs.
fn shops(rows: std::ops::Range<usize>) -> Result<Table> {
    let text = rows.map(|row| {
        let gap = |every: usize, cell: String| if row % every == 0 { String::new() } else { cell };
        let (year, month, day) = (1890 + row * 37 % 221, 1 + row * 5 % 12, [1, 28, 15][row % 3]);
        let date = format!("{year}-{month:02}-{day:02} {:02}:30", row * 7 % 24);
        let shop = format!("Straße {}", row * row % if row < 300 { 11 } else { 17 });
        let cells =
            [gap(9, shop), format!("c{}", row % 67), gap(13, date), gap(8, (row % 23).to_string())];
        format!("{},{}\n", cells.join(","), gap(5, (row % 4 == 1).to_string()))
    });
    wellfit_data::CsvReader::new()
        .parse(format!("shop,label,when,v1,open\n{}", String::from_iter(text)))
}

#[test]
#[ignore = "needs Python"]
fn tables_match() -> Result<()> {
    let (x, new) = (shops(0..300)?, shops(200..420)?);
    let y = Vec::from_iter(
        (0..300_usize).map(|row| (row * row % 11 % 3 + row % 67 % 2 + row * 5 % 12 / 6) as f64),
    );
    transformer(
        TableEncoder::new().with_target(TargetEncoder::<Regression>::default()).fit(&x, &y)?,
        &new,
    )?;
    regressor(TableEncoder::new().then(RandomForestRegressor::new().trees(5)).fit(&x, &y)?, &new)?;
    let parts = OnColumns::new(["v1"], OneHotEncoder::new().missing(Missing::Category))
        .and(["v1", "open"], Imputer::new());
    transformer(
        parts.and(["shop"], OrdinalEncoder::new().unseen(Unseen::Ignore)).fit(&x, &y)?,
        &new,
    )?;
    let strict = OnColumns::new(
        ["shop"],
        OneHotEncoder::new().missing(Missing::Category).unseen(Unseen::Error),
    )
    .fit(&x, &y)?;
    assert_refused(run(strict.to_onnx(), &new.json()), "out of data bounds");

    let (x, species) = datasets::penguins().split_target("species")?;
    let pipeline = TableEncoder::new().then(StandardScaler::new()).then(LogisticRegression::new());
    let model = pipeline.fit(&x, &species)?;
    let outputs = run(model.to_onnx().f32(true).probabilities(false), &x.json())?;
    assert_eq!(outputs, BTreeMap::from([("label".into(), model.predict(&x)?)]));
    classifier(TableEncoder::new().then(GradientBoostingClassifier::new()).fit(&x, &species)?, &x)
}

#[test]
fn what_has_no_onnx_form_is_named() -> Result<()> {
    let Case { x, labels, .. } = Case::new(20, 2, 2, 0);
    let model = Svc::new().kernel(Kernel::Precomputed).fit(&(&x * x.transpose()), &labels)?;
    assert_refused(model.to_onnx().to_bytes(), "precomputed kernel");
    let notes = Table::new()
        .with("note", Vec::from_iter((0..20).map(|row| format!("a fine day {row} ago"))))?;
    let model = TableEncoder::new().column("note", Treatment::Text).fit_unsupervised(&notes)?;
    assert_refused(model.to_onnx().to_bytes(), "free text of column \"note\"");
    Ok(())
}
