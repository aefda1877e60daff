//! The contract, for the estimators whose targets or answers the suite cannot take as they are.

use wellfit::cluster::{DbscanModel, Dendrogram};
use wellfit::decomposition::{Covariance, CovarianceModel, DiscriminantModel, Embedding};
use wellfit::model_selection::{CalibratedModel, TunedThreshold};
use wellfit::prelude::*;
use wellfit::preprocessing::{Anova, ChiSquared, EncoderModel, SelectorModel};
use wellfit::{AnyView, Float, with_view};
use wellfit_conformance::{Case, Check, Conformance, Subject, assert_refused};

/// Runs the suite on an estimator, with the targets that it takes and a matrix of its answers.
macro_rules! check {
    ($suite:expr, $estimator:expr, $type:ty, |$case:pat_param| $y:expr, |$model:ident, $x:pat_param| $outputs:expr $(, supervised: $supervised:expr)?) => {{
        struct Own;

        impl Subject for Own {
            type Model = $type;

            fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<$type> {
                let $case = data.y;
                with_view!(*data.x, x => $estimator.fit_dataset(data.with_x(&x, None).with_y(&$y, None)))
            }

            fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<$type> {
                let $case = data.y;
                $estimator.fit_dataset(data.with_y(&$y, None))
            }

            fn outputs(&self, $model: &$type, x: AnyView<'_>) -> Result<DMatrix<f64>> {
                with_view!(x, x => {
                    let $x = &x;
                    $outputs
                })
            }

            fn row(&self, model: &$type, row: &[f64], _: &[f64]) -> Result<Vec<f64>> {
                Ok(self.outputs(model, View::row_major(row, row.len())?.erase())?.data.into())
            }

            $(fn supervised(&self) -> bool {
                $supervised
            })?
        }

        $suite.run(&Own);
    }};
}

fn suite() -> Conformance {
    Conformance::new().cases(3).large_rows(2000).tolerance(1e-7)
}

fn widened<F: Float>(features: Result<Frame<F>>) -> Result<DMatrix<f64>> {
    Ok(features?.to_matrix().map(F::as_f64))
}

#[test]
fn steps_that_learn_from_classes_keep_it() {
    check!(
        suite(),
        FisherProjection::new(),
        DiscriminantModel<u32>,
        |case| case.labels,
        |model, x| widened(model.transform(x))
    );
    check!(suite().categorical().takes_missing(), TargetEncoder::classification(), EncoderModel, |case| case.labels, |model, x| widened(model.transform(x)), supervised: false);
    let suite = suite()
        .exempt(Check::Offsets, "the values pass through as they are")
        .exempt(Check::WeightsMatter, "weights change the scores, but need not change the choice")
        .exempt(Check::Missing, "fitting refuses a missing value, but the model passes it on");
    check!(suite, SelectBest::new(1, Anova), SelectorModel, |case| case.labels, |model, x| widened(model.transform(x)), supervised: false);
    let suite = suite.categorical().exempt(Check::AwkwardData, "negative values are not counts");
    check!(suite, SelectBest::new(1, ChiSquared), SelectorModel, |case| case.labels, |model, x| widened(model.transform(x)), supervised: false);
}

#[test]
fn a_fit_of_several_targets_keeps_it() {
    fn targets(y: &[f64]) -> DMatrix<f64> {
        DMatrix::from_fn(y.len(), 2, |row, col| y[row].powi(1 + col as i32))
    }
    check!(
        suite(),
        Ridge::new(),
        LinearModel<DMatrix<f64>>,
        |case| targets(&case.y),
        |model, x| model.predict(x)
    );
}

#[test]
fn tuned_thresholds_and_random_searches_keep_it() {
    let suite =
        suite().tolerance(1e-3).exempt(Check::Weights, "copies of a row fall into different folds");
    check!(
        suite,
        TunedThreshold::new(LogisticRegression::new(), Metric::BalancedAccuracy),
        CalibratedModel<LogisticModel<bool>>,
        |case| Vec::from_iter(case.labels.iter().map(|&label| label == 2)),
        |model, x| Ok(model.predict_proba(x)?.values)
    );
    let search =
        RandomSearch::new(Ridge::new(), 4)
            .log_uniform("alpha", 0.1..=100.0, |ridge, alpha| ridge.alpha = alpha);
    let suite = suite.exempt(Check::Missing, "the row is counted within a fold");
    suite.regressor(&search);
    suite.regressor(&search.halving(2));
}

/// What a model says of its training rows, as one number for each of `rows`.
fn spread(answers: impl IntoIterator<Item = f64>, rows: usize) -> Result<DMatrix<f64>> {
    let answers = Vec::from_iter(answers);
    Ok(DMatrix::from_fn(rows, answers.len().div_ceil(rows.max(1)), |row, col| {
        answers.get(row + col * rows).copied().unwrap_or(0.0)
    }))
}

#[test]
fn descriptions_of_the_training_rows_keep_it() {
    let suite = [Check::BadInput, Check::Missing, Check::Batches]
        .into_iter()
        .fold(suite(), |suite, check| suite.exempt(check, "the model takes no new rows"));
    check!(suite, Covariance::new(), CovarianceModel, |_| (), |model, x| spread(model.covariance().iter().copied(), x.n_rows()), supervised: false);

    let suite = suite.exempt(Check::Weights, "copies of a row are further rows to describe");
    check!(suite, Agglomerative::new(), Dendrogram, |_| (), |model, x| spread(model.labels(2)?.into_iter().map(|label| label as f64), x.n_rows()), supervised: false);
    check!(
        suite.clone().exempt(Check::WeightsMatter, "in many columns every row is noise at any weight"),
        Dbscan::new(0.5), DbscanModel, |_| (),
        |model, x| spread(model.labels.iter().map(|label| label.map_or(-1.0, |label| label as f64)), x.n_rows()),
        supervised: false
    );
    let suite = [Check::Precision, Check::Offsets]
        .into_iter()
        .fold(suite.large_rows(600), |suite, check| {
            suite.exempt(check, "its descent magnifies rounding")
        });
    check!(suite, Tsne::new().perplexity(2.0).iterations(260), Embedding, |_| (), |model, x| spread(model.points().iter().copied(), x.n_rows()), supervised: false);
}

/// The half of the two checks on bad input that concerns fitting.
#[test]
fn descriptions_of_the_training_rows_refuse_bad_ones() {
    fn refuses(estimator: impl Fit<DMatrix<f64>, ()>) {
        let x = Case::new(60, 3, 2, 0).x;
        for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            let mut x = x.clone();
            x[(7, 1)] = value;
            assert_refused(estimator.fit(&x, &()), "row 7");
        }
        assert_refused(estimator.fit(&DMatrix::zeros(0, 3), &()), "no rows");
        assert_refused(estimator.fit(&DMatrix::zeros(60, 0), &()), "no columns");
        for weights in [&[-1.0; 60][..], &[f64::NAN; 60], &[0.0; 60], &[1.0; 59]] {
            assert_refused(
                estimator.fit_dataset(Dataset::unlabelled(&x).weights(weights)),
                "weights",
            );
        }
    }
    refuses(Covariance::new());
    refuses(Agglomerative::new());
    refuses(Dbscan::new(0.5));
    refuses(Tsne::new());
}
