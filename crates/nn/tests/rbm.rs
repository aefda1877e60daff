//! The restricted Boltzmann machine.

use wellfit_conformance::{Check, Conformance, Reference, assert_close, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{Dataset, Estimator, Fit, FitUnsupervised, Result, Transformer};
use wellfit_nn::{Rbm, RbmModel};
use wellfit_preprocessing::MinMaxScaler;

fn mean(values: Vec<f64>) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Three patterns of six units.
fn stripes(rows: usize) -> DMatrix<f64> {
    DMatrix::from_fn(rows, 6, |row, col| f64::from(row % 3 == col / 2))
}

fn stored() -> Result<(Reference, RbmModel)> {
    let reference = Reference::parse(include_str!("rbm.json"));
    let biases = |name| Vec::from_iter(reference.values(name).iter().map(|&bias| bias as f32));
    let weights = reference.matrix("weights").cast();
    let model = RbmModel::new(&weights, &biases("visible"), &biases("hidden"))?;
    Ok((reference, model))
}

#[test]
fn it_keeps_the_contract() {
    let rbm = Rbm::new().n_components(70).epochs(1).batch_size(300);
    let suite = Conformance::new().tolerance(1e-5).large_rows(2000);
    let suite = suite.exempt(Check::Weights, "it samples, so weights equal copies in distribution");
    suite.transformer(&MinMaxScaler::new().then(rbm.clone()));
    let unit = "its values lie between 0 and 1";
    let suite = suite.exempt(Check::Offsets, unit).exempt(Check::AwkwardData, unit);
    suite.categorical().transformer(&rbm);
}

#[test]
fn it_matches_scikit_learn_on_the_same_weights() -> Result<()> {
    let (reference, model) = stored()?;
    let x = reference.matrix("x");
    reference.assert_matrix("features", &model.transform(&x)?.to_matrix().cast(), 1e-5);
    reference.assert("free_energy", &model.free_energy(&x)?, 1e-5);
    reference.assert("pseudo_likelihood", &model.pseudo_likelihood(&x)?, 1e-5);
    reference.assert("log_likelihood", &model.log_likelihood(&x)?, 1e-5);
    Ok(())
}

#[test]
fn the_exact_likelihood_rises_in_training() -> Result<()> {
    let x = stripes(96);
    for (persistent, steps, hidden) in [(true, 1, 4), (false, 1, 8), (false, 5, 4)] {
        let rbm = Rbm::new().n_components(hidden).persistent(persistent).gibbs_steps(steps);
        let after = |epochs| rbm.clone().epochs(epochs).fit_unsupervised(&x)?.log_likelihood(&x);
        let path = [mean(after(1)?), mean(after(300)?), mean(after(2000)?)];
        // The best possible is −ln 3.
        assert!(path.is_sorted() && path[0] < -3.5 && path[2] > -1.5, "{path:?}");
    }
    Ok(())
}

#[test]
fn gibbs_chains_visit_each_state_as_often_as_it_is_likely() -> Result<()> {
    let model =
        RbmModel::new(&dmatrix![2.0, -1.0, 0.5; -1.5, 1.0, 1.0], &[-1.0, 0.3], &[0.2, 0.0, -1.0])?;
    let ends = model.gibbs(&DMatrix::<f32>::zeros(20_000, 2), 20, 0)?.to_matrix();
    let mut shares = [0.0; 4];
    ends.row_iter().for_each(|row| shares[(2.0 * row[0] + row[1]) as usize] += 1.0 / 20_000.0);
    let logs = model.log_likelihood(&dmatrix![0.0, 0.0; 0.0, 1.0; 1.0, 0.0; 1.0, 1.0])?;
    assert_close(&shares, &Vec::from_iter(logs.iter().map(|log| log.exp())), 0.01);
    Ok(())
}

#[test]
fn a_short_batch_is_averaged_over_its_own_size() -> Result<()> {
    let fit = |size| Rbm::new().n_components(3).batch_size(size).fit_unsupervised(&stripes(7));
    assert!(fit(5)?.weights().to_matrix().iter().all(|weight| weight.is_finite()));
    assert_eq!(fit(32)?, fit(7)?);
    // A last batch of one row, weighed as one of many, would leave the model wanting more ones.
    let x = DMatrix::from_element(33, 1, 0.5);
    let model = Rbm::new().n_components(2).epochs(500).fit_unsupervised(&x)?;
    assert_close(&model.log_likelihood(&dmatrix![1.0])?, &[0.5_f64.ln()], 0.05);
    Ok(())
}

#[test]
fn weights_count_as_copies() -> Result<()> {
    let (x, shares) =
        (DMatrix::from_fn(200, 2, |row, col| (row >> col & 1) as f64), [0.5, 0.1, 0.1, 0.3]);
    let weights = Vec::from_iter((0..200).map(|row| 10.0 * shares[row % 4]));
    for persistent in [true, false] {
        let rbm = Rbm::new().n_components(4).persistent(persistent).gibbs_steps(5).epochs(2000);
        let model = rbm.fit_dataset(Dataset::unlabelled(&x).weights(&weights))?;
        let logs = model.log_likelihood(&x.rows(0, 4))?;
        assert_close(&Vec::from_iter(logs.iter().map(|log| log.exp())), &shares, 0.04);
    }
    Ok(())
}

#[test]
fn bad_input_is_refused() -> Result<()> {
    assert_refused(Rbm::new().fit_unsupervised(&dmatrix![0.0; 255.0]), "row 1");
    assert_refused(Rbm::new().gibbs_steps(0).fit_unsupervised(&stripes(3)), "gibbs_steps");
    assert_refused(Rbm::new().n_components(usize::MAX).fit_unsupervised(&stripes(3)), "would need");
    assert_refused(Rbm::new().learning_rate(1e300).fit_unsupervised(&stripes(3)), "overflowed");
    let wide = DMatrix::from_element(2, 30, 1.0);
    assert_refused(Rbm::new().fit_unsupervised(&wide)?.log_likelihood(&wide), "at most 24");
    assert_refused(stored()?.1.gibbs(&DMatrix::from_element(1, 7, 2.0), 1, 0), "from 0 to 1");
    Ok(())
}
