"""The frameworks that Kiln is compared with, one in each file.

A file imports its library only when it is called, and defines:

NAME, PRECISIONS
EXPORT       None, or the module whose `export(model, directory)` converts a checkpoint for it
load         takes a Setup, and returns a Forward that `streams` threads may call at once
UNSUPPORTED  optional: the model types that it cannot run
quantize     optional: takes a Setup and sample inputs, and adds an int8 model to the export
transcriber  optional: takes a Setup, and returns its own Transcribe for Whisper
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

# Turns the libraries' telemetry off.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

Array = NDArray[Any]
Inputs = dict[str, Array]
# From the arguments of the model's `forward` to its outputs.
Forward = Callable[[Inputs], list[Array]]
# From Whisper's features to the tokens of each clip, by greedy search with language detection.
Transcribe = Callable[[Array], list[list[int]]]


class Setup(NamedTuple):
    model: Path
    export: Path
    precision: str
    streams: int
    threads_per_stream: int
    # Which of the model's exported graphs; see benchmark/inference/onnx_graphs.py.
    graph: str = "model"


def read_config(model: Path, name: str = "config.json") -> Any:
    return json.loads((model / name).read_text())


def load_checkpoint(model: Path, **options: Any) -> Any:
    """Loads the model as the class that its config names."""
    import transformers

    name = read_config(model)["architectures"][0]
    if name == "BertModel":
        options["add_pooling_layer"] = False
    return getattr(transformers, name).from_pretrained(model, **options)
