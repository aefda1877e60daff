//! Clustering and decomposition.

use criterion::Criterion;
use wellfit::cluster::{Agglomerative, Dbscan, GaussianMixture, KMeans, Linkage, MiniBatchKMeans};
use wellfit::decomposition::{
    Covariance, IncrementalPca, KernelPca, LinearDiscriminant, Pca, Shrinkage, TruncatedSvd, Tsne,
};
use wellfit::prelude::*;
use wellfit_benches::{Problem, SIZES, time_each};

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for problem in SIZES.map(Problem::new) {
        let (Problem { x, labels, .. }, mut scratch) = (&problem, Scratch::new());
        let (means, pca) = (KMeans::new(8).restarts(1).max_iter(20), Pca::new().components(5));
        let (centres, components, row) =
            (means.fit_unsupervised(x)?, pca.fit_unsupervised(x)?, x.row(0).transpose());
        time_each!(criterion, problem.name(), {
            "k-means" => means.fit_unsupervised(x),
            "k-means predict" => centres.predict(x),
            "k-means one row" => centres.predict_row(row.as_slice(), &mut scratch),
            "mini-batch k-means" => MiniBatchKMeans::new(8).fit_unsupervised(x),
            "mixture" => GaussianMixture::new(4).max_iter(5).tol(0.0).fit_unsupervised(x),
            "ledoit-wolf" => Covariance::new().shrinkage(Shrinkage::LedoitWolf).fit_unsupervised(x),
            "pca" => pca.fit_unsupervised(x),
            "pca transform" => components.transform(x),
            "incremental pca" => IncrementalPca(pca.clone()).fit_unsupervised(x),
            "truncated svd" => TruncatedSvd::new(5).fit_unsupervised(x),
            "discriminant" => LinearDiscriminant::new().fit(x, labels),
        });
        // These take time in the square of the rows, or nearly.
        let rows = x.nrows().min(3000);
        let few = x.view((0, 0), (rows, 5));
        time_each!(criterion, format!("{rows}x5"), {
            "dbscan" => Dbscan::new(0.8).fit_unsupervised(&few),
            "ward" => Agglomerative::new().fit_unsupervised(&few),
            "average linkage" => Agglomerative::new().linkage(Linkage::Average).fit_unsupervised(&few),
            "single linkage" => Agglomerative::new().linkage(Linkage::Single).fit_unsupervised(&few),
            "silhouette" => metrics::silhouette(&few, &labels[..rows], None),
            "kernel pca" => KernelPca::new(5).fit_unsupervised(&few),
            "t-sne" => Tsne::new().fit_unsupervised(&few),
        });
    }
    criterion.final_summary();
    Ok(())
}
