//! The scores against scikit-learn's, and on awkward input.

use proptest::prelude::*;
use wellfit_conformance::{Case, Reference, assert_close, assert_refused, seeded};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{Classification, Labels, Probabilities, Response, Result};
use wellfit_metrics::*;

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = Reference::parse(include_str!("reference.json"));
    let (y, fitted, scores, weights) =
        (r.values("y"), r.values("fitted"), r.values("scores"), r.values("w"));
    let (two, three, guess) = (r.labels("two"), r.labels("three"), r.labels("guess"));
    let proba = Probabilities { classes: three.encode()?.0, values: r.matrix("proba") };
    let binary = Probabilities {
        classes: two.encode()?.0,
        values: DMatrix::from_fn(60, 2, |row, k| [1.0 - scores[row], scores[row]][k]),
    };
    for (name, w) in [("plain", None), ("weighted", Some(&weights[..]))] {
        let assert = |what: &str, found: &[f64]| r.assert(&format!("{name}_{what}"), found, 1e-12);
        let (t, g) = (&three, &guess);
        assert(
            "classes",
            &[
                accuracy(t, g, w)?,
                error_rate(t, g, w)?,
                balanced_accuracy(t, g, w)?,
                mcc(t, g, w)?,
                f1(t, g, Average::Binary(2), w)?,
            ],
        );
        let mut averaged = Vec::new();
        for (how, beta) in
            [Average::Macro, Average::Weighted].into_iter().flat_map(|how| [(how, 1.0), (how, 2.0)])
        {
            averaged.extend([
                precision(t, g, how, w)?,
                recall(t, g, how, w)?,
                f_score(t, g, beta, how, w)?,
            ]);
        }
        assert("averaged", &averaged);
        assert("confusion", confusion_matrix(t, g, w)?.counts.transpose().as_slice());
        assert(
            "proba",
            &[
                log_loss(t, &proba, w)?,
                brier(t, &proba, w)?,
                roc_auc_one_vs_rest(t, &proba, w)?,
                brier(&two, &binary, w)?,
            ],
        );
        assert(
            "areas",
            &[roc_auc(&two, &scores, &1, w)?, average_precision(&two, &scores, &1, w)?],
        );
        let (roc, pr) = (roc_curve(&two, &scores, &1, w)?, pr_curve(&two, &scores, &1, w)?);
        assert("roc", &[roc.false_positive_rates, roc.true_positive_rates].concat());
        assert("pr", &[pr.precisions, pr.recalls].concat());
        assert(
            "numbers",
            &[
                mse(&y, &fitted, w)?,
                rmse(&y, &fitted, w)?,
                mae(&y, &fitted, w)?,
                r2(&y, &fitted, w)?,
                pinball(&y, &fitted, 0.8, w)?,
            ],
        );
    }
    Ok(())
}

#[test]
fn auc_sees_every_tie_and_no_false_one() -> Result<()> {
    for (scale, turn) in
        [1.0, 1e-12].into_iter().flat_map(|scale| (0..5).map(move |turn| (scale, turn)))
    {
        let (mut truth, mut scores) =
            ([1, 0, 1, 0, 1], [0.4, 0.1, 0.8, 0.4, 0.1].map(|score| score * scale));
        truth.rotate_left(turn);
        scores.rotate_left(turn);
        assert_close(&[roc_auc(&truth, &scores, &1, None)?], &[2.0 / 3.0], 1e-15);
    }
    Ok(())
}

#[test]
fn edge_cases_have_their_stated_values() -> Result<()> {
    assert_eq!((r2(&[0.1; 3], &[0.1; 3], None)?, r2(&[0.1; 3], &[0.2; 3], None)?), (1.0, 0.0));
    assert_eq!(r2(&[1e9, 1e9 + 2.0], &[1e9 + 0.5, 1e9 + 1.5], None)?, 0.75);
    assert_eq!(
        (mcc(&[0, 1], &[1, 1], None)?, precision(&[0, 1], &[1, 1], Average::Binary(0), None)?),
        (0.0, 0.0)
    );
    let proba = Probabilities { classes: ["a", "b"].encode()?.0, values: dmatrix![0.5, 0.5] };
    assert_close(&[log_loss(&["c"], &proba, None)?], &[-f64::EPSILON.ln()], 1e-12);
    assert!(confusion_matrix(&["a", "b"], &["b", "b"], None)?.to_string().ends_with("0         1"));
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    assert_refused(accuracy(&[1, 2], &[1], None), "expected 2 predictions");
    assert_refused(mse(&[0.0; 0], &[0.0; 0], None), "no rows");
    assert_refused(mae(&[1.0], &[f64::NAN], None), "the predictions");
    assert_refused(roc_auc(&[1, 1], &[0.2, 0.3], &1, None), "positive class");
    assert_refused(f1(&["yes"], &["no"], Average::Binary("Yes"), None), "positive class");
    assert_refused(
        log_loss(
            &[0],
            &Probabilities { classes: [0, 1].encode()?.0, values: dmatrix![2.0, -1.0] },
            None,
        ),
        "sum to 1",
    );
    assert_refused(Metric::F1.check(Some(3)), "an average");
    assert_refused(Metric::Rmse.check(Some(2)), "rmse");
    Ok(())
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn weights_count_as_repeated_rows(seed in 0_u64..1000) {
        use Metric::*;
        let (case, other) = (Case::new(40, 2, 2, seed), Case::new(40, 1, 2, seed + 1));
        let score = |metric: Metric, rows: &[usize], weights: Option<&[f64]>| {
            let (case, other) = (case.take(rows), other.take(rows));
            let values = DMatrix::from_fn(rows.len(), 2, |row, k| (1.0 + (other.y[row].round() * (1.0 - 2.0 * k as f64)).exp()).recip());
            let response = Response { predictions: other.labels.encode()?.1, probabilities: Some(values) };
            metric.score::<Classification>(&case.labels.encode()?.1, &response, weights)
        };
        let (all, weights): (Vec<usize>, Vec<f64>) = (0..40).map(|row| (row, (row % 3) as f64)).unzip();
        let copies: Vec<usize> = (0..40).flat_map(|row| std::iter::repeat_n(row, row % 3)).collect();
        for metric in [Accuracy, ErrorRate, BalancedAccuracy, Precision, Recall, F1, MacroF1, WeightedF1, Mcc, LogLoss, Brier, RocAuc, AveragePrecision] {
            assert_close(&[score(metric, &all, Some(&weights))?], &[score(metric, &copies, None)?], 1e-12);
        }
    }
}

#[test]
fn cluster_scores_match_scikit_learn_and_count_weights_as_rows() -> Result<()> {
    let r = Reference::parse(include_str!("clusters.json"));
    let (x, labels, found) = (r.matrix("x").add_scalar(1e6), r.labels("labels"), r.labels("found"));
    r.assert("silhouettes", &silhouettes(&x, &found, None)?, 1e-9);
    let scores = |rows: &[usize], w: Option<&[f64]>| -> Result<[f64; 3]> {
        let [a, b] =
            [&labels, &found].map(|all| rows.iter().map(|&row| all[row]).collect::<Vec<_>>());
        Ok([
            adjusted_rand_index(&a, &b, w)?,
            normalized_mutual_information(&a, &b, w)?,
            silhouette(&x.select_rows(rows), &b, w)?,
        ])
    };
    let (all, weights): (Vec<usize>, Vec<f64>) =
        (0..60).map(|row| (row, (row % 30) as f64)).unzip();
    let copies: Vec<usize> = (0..60).flat_map(|row| std::iter::repeat_n(row, row % 30)).collect();
    r.assert("agreement", &scores(&all, None)?[..2], 1e-12);
    assert_close(&scores(&all, Some(&weights))?, &scores(&copies, None)?, 1e-10);
    assert_eq!(
        (
            adjusted_rand_index(&[0, 0], &["a", "a"], None)?,
            normalized_mutual_information(&[0, 0], &[1, 1], None)?
        ),
        (1.0, 1.0)
    );
    assert_refused(silhouette(&x, &[0; 60], None), "two clusters");
    assert_refused(scores(&all, Some(&[0.5; 60])), "whole");
    Ok(())
}
