"""The race's networks in PyTorch. These definitions are the specification of each one."""

import tempfile
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

SIDE = 28  # images are 28 x 28; sequence models read them as 28 steps of 28 values


class LastState(nn.Module):
    def forward(self, result: tuple[Tensor, Any]) -> Tensor:
        return result[0][:, -1]


class LearnedPositions(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(SIDE, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class MeanOverSteps(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(dim=1)


def conv_block(inputs: int, outputs: int, groups: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def network(model: str, p: dict[str, Any], features: int, classes: int) -> nn.Module:
    if model.startswith("mlp"):
        sizes = [features, *p["hidden"]]
        hidden = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())]
        return nn.Sequential(*hidden, nn.Linear(sizes[-1], classes))
    if model == "vgg":
        w, g = p["width"], p["groups"]
        return nn.Sequential(
            nn.Unflatten(1, (1, SIDE, SIDE)),
            *conv_block(1, w, 1), *conv_block(w, w, g), nn.MaxPool2d(2),
            *conv_block(w, 2 * w, g), *conv_block(2 * w, 2 * w, g), nn.MaxPool2d(2),
            nn.Flatten(), nn.Dropout(0.25), nn.Linear(2 * w * (SIDE // 4) ** 2, classes),
        )  # fmt: skip
    steps = nn.Unflatten(1, (SIDE, SIDE))
    if model == "transformer":
        w = p["width"]
        layers = [
            nn.TransformerEncoderLayer(w, p["heads"], 4 * w, 0.0, "gelu", batch_first=True)
            for _ in range(p["layers"])
        ]
        return nn.Sequential(
            steps, nn.Linear(SIDE, w), LearnedPositions(w), *layers, MeanOverSteps(),
            nn.Linear(w, classes),
        )  # fmt: skip
    cell = getattr(nn, model.upper())(SIDE, p["hidden"], batch_first=True)
    return nn.Sequential(steps, cell, LastState(), nn.Linear(p["hidden"], classes))


def in_onnxruntime(net: nn.Module, features: int, threads: int) -> Callable[..., Any]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(
            nn.Sequential(net, nn.Softmax(1)), (torch.zeros(2, features),), f"{folder}/f32.onnx",
            input_names=["x"], dynamic_axes={"x": {0: "rows"}}, dynamo=False,
        )  # fmt: skip
        quantize_dynamic(f"{folder}/f32.onnx", f"{folder}/i8.onnx", reduce_range=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(f"{folder}/i8.onnx", options)
    return lambda rows: session.run(None, {"x": rows})[0]


def fitter(peer: str, job: dict[str, Any]) -> Callable[..., Any]:
    p = job["params"]
    torch.set_num_threads(job["threads"])
    torch.set_flush_denormal(True)

    def fit(rows: Any, labels: Any) -> Any:
        torch.manual_seed(0)
        x, y = torch.from_numpy(rows), torch.from_numpy(labels)
        net = network(job["model"], p, x.shape[1], int(y.max()) + 1)
        if peer.endswith("nhwc"):
            net = net.to(memory_format=torch.channels_last)
        adam = torch.optim.Adam(net.parameters(), p["learning_rate"], fused=True)
        for _ in range(p["epochs"]):
            for batch in torch.randperm(len(x)).split(p["batch"]):
                adam.zero_grad()
                nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
                adam.step()
        net.eval()

        @torch.inference_mode()
        def predict(rows: Any) -> Any:
            chunks = torch.from_numpy(rows).split(p["batch"])
            return torch.cat([net(chunk).softmax(1) for chunk in chunks]).numpy()

        if peer.startswith("onnxruntime"):
            return lambda: in_onnxruntime(net, x.shape[1], job["threads"])
        return lambda: predict

    return fit
