"""Runs each case in a process group of its own, within its time limit and the run's deadline.

Cases work side by side. One that measures time then says that it is ready, and waits for a turn in
which nothing else runs.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_check.outcome import Outcome, Status

# The files by which a case's process reports, in its directory.
READY, INTERIM, OUTCOME, LOG = "ready", "interim.json", "outcome.json", "log"
LOG_LINES = 20
POLL_SECONDS = 0.05
# A process that is stuck in the driver may outlast even SIGKILL.
KILL_SECONDS = 3


@dataclass(frozen=True)
class Job:
    name: str
    # It gets its directory as one more argument.
    command: Sequence[str]
    environment: Mapping[str, str]
    # The limits for its work beside other jobs, and for its turn alone.
    seconds: float
    turn_seconds: float
    # Whether it waits for one of the slots, or starts at once.
    takes_slot: bool = True
    # Late jobs run one at a time, after the others or beside those that are slow to get ready.
    is_late: bool = False


Recorder = Callable[[str, Outcome, float], None]


class Process:
    def __init__(self, job: Job, scratch: Path) -> None:
        self.job, self.directory = job, Path(tempfile.mkdtemp(dir=scratch))
        self.limit, self.used, self.spent, self.has_turn = job.seconds, 0.0, 0.0, False
        with (self.directory / LOG).open("w") as log:
            self._process = subprocess.Popen(
                [*job.command, self.directory],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=job.environment,
                bufsize=0,
                process_group=0,
            )

    @property
    def is_waiting(self) -> bool:
        return not self.has_turn and (self.directory / READY).exists()

    @property
    def has_ended(self) -> bool:
        """An outcome is enough, because a process may hang on its way out."""
        return (self.directory / OUTCOME).exists() or self._process.poll() is not None

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def give_turn(self) -> None:
        self.limit, self.used, self.has_turn = self.job.turn_seconds, 0, True
        with contextlib.suppress(BrokenPipeError):
            assert self._process.stdin
            self._process.stdin.write(b"\n")

    def _read(self, name: str) -> Outcome | None:
        if not (self.directory / name).exists():
            return None
        fields = json.loads((self.directory / name).read_text())
        return Outcome(Status(fields["status"]), fields["detail"], fields["data"])

    def _cut_short(self, status: Status, cause: str) -> Outcome:
        """Keeps what the case had measured, and the end of its log."""
        log = (self.directory / LOG).read_text(errors="replace").strip().splitlines()
        cause += f"; its log ends with: {log[-1]}" if log else ""
        interim = self._read(INTERIM) or Outcome(status, "")
        lines = [cause, *log[-LOG_LINES:-1], interim.detail]
        return Outcome(status, "\n".join(filter(None, lines)), interim.data)

    def stop(self, status: Status, cause: str) -> Outcome:
        """Kills the group. `status` and `cause` apply if the process was still at work."""
        code = self._process.poll()
        self.signal(signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(KILL_SECONDS)
        if code is not None:
            how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"gave status {code}"
            status, cause = Status.CRASHED, f"its process {how}"
        outcome = self._read(OUTCOME) or self._cut_short(status, cause)
        shutil.rmtree(self.directory, ignore_errors=True)
        return outcome


class Scheduler:
    def __init__(self, scratch: Path, seconds: float, record: Recorder) -> None:
        """`record` gets each job's name, outcome and seconds of work, as soon as it ends."""
        self._scratch, self._record = scratch, record
        self._deadline = time.monotonic() + seconds
        # From then on, the jobs that are ready no longer wait for the others to get ready too.
        self._impatient_at = time.monotonic() + seconds / 2
        self._running: list[Process] = []

    @property
    def _is_impatient(self) -> bool:
        return time.monotonic() > self._impatient_at

    def _may_start(self, job: Job, has_slot: bool) -> bool:
        if not job.is_late:
            return has_slot or not job.takes_slot
        return all(
            self._is_impatient and not (other.job.takes_slot or other.is_waiting)
            for other in self._running
        )

    def _end(self, process: Process, status: Status, cause: str) -> None:
        self._running.remove(process)
        self._record(process.job.name, process.stop(status, cause), process.spent)

    def _watch(self, working: Sequence[Process]) -> None:
        """Lets these work for a moment. Only such time counts against a limit."""
        start = time.monotonic()
        time.sleep(POLL_SECONDS)
        elapsed = time.monotonic() - start
        for process in working:
            process.used += elapsed
            process.spent += elapsed
            if process.has_ended or process.used > process.limit:
                self._end(process, Status.TIMED_OUT, f"stopped after {process.limit:g} s")

    def _run_alone(self, process: Process, working: Sequence[Process]) -> None:
        for other in working:
            other.signal(signal.SIGSTOP)
        process.give_turn()
        while process in self._running and time.monotonic() < self._deadline:
            self._watch([process])
        for other in working:
            other.signal(signal.SIGCONT)

    def run(self, jobs: Sequence[Job], slots: int) -> None:
        """Returns when every job has been recorded."""
        pending = list(jobs)
        try:
            while (pending or self._running) and time.monotonic() < self._deadline:
                waiting = [process for process in self._running if process.is_waiting]
                working = [process for process in self._running if process not in waiting]
                has_slot = sum(process.job.takes_slot for process in working) < slots
                if job := next((j for j in pending if self._may_start(j, has_slot)), None):
                    pending.remove(job)
                    self._running.append(Process(job, self._scratch))
                elif waiting and (not working or self._is_impatient):
                    self._run_alone(waiting[0], working)
                else:
                    self._watch(working)
        finally:
            cause = "the deadline" if time.monotonic() >= self._deadline else "an interruption"
            for process in self._running:
                process.signal(signal.SIGSTOP)
            for process in list(self._running):
                if process.is_waiting:
                    self._end(process, Status.NOT_RUN, f"{cause} came before its turn")
                else:
                    self._end(process, Status.TIMED_OUT, f"stopped by {cause}")
            for job in pending:
                self._record(job.name, Outcome(Status.NOT_RUN, f"{cause} came first"), 0)
