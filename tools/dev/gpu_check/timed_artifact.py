"""Compiles, runs and times Kiln's artifact for one variant of a workload."""

import hashlib
import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from gpu_check import checkpoint
from gpu_check.bundle import Bundle
from gpu_check.compiling import Compiler
from gpu_check.variants import DEFAULT, Variant
from gpu_check.workloads import TRAINING_BATCH, Arrays, Workload

# The step time is the median of this many. One of them captures the CUDA graphs.
STEPS = {"train": 9, "infer": 5, "tiny": 1}
PRINTED_KERNELS = 14


def without_dropout(workload: Workload) -> Variant:
    """The variant whose gradients PyTorch can reproduce."""
    overrides = ",".join(f"{key}=0.0" for key in workload.model.dropouts)
    if not overrides or not workload.trains:
        return DEFAULT
    return Variant("without-dropout", compile_flags=("--config_overrides", overrides))


def _compile_flags(workload: Workload, variant: Variant) -> list[object]:
    return [
        *([] if workload.trains else ["--inference"]),
        *("--max_seq_length", workload.model.length, "-b", TRAINING_BATCH, "--no-weights"),
        *("--precision", variant.precision or workload.precision, *variant.compile_flags),
    ]


def _path(root: Path, workload: Workload, variant: Variant) -> Path:
    """Cases that compile with the same settings share an artifact."""
    settings = json.dumps([_compile_flags(workload, variant), variant.decisions])
    digest = hashlib.sha256(settings.encode()).hexdigest()[:12]
    return root / "models" / workload.model.name / f"{digest}.pef"


def compile_variant(workload: Workload, variant: Variant, root: Path, compiler: Compiler) -> None:
    flags = ["--config_name", checkpoint.describe(workload.model, root)]
    artifact = _path(root, workload, variant)
    if variant.decisions:
        if not (file := artifact.with_suffix(".json")).exists():
            file.write_text(json.dumps({"version": 1, **variant.decisions}))
        flags += ["--decisions", file]
    compiler.start([*flags, *_compile_flags(workload, variant)], artifact)


def compile_workload(workload: Workload, root: Path, compiler: Compiler) -> None:
    for variant in DEFAULT, without_dropout(workload):
        compile_variant(workload, variant, root, compiler)


@dataclass(frozen=True)
class Profile:
    step_ms: float
    # For each kernel, slowest first: its `name`, and a step's `ms`, `launches`, `flops`, `bytes`.
    kernels: list[dict[str, Any]]

    def format_kernels(self) -> str:
        total = sum(kernel["ms"] for kernel in self.kernels)
        lines = [
            f"Kiln's time by kernel, {total:.2f} ms in all:",
            "      ms  share  launches  TFLOP/s    GB/s  kernel",
        ]
        for kernel in self.kernels[:PRINTED_KERNELS]:
            ms = kernel["ms"] or math.inf
            lines.append(
                f"{kernel['ms']:8.2f} {kernel['ms'] / total:6.1%} {kernel['launches']:9.0f} "
                f"{kernel['flops'] / ms / 1e9:8.0f} {kernel['bytes'] / ms / 1e6:7.0f}  "
                f"{kernel['name']}"
            )
        return "\n".join(lines)


class TimedArtifact:
    def __init__(self, bundle: Bundle, workload: Workload, variant: Variant = DEFAULT) -> None:
        self.bundle, self.workload, self.variant = bundle, workload, variant
        self.checkpoint = checkpoint.shared_checkpoint(workload.model, bundle)

    def _flags(self, batch: Arrays) -> list[object]:
        inputs = self.bundle.scratch / "inputs.safetensors"
        save_file(batch, inputs)
        return [
            *("-p", _path(self.bundle.root, self.workload, self.variant)),
            *("--model_name_or_path", self.checkpoint, "--input_tensors", inputs),
            *self.variant.run_flags,
        ]

    def outputs(self, batch: Arrays) -> Arrays:
        """The logits, and with labels the loss and the gradients."""
        return self.bundle.outputs(*self._flags(batch), environment=self.variant.environment)

    def profile(self, *flags: object, steps: int | None = None) -> Profile:
        """`kiln profile` alternates plain steps, which give the time, with steps that time each
        launch. Both include the copies between host and device, and neither includes loading."""
        workload = self.workload
        kind = "tiny" if workload.model.is_tiny else "train" if workload.trains else "infer"
        sizes = "-b", workload.count, "--steps", steps or STEPS[kind]
        command = "profile", *self._flags(workload.batch()), *sizes, *flags, "--json", "-"
        report = json.loads(self.bundle.kiln(*command, environment=self.variant.environment))
        totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for operation in report["operations"]:
            for key in "ms", "launches", "flops", "bytes":
                totals[operation["kernel"]][key] += operation[key]
        slowest = sorted(totals, key=lambda name: -totals[name]["ms"])
        return Profile(report["step_ms"], [{"name": name, **totals[name]} for name in slowest])
