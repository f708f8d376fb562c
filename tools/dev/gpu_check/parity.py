"""Compares a small model's results with the references in the bundle. It needs no PyTorch."""

import dataclasses
import json
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from gpu_check import comparison
from gpu_check.bundle import Bundle
from gpu_check.cases import Parity, Sanitized
from gpu_check.outcome import CaseError, Status

# A bucket is captured as a graph at its second call, and replayed at its third.
STEPS = 4
# In fp16 the loss scale starts at 2^16, and each step that overflows is skipped and halves it.
SKIPPED_STEPS = 8
SANITIZER_REFUSAL = "device not supported"

Step = tuple[float, float]


def model_flags(directory: Path, artifact: Path) -> list[object]:
    """An artifact for training binds the checkpoint, and one for inference holds its weights."""
    checkpoint = directory / "checkpoint"
    return ["-p", artifact, *(["--model_name_or_path", checkpoint] if checkpoint.exists() else [])]


def take_steps(bundle: Bundle, count: int, *flags: object) -> list[Step]:
    """Each step's loss and gradient norm. A step that overflowed has no finite norm."""
    output = bundle.scratch / "trained"
    logging = ["--output_dir", output, "--logging_steps", 1, "--save_strategy", "no"]
    bundle.kiln("run", *flags, "--do_train", "--max_steps", count, *logging)
    log = json.loads((output / "trainer_state.json").read_text())["log_history"][:count]
    return [(line.get("loss") or math.nan, line.get("grad_norm") or math.nan) for line in log]


def step_errors(case: Parity, found: list[Step], expected: list[Step]) -> dict[str, float]:
    taken = [(number, step) for number, step in enumerate(found) if math.isfinite(step[1])]
    if len(taken) < STEPS:
        status = Status.OVERFLOWED if case.precision == "fp16" else Status.FAILED
        raise CaseError(f"only {len(taken)} of {len(found)} steps had a finite gradient", status)
    errors = {}
    for updates, (number, step) in enumerate(taken[:STEPS]):
        # A skipped step uses up its dropout masks, so the later steps have no reference.
        if case.mode == "dropout" and number != updates:
            break
        for what, value, reference in zip(
            ("loss", "gradient norm"), step, expected[updates], strict=True
        ):
            errors[f"{what} of step {number + 1}"] = comparison.relative_error(value, reference)
    return errors


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The scalars of a JSON value, each under the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path} {key}".strip())
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    else:
        yield path, value


def answer_errors(found: list[Any], expected: list[Any]) -> dict[str, float]:
    """Texts and ids must be equal. The other numbers of each field have one error."""
    ours, theirs = list(leaves(found)), list(leaves(expected))
    if [path for path, _ in ours] != [path for path, _ in theirs]:
        raise CaseError(
            f"the answers are {json.dumps(found):.300}, not {json.dumps(expected):.300}"
        )
    numbers: dict[str, list[tuple[float, float]]] = {"answers": [(1, 1)]}
    for (path, value), (_, right) in zip(ours, theirs, strict=True):
        if isinstance(right, float) and isinstance(value, int | float):
            numbers.setdefault(path, []).append((value, right))
        elif value != right:
            raise CaseError(f"the {path} is {value!r}, not {right!r}")
    return {p: comparison.relative_error(*zip(*n, strict=True)) for p, n in numbers.items()}


def answer(bundle: Bundle, directory: Path, artifact: Path) -> list[Any]:
    lines = bundle.kiln("run", "-p", artifact, "--input", "rows.jsonl", directory=directory)
    return [json.loads(line) for line in lines.splitlines()]


def train_on_rows(bundle: Bundle, directory: Path, artifact: Path) -> list[Step]:
    data = ["--train_file", directory / "rows.jsonl", "--lr_scheduler_type", "constant"]
    return take_steps(bundle, STEPS, "-p", artifact, *data, "--learning_rate", 1e-3)


def check_parity(bundle: Bundle, case: Parity) -> str:
    directory = bundle.root / case.name
    artifact, tolerance = directory / "model.pef", comparison.TOLERANCE[case.precision]
    if case.mode == "answers":
        expected = json.loads((directory / "answers.json").read_text())
        errors = answer_errors(answer(bundle, directory, artifact), expected)
        return comparison.require_within(errors, tolerance)
    if case.mode == "rows":
        steps = train_on_rows(bundle, directory, artifact)
        expected = json.loads((directory / "steps.json").read_text())
        return comparison.require_within(step_errors(case, steps, expected), tolerance)

    flags = [*model_flags(directory, artifact), "--input_tensors", directory / "inputs.safetensors"]
    found = comparison.sketch_all(bundle.outputs(*flags))
    comparison.require_finite(found, case.precision)
    errors = comparison.relative_errors(found, load_file(directory / "expected.safetensors"))
    verdict = comparison.require_within(errors, tolerance)
    if not case.trains:
        return verdict

    training = json.loads((directory / "steps.json").read_text())
    count = STEPS + SKIPPED_STEPS * (case.precision == "fp16")
    steps = take_steps(bundle, count, *flags, *training["flags"])
    errors |= step_errors(case, steps, training["steps"])
    verdict = comparison.require_within(errors, tolerance)
    skipped = sum(not math.isfinite(norm) for _, norm in steps)
    return verdict + (f"; the loss scale skipped {skipped} of {count} steps" if skipped else "")


def check_sanitized(bundle: Bundle, case: Sanitized) -> str:
    path = f"{os.environ.get('PATH', '')}:{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
    if not (program := shutil.which("compute-sanitizer", path=path)):
        raise CaseError("compute-sanitizer is not installed", Status.SKIPPED)
    # cuBLASLt probes the driver with calls that may fail.
    wrapper = program, "--tool", case.tool, "--error-exitcode", "1", "--report-api-errors", "no"
    directory = bundle.root / case.parity.name
    flags = model_flags(directory, directory / "model.pef")
    flags += ["--input_tensors", directory / "inputs.safetensors"]
    try:
        take_steps(dataclasses.replace(bundle, wrapper=wrapper), STEPS, *flags)
    except CaseError as error:
        if SANITIZER_REFUSAL in str(error).lower():
            raise CaseError("compute-sanitizer refuses this GPU", Status.SKIPPED) from error
        raise
    return f"no error in {STEPS} steps with dropout"
