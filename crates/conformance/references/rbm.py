"""A small machine fitted by scikit-learn, with its features and free energies."""

import numpy as np
from sklearn.neural_network import BernoulliRBM
from store import store

x = np.random.default_rng(0).integers(0, 2, (12, 7)).astype(float)
rbm = BernoulliRBM(4, learning_rate=0.5, n_iter=200, random_state=0).fit(x)
energy = rbm._free_energy
flips = [energy(np.abs(x - np.eye(7)[col])) - energy(x) for col in range(7)]
states = (np.arange(128)[:, None] >> np.arange(7) & 1).astype(float)

store(
    "nn",
    ["scikit-learn"],
    {
        "x": x,
        "weights": rbm.components_.T,
        "visible": rbm.intercept_visible_,
        "hidden": rbm.intercept_hidden_,
        "features": rbm.transform(x),
        "free_energy": energy(x),
        "pseudo_likelihood": -np.logaddexp(0, -np.array(flips)).sum(axis=0),
        "log_likelihood": -energy(x) - np.logaddexp.reduce(-energy(states)),
    },
    "rbm",
)
