"""The inputs of the tasks that run a published model, and its outputs in double precision."""

from pathlib import Path
from typing import Any

import datasets
import numpy as np

FILES = ["config.json", "model.safetensors"]
SENTENCE_FILES = """tokenizer.json tokenizer_config.json modules.json sentence_bert_config.json
    config_sentence_transformers.json 1_Pooling/config.json""".split()
MODELS = {
    "resnet": ("timm/resnet18.a1_in1k", FILES),
    "bert": ("sentence-transformers/all-MiniLM-L6-v2", FILES + SENTENCE_FILES),
}


def pictures() -> np.ndarray:
    """64 pictures of Fashion-MNIST, enlarged to 224 x 224 x 3."""
    grey = datasets.fashion()["x_test"][:64].reshape(-1, 28, 28, 1)
    return grey.repeat(8, axis=1).repeat(8, axis=2).repeat(3, axis=3).reshape(len(grey), -1)


def sayings() -> list[str]:
    """256 English sayings, from a few words to a paragraph, in their own order."""
    text = next(datasets.debian_package("fortunes").rglob("wisdom")).read_text()
    return [" ".join(saying.split()) for saying in text.split("\n%\n")[:256]]


def job_fields(model: str, params: dict[str, Any]) -> dict[str, Any]:
    datasets.install_torch()
    import torch
    from huggingface_hub import hf_hub_download
    from peers.pretrained import predictor

    name, files = MODELS[model]
    folder = datasets.CACHE / "published" / model
    x, texts, truth = (folder / file for file in ("x_test.npy", "texts.txt", "y_test.npy"))
    params = {**params, "folder": str(folder / "model")}
    if not truth.exists():
        for file in files:
            hf_hub_download(name, file, local_dir=Path(params["folder"]))
        rows: Any = pictures() if model == "resnet" else sayings()
        if model == "resnet":
            np.save(x, rows)
        else:
            texts.write_text("\n".join(rows))
        np.save(truth, predictor("torch", model, {**params, "batch": 8}, torch.float64)(rows))
    if model == "resnet":
        return {"params": params, "x_test": str(x), "y_test": str(truth)}
    return {"params": {**params, "texts": str(texts)}, "y_test": str(truth)}
