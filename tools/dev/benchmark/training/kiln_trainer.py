"""Runs `kiln run --do_train`, and compares its log with a baseline's."""

import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.baselines import read_config
from benchmark.bench import Bench, BenchError, process_error

# The relative tolerance for the losses and gradient norms of two steps. Adam's first update has the
# same size however small a gradient is, so it magnifies rounding errors. Those of int16 are a sixth
# of bf16's.
TOLERANCES = {"fp32": 2e-3, "int16": 0.1 / 6, "bf16": 0.1}


class Run(NamedTuple):
    results: dict[str, Any]
    log: list[dict[str, Any]]
    # Of the whole process.
    peak_memory_mib: float


def train(bench: Bench, artifact: Path, *flags: object) -> Run:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as directory:
        output = ("--output_dir", directory, "--save_strategy", "no", "--logging_steps", 1)
        steady = ("--do_train", "--lr_scheduler_type", "constant")
        command = map(str, bench.kiln("run", "-p", artifact, *steady, *output, *flags))
        pipes: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(list(command), **pipes) as process:
            assert process.stderr
            messages = process.stderr.read()
            # The peak counts from the fork, so it is never below this script's few hundred MiB.
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise process_error(messages, os.waitstatus_to_exitcode(status))
        results = json.loads(Path(directory, "train_results.json").read_text())
        log = json.loads(Path(directory, "trainer_state.json").read_text())["log_history"]
    return Run(results, log, usage.ru_maxrss / 1024)


def without_dropout(model: Path) -> tuple[str, str]:
    """The flag that compiles the model so."""
    rates = [key for key in read_config(model) if "dropout" in key]
    return "--config_overrides", ",".join(f"{key}=0.0" for key in rates)


def require_same_steps(bench: Bench, run: Run, expected: list[dict[str, float]]) -> None:
    for step, right in enumerate(expected):
        for key in ("loss", "grad_norm"):
            found = run.log[step][key]
            if not math.isclose(found, right[key], rel_tol=TOLERANCES[bench.precision]):
                raise BenchError(f"{key} of step {step + 1} is {found}, not {right[key]}")
