"""PyTorch with `torch.compile`: dynamic shapes, and frozen weights so that it may pack them."""

import os
from typing import Any

from benchmark.baselines import Forward, Setup, Transcribe, torch_eager

NAME = "torch.compile"
PRECISIONS = torch_eager.PRECISIONS
EXPORT = None


def load_model(setup: Setup) -> Any:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(setup.export)
    return torch_eager.load_model(setup)


def load(setup: Setup) -> Forward:
    model = load_model(setup)
    model.compile(dynamic=True)
    return torch_eager.forward_of(model)


def transcriber(setup: Setup) -> Transcribe:
    """Only the encoder is compiled, since it has nearly all the FLOPs."""
    model = load_model(setup)
    model.model.encoder.compile(dynamic=True)
    return torch_eager.transcriber_of(model)
