"""Measures throughput: tunes each baseline on a sample, then times the fastest against Kiln."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from benchmark import machine
from benchmark.bench import BenchError, log_progress
from benchmark.flops import encoder_flops
from benchmark.inference.metrics import Metric
from benchmark.inference.question_answering import Answer, Request
from benchmark.inference.serve_texts import load_tokenizer
from benchmark.inference.task import EAGER, InferenceTask
from benchmark.report import KILN_IN_FP32, Entry, Table
from benchmark.server import Server

# How many of the fastest baselines run in the first full round, and in each later one.
BASELINES_PER_ROUND = (3, 2)
CALIBRATION_REQUESTS = 64
SHORT_JOB_SECONDS = 5
AS_WRITTEN_BATCH = 32
INT8_PEAK_TARGET = 0.78


class Pass(NamedTuple):
    answers: list[Answer]
    seconds: float


# Runs all the requests once.
TimedPass = Callable[[], Pass]


class SearchSpace(NamedTuple):
    """The configurations that each baseline tries, and the size of the sample for that."""

    requests_per_core: int
    # The batch sizes to try with a stream per core, and with all cores on each operation.
    stream_batches: list[int]
    shared_batches: list[int]


class Candidate(NamedTuple):
    server: Server
    streams: int
    batch_size: int


class Throughput:
    def __init__(
        self,
        task: InferenceTask,
        requests: list[Request],
        flops: list[int],
        search_space: SearchSpace,
    ) -> None:
        """`flops` is the useful work of each request."""
        self.bench, self.task, self.search_space = task.bench, task, search_space
        self.requests, self.flops = requests, flops
        self.expected = task.reference_answers(requests)
        task.calibration = requests[:: max(len(requests) // CALIBRATION_REQUESTS, 1)]
        self.all_indices = list(range(len(requests)))
        # Requests of similar length, so that their batches have as little padding as a full pass.
        count = min(search_space.requests_per_core * machine.cores(), len(requests))
        first = (len(requests) - count) // 2
        self.sample = sorted(self.all_indices, key=flops.__getitem__)[first : first + count]

    def ask(self, server: Server, chosen: list[int], **options: object) -> Pass:
        with server.running():
            job = {"requests": [self.requests[i] for i in chosen], **options}
            reply, seconds = server.ask(job)
        answers, expected = self.task.answers_in(reply), [self.expected[i] for i in chosen]
        self.task.check_answers(answers, expected, out_of=len(self.sample))
        return Pass(answers, seconds)

    def estimate_rate(self, server: Server, batch_size: int) -> float:
        """Requests per second, extrapolated by FLOPs from the sample to all."""
        fraction = sum(self.flops[i] for i in self.sample) / sum(self.flops)
        seconds = self.ask(server, self.sample, batch_size=batch_size).seconds
        return fraction * len(self.requests) / seconds

    def run_once(self, server: Server, batch_size: int, streams: int) -> None:
        self.ask(server, self.sample[-batch_size * streams :], batch_size=batch_size)

    def warm_up(self, baseline: str, stack: ExitStack) -> list[Candidate]:
        """Starts the baseline with a stream per core, and with all cores on each operation."""
        search = {
            machine.cores(): self.search_space.stream_batches,
            1: self.search_space.shared_batches,
        }
        candidates = []
        for streams, sizes in search.items():
            if not sizes:
                continue
            server = stack.enter_context(closing(Server(self.task.command(baseline, streams))))
            try:
                # torch.compile compiles anew for a batch of more than one.
                for size in {min(size, 2) for size in sizes}:
                    self.run_once(server, size, streams)
                candidates += [Candidate(server, streams, size) for size in sizes]
            except BenchError as error:
                # If one threading configuration fails, the other may still work.
                log_progress(f"{baseline} failed with {streams} streams: {error}")
                if streams == 1 and not candidates:
                    raise
        return candidates

    def warm_up_all(
        self, entries: dict[str, Entry], stack: ExitStack
    ) -> dict[str, list[Candidate]]:
        """Starts the baselines in parallel, after making the exports that they share."""
        candidates = {}
        for baseline, entry in entries.items():
            with entry.attempt():
                self.task.command(baseline)

        def attempt(baseline: str) -> None:
            with entries[baseline].attempt():
                candidates[baseline] = self.warm_up(baseline, stack)

        with ThreadPoolExecutor(machine.cores()) as pool:
            list(
                pool.map(
                    attempt,
                    [baseline for baseline in reversed(entries) if not entries[baseline].failure],
                )
            )
        return candidates

    def tune(self, candidates: list[Candidate], entry: Entry) -> TimedPass:
        """Finds the baseline's best configuration on the sample."""
        rates = {c: self.estimate_rate(c.server, c.batch_size) for c in candidates}
        (server, streams, size), entry.estimate = max(rates.items(), key=lambda trial: trial[1])
        threads = "a stream per core" if streams > 1 else "all cores on each operation"
        entry.configuration = f"{threads}, sorted batches of {size}"
        return partial(self.ask, server, self.all_indices, batch_size=size)

    def kiln(self, task: InferenceTask) -> Pass:
        lines = self.bench.scratch / "requests.jsonl"
        lines.write_text("".join(json.dumps(request) + "\n" for request in self.requests))
        # A short job is timed on its second run, since the baselines are warm too. A virtual
        # machine can take longer than the whole job to get idle memory back from its host.
        answers, seconds = task.kiln_job(lines)
        if seconds < SHORT_JOB_SECONDS:
            answers, seconds = task.kiln_job(lines)
        task.check_answers(answers, self.expected)
        return Pass(answers, seconds)

    def as_written(self, name: str, batch_size: int) -> list[Entry]:
        """Times one pass of the usual, untuned script, which has no integer form."""
        if self.bench.precision.startswith("int") or not self.bench.times_script:
            return []
        script = Entry(name, "as written", f"batches of {batch_size}")
        options = {"batch_size": batch_size, "as_written": True}
        with script.attempt(), closing(Server(self.task.command(EAGER))) as server:
            self.ask(server, self.all_indices[:2], **options)
            seconds = self.ask(server, self.all_indices, **options).seconds
            script.rounds.append(len(self.requests) / seconds)
        return [script]

    def run_round(self, entry: Entry, timed_pass: TimedPass, metric: Metric | None) -> None:
        with entry.attempt():
            answers, seconds = entry.run_round(timed_pass, self.bench.measure_peak)
            entry.rounds.append(len(self.requests) / seconds)
            entry.score = metric.score(answers) if metric else None

    def run(
        self,
        workload: str,
        unit: str,
        targets: tuple[float, ...],
        script: list[Entry],
        metric: Metric | None = None,
    ) -> Table:
        """`unit` names the requests, such as "texts". `script` is the result of `as_written`."""
        with ExitStack() as stack:
            entries = self.task.baseline_entries(with_torch_compile=not self.bench.quick)
            passes: dict[str, TimedPass] = {}
            log_progress(f"{workload}: starting the baselines")
            for baseline, candidates in self.warm_up_all(entries, stack).items():
                log_progress(f"{workload}: tuning {entries[baseline].name}")
                with entries[baseline].attempt():
                    passes[baseline] = self.tune(candidates, entries[baseline])

            if self.bench.precision == "int16":
                entries["fp32"] = Entry(KILN_IN_FP32, "peer")
                passes["fp32"] = partial(self.kiln, self.task.in_fp32())

            ranking = list(passes)
            entries["kiln"], passes["kiln"] = Entry("Kiln", "kiln"), partial(self.kiln, self.task)
            for round_number in range(self.bench.rounds):
                ranking.sort(key=lambda baseline: entries[baseline].figure or 0, reverse=True)
                for name in ["kiln", *ranking[: BASELINES_PER_ROUND[round_number > 0]]]:
                    log_progress(f"{workload}: round {round_number + 1}, {entries[name].name}")
                    self.run_round(entries[name], passes[name], metric)

        lines = [*entries.values(), *script]
        table = Table(workload, self.bench.precision, f"{unit}/s", targets, lines)
        if metric:
            table.metric, table.reference_score = metric.name, metric.score(self.expected)
        table.add_rates(sum(self.flops) / len(self.flops))
        if self.bench.precision == "int16":
            table.targets, table.peak_fractions = machine.int16_targets(1.65, 1.25), ()
            return table
        if self.bench.precision == "int8":
            table.peak_target = INT8_PEAK_TARGET
        table.notes.append(
            f"{len(self.requests)} {unit}. Baselines were tuned on {len(self.sample)} of them, "
            "and only the fastest ran full rounds."
        )
        return table


class TextTask(InferenceTask):
    SERVE = "benchmark.inference.serve_texts"


class TextThroughput(Throughput):
    def __init__(self, task: TextTask, texts: list[str], cls_only: bool) -> None:
        lengths = map(len, load_tokenizer(task.model).encode_batch(texts))
        flops = [encoder_flops(task.model, length, cls_only) for length in lengths]
        quick = task.bench.quick
        search_space = (
            SearchSpace(16, [8], [32]) if quick else SearchSpace(64, [8, 16, 32], [32, 64])
        )
        super().__init__(task, [{"text": text} for text in texts], flops, search_space)
