"""Repeats a round during which the host of a virtual machine gave its cores to other guests."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from benchmark.bench import log_progress

Result = TypeVar("Result")

STAT = Path("/proc/stat")
TOLERATED_SHARE = 0.05
ATTEMPTS = 3


def read_ticks() -> tuple[int, int]:
    """The stolen clock ticks of the cores that this process may use, and all their ticks."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = map(str.split, STAT.read_text().splitlines())
    # Steal is the eighth counter. Those after it count some of the same ticks again.
    counters = [list(map(int, row[1:9])) for row in rows if row[0] in cores]
    return sum(core[-1] for core in counters), sum(map(sum, counters))


def undisturbed(measure: Callable[[], Result]) -> tuple[Result, float]:
    """The result of the least disturbed attempt, and the share of its time that was stolen."""
    attempts = []
    for _ in range(ATTEMPTS):
        stolen_before, all_before = read_ticks()
        result = measure()
        stolen_after, all_after = read_ticks()
        share = (stolen_after - stolen_before) / max(all_after - all_before, 1)
        attempts.append((result, share))
        if share <= TOLERATED_SHARE:
            break
        log_progress(f"Other guests took {share:.0%} of that round's time.")
    return min(attempts, key=lambda attempt: attempt[1])
