"""Stored results for the curves, the inspection and the calibration of `model-selection`."""

import numpy as np
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_score, validation_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from store import correlated, store


class ProbabilitiesOnly(LogisticRegression):
    """Without decision values, scikit-learn calibrates the probabilities, as wellfit does."""

    @property
    def decision_function(self) -> None:
        raise AttributeError

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        second = 1 / (1 + np.exp(-(x @ self.coef_[0] + self.intercept_[0])))
        return np.column_stack([1 - second, second])


def main() -> None:
    rng = np.random.default_rng(7)
    x = correlated(80, 3, seed=7)
    x[:, 0] = np.round(x[:, 0])
    y = np.round(x[:, 0] * x[:, 1] - x[:, 2] + rng.standard_normal(80), 3)
    labels = (y > np.quantile(y, 0.6)).astype(int)
    folds, score = KFold(5), "neg_mean_squared_error"

    lambdas = [0, *(0.01 * 2.0 ** np.arange(11))]
    train, held = validation_curve(
        Ridge(), x, y, param_name="alpha", param_range=lambdas, cv=folds, scoring=score
    )

    curved = make_pipeline(PolynomialFeatures(include_bias=False), Ridge()).fit(x, y)
    dependence = partial_dependence(curved, x, [0], method="brute")

    first, second = (cross_val_score(m, x, y, cv=folds, scoring=score) for m in (curved, Ridge()))
    gains = first - second
    t = gains.mean() / np.sqrt(gains.var(ddof=1) * (1 / 5 + 1 / 4))

    logistic = ProbabilitiesOnly(solver="newton-cholesky", tol=1e-12)
    isotonic = CalibratedClassifierCV(logistic, method="isotonic", cv=folds, ensemble=False)
    chances = logistic.fit(x, labels).predict_proba(x)[:, 1]
    observed, predicted = calibration_curve(labels, chances, n_bins=5)

    values = {
        "x": x,
        "y": y,
        "labels": labels,
        "train_curve": -train.mean(axis=1),
        "validation_curve": -held.mean(axis=1),
        "grid": dependence["grid_values"][0],
        "dependence": dependence["average"][0],
        "comparison": [gains.mean(), 2 * stats.t.sf(abs(t), 4)],
        "chances": chances,
        "isotonic": isotonic.fit(x, labels).predict_proba(x)[:, 1],
        "observed": observed,
        "predicted": predicted,
        "best_f1": [max(f1_score(labels, chances >= cut) for cut in chances)],
    }
    store("model-selection", ["scikit-learn", "scipy"], values, "tools")


if __name__ == "__main__":
    main()
