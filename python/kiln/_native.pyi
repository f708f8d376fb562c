from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

def version() -> str: ...

class PendingRows:
    """Rows that the model answers in the background."""

    def wait(self, first: int, /) -> tuple[NDArray[np.float32], list[int], list[int], int]:
        """The concatenated outputs, with each row's number of values and of tokens, and the number
        of truncated rows. Raises for a bad row, counting the rows from `first`."""
    def cancel(self) -> None: ...

class Model:
    def __init__(self, path: Path, options: str, /) -> None: ...
    def describe(self) -> str: ...
    def answer(self, rows: str, options: str, /) -> str: ...
    def submit(self, rows: str, options: str, /) -> PendingRows: ...
    def tokens_of(self, ids: Sequence[int], /) -> list[str]: ...
    def run(self, inputs: Mapping[str, object], /) -> dict[str, NDArray[np.float32]]: ...
    def differentiate(self, batch: Mapping[str, object], /) -> dict[str, NDArray[np.float32]]: ...
    def step(
        self, batch: Mapping[str, object], settings: Sequence[float], /
    ) -> tuple[int, float, float]: ...
    def save_model(self, folder: Path, /) -> None: ...
    def save_checkpoint(self, folder: Path, /) -> int: ...
    def resume(self, checkpoint: Path, /) -> int: ...

class Activations:
    """What `Autograd.backward` needs of one forward pass. Dropping it frees that memory."""

class Autograd:
    """The two passes of an imported model, on weights and gradients that the caller owns.

    `weights` and `gradients` hold an address of fp32 memory for each of the description's
    "buffers", on the artifact's device. A buffer without a gradient has the address 0.
    """

    def __init__(self, path: Path, options: str, /) -> None: ...
    def describe(self) -> str: ...
    def forward(
        self,
        inputs: Mapping[str, object],
        weights: Sequence[int],
        seed: int,
        keeps_padding: bool,
        keeps_activations: bool,
    ) -> tuple[dict[str, NDArray[np.float32]], Activations]: ...
    def backward(
        self,
        activations: Activations,
        output_gradients: Mapping[str, object],
        weights: Sequence[int],
        gradients: Sequence[int],
    ) -> dict[str, NDArray[np.float32]]: ...
