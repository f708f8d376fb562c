"""Compiles a bundle's artifacts in the background, while their references are computed."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from benchmark.bench import BenchError, execute


class Compiler:
    def __init__(self, kiln: Path, target: str) -> None:
        self.kiln, self.target = kiln, target
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._started: dict[Path, Future[None]] = {}

    def run(self, flags: Sequence[object], artifact: Path) -> None:
        """Compiles at once, with only these flags."""
        try:
            execute([self.kiln, "compile", *flags, "-o", artifact])
        except BenchError as error:
            raise BenchError(f"{artifact.parent.name}/{artifact.name}: {error}") from error

    def start(self, flags: Sequence[object], artifact: Path) -> None:
        """Compiles for the GPU, unless this artifact has been started before."""
        if artifact not in self._started:
            flags = [*flags, "--target", self.target]
            self._started[artifact] = self._pool.submit(self.run, flags, artifact)

    def finish(self) -> None:
        for compile_ in self._started.values():
            compile_.result()

    def __enter__(self) -> "Compiler":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
