"""One request at a time to a long-lived process, at three lengths."""

import statistics
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import numpy as np

from benchmark.bench import Bench, log_progress
from benchmark.flops import encoder_flops
from benchmark.inference.task import InferenceTask
from benchmark.report import KILN_IN_FP32, Entry, Table
from benchmark.server import Server

PRECISIONS = ("fp32", "bf16", "int16", "int8")
TARGETS = (1.2, 1.4)
# For the shortest request, in every precision but fp32.
PEAK_TARGET = 0.75
# The requests in a round for each length in tokens: about a second's worth on two cores.
REPEATS = {32: 40, 128: 12, 384: 5}


def run(bench: Bench) -> list[Table]:
    task = InferenceTask(bench)
    requests = {tokens: task.request_of(tokens) for tokens in REPEATS}
    expected = dict(zip(requests, task.reference_answers(list(requests.values())), strict=True))
    is_integer = bench.precision.startswith("int")
    entries = {"kiln": Entry("Kiln", "kiln")} | (
        {"fp32": Entry(KILN_IN_FP32, "peer")}
        if is_integer
        else task.baseline_entries(with_torch_compile=not bench.quick)
    )
    rounds: dict[tuple[str, int], list[list[float]]] = defaultdict(list)

    def milliseconds(server: Server, tokens: int, repeats: int) -> list[float]:
        replies = [server.ask(requests[tokens]) for _ in range(repeats)]
        task.check_answers([answer for answer, _ in replies], [expected[tokens]] * repeats)
        return [1000 * seconds for _, seconds in replies]

    def time_lengths(server: Server) -> dict[int, list[float]]:
        # The first request is dropped, because it finds the CPU's caches cold.
        return {tokens: milliseconds(server, tokens, n + 1)[1:] for tokens, n in REPEATS.items()}

    with ExitStack() as stack:
        servers = {}
        for name, entry in entries.items():
            log_progress(f"latency: warming up {entry.name}")
            with entry.attempt():
                command = task.in_fp32().command("kiln") if name == "fp32" else task.command(name)
                servers[name] = stack.enter_context(closing(Server(command)))
                with servers[name].running():
                    for tokens in REPEATS:
                        milliseconds(servers[name], tokens, 1)
        for round_number in range(bench.rounds):
            log_progress(f"latency: round {round_number + 1}")
            for name, server in servers.items():
                if entries[name].failure:
                    continue
                with entries[name].attempt(), server.running():
                    measured = entries[name].run_round(
                        partial(time_lengths, server), bench.measure_peak
                    )
                    for tokens, times in measured.items():
                        rounds[name, tokens].append(times)

    def summary(name: str, tokens: int) -> Entry:
        times = rounds[name, tokens]
        tail = {"99th percentile": float(np.percentile(times, 99))} if times else {}
        return replace(entries[name], rounds=list(map(statistics.median, times)), details=tail)

    tables = [
        Table(
            f"latency at {tokens} tokens",
            bench.precision,
            "ms",
            () if is_integer else TARGETS,
            [summary(name, tokens) for name in entries],
            [f"{repeats * bench.rounds} requests each, with all cores on each operation."],
        )
        for tokens, repeats in REPEATS.items()
    ]
    for tokens, table in zip(REPEATS, tables, strict=True):
        table.add_rates(encoder_flops(task.model, tokens))
    if bench.precision != "fp32":
        tables[0].peak_target = PEAK_TARGET
    return tables
