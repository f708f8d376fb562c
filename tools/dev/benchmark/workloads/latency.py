"""One request at a time to a long-lived process, at three lengths."""

import statistics
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from benchmark.bench import Bench, say
from benchmark.flops import encoder_flops
from benchmark.inference.task import Contest
from benchmark.report import Entry, Table
from benchmark.server import Server

TARGETS = (1.2, 1.4)
# Tokens in a request, and the requests of a round: about a second of each on two cores.
REPEATS = {32: 40, 128: 12, 384: 5}


def run(bench: Bench) -> list[Table]:
    contest = Contest(bench)
    requests = {tokens: contest.request_of(tokens) for tokens in REPEATS}
    expected = dict(zip(requests, contest.oracle(list(requests.values())), strict=True))
    entries = {"kiln": Entry("Kiln", "kiln"), **contest.peers(compiling=not bench.quick)}
    rounds: dict[tuple[str, int], list[list[float]]] = defaultdict(list)

    def milliseconds(server: Server, tokens: int, repeats: int) -> list[float]:
        replies = [server.ask(requests[tokens]) for _ in range(repeats)]
        contest.compare([answer for answer, _ in replies], [expected[tokens]] * repeats)
        return [1000 * seconds for _, seconds in replies]

    with ExitStack() as stack:
        servers = {}
        for name, entry in entries.items():
            say(f"latency: warming up {entry.name}")
            with entry.attempt():
                servers[name] = stack.enter_context(closing(Server(contest.command(name))))
                with servers[name].turn():
                    for tokens in REPEATS:
                        milliseconds(servers[name], tokens, 1)
        for round_number in range(bench.rounds):
            say(f"latency: round {round_number + 1}")
            for name, server in servers.items():
                if entries[name].failure:
                    continue
                with entries[name].attempt(), server.turn():
                    for tokens, repeats in REPEATS.items():
                        # The first request meets the caches as the last turn left them.
                        rounds[name, tokens].append(milliseconds(server, tokens, repeats + 1)[1:])

    def summary(name: str, tokens: int) -> Entry:
        times = rounds[name, tokens]
        tail = {"99th percentile": float(np.percentile(times, 99))} if times else {}
        return replace(entries[name], rounds=list(map(statistics.median, times)), details=tail)

    tables = [
        Table(
            f"latency at {tokens} tokens",
            bench.precision,
            "ms",
            TARGETS,
            [summary(name, tokens) for name in entries],
            [f"{repeats * bench.rounds} requests each, with all cores on each operation."],
        )
        for tokens, repeats in REPEATS.items()
    ]
    for tokens, table in zip(REPEATS, tables, strict=True):
        table.add_rates(encoder_flops(contest.model, tokens), bench.peak_gflops)
    return tables
