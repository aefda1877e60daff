//! The diagnosis of a study, and its files.

use wellfit_core::Result;
use wellfit_data::Table;
use wellfit_study::*;

fn spread(step: f64) -> Vec<f64> {
    (0..200).map(|row| (f64::from(row) * step).fract() - 0.5).collect()
}

#[test]
fn the_verdict_is_about_the_model_that_was_asked_for() -> Result<()> {
    let (a, noise) = (spread(0.618_034), spread(0.414_214));
    let y: Vec<f64> = a.iter().zip(&noise).map(|(a, noise)| 8.0 * a * a + noise).collect();
    let table = Table::new().with("a", a)?.with("y", y)?;
    let study = |model| Study::new(&table, "y").model(model);
    for (model, verdict) in [(ModelKind::Linear, "high_bias"), (ModelKind::Polynomial, "good_fit")]
    {
        let (result, folder) = (study(model).run()?, tempfile::tempdir().unwrap());
        result.write_json(folder.path().join("study.json"))?;
        let json = std::fs::read_to_string(folder.path().join("study.json")).unwrap();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&json).unwrap()["diagnosis"]["verdict"],
            verdict
        );
        assert_eq!(&serde_json::from_str::<Summary>(&json).unwrap(), result.summary());

        let page = result.report()?;
        let parts = [
            result.diagnosis().unwrap().verdict.headline(),
            "Leaderboard",
            "Learning curve",
            "Validation curve",
        ];
        let parts =
            parts.into_iter().chain(["Remedies tried", "Residuals", "Calibration", "Importances"]);
        assert!(
            parts.map(|part| page.find(part).expect(part)).is_sorted()
                && !page.contains("Not drawn")
        );

        let plain = study(model).diagnose(false).run()?;
        assert!(plain.model() == result.model() && plain.report()?.contains("turned off"));
    }
    Ok(())
}

#[test]
fn names_and_labels_stay_text_in_a_page_that_loads_nothing() -> Result<()> {
    let (a, b) = (spread(0.618_034), spread(0.414_214));
    let (target, leak) = ("</title><script>{{ 7 * 7 }}", "<img src=x>\"'$a$");
    let labels: Vec<&str> =
        a.iter().zip(&b).map(|(a, b)| if a > b { "<u>yes" } else { "</svg><u>no" }).collect();
    let table =
        Table::new().with("<u>a", a)?.with("<u>one", vec![1.0; 200])?.with(leak, labels.clone())?;
    let table = table.with(target, labels)?;
    let page = Study::new(&table, target).model(ModelKind::Linear).run()?.report()?;
    let absent = ["<script", "<img", "<u>", "<link", "href=", "url(", "Not drawn"];
    assert_eq!(absent.map(|markup| page.contains(markup)), [false; 7]);
    let present =
        ["Leakage", "&lt;script&gt;{{ 7 * 7 }}", "&lt;u&gt;yes", "Confusion matrix", "ROC curve"];
    assert_eq!(present.map(|text| page.contains(text)), [true; 5]);
    Ok(())
}

#[test]
fn a_setting_at_the_edge_of_its_grid_is_noted_and_tiny_tables_have_a_report() -> Result<()> {
    let table = Table::new().with("a", spread(0.618_034))?.with("y", spread(0.618_034))?;
    let study = Study::new(&table, "y").model(ModelKind::Linear).run()?;
    assert!(study.to_string().contains("The best alpha, 0.001, is the smallest"), "{study}");

    let labels = vec!["a", "a", "a", "a", "a", "a", "b", "b", "b", "c"];
    let table =
        Table::new().with("x", (0..10).map(f64::from).collect::<Vec<_>>())?.with("y", labels)?;
    assert!(Study::new(&table, "y").run()?.report()?.contains("Inconclusive"));
    Ok(())
}
