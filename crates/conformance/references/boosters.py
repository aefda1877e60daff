"""Small XGBoost and LightGBM model files, and what those libraries predict with them."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from store import CRATES, store

FOLDER = CRATES / "interop" / "tests" / "boosters"
rng = np.random.default_rng(0)
N = 400
# A plain column, one with gaps, one with zeros, and two of category codes, one with gaps.
X = np.round(rng.standard_normal((N, 5)), 1)
X[:, 3], X[:, 4] = rng.integers(0, 6, N), rng.integers(0, 12, N) * 7
X[rng.random(N) < 0.3, 2] = 0
GAPS = rng.random((2, N)) < 0.2
Y = X[:, 0] + X[:, 1] + 2 * (X[:, 2] == 0) + X[:, 2] + 2 * (X[:, 3] % 2) + 2 * (X[:, 4] % 3 == 0)
Y += 3 * GAPS[0] - 2 * GAPS[1]
X[GAPS[0], 1] = X[GAPS[1], 3] = np.nan
TWO, THREE = np.digitize(Y, [np.median(Y)]), np.digitize(Y, np.quantile(Y, [0.3, 0.7]))
COUNTS = rng.poisson(np.exp(Y / 4))

# Training values, which XGBoost's thresholds equal, and values that training never saw.
ROWS = X[:64].copy()
ROWS[16:24, :3] -= 1e-9
ROWS[24:30, 0] = ROWS[30:36, 2] = ROWS[36:40, 4] = np.nan
ROWS[40:52, 3] = [-1, -0.5, 0.5, 1.5, 2.9, 6, 7, 40, 1e5, 1e9, 3.5, -3]
ROWS[52:58, 4] = [1, 8, 78, 300, -2, 21.5]
ROWS[58:62, 2] = [1e-36, -1e-36, 1e-30, -1e-30]
out: dict[str, Any] = {"rows": ROWS}

KINDS = {"feature_types": ["q", "q", "q", "c", "c"], "enable_categorical": True}
XGBOOST: list[tuple[str, Any, dict[str, Any]]] = [
    ("squared.json", Y, {"max_depth": 5}),
    ("squared.ubj", Y, {"max_depth": 5}),
    ("one_hot.ubj", Y, {"max_cat_to_onehot": 100}),
    ("pruned.json", Y, {"tree_method": "exact", "gamma": 60.0}),
    ("dart.json", Y, {"booster": "dart", "rate_drop": 0.9}),
    ("forest.ubj", Y, {"num_parallel_tree": 2, "subsample": 0.5, "max_depth": 2}),
    ("poisson.json", COUNTS, {"objective": "count:poisson"}),
    ("share.json", TWO, {"objective": "reg:logistic"}),
    ("logitraw.json", Y > 1, {"objective": "binary:logitraw"}),
    ("binary.ubj", Y > 1, {"objective": "binary:logistic"}),
    ("softmax_two.json", Y > 1, {"objective": "multi:softprob", "num_class": 2, "max_depth": 2}),
    ("softmax.ubj", THREE, {"objective": "multi:softprob", "num_class": 3, "max_depth": 2}),
    ("linear.json", Y, {"booster": "gblinear"}),
    ("hinge.json", TWO, {"objective": "binary:hinge", "max_depth": 1}),
    ("targets.json", np.c_[Y, Y], {"max_depth": 1}),
]
for name, target, settings in XGBOOST:
    kinds = {} if name in ("pruned.json", "linear.json") else KINDS
    booster = xgboost.train({"max_depth": 3, **settings}, xgboost.DMatrix(X, target, **kinds), 2)
    booster.save_model(FOLDER / f"xgboost_{name}")
    out[f"xgboost_{name}"] = booster.predict(xgboost.DMatrix(ROWS, **kinds))
    if name == "squared.json":
        out["xgboost_shap"] = booster.predict(xgboost.DMatrix(ROWS, **kinds), pred_contribs=True)

SMALL = {"num_leaves": 14, "min_data_in_leaf": 5, "min_data_per_group": 5, "verbose": -1}
LIGHTGBM: list[tuple[str, Any, dict[str, Any]]] = [
    ("regression", Y, {}),
    ("zero_missing", Y, {"zero_as_missing": True}),
    ("no_missing", Y, {"use_missing": False}),
    ("forest", Y, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
    ("constant", Y, {"min_gain_to_split": 1e9}),
    ("poisson", COUNTS, {"objective": "poisson"}),
    ("binary", Y > 1, {"objective": "binary", "sigmoid": 0.7}),
    ("multiclass", THREE, {"objective": "multiclass", "num_class": 3, "num_leaves": 5}),
    ("linear", Y, {"linear_tree": True, "num_leaves": 2}),
    ("one_against_all", THREE, {"objective": "multiclassova", "num_class": 3, "num_leaves": 2}),
]
for name, target, settings in LIGHTGBM:
    rows = lightgbm.Dataset(X, target, categorical_feature=[3, 4])
    model = lightgbm.train({**SMALL, **settings}, rows, 2)
    model.save_model(FOLDER / f"lightgbm_{name}.txt")
    out[f"lightgbm_{name}.txt"] = model.predict(ROWS)

frame = pd.DataFrame(
    {
        "net size": X[:, 0],
        "shop": pd.Categorical(np.array(["north", "east", "south"])[X[:, 4].astype(int) % 3]),
        "floor": pd.Categorical(10 * (1 + np.nan_to_num(X[:, 3]).astype(int))),
    }
)
asked = pd.DataFrame(
    {
        "net size": [0.5, -1.0, 0.0, 2.0],
        "shop": pd.Categorical(["south", "north", None, "east"]),
        "floor": pd.Categorical([20, 10, 60, 30]),
    }
)
stopped = xgboost.XGBRegressor(max_depth=3, learning_rate=1.0, early_stopping_rounds=2)
stopped.set_params(enable_categorical=True)
stopped.fit(frame[:100], Y[:100], eval_set=[(frame[100:], Y[100:])], verbose=False)
stopped.save_model(FOLDER / "xgboost_frame.json")
out["xgboost_frame.json"] = stopped.predict(asked)
model = lightgbm.train(SMALL, lightgbm.Dataset(frame, Y), 2)
model.save_model(FOLDER / "lightgbm_frame.txt")
out["lightgbm_frame.txt"] = model.predict(asked)

store("interop", ["xgboost-cpu", "lightgbm", "pandas"], out)
