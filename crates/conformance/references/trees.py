"""Stored results for the decision trees, AdaBoost, gradient boosting and SHAP values."""

from typing import Any

import numpy as np
import xgboost
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from store import correlated, store

rng = np.random.default_rng(0)
# Multiples of 1/256 are the same numbers in f32 and f64.
X = np.round(correlated(120, 3, 1) * 256) / 256
Y = np.round(X[:, 0] * X[:, 1] - X[:, 2] + rng.standard_normal(120), 3)
W = np.round(0.2 + 2 * rng.random(120), 2)
TWO, THREE = np.digitize(Y, [np.median(Y)]), np.digitize(Y, np.quantile(Y, [0.3, 0.7]))
FEW = np.round(X)
FEW[rng.random(120) < 0.15, 1] = np.nan
out: dict[str, Any] = {"x": X, "y": Y, "w": W, "two": TWO, "three": THREE, "few": FEW}

SHALLOW = {"max_depth": 3, "min_samples_leaf": 8, "random_state": 0}
for name, model, target in [
    ("gini_two", DecisionTreeClassifier(**SHALLOW), TWO),
    ("gini", DecisionTreeClassifier(**SHALLOW), THREE),
    ("entropy", DecisionTreeClassifier(criterion="entropy", **SHALLOW), THREE),
    ("squared", DecisionTreeRegressor(**SHALLOW), Y),
    ("absolute", DecisionTreeRegressor(criterion="absolute_error", **SHALLOW), Y),
    ("best_first", DecisionTreeRegressor(max_leaf_nodes=6, **SHALLOW), Y),
]:
    tree = model.fit(X, target, sample_weight=W).tree_
    splits = sorted((f, t) for f, t in zip(tree.feature, tree.threshold, strict=True) if f >= 0)
    out[f"{name}_splits"] = splits
    out[f"{name}_importances"] = model.feature_importances_
    out[f"{name}_scores"] = getattr(model, "predict_proba", model.predict)(X[:12])

path = DecisionTreeRegressor(min_samples_leaf=5).cost_complexity_pruning_path(X, Y, W)
out |= {"alphas": path.ccp_alphas, "impurities": path.impurities}

ada = AdaBoostClassifier(n_estimators=8, learning_rate=0.7).fit(X, THREE, sample_weight=W)
out |= {"ada_votes": ada.estimator_weights_, "ada_proba": ada.predict_proba(X[:12])}

classic = GradientBoostingRegressor(n_estimators=5, max_depth=2, min_samples_leaf=8)
out["classic"] = classic.fit(X, Y).predict(X[:30])

for name, objective, target, base, more in [
    ("xgb_squared", "reg:squarederror", Y, np.average(Y, weights=W), {"alpha": 0.5, "gamma": 2.0}),
    ("xgb_logistic", "binary:logistic", TWO, np.average(TWO, weights=W), {}),
]:
    rows = xgboost.DMatrix(FEW, target, weight=W)
    settings = {"objective": objective, "base_score": base, "max_depth": 3, "eta": 0.3}
    booster = xgboost.train({**settings, "lambda": 2.0, "min_child_weight": 1.5, **more}, rows, 4)
    nodes = booster.trees_to_dataframe()
    out[f"{name}_leaves"] = np.sort(nodes[nodes.Feature == "Leaf"].Gain.to_numpy())
    out[f"{name}_scores"] = booster.predict(rows, output_margin=True)[:30]

store("trees", ["scikit-learn", "xgboost-cpu"], out)
