use allocation_counter::measure;
use wellfit::prelude::*;
use wellfit_conformance::{Case, with_threads};

#[test]
fn one_row_is_predicted_without_allocating() -> Result<()> {
    let (table, case, mut scratch) = (datasets::penguins(), Case::new(50, 3, 3, 0), Scratch::new());
    let (study, record) = (Study::new(&table, "species").run()?, table.row(3));
    let curve = polynomial_regression(2, 1.0).fit(&case.x, &case.y)?;
    let mut predict = || {
        study.model().predict_row(&record, &mut scratch).unwrap();
        curve.predict_row(&[1.0_f32, 2.0, 3.0][..], &mut scratch).unwrap();
    };
    predict();
    assert_eq!(measure(predict).count_total, 0);
    Ok(())
}

#[test]
fn a_linear_fit_on_tall_data_needs_under_a_quarter_of_its_input() {
    let mut case = Case::new(40_000, 60, 2, 0);
    // The first product on a thread reserves a packing buffer, of which it touches little.
    let peak = |fit: &(dyn Fn() + Sync)| {
        with_threads(1, || {
            fit();
            measure(fit).bytes_max as usize
        })
    };
    let quarter = size_of_val(case.x.as_slice()) / 4;
    // The second round is ill-conditioned, and so goes through QR.
    for _ in 0..2 {
        assert!(peak(&|| drop(LinearRegression::new().fit(&case.x, &case.y).unwrap())) < quarter);
        assert!(peak(&|| drop(RidgeCv::new().fit(&case.x, &case.y).unwrap())) < quarter);
        assert!(peak(&|| drop(RidgeCv::new().folds(10).fit(&case.x, &case.y).unwrap())) < quarter);
        assert!(
            peak(&|| drop(LogisticRegression::new().fit(&case.x, &case.labels).unwrap())) < quarter
        );
        case.x.set_column(1, &(case.x.column(0) + 1e-9 * case.x.column(1)));
    }
}
