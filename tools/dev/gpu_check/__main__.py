"""Checks Kiln on this machine's GPU: parity with PyTorch, speed, and compute-sanitizer."""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmark import report
from benchmark.bench import BenchError
from gpu_check.bundle import BUNDLE, prepare
from gpu_check.cases import TINY, Case, Plan
from gpu_check.model_under_test import ModelUnderTest, random_batch
from gpu_check.parity import LENGTHS, STEPS, check_parity
from gpu_check.workers import time_all

STAGES = ("parity", "timing", "sanitizer")
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")


def train_briefly(tested: ModelUnderTest) -> str:
    tested.train(tested.save(random_batch(tested.case.model, LENGTHS, labelled=True)), STEPS)
    return "no error"


class Session:
    def __init__(self, plan: Plan, rehearsal: bool, output: Path) -> None:
        self.plan, self.rehearsal, self.output = plan, rehearsal, output
        self.machine = {
            "gpu": "none: a rehearsal" if rehearsal else torch.cuda.get_device_name(),
            "target": plan.target,
            "torch": torch.__version__,
            "transformers": transformers.__version__,
        }
        self.checks: list[dict[str, str]] = []
        self.tables: list[dict[str, Any]] = []

    def record(self, status: str, name: str, detail: str) -> None:
        """Writes all results at once, so that a run which is cut short keeps them."""
        self.checks.append({"name": name, "status": status, "detail": detail})
        print(f"{status:7} {name}: {detail}", flush=True)
        results = {"machine": self.machine, "checks": self.checks, "results": self.tables}
        self.output.write_text(json.dumps(results, indent=2) + "\n")

    def attempt(
        self, name: str, case: Case, check: Callable[[ModelUnderTest], str], *wrapper: str
    ) -> None:
        try:
            with prepare(case, *wrapper) as tested:
                self.record("passed", f"{name} {case.name}", check(tested))
        except BenchError as error:
            self.record("FAILED", f"{name} {case.name}", str(error))

    def parity(self) -> None:
        for case in self.plan.parity(self.rehearsal):
            self.attempt("parity", case, check_parity)

    def sanitizer(self) -> None:
        path = f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin"
        program = shutil.which("compute-sanitizer", path=path)
        if self.rehearsal or not program or not self.plan.sanitized():
            self.record(
                "skipped", "compute-sanitizer", "it needs a GPU, the toolkit and a full bundle"
            )
            for case in self.plan.sanitized():
                self.attempt("dropout", case, train_briefly)
            return
        for case in self.plan.sanitized():
            for tool in SANITIZER_TOOLS:
                # cuBLASLt probes the driver with calls that may fail.
                options = ("--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no")
                self.attempt(tool, case, train_briefly, program, *options)

    def timing(self) -> None:
        workloads = self.plan.timed(self.rehearsal)
        is_real = workloads[0].case.model != TINY
        for workload, result in time_all(workloads, rounds=3 if is_real else 1):
            name = f"timing {workload.name}"
            if isinstance(result, BenchError):
                self.record("FAILED", name, str(result))
                continue
            self.tables += [report.as_json(result)] if is_real else []
            detail = report.format_table(result) if is_real else "the model is too small to time"
            # A speed-up means little if a baseline is missing.
            failures = [entry.failure for entry in result.entries if entry.failure]
            self.record("FAILED" if failures else "passed", name, "\n".join([detail, *failures]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("--only", choices=STAGES, action="append", help="may repeat; default: all")
    parser.add_argument("--json", type=Path, default=Path("gpu-check.json"), metavar="FILE")
    parser.add_argument("--rehearse", action="store_true", help="run on the stand-ins, untimed")
    arguments = parser.parse_args()
    if not arguments.json.parent.is_dir():
        parser.error(f"--json: the directory {arguments.json.parent} does not exist")
    if not arguments.rehearse and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; it must be a build for CUDA")

    plan = Plan(**json.loads((BUNDLE / "plan.json").read_text()))
    session = Session(plan, arguments.rehearse, arguments.json)
    print(", ".join(f"{key} {value}" for key, value in session.machine.items()), flush=True)
    for stage in arguments.only or STAGES:
        getattr(session, stage)()
    statuses = [check["status"] for check in session.checks]
    print(", ".join(f"{statuses.count(s)} {s.lower()}" for s in ("passed", "FAILED", "skipped")))
    return int("FAILED" in statuses)


if __name__ == "__main__":
    sys.exit(main())
