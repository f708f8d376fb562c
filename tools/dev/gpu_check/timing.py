"""Times Kiln and PyTorch on one workload, including the copies between host and device."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator

import torch

from benchmark import report
from benchmark.bench import log_progress
from benchmark.flops import stack_flops
from benchmark.report import Entry, Table
from gpu_check.accuracy import check_accuracy
from gpu_check.baselines import TorchWorkload, list_baselines
from gpu_check.bundle import Bundle
from gpu_check.comparison import MismatchError
from gpu_check.outcome import CaseError, Outcome, Status
from gpu_check.timed_artifact import Profile, TimedArtifact
from gpu_check.workloads import Workload

TARGETS, FULL_LENGTH_TARGETS = (1.3, 2.0), (1.0, 1.3)
ROUNDS = 3


class Timing:
    """Construction does the slow work that is not timed: the comparison, and `torch.compile`."""

    def __init__(self, bundle: Bundle, workload: Workload, device: str) -> None:
        self.workload, self.artifact = workload, TimedArtifact(bundle, workload)
        log_progress("comparing Kiln's results with PyTorch's")
        try:
            self.verdict, self.mismatch = check_accuracy(bundle, workload, device), False
        except MismatchError as error:
            self.verdict, self.mismatch = f"Kiln disagrees with PyTorch: {error}", True
        self.torch = TorchWorkload(workload, self.artifact.checkpoint, device)
        self.torch.release_memory()
        self.kiln = Entry("Kiln", "kiln")
        self.baselines = {b: b.entry() for b in list_baselines(workload, device == "cuda")}
        start = time.monotonic()
        for baseline, entry in self.baselines.items():
            if not baseline.graphed:
                log_progress(f"warming up {entry.name} on {entry.configuration}")
                with self._attempt(entry):
                    self.torch.seconds(self.torch.one_pass(baseline))
        self.warm_up_seconds = time.monotonic() - start

    @contextlib.contextmanager
    def _attempt(self, entry: Entry) -> Iterator[None]:
        """Records any failure of PyTorch, such as a lack of memory, as this entry's."""
        try:
            yield
        except Exception as error:
            entry.failure = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        with contextlib.suppress(RuntimeError):
            self.torch.release_memory()

    def measure(self, rounds: int, on_progress: Callable[[], None] = lambda: None) -> None:
        """`rounds` are each baseline's. Kiln's one figure is the median of its own steps."""
        log_progress("timing Kiln")
        self.profile = self.artifact.profile()
        self.kiln.rounds.append(1e3 * self.workload.count / self.profile.step_ms)
        if not self.workload.trains:
            # The kernels of two streams overlap, and would be charged for each other.
            kernels = self.artifact.profile("--threads", 1, steps=1).kernels
            self.profile = Profile(self.profile.step_ms, kernels)
        for baseline, entry in self.baselines.items():
            if not entry.failure:
                on_progress()
                log_progress(f"timing {entry.name} on {entry.configuration}")
                with self._attempt(entry):
                    entry.rounds += self.torch.rates(baseline, rounds)

    def table(self) -> Table:
        workload, lengths = self.workload, self.workload.lengths()
        notes = [
            f"Random weights and tokens, {statistics.fmean(lengths):.0f} tokens per sequence. "
            f"PyTorch took {self.warm_up_seconds:.0f} s to compile and warm up.",
            self.verdict,
        ]
        targets = FULL_LENGTH_TARGETS if workload.is_full else TARGETS
        entries = [self.kiln, *self.baselines.values()]
        table = Table(workload.title, workload.precision, "sequences/s", targets, entries, notes)
        config = dict(workload.model.config)
        forward = statistics.fmean(stack_flops(config, length) for length in lengths)
        table.add_rates(forward * (3 if workload.trains else 1))
        return table

    def outcome(self) -> Outcome:
        table, profile = self.table(), self.profile
        # A speed-up means little if a baseline is missing.
        failures = [f"{e.name} failed: {e.failure}" for e in table.entries if e.failure]
        status = Status.FAILED if failures or self.mismatch else Status.PASSED
        if self.workload.model.is_tiny:
            return Outcome(status, "\n".join([*failures, f"too small to time; {self.verdict}"]))
        headline = f"{profile.step_ms:.2f} ms for {self.workload.count} sequences"
        if (best := table.best("peer")) and (speedup := table.speedup("peer")):
            headline += f", {speedup:.2f} times the speed of {best.name} on {best.configuration}"
        headline += f"; {len(failures)} of the baselines failed" if failures else ""
        data = {"table": report.as_json(table), **dataclasses.asdict(profile)}
        if self.mismatch:
            headline, data = f"{self.verdict}, so these times are NOT VALID", {"invalid": data}
        detail = f"{headline}{report.format_table(table)}\n{profile.format_kernels()}"
        return Outcome(status, detail, data)


def time_workload(
    bundle: Bundle,
    workload: Workload,
    device: str,
    wait_for_turn: Callable[[], None],
    save_interim: Callable[[Outcome], None],
) -> Outcome:
    if device == "cuda" and not torch.cuda.is_available():
        raise CaseError("PyTorch finds no GPU; it must be a build for CUDA")
    timing = Timing(bundle, workload, device)
    wait_for_turn()
    timing.measure(1 if workload.model.is_tiny else ROUNDS, lambda: save_interim(timing.outcome()))
    return timing.outcome()
