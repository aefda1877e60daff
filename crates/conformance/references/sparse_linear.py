"""scikit-learn's results for the penalised and robust linear models, text and selection."""

from typing import Any

import numpy as np
from sklearn import feature_selection as fs
from sklearn import linear_model as lm
from sklearn import naive_bayes, svm
from sklearn.feature_extraction import text
from store import correlated, store

x = correlated(40, 4, 7)
rng = np.random.default_rng(8)
y = np.round(x @ [1.5, 0, -1, 0.2] + rng.standard_t(3, 40), 3)
two, three = (y > np.median(y)).astype(int), np.digitize(y, np.quantile(y, [0.3, 0.7]))
counts = rng.poisson(np.exp(0.3 * x[:, 0]))
tight: dict[str, Any] = {"tol": 1e-13, "max_iter": 1_000_000}


def row(model: Any) -> np.ndarray:
    return np.append(model.coef_, model.intercept_)


def logistic(labels: np.ndarray, l1_ratio: float) -> np.ndarray:
    model = lm.LogisticRegression(C=0.3, l1_ratio=l1_ratio, solver="saga", random_state=0, **tight)
    return np.asarray(model.fit(x, labels).predict_proba(x[:4]))


flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
bayes = lm.BayesianRidge(fit_intercept=False, **flat, **tight).fit(x, y)
huber = lm.HuberRegressor(alpha=0.5, tol=1e-12, max_iter=10_000).fit(x, y)
alphas, path, _ = lm.lasso_path(x - x.mean(axis=0), y - y.mean(), alphas=6, eps=0.01, **tight)
store(
    "linear-models",
    ["scikit-learn"],
    {
        "x": x,
        "y": y,
        "two": two,
        "three": three,
        "counts": counts,
        "lasso": row(lm.Lasso(0.3, **tight).fit(x, y)),
        "elastic_net": row(lm.ElasticNet(0.3, **tight).fit(x, y)),
        "path_alphas": alphas,
        "path": path.T,
        "l1_two": logistic(two, 1.0),
        "mixed_three": logistic(three, 0.5),
        "poisson": row(
            lm.PoissonRegressor(alpha=0.1, solver="newton-cholesky", **tight).fit(x, counts)
        ),
        "huber": np.append(row(huber), huber.scale_),
        "quantile": row(lm.QuantileRegressor(quantile=0.8, alpha=0).fit(x, y)),
        "bayes": [*bayes.coef_, 1 / bayes.lambda_, 1 / bayes.alpha_],
        "bayes_covariance": bayes.sigma_,
        "gaussian": naive_bayes.GaussianNB().fit(x, three).predict_proba(x[:4]),
        "multinomial": naive_bayes.MultinomialNB().fit(abs(x), three).predict_proba(abs(x[:4])),
        "hinge": row(svm.SVC(kernel="linear", C=0.5, tol=1e-10).fit(x, two)),
        "squared_hinge": svm.LinearSVC(C=0.5, fit_intercept=False, **tight).fit(x, three).coef_,
    },
    "penalised",
)

TEXTS = ["The cat sat on the mat.", "Dogs, cats & a CAFÉ_2 too", "", "the cat  ate the cat's food"]
store(
    "preprocessing",
    ["scikit-learn"],
    {
        "counts": text.CountVectorizer(ngram_range=(1, 2)).fit_transform(TEXTS).toarray(),
        "tfidf": text.TfidfVectorizer(sublinear_tf=True).fit_transform(TEXTS).toarray(),
        "chars": text.CountVectorizer(analyzer="char", ngram_range=(2, 3), min_df=2)
        .fit_transform(TEXTS)
        .toarray(),
        "padded": text.CountVectorizer(analyzer="char_wb", ngram_range=(4, 5))
        .fit_transform(TEXTS)
        .toarray(),
        "hashed": text.HashingVectorizer(n_features=13).transform(TEXTS).toarray(),
        "x": x,
        "y": y,
        "three": three,
        "correlation": fs.f_regression(x, y)[0],
        "anova": fs.f_classif(x, three)[0],
        "chi_squared": fs.chi2(abs(x), three)[0],
        "eliminated": fs.RFE(lm.Ridge(), n_features_to_select=2).fit(x, y).get_support(True),
    },
    "text_and_selection",
)
