"""The models that are timed, and the batches that they are timed on."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

TRAINING_BATCH = 32


@dataclass(frozen=True)
class Model:
    """A model for question answering, with random weights."""

    name: str
    config: Mapping[str, Any] = field(repr=False)
    length: int = 384

    @property
    def is_tiny(self) -> bool:
        """A tiny model stands in for the others in a rehearsal, and is too small to time."""
        return self.name.startswith("tiny")

    @property
    def dropouts(self) -> list[str]:
        """The keys of the dropout rates that are not zero."""
        return [key for key, value in self.config.items() if "dropout" in key and value]


def _sizes(hidden: int, heads: int, layers: int, inner: int, vocabulary: int) -> dict[str, Any]:
    return {
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
        "intermediate_size": inner,
        "vocab_size": vocabulary,
    }


def _bert(*sizes: int) -> dict[str, Any]:
    return _sizes(*sizes) | {
        "model_type": "bert",
        "architectures": ["BertForQuestionAnswering"],
        "hidden_dropout_prob": 0.1,
        "attention_probs_dropout_prob": 0.1,
    }


def _modernbert(*sizes: int) -> dict[str, Any]:
    config = _sizes(*sizes)
    layers = range(config["num_hidden_layers"])
    return config | {
        "model_type": "modernbert",
        "architectures": ["ModernBertForQuestionAnswering"],
        "layer_types": ["sliding_attention" if i % 3 else "full_attention" for i in layers],
        "local_attention": 128,
        "pad_token_id": 0,
    }


BASE = Model("bert-base", _bert(768, 12, 12, 3072, 30522))
LARGE = Model("bert-large", _bert(1024, 16, 24, 4096, 30522))
MODERN = Model("modernbert-base", _modernbert(768, 12, 22, 1152, 50368))
TINY = Model("tiny-bert", _bert(32, 1, 1, 40, 211), length=24)
TINY_MODERN = Model("tiny-modernbert", _modernbert(32, 1, 2, 40, 211), length=24)


def half_precision(target: str) -> str:
    """The usual 16-bit precision of a target."""
    return "fp16" if target == "cuda:sm_75" else "bf16"


@dataclass(frozen=True)
class Workload:
    """Its sequences have SQuAD's lengths, or with `is_full` the model's greatest."""

    model: Model
    precision: str
    trains: bool
    is_full: bool = False

    @property
    def label(self) -> str:
        lengths = self.model.length if self.is_full else "squad"
        return f"{self.model.name}-{lengths}-{'train' if self.trains else 'infer'}"

    @property
    def name(self) -> str:
        return f"timing/{self.label}"

    @property
    def title(self) -> str:
        """The name of its table in a benchmark's report."""
        length = f" at {self.model.length} tokens" if self.is_full else ""
        return f"gpu {'finetune' if self.trains else 'squad'}, {self.model.name}{length}"

    @property
    def count(self) -> int:
        """The sequences in one pass. Inference takes enough for dozens of micro-batches."""
        if self.model.is_tiny:
            return 2
        return TRAINING_BATCH if self.trains else 512 if self.is_full else 1024

    def lengths(self) -> list[int]:
        """SQuAD's are quantiles of a log-normal distribution, whose median is 160 of 384."""
        longest, count = self.model.length, self.count
        if self.is_full:
            return [longest] * count
        normal = statistics.NormalDist(math.log(longest * 160 / 384), 0.35)
        lengths = [round(math.exp(normal.inv_cdf((i + 0.5) / count))) for i in range(count)]
        return [min(lengths[i], longest) for i in np.random.default_rng(0).permutation(count)]

    def batch(self) -> Arrays:
        """Random tokens, with labels if the workload trains."""
        random, lengths = np.random.default_rng(0), np.array(self.lengths())
        shape = self.count, self.model.length
        batch: Arrays = {
            "input_ids": random.integers(self.model.config["vocab_size"], size=shape),
            "attention_mask": (np.arange(shape[1]) < lengths[:, None]).astype(np.int64),
        }
        if self.model.config["model_type"] == "bert":
            batch["token_type_ids"] = random.integers(2, size=shape)
        if self.trains:
            batch |= {"start_positions": lengths // 3, "end_positions": lengths // 2}
        return batch


def list_workloads(precision: str) -> list[Workload]:
    shapes = [(LARGE, True), (LARGE, False), (BASE, False), (MODERN, False)]
    shapes += [(TINY, True), (TINY, False), (TINY_MODERN, False)]
    return [
        Workload(model, precision, trains, is_full)
        for model, is_full in shapes
        for trains in (True, False)
    ]
