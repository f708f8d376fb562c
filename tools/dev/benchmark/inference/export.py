"""Converts a checkpoint for a peer, in a process of its own: export.py PEER MODEL FOLDER.

With a fourth argument, a JSON file of requests, it adds the peer's int8 form to that folder.
"""

import importlib
import json
import sys
from pathlib import Path

from benchmark.baselines import Setup
from benchmark.inference.serve import pad
from benchmark.inference.serve_texts import load_tokenizer

if __name__ == "__main__":
    peer = importlib.import_module(f"benchmark.baselines.{sys.argv[1]}")
    model, folder, *requests = map(Path, sys.argv[2:])
    if requests:
        tokenizer, rows = load_tokenizer(model), json.loads(requests[0].read_text())
        samples = [pad([tokenizer.encode(*row.values())]) for row in rows]
        peer.quantize(Setup(model, folder, "int8", 1, 1), samples)
    else:
        peer.export(model, folder)
