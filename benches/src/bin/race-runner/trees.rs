//! The trees.

use wellfit::Float;
use wellfit::prelude::*;
use wellfit::trees::{
    AdaBoostClassifier, DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor,
    GradientBoosting, GradientBoostingClassifier, GradientBoostingRegressor, MaxFeatures,
    RandomForestClassifier, RandomForestRegressor,
};

use crate::job::{Inputs, Job};
use crate::rounds::{Extras, classifier, regressor};

fn tree<G>(job: &Job, tree: DecisionTree<G>) -> Result<DecisionTree<G>> {
    Ok(tree
        .min_samples_leaf(job.param("min_samples_leaf")?)
        .max_depth(job.param::<Option<usize>>("max_depth")?))
}

fn boosting<G>(job: &Job, boosting: GradientBoosting<G>) -> Result<GradientBoosting<G>> {
    Ok(boosting
        .rounds(job.param("rounds")?)
        .learning_rate(job.param("learning_rate")?)
        .max_leaves(job.param::<usize>("max_leaves")?)
        .min_samples_leaf(job.param("min_samples_leaf")?)
        .l2(job.param("l2")?)
        .categorical(job.param::<Option<Vec<usize>>>("categorical")?.unwrap_or_default()))
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    let features = || job.param("max_features").map(MaxFeatures::Count);
    match job.model.as_str() {
        "tree_classifier" => {
            classifier(job, inputs, tree(job, DecisionTreeClassifier::new())?, Extras::ONNX)
        }
        "tree_regressor" => {
            regressor(job, inputs, tree(job, DecisionTreeRegressor::new())?, Extras::ONNX)
        }
        "forest_classifier" => {
            let forest = RandomForestClassifier::new().trees(job.param("trees")?);
            classifier(job, inputs, forest.max_features(features()?), Extras::ONNX)
        }
        "forest_regressor" => {
            let forest = RandomForestRegressor::new().trees(job.param("trees")?);
            regressor(job, inputs, forest.max_features(features()?), Extras::ONNX)
        }
        "adaboost" => classifier(
            job,
            inputs,
            AdaBoostClassifier::new().rounds(job.param("rounds")?),
            Extras::ONNX,
        ),
        "gbdt_classifier" => {
            classifier(job, inputs, boosting(job, GradientBoostingClassifier::new())?, Extras::ONNX)
        }
        "gbdt_regressor" => {
            regressor(job, inputs, boosting(job, GradientBoostingRegressor::new())?, Extras::ONNX)
        }
        _ => return Ok(None),
    }
    .map(Some)
}
