"""Converts a checkpoint for a baseline. The arguments are BASELINE MODEL DIRECTORY.

With a fourth argument, a JSON file of requests, it adds the baseline's int8 model to the directory.
"""

import importlib
import json
import sys
from pathlib import Path

from benchmark.baselines import Setup
from benchmark.inference.serve import pad
from benchmark.inference.serve_texts import load_tokenizer

if __name__ == "__main__":
    baseline = importlib.import_module(f"benchmark.baselines.{sys.argv[1]}")
    model, directory, *requests = map(Path, sys.argv[2:])
    if requests:
        tokenizer, rows = load_tokenizer(model), json.loads(requests[0].read_text())
        samples = [pad([tokenizer.encode(*row.values())]) for row in rows]
        baseline.quantize(Setup(model, directory, "int8", 1, 1), samples)
    else:
        baseline.export(model, directory)
