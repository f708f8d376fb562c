"""Checks Kiln on this machine's GPU: parity with PyTorch, compute-sanitizer, and speed."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmark import report
from benchmark.bench import BenchError
from gpu_check.cases import TINY, Case, Plan
from gpu_check.model_under_test import ModelUnderTest, random_batch
from gpu_check.parity import LENGTHS, STEPS, check_parity
from gpu_check.timing import time_model

BUNDLE = Path(__file__).resolve().parent.parent
STAGES = ("parity", "sanitizer", "timing")
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")


@contextmanager
def prepare(case: Case, *wrapper: str) -> Iterator[ModelUnderTest]:
    # PyTorch's wheels bring cuBLASLt, which a machine without the toolkit has nowhere else.
    wheels = Path(torch.__file__).parent.parent.glob("nvidia/*/lib")
    directories = [BUNDLE / "lib", os.environ.get("LD_LIBRARY_PATH"), *wheels]
    libraries = (
        f"LD_LIBRARY_PATH={':'.join(str(directory) for directory in directories if directory)}"
    )
    with tempfile.TemporaryDirectory() as directory:
        kiln = ["env", libraries, *wrapper, BUNDLE / "kiln"]
        yield ModelUnderTest(case, kiln, BUNDLE / "artifacts" / f"{case.name}.pef", Path(directory))


def train_briefly(tested: ModelUnderTest) -> str:
    tested.train(tested.save(random_batch(tested.case.model, LENGTHS, labelled=True)), STEPS)
    return "no error"


class Session:
    def __init__(self, plan: Plan, rehearsal: bool) -> None:
        self.plan, self.rehearsal = plan, rehearsal
        self.checks: list[dict[str, str]] = []
        self.tables: list[dict[str, Any]] = []

    def record(self, status: str, name: str, detail: str) -> None:
        self.checks.append({"name": name, "status": status, "detail": detail})
        print(f"{status:7} {name}: {detail}", flush=True)

    def attempt(
        self, name: str, case: Case, check: Callable[[ModelUnderTest], str], *wrapper: str
    ) -> None:
        try:
            with prepare(case, *wrapper) as tested:
                self.record("passed", f"{name} {case.name}", check(tested))
        except BenchError as error:
            self.record("FAILED", f"{name} {case.name}", str(error))

    def parity(self) -> None:
        for case in self.plan.parity():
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
        if any(check["status"] == "FAILED" for check in self.checks):
            self.record("skipped", "timing", "an earlier check failed")
            return
        for case in self.plan.timed(self.rehearsal):
            self.attempt("timing", case, self.time)

    def time(self, tested: ModelUnderTest) -> str:
        is_real = tested.case.model != TINY
        table = time_model(tested, rounds=3 if is_real else 1)
        if failure := table.entries[0].failure:
            raise BenchError(failure)
        if is_real:
            self.tables.append(report.as_json(table))
        return (
            report.format_table(table)
            if is_real
            else "ran on the stand-ins, so no time is reported"
        )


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
    transformers.logging.disable_progress_bar()

    session = Session(Plan(**json.loads((BUNDLE / "plan.json").read_text())), arguments.rehearse)
    machine = {
        "gpu": "none: a rehearsal" if arguments.rehearse else torch.cuda.get_device_name(),
        "target": session.plan.target,
        "torch": torch.__version__,
        "transformers": transformers.__version__,
    }
    print(", ".join(f"{key} {value}" for key, value in machine.items()), flush=True)
    for stage in arguments.only or STAGES:
        getattr(session, stage)()
        results = {"machine": machine, "checks": session.checks, "results": session.tables}
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    statuses = [check["status"] for check in session.checks]
    print(", ".join(f"{statuses.count(s)} {s.lower()}" for s in ("passed", "FAILED", "skipped")))
    return int("FAILED" in statuses)


if __name__ == "__main__":
    sys.exit(main())
