"""A race for throughput: each peer is screened for its best set-up, and the closest meet Kiln."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from benchmark import machine
from benchmark.bench import BenchError, say
from benchmark.flops import encoder_flops
from benchmark.inference.question_answering import Request
from benchmark.inference.serve_texts import load_tokenizer
from benchmark.inference.task import EAGER, Contest
from benchmark.report import Entry, Table
from benchmark.server import Server

# How many peers run in the first full round, and in each later one: the best so far.
FINALISTS = (3, 2)
CALIBRATION_REQUESTS = 64
SHORT_JOB_SECONDS = 5
AS_WRITTEN_BATCH = 32

# One pass over all the requests, which returns requests per second.
Pass = Callable[[], float]


class Screening(NamedTuple):
    requests_per_core: int
    # The batch sizes to try with a stream per core, and with all cores on each operation.
    stream_batches: list[int]
    shared_batches: list[int]


class Candidate(NamedTuple):
    server: Server
    streams: int
    batch_size: int


class Race:
    def __init__(
        self, contest: Contest, requests: list[Request], flops: list[int], screening: Screening
    ) -> None:
        """`flops` is the useful work of each request."""
        self.bench, self.contest, self.screening = contest.bench, contest, screening
        self.requests, self.flops = requests, flops
        self.expected = contest.oracle(requests)
        contest.calibration = requests[:: max(len(requests) // CALIBRATION_REQUESTS, 1)]
        self.everything = list(range(len(requests)))
        # Requests of like length, so that their batches hold as little padding as a full pass's.
        count = min(screening.requests_per_core * machine.cores(), len(requests))
        first = (len(requests) - count) // 2
        self.sample = sorted(self.everything, key=flops.__getitem__)[first : first + count]

    def seconds(self, server: Server, chosen: list[int], **options: object) -> float:
        with server.turn():
            job = {"requests": [self.requests[i] for i in chosen], **options}
            reply, seconds = server.ask(job)
        self.contest.compare(self.contest.answers_in(reply), [self.expected[i] for i in chosen])
        return seconds

    def rate(self, server: Server, chosen: list[int], batch_size: int) -> float:
        """Requests per second, scaled by FLOPs from the chosen requests to all."""
        share = sum(self.flops[i] for i in chosen) / sum(self.flops)
        return share * len(self.requests) / self.seconds(server, chosen, batch_size=batch_size)

    def warm(self, peer: str, stack: ExitStack) -> list[Candidate]:
        """Starts the peer with a stream per core, and with all cores on each operation."""
        search = {machine.cores(): self.screening.stream_batches, 1: self.screening.shared_batches}
        candidates = []
        for streams, sizes in search.items():
            server = stack.enter_context(closing(Server(self.contest.command(peer, streams))))
            try:
                # torch.compile compiles anew for a batch of more than one.
                for size in {min(size, 2) for size in sizes}:
                    self.seconds(server, self.sample[-size * streams :], batch_size=size)
                candidates += [Candidate(server, streams, size) for size in sizes]
            except BenchError as error:
                # One set-up that fails does not rule out the other.
                say(f"{peer} failed with {streams} streams: {error}")
                if streams == 1 and not candidates:
                    raise
        return candidates

    def warm_all(self, entries: dict[str, Entry], stack: ExitStack) -> dict[str, list[Candidate]]:
        """Nothing is timed yet, so the peers start side by side. They share their exports."""
        candidates = {}
        for peer, entry in entries.items():
            with entry.attempt():
                self.contest.command(peer)

        def attempt(peer: str) -> None:
            with entries[peer].attempt():
                candidates[peer] = self.warm(peer, stack)

        with ThreadPoolExecutor(machine.cores()) as pool:
            list(
                pool.map(attempt, [peer for peer in reversed(entries) if not entries[peer].failure])
            )
        return candidates

    def screen(self, candidates: list[Candidate], entry: Entry) -> Pass:
        """Finds the peer's best configuration on the sample."""
        rates = {c: self.rate(c.server, self.sample, c.batch_size) for c in candidates}
        (server, streams, size), entry.estimate = max(rates.items(), key=lambda trial: trial[1])
        threads = "a stream per core" if streams > 1 else "all cores on each operation"
        entry.configuration = f"{threads}, sorted batches of {size}"
        return lambda: self.rate(server, self.everything, size)

    def kiln(self) -> float:
        lines = self.bench.scratch / "requests.jsonl"
        lines.write_text("".join(json.dumps(request) + "\n" for request in self.requests))
        # A short job is timed on its second run, as the peers are warm too. A virtual machine may
        # take longer to get idle memory back from its host than such a job takes.
        answers, seconds = self.contest.kiln_job(lines)
        if seconds < SHORT_JOB_SECONDS:
            answers, seconds = self.contest.kiln_job(lines)
        self.contest.compare(answers, self.expected)
        return len(self.requests) / seconds

    def as_written(self, name: str, batch_size: int) -> list[Entry]:
        """One pass of the usual script, which has no int8."""
        if self.bench.precision == "int8" or not self.bench.times_script:
            return []
        script = Entry(name, "as written", f"batches of {batch_size}")
        options = {"batch_size": batch_size, "as_written": True}
        with script.attempt(), closing(Server(self.contest.command(EAGER))) as server:
            self.seconds(server, self.everything[:2], **options)
            seconds = self.seconds(server, self.everything, **options)
            script.rounds.append(len(self.requests) / seconds)
        return [script]

    def run(
        self, workload: str, unit: str, targets: tuple[float, float], script: list[Entry]
    ) -> Table:
        """`unit` is what a request is, in the plural. `script` has the entry as written, if any."""
        with ExitStack() as stack:
            entries = self.contest.peers(compiling=not self.bench.quick)
            passes: dict[str, Pass] = {}
            say(f"{workload}: starting the peers")
            for peer, candidates in self.warm_all(entries, stack).items():
                say(f"{workload}: screening {entries[peer].name}")
                with entries[peer].attempt():
                    passes[peer] = self.screen(candidates, entries[peer])

            ranking = list(passes)
            entries["kiln"], passes["kiln"] = Entry("Kiln", "kiln"), self.kiln
            for round_number in range(self.bench.rounds):
                ranking.sort(key=lambda peer: entries[peer].figure or 0, reverse=True)
                for name in ["kiln", *ranking[: FINALISTS[round_number > 0]]]:
                    say(f"{workload}: round {round_number + 1}, {entries[name].name}")
                    with entries[name].attempt():
                        entries[name].rounds.append(passes[name]())

        lines = [*entries.values(), *script]
        table = Table(workload, self.bench.precision, f"{unit}/s", targets, lines)
        table.add_rates(sum(self.flops) / len(self.flops), self.bench.peak_gflops)
        table.notes.append(
            f"{len(self.requests)} {unit}. Peers were screened on {len(self.sample)} of them, and "
            "only the closest ran full rounds."
        )
        return table


class TextContest(Contest):
    SERVE = "benchmark.inference.serve_texts"


class TextRace(Race):
    def __init__(self, contest: TextContest, texts: list[str], reads_one_row: bool) -> None:
        lengths = map(len, load_tokenizer(contest.model).encode_batch(texts))
        flops = [encoder_flops(contest.model, length, reads_one_row) for length in lengths]
        quick = contest.bench.quick
        screening = Screening(16, [8], [32]) if quick else Screening(64, [8, 16, 32], [32, 64])
        super().__init__(contest, [{"text": text} for text in texts], flops, screening)
