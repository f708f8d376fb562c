"""PyTorch with `torch.compile`: dynamic shapes, and frozen weights so that it may pack them."""

import os

from benchmark.peers import Forward, Setup, torch_eager

NAME = "torch.compile"
PRECISIONS = torch_eager.PRECISIONS
EXPORT = None


def load(setup: Setup) -> Forward:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(setup.export)
    import torch

    return torch_eager.forward_of(torch.compile(torch_eager.load_model(setup), dynamic=True))
