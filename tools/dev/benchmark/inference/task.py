"""Runs one model in Kiln and in each baseline, and checks their answers against PyTorch's."""

import importlib
import inspect
import json
import math
import os
import pkgutil
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmark import baselines, machine
from benchmark.bench import Bench, BenchError, cached, execute, hub_model, model_with_head
from benchmark.inference.question_answering import Answer, Request, load_tokenizer
from benchmark.report import Entry
from benchmark.server import Server

EAGER = "torch_eager"
EXPORT = (sys.executable, "-m", "benchmark.inference.export")

# For each precision: the absolute tolerance of a score, and the fraction of answers that may differ
# from the reference anyway, because rounding can reorder spans that nearly tie.
TOLERANCES = {
    "fp32": (0.01, 0.005),
    "int16": (0.01, 0.005),
    "bf16": (0.1, 0.05),
    "int8": (0.4, 0.25),
}

# The answer occurs only in the opening, so that no two spans tie.
OPENING = "The potter lit the kiln at dawn and fed it with pine until the bricks began to glow. "
FILLER = (
    "Soon the glaze had melted, and her apprentice sealed the door with wet clay. "
    "They drew out forty bowls, of which only two had cracked. "
)


class InferenceTask:
    """Question answering. Subclasses replace the model and the comparison for other tasks."""

    MODEL = "distilbert/distilbert-base-cased-distilled-squad"
    # The module that a baseline's process runs.
    SERVE = "benchmark.inference.serve"

    # The class to load MODEL as, if not its own, and the flags of its compile.
    ARCHITECTURE = ""
    FLAGS: tuple[str, ...] = ()

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.model = self.source()
        if self.ARCHITECTURE:
            self.model = model_with_head(self.model, self.ARCHITECTURE)
        self.artifact = bench.compile(self.model, "--inference", *self.FLAGS)
        # Inputs for a baseline whose int8 needs calibration. Kiln is not calibrated.
        self.calibration: list[Request] = []
        # Cached files are valid for one model, one CPU and one set of package versions.
        self.key = (str(self.model), machine.cpu_name(), *map(machine.version, machine.PACKAGES))
        self.modules = {
            found.name: importlib.import_module(f"benchmark.baselines.{found.name}")
            for found in pkgutil.iter_modules(baselines.__path__)
        }

    @classmethod
    def source(cls) -> Path:
        """A checkpoint, or a config and a tokenizer from which ARCHITECTURE draws its weights."""
        return hub_model(cls.MODEL)

    def in_fp32(self) -> "InferenceTask":
        return type(self)(self.bench.in_fp32())

    def baseline_entries(self, with_torch_compile: bool = True) -> dict[str, Entry]:
        """A new entry for each baseline that supports this model and precision."""
        return {
            baseline: Entry(module.NAME, "peer")
            for baseline, module in self.modules.items()
            if self.bench.precision in module.PRECISIONS
            and (with_torch_compile or baseline != "torch_compile")
            and baselines.read_config(self.model)["model_type"]
            not in getattr(module, "UNSUPPORTED", ())
        }

    def command(self, name: str, streams: int = 1, precision: str = "") -> list[object]:
        """The command that serves lines with "kiln" or a baseline, which has `streams` streams."""
        if name == "kiln":
            return self.bench.kiln("run", "-p", self.artifact, "--input", "-")
        precision = precision or self.bench.precision
        directory = self.export(name)
        if precision == "int8" and hasattr(self.modules[name], "quantize"):
            directory = self.quantize(name, directory)
        setup = (precision, streams, machine.cores() // streams)
        return [sys.executable, "-m", self.SERVE, name, self.model, directory, *setup]

    def export(self, baseline: str) -> Path:
        if not (exporter := self.modules[baseline].EXPORT):
            return cached(baseline, self.key, lambda _: None)
        key = (self.key, inspect.getsource(self.modules[exporter].export))
        return cached(exporter, key, lambda to: execute([*EXPORT, exporter, self.model, to]))

    def quantize(self, baseline: str, exported: Path) -> Path:
        def fill(directory: Path) -> None:
            shutil.copytree(exported, directory, dirs_exist_ok=True, copy_function=os.link)
            (directory / "requests.json").write_text(json.dumps(self.calibration))
            execute([*EXPORT, baseline, self.model, directory, directory / "requests.json"])

        source = inspect.getsource(self.modules[baseline].quantize)
        return cached(f"{baseline}-int8", (str(exported), source, self.calibration), fill)

    def reference_answers(self, requests: list[Request]) -> list[Answer]:
        """PyTorch's answers in fp32, with each window run alone."""

        def compute(directory: Path) -> None:
            with closing(Server(self.command(EAGER, machine.cores(), "fp32"))) as server:
                reply, _ = server.ask({"requests": requests})
            (directory / "answers.json").write_text(json.dumps(self.answers_in(reply)))

        directory = cached("reference", (self.key, requests), compute)
        answers: list[Answer] = json.loads((directory / "answers.json").read_text())
        return answers

    def answers_in(self, reply: Any) -> list[Answer]:
        """The answers in a baseline's reply to a whole job."""
        return list(reply)

    def kiln_job(self, lines: Path) -> tuple[list[Answer], float]:
        """Kiln's answers to a file, and the seconds of the whole command, loading included."""
        start = time.perf_counter()
        output = execute(self.bench.kiln("run", "-p", self.artifact, "--input", lines))
        seconds = time.perf_counter() - start
        return [json.loads(line) for line in output.split("\n")[:-1]], seconds

    def agrees(self, given: Answer, right: Answer, tolerance: float) -> bool:
        return all(
            math.isclose(given[key], value, abs_tol=tolerance)
            if key == "score"
            else given[key] == value
            for key, value in right.items()
        )

    def check_answers(self, answers: list[Answer], expected: list[Answer], out_of: int = 0) -> None:
        """Raises unless `answers` agree with the reference answers. If they are part of a larger
        sample, of size `out_of`, as many may differ as in that whole sample."""
        if len(answers) != len(expected):
            raise BenchError(f"{len(answers)} answers to {len(expected)} requests")
        tolerance, fraction = TOLERANCES[self.bench.precision]
        wrong = [
            (given, right)
            for given, right in zip(answers, expected, strict=True)
            if right.keys() - given.keys() or not self.agrees(given, right, tolerance)
        ]
        if len(wrong) > round(fraction * max(len(expected), out_of)):
            example = f"{wrong[0][0]!s:.200} for {wrong[0][1]!s:.200}"
            raise BenchError(f"{len(wrong)} answers differ, such as {example}")

    def request_of(self, tokens: int) -> Request:
        """A question whose window has exactly this many tokens."""
        question, context = "When did the potter light it?", OPENING + FILLER * 16
        tokenizer = load_tokenizer(self.model)
        # The window's last token is a separator.
        context = context[: tokenizer.encode(question, context).offsets[tokens - 2][1]]
        encoding = tokenizer.encode(question, context)
        assert len(encoding) == tokens and not encoding.overflowing
        return {"question": question, "context": context}
