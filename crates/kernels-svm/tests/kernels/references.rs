//! Stored results of libsvm, through scikit-learn.

use wellfit_conformance::Reference;
use wellfit_core::{ClassWeight, Dataset, DecisionFunction, Fit, FitUnsupervised, Predict, Result};
use wellfit_kernels_svm::{Kernel, KernelRidge, OneClassSvm, Svc, Svr, kernel_matrix};

fn reference() -> Reference {
    Reference::parse(include_str!("../kernels.json"))
}

#[test]
fn every_kernel_matches() -> Result<()> {
    let r = reference();
    let (x, new, y, two, w) =
        (r.matrix("x"), r.matrix("new"), r.values("y"), r.labels("two"), r.values("w"));
    for (name, kernel) in [
        ("linear", Kernel::Linear),
        ("poly", Kernel::Polynomial { degree: 3, gamma: 0.1.into(), coef0: 1.0 }),
        ("rbf", Kernel::rbf_sigma(1.0)),
        ("sigmoid", Kernel::sigmoid(0.02, -0.5)),
        ("laplacian", Kernel::laplacian(0.3)),
    ] {
        r.assert_matrix(
            &format!("{name}_matrix"),
            &kernel_matrix(&kernel, &new, &x.rows(0, 3))?,
            1e-12,
        );
        // The default tolerance must be enough for the objectives.
        for (tol, objective, values) in [(1e-3, 1e-4, 2e-2), (1e-8, 1e-6, 1e-3)] {
            let svc = Svc::new()
                .kernel(kernel)
                .c(3.0)
                .tol(tol)
                .fit_dataset(Dataset::new(&x, &two).weights(&w))?;
            r.assert(
                &format!("{name}_svc_objective"),
                &[svc.convergence()[0].objective],
                objective,
            );
            r.assert_matrix(&format!("{name}_svc"), &svc.decision_function(&new)?, values);
            let svr = Svr::new().kernel(kernel).c(2.0).epsilon(0.2).tol(tol);
            let svr = svr.fit_dataset(Dataset::new(&x, &y).weights(&w))?;
            r.assert(&format!("{name}_svr_objective"), &[svr.convergence().objective], objective);
            r.assert(&format!("{name}_svr"), &svr.predict(&new)?, values);
        }
    }
    Ok(())
}

#[test]
fn the_other_models_match() -> Result<()> {
    let r = reference();
    let (x, new, kernel) = (r.matrix("x"), r.matrix("new"), Kernel::rbf(0.5));
    let svc = Svc::new().kernel(kernel).c(3.0).tol(1e-8).class_weight(ClassWeight::Balanced);
    let three = svc.fit(&x, &r.labels("three"))?;
    r.assert_matrix("three_scores", &three.decision_function(&new)?, 1e-5);
    assert_eq!(three.predict(&new)?, r.labels("three_labels"));
    r.assert(
        "three_support",
        &Vec::from_iter(three.support_rows().iter().map(|&row| row as f64)),
        0.0,
    );

    let line = Svc::linear().tol(1e-8).fit(&x, &r.labels("two"))?;
    r.assert("line", &[line.weights().unwrap().as_slice(), &line.intercepts()].concat(), 1e-4);

    let one = OneClassSvm::new().kernel(kernel).nu(0.2).fit_unsupervised(&x)?;
    r.assert("one_class_objective", &[one.convergence().objective], 1e-4);
    r.assert_matrix("one_class", &one.decision_function(&new)?, 2e-3);

    let (y, w) = (r.values("y"), r.values("w"));
    let ridge = KernelRidge::new().kernel(kernel).alpha(0.3).intercept(false);
    r.assert("ridge", &ridge.fit_dataset(Dataset::new(&x, &y).weights(&w))?.predict(&new)?, 1e-10);
    Ok(())
}
