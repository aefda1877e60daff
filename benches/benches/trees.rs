//! Decision trees, forests and boosting.

use criterion::Criterion;
use wellfit::prelude::*;
use wellfit::trees::{
    AdaBoostClassifier, Bagging, DecisionTreeClassifier, DecisionTreeRegressor,
    GradientBoostingClassifier, GradientBoostingRegressor, NumberCriterion, RandomForestClassifier,
    RandomForestRegressor,
};
use wellfit_benches::{Problem, SIZES, time_each};

fn main() -> Result<()> {
    let (mut criterion, mut scratch) = (Criterion::default().configure_from_args(), Scratch::new());
    for problem in SIZES.map(Problem::new) {
        let Problem { x, y, labels } = &problem;
        let (forest, boosting) =
            (RandomForestClassifier::new().trees(20), GradientBoostingRegressor::new());
        let (deep, shallow, row) =
            (forest.fit(x, labels)?, boosting.fit(x, y)?, x.row(0).transpose());
        let small = DecisionTreeRegressor::new().max_depth(4);
        time_each!(criterion, format!("trees {}", problem.name()), {
            "tree" => DecisionTreeClassifier::new().fit(x, labels),
            "absolute-error tree" => small.clone().criterion(NumberCriterion::Absolute).fit(x, y),
            "forest" => forest.fit(x, labels),
            "extra trees" => RandomForestRegressor::extra_trees().trees(20).fit(x, y),
            "bagging" => Bagging::new(small.clone()).fit(x, y),
            "AdaBoost" => AdaBoostClassifier::new().fit(x, labels),
            "boosting, squared" => boosting.fit(x, y),
            "boosting, logistic" => GradientBoostingClassifier::new().fit(x, labels),
            "forest, predict" => deep.predict(x),
            "boosting, predict" => shallow.predict(x),
            "boosting, one row" => shallow.predict_row(row.as_slice(), &mut scratch),
            "SHAP of 200 rows" => shallow.shap(&x.rows(0, 200)),
        });
    }
    criterion.final_summary();
    Ok(())
}
