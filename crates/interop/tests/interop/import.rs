use std::path::PathBuf;

use wellfit_conformance::{Reference, assert_close, assert_refused};
use wellfit_core::rand::RngExt;
use wellfit_core::{Predict, PredictProba, PredictRow, Result, Scratch, random};
use wellfit_data::Table;
use wellfit_interop::Booster;
use wellfit_persist::Persist;

const XGBOOST: [&str; 12] = [
    "squared.json",
    "squared.ubj",
    "one_hot.ubj",
    "pruned.json",
    "dart.json",
    "forest.ubj",
    "poisson.json",
    "share.json",
    "logitraw.json",
    "binary.ubj",
    "softmax_two.json",
    "softmax.ubj",
];
const LIGHTGBM: [&str; 8] = [
    "regression",
    "zero_missing",
    "no_missing",
    "forest",
    "constant",
    "poisson",
    "binary",
    "multiclass",
];

pub fn reference() -> Reference {
    Reference::parse(include_str!("../reference.json"))
}

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "boosters", name].iter().collect()
}

pub fn read(name: &str) -> Result<Booster> {
    if name.starts_with('x') {
        Booster::read_xgboost(path(name))
    } else {
        Booster::read_lightgbm(path(name))
    }
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

#[test]
fn predictions_match_the_libraries_own() -> Result<()> {
    let (reference, mut scratch) = (reference(), Scratch::new());
    let rows = reference.matrix("rows");
    let names = XGBOOST.map(|name| format!("xgboost_{name}"));
    for name in names.into_iter().chain(LIGHTGBM.map(|name| format!("lightgbm_{name}.txt"))) {
        println!("{name}");
        let booster = read(&name)?;
        let predictions = booster.predict(&rows)?;
        match booster.n_classes() {
            None => reference.assert(&name, &predictions, 1e-6),
            Some(_) if name.contains("binary") => {
                reference.assert(
                    &name,
                    booster.predict_proba(&rows)?.values.column(1).as_slice(),
                    1e-6,
                );
            }
            Some(_) => reference.assert_matrix(&name, &booster.predict_proba(&rows)?.values, 1e-6),
        }
        let loaded = Booster::from_bytes(&booster.to_bytes()?)?;
        assert_eq!(loaded.predict(&rows.rows(0, 9))?, predictions[..9]);
        for (row, &expected) in rows.transpose().column_iter().zip(&predictions) {
            assert_close(&[loaded.predict_row(row.as_slice(), &mut scratch)?], &[expected], 1e-14);
        }
        let one = || drop(loaded.predict_row(&[0.0_f32; 5], &mut scratch));
        assert_eq!(allocation_counter::measure(one).count_total, 0);
    }
    Ok(())
}

#[test]
fn shap_values_match_xgboosts() -> Result<()> {
    let shap = read("xgboost_squared.json")?.shap(&reference().matrix("rows"))?.remove(0);
    reference().assert_matrix("xgboost_shap", &shap.values.insert_column(5, shap.expected), 1e-5);
    Ok(())
}

#[test]
fn tables_are_read_like_data_frames() -> Result<()> {
    let table = |shop: &str| {
        Table::new()
            .with("floor", vec![20.0, 10.0, 60.0, 30.0])?
            .with("shop", vec![Some("south"), Some(shop), None, Some("east")])?
            .with("net size", vec![0.5, -1.0, 0.0, 2.0])
    };
    for name in ["xgboost_frame.json", "lightgbm_frame.txt"] {
        reference().assert(name, &read(name)?.predict(&table("north")?)?, 1e-6);
        assert_refused(read(name)?.predict(&table("north")?.without(["shop"])?), "shop");
    }
    assert_refused(
        read("xgboost_frame.json")?.predict(&table("west")?),
        "no training row had \"west\"",
    );
    assert_eq!(read("lightgbm_frame.txt")?.predict(&table("west")?)?.len(), 4);

    let accented = text("xgboost_frame.json").replace("\"values\":[101,", "\"values\":[-61,");
    assert_refused(
        Booster::parse_xgboost(accented.as_bytes())?.predict(&table("north")?),
        "not ASCII",
    );
    let unlisted = text("lightgbm_frame.txt").replace("[categorical_feature: 1,2]", "");
    assert_refused(Booster::parse_lightgbm(&unlisted)?.predict(&table("north")?), "which columns");
    Ok(())
}

#[test]
fn what_cannot_be_represented_is_named() {
    for (name, words) in [
        ("xgboost_linear.json", "gblinear"),
        ("xgboost_hinge.json", "binary:hinge"),
        ("xgboost_targets.json", "several targets"),
        ("lightgbm_linear.txt", "linear trees"),
        ("lightgbm_one_against_all.txt", "multiclassova"),
    ] {
        assert_refused(read(name), words);
    }
    assert_refused(Booster::read_xgboost(path("lightgbm_binary.txt")), "XGBoost");
    assert_refused(Booster::read_lightgbm(path("xgboost_dart.json")), "LightGBM");
    assert_refused(Booster::parse_xgboost("[".repeat(100_000).as_bytes()), "XGBoost");
    let nested = format!("{{\"x\":{}", "[".repeat(100_000));
    assert_refused(Booster::parse_xgboost(nested.as_bytes()), "XGBoost");
}

#[test]
fn files_survive_editors_and_older_spellings() -> Result<()> {
    let windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        Booster::parse_lightgbm(&windows(text("lightgbm_frame.txt")))?,
        read("lightgbm_frame.txt")?
    );
    let json = text("xgboost_squared.json");
    assert!(json.contains("1E-45"));
    // Before 2.1, XGBoost wrote NaN as the threshold of a categorical split.
    let edited = windows(json.replace("1E-45", "NaN").replace(",\"", ",\n  \""));
    assert_eq!(Booster::parse_xgboost(edited.as_bytes())?, read("xgboost_squared.json")?);
    Ok(())
}

#[test]
fn damaged_files_are_errors_or_models_and_never_panics() {
    let (rows, mut generator) = (reference().matrix("rows"), random::generator(0, 0));
    for name in ["xgboost_squared.json", "xgboost_softmax.ubj", "lightgbm_multiclass.txt"] {
        let parse = |bytes: &[u8]| match name.starts_with('x') {
            true => Booster::parse_xgboost(bytes),
            false => Booster::parse_lightgbm(&String::from_utf8_lossy(bytes)),
        };
        let whole = std::fs::read(path(name)).unwrap();
        let len = whole.windows(12).position(|w| w == b"end of trees").unwrap_or(whole.len());
        assert!((0..len).step_by(41).all(|cut| parse(&whole[..cut]).is_err()));
        for _ in 0..400 {
            let mut bytes = whole.clone();
            bytes[generator.random_range(0..len)] =
                b"0129- e,[\0\xff"[generator.random_range(0..11)];
            if let Ok(Ok(predictions)) = parse(&bytes).map(|booster| booster.predict(&rows)) {
                assert_eq!(predictions.len(), rows.nrows());
            }
        }
    }
}
