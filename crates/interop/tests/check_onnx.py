"""Checks an ONNX file, runs it on the inputs in a JSON file, and prints its outputs as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}

model, inputs = sys.argv[1], json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
onnx.checker.check_model(model, full_check=True)
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
feeds = {each.name: np.array(inputs[each.name], TYPES[each.type]) for each in session.get_inputs()}
results = zip(session.get_outputs(), session.run(None, feeds), strict=True)
print(json.dumps({each.name: list(map(str, values.ravel("F"))) for each, values in results}))
