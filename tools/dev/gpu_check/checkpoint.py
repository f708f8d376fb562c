"""The random checkpoint of a timed model, which is too large to pack."""

import fcntl
import json
import math
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from gpu_check.bundle import Bundle
from gpu_check.workloads import Model

# The `initializer_range` of all timed models.
DEVIATION = 0.02
# Drawing every weight would take seconds, so each tensor starts somewhere in one cycle of this
# many. It is prime, so that no two rows of a matrix are equal.
CYCLE = 1_000_003


def describe(model: Model, root: Path) -> Path:
    """Writes the config and the weights' shapes into a bundle, and returns their directory."""
    import torch
    import transformers

    directory = root / "models" / model.name
    if not directory.exists():
        directory.mkdir(parents=True)
        (directory / "config.json").write_text(json.dumps(model.config))
        with torch.device("meta"):
            config = transformers.AutoConfig.from_pretrained(directory)
            module = transformers.AutoModelForQuestionAnswering.from_config(config)
        shapes = {name: list(parameter.shape) for name, parameter in module.named_parameters()}
        (directory / "shapes.json").write_text(json.dumps(shapes))
    return directory


def _write(description: Path, directory: Path) -> None:
    shapes = json.loads((description / "shapes.json").read_text())
    random = np.random.default_rng(0)
    cycle = DEVIATION * random.standard_normal(CYCLE, np.float32)
    values = np.resize(cycle, CYCLE + max(map(math.prod, shapes.values())))
    tensors = {}
    for name, shape in shapes.items():
        tensor = values[random.integers(CYCLE) :][: math.prod(shape)].reshape(shape)
        is_scale = len(shape) == 1 and name.endswith("weight")
        tensors[name] = tensor + 1 if is_scale else tensor
    directory.mkdir(exist_ok=True)
    shutil.copy(description / "config.json", directory)
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})


def shared_checkpoint(model: Model, bundle: Bundle) -> Path:
    """The first case that needs it writes it, and the others wait."""
    directory = bundle.shared / model.name
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            _write(bundle.root / "models" / model.name, directory.with_suffix(".partial"))
            directory.with_suffix(".partial").rename(directory)
    return directory
