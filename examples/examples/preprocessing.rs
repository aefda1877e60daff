//! Features from a table, automatically and by hand, and one row through the result.

use wellfit::prelude::*;
use wellfit::preprocessing::{Fill, Missing};

fn main() -> Result<()> {
    let (x, species) = datasets::penguins().split_target("species")?;
    println!(
        "{x}\n\nTableEncoder makes {:?}",
        TableEncoder::new().fit_unsupervised(&x)?.outputs().names()
    );

    let sizes = Imputer::new().fill(Fill::Median).then(RobustScaler::new());
    let steps = OnColumns::new(["bill_length_mm", "body_mass_g"], sizes)
        .and(["sex"], OneHotEncoder::new().missing(Missing::Category))
        .and(["island"], TargetEncoder::classification());
    let model = steps.then(LogisticRegression::new()).fit(&x, &species)?;
    println!("\nBy hand: {:?}", model.next.inputs().names());

    let penguin = Record::new().with("bill_length_mm", 50.0).with("body_mass_g", Value::Missing);
    let penguin = penguin.with("sex", "female").with("island", "Dream");
    println!("\n{penguin:?} is a {}", model.predict_row(&penguin, &mut Scratch::new())?);
    Ok(())
}
