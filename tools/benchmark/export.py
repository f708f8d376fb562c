"""Converts a checkpoint for a peer, in a process of its own: export.py PEER MODEL FOLDER."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    peer, model, folder = sys.argv[1:]
    importlib.import_module(f"benchmark.peers.{peer}").export(Path(model), Path(folder))
