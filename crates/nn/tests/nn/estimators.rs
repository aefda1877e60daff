//! The perceptrons and the autoencoder.

use wellfit_conformance::{Case, Check, Conformance, assert_close, assert_refused};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::*;
use wellfit_decomposition::Pca;
use wellfit_nn::*;
use wellfit_optim::Rule;

use crate::{normal, quadrants};

fn matrix(x: &Tensor) -> DMatrix<f64> {
    x.cast::<f64>().matrix().to_matrix()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

fn suite() -> Conformance {
    // Training is in f32, whose rounding a few steps magnify.
    Conformance::new().tolerance(1e-4).cases(4).large_rows(3000)
}

#[test]
fn whole_batches_keep_the_whole_contract() {
    let (activation, batch) = (Activation::Tanh, usize::MAX);
    suite().classifier(&MlpClassifier::new().activation(activation).batch_size(batch).epochs(5));
    suite().regressor(&MlpRegressor::new().activation(activation).batch_size(batch).epochs(5));
    suite().transformer(&Autoencoder::new(2).activation(activation).batch_size(batch).epochs(5));
}

#[test]
fn the_defaults_keep_the_contract() {
    let suite = suite().exempt(
        Check::Weights,
        "copies of a row fall in other batches, so weights hold in distribution",
    );
    suite.classifier(&MlpClassifier::new().dropout(0.1).epochs(3));
    suite.regressor(&MlpRegressor::new().epochs(3));
    suite.transformer(&Autoencoder::new(2).corruption(Corruption::Masking(0.1)).epochs(3));
}

#[test]
fn the_default_classifier_learns_in_any_units_and_stops_early() -> Result<()> {
    let units = |(x, classes): (Tensor, _)| {
        (matrix(&x).map_with_location(|_, col, v| [1e9 + v, 1e-7 * v, 1e5 * v, 0.1][col]), classes)
    };
    let ((x, y), (x_test, y_test)) = (units(quadrants(1000, 0)), units(quadrants(1000, 1)));
    let model = MlpClassifier::new().fit(&x, &y)?;
    assert!(
        mean(model.predict(&x_test)?.iter().zip(&y_test).map(|(a, b)| f64::from(a == b))) > 0.97
    );
    assert_eq!(
        (model.stop_reason(), &model.training().findings[..]),
        (StopReason::Converged, &[][..])
    );

    let (row, mut scratch) = (x_test.row(0).transpose(), Scratch::new());
    model.predict_row(row.as_slice(), &mut scratch)?;
    assert_eq!(
        allocation_counter::measure(|| drop(model.predict_row(row.as_slice(), &mut scratch)))
            .count_total,
        0
    );
    Ok(())
}

#[test]
fn weights_and_class_weights_move_the_probabilities() -> Result<()> {
    let (x, y) =
        (DMatrix::from_element(400, 1, 1.0), (0..400).map(|row| row % 4 == 0).collect::<Vec<_>>());
    let weights: Vec<f64> = y.iter().map(|&rare| if rare { 9.0 } else { 1.0 }).collect();
    let mlp =
        MlpClassifier::new().hidden([]).patience(None).batch_size(1).epochs(30).learning_rate(5e-4);
    let share = |mlp: &MlpClassifier, data| {
        Ok::<_, Error>(mlp.fit_dataset(data)?.predict_proba(&x)?.values[(0, 1)])
    };
    let (plain, balanced) = (Dataset::new(&x, &y), mlp.clone().class_weight(ClassWeight::Balanced));
    let found = [
        share(&mlp, plain)?,
        share(&mlp, plain.weights(&weights))?,
        share(&balanced, plain)?,
        share(&mlp.label_smoothing(0.5), plain)?,
    ];
    assert_close(&found, &[0.25, 0.75, 0.5, 0.375], 0.02);
    Ok(())
}

#[test]
fn given_validation_rows_decide_when_to_stop() -> Result<()> {
    let case = Case::new(100, 3, 2, 0);
    let opposite: Vec<f64> = case.y.iter().map(|y| 2.0 - y).collect();
    let model = MlpRegressor::new()
        .fit_dataset(Dataset::new(&case.x, &case.y).validation(&case.x, &opposite))?;
    assert!(
        model.training().history.len() < 15 && model.training().last().validation_loss.is_some()
    );
    Ok(())
}

#[test]
fn regressors_take_several_targets_and_robust_losses() -> Result<()> {
    let x = matrix(&normal([600, 2], 0));
    let y = DMatrix::from_fn(600, 3, |row, col| {
        [1e6 + 1e3 * x[(row, 0)].abs(), 1e-3 * x[(row, 1)], 7.0][col]
    });
    let model = MlpRegressor::new().fit(&x, &y)?;
    let (predicted, mut row) = (model.predict(&x)?, [0.0; 3]);
    let errors: Vec<f64> = (&predicted - &y).column_iter().map(|gaps| gaps.abs().mean()).collect();
    assert!(errors[0] < 30.0 && errors[1] < 3e-5 && errors[2] == 0.0, "{errors:?}");
    model.predict_row_into(&[x[(4, 0)], x[(4, 1)]], &mut row, &mut Scratch::new())?;
    assert_eq!(row, predicted.row(4).transpose().as_slice());

    let spoilt: Vec<f64> =
        (0..600).map(|row| x[(row, 0)] + if row % 10 == 0 { 30.0 } else { 0.0 }).collect();
    let error = |loss| {
        MlpRegressor::new()
            .hidden([8])
            .loss(loss)
            .fit(&x, &spoilt)?
            .predict(&x)
            .map(|p| mean((0..600).map(|row| (p[row] - x[(row, 0)]).abs())))
    };
    assert!(
        error(MlpLoss::Squared)? > 2.0
            && error(MlpLoss::Absolute)? < 0.3
            && error(MlpLoss::Huber(0.1))? < 0.4
    );
    Ok(())
}

#[test]
fn bad_settings_and_divergence_are_errors() {
    let (case, mlp) = (Case::new(100, 3, 2, 0), MlpRegressor::new);
    let all = [
        (mlp().hidden([4, 0]), "hidden"),
        (mlp().hidden([1 << 20, 1 << 20]), "would need"),
        (mlp().hidden([]).dropout(0.5), "dropout"),
        (mlp().learning_rate(0.0), "learning_rate"),
        (mlp().l2(-1.0), "l2"),
        (mlp().validation_fraction(1.0), "validation_fraction"),
        (mlp().activation(Activation::LeakyRelu(f64::NAN)), "slope"),
        (mlp().rule(Rule::Sgd).learning_rate(10.0), "divergence"),
    ];
    for (mlp, words) in all {
        assert_refused(mlp.fit(&case.x, &case.y), words);
    }
    assert_refused(Autoencoder::new(0).fit_unsupervised(&case.x), "components");
}

#[test]
fn adjustments_go_their_way() {
    let mlp = MlpClassifier::new();
    let freedom = |mlp: &MlpClassifier| {
        mlp.hidden.iter().sum::<usize>() as f64 * (1.0 - mlp.dropout) / mlp.l2
    };
    assert_eq!(
        mlp.simpler().iter().filter(|other| freedom(&other.estimator) < freedom(&mlp)).count(),
        3
    );
    assert_eq!(
        mlp.richer().iter().filter(|other| freedom(&other.estimator) > freedom(&mlp)).count(),
        3
    );
}

#[test]
fn a_linear_autoencoder_finds_the_subspace_of_pca() -> Result<()> {
    let x = matrix(&normal([500, 8], 0))
        .map_with_location(|_, col, v| v * 0.6_f64.powi(col as i32))
        * matrix(&normal([8, 8], 1));
    let linear = Autoencoder::new(2)
        .hidden([])
        .l2(0.0)
        .batch_size(500)
        .learning_rate(0.01)
        .epochs(2000)
        .patience(None);
    let (model, pca) =
        (linear.fit_unsupervised(&x)?, Pca::new().components(2).fit_unsupervised(&x)?);
    let (axes, decoder) = (pca.components(), matrix(&model.decoder()[0].weight));
    // The decoder's rows lose nothing when they are projected on PCA's axes.
    assert!((&decoder - &decoder * axes.transpose() * &axes).norm() < 0.01 * decoder.norm());
    assert_close(
        &[mean(model.reconstruction_errors(&x)?) / mean(pca.reconstruction_errors(&x)?)],
        &[1.0],
        1e-3,
    );
    Ok(())
}

/// Noisy points on a curved sheet in ten dimensions, and the clean ones.
fn sheet(rows: usize, noise: f64, seed: u64) -> (DMatrix<f64>, DMatrix<f64>) {
    let clean = (matrix(&normal([rows, 2], seed)) * matrix(&normal([2, 10], 99)))
        .map_with_location(|_, col, v| (v + col as f64).sin());
    (&clean + noise * matrix(&normal([rows, 10], seed + 50)), clean)
}

#[test]
fn a_curved_autoencoder_rebuilds_better_than_pca() -> Result<()> {
    let (x, test) = (sheet(1000, 0.0, 0).0, sheet(500, 0.0, 1).0);
    let (model, pca) =
        (Autoencoder::new(2).fit_unsupervised(&x)?, Pca::new().components(2).fit_unsupervised(&x)?);
    let errors = model.reconstruction_errors(&test)?;
    let (curved, flat) = (mean(errors.clone()), mean(pca.reconstruction_errors(&test)?));
    assert!(curved < 0.5 * flat, "{curved} against {flat}");
    let gaps = model.inverse_transform(&model.transform(&test)?)?.to_matrix() - &test;
    assert_close(&errors, &gaps.row_iter().map(|gap| gap.norm_squared()).collect::<Vec<_>>(), 1e-9);
    Ok(())
}

#[test]
fn corruption_teaches_denoising_and_sparsity_turns_units_off() -> Result<()> {
    let (x, (noisy, clean), wide) =
        (sheet(1000, 0.0, 0).0, sheet(500, 0.4, 1), Autoencoder::new(16).epochs(30));
    let error = |settings: Autoencoder| {
        let model = settings.fit_unsupervised(&x)?;
        Ok::<_, Error>(
            (model.inverse_transform(&model.transform(&noisy)?)?.to_matrix() - &clean)
                .norm_squared(),
        )
    };
    assert!(
        error(wide.clone().corruption(Corruption::Gaussian(0.6)))? < 0.7 * error(wide.clone())?
    );
    let sparse =
        wide.sparsity(Some(Sparsity { target: 0.05, strength: 3.0 })).fit_unsupervised(&x)?;
    assert_close(&[sparse.transform(&x)?.to_matrix().mean()], &[0.05], 0.02);
    assert!(sparse.training().last().train_loss < 0.3);
    Ok(())
}

#[test]
fn an_autoencoder_starts_a_pipeline() -> Result<()> {
    let x = sheet(600, 0.0, 0).0;
    let y: Vec<bool> = x.column(3).iter().map(|&value| value > 0.0).collect();
    let predicted =
        Autoencoder::new(3).epochs(30).then(MlpClassifier::new()).fit(&x, &y)?.predict(&x)?;
    assert!(mean(predicted.iter().zip(&y).map(|(a, b)| f64::from(a == b))) > 0.93);
    Ok(())
}
