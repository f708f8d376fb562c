"""The time from starting a process to its first answer, and its peak resident memory."""

import time
from contextlib import closing
from functools import partial

from benchmark.bench import Bench, log_progress
from benchmark.inference.task import EAGER, InferenceTask
from benchmark.report import MEMORY, Entry, Table
from benchmark.server import Server

TARGETS = (5, 10)
TOKENS = 32


def run(bench: Bench) -> list[Table]:
    task = InferenceTask(bench)
    request = task.request_of(TOKENS)
    expected = task.reference_answers([request])
    entries = {"kiln": Entry("Kiln", "kiln"), **task.baseline_entries(with_torch_compile=False)}
    entries[EAGER].role = "as written"

    def first_answer(name: str) -> tuple[float, float]:
        """The seconds until the answer, and the peak memory in MiB."""
        command = task.command(name)
        start = time.perf_counter()
        with closing(Server(command)) as server:
            answer, _ = server.ask(request)
            seconds = time.perf_counter() - start
            memory = server.peak_memory_mib()
        task.check_answers([answer], expected)
        return seconds, memory

    # Round 0 fills the page cache and the baselines' own caches.
    for round_number in range(bench.rounds + 1):
        log_progress(f"start: round {round_number}")
        for name, entry in entries.items():
            if entry.failure:
                continue
            with entry.attempt():
                if round_number == 0:
                    first_answer(name)
                    continue
                seconds, memory = entry.run_round(partial(first_answer, name))
                entry.rounds.append(1000 * seconds)
                entry.details[MEMORY] = max(memory, entry.details.get(MEMORY, 0))

    table = Table("start", bench.precision, "ms", TARGETS, list(entries.values()))
    table.compare_memory("peer", "that baseline's", 1)
    table.notes.append(
        f"One request of {TOKENS} tokens. torch.compile only adds to PyTorch's time."
    )
    return [table]
