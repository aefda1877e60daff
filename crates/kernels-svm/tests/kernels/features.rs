use wellfit_conformance::{Case, assert_close};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{Dataset, Fit, FitTransform, Result};
use wellfit_kernels_svm::{Amount, FourierFeatures, Kernel, Nystroem, kernel_matrix};

fn products(features: DMatrix<f64>) -> DMatrix<f64> {
    &features * features.transpose()
}

#[test]
fn gamma_follows_the_spread_of_the_columns() -> Result<()> {
    let x = dmatrix![1e9 - 1.0, 0.0; 1e9 + 1.0, 4.0];
    assert_eq!(Kernel::default().scaled_to(&x)?, Kernel::rbf(0.2));
    assert_eq!(Kernel::laplacian(Amount::Relative(3.0)).scaled_to(&x)?, Kernel::laplacian(1.0));
    assert_eq!(Kernel::default().scaled_to(&dmatrix![7.0; 7.0])?, Kernel::rbf(1.0));
    Ok(())
}

#[test]
fn distances_do_not_cancel_far_from_zero() -> Result<()> {
    let expected = [2.25_f64, 1.25, 0.75].map(|gap| (-gap * gap).exp());
    for cols in [1, 50] {
        // The last row keeps the mean far from the others.
        let column = |values: &[f64]| {
            DMatrix::from_fn(values.len(), cols, |i, j| if j == 0 { values[i] } else { 0.0 })
        };
        let (x, query) = (column(&[1e9, 1e9 + 1.0, 1e9 + 3.0, 0.0]), column(&[1e9 + 2.25]));
        assert_close(
            &kernel_matrix(&Kernel::rbf(1.0), &query, &x)?.as_slice()[..3],
            &expected,
            1e-12,
        );
        let sparse = kernel_matrix(&Kernel::rbf(1.0), &query, &CsrMatrix::from(&x))?;
        assert_close(&sparse.as_slice()[..3], &expected, 1e-12);
    }
    let single =
        kernel_matrix(&Kernel::rbf(1.0), &dmatrix![20_001.0_f32], &dmatrix![20_000.0_f32])?;
    assert_close(single.as_slice(), &[(-1.0_f64).exp()], 1e-12);
    Ok(())
}

#[test]
fn nystroem_features_converge_to_the_kernel() -> Result<()> {
    let x = Case::new(60, 3, 2, 0).x;
    for kernel in [Kernel::default(), Kernel::polynomial(2), Kernel::Linear] {
        let error = |count| -> Result<f64> {
            let features =
                Nystroem::new().kernel(kernel).n_components(count).fit_transform(&x, &())?.1;
            Ok((products(features.to_matrix()) - kernel_matrix(&kernel, &x, &x)?).amax())
        };
        assert!(error(2)? > 0.1 && error(1000)? < 1e-5);
    }
    let weights = Vec::from_iter((0..60).map(|row| f64::from(row % 20 == 3)));
    let model = Nystroem::new().fit_dataset(Dataset::unlabelled(&x).weights(&weights))?;
    assert_eq!(model.support_rows(), [3, 23, 43]);
    Ok(())
}

#[test]
fn fourier_features_converge_to_the_kernel() -> Result<()> {
    for x in [Case::new(8, 3, 2, 0).x, crate::sparse_rows(8, 0)] {
        for kernel in [Kernel::default(), Kernel::laplacian(Amount::AUTO)] {
            let fourier = FourierFeatures::new().kernel(kernel).n_components(10_000);
            let features = fourier.fit_transform(&CsrMatrix::from(&x), &())?.1.to_matrix();
            assert_close(
                products(features).as_slice(),
                kernel_matrix(&kernel, &x, &x)?.as_slice(),
                0.04,
            );
        }
    }
    Ok(())
}
