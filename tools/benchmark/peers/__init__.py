"""The peers. Each file here is one, imports its library only when called, and defines:

NAME, PRECISIONS
EXPORT     None, or the module whose `export(model, folder)` converts a checkpoint for it
load       takes a Setup, and returns a Forward that `streams` threads may call at once
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A benchmark reports to nobody.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

Tokens = NDArray[np.int64]
Logits = NDArray[np.float32]
# From ids and a mask of [batch, length] to start and end logits of [batch, length, 2].
Forward = Callable[[Tokens, Tokens], Logits]


class Setup(NamedTuple):
    model: Path
    export: Path
    precision: str
    streams: int
    threads_per_stream: int
