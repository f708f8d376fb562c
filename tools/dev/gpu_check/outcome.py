"""How a case ended."""

import enum
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.bench import BenchError


class Status(enum.StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    # A wrong result, or an error that Kiln or a baseline reported.
    FAILED = "failed"
    OVERFLOWED = "overflowed"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    NOT_RUN = "not run"

    @property
    def is_fault(self) -> bool:
        return self not in (Status.PASSED, Status.SKIPPED)


@dataclass
class Outcome:
    status: Status
    # Its first line can stand alone, in the summary.
    detail: str
    # Measurements, which go to the JSON file.
    data: dict[str, Any] = field(default_factory=dict)


class CaseError(BenchError):
    """Ends a case early."""

    def __init__(self, detail: str, status: Status = Status.FAILED) -> None:
        super().__init__(detail)
        self.status = status


def write_json(path: Path, value: object) -> None:
    """A reader sees the old contents or the new, even if this process is killed."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(value, indent=2) + "\n")
    partial.replace(path)
