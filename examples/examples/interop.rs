//! Writes a pipeline as ONNX. Given an XGBoost or LightGBM file and a CSV file, it predicts with
//! that model instead.

use wellfit::prelude::*;

fn main() -> Result<()> {
    if let [model, rows] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        let booster = match model.to_lowercase().ends_with(".txt") {
            true => Booster::read_lightgbm(model)?,
            false => Booster::read_xgboost(model)?,
        };
        booster.predict(&Table::read_csv(rows)?)?.iter().for_each(|value| println!("{value}"));
        return Ok(());
    }
    let (x, y) = datasets::penguins().split_target("species")?;
    let model = TableEncoder::new().then(GradientBoostingClassifier::new()).fit(&x, &y)?;
    model.to_onnx().save("penguins.onnx")?;
    let inputs: Vec<&str> = model.first.inputs().map(|input| input.0).collect();
    println!("Wrote penguins.onnx, whose inputs are {}", inputs.join(", "));
    Ok(())
}
