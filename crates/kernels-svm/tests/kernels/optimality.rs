//! The KKT conditions, on problems large enough for working sets, shrinking and the cache.

use proptest::prelude::*;
use wellfit_conformance::{Case, assert_close, seeded};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Dataset, DecisionFunction, Fit, Predict, Result};
use wellfit_kernels_svm::{Kernel, KernelRidge, OneClassSvm, Svc, Svr, kernel_product};

/// The default tolerance, and room for the rounding of `f32`.
const TOL: f64 = 1.5e-3;

/// Each training row's coefficient.
fn spread(rows: &[usize], coefficients: DMatrix<f64>, n: usize) -> Vec<f64> {
    let mut all = vec![0.0; n];
    rows.iter().zip(&coefficients).for_each(|(&row, &coef)| all[row] = coef);
    all
}

/// Asserts that no coefficient could move with a gain, given each row's error `y − f(x)`.
fn assert_optimal(
    beta: &[f64],
    errors: &[f64],
    bounds: impl Fn(usize) -> (f64, f64),
    epsilon: f64,
    tol: f64,
) {
    for (row, (&beta, &error)) in beta.iter().zip(errors).enumerate() {
        let (low, high) = bounds(row);
        assert!((low..=high).contains(&beta), "row {row}: {beta} is out of bounds");
        let (up, down) = (
            if beta < 0.0 { -epsilon } else { epsilon },
            if beta > 0.0 { epsilon } else { -epsilon },
        );
        assert!(beta == high || error < up + tol, "row {row} should rise: {beta}, {error}");
        assert!(beta == low || error > down - tol, "row {row} should fall: {beta}, {error}");
    }
}

fn check(case: &Case, kernel: Kernel, c: f64, cache: usize) -> Result<()> {
    let (x, n) = (&case.x, case.y.len());
    let w: Vec<f64> = (0..n).map(|row| [1.0, 0.5, 2.0, 0.0, 1.0][row % 5]).collect();
    let errors = |y: &[f64], f: &[f64]| Vec::from_iter(y.iter().zip(f).map(|(y, f)| y - f));

    let svc = Svc::new().kernel(kernel).c(c).cache_bytes(cache);
    let svc = svc.fit_dataset(Dataset::new(x, &case.labels).weights(&w))?;
    let signs: Vec<f64> =
        case.labels.iter().map(|&label| if label == 2 { -1.0 } else { 1.0 }).collect();
    let (beta, f) =
        (spread(svc.support_rows(), svc.dual_coefficients(), n), svc.decision_function(x)?);
    let bounds = |row: usize| if signs[row] > 0.0 { (0.0, c * w[row]) } else { (-c * w[row], 0.0) };
    assert_optimal(&beta, &errors(&signs, f.as_slice()), bounds, 0.0, TOL);
    assert_close(&[beta.iter().sum()], &[0.0], 1e-8);
    let (vectors, coefs) = (svc.support_vectors().unwrap(), svc.dual_coefficients().transpose());
    let rebuilt = kernel_product(&svc.kernel().unwrap(), x, &vectors, &coefs)?;
    assert_close(rebuilt.add_scalar(svc.intercepts()[0]).as_slice(), f.as_slice(), 1e-8);

    let svr = Svr::new().kernel(kernel).c(c).epsilon(0.3).cache_bytes(cache);
    let svr = svr.fit_dataset(Dataset::new(x, &case.y).weights(&w))?;
    let beta = spread(svr.support_rows(), svr.dual_coefficients(), n);
    assert_optimal(
        &beta,
        &errors(&case.y, &svr.predict(x)?),
        |row| (-c * w[row], c * w[row]),
        0.3,
        2.0 * TOL,
    );
    assert_close(&[beta.iter().sum()], &[0.0], 1e-8);

    let one = OneClassSvm::new().kernel(kernel).nu(0.3).cache_bytes(cache);
    let one = one.fit_dataset(Dataset::unlabelled(x).weights(&w))?;
    let beta = spread(one.support_rows(), one.dual_coefficients(), n);
    assert_optimal(&beta, (-one.decision_function(x)?).as_slice(), |row| (0.0, w[row]), 0.0, TOL);
    assert_close(&[beta.iter().sum()], &[0.3 * w.iter().sum::<f64>()], 1e-8);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn solutions_are_optimal(
        n in prop_oneof![10_usize..300, 1200_usize..2000],
        cols in proptest::sample::select(&[2, 7, 40, 130][..]),
        kernel in proptest::sample::select(vec![
            Kernel::default(), Kernel::Linear, Kernel::polynomial(2), Kernel::laplacian(0.1),
        ]),
        c in proptest::sample::select(&[0.05, 1.0, 4.0][..]),
        cache in proptest::sample::select(&[0, 5 << 20, 1 << 28][..]),
    ) {
        check(&Case::new(n, cols, 2, n as u64), kernel, c, cache).unwrap();
    }
}

#[test]
fn a_cache_that_overflows_changes_no_solution() -> Result<()> {
    // Copies of a few columns make rows that are wide, yet mostly far from the margin.
    let case = Case::new(2000, 6, 2, 0);
    let wide = case.with_x(DMatrix::from_fn(2000, 480, |row, col| case.x[(row, col % 6)]));
    check(&wide, Kernel::default(), 3.0, 3 << 20)
}

#[test]
fn conjugate_gradients_solve_kernel_ridge() -> Result<()> {
    let Case { x, y, .. } = Case::new(1500, 5, 2, 0);
    let model = KernelRidge::new().alpha(0.05).fit(&x, &y)?;
    assert!((1..100).contains(&model.iterations()), "{} iterations", model.iterations());
    let beta = model.dual_coefficients();
    let fitted =
        Vec::from_iter(model.predict(&x)?.iter().zip(&beta).map(|(f, beta)| f + 0.05 * beta));
    assert_close(&fitted, &y, 1e-6);
    assert_close(&[beta.sum()], &[0.0], 1e-6);
    Ok(())
}

#[test]
fn regression_defaults_follow_the_targets_units() -> Result<()> {
    let Case { x, y, .. } = Case::new(200, 3, 2, 0);
    let plain = Svr::new().fit(&x, &y)?.predict(&x)?;
    for (scale, offset) in [(1e-9, 0.0), (1e6, 1e12)] {
        let moved: Vec<f64> = y.iter().map(|y| y * scale + offset).collect();
        let back =
            Svr::new().fit(&x, &moved)?.predict(&x)?.into_iter().map(|f| (f - offset) / scale);
        assert_close(&Vec::from_iter(back), &plain, 1e-2);
    }
    Ok(())
}
