//! Least squares with p-values, ridge with a chosen penalty, and logistic regression.

use wellfit::prelude::*;

fn main() -> Result<()> {
    let (x, y) = datasets::diabetes().split_target("progression")?;
    let model = LinearRegression::new().inference(true).fit(&x, &y)?;
    for (name, estimate) in
        x.names().iter().zip(model.inference().into_iter().flat_map(|i| &i.coefficients))
    {
        println!(
            "{name:4} {:9.3} ± {:6.3}   p = {:.4}",
            estimate.value, estimate.std_error, estimate.p_value
        );
    }

    let [train, test] = train_test_split(&x, &y)?;
    let ridge = StandardScaler::new().then(RidgeCv::new()).fit(&train.x, &train.y)?;
    let r2 = metrics::r2(&test.y, &ridge.predict(&test.x)?, None)?;
    println!("\nRidge chose alpha = {:.3}, and has a test R² of {r2:.3}", ridge.next.alpha());

    let (x, y) = datasets::breast_cancer().split_target("diagnosis")?;
    let [train, test] = HoldOut::new([0.7, 0.3]).stratified(Dataset::new(&x, &y))?;
    let logistic = LogisticRegression::new().class_weight(ClassWeight::Balanced);
    let model = StandardScaler::new().then(logistic).fit(&train.x, &train.y)?;
    println!("\n{}", metrics::confusion_matrix(&test.y, &model.predict(&test.x)?, None)?);
    println!(
        "ROC AUC {:.3}",
        metrics::roc_auc_one_vs_rest(&test.y, &model.predict_proba(&test.x)?, None)?
    );
    Ok(())
}
