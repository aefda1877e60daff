use wellfit_conformance::{Case, Check, Conformance, assert_close, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{
    Dataset, Fit, FitTransform, FitUnsupervised, Limits, PartialFit, Result, Transformer,
};
use wellfit_preprocessing::{
    Fill, Imputer, MinMaxScaler, Passthrough, PolynomialFeatures, RobustScaler, StandardScaler,
};

use crate::reference;

#[test]
fn keeps_the_contract() {
    let suite = Conformance::new().takes_missing();
    suite.transformer(&StandardScaler::new());
    suite.transformer(&RobustScaler::new());
    suite
        .clone()
        .exempt(Check::WeightsMatter, "only a weight of 0 moves a range")
        .transformer(&MinMaxScaler::new());
    let suite = suite
        .exempt(Check::Offsets, "outputs follow the offset")
        .exempt(Check::WeightsMatter, "complete rows pass unchanged");
    suite.transformer(&Imputer::new());
    suite.transformer(&Imputer::new().fill(Fill::Median).indicators(true));
    suite.transformer(&Passthrough);
    suite.cases(3).large_rows(3000).transformer(&PolynomialFeatures::new());
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = reference();
    let (gappy, x, w) = (r.matrix("gappy"), r.matrix("x").rows(0, 3).into_owned(), r.values("w"));
    let imputed = |fill| Imputer::new().fill(fill).indicators(true).fit_transform(&gappy, &());
    for (name, found) in [
        (
            "standard",
            StandardScaler::new()
                .fit_transform_dataset(Dataset::unlabelled(&gappy).weights(&w[..25]))?
                .1,
        ),
        ("min_max", MinMaxScaler::new().low(-1.0).high(3.0).fit_transform(&gappy, &())?.1),
        ("robust", RobustScaler::new().lower(0.1).upper(0.8).fit_transform(&gappy, &())?.1),
        ("mean", imputed(Fill::Mean)?.1),
        ("median", imputed(Fill::Median)?.1),
        ("most_frequent", imputed(Fill::MostFrequent)?.1),
        ("cubic", PolynomialFeatures::new().degree(3).fit_transform(&x, &())?.1),
        (
            "interactions",
            PolynomialFeatures::new().degree(3).interactions_only(true).fit_transform(&x, &())?.1,
        ),
    ] {
        r.assert_matrix(name, &found.to_matrix(), 1e-12);
    }
    Ok(())
}

#[test]
fn rounding_is_not_scaled_up_and_small_values_are_not_flattened() -> Result<()> {
    for constant in [DMatrix::repeat(1000, 1, 0.1), dmatrix![0.3; 0.1 + 0.2; 0.3]] {
        let (scaler, scaled) = StandardScaler::new().fit_transform(&constant, &())?;
        assert!(scaled.to_matrix().amax() < 1e-12 && scaler.scales() == [1.0]);
    }
    let (_, scaled) = StandardScaler::new().fit_transform(&dmatrix![1e-20; 2e-20; 3e-20], &())?;
    assert_close(scaled.to_matrix().as_slice(), &[-1.224745, 0.0, 1.224745], 1e-6);
    let mean = StandardScaler::new()
        .fit_unsupervised(&DMatrix::repeat(1_000_000, 1, 0.1_f32))?
        .centers()[0];
    assert_close(&[mean], &[0.1], 1e-7);
    Ok(())
}

#[test]
fn batches_add_up_and_scaling_can_be_undone() -> Result<()> {
    let x = Case::new(50, 3, 2, 0).x.add_scalar(1e6);
    let (first, rest) = (x.rows(0, 20), x.rows(20, 30));
    let (mut standard, mut min_max) = (
        StandardScaler::new().fit_unsupervised(&first)?,
        MinMaxScaler::new().fit_unsupervised(&first)?,
    );
    StandardScaler::new().partial_fit(&mut standard, Dataset::unlabelled(&rest))?;
    MinMaxScaler::new().partial_fit(&mut min_max, Dataset::unlabelled(&rest))?;
    assert_close(standard.scales(), StandardScaler::new().fit_unsupervised(&x)?.scales(), 1e-9);
    assert_eq!(min_max, MinMaxScaler::new().fit_unsupervised(&x)?);
    assert_close(
        standard.inverse_transform(&standard.transform(&x)?)?.to_matrix().as_slice(),
        x.as_slice(),
        1e-15,
    );
    assert_refused(
        StandardScaler::new().partial_fit(&mut min_max, Dataset::unlabelled(&rest)),
        "another kind",
    );
    Ok(())
}

#[test]
fn fills_follow_weights_and_settings() -> Result<()> {
    let x = dmatrix![1.0, f64::NAN; 2.0, f64::NAN; 9.0, f64::NAN];
    let fills = |fill, weights: [f64; 3]| {
        Imputer::new().fill(fill).fit_dataset(Dataset::unlabelled(&x).weights(&weights))
    };
    assert_eq!(fills(Fill::Mean, [1.0, 0.0, 3.0])?.fills(), [7.0, 0.0]);
    assert_eq!(fills(Fill::Median, [1.0, 1.0, 2.0])?.fills(), [5.5, 0.0]);
    assert_eq!(fills(Fill::Median, [0.25, 0.25, 0.5])?.fills(), [5.5, 0.0]);
    assert_eq!(fills(Fill::MostFrequent, [1.0, 3.0, 2.0])?.fills(), [2.0, 0.0]);
    assert_eq!(fills(Fill::Constant(-1.0), [1.0; 3])?.fills(), [-1.0, -1.0]);
    let raw = StandardScaler::new().center(false).scale(false).fit_unsupervised(&x)?;
    assert_eq!((raw.centers(), raw.scales()), (&[0.0; 2][..], &[1.0; 2][..]));
    Ok(())
}

#[test]
fn a_vast_expansion_is_refused_with_its_size() -> Result<()> {
    let x = DMatrix::<f64>::zeros(10, 500);
    assert_refused(
        PolynomialFeatures::new().degree(9).fit_unsupervised(&x),
        "a degree-9 expansion of 500 columns would need 2.1e21 bytes",
    );
    let small = PolynomialFeatures::new()
        .fit_dataset(Dataset::unlabelled(&x.columns(0, 2)).limits(Limits { max_bytes: 5000 }))?;
    assert_refused(small.transform(&DMatrix::<f64>::zeros(1000, 2)), "40000 bytes");
    assert_refused(small.transform(&dmatrix![1e200, 1.0]), "overflows");
    Ok(())
}
