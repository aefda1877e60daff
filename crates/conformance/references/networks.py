"""PyTorch's values and gradients for every operation of `nn`, and a file of its weights.

Needs `requirements-nn.txt` and the `safetensors` package.
"""

import math
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
from store import store
from torch import Tensor, nn
from torch.nn import functional as f

torch.set_default_dtype(torch.float64)
results: dict[str, Any] = {}


def wave(shape: Any, phase: int) -> Tensor:
    """Irregular values that the Rust tests can make as well."""
    at = torch.arange(math.prod(shape), dtype=torch.float64)
    return 2 * torch.sin(1.7 * at + 0.3 * at * at + 0.9 * phase + 0.4).reshape(shape)


def case(name: str, function: Callable[..., Tensor], *shapes: tuple[int, ...]) -> None:
    """Stores the output, then the gradients of the inputs, then those of the parameters."""
    inputs = [wave(shape, at).requires_grad_() for at, shape in enumerate(shapes)]
    parameters = list(function.parameters()) if isinstance(function, nn.Module) else []
    for at, parameter in enumerate(parameters):
        parameter.data = wave(parameter.shape, 10 + at)
    output = function(*inputs)
    gradients = torch.autograd.grad(output, inputs + parameters, wave(output.shape, 20))
    values = torch.cat([part.detach().flatten() for part in (output, *gradients)])
    results[name] = values.numpy().round(10)


class Lookup(nn.Embedding):
    def forward(self, input: Tensor = torch.tensor([[3, 0], [3, 1]])) -> Tensor:  # noqa: B008
        return super().forward(input)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) + input


class ChannelsLast(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(1, -1)).transpose(1, -1)


ACTIVATIONS = {
    "identity": nn.Identity(), "relu": nn.ReLU(), "leaky": nn.LeakyReLU(0.1),
    "sigmoid": nn.Sigmoid(), "tanh": nn.Tanh(), "gelu": nn.GELU(),
}  # fmt: skip
for name, activation in ACTIVATIONS.items():
    case(name, activation, (3, 7))
    case(f"dense {name}", nn.Sequential(nn.Linear(3, 4), activation), (2, 2, 3))
case("dense without bias", nn.Linear(3, 2, bias=False), (4, 3))
case("softmax", nn.Softmax(-1), (2, 19))
case("embedding", Lookup(5, 3))
case("layer norm", nn.LayerNorm(18), (2, 2, 18))
case("batch norm", nn.BatchNorm1d(3), (5, 3))
case("batch norm relu", ChannelsLast(nn.BatchNorm2d(2), nn.ReLU()), (2, 3, 2, 2))
case("residual", Residual(nn.Linear(3, 3), nn.Tanh()), (2, 3))
case("flatten", nn.Flatten(), (2, 3, 2))
case("reshape", nn.Unflatten(1, (2, 3)), (2, 6))

case("add", torch.add, (2, 3), (2, 3))
case("sub repeated", torch.sub, (2, 2, 3), (2, 3))
case("add scaled", lambda a, b: a + 0.3 * b, (2, 3), (3,))
case("mul", torch.mul, (2, 3), (2, 3))
case("mul repeated", torch.mul, (2, 3), (3,))
case("square", lambda a: a * a, (5,))
case("scale", lambda a: -1.5 * a, (5,))
case("sum", torch.sum, (2, 3))
case("mean", torch.mean, (2, 3))
case("sum over", lambda a: a.sum(2), (2, 3, 2))
case("mean over", lambda a: a.mean(1), (2, 3, 2))
case("matmul", torch.matmul, (2, 2, 3), (3, 4))
case("matmul stacked", torch.matmul, (2, 2, 3), (2, 3, 4))
case("matmul transposed", lambda a, b: a @ b.mT, (2, 2, 3), (2, 4, 3))
case("matmul with itself", lambda a: a @ a.mT, (2, 3))
case("permute", lambda a: a.permute(2, 0, 1), (2, 3, 4))
case("slice", lambda a: a[:, 1:3], (2, 4, 2))
case("select", lambda a: a[:, 2], (2, 4, 2))
case("concat", lambda a, b: torch.cat([a, b, a], 1), (2, 1, 2), (2, 3, 2))
case("stack", lambda a, b: torch.stack([a, b], 1), (2, 3), (2, 3))

real, share, weights = wave((4, 3), 5), wave((4, 3), 5).sigmoid(), torch.tensor([1, 0, 2.5, 0.5])
classes, present = torch.tensor([2, 0, 1, 2]), torch.tensor([True, False, True, True])
LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "squared": lambda s: f.mse_loss(s, real, reduction="none"),
    "absolute": lambda s: f.l1_loss(s, real, reduction="none"),
    "huber": lambda s: f.huber_loss(s, real, reduction="none", delta=1.5),
    "binary": lambda s: f.binary_cross_entropy_with_logits(s, share, reduction="none"),
    "binary smoothed": lambda s: f.binary_cross_entropy_with_logits(
        s, 0.8 * share + 0.1, reduction="none"
    ),
    "classes": lambda s: f.cross_entropy(s, classes, reduction="none"),
    "classes smoothed": lambda s: f.cross_entropy(
        s, classes, reduction="none", label_smoothing=0.2
    ),
    "kl": lambda s: f.kl_div(s.log_softmax(1), real.softmax(1), reduction="none").sum(1),
}


def loss_cases(name: str, loss: Callable[[Tensor], Tensor]) -> None:
    case(name, lambda s: loss(s).mean(), (4, 3))
    case(f"{name} weighted", lambda s: (loss(s).reshape(4, -1) * weights[:, None]).mean(), (4, 3))
    case(f"{name} with gaps", lambda s: loss(s)[present].mean(), (4, 3))


for name, loss in LOSSES.items():
    loss_cases(name, loss)

# Five steps of a network with running statistics, from weights in a file.
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))
net[0].half()
net[3].bfloat16()
results["file"] = list(safetensors.torch.save(net.state_dict()))
net.double()
adam = torch.optim.Adam(net.parameters(), 0.05)
for step in range(5):
    adam.zero_grad()
    f.cross_entropy(net(wave((4, 3), step)), classes).backward()
    adam.step()
results["trained"] = net.eval()(wave((2, 3), 9)).detach().numpy()

store("nn", ["torch", "safetensors"], results)
