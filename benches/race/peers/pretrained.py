"""Published models in PyTorch: loading is the fit, and inference goes a batch at a time."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

Answer = Callable[[Any], Tensor]


def resnet(peer: str, p: dict[str, Any], dtype: torch.dtype) -> Answer:
    """Class scores of rows of channels-last pixels from 0 to 1."""
    import timm
    from torch.fx.experimental.optimization import fuse

    net = timm.create_model(f"local-dir:{p['folder']}", pretrained=True).eval().to(dtype)
    config = net.pretrained_cfg
    mean, std = (torch.tensor(config[key], dtype=dtype).view(3, 1, 1) for key in ("mean", "std"))
    channels, height, width = config["input_size"]
    if peer == "torch-folded":  # the normalisation goes into the filters
        net = fuse(net)
    layout = torch.contiguous_format if peer == "torch" else torch.channels_last
    net = net.to(memory_format=layout)

    def answer(rows: Any) -> Tensor:
        x = torch.from_numpy(rows).view(-1, height, width, channels).permute(0, 3, 1, 2)
        return net((x.to(dtype).contiguous(memory_format=layout) - mean) / std)

    return answer


def fused_layers(bert: Any) -> nn.Module:
    """BERT's layers as PyTorch's own, which are fused in inference and skip the padding."""
    c = bert.config
    layer = nn.TransformerEncoderLayer(
        c.hidden_size, c.num_attention_heads, c.intermediate_size, 0.0, "gelu", c.layer_norm_eps,
        batch_first=True,
    )  # fmt: skip
    stack = nn.TransformerEncoder(layer, c.num_hidden_layers).eval()
    for to, own in zip(stack.layers, bert.encoder.layer, strict=True):
        parts = [own.attention.self.query, own.attention.self.key, own.attention.self.value]
        to.self_attn.in_proj_weight.data = torch.cat([part.weight for part in parts])
        to.self_attn.in_proj_bias.data = torch.cat([part.bias for part in parts])
        to.self_attn.out_proj, to.norm1 = own.attention.output.dense, own.attention.output.LayerNorm
        to.linear1, to.linear2 = own.intermediate.dense, own.output.dense
        to.norm2 = own.output.LayerNorm
    return stack


def bert(peer: str, p: dict[str, Any], dtype: torch.dtype) -> Answer:
    """The mean of each text's token vectors, at length 1."""
    from tokenizers import Tokenizer
    from transformers import BertModel

    folder = Path(p["folder"])
    net = BertModel.from_pretrained(folder, add_pooling_layer=False).eval().to(dtype)
    stack = fused_layers(net) if peer == "torch-fused" else None
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    limits = json.loads((folder / "sentence_bert_config.json").read_text())
    tokenizer.enable_truncation(limits["max_seq_length"])
    tokenizer.enable_padding()

    def answer(texts: list[str]) -> Tensor:
        encoded = tokenizer.encode_batch(texts)
        tokens = torch.tensor([text.ids for text in encoded])
        mask = torch.tensor([text.attention_mask for text in encoded])
        if stack is None:
            vectors = net(tokens, mask).last_hidden_state
        else:
            padding = None if mask.all() else mask == 0
            vectors = stack(net.embeddings(tokens), src_key_padding_mask=padding)
        return nn.functional.normalize((vectors * mask[..., None]).sum(1))

    return answer


def predictor(
    peer: str, model: str, p: dict[str, Any], dtype: torch.dtype = torch.float32
) -> Callable[[Any], Any]:
    with torch.no_grad():
        answer = {"resnet": resnet, "bert": bert}[model](peer, p, dtype)

    @torch.inference_mode()
    def predict(rows: Any) -> Any:
        starts = range(0, len(rows), p["batch"])
        return torch.cat([answer(rows[at : at + p["batch"]]) for at in starts]).numpy()

    return predict


def fitter(peer: str, job: dict[str, Any], x_test: Any) -> Callable[..., Any]:
    p = job["params"]
    torch.set_num_threads(job["threads"])
    torch.set_flush_denormal(True)
    rows = Path(p["texts"]).read_text().splitlines() if "texts" in p else x_test

    def fit(*_: Any) -> Any:
        predict = predictor(peer, job["model"], p)

        def warmed() -> Any:
            predict(rows[: p["batch"]])  # the first call sets up its kernels
            return lambda _: predict(rows)

        return warmed

    return fit
