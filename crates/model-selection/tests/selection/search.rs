//! Splits, cross-validation and search.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use wellfit_conformance::{Case, Check, Conformance, Reference, assert_close, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::split::Fold;
use wellfit_core::*;
use wellfit_linear_models::{LinearRegression, LogisticRegression, Ridge};
use wellfit_metrics::{CustomMetric, Metric};
use wellfit_model_selection::*;
use wellfit_preprocessing::{PolynomialFeatures, StandardScaler};

const ALPHAS: [f64; 4] = [0.01, 1.0, 10.0, 100.0];

fn ridges() -> GridSearch<Ridge> {
    GridSearch::new(Ridge::new()).axis("alpha", ALPHAS, |ridge, alpha| ridge.alpha = alpha)
}

fn winner(report: &SearchReport) -> f64 {
    report.best().settings[0].1.number().unwrap()
}

#[test]
fn searches_and_pipelines_keep_the_contract() {
    let suite = Conformance::new()
        .cases(3)
        .large_rows(4000)
        .exempt(Check::Weights, "folds keep a row's weight together, and part its copies");
    let suite = suite.exempt(Check::Missing, "the row is counted within a fold");
    suite.regressor(&ridges());
    let pipeline = StandardScaler::new().then(LogisticRegression::new());
    let search = GridSearch::new(pipeline)
        .axis("c", [0.1, 1.0], |p, c| p.next.c = c)
        .metric(Metric::LogLoss);
    suite.tolerance(2e-4).classifier(&search);
    Conformance::new().cases(3).regressor(&StandardScaler::new().then(Ridge::new()));
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = Reference::parse(include_str!("../reference.json"));
    let (x, y, three, seven) =
        (r.matrix("x"), r.values("y"), r.labels("three"), Cv::k_fold(7).unshuffled());
    let (data, ridge) = (Dataset::new(&x, &y), Ridge::new().alpha(3.0));
    let scores = cross_validate(&ridge, &x, &y, seven.clone())?;
    r.assert("ridge_validation", &scores.validation, 1e-10);
    r.assert("ridge_train", &scores.train, 1e-10);
    r.assert("out_of_fold", &CrossValidation::new(seven.clone()).out_of_fold(&ridge, data)?, 1e-10);
    let plan =
        CrossValidation::new(Cv::k_fold(3).unshuffled().unstratified()).metrics([Metric::LogLoss]);
    r.assert(
        "log_loss",
        &plan.scores(&LogisticRegression::new(), Dataset::new(&x, &three))?.validation,
        1e-6,
    );
    let plan = CrossValidation::new(Cv::time_series(4).gap(3)).metrics([Metric::R2]);
    r.assert("time_series", &plan.scores(&LinearRegression::new(), data)?.validation, 1e-10);

    let search =
        GridSearch::new(PolynomialFeatures::new().then(StandardScaler::new()).then(Ridge::new()))
            .axis("degree", [1, 2], |p, degree| p.first.first.degree = degree)
            .axis("alpha", ALPHAS, |p, alpha| p.next.alpha = alpha)
            .cv(seven);
    let model = search.fit(&x, &y)?;
    let means: Vec<f64> =
        model.report.candidates().iter().map(|c| c.scores.as_ref().unwrap().mean()).collect();
    r.assert("grid_means", &means, 1e-9);
    r.assert("grid_predictions", &model.predict(&x.rows(0, 5))?, 1e-10);
    let nested = search.nested(data, Cv::k_fold(3).unshuffled())?;
    r.assert("nested", &nested.scores.validation, 1e-9);
    r.assert(
        "nested",
        &cross_validate(&search, &x, &y, Cv::k_fold(3).unshuffled())?.validation,
        1e-9,
    );
    assert_eq!(nested.winners.len(), 3);
    Ok(())
}

#[test]
fn every_scheme_keeps_its_promises() -> Result<()> {
    let case = Case::new(100, 1, 2, 0);
    assert_eq!(train_test_split(&case.x, &case.y)?.map(|part| part.y.len()), [70, 30]);
    assert_eq!(
        train_validation_test_split(&case.x, &case.labels)?.map(|part| part.x.n_rows()),
        [60, 20, 20]
    );
    let groups: Vec<usize> = (0..100).map(|row| row / 5).collect();
    for (cv, folds, held) in [
        (Cv::k_fold(4).repeats(2), 8, 25),
        (Cv::shuffle_split(3, 0.1), 3, 10),
        (Cv::leave_one_out(), 20, 5),
    ] {
        let splits: Vec<Fold> = cv.split(100, None, Some(&groups))?.iter().collect();
        assert!(
            splits.len() == folds
                && splits[0] != splits[folds - 1]
                && splits[1] != splits[folds - 1]
        );
        for Fold { train, test } in splits {
            assert!(
                test.len() == held
                    && train.iter().all(|&a| test.iter().all(|&b| groups[a] != groups[b]))
            );
        }
    }
    let first = |cv: Cv| cv.split(100, None, None).map(|splits| splits.fold(0));
    assert_ne!(first(Cv::k_fold(5))?, first(Cv::k_fold(5).seed(1))?);
    assert_refused(first(Cv::leave_one_out().repeats(2)), "repeats");
    assert_refused(first(Cv::k_fold(5).gap(1)), "gap");
    assert_refused(
        first(Cv::given(vec![Fold { train: vec![0, 1], test: vec![1] }])),
        "also fits on",
    );
    assert_refused(Cv::time_series(2).split(100, None, Some(&groups)), "groups");
    Ok(())
}

#[test]
fn leaving_one_out_agrees_with_the_leverages_and_weights_enter_the_scores() -> Result<()> {
    let case = Case::new(70, 3, 2, 0);
    let expected =
        wellfit_linear_models::RidgeCv::new().alphas([1.0]).fit(&case.x, &case.y)?.errors()[0].1;
    assert_close(
        &[cross_validate(&Ridge::new(), &case.x, &case.y, Cv::leave_one_out())?.mean()],
        &[expected],
        1e-10,
    );

    let (mut y, mut weights) = (case.y.clone(), vec![1.0; 70]);
    (y[0], weights[0]) = (1e6, 0.0);
    assert!(
        CrossValidation::new(5)
            .scores(&Ridge::new(), Dataset::new(&case.x, &y).weights(&weights))?
            .mean()
            < 1.0
    );
    Ok(())
}

#[test]
fn probability_columns_stay_put_when_a_fold_lacks_a_class() -> Result<()> {
    let (x, y) = (dmatrix![0.0; 10.0; 20.0; 11.0; 21.0; 22.0], [0, 1, 2, 1, 2, 2]);
    let (plan, model) = (
        CrossValidation::new(Cv::k_fold(2).unshuffled().unstratified()),
        LogisticRegression::new().c(1e3),
    );
    let found = plan.out_of_fold_proba(&model, Dataset::new(&x, &y))?;
    assert_eq!(
        found.values.row_iter().map(|row| row.transpose().imax()).collect::<Vec<_>>(),
        [1, 1, 2, 1, 2, 2]
    );
    assert_eq!((found.values.ncols(), found.values[(0, 0)]), (3, 0.0));
    assert_eq!(plan.out_of_fold(&model, Dataset::new(&x, &y))?, [1, 1, 2, 1, 2, 2]);
    assert_refused(
        CrossValidation::new(Cv::shuffle_split(2, 0.5)).out_of_fold(&model, Dataset::new(&x, &y)),
        "exactly once",
    );
    Ok(())
}

/// Predicts its setting, and counts its fits. As a transformer it copies its input.
#[derive(Clone, Debug)]
struct Constant(f64, &'static AtomicUsize);

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Estimator for Constant {
    type Task = Regression;
}

impl<X, Y: ?Sized> Fit<X, Y> for Constant {
    type Model = Self;

    fn fit_dataset(&self, _: Dataset<'_, X, Y>) -> Result<Self> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Ok(self.clone())
    }
}

impl<X: Rows> Predict<X> for Constant {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        Ok(vec![self.0; x.n_rows()])
    }
}

impl<X: Rows> Transformer<X> for Constant {
    type Output = X::Owned;

    fn transform(&self, x: &X) -> Result<X::Owned> {
        Ok(x.as_owned().into_owned())
    }
}

impl<X: Rows, Y: ?Sized> FitTransform<X, Y> for Constant {}

impl<X: Rows> CrossFit<X> for Constant {}

#[test]
fn a_nan_score_ranks_last() -> Result<()> {
    static FITS: AtomicUsize = AtomicUsize::new(0);
    let own = Metric::Custom(CustomMetric {
        name: "own",
        greater_is_better: true,
        score: |_, predicted, _| predicted[0],
    });
    let search = |values: Vec<f64>| {
        GridSearch::new(Constant(0.0, &FITS))
            .axis("value", values, |c, v| c.0 = v)
            .metric(own)
            .fit(&DMatrix::<f64>::zeros(5, 1), &[0.0; 5])
    };
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let report = search(order.map(|at| [f64::NAN, 0.7, 0.9][at]).to_vec())?.report;
        assert!(winner(&report) == 0.9 && report.ranked()[2].scores.is_err());
        assert!(report.to_string().starts_with("* value=0.9"));
    }
    assert_refused(search(vec![f64::NAN; 2]), "NaN");
    Ok(())
}

#[test]
fn a_shared_first_step_is_fitted_once_for_each_fold() -> Result<()> {
    static FITS: AtomicUsize = AtomicUsize::new(0);
    let case = Case::new(30, 2, 2, 0);
    let search = GridSearch::new(Constant(0.0, &FITS).then(Ridge::new())).axis(
        "alpha",
        ALPHAS,
        |p, alpha| p.next.alpha = alpha,
    );
    search
        .axis("first", [1.0, 2.0], |p, value| p.first.0 = value)
        .folds(3)
        .fit(&case.x, &case.y)?;
    assert_eq!(FITS.load(Ordering::Relaxed), 2 * 3 + 1);
    Ok(())
}

#[test]
fn repeated_search_has_three_ways_to_pick() -> Result<()> {
    let case = Case::new(40, 12, 2, 3);
    let alphas = (0..14).map(|power| 0.01 * 2_f64.powi(power));
    let search = GridSearch::new(Ridge::new())
        .axis("alpha", alphas, |r, alpha| r.alpha = alpha)
        .cv(Cv::k_fold(10).repeats(4));
    let report = |pick| search.clone().pick(pick).select(Dataset::new(&case.x, &case.y));
    let ((best, by_mean), (simple, by_error)) =
        (report(Pick::BestMean)?, report(Pick::OneStandardError)?);
    let reach = by_mean.best_scores().mean() + by_mean.best_scores().std() / 10_f64.sqrt();
    let within =
        by_mean.candidates().iter().rfind(|c| c.scores.as_ref().unwrap().mean() <= reach).unwrap();
    assert!(simple.alpha > best.alpha && by_error.best().settings == within.settings);

    let trial_best = |trial: usize| {
        let error = |c: &&CandidateReport| {
            c.scores.as_ref().unwrap().validation[10 * trial..][..10].iter().sum::<f64>()
        };
        by_mean.candidates().iter().min_by(|a, b| error(a).total_cmp(&error(b))).unwrap().settings
            [0]
        .1
        .number()
        .unwrap()
    };
    let (averaged, report) = report(Pick::AverageOfRepeats)?;
    assert_close(
        &[averaged.alpha, winner(&report)],
        &[(0..4).map(trial_best).sum::<f64>() / 4.0; 2],
        1e-12,
    );
    assert_eq!(report.candidates().len(), 15);
    Ok(())
}

#[test]
fn random_search_is_seeded_and_stays_in_range() -> Result<()> {
    let search =
        RandomSearch::new(Ridge::new(), 50)
            .log_uniform("alpha", 1e-4..=1e4, |r, alpha| r.alpha = alpha);
    let alphas: Vec<f64> = search.candidates()?.iter().map(|ridge| ridge.alpha).collect();
    assert!(
        alphas.iter().all(|alpha| (1e-4..=1e4).contains(alpha))
            && (15..35).contains(&alphas.iter().filter(|&&a| a < 1.0).count())
    );
    assert!(search == search.clone() && search != search.clone().seed(1));
    let listed = |trials| {
        RandomSearch::new(Ridge::new(), trials)
            .axis("alpha", ALPHAS, |r, alpha| r.alpha = alpha)
            .candidates()
    };
    assert!(listed(9)?.len() == 4 && listed(3)?.windows(2).all(|pair| pair[0] != pair[1]));
    assert_refused(
        RandomSearch::new(Ridge::new(), 5).uniform("alpha", 2.0..=1.0, |_, _| ()).candidates(),
        "rising",
    );
    Ok(())
}

#[test]
fn mistakes_stop_a_search_and_so_does_the_observer() {
    let case = Case::new(30, 2, 2, 0);
    assert_refused(
        ridges().axis("alpha", [1.0, -1.0], |r, alpha| r.alpha = alpha).fit(&case.x, &case.y),
        "`alpha` is -1",
    );
    assert_refused(ridges().metric(Metric::Accuracy).fit(&case.x, &case.y), "accuracy");
    let stop = |progress: Progress<'_>| {
        if progress.done == 3 && progress.total == 20 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert_refused(
        ridges().fit_dataset(Dataset::new(&case.x, &case.y).observer(&stop)),
        "cancelled",
    );
}

#[test]
fn a_search_offers_only_changes_that_its_axes_leave_standing() {
    let search = GridSearch::new(PolynomialFeatures::new().then(Ridge::new())).axis(
        "alpha",
        ALPHAS,
        |p, alpha| p.next.alpha = alpha,
    );
    assert_eq!(
        search.richer().iter().map(|change| change.change.as_str()).collect::<Vec<_>>(),
        ["raise the degree to 3"]
    );
}
