"""Stored results for the kernels, the support vector machines and the nearest neighbours."""

from typing import Any

import numpy as np
from sklearn import neighbors, svm
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels
from store import correlated, store

rng = np.random.default_rng(0)
ALL = correlated(128, 3, 1)
X, NEW = ALL[:120], ALL[120:]
Y = np.round(np.sin(X[:, 0]) + 0.3 * X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(120), 3)
W = np.round(0.2 + 2 * rng.random(120), 2)
TWO, THREE = (Y > np.quantile(Y, 0.6)).astype(int), np.digitize(Y, np.quantile(Y, [0.3, 0.6]))
DATA = {"x": X, "new": NEW, "y": Y, "w": W, "three": THREE}
KERNELS: dict[str, dict[str, Any]] = {
    "linear": {},
    "poly": {"degree": 3, "gamma": 0.1, "coef0": 1.0},
    "rbf": {"gamma": 0.5},
    "sigmoid": {"gamma": 0.02, "coef0": -0.5},
    "laplacian": {"gamma": 0.3},
}


def quadratic(model: Any, gram: np.ndarray) -> float:
    beta = model.dual_coef_[0]
    return float(beta @ gram[np.ix_(model.support_, model.support_)] @ beta / 2)


def machines() -> dict[str, Any]:
    values = {**DATA, "two": TWO}
    for name, settings in KERNELS.items():
        gram, new = (pairwise_kernels(rows, X, name, **settings) for rows in (X, NEW))
        svc = svm.SVC(C=3, kernel="precomputed", tol=1e-8).fit(gram, TWO, W)
        svr = svm.SVR(C=2, epsilon=0.2, kernel="precomputed", tol=1e-8).fit(gram, Y, W)
        beta = svr.dual_coef_[0]
        gain = beta @ Y[svr.support_] - 0.2 * np.abs(beta).sum()
        values |= {
            f"{name}_matrix": new[:, :3],
            f"{name}_svc_objective": np.abs(svc.dual_coef_).sum() - quadratic(svc, gram),
            f"{name}_svc": svc.decision_function(new),
            f"{name}_svr_objective": gain - quadratic(svr, gram),
            f"{name}_svr": svr.predict(new),
        }
    three = svm.SVC(C=3, gamma=0.5, tol=1e-8, class_weight="balanced").fit(X, THREE)
    line = svm.SVC(kernel="linear", tol=1e-8).fit(X, TWO)
    one = svm.OneClassSVM(nu=0.2, gamma=0.5, tol=1e-8).fit(X)
    return values | {
        "three_scores": three.decision_function(NEW),
        "three_labels": three.predict(NEW),
        "three_support": three.support_,
        "line": np.append(line.coef_, line.intercept_),
        "one_class": one.decision_function(NEW),
        "one_class_objective": -quadratic(one, pairwise_kernels(X, X, "rbf", gamma=0.5)),
        "ridge": KernelRidge(0.3, kernel="rbf", gamma=0.5).fit(X, Y, W).predict(NEW),
    }


def nearest() -> dict[str, Any]:
    values = {key: value for key, value in DATA.items() if key != "w"}
    for metric in ("euclidean", "manhattan", "minkowski", "cosine"):
        search = neighbors.NearestNeighbors(n_neighbors=3, metric=metric, p=3).fit(X)
        values[f"{metric}_distances"], values[f"{metric}_rows"] = search.kneighbors(NEW)
    for weights in ("uniform", "distance"):
        classifier = neighbors.KNeighborsClassifier(7, weights=weights).fit(X, THREE)
        regressor = neighbors.KNeighborsRegressor(7, weights=weights).fit(X, Y)
        values[f"{weights}_proba"] = classifier.predict_proba(NEW)
        values[f"{weights}_means"] = regressor.predict(NEW)
    return values


if __name__ == "__main__":
    store("kernels-svm", ["scikit-learn"], machines(), "kernels")
    store("neighbors", ["scikit-learn"], nearest())
