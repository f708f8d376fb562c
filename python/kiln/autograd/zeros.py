"""Large zeroed tensors that a training loop needs anew in every step."""

import weakref
from collections import deque
from typing import Any

import numpy as np
import torch


def zeros(count: int, device: Any) -> Any:
    """NumPy asks for huge pages and leaves the zeroing to the kernel, which PyTorch does not."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(count, np.float32))
    return torch.zeros(count, dtype=torch.float32, device=device)


class RecycledZeros:
    """Fresh pages cost more to fault in than used ones do to clear, so this keeps the block that
    was freed last. On a GPU, PyTorch's allocator does the same."""

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque(maxlen=1)

    def __call__(self, count: int, device: Any) -> Any:
        if device.type != "cpu":
            return zeros(count, device)
        block = self._spare.pop() if self._spare else None
        if block is not None and len(block) >= count:
            torch.from_numpy(block[:count]).zero_()
        else:
            block = np.zeros(count, np.float32)
        # Every tensor on this memory keeps the lease alive.
        lease = block[:count]
        weakref.finalize(lease, self._spare.append, block)
        return torch.from_numpy(lease)
