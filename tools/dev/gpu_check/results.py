"""Prints each outcome and writes it to the JSON file at once, and sums the run up."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpu_check.cases import Case
from gpu_check.outcome import Outcome, Status, write_json
from gpu_check.variants import Trial
from gpu_check.workloads import Workload


class Results:
    def __init__(self, cases: Sequence[Case], machine: Mapping[str, str], file: Path) -> None:
        self._cases, self._machine, self._file = cases, machine, file
        self._start = time.monotonic()
        # The file lists every case from the start, in case the run is killed.
        self.outcomes = {case.name: Outcome(Status.NOT_RUN, "it has not ended") for case in cases}
        self._seconds = dict.fromkeys(self.outcomes, 0.0)
        self._write()

    def _write(self) -> None:
        cases = [
            {"name": name, "status": outcome.status, "seconds": round(self._seconds[name], 1)}
            | {"detail": outcome.detail, **outcome.data}
            for name, outcome in self.outcomes.items()
        ]
        write_json(self._file, {"machine": self._machine, "cases": cases})

    def record(self, name: str, outcome: Outcome, seconds: float) -> None:
        self.outcomes[name], self._seconds[name] = outcome, seconds
        self._write()
        status = outcome.status.upper() if outcome.status.is_fault else outcome.status
        print(
            f"{time.monotonic() - self._start:4.0f} s {status} {name}: {outcome.detail}", flush=True
        )

    def _step_ms(self, case: Case) -> float | None:
        outcome = self.outcomes[case.name]
        return outcome.data.get("step_ms") if outcome.status == Status.PASSED else None

    def summary(self) -> str:
        """The times, each variant's beside its default's, and then the faults."""
        lines, faults = ["", "Summary"], []
        for case in self._cases:
            outcome, ms = self.outcomes[case.name], self._step_ms(case)
            headline = outcome.detail.partition("\n")[0][:200]
            if outcome.status.is_fault:
                faults.append(f"{outcome.status.upper()} {case.name}: {headline}")
            elif ms and isinstance(case, Workload):
                lines.append(f"{case.name}: {headline}")
            elif ms and isinstance(case, Trial):
                default = self._step_ms(case.default)
                ratio = f"  {ms / default - 1:+6.1%}" if default and case != case.default else ""
                lines.append(f"{case.name:50} {ms:8.2f} ms{ratio}")
        counts = Counter(outcome.status for outcome in self.outcomes.values())
        totals = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
        return "\n".join([*lines, *faults, f"{totals}, in {time.monotonic() - self._start:.0f} s"])
