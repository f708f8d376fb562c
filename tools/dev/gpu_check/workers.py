"""Gives each timed workload a process. They all compile at once, and are then timed one by one."""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch

from benchmark.bench import BenchError, log_progress
from benchmark.report import Table
from gpu_check.bundle import prepare
from gpu_check.cases import Workload
from gpu_check.timing import Timing

PREPARATION_SECONDS, MEASUREMENT_SECONDS = 1200, 1200


def work(workload: Workload, rounds: int, cores: int, parent: Connection) -> None:
    """Sends None when it is ready, and its table after the parent's reply. Sends any BenchError."""
    # A group of its own lets the parent stop the compiler's subprocesses too.
    os.setpgrp()
    torch.set_num_threads(cores)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(cores))
    try:
        with prepare(workload.case) as tested:
            timing = Timing(tested, workload)
            log_progress(f"{workload.name}: ready")
            parent.send(None)
            parent.recv()
            table = timing.measure(rounds)
        parent.send(table)
    except BenchError as error:
        parent.send(error)


class Worker:
    def __init__(self, workload: Workload, rounds: int, cores: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=work, args=(workload, rounds, cores, theirs))
        self.process.start()

    def receive(self, seconds: float) -> Any:
        """The worker's next message. A crash and a time-out give a BenchError."""
        if not self.pipe.poll(max(seconds, 0)):
            return BenchError("it took too long, and was stopped")
        try:
            return self.pipe.recv()
        except EOFError:
            return BenchError("its process crashed")

    def stop(self) -> None:
        if self.process.pid and self.process.is_alive():
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()


def time_all(
    workloads: list[Workload], rounds: int
) -> Iterator[tuple[Workload, Table | BenchError]]:
    cores = max(len(os.sched_getaffinity(0)) // len(workloads), 1)
    workers = {workload: Worker(workload, rounds, cores) for workload in workloads}
    try:
        deadline = time.monotonic() + PREPARATION_SECONDS
        for workload in workloads:
            if error := workers[workload].receive(deadline - time.monotonic()):
                workers.pop(workload).stop()
                yield workload, error
        for workload, worker in workers.items():
            worker.pipe.send(None)
            result = worker.receive(MEASUREMENT_SECONDS)
            worker.stop()
            yield workload, result
    finally:
        for worker in workers.values():
            worker.stop()
