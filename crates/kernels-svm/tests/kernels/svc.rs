use serde::{Deserialize, Serialize};
use wellfit_conformance::{Case, assert_close, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{
    DecisionFunction, Fit, Predict, PredictProba, PredictRow, Result, Scratch, StopReason,
};
use wellfit_kernels_svm::{
    Amount, Calibration, Kernel, KernelFunction, Svc, SvcModel, Svr, kernel_matrix,
};
use wellfit_model_selection::GridSearch;
use wellfit_persist::Persist;

#[test]
fn probabilities_agree_with_predictions_on_tiny_data() -> Result<()> {
    let (x, y) = (dmatrix![0.0; 1.0; 10.0; 11.0], [0, 0, 1, 1]);
    for calibration in [Calibration::LeaveOneOut, Calibration::Folds(5)] {
        let model = Svc::linear().calibration(calibration).fit(&x, &y)?;
        let found = model.predict_proba(&x)?;
        let p = found.of(&1).unwrap();
        assert_eq!(model.predict(&x)?, y);
        assert!(p.is_sorted_by(|a, b| a < b) && p[1] < 0.5 && p[2] > 0.5, "{p:?}");
    }
    Ok(())
}

#[test]
fn estimated_calibration_is_as_good_as_cross_validated() -> Result<()> {
    for (cols, classes, c) in [(3, 2, 1.0), (20, 2, 30.0), (10, 4, 10.0)] {
        let all = Case::new(2500, cols, classes, 3);
        let (train, test) =
            (all.take(&Vec::from_iter(0..500)), all.take(&Vec::from_iter(500..2500)));
        let loss = |calibration| -> Result<f64> {
            let model = Svc::new().c(c).calibration(calibration).fit(&train.x, &train.labels)?;
            let found = model.predict_proba(&test.x)?;
            let terms =
                test.labels.iter().enumerate().map(|(row, own)| -found.of(own).unwrap()[row].ln());
            Ok(terms.sum::<f64>() / 2000.0)
        };
        let (estimated, folded) = (loss(Calibration::LeaveOneOut)?, loss(Calibration::Folds(5))?);
        assert!(
            estimated < 1.05 * folded && folded < (classes as f64).ln(),
            "{estimated} and {folded}"
        );
    }
    Ok(())
}

#[test]
fn huge_kernel_values_do_not_stall_the_solver() -> Result<()> {
    let (x, kernel) = (
        dmatrix![1.0, 1e5; 3.0, 1e5],
        Kernel::Polynomial { degree: 2, gamma: 1.0.into(), coef0: 0.0 },
    );
    assert_eq!(Svc::new().kernel(kernel).fit(&x, &[0, 1])?.predict(&x)?, [0, 1]);
    assert_eq!(
        Svc::new().kernel(kernel).fit(&x.map(|v: f64| v as f32), &[0, 1])?.predict(&x)?,
        [0, 1]
    );
    assert_refused(Svc::new().kernel(kernel).fit(&(x * 1e100), &[0, 1]), "overflow");
    Ok(())
}

#[test]
fn the_iteration_cap_is_an_error_unless_it_is_a_budget() -> Result<()> {
    let crossed = dmatrix![0.0; 1.0; 2.0];
    assert_refused(Svc::linear().hard_margin().fit(&crossed, &[0, 1, 0]), "hard margin");
    let Case { x, labels, .. } = Case::new(100, 3, 2, 0);
    assert_refused(Svc::new().max_iter(5).fit(&x, &labels), "in 5 iterations");
    let ending = Svc::new().max_iter(5).fixed_budget(true).fit(&x, &labels)?.convergence()[0];
    assert_eq!((ending.iterations, ending.stop), (5, StopReason::BudgetSpent));
    Ok(())
}

#[test]
fn the_margin_is_the_full_width_wherever_the_origin_is() -> Result<()> {
    for offset in [0.0, 1e9] {
        let x = dmatrix![0.0, 0.0; 2.0, 2.0; -1.0, -3.0; 5.0, 2.0].add_scalar(offset);
        let model = Svc::linear().hard_margin().fit(&x, &[0, 1, 0, 1])?;
        assert_close(&[model.margin().unwrap()], &[8.0_f64.sqrt()], 1e-3);
        assert_close(model.decision_function(&x)?.as_slice(), &[-1.0, 1.0, -3.0, 2.5], 1e-3);
        assert_eq!(model.support_vectors().unwrap().to_matrix(), x.rows(0, 2));
    }
    assert_eq!(Svc::rbf().fit(&dmatrix![0.0; 1.0], &[0, 1])?.margin(), None);
    Ok(())
}

#[test]
fn sparse_rows_give_the_dense_model() -> Result<()> {
    let (x, new) = (crate::sparse_rows(600, 0), crate::sparse_rows(20, 1));
    let labels: Vec<i32> =
        x.row_iter().map(|row| (row.sum() / 3.0).round().clamp(-1.0, 1.0) as i32).collect();
    for kernel in
        [Kernel::default(), Kernel::Linear, Kernel::laplacian(Amount::AUTO), Kernel::polynomial(2)]
    {
        let svc = Svc::new().kernel(kernel).c(0.3).tol(1e-7);
        let (dense, sparse) = (svc.fit(&x, &labels)?, svc.fit(&CsrMatrix::from(&x), &labels)?);
        assert!(sparse.support_vectors().unwrap().as_sparse().is_some());
        let (sparse, expected) =
            (SvcModel::<i32>::from_bytes(&sparse.to_bytes()?)?, dense.pairwise_decisions(&new)?);
        for model in [&dense, &sparse] {
            assert_close(model.pairwise_decisions(&new)?.as_slice(), expected.as_slice(), 1e-4);
            assert_close(
                model.pairwise_decisions(&CsrMatrix::from(&new))?.as_slice(),
                expected.as_slice(),
                1e-4,
            );
        }
        let row = new.row(0).transpose();
        assert_eq!(
            *sparse.predict_row(row.as_slice(), &mut Scratch::new())?,
            dense.predict(&new)?[0]
        );
    }
    let mut gappy = x;
    gappy[(7, 1)] = f64::NAN;
    assert_refused(Svc::new().fit(&CsrMatrix::from(&gappy), &labels), "row 7 of column 1");
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Bell(f64);

impl KernelFunction for Bell {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        (-self.0 * a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp()
    }
}

#[test]
fn own_and_precomputed_kernels_give_the_built_in_model() -> Result<()> {
    let (Case { x, labels, .. }, new) = (Case::new(150, 3, 3, 0), Case::new(9, 3, 2, 1).x);
    let (kernel, svc) = (Kernel::rbf(0.4), Svc::new().tol(1e-9));
    let expected = svc.clone().kernel(kernel).fit(&x, &labels)?.predict_proba(&new)?.values;
    let own = svc.clone().kernel(Bell(0.4)).fit(&x, &labels)?;
    let own = SvcModel::<u32, Bell>::from_bytes(&own.to_bytes()?)?;
    assert_close(own.predict_proba(&new)?.values.as_slice(), expected.as_slice(), 1e-6);
    let (gram, across) = (kernel_matrix(&kernel, &x, &x)?, kernel_matrix(&kernel, &new, &x)?);
    let given = svc.clone().kernel(Kernel::Precomputed).fit(&gram, &labels)?;
    assert_close(given.predict_proba(&across)?.values.as_slice(), expected.as_slice(), 1e-6);

    let scores = |kernel: Kernel, x: &DMatrix<f64>| {
        let search =
            GridSearch::new(svc.clone().kernel(kernel)).axis("c", [0.1, 1.0], |svc, c| svc.c = c);
        search.fit(x, &labels).map(|model| model.report.best().scores.clone())
    };
    assert_eq!(scores(Kernel::Precomputed, &gram)?, scores(kernel, &x)?);
    Ok(())
}

#[test]
fn a_search_over_kernels_and_c_scores_as_separate_fits_do() -> Result<()> {
    let x = Case::new(700, 2, 2, 0).x;
    let y: Vec<f64> = x.row_iter().map(|row| (2.0 * row.norm()).sin()).collect();
    let search = |kernels: &[Kernel], cs: &[f64]| {
        GridSearch::new(Svr::new().tol(1e-7))
            .axis("kernel", kernels.to_vec(), |svr, kernel| svr.kernel = kernel)
            .axis("c", cs.to_vec(), |svr, c| svr.c = c.into())
            .folds(3)
            .fit(&x, &y)
    };
    let shared = search(&[Kernel::Linear, Kernel::default()], &[3.0, 0.01, 0.3])?;
    let alone = search(&[Kernel::default()], &[3.0])?;
    let [shared, alone] =
        [shared, alone].map(|model| model.report.best().scores.as_ref().unwrap().mean());
    assert_close(&[shared / alone], &[1.0], 1e-3);
    Ok(())
}
