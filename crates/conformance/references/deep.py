"""PyTorch's outputs and gradients for convolution, recurrence and attention.

Inputs, parameters and the weights of the loss follow from `waves`, which the tests repeat.
Parameters are numbered in the order of their names, so the names and shapes are checked too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from store import store
from torch import Tensor, nn

torch.set_default_dtype(torch.float64)
KEPT = 24  # values stored of each tensor, evenly spaced
values: dict[str, Any] = {}


def waves(shape: Any, seed: int) -> Tensor:
    at = np.arange(int(np.prod(shape)))
    return torch.tensor(np.sin(at * at % 1009 + 0.37 * at + seed).reshape(shape))


def digest(tensor: Tensor) -> list[float]:
    """The shape, some values, and a weighted sum of all of them."""
    flat = tensor.detach().flatten()
    some = [*flat[:: len(flat) // KEPT + 1].tolist(), float(flat @ waves(flat.shape, 7))]
    return [*tensor.shape, *(float(f"{value:.11g}") for value in some)]


def case(name: str, net: nn.Module, shapes: list[list[int]], run: Callable[..., Tensor]) -> None:
    trained = sorted(net.named_parameters())
    for seed, (_, param) in enumerate(trained):
        param.data = 0.5 * waves(param.shape, 10 + seed)
    inputs = [waves(shape, seed).requires_grad_() for seed, shape in enumerate(shapes)]
    output = run(net, *inputs)
    (output * waves(output.shape, 5)).sum().backward()  # type: ignore[no-untyped-call]
    values[name] = digest(output)
    for key, tensor in [*enumerate(inputs), *trained]:
        assert tensor.grad is not None
        values[f"{name} {key}"] = digest(tensor.grad)


def spatial(name: str, net: nn.Module, shape: list[int]) -> None:
    case(name, net, [shape], lambda net, x: net(x.movedim(-1, 1)).movedim(1, -1))


spatial("conv", nn.Conv2d(3, 5, (3, 2), (2, 1), (1, 2), (1, 2)), [2, 6, 5, 3])
spatial("conv groups", nn.Conv2d(4, 6, 3, padding=1, groups=2), [2, 4, 4, 4])
spatial("conv wide groups", nn.Conv2d(32, 32, 1, groups=4), [1, 2, 2, 32])
spatial("depthwise", nn.Conv2d(5, 5, 3, 2, 1, groups=5), [2, 5, 6, 5])
spatial("conv 1-D", nn.Conv1d(2, 4, 3, 2, 3, 2, groups=2), [2, 9, 2])
spatial("transposed", nn.ConvTranspose2d(4, 6, 3, (2, 3), 1, (1, 0), 2), [2, 3, 2, 4])
spatial("transposed 1-D", nn.ConvTranspose1d(3, 3, 2, 1, 0, 1, 3, dilation=2), [2, 4, 3])
spatial("winograd", nn.Conv2d(16, 32, 3, padding=1), [6, 11, 8, 16])
spatial("winograd groups", nn.Conv2d(32, 64, 3, padding=(0, 2), groups=8), [9, 10, 5, 32])
spatial("winograd transposed", nn.ConvTranspose2d(32, 16, 3, padding=1), [9, 7, 8, 32])
spatial("max pooling", nn.MaxPool2d(3, 2, 1), [2, 5, 6, 3])
spatial("average pooling", nn.AvgPool2d((2, 3), (1, 2), 1), [2, 4, 5, 3])
spatial("max pooling 1-D", nn.MaxPool1d(2), [2, 7, 3])
case("global max", nn.Identity(), [[2, 3, 4, 3]], lambda _, x: x.amax((1, 2)))
case("global average", nn.Identity(), [[2, 5, 3]], lambda _, x: x.mean(1))

for pooled in (False, True):
    block = nn.Sequential()
    block.conv, block.norm = nn.Conv2d(2, 3, 3, padding=1, bias=False), nn.BatchNorm2d(3)
    block.relu, block.pool = nn.ReLU(), nn.MaxPool2d(2) if pooled else nn.Identity()
    spatial("pooled block" if pooled else "block", block, [3, 5, 7, 2])


class BasicBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(2, 3, 3, 2, 1, bias=False), nn.BatchNorm2d(3)
        self.conv2, self.bn2 = nn.Conv2d(3, 3, 3, 1, 1, bias=False), nn.BatchNorm2d(3)
        self.downsample = nn.Sequential(nn.Conv2d(2, 3, 1, 2, bias=False), nn.BatchNorm2d(3))

    def forward(self, x: Tensor) -> Any:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


spatial("residual block", BasicBlock(), [2, 5, 5, 2])


def unroll(net: nn.Module, x: Tensor, first: Tensor) -> Tensor:
    """The outputs beside the last state. States are batch first, with each `c` after its `h`."""
    paired = isinstance(net, nn.LSTM)
    first = first.transpose(0, 1)
    packed = nn.utils.rnn.pack_padded_sequence(x, [2, 5, 3], True, enforce_sorted=False)
    outputs, last = net(packed, (first[::2], first[1::2]) if paired else first)
    last = torch.stack(last, 1).flatten(0, 1) if paired else last
    outputs = nn.utils.rnn.pad_packed_sequence(outputs, True, total_length=6)[0]
    return torch.cat([outputs.flatten(1), last.transpose(0, 1).flatten(1)], 1)


deep: dict[str, Any] = {"num_layers": 2, "bidirectional": True, "batch_first": True}
case("Tanh", nn.RNN(2, 3, **deep), [[3, 6, 2], [3, 4, 3]], unroll)
case("Relu", nn.RNN(2, 3, nonlinearity="relu", **deep), [[3, 6, 2], [3, 4, 3]], unroll)
case("Gru", nn.GRU(2, 3, **deep), [[3, 6, 2], [3, 4, 3]], unroll)
case("Lstm", nn.LSTM(2, 3, **deep), [[3, 6, 2], [3, 8, 3]], unroll)
wide = nn.LSTM(2, 20, batch_first=True)
case("last state", wide, [[70, 9, 2]], lambda net, x: net(x)[0][:, -1])


def padding(steps: int) -> Tensor:
    """The second sequence lacks its last two steps."""
    return torch.arange(steps) >= torch.tensor([[steps], [steps - 2]])


def later(steps: int) -> Tensor:
    return torch.ones(steps, steps, dtype=torch.bool).triu(1)


def additive(_: nn.Module, q: Tensor, k: Tensor, v: Tensor, a: Tensor) -> Tensor:
    scores = (q[:, :, None] + k[:, None]).tanh() @ a
    return scores.masked_fill(padding(5)[:, None], -torch.inf).softmax(-1) @ v


def dot(_: nn.Module, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return nn.functional.scaled_dot_product_attention(q, k, v, ~padding(5)[:, None])


case("dot", nn.Identity(), [[2, 3, 4], [2, 5, 4], [2, 5, 6]], dot)
case("additive", nn.Identity(), [[2, 3, 4], [2, 5, 4], [2, 5, 6], [4]], additive)
case(
    "long causal attention",
    nn.MultiheadAttention(4, 2, batch_first=True),
    [[2, 100, 4]],
    lambda net, x: net(x, x, x, padding(100), attn_mask=later(100))[0],
)
case(
    "encoder",
    nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 5, 0.0, "gelu", batch_first=True), 2),
    [[2, 5, 6]],
    lambda net, x: net(x, src_key_padding_mask=padding(5)),
)
layer = nn.TransformerDecoderLayer(6, 3, 5, 0.0, batch_first=True, norm_first=True)
case(
    "decoder",
    nn.TransformerDecoder(layer, 2, nn.LayerNorm(6)),
    [[2, 4, 6], [2, 5, 6]],
    lambda net, x, memory: net(x, memory, later(4), None, padding(4), padding(5)),
)

store("nn", ["torch"], values, "deep/reference")
