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
    # Whether it is also timed in inference on SQuAD's lengths, and not only at the full length.
    on_squad: bool = False
    # Whether it makes sense only if the workload is in bf16.
    needs_bf16: bool = False


def token_budget(tokens: int) -> dict[str, Any]:
    return {"compiler": {"token_budget": tokens}}


def everywhere(**settings: object) -> dict[str, Any]:
    return {"rules": [{"match": "**", **settings}]}


DEFAULT = Variant("default", on_squad=True)
VARIANTS = [
    DEFAULT,
    Variant(
        "fast-gpu", compile_flags=("--decisions", "fast_gpu.json"), on_squad=True, needs_bf16=True
    ),
    Variant(
        "bf16-residual",
        "infer",
        decisions=everywhere(residual="bf16"),
        on_squad=True,
        needs_bf16=True,
    ),
    Variant("budget-4096", decisions=token_budget(4096)),
    Variant("budget-8192", "train", decisions=token_budget(8192)),
    Variant("budget-16384", "infer", decisions=token_budget(16384)),
    Variant("streams-1", "infer", run_flags=("--threads", "1")),
    Variant("streams-3", "infer", run_flags=("--threads", "3")),
    Variant("fp16", precision="fp16", needs_bf16=True),
    Variant("unfused-epilogues", decisions=everywhere(fuse_epilogue=False)),
    Variant("unfused-attention", decisions=everywhere(attention="unfused")),
]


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
    variants = [v for v in VARIANTS if precision == "bf16" or not v.needs_bf16]
    return [
        Trial(Workload(model, precision, phase == "train", is_full), variant)
        for model in (LARGE, TINY)
        for phase, is_full in (("infer", True), ("infer", False), ("train", True))
        for variant in variants
        if variant.phase in (None, phase) and (is_full or variant.on_squad)
    ]
