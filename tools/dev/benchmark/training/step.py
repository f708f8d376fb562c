"""Times one optimizer step of Kiln and of PyTorch, on the same weights and examples."""

import json
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetensors.numpy import save_file

from benchmark import machine
from benchmark.bench import Bench, BenchError, cached, execute, log_progress, model_with_head
from benchmark.report import KILN_IN_FP32, MEMORY, Entry, Table
from benchmark.server import Server
from benchmark.training.batches import IGNORED, Batch, Tensors
from benchmark.training.kiln_trainer import require_same_steps, train, without_dropout

BERT_BASE = "google-bert/bert-base-uncased"
PEAK_TARGET = 0.86


@dataclass(frozen=True)
class Workload:
    name: str
    source: Path
    architecture: str
    targets: tuple[float, ...]
    examples: int
    # Takes the checkpoint and the number of examples.
    make_batch: Callable[[Path, int], Batch]
    as_written_size: int
    # The micro-batch sizes that PyTorch tries. The last is also the size of the sample they run on.
    sizes: tuple[int, ...]
    rounds: int = 3
    lora: bool = False
    # The share of the peak that Kiln should reach in fp32.
    peak_target: float | None = None


class StepBenchmark:
    def __init__(self, bench: Bench, workload: Workload) -> None:
        self.bench, self.workload = bench, workload
        self.model = model_with_head(workload.source, workload.architecture)
        # What both sides load: the model, or an adapter for it.
        self.start_point = self.model
        if workload.lora:
            saving = [sys.executable, "-m", "benchmark.save_adapter", self.model]
            self.start_point = cached("adapter", saving, lambda to: execute([*saving, to]))
        self.batch = workload.make_batch(self.model, workload.examples // (4 if bench.quick else 1))
        self.full_batch = self.save("whole", self.batch.tensors)
        self.small_batch = self.save("small", self.batch.crop(2, 32))

    def save(self, name: str, tensors: Tensors) -> str:
        save_file(tensors, self.bench.scratch / f"{name}.safetensors")
        return str(self.bench.scratch / f"{name}.safetensors")

    def start(self, entry: Entry) -> "closing[Server]":
        trainer = [sys.executable, "-m", "benchmark.training.torch_trainer"]
        return closing(Server([*trainer, self.start_point, entry.role, machine.cores()]))

    def ask(self, server: Server, file: str, size: int, **options: object) -> dict[str, float]:
        with server.running():
            job = {"file": file, "size": size, "precision": self.bench.precision} | options
            reply: dict[str, float] = server.ask(job)[0]
        return reply

    def tune(self, server: Server) -> int:
        """PyTorch's fastest micro-batch size. Times on a sample are scaled by padded tokens."""
        sizes = [size for size in self.workload.sizes if size <= len(self.batch)]
        middle = slice((len(self.batch) - sizes[-1]) // 2, (len(self.batch) + sizes[-1]) // 2)
        sample = self.save("sample", {n: t[middle] for n, t in self.batch.tensors.items()})
        lengths = sorted(self.batch.tensors["attention_mask"].sum(1), reverse=True)
        sample_lengths = sorted(self.batch.tensors["attention_mask"][middle].sum(1), reverse=True)

        def estimate(size: int) -> float:
            seconds = self.ask(server, sample, size, update=False)["seconds"]
            return float(seconds * sum(lengths[::size]) / sum(sample_lengths[::size]))

        return min(sizes, key=estimate)

    def time_torch(self, server: Server, entry: Entry, size: int) -> None:
        reply = entry.run_round(lambda: self.ask(server, self.full_batch, size))
        self.record(entry, reply["seconds"], server.peak_memory_mib())

    def record(self, entry: Entry, seconds: float, memory: float) -> None:
        entry.rounds.append(len(self.batch) / seconds)
        entry.details[MEMORY] = max(memory, entry.details.get(MEMORY, 0))

    def compile(self, *flags: object) -> Path:
        length = self.batch.tensors["input_ids"].shape[1]
        lora = ("--use_peft", self.workload.lora)
        return self.bench.compile(self.start_point, "--max_seq_length", length, *lora, *flags)

    def take_exact_steps(self, server: Server) -> list[dict[str, float]]:
        return [
            self.ask(server, self.small_batch, 2, dropout=False, precision="fp32") for _ in range(2)
        ]

    def check_losses(self, expected: list[dict[str, float]]) -> None:
        """Raises unless Kiln's steps on the small batch match PyTorch's in fp32."""
        artifact = self.compile(*without_dropout(self.model))
        steps = ("--input_tensors", self.small_batch, "--max_steps", len(expected))
        require_same_steps(self.bench, train(self.bench, artifact, *steps), expected)

    def time_kiln(self, artifact: Path, entry: Entry) -> None:
        step = ("--per_device_train_batch_size", len(self.batch), "--max_steps", 1)
        results, _, memory = entry.run_round(
            lambda: train(self.bench, artifact, *self.batch.flags, *step), self.bench.measure_peak
        )
        if results["train_samples"] != len(self.batch):
            raise BenchError(f"{results['train_samples']} examples, not {len(self.batch)}")
        self.record(entry, results["train_runtime"], memory)

    def flops(self) -> float:
        labels = self.batch.tensors.get("labels")
        rows = 0 if labels is None else int((labels[:, 1:] != IGNORED).sum())
        return self.batch.flops(json.loads((self.model / "config.json").read_text()), rows)

    def tabulate(self, entries: list[Entry]) -> Table:
        workload, precision = self.workload, self.bench.precision
        table = Table(workload.name, precision, "sequences/s", workload.targets, entries)
        if not workload.lora:
            table.add_rates(self.flops() / len(self.batch))
        table.peak_target = workload.peak_target if precision == "fp32" else None
        tokens = self.batch.tensors["attention_mask"].sum()
        table.notes.append(
            f"A round is one step on {len(self.batch)} sequences of {tokens} tokens in all."
        )
        return table


def compare_with_fp32(bench: Bench, workload: Workload) -> Table:
    """Times Kiln's step in this precision against its own in fp32."""
    sides = [
        (Entry("Kiln", "kiln"), StepBenchmark(bench, workload)),
        (Entry(KILN_IN_FP32, "peer"), StepBenchmark(bench.in_fp32(), workload)),
    ]
    baseline, exact = sides[1]
    with exact.start(baseline) as server:
        expected = exact.take_exact_steps(server)
    timers = []
    for entry, training in sides:
        with entry.attempt():
            training.check_losses(expected)
            timers.append((entry, partial(training.time_kiln, training.compile(), entry)))
    for round_number in range(bench.chosen_rounds or workload.rounds):
        log_progress(f"{workload.name}: round {round_number + 1}")
        for entry, time_step in timers:
            with entry.attempt():
                time_step()
    table = sides[0][1].tabulate([entry for entry, _ in sides])
    table.peak_fractions = ()
    return table


def measure_step(bench: Bench, workload: Workload) -> Table:
    training = StepBenchmark(bench, workload)
    library = "PEFT" if workload.lora else "PyTorch"
    kiln, baseline = Entry("Kiln", "kiln"), Entry(library, "peer")
    script = Entry(f"{library} as written", "as written")
    script.configuration = f"padded micro-batches of {workload.as_written_size}"

    with baseline.attempt(), ExitStack() as servers:
        server = servers.enter_context(training.start(baseline))
        log_progress(f"{workload.name}: comparing losses")
        expected = training.take_exact_steps(server)
        with kiln.attempt():
            training.check_losses(expected)
            artifact = training.compile()
        log_progress(f"{workload.name}: tuning {baseline.name}")
        training.ask(server, training.small_batch, 2, update=False)
        size = training.tune(server)
        baseline.configuration = f"sorted micro-batches of {size}, fused AdamW"
        if workload.lora:
            # Its memory is compared too, so the heap that larger trials left must not count.
            servers.close()
            server = servers.enter_context(training.start(baseline))
            training.ask(server, training.full_batch, size)
        for round_number in range(bench.chosen_rounds or workload.rounds):
            log_progress(f"{workload.name}: round {round_number + 1}")
            if not kiln.failure:
                with kiln.attempt():
                    training.time_kiln(artifact, kiln)
            training.time_torch(server, baseline, size)
    entries = [kiln, baseline]
    if bench.times_script:
        entries.append(script)
        log_progress(f"{workload.name}: {script.name}")
        with script.attempt(), training.start(script) as server:
            training.ask(server, training.small_batch, 2)
            training.time_torch(server, script, workload.as_written_size)
    return training.tabulate(entries)
