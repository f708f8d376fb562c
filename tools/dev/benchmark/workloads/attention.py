"""Kiln's attention kernels alone, as `kiln profile` times them within real models."""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmark.bench import Bench, execute, hub_model, log_progress
from benchmark.inference.task import InferenceTask
from benchmark.report import Entry, Table
from benchmark.workloads.embed import SentenceEmbedding

PRECISIONS = ("fp32",)


class Case(NamedTuple):
    model: str
    is_training: bool
    sequences: int
    tokens: int
    peak_target: float


CASES = [
    Case(SentenceEmbedding.MODEL, False, 256, 16, 0.5),
    Case(SentenceEmbedding.MODEL, False, 128, 32, 0.5),
    Case(InferenceTask.MODEL, False, 80, 25, 0.5),
    Case(InferenceTask.MODEL, False, 4, 384, 0.8),
    Case(InferenceTask.MODEL, False, 4, 512, 0.8),
    Case(InferenceTask.MODEL, True, 2, 384, 0.72),
    Case(InferenceTask.MODEL, True, 2, 512, 0.72),
]


def measure_gflops(bench: Bench, artifact: Path, case: Case) -> float:
    batch = ("-b", case.sequences, "--steps", 1 if bench.quick else 3)
    profile = json.loads(execute(bench.kiln("profile", artifact, *batch, "--json", "-")))
    kernels = [one for one in profile["operations"] if one["kind"] == "attention"]
    return float(sum(one["flops"] for one in kernels) / sum(one["ms"] for one in kernels) / 1e6)


def measure(bench: Bench, case: Case) -> Table:
    phase = "training" if case.is_training else "inference"
    name = f"attention in {phase} at {case.sequences} x {case.tokens} tokens"
    log_progress(name)
    kiln = Entry("Kiln", "kiln", case.model)
    with kiln.attempt():
        flags = ("--inference", not case.is_training, "--max_seq_length", case.tokens)
        timer = partial(measure_gflops, bench, bench.compile(hub_model(case.model), *flags), case)
        kiln.rounds = [kiln.run_round(timer, bench.measure_peak) for _ in range(bench.rounds)]
    table = Table(name, bench.precision, "GFLOP/s", (), [kiln], peak_target=case.peak_target)
    table.add_rates(1e9)
    return table


def run(bench: Bench) -> list[Table]:
    return [measure(bench, case) for case in CASES]
