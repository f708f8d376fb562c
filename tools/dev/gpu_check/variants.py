"""The alternatives that only hardware can judge. To time another, add a row to VARIANTS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gpu_check.workloads import LARGE, TINY, Workload


@dataclass(frozen=True)
class Variant:
    name: str
    # By default a variant applies to both phases.
    phase: Literal["train", "infer"] | None = None
    precision: str | None = None
    compile_flags: tuple[str, ...] = ()
    # The contents of a decision file, without its version.
    decisions: Mapping[str, Any] = field(default_factory=dict)
    run_flags: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


def token_budget(tokens: int) -> dict[str, Any]:
    return {"compiler": {"token_budget": tokens}}


def everywhere(**settings: object) -> dict[str, Any]:
    return {"rules": [{"match": "**", **settings}]}


DEFAULT = Variant("default")
VARIANTS = [
    DEFAULT,
    Variant("fast-gpu", compile_flags=("--decisions", "fast_gpu.json")),
    Variant("budget-4096", decisions=token_budget(4096)),
    Variant("budget-8192", "train", decisions=token_budget(8192)),
    Variant("budget-16384", "infer", decisions=token_budget(16384)),
    Variant("streams-1", "infer", run_flags=("--threads", "1")),
    Variant("streams-3", "infer", run_flags=("--threads", "3")),
    Variant("fp16", precision="fp16"),
    Variant("unfused-epilogues", decisions=everywhere(fuse_epilogue=False)),
    Variant("unfused-attention", decisions=everywhere(attention="unfused")),
]
# The models that are tuned, and whether all of their sequences have the full length.
TUNED = [(LARGE, True), (TINY, True)]


@dataclass(frozen=True)
class Trial:
    """One variant of one workload."""

    workload: Workload
    variant: Variant

    @property
    def name(self) -> str:
        return f"tuning/{self.workload.label}/{self.variant.name}"

    @property
    def default(self) -> "Trial":
        return Trial(self.workload, DEFAULT)


def list_trials(precision: str) -> list[Trial]:
    return [
        Trial(Workload(model, precision, phase == "train", is_full), variant)
        for model, is_full in TUNED
        for phase in ("train", "infer")
        for variant in VARIANTS
        if variant.phase in (None, phase) and variant.precision != precision
    ]
