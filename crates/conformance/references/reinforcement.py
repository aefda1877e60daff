"""Gymnasium's worlds, solved as linear programs. It needs `pip install gymnasium`."""

from typing import Any

import gymnasium
import numpy as np
from scipy.optimize import linprog
from store import store

DISCOUNT = 0.99


def best_values(name: str) -> Any:
    """The least values that are at least as high as what any action promises."""
    world: Any = gymnasium.make(name).unwrapped
    rows, bounds = [], []
    for state, actions in world.P.items():
        for outcomes in actions.values():
            row = -np.eye(len(world.P))[state]
            for chance, following, _, terminated in outcomes:
                row[following] += 0 if terminated else DISCOUNT * chance
            rows.append(row)
            bounds.append(-sum(chance * reward for chance, _, reward, _ in outcomes))
    return linprog(np.ones(len(world.P)), rows, bounds, bounds=(None, None)).x


pole: Any = gymnasium.make("CartPole-v1").unwrapped
pole.reset(seed=0)
rng = np.random.default_rng(2)
states, actions, fallen = [np.array(pole.state)], [], False
while not fallen:
    actions.append(int(rng.integers(2)))
    fallen = pole.step(actions[-1])[2]
    states.append(np.array(pole.state))

store(
    "reinforcement",
    ["gymnasium", "scipy"],
    {
        "lake": best_values("FrozenLake-v1"),
        "cliff": best_values("CliffWalking-v1")[:37],
        "pole_states": states,
        "pole_actions": actions,
    },
)
