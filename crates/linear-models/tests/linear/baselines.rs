//! The perceptron, stochastic gradient descent and naive Bayes.

use nalgebra::dmatrix;
use wellfit_conformance::{Case, Check, Conformance, assert_close, assert_refused};
use wellfit_core::{
    Dataset, Fit, PartialFit, Predict, PredictProba, PredictRow, Result, Scratch, StopReason,
};
use wellfit_linear_models::*;
use wellfit_optim::{MarginLoss, Optimizer, Rule, Schedule};
use wellfit_persist::Persist;

use crate::{fitted, parameters, penalised};

#[test]
fn the_online_models_conform() {
    let suite = Conformance::new().cases(3).large_rows(3000);
    let suite =
        suite.exempt(Check::Weights, "copies of a row are shuffled apart, and take a step each");
    suite.regressor(&SgdRegressor::new());
    suite.classifier(&SgdClassifier::new());
    suite.classifier(&SgdClassifier::new().loss(SgdLoss::Margin(MarginLoss::Hinge)));
    suite.classifier(&Perceptron::new());
}

#[test]
fn naive_bayes_conforms() {
    let suite = Conformance::new().cases(4).large_rows(6000);
    suite.classifier(&GaussianNaiveBayes::new());
    (suite.categorical().exempt(Check::Offsets, "adding to every count changes the shares"))
        .exempt(Check::AwkwardData, "its wide problem has negative values, which are not counts")
        .classifier(&MultinomialNaiveBayes::new());
}

#[test]
fn naive_bayes_matches_scikit_learn_batch_by_batch() -> Result<()> {
    let reference = penalised();
    let (x, y) = (reference.matrix("x"), reference.labels("three"));
    // The first class arrives only with the second batch.
    let weights = |first: bool| {
        y.iter()
            .enumerate()
            .map(|(row, &y)| f64::from((y > 0 && row < 30) == first))
            .collect::<Vec<_>>()
    };
    let (first, second, counts) = (weights(true), weights(false), x.abs());
    let mut model = GaussianNaiveBayes::new().fit_dataset(Dataset::new(&x, &y).weights(&first))?;
    GaussianNaiveBayes::new().partial_fit(&mut model, Dataset::new(&x, &y).weights(&second))?;
    reference.assert_matrix("gaussian", &model.predict_proba(&x.rows(0, 4))?.values, 1e-7);
    let mut model =
        MultinomialNaiveBayes::new().fit_dataset(Dataset::new(&counts, &y).weights(&first))?;
    MultinomialNaiveBayes::new()
        .partial_fit(&mut model, Dataset::new(&counts, &y).weights(&second))?;
    reference.assert_matrix("multinomial", &model.predict_proba(&counts.rows(0, 4))?.values, 1e-12);
    assert_refused(MultinomialNaiveBayes::new().fit(&x, &y), "not a count");
    Ok(())
}

#[test]
fn the_perceptron_learns_and_in_batch_and_row_alike() -> Result<()> {
    let (x, y) = (dmatrix![0.0, 0.0; 0.0, 1.0; 1.0, 0.0; 1.0, 1.0], [0, 0, 0, 1]);
    for seed in 0..10 {
        let model = Perceptron::new().averaged(seed % 2 == 0).seed(seed).fit(&x, &y)?;
        assert_eq!((model.predict(&x)?, model.stop_reason()), (y.to_vec(), StopReason::Converged));
        for (row, label) in x.transpose().as_slice().chunks(2).zip(&y) {
            assert_eq!(model.predict_row(row, &mut Scratch::new())?, label);
        }
    }
    Ok(())
}

#[test]
fn online_classifiers_come_near_logistic_regression() -> Result<()> {
    let Case { x, labels, .. } = Case::new(2000, 8, 3, 1);
    let right = |model: &LogisticModel<u32>| {
        model.predict(&x).map(|p| p.iter().zip(&labels).filter(|(a, b)| a == b).count())
    };
    let (best, averaged) = (
        right(&LogisticRegression::new().fit(&x, &labels)?)?,
        right(&Perceptron::new().fit(&x, &labels)?)?,
    );
    assert!(averaged + 40 > best && right(&*SgdClassifier::new().fit(&x, &labels)?)? + 20 > best);
    assert!(averaged > right(&Perceptron::new().averaged(false).fit(&x, &labels)?)?);
    Ok(())
}

#[test]
fn every_rule_reaches_least_squares_and_resumes_from_a_file() -> Result<()> {
    let Case { x, y, .. } = Case::new(400, 4, 2, 3);
    let exact = parameters(&LinearRegression::new().fit(&x, &y)?);
    for (rule, rate) in [
        (Rule::Sgd, 0.1),
        (Rule::Nesterov { momentum: 0.9 }, 0.02),
        (Rule::ADAGRAD, 0.3),
        (Rule::RMSPROP, 0.02),
        (Rule::ADAM, 0.03),
    ] {
        let sgd = SgdRegressor::new().optimizer(
            Optimizer::new(rule, rate).schedule(Schedule::Cosine { steps: 500, floor: 0.0 }),
        );
        let mut model =
            SgdRegressorModel::from_bytes(&sgd.clone().epochs(19).fit(&x, &y)?.to_bytes()?)?;
        sgd.partial_fit(&mut model, Dataset::new(&x, &y))?;
        assert_eq!(model, sgd.epochs(20).fit(&x, &y)?);
        assert_close(&fitted(&model), &exact, 0.02);
    }
    assert_refused(
        SgdRegressor::new().optimizer(Optimizer::new(Rule::Sgd, 10.0)).fit(&x, &y),
        "diverged at step",
    );
    Ok(())
}
