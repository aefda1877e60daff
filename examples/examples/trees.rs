//! A pruned tree, a forest, AdaBoost and gradient boosting on a table with text and gaps.

use wellfit::prelude::*;
use wellfit::trees::{
    AdaBoostClassifier, DecisionTreeClassifier, GradientBoostingClassifier, RandomForestClassifier,
};

fn main() -> Result<()> {
    let (x, y) = datasets::penguins().split_target("species")?;
    let [train, test] = HoldOut::new([0.7, 0.3]).stratified(Dataset::new(&x, &y))?;
    let report = |name: &str, predicted: Vec<String>| {
        let accuracy = metrics::accuracy(&test.y, &predicted, None)?;
        println!("{name:9} test accuracy {accuracy:.3}");
        Ok::<(), Error>(())
    };

    let tree = TableEncoder::new()
        .then(DecisionTreeClassifier::new().ccp_alpha(0.02))
        .fit(&train.x, &train.y)?;
    println!("{}", tree.next.to_text(0)?);
    report("tree", tree.predict(&test.x)?)?;

    let forest = TableEncoder::new()
        .then(RandomForestClassifier::new().out_of_bag(true))
        .fit(&train.x, &train.y)?;
    report("forest", forest.predict(&test.x)?)?;
    println!("{:?}", forest.next.training());

    let ada = TableEncoder::new().then(AdaBoostClassifier::new()).fit(&train.x, &train.y)?;
    report("AdaBoost", ada.predict(&test.x)?)?;

    let boosting = GradientBoostingClassifier::new().rounds(500).validation_share(0.2);
    let model = TableEncoder::new().then(boosting).fit(&train.x, &train.y)?;
    report("boosting", model.predict(&test.x)?)?;

    let (trees, class) = (&model.next, &model.next.classes()[0]);
    let shap = trees.shap(&model.first.transform(&test.x)?)?.remove(0);
    println!(
        "\nIt kept {} rounds. Importance, and SHAP value of the first test row for {class}:",
        trees.training().rounds
    );
    for (col, importance) in trees.gain_importances().into_iter().enumerate() {
        println!("{:18} {importance:.3} {:7.3}", trees.inputs().name(col), shap.values[(0, col)]);
    }
    Ok(())
}
