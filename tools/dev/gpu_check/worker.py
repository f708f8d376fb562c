"""The process of one case. It gets its task as JSON, and leaves its outcome in a file."""

import dataclasses
import faulthandler
import json
import sys
from pathlib import Path
from typing import Any

from gpu_check import parity, tuning
from gpu_check.bundle import ROOT, Bundle
from gpu_check.cases import Case, Optimized, Parity, Sanitized, list_cases
from gpu_check.outcome import CaseError, Outcome, Status, write_json
from gpu_check.scheduler import INTERIM, OUTCOME, READY
from gpu_check.variants import Trial


def run(case: Case, bundle: Bundle, task: dict[str, Any]) -> Outcome:
    def wait_for_turn() -> None:
        """Returns when nothing else runs."""
        (bundle.scratch / READY).touch()
        if not sys.stdin.readline():
            sys.exit("the run has ended")

    def save_interim(outcome: Outcome) -> None:
        write_json(bundle.scratch / INTERIM, dataclasses.asdict(outcome))

    if isinstance(case, Parity):
        return Outcome(Status.PASSED, parity.check_parity(bundle, case))
    if isinstance(case, Sanitized):
        return Outcome(Status.PASSED, parity.check_sanitized(bundle, case))
    if isinstance(case, Trial):
        return tuning.run_trial(bundle, case, wait_for_turn)
    # Only the remaining cases need PyTorch, which takes seconds to import.
    if isinstance(case, Optimized):
        from gpu_check.optimize import check_optimized

        return Outcome(Status.PASSED, check_optimized(bundle, case, task["device"], task["target"]))
    from gpu_check.timing import time_workload

    return time_workload(bundle, case, task["device"], wait_for_turn, save_interim)


def main() -> None:
    faulthandler.enable()
    task, scratch = json.loads(sys.argv[1]), Path(sys.argv[2])
    case = next(case for case in list_cases(task["target"]) if case.name == task["name"])
    try:
        outcome = run(case, Bundle(ROOT, scratch, scratch.parent), task)
    except CaseError as error:
        outcome = Outcome(error.status, str(error))
    write_json(scratch / OUTCOME, dataclasses.asdict(outcome))


if __name__ == "__main__":
    main()
