use wellfit_conformance::{Case, Check, Conformance, assert_close, assert_refused};
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::{
    Dataset, Estimator, Fit, FitTransform, FitUnsupervised, Kind, Result, Scratch, TransformRow,
    Transformer,
};
use wellfit_data::{Column, Table};
use wellfit_preprocessing::*;

use crate::reference;

const DAY: f64 = 86_400.0;

/// 40 rows with every kind of column.
fn mixed() -> Result<Table> {
    let rows = || (0..40_u32).map(f64::from);
    Table::new()
        .with("customer_id", rows().collect::<Vec<_>>())?
        .with("name", rows().map(|row| format!("name {row}")).collect::<Vec<_>>())?
        .with(
            "step",
            rows().map(|row| if row == 3.0 { f64::NAN } else { row }).collect::<Vec<_>>(),
        )?
        .with(
            "code",
            (0..40)
                .map(|row| [Some("1"), Some("2.50"), Some("x"), None][row % 4])
                .collect::<Vec<_>>(),
        )?
        .with("paid", (0..40).map(|row| row % 3 == 0).collect::<Vec<_>>())?
        .with("day", Column::Date(rows().map(|row| (19_723.0 + 10.0 * row) * DAY).collect()))?
        .with("same", vec![7.0; 40])
}

#[test]
fn keeps_the_contract() {
    let suite = Conformance::new()
        .cases(3)
        .exempt(Check::WeightsMatter, "only a weight of 0 changes the categories");
    suite.clone().categorical().transformer(&OneHotEncoder::new());
    suite.clone().categorical().takes_missing().transformer(&OrdinalEncoder::new());
    suite
        .takes_missing()
        .exempt(Check::Offsets, "numbers pass unchanged")
        .transformer(&TableEncoder::new());
    Conformance::new()
        .cases(3)
        .categorical()
        .takes_missing()
        .transformer(&TargetEncoder::regression());
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = reference();
    let kinds = r.matrix("kinds");
    let (numbers, classes) = (
        TargetEncoder::regression().smoothing(4.0),
        TargetEncoder::classification().smoothing(4.0),
    );
    r.assert_matrix(
        "ordinal",
        &OrdinalEncoder::new().fit_transform(&kinds, &())?.1.to_matrix(),
        0.0,
    );
    for (name, model) in [
        ("one_hot", OneHotEncoder::new().fit_unsupervised(&kinds)?),
        ("target_y", numbers.fit(&kinds, &r.values("y"))?),
        ("target_two", classes.fit(&kinds, &r.labels("two"))?),
        ("target_three", classes.fit(&kinds, &r.labels("three"))?),
    ] {
        r.assert_matrix(name, &model.transform(&kinds.rows(0, 8))?.to_matrix(), 1e-12);
    }
    Ok(())
}

#[test]
fn a_missing_value_never_passes_as_an_unseen_category() -> Result<()> {
    let (x, lenient) = (dmatrix![3.0; 5.0; 8.0], OneHotEncoder::new().unseen(Unseen::Ignore));
    assert_refused(
        OneHotEncoder::new().fit_unsupervised(&x)?.transform(&dmatrix![4.0]),
        "no training row has \"4\"",
    );
    assert_eq!(
        lenient.fit_unsupervised(&x)?.transform(&dmatrix![4.0; 9.0])?.to_matrix().sum(),
        0.0
    );
    assert_refused(lenient.fit_unsupervised(&x)?.transform(&dmatrix![f64::NAN]), "missing");
    assert_refused(lenient.fit_unsupervised(&dmatrix![3.0; f64::NAN]), "missing");
    let own =
        lenient.missing(Missing::Category).fit_unsupervised(&x)?.transform(&dmatrix![f64::NAN])?;
    assert_eq!(own.to_matrix(), dmatrix![0.0, 0.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn target_encoding_keeps_a_rows_own_target_out_of_its_features() -> Result<()> {
    let case = Case::new(400, 1, 2, 0);
    let (ids, groups): (Vec<f64>, Vec<usize>) =
        (0..400).map(|row| ((row / 2) as f64, row / 2)).unzip();
    let (table, encoder) =
        (Table::new().with("id", ids)?, TargetEncoder::regression().smoothing(0.0));
    let (model, held_out) =
        encoder.fit_transform_dataset(Dataset::new(&table, &case.y).groups(&groups))?;
    assert!(
        held_out.to_matrix().variance() < 0.01
            && model.transform(&table)?.to_matrix().variance() > 0.1
    );
    Ok(())
}

#[test]
fn a_whole_table_gets_sensible_features() -> Result<()> {
    let table = mixed()?;
    let (model, features) = TableEncoder::new().fit_transform(&table, &())?;
    assert_eq!(
        model.dropped().map(|(name, _)| name).collect::<Vec<_>>(),
        ["customer_id", "name", "same"]
    );
    let names = features.schema().names();
    assert_eq!(
        names[..8],
        [
            "step",
            "step (missing)",
            "code=1",
            "code=2.50",
            "code=x",
            "code=(missing)",
            "paid",
            "day (days since 1970)"
        ]
    );
    // 31 January 2024 was a Wednesday.
    let fourth =
        [20.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 19_753.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0];
    assert_close(features.to_matrix().row(3).transpose().as_slice(), &fourth, 1e-15);
    let mut row = Vec::new();
    model.transform_row(&table.row(3), &mut row, &mut Scratch::new())?;
    assert_close(&row, &fourth, 1e-15);

    let forced = TableEncoder::new()
        .column("customer_id", Treatment::Number)
        .column("paid", Treatment::Category)
        .column("day", Treatment::Drop);
    let names = forced.fit_unsupervised(&table)?.outputs().names();
    assert_eq!((names[0].as_str(), names.last().unwrap().as_str()), ("customer_id", "paid=true"));
    assert_refused(
        TableEncoder::new().column("stp", Treatment::Drop).fit_unsupervised(&table),
        "\"step\"",
    );
    assert_refused(
        TableEncoder::new().fit_unsupervised(&table.select(["same"])?),
        "\"same\" is constant",
    );
    Ok(())
}

#[test]
fn columns_are_matched_by_name_and_by_meaning() -> Result<()> {
    let table = mixed()?.select(["code", "step"])?;
    let model = TableEncoder::new().fit_unsupervised(&table)?;
    let expected = model.transform(&table)?.to_matrix().rows(0, 2).into_owned();
    // In a small file the codes are all numbers, and here the numbers are text.
    let small = Table::new()
        .with("extra", vec![true, false])?
        .with("step", vec!["0", "1"])?
        .with("code", vec![1.0, 2.5])?;
    assert_eq!(model.transform(&small)?.to_matrix(), expected);
    assert_refused(
        model.transform(&small.without(["code"])?.with("Code", vec![1.0, 2.0])?),
        "closest names are \"Code\"",
    );
    assert_refused(
        model.transform(&small.without(["step"])?.with("step", vec!["0", "many"])?),
        "row 1 of \"step\"",
    );
    Ok(())
}

#[test]
fn many_categories_are_pooled_or_target_encoded() -> Result<()> {
    let table = Table::new()
        .with("town", (0..40).map(|row| ["a", "a", "b", "c"][row % 4]).collect::<Vec<_>>())?;
    let few = TableEncoder::new().max_categories(1);
    assert_eq!(few.fit_unsupervised(&table)?.outputs().names(), ["town=a", "town=(other)"]);
    let with_target =
        few.with_target(TargetEncoder::regression()).fit(&table, &Case::new(40, 1, 2, 0).y)?;
    assert_eq!(with_target.outputs().names(), ["town (mean target)"]);
    Ok(())
}

/// Stands for a model that takes categories and missing values itself.
struct Native;

impl Estimator for Native {
    type Task = wellfit_core::Transformation;
    const NATIVE_INPUT: bool = true;
}

impl<X> Fit<X, ()> for Native {
    type Model = ();

    fn fit_dataset(&self, _: Dataset<'_, X, ()>) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_native_model_gets_codes_and_gaps() -> Result<()> {
    let table = mixed()?.select(["step", "code"])?;
    let features =
        TableEncoder::new().then(Native).fit_unsupervised(&table)?.first.transform(&table)?;
    assert_eq!(
        *features.schema().kind(1),
        Kind::Categorical(["1", "2.50", "x"].map(String::from).to_vec())
    );
    assert_close(
        features.to_matrix().rows(2, 2).into_owned().as_slice(),
        &[2.0, f64::NAN, 2.0, f64::NAN],
        0.0,
    );
    let scaled_first =
        TableEncoder::new().then(StandardScaler::new()).then(Native).fit_unsupervised(&table)?;
    assert_eq!(scaled_first.first.first.outputs().len(), 6);
    Ok(())
}

#[test]
fn steps_on_columns_agree_row_by_row() -> Result<()> {
    let table = mixed()?;
    let steps = OnColumns::new(["step"], Imputer::new().then(MinMaxScaler::new()))
        .and(["code"], OrdinalEncoder::new())
        .and(["paid"], Passthrough);
    let (model, features) = steps.fit_transform(&table, &())?;
    assert_eq!(features.schema().names(), ["step", "code", "paid"]);
    let mut row = Vec::new();
    model.transform_row(&table.row(1), &mut row, &mut Scratch::new())?;
    assert_close(&row, &[1.0 / 39.0, 1.0, 0.0], 1e-15);
    assert_close(
        model.transform(&table)?.to_matrix().as_slice(),
        features.to_matrix().as_slice(),
        0.0,
    );
    Ok(())
}
