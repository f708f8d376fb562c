"""Runs Kiln or a baseline as a subprocess, which may answer each line of JSON with another."""

import contextlib
import json
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmark.bench import BenchError, process_error


class Server:
    def __init__(self, command: Sequence[object]) -> None:
        self.messages = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.messages,
        )

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self.messages, self.process:
            self.process.kill()

    def ask(self, request: object) -> tuple[Any, float]:
        """Returns the reply and the seconds that it took."""
        assert self.process.stdin and self.process.stdout
        line = json.dumps(request).encode() + b"\n"
        start = time.perf_counter()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(line)
            self.process.stdin.flush()
        reply = self.process.stdout.readline()
        seconds = time.perf_counter() - start
        if not reply:
            raise self.failure()
        return json.loads(reply), seconds

    def failure(self) -> BenchError:
        """Waits for the process to end, and returns the reason."""
        status = self.process.wait()
        self.messages.seek(0)
        return process_error(self.messages.read(), status)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Resumes the process, and suspends it afterwards so that its idle threads cannot spin."""
        self.process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGSTOP)

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
