use wellfit_conformance::{Case, Check, Conformance, Subject, assert_refused};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{
    AnyView, ClassWeight, Dataset, DecisionFunction, Fit, FitUnsupervised, Frame, Limits,
    PredictRow, Result, Scratch, with_view,
};
use wellfit_kernels_svm::{
    Calibration, FourierFeatures, Kernel, KernelRidge, Nystroem, OneClassSvm, OneClassSvmModel,
    Svc, Svr,
};

fn suite() -> Conformance {
    Conformance::new().tolerance(1e-5).cases(4).large_rows(1200)
}

#[test]
fn the_classifier_keeps_it() {
    suite().classifier(&Svc::new().tol(1e-9));
}

#[test]
fn the_classifier_keeps_it_in_single_precision() {
    let svc = Svc::new().class_weight(ClassWeight::Balanced);
    suite().tolerance(2e-2).classifier(&svc);
}

#[test]
fn the_regressors_keep_it() {
    suite().regressor(&Svr::new().tol(1e-9));
    suite().regressor(&KernelRidge::new());
}

#[test]
fn the_features_keep_it() {
    suite().transformer(&FourierFeatures::new().n_components(50));
    suite()
        .exempt(Check::Weights, "landmarks are drawn at random, so they agree only in distribution")
        .transformer(&Nystroem::new().n_components(10));
}

struct Novelty(OneClassSvm);

impl Subject for Novelty {
    type Model = OneClassSvmModel;

    fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<Self::Model> {
        with_view!(*data.x, x => self.0.fit_dataset(data.with_x(&x, None)))
    }

    fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<Self::Model> {
        self.0.fit_dataset(data)
    }

    fn outputs(&self, model: &Self::Model, x: AnyView<'_>) -> Result<DMatrix<f64>> {
        with_view!(x, x => model.decision_function(&x))
    }

    fn row(&self, model: &Self::Model, row: &[f64], batch: &[f64]) -> Result<Vec<f64>> {
        let inside = model.predict_row(row, &mut Scratch::new())?;
        Ok(batch.iter().copied().filter(|&value| inside == (value > -self.0.tol)).collect())
    }

    fn supervised(&self) -> bool {
        false
    }
}

#[test]
fn the_one_class_machine_keeps_it() {
    suite().run(&Novelty(OneClassSvm::new().nu(0.3).tol(1e-9)));
}

#[test]
fn one_row_allocates_nothing() -> Result<()> {
    let case = Case::new(200, 4, 3, 0);
    let (model, mut scratch) = (Svc::new().fit(&case.x, &case.labels)?, Scratch::new());
    model.predict_row(&[0.5; 4][..], &mut scratch)?;
    let again = || assert!(model.predict_row(&[-1.0; 4][..], &mut scratch).is_ok());
    assert_eq!(allocation_counter::measure(again).count_total, 0);
    Ok(())
}

#[test]
fn memory_is_the_rows_and_the_cache() {
    let case = Case::new(4000, 40, 2, 0);
    let sparse = CsrMatrix::from(&crate::sparse_rows(4000, 0));
    for x in [Frame::from(case.x), Frame::from(sparse)] {
        let fit = || assert!(Svc::new().cache_bytes(13 << 20).fit(&x, &case.labels).is_ok());
        let peak =
            wellfit_conformance::with_threads(1, || allocation_counter::measure(fit).bytes_max);
        // The kernel matrix alone would take 64 MB in `f32`.
        assert!(peak < 24 << 20, "{peak} bytes");
    }
}

#[test]
fn bad_settings_are_refused() {
    let (x, y, labels) = (dmatrix![0.0; 1.0], [0.0, 1.0], [0, 1]);
    let with = |kernel: Kernel| Svc::new().kernel(kernel).fit(&x, &labels);
    assert_refused(with(Kernel::rbf(0.0)), "`gamma`");
    assert_refused(with(Kernel::rbf_sigma(-1.0)), "`gamma`");
    assert_refused(with(Kernel::polynomial(0)), "`degree`");
    assert_refused(with(Kernel::sigmoid(1.0, f64::NAN)), "`coef0`");
    assert_refused(with(Kernel::Precomputed), "one column for each training row");
    let lopsided = dmatrix![1.0, 0.5; 0.0, 1.0];
    assert_refused(Svc::new().kernel(Kernel::Precomputed).fit(&lopsided, &labels), "symmetric");
    assert_refused(Svc::new().c(f64::NAN).fit(&x, &labels), "`c`");
    assert_refused(Svc::new().tol(0.0).fit(&x, &labels), "`tol`");
    assert_refused(Svc::new().calibration(Calibration::Folds(1)).fit(&x, &labels), "`folds`");
    assert_refused(Svr::new().epsilon(-1.0).fit(&x, &y), "`epsilon`");
    assert_refused(OneClassSvm::new().nu(1.5).fit_unsupervised(&x), "`nu`");
    assert_refused(KernelRidge::new().alpha(0.0).fit(&x, &y), "`alpha`");
    assert_refused(FourierFeatures::new().kernel(Kernel::Linear).fit_unsupervised(&x), "`kernel`");
    assert_refused(
        FourierFeatures::new().n_components(usize::MAX).fit_unsupervised(&x),
        "max_bytes",
    );
    let tight = Dataset::unlabelled(&x).limits(Limits { max_bytes: 100 });
    assert_refused(Nystroem::new().fit_dataset(tight), "max_bytes");
}
