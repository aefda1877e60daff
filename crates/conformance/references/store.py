"""Writes reference files. Run a script of this folder with `benches/race/race --python SCRIPT`."""

import json
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

CRATES = Path(__file__).resolve().parents[2]


def plain(value: Any) -> Any:
    """Nested lists, with `None` for NaN."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    return None if math.isnan(value) else value


def store(
    crate: str, libraries: list[str], values: dict[str, Any], name: str = "reference"
) -> None:
    """Writes `crates/CRATE/tests/NAME.json`, one line for each entry."""
    entries = {"made_with": {library: version(library) for library in libraries}}
    entries |= {key: plain(np.asarray(value).tolist()) for key, value in values.items()}
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries.items())
    (CRATES / crate / "tests" / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def correlated(rows: int, cols: int, seed: int) -> np.ndarray:
    """Correlated columns with different means, rounded so that the file stays small."""
    rng = np.random.default_rng(seed)
    mixed = rng.standard_normal((rows, cols)) @ (np.eye(cols) + 0.4 * rng.random((cols, cols)))
    return np.round(mixed + rng.standard_normal(cols), 3)
