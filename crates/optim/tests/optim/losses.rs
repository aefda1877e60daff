use wellfit_conformance::{Case, assert_close};
use wellfit_optim::{
    AbsoluteLoss, HuberLoss, LogisticLoss, Loss, PoissonLoss, QuantileLoss, SoftmaxLoss,
    SquaredLoss,
};

/// Compares the derivatives with finite differences, and checks that the baseline is flat.
fn check_derivatives<L: Loss>(loss: L, targets: &[L::Target], outputs: usize) {
    let (n, step) = (targets.len(), 1e-5);
    let weights: Vec<f64> = (0..n).map(|row| (row % 4) as f64).collect();
    let evaluate = |scores: &[f64]| {
        let (mut gradient, mut curvature) = (scores.to_vec(), vec![0.0; scores.len()]);
        (
            loss.evaluate(targets, Some(&weights), &mut gradient, Some(&mut curvature)),
            gradient,
            curvature,
        )
    };
    let scores = Case::new(n, outputs, 2, 0).x.as_slice().to_vec();
    let (_, gradient, curvature) = evaluate(&scores);
    for at in (0..scores.len()).step_by(37) {
        let moved =
            |by: f64| evaluate(&[&scores[..at], &[scores[at] + by], &scores[at + 1..]].concat());
        let (up, down) = (moved(step), moved(-step));
        assert_close(
            &[up.0 - down.0, up.1[at] - down.1[at]].map(|d| d / (2.0 * step)),
            &[gradient[at], curvature[at]],
            1e-6,
        );
    }
    let flat: Vec<f64> =
        loss.baseline(targets, Some(&weights)).iter().flat_map(|&score| vec![score; n]).collect();
    let sums: Vec<f64> = evaluate(&flat).1.chunks(n).map(|run| run.iter().sum()).collect();
    assert_close(&sums, &vec![0.0; outputs], 1e-10);
}

#[test]
fn derivatives_match_finite_differences() {
    let y = Case::new(300, 1, 2, 1).y;
    check_derivatives(SquaredLoss, &y, 1);
    check_derivatives(HuberLoss { delta: 0.4 }, &y, 1);
    check_derivatives(PoissonLoss, &y.iter().map(|y| y.abs().floor()).collect::<Vec<_>>(), 1);
    check_derivatives(
        LogisticLoss,
        &(0..300).map(|row| u32::from(row % 7 == 0)).collect::<Vec<_>>(),
        1,
    );
    check_derivatives(
        SoftmaxLoss { n_classes: 3 },
        &(0..300).map(|row| row % 7 % 3).collect::<Vec<_>>(),
        3,
    );
}

#[test]
fn cross_entropy_survives_huge_scores() {
    let softmax = SoftmaxLoss { n_classes: 2 };
    assert_close(&[softmax.evaluate(&[0], None, &mut [1e8_f32, 1e8], None)], &[2_f64.ln()], 1e-6);
    let mut scores = [1000.0_f32, -1000.0];
    assert_eq!((softmax.evaluate(&[1], None, &mut scores, None), scores), (2000.0, [1.0, -1.0]));
    let mut score = [100.0_f32];
    assert_eq!((LogisticLoss.evaluate(&[0], None, &mut score, None), score), (100.0, [1.0]));
}

#[test]
fn the_best_constant_of_a_pinball_loss_is_its_quantile() {
    let y = [7.0, 1.0, 100.0, 3.0];
    assert_eq!(AbsoluteLoss.baseline(&y, None), [5.0]);
    assert_eq!(AbsoluteLoss.baseline(&y, Some(&[1.0, 3.0, 0.0, 1.0])), [1.0]);
    let loss = QuantileLoss { quantile: 0.8 };
    assert_eq!(loss.baseline(&y, None), [100.0]);
    let mut scores = [3.0; 4];
    assert_close(&[loss.evaluate(&y, None, &mut scores, None)], &[0.8 * 101.0 + 0.2 * 2.0], 1e-12);
    assert_close(&scores, &[-0.8, 0.2, -0.8, 0.0], 1e-12);
    let mut scores = [3.0; 4];
    assert_eq!(AbsoluteLoss.evaluate(&y, None, &mut scores, None), 103.0);
    assert_eq!(scores, [-1.0, 1.0, -1.0, 0.0]);
}
