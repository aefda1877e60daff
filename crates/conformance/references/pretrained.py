"""The outputs of timm and sentence-transformers for the pretrained models, and for tiny ones.

The tiny models' weights follow from `waves`, which the tests repeat. Their other files are stored
as the libraries write them. It needs timm and sentence-transformers, and downloads two models.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules.transformer import Transformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling
from store import CRATES, store
from torch import Tensor, nn

TESTS = CRATES / "pretrained" / "tests"
TEXTS = json.loads((TESTS / "texts.json").read_text())
TEXTS.append("the cats sat " * 200)  # past every limit
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the a cat dog sat on mat cafe ##s ##ing . , ! 猫".split()
values: dict[str, Any] = {}


def waves(shape: Any, seed: int) -> Tensor:
    at = np.arange(int(np.prod(shape)))
    return torch.tensor(np.sin(at * at % 1009 + 0.37 * at + seed).reshape(shape))


def rounded(tensor: Tensor) -> Any:
    return np.round(tensor.detach().double().numpy(), 7)


def fill(net: nn.Module) -> dict[str, list[int]]:
    """Sets the tensors in the order of their names, and returns their shapes."""
    floats = {k: v for k, v in sorted(net.state_dict().items()) if v.is_floating_point()}
    for seed, (name, tensor) in enumerate(floats.items()):
        wave = waves(tensor.shape, seed)
        if tensor.ndim > 1:
            tensor.copy_(2 * wave / np.sqrt(tensor[0].numel()))
        else:
            tensor.copy_(0.2 * wave + name.endswith(("weight", "running_var")))
    return {name: list(tensor.shape) for name, tensor in floats.items()}


def keep(name: str, folder: str, shapes: dict[str, list[int]]) -> None:
    """Stores a model's JSON files by their paths, and the shapes in place of its weights."""
    paths = sorted(Path(folder).rglob("*.json"))
    files = {str(path.relative_to(folder)): json.loads(path.read_text()) for path in paths}
    entries = (files | {"model.safetensors": shapes}).items()
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries)
    (TESTS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pictures(name: str, net: Any, shape: list[int], side: int, step: int = 1) -> None:
    x = (0.5 + 0.5 * waves(shape, 0)).float().permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
    x = nn.functional.interpolate(x, (side, side), mode="bilinear", antialias=True)
    mean, std = (torch.tensor(net.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    features = net.eval().forward_head(net.forward_features((x - mean) / std), pre_logits=True)
    values[f"{name} features"] = rounded(features[:, ::step])
    values[f"{name} scores"] = rounded(net.fc(features))


def images() -> None:
    arguments = {"layers": [1, 1, 1, 1]}
    tiny = timm.create_model("resnet18.a1_in1k", num_classes=5, **arguments)
    with tempfile.TemporaryDirectory() as folder:
        timm.models.save_for_hf(tiny, folder, model_args=arguments, safe_serialization=True)
        keep("tiny_resnet", folder, fill(tiny))
    pictures("tiny colour", tiny, [3, 64, 64, 3], 64, 8)
    pictures("tiny enlarged", tiny, [2, 9, 14, 1], 40, 8)
    pictures("tiny shrunk", tiny, [2, 90, 47, 3], 33, 8)
    real = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    pictures("resnet18", real, [2, 224, 224, 3], 224)


def texts() -> None:
    sizes = {"hidden_size": 12, "num_attention_heads": 3, "intermediate_size": 20}
    config = transformers.BertConfig(
        vocab_size=len(WORDS), num_hidden_layers=2, max_position_embeddings=24, **sizes
    )
    bert = transformers.BertModel(config)
    shapes = fill(bert)
    with tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as folder:
        bert.save_pretrained(plain)
        vocabulary = {word: at for at, word in enumerate(WORDS)}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(plain)
        values["tiny plain"] = rounded(
            SentenceTransformer(plain).encode(TEXTS, convert_to_tensor=True)
        )
        for mode in ["cls", "lasttoken", "mean_sqrt_len_tokens", "weightedmean", "mean"]:
            modules = [Transformer(plain, max_seq_length=16), Pooling(12, mode)]
            model = SentenceTransformer(modules=modules + [Normalize()] * (mode == "mean"))
            values[f"tiny {mode}"] = rounded(model.encode(TEXTS, convert_to_tensor=True))
        model.save(folder, create_model_card=False)
        keep("tiny_bert", folder, shapes)
    real = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    tokens = real.tokenizer(TEXTS, truncation=True, max_length=real.max_seq_length)["input_ids"]
    values["minilm tokens"] = np.concatenate(tokens)
    values["minilm"] = rounded(real.encode(TEXTS, convert_to_tensor=True))


with torch.no_grad():
    images()
    texts()
store("pretrained", ["torch", "timm", "transformers", "sentence-transformers"], values)
