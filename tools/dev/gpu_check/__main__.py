"""Checks Kiln on this machine's GPU: its results, its speed, and the alternatives to tune."""

import argparse
import importlib.metadata
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_check.bundle import ROOT, library_path
from gpu_check.cases import Case, Optimized, add_selection_flags, list_cases, select
from gpu_check.results import Results
from gpu_check.scheduler import Job, Scheduler
from gpu_check.variants import Trial
from gpu_check.workloads import Workload

# With the time to stop the last cases, this is within 8 minutes.
DEADLINE_SECONDS = 460
# A small case takes seconds, most of them for the driver to compile its PTX.
CASE_SECONDS, TURN_SECONDS = 120, 90
# `torch.compile` of BERT-large takes minutes.
COMPILE_SECONDS = 360
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def interrupt(*_: object) -> None:
    """A second signal must not keep the cases' processes from being stopped."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def is_for_this_run(case: Case, rehearsal: bool) -> bool:
    """The interpreter is too slow for the timed models, so a rehearsal has tiny ones."""
    workload = case.workload if isinstance(case, Trial) else case
    return not isinstance(workload, Workload) or workload.model.is_tiny == rehearsal


def describe_machine(target: str, rehearsal: bool) -> dict[str, str]:
    machine = {"gpu": "none: a rehearsal", "target": target, "python": platform.python_version()}
    if not rehearsal:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        try:
            lines = subprocess.check_output(query, text=True, timeout=10).strip()
            machine["gpu"], _, machine["driver"] = lines.partition("\n")[0].partition(", ")
        except (OSError, subprocess.SubprocessError):
            machine["gpu"] = "unknown: nvidia-smi failed"
    for package in "torch", "transformers":
        try:
            machine[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            machine[package] = "missing"
    return machine


def make_job(case: Case, target: str, threads: int, arguments: argparse.Namespace) -> Job:
    task = {"name": case.name, "target": target, "device": "cpu" if arguments.rehearse else "cuda"}
    is_timing = isinstance(case, Workload)
    # Idle threads of NumPy's BLAS spin, and would take cores from the other cases.
    environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": str(threads)}
    environment |= {"TORCHINDUCTOR_COMPILE_THREADS": str(threads), **os.environ}
    if isinstance(case, Optimized):
        environment["LD_LIBRARY_PATH"] = library_path(ROOT)
    return Job(
        case.name,
        [sys.executable, "-P", "-m", "gpu_check.worker", json.dumps(task)],
        environment,
        seconds=arguments.timeout or (COMPILE_SECONDS if is_timing else CASE_SECONDS),
        turn_seconds=arguments.timeout or TURN_SECONDS,
        takes_slot=not is_timing,
        # A trial needs the GPU's memory that the timed workloads hold at first.
        is_late=isinstance(case, Trial),
    )


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def make_parser(cores: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    add_selection_flags(parser)
    add = parser.add_argument
    add("--list", action="store_true", help="print the names of the cases, and run none")
    add("--json", type=Path, default="gpu-check.json", metavar="FILE", help="default: %(default)s")
    add(
        "--deadline",
        type=positive,
        default=DEADLINE_SECONDS,
        metavar="SECONDS",
        help="when the whole run stops; default: %(default)s",
    )
    add(
        "--timeout",
        type=positive,
        metavar="SECONDS",
        help="every case's limit, in place of its own",
    )
    add(
        "--jobs",
        type=positive,
        default=max(cores // 4, 2),
        metavar="N",
        help="the cases that run at once, besides those of `timing`; default: %(default)s",
    )
    add("--rehearse", action="store_true", help="run on the stand-ins, untimed")
    return parser


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    parser = make_parser(cores)
    arguments = parser.parse_args()
    if not arguments.json.parent.is_dir() or arguments.json.is_dir():
        parser.error(f"--json: {arguments.json} is not a file in an existing directory")
    plan = json.loads((ROOT / "plan.json").read_text())
    packed = [case for case in list_cases(plan["target"]) if case.name in plan["cases"]]
    if not (usable := [case for case in packed if is_for_this_run(case, arguments.rehearse)]):
        parser.error(
            f"this bundle has no case for a {'rehearsal' if arguments.rehearse else 'GPU'}"
        )
    cases = select(usable, parser, arguments)
    if arguments.list:
        print("\n".join(case.name for case in cases))
        return 0

    machine = describe_machine(plan["target"], arguments.rehearse)
    print(", ".join(f"{key} {value}" for key, value in machine.items()), flush=True)
    results = Results(cases, machine, arguments.json)
    threads = max(cores // max(sum(isinstance(case, Workload) for case in cases), 4), 1)
    jobs = [make_job(case, plan["target"], threads, arguments) for case in cases]
    for number in STOP_SIGNALS:
        signal.signal(number, interrupt)
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        scheduler = Scheduler(Path(scratch), arguments.deadline, results.record)
        try:
            scheduler.run(jobs, arguments.jobs)
        except KeyboardInterrupt:
            print("Interrupted.")
    print(results.summary())
    return int(any(outcome.status.is_fault for outcome in results.outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
