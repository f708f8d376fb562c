"""The peers. Each file here is one, imports its library only when called, and defines:

NAME, PRECISIONS
EXPORT     None, or the module whose `export(model, folder)` converts a checkpoint for it
load       takes a Setup, and returns a Forward that `streams` threads may call at once
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A benchmark reports to nobody.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

Tokens = NDArray[np.int64]
Logits = NDArray[np.float32]
# From ids and a mask of [batch, length] to the model's output: start and end logits of
# [batch, length, 2], a classifier's logits, or the hidden states of a model without a head.
Forward = Callable[[Tokens, Tokens], Logits]


class Setup(NamedTuple):
    model: Path
    export: Path
    precision: str
    streams: int
    threads_per_stream: int


def load_checkpoint(model: Path, **options: Any) -> Any:
    """As the class that its config names."""
    import transformers

    name = json.loads((model / "config.json").read_text())["architectures"][0]
    if name == "BertModel":
        options["add_pooling_layer"] = False
    return getattr(transformers, name).from_pretrained(model, **options)


def join_outputs(outputs: list[Logits]) -> Logits:
    return np.stack(outputs, -1) if len(outputs) > 1 else outputs[0]
