//! Kernel models and nearest neighbours.

use criterion::Criterion;
use wellfit::kernels_svm::{
    FourierFeatures, Kernel, KernelRidge, Nystroem, OneClassSvm, Svc, Svr, kernel_matrix,
};
use wellfit::neighbors::{Distance, KnnClassifier, NeighborSearch};
use wellfit::prelude::*;
use wellfit_benches::{Problem, time_each};

/// Exact kernels cost the square of the rows, so these are shorter than the usual sizes.
const SIZES: [(usize, usize); 3] = [(200, 10), (10_000, 6), (4000, 100)];

fn kernels(criterion: &mut Criterion, problem: &Problem) -> Result<()> {
    let (Problem { x, y, labels }, mut scratch) = (problem, Scratch::new());
    let (model, row) = (Svc::new().fit(x, labels)?, x.row(0).transpose());
    let search = GridSearch::new(Svc::new()).axis("c", [0.1, 1.0, 10.0], |svc, c| svc.c = c);
    time_each!(criterion, format!("kernels {}", problem.name()), {
        "matrix" => kernel_matrix(&Kernel::default(), x, &x.rows(0, 200)),
        "svc" => Svc::new().fit(x, labels),
        "svc search" => search.fit(x, labels),
        "svr" => Svr::new().fit(x, y),
        "one class" => OneClassSvm::new().fit_unsupervised(x),
        "kernel ridge" => KernelRidge::new().fit(x, y),
        "nystroem" => Nystroem::new().fit_transform(x, &()),
        "fourier features" => FourierFeatures::new().fit_transform(x, &()),
        "probabilities" => model.predict_proba(x),
        "predict one row" => model.predict_row(row.as_slice(), &mut scratch),
    });
    Ok(())
}

fn neighbors(criterion: &mut Criterion, problem: &Problem) -> Result<()> {
    let (Problem { x, labels, .. }, mut scratch) = (problem, Scratch::new());
    let (model, row) = (KnnClassifier::new().fit(x, labels)?, x.row(0).transpose());
    let index = NeighborSearch::new().index(x)?;
    let manhattan = NeighborSearch::new().distance(Distance::Manhattan).index(x)?;
    let radius = index.nearest_others(10)?.distances(0)[9];
    let search = GridSearch::new(KnnClassifier::new()).axis("k", [1, 5, 25], |knn, k| knn.k = k);
    time_each!(criterion, format!("neighbors {}", problem.name()), {
        "index" => NeighborSearch::new().index(x),
        "nearest" => index.nearest(x, 10),
        "nearest, manhattan" => manhattan.nearest(x, 10),
        "within" => index.within(x, radius),
        "knn search" => search.fit(x, labels),
        "predict" => model.predict(x),
        "predict one row" => model.predict_row(row.as_slice(), &mut scratch),
    });
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for problem in SIZES.map(Problem::new) {
        kernels(&mut criterion, &problem)?;
        neighbors(&mut criterion, &problem)?;
    }
    criterion.final_summary();
    Ok(())
}
