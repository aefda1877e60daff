"""Stored results for clustering and decomposition."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from sklearn import cluster, covariance, decomposition, manifold, metrics, mixture
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from store import correlated, store

LABELS = np.repeat([0, 1, 2], [30, 20, 10])
OVERLAPPING = correlated(60, 3, 1) + 3.0 * np.eye(3)[LABELS]
APART = correlated(60, 3, 1) + 7.0 * np.eye(3)[LABELS]
WEIGHTS = 1.0 + np.arange(60) % 3


def signed(rows: np.ndarray) -> np.ndarray:
    """Each row with its entry of largest size made positive."""
    return rows * np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)])[:, None]


def clustering() -> dict[str, Any]:
    x = OVERLAPPING
    means = cluster.KMeans(5, init=x[:5], tol=0).fit(x, sample_weight=WEIGHTS)
    dense = cluster.DBSCAN(1.3, min_samples=4).fit(x)
    values = {
        "x": x,
        "apart": APART,
        "w": WEIGHTS,
        "centers": means.cluster_centers_,
        "inertia": means.inertia_,
        "dbscan": dense.labels_,
        "core": dense.core_sample_indices_,
        **{how: linkage(x, how) for how in ("ward", "average", "complete", "single")},
    }
    for kind in ("full", "tied", "diag", "spherical"):
        model = mixture.GaussianMixture(
            3, covariance_type=kind, tol=1e-13, max_iter=5000, n_init=5, random_state=0
        ).fit(APART)
        values[kind] = [*model.score_samples(x[:10]), model.aic(APART), model.bic(APART)]
    return values


def decomposing() -> dict[str, Any]:
    x, wide = OVERLAPPING, correlated(10, 14, 2)
    pca = decomposition.PCA(2, whiten=True).fit(x)
    kernel = decomposition.KernelPCA(3, kernel="rbf", gamma=0.2).fit(x)
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(x, LABELS)
    shrunk = covariance.LedoitWolf().fit(wide)
    exact = manifold.TSNE(perplexity=10, method="exact", random_state=0).fit(x)
    return {
        "x": x,
        "wide": wide,
        "labels": LABELS,
        "components": pca.components_,
        "variances": [*pca.explained_variance_, *pca.explained_variance_ratio_],
        "whitened": pca.transform(x[:5]),
        "rebuilt": pca.inverse_transform(pca.transform(x[:5])),
        "wide_components": decomposition.PCA(3).fit(wide).components_,
        "svd": signed(decomposition.TruncatedSVD(2, algorithm="arpack").fit(x).components_),
        "kernel": kernel.transform(x[:5] + 0.3),
        "lda_proba": lda.predict_proba(x[::6]),
        "lda_directions": signed(lda.scalings_[:, :2].T),
        "covariance": np.cov(x.T),
        "correlation": np.corrcoef(x.T),
        "ledoit_wolf": [shrunk.shrinkage_, *shrunk.covariance_[0]],
        "kl": exact.kl_divergence_,
    }


def scores() -> dict[str, Any]:
    found = np.digitize(OVERLAPPING[:, 0], [0.5, 2.0, 3.0, 5.6])
    return {
        "x": OVERLAPPING,
        "labels": LABELS,
        "found": found,
        "silhouettes": metrics.silhouette_samples(OVERLAPPING, found),
        "agreement": [
            metrics.adjusted_rand_score(LABELS, found),
            metrics.normalized_mutual_info_score(LABELS, found),
        ],
    }


if __name__ == "__main__":
    store("cluster", ["scikit-learn", "scipy"], clustering())
    store("decomposition", ["scikit-learn"], decomposing())
    store("metrics", ["scikit-learn"], scores(), "clusters")
