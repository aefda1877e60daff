use wellfit_conformance::assert_refused;
use wellfit_core::{Features, Labels, RealTargets, Result, Rows};
use wellfit_data::{Column, Table, datasets};

#[test]
fn the_bundled_sets_are_whole() -> Result<()> {
    let all = [
        datasets::penguins(),
        datasets::iris(),
        datasets::wine(),
        datasets::breast_cancer(),
        datasets::diabetes(),
    ];
    assert_eq!(
        all.each_ref().map(|table| (table.n_rows(), table.n_cols())),
        [(344, 8), (150, 5), (178, 14), (569, 31), (442, 11)]
    );
    assert_eq!(all[0].column("sex")?.present_rows().len(), 333);
    assert!(all[0].to_string().starts_with("344 rows, 8 columns\nspecies"));
    Ok(())
}

#[test]
fn a_numeric_table_is_a_matrix_whose_columns_are_found_by_name() -> Result<()> {
    let table = Table::new().with("a", vec![1.0, 2.0])?.with("b", vec![true, false])?;
    let shuffled = table.select(["b", "a"])?.with("note", vec!["x", "y"])?;
    assert_eq!(
        shuffled.features_like(&table.features()?.schema())?.dense()?.to_matrix(),
        table.to_frame::<f64>()?.to_matrix()
    );
    assert_refused(shuffled.features(), "TableEncoder");
    assert_refused(table.clone().with("a", vec![0.0; 2]), "two columns");
    assert_refused(table.with("c", vec![0.0]), "expected 2 rows");
    Ok(())
}

#[test]
fn columns_serve_as_targets() -> Result<()> {
    let answers = Table::parse_csv("a,b\nYes,1\nNo,0\nYes,2\n")?;
    assert_eq!(*answers.column("a")?.encode()?.0, ["No", "Yes"]);
    assert_eq!(*answers.take_rows(&[0, 2]).column("b")?.encode()?.0, ["1", "2"]);
    assert_refused(Column::from(vec![1.0, f64::NAN]).values(), "row 1");
    assert_refused(Column::from(vec![Some("a"), None]).encode(), "missing");
    Ok(())
}
