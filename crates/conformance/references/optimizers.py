"""PyTorch's trajectories for every update rule and schedule. Needs `requirements-nn.txt`."""

from collections.abc import Callable
from typing import Any

import torch
from store import store
from torch import optim
from torch.optim import lr_scheduler as rates

START = [1.5, -2.0, 0.5]


def trajectory(
    make: Callable[[list[Any]], Any],
    schedule: Callable[[Any], Any] | None = None,
    clip: Callable[[list[Any]], Any] | None = None,
) -> list[list[float]]:
    """Every tenth of 100 steps on a bumpy valley."""
    x = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    optimizer, points = make([x]), []
    scheduler = schedule(optimizer) if schedule else None
    for step in range(1, 101):
        optimizer.zero_grad()
        loss = 1 + 0.1 * x.sum() ** 2 + (0.5 * x**2 + torch.sin(2 * x)).sum() + 3
        loss.backward()
        if clip:
            clip([x])
        optimizer.step()
        if isinstance(scheduler, rates.ReduceLROnPlateau):
            scheduler.step(loss.item())
        elif scheduler:
            scheduler.step()
        if step % 10 == 0:
            points.append(x.tolist())
    return points


def sgd(x: list[Any]) -> Any:
    return optim.SGD(x, 0.01)


def warm_up(optimizer: Any) -> Any:
    rise = rates.LinearLR(optimizer, 0.1, total_iters=9)
    return rates.SequentialLR(optimizer, [rise, rates.CosineAnnealingLR(optimizer, 90)], [10])


store(
    "optim",
    ["torch"],
    {
        "sgd": trajectory(sgd),
        "l2": trajectory(lambda x: optim.SGD(x, 0.01, weight_decay=0.3)),
        "momentum": trajectory(lambda x: optim.SGD(x, 0.01, momentum=0.9)),
        "nesterov": trajectory(lambda x: optim.SGD(x, 0.01, momentum=0.9, nesterov=True)),
        "adagrad": trajectory(lambda x: optim.Adagrad(x, 0.01)),
        "rmsprop": trajectory(lambda x: optim.RMSprop(x, 0.01)),
        "adam": trajectory(lambda x: optim.Adam(x, 0.01)),
        "adam_l2": trajectory(lambda x: optim.Adam(x, 0.01, weight_decay=0.3)),
        "adamw": trajectory(lambda x: optim.AdamW(x, 0.01, weight_decay=0.3)),
        "step": trajectory(sgd, lambda o: rates.StepLR(o, 15, 0.5)),
        "exponential": trajectory(sgd, lambda o: rates.ExponentialLR(o, 0.97)),
        "inverse_time": trajectory(
            sgd, lambda o: rates.LambdaLR(o, lambda t: (1 + t / 10) ** -0.75)
        ),
        "cosine": trajectory(sgd, lambda o: rates.CosineAnnealingLR(o, 100, 0.001)),
        "warm_up": trajectory(sgd, warm_up),
        "plateau": trajectory(
            sgd, lambda o: rates.ReduceLROnPlateau(o, "min", 0.5, 3, threshold=0.05, eps=0)
        ),
        "clip_value": trajectory(sgd, clip=lambda x: torch.nn.utils.clip_grad_value_(x, 0.5)),
        "clip_norm": trajectory(sgd, clip=lambda x: torch.nn.utils.clip_grad_norm_(x, 0.5)),
    },
    "trajectories",
)
