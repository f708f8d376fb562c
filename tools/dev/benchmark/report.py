"""Holds measurements, compares them with their targets, and formats them."""

import contextlib
import dataclasses
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmark.bench import BenchError, log_progress
from benchmark.steal import Result, undisturbed

# In the JSON, "peer" is a tuned baseline and "as written" is the usual, untuned PyTorch script.
Role = Literal["kiln", "peer", "as written"]

# No program can exceed the CPU's peak, so reaching these fractions of it also counts as meeting the
# first and the second speed-up target.
PEAK_FRACTIONS = (0.85, 0.92)
MEMORY = "peak MiB"
# No baseline has int16, so there Kiln is compared with itself.
KILN_IN_FP32 = "Kiln in fp32"


@dataclass
class Entry:
    """One row of a table: Kiln's measurements, or a baseline's."""

    name: str
    role: Role
    configuration: str = ""
    rounds: list[float] = field(default_factory=list)
    # The share of each round's time that went to other virtual machines.
    steal: list[float] = field(default_factory=list)
    # For Kiln, the CPU's peak in GFLOP/s at the time of each round.
    peaks: list[float] = field(default_factory=list)
    # Extrapolated from part of the input, for a baseline that ran no full round.
    estimate: float | None = None
    details: dict[str, float] = field(default_factory=dict)
    # The table's metric on the answers of the last round.
    score: float | None = None
    failure: str | None = None

    @property
    def figure(self) -> float | None:
        if self.failure:
            return None
        return statistics.median(self.rounds) if self.rounds else self.estimate

    def run_round(
        self,
        measure: Callable[[], Result],
        measure_peak: Callable[[], float | None] = lambda: None,
    ) -> Result:
        """Calls `measure`, again if need be, and records the round's steal time. A shared CPU
        changes its clock within minutes, so the peak is measured around each round of Kiln."""
        peak = measure_peak() if self.role == "kiln" else None
        result, share = undisturbed(measure)
        self.steal.append(share)
        if peak:
            self.peaks.append(max(peak, measure_peak() or 0))
        return result

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Records a BenchError as this entry's failure, so that the other entries can go on."""
        try:
            yield
        except BenchError as error:
            self.failure = str(error)
            log_progress(f"{self.name} failed: {error}")


@dataclass
class Table:
    workload: str
    precision: str
    unit: str
    targets: tuple[float, ...]
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    # The share of the peak that also meets each target. Targets past the last have none.
    peak_fractions: tuple[float, ...] = PEAK_FRACTIONS
    # A share of the peak that Kiln should reach, whatever the baselines do.
    peak_target: float | None = None
    # The name of the entries' scores, and the score of PyTorch's answers in fp32.
    metric: str | None = None
    reference_score: float | None = None

    def speed(self, entry: Entry) -> float:
        """Greater is faster, whether the unit is a rate or a time."""
        if not entry.figure:
            return 0
        return entry.figure if self.unit.endswith("/s") else 1 / entry.figure

    def best(self, role: Role) -> Entry | None:
        entries = [entry for entry in self.entries if entry.role == role and entry.figure]
        return max(entries, key=lambda e: (bool(e.rounds), self.speed(e)), default=None)

    def speedup(self, role: Role) -> float | None:
        """Kiln's speed-up over the fastest entry with `role`."""
        kiln, other = self.best("kiln"), self.best(role)
        return self.speed(kiln) / self.speed(other) if kiln and other else None

    def is_complete(self) -> bool:
        """Whether Kiln has a figure, and also a baseline if the table has any."""
        roles = {entry.role for entry in self.entries} - {"as written"}
        return all(map(self.best, roles))

    def share_of_peak(self) -> float:
        kiln = self.best("kiln")
        return kiln.details.get("share of peak", 0) if kiln else 0

    def add_rates(self, flops: float) -> None:
        """Adds GFLOP/s to each entry. `flops` is the useful work of one item or request."""
        peaks = [peak for entry in self.entries for peak in entry.peaks]
        for entry in self.entries:
            per_second = self.speed(entry) * (1000 if self.unit == "ms" else 1)
            entry.details["GFLOP/s"] = per_second * flops / 1e9
            if peaks and entry.name != KILN_IN_FP32:
                entry.details["share of peak"] = entry.details["GFLOP/s"] / statistics.median(peaks)

    def compare_memory(self, role: Role, whose: str, target: float) -> None:
        if (kiln := self.best("kiln")) and (other := self.best(role)):
            ratio = kiln.details[MEMORY] / other.details[MEMORY]
            verdict = "met" if ratio <= target else "MISSED"
            self.notes.append(
                f"Kiln's memory relative to {whose}: {ratio:.2f}. Target: {target:g} {verdict}."
            )

    def targets_met(self) -> list[bool]:
        enough = [self.share_of_peak() >= wanted for wanted in self.peak_fractions]
        return [
            (self.speedup("peer") or 0) >= target or any(enough[index : index + 1])
            for index, target in enumerate(self.targets)
        ]


def as_json(table: Table) -> dict[str, Any]:
    return dataclasses.asdict(table) | {
        "entries": [dataclasses.asdict(e) | {"figure": e.figure} for e in table.entries],
        "over_best_peer": table.speedup("peer"),
        "over_as_written": table.speedup("as written"),
        "targets_met": table.targets_met(),
    }


def format_machine(machine: dict[str, Any]) -> str:
    peaks = ", ".join(f"{peak:.0f} in {name}" for name, peak in machine["peak_gflops"].items())
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{machine['processor']}, {machine['cores']} cores; peak GFLOP/s: {peaks}\n{versions}"


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def format_table(table: Table) -> str:
    columns = list(dict.fromkeys(key for entry in table.entries for key in entry.details))
    rows = [["", table.unit, *columns, "rounds", ""]]
    for entry in sorted(table.entries, key=table.speed, reverse=True):
        details = [number(entry.details.get(key) if entry.figure else None) for key in columns]
        rounds = (" ".join(map(number, entry.rounds)) or "estimate") if entry.figure else ""
        remark = f"failed: {entry.failure}" if entry.failure else entry.configuration
        rows.append([entry.name, number(entry.figure), *details, rounds, remark])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    if (baseline := table.best("peer")) and (ratio := table.speedup("peer")):
        verdicts = ", ".join(
            f"{target:g} {'met' if met else 'MISSED'}"
            for target, met in zip(table.targets, table.targets_met(), strict=True)
        )
        lines.append(f"Speed-up over the best baseline ({baseline.name}): {ratio:.2f}.")
        lines[-1] += f" Targets: {verdicts}." if verdicts else ""
    if table.peak_target and (share := table.share_of_peak()):
        verdict = "met" if share >= table.peak_target else "MISSED"
        lines.append(f"Share of the peak: {share:.1%}. Target: {table.peak_target:.0%} {verdict}.")
    if table.metric:
        scores = [f"{e.name} {e.score:.2f}" for e in table.entries if e.figure and e.score]
        lines.append(f"Scores: {', '.join(scores)}.")
        lines[-1] += f" The reference's {table.metric} is {table.reference_score:.2f}."
    if ratio := table.speedup("as written"):
        lines.append(f"Speed-up over the script as written: {ratio:.2f}.")
    if peaks := [peak for entry in table.entries for peak in entry.peaks]:
        lines.append(f"The peak in Kiln's rounds was {', '.join(map(number, peaks))} GFLOP/s.")
    if shares := [share for entry in table.entries for share in entry.steal]:
        lines.append(f"Steal time was at most {max(shares):.1%} of a round.")
    return "\n".join(["", f"== {table.workload}, {table.precision}", *lines, *table.notes])
