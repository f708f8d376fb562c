"""Optimizer steps for a training loop that the caller writes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kiln.errors import BadInputError
from kiln.model import Model, Outputs, StrPath, as_tensors


class Step(NamedTuple):
    """`grad_norm` is taken before clipping. It is not finite if fp16 overflow skipped the step."""

    number: int
    loss: float
    grad_norm: float


@dataclass
class Trainer:
    """Runs AdamW on a model's weights in place, so later calls of the model use the new weights.

    The settings have the names and defaults of `TrainingArguments`, and may change between steps.
    """

    model: Model
    _: KW_ONLY
    learning_rate: float = 5e-5
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    adam_epsilon: float = 1e-8
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0

    def __post_init__(self) -> None:
        if not self.model.info["training"]:
            raise BadInputError(f"'{self.model.path}' is for inference; compile with training=True")

    def step(self, batch: Mapping[str, Any], *, learning_rate: float | None = None) -> Step:
        """One step on padded tensors with labels. A large batch is split into micro-batches."""
        rate = self.learning_rate if learning_rate is None else learning_rate
        adam = self.adam_beta1, self.adam_beta2, self.adam_epsilon
        settings = rate, *adam, self.weight_decay, self.max_grad_norm
        step = Step(*self.model.native.step(as_tensors(batch), settings))
        self.model.is_trained = True
        return step

    def gradients(self, batch: Mapping[str, Any]) -> Outputs:
        """Returns `loss` and `grad.<parameter name>`, without updating the weights."""
        return self.model.native.differentiate(as_tensors(batch))

    def save_model(self, folder: StrPath) -> None:
        """Writes a directory that `transformers` and `kiln.compile` load."""
        self.model.native.save_model(Path(folder))

    def save_checkpoint(self, folder: StrPath) -> Path:
        """Writes the model and the optimizer's state as `folder`/checkpoint-N, and returns that."""
        return Path(folder, f"checkpoint-{self.model.native.save_checkpoint(Path(folder))}")

    def resume(self, checkpoint: StrPath) -> int:
        """Loads a checkpoint that `save_checkpoint` wrote, and returns its number of steps."""
        steps = self.model.native.resume(Path(checkpoint))
        self.model.is_trained = True
        return steps
