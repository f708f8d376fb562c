"""BERT-base and ModernBERT-base through the importer, classifying sentences of SST-2."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from benchmark import machine, modules
from benchmark.bench import Bench, BenchError, hub_model, log_progress, model_with_head
from benchmark.inference.serve import pad
from benchmark.inference.serve_texts import load_tokenizer
from benchmark.report import Entry, Table
from benchmark.server import Server
from benchmark.training.step import BERT_BASE
from benchmark.workloads import classify

PRECISIONS = ("fp32",)
MODELS = {
    "bert": (BERT_BASE, "BertForSequenceClassification"),
    "modernbert": ("answerdotai/ModernBERT-base", "ModernBertForSequenceClassification"),
}
SPEED_TARGET, FRONT_END_TARGET, COMPILE_TARGET = 1.3, 0.97, 4
TEXTS = 128
# The absolute tolerance of a logit.
TOLERANCE = 1e-3
# AOTInductor's batch sizes with a stream per core, and with all cores on each operation.
STREAM_BATCHES, SHARED_BATCHES = (8, 16), (16, 32)


class Runner:
    """One way to compile the model, with the process that runs it."""

    def __init__(self, entry: Entry, server: Server, file: Path) -> None:
        self.entry, self.server, self.file = entry, server, str(file)
        self.options: dict[str, int] = {}
        self.expected: list[list[float]] = []

    def compile(self, model: Path) -> Entry:
        """Returns an entry with the time that it took."""
        timing = Entry(self.entry.name, self.entry.role)
        job = {"directory": str(model), "file": self.file}
        reply = modules.ask(self.server, "compile", **job)
        timing.rounds, self.expected = [reply["seconds"]], reply["logits"]
        return timing

    def rate(self, options: dict[str, int]) -> float:
        reply = modules.ask(self.server, "run", file=self.file, **options)
        found = reply["logits"]
        if not np.allclose(found[: len(self.expected)], self.expected, rtol=0, atol=TOLERANCE):
            raise BenchError(f"its logits begin with {found[0]}, not {self.expected[0]}")
        return float(len(found) / reply["seconds"])

    def tune(self) -> None:
        trials = [{"streams": machine.cores(), "size": size} for size in STREAM_BATCHES]
        trials += [{"streams": 1, "size": size} for size in SHARED_BATCHES]
        self.rate(trials[0])
        self.options = max(trials, key=self.rate)
        threads = (
            "a stream per core" if self.options["streams"] > 1 else "all cores on each operation"
        )
        self.entry.configuration = f"{threads}, sorted batches of {self.options['size']}"


def write_batch(bench: Bench, model: Path) -> Path:
    texts = classify.read_texts(bench)
    count = TEXTS // (4 if bench.quick else 1)
    chosen = [texts[index * len(texts) // count] for index in range(count)]
    file = bench.scratch / "texts.safetensors"
    save_file(pad(load_tokenizer(model).encode_batch(chosen)), file)
    return file


def measure(bench: Bench, name: str, model: Path, servers: dict[str, Server]) -> Iterator[Table]:
    file = write_batch(bench, model)
    kiln, front_end = Entry("Kiln, imported", "kiln"), Entry("Kiln's front end", "peer")
    inductor = Entry("AOTInductor", "peer")
    entries = {"importer": kiln, "front end": front_end, "aotinductor": inductor}
    runners = [Runner(entries[kind], server, file) for kind, server in servers.items()]
    compiles = []
    for runner in runners:
        log_progress(f"{name}: compiling with {runner.entry.name}")
        with runner.entry.attempt():
            timing = runner.compile(model)
            compiles += [] if runner.entry is front_end else [timing]
            if runner.entry is inductor:
                runner.tune()
            else:
                runner.rate({})
    for round_number in range(bench.rounds):
        log_progress(f"{name}: round {round_number + 1}")
        for runner in runners:
            if not runner.entry.failure:
                with runner.entry.attempt():
                    rate = runner.entry.run_round(partial(runner.rate, runner.options))
                    runner.entry.rounds.append(rate)
    table = partial(Table, precision=bench.precision, peak_fractions=())
    yield table(
        f"{name}, against its front end",
        unit="texts/s",
        targets=(FRONT_END_TARGET,),
        entries=[kiln, front_end],
    )
    if "aotinductor" in servers:
        yield table(name, unit="texts/s", targets=(SPEED_TARGET,), entries=[kiln, inductor])
        note = "From the module in memory to a loaded model, with the export and Kiln's check."
        yield table(
            f"{name}, compiling",
            unit="s",
            targets=(COMPILE_TARGET,),
            entries=compiles,
            notes=[note],
        )


def run(bench: Bench) -> Iterator[Table]:
    kinds = ["importer", "front end", *([] if bench.quick else ["aotinductor"])]
    with ExitStack() as stack:
        servers = {
            kind: stack.enter_context(modules.start(bench, "classifier", kind, bench.scratch))
            for kind in kinds
        }
        # No process may still be starting while another is timed.
        for server in servers.values():
            modules.ask(server, "is_ready")
        for name, (source, architecture) in MODELS.items():
            model = model_with_head(hub_model(source), architecture)
            yield from measure(bench, f"imported {name}", model, servers)
