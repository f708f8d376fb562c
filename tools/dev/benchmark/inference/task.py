"""What the workloads on one model share: the contestants and the oracle. A Contest answers
questions, and its subclasses do other tasks."""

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
from benchmark.bench import Bench, BenchError, cached, execute, hub_model
from benchmark.inference.question_answering import Answer, Request, load_tokenizer
from benchmark.report import Entry
from benchmark.server import Server

EAGER = "torch_eager"
EXPORT = (sys.executable, "-m", "benchmark.inference.export")

# How far a score may lie from the oracle's, and the share of answers that may differ all the same,
# since rounding can reorder spans that nearly tie.
AGREEMENT = {"fp32": (0.01, 0.005), "bf16": (0.1, 0.05), "int8": (0.4, 0.25)}

# The answer stands in the opening alone, so that no two spans tie.
OPENING = "The potter lit the kiln at dawn and fed it with pine until the bricks began to glow. "
FILLER = (
    "Soon the glaze had melted, and her apprentice sealed the door with wet clay. "
    "They drew out forty bowls, of which only two had cracked. "
)


class Contest:
    MODEL = "distilbert/distilbert-base-cased-distilled-squad"
    # The module of a peer's process.
    SERVE = "benchmark.inference.serve"

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.model = hub_model(self.MODEL)
        self.artifact = bench.compile(self.model, "--inference")
        # For a peer whose int8 needs calibration. Kiln gets none.
        self.calibration: list[Request] = []
        # Cached files hold for one model, one processor and one set of versions.
        self.key = (str(self.model), machine.processor(), *map(machine.version, machine.PACKAGES))
        self.modules = {
            found.name: importlib.import_module(f"benchmark.baselines.{found.name}")
            for found in pkgutil.iter_modules(baselines.__path__)
        }

    def peers(self, compiling: bool = True) -> dict[str, Entry]:
        """A new entry for each peer that has the precision. torch.compile takes long to start."""
        return {
            peer: Entry(module.NAME, "peer")
            for peer, module in self.modules.items()
            if self.bench.precision in module.PRECISIONS
            and (compiling or peer != "torch_compile")
            and baselines.read_config(self.model)["model_type"] not in getattr(module, "LACKS", ())
        }

    def command(self, contestant: str, streams: int = 1, precision: str = "") -> list[object]:
        """Serves lines with "kiln" or with a peer, whose cores are divided among `streams`."""
        if contestant == "kiln":
            return self.bench.kiln("run", "-p", self.artifact, "--input", "-")
        precision = precision or self.bench.precision
        folder = self.export(contestant)
        if precision == "int8" and hasattr(self.modules[contestant], "quantize"):
            folder = self.quantize(contestant, folder)
        setup = (precision, streams, machine.cores() // streams)
        return [sys.executable, "-m", self.SERVE, contestant, self.model, folder, *setup]

    def export(self, peer: str) -> Path:
        if not (exporter := self.modules[peer].EXPORT):
            return cached(peer, self.key, lambda _: None)
        key = (self.key, inspect.getsource(self.modules[exporter].export))
        return cached(exporter, key, lambda to: execute([*EXPORT, exporter, self.model, to]))

    def quantize(self, peer: str, exported: Path) -> Path:
        def fill(folder: Path) -> None:
            shutil.copytree(exported, folder, dirs_exist_ok=True, copy_function=os.link)
            (folder / "requests.json").write_text(json.dumps(self.calibration))
            execute([*EXPORT, peer, self.model, folder, folder / "requests.json"])

        source = inspect.getsource(self.modules[peer].quantize)
        return cached(f"{peer}-int8", (str(exported), source, self.calibration), fill)

    def oracle(self, requests: list[Request]) -> list[Answer]:
        """PyTorch's answers in fp32, with each window run alone."""

        def compute(folder: Path) -> None:
            with closing(Server(self.command(EAGER, machine.cores(), "fp32"))) as server:
                reply, _ = server.ask({"requests": requests})
            (folder / "answers.json").write_text(json.dumps(self.answers_in(reply)))

        folder = cached("oracle", (self.key, requests), compute)
        answers: list[Answer] = json.loads((folder / "answers.json").read_text())
        return answers

    def answers_in(self, reply: Any) -> list[Answer]:
        """Those of a peer's reply to a whole job."""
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

    def compare(self, answers: list[Answer], expected: list[Answer]) -> None:
        """Raises unless `answers` agree with the oracle's."""
        if len(answers) != len(expected):
            raise BenchError(f"{len(answers)} answers to {len(expected)} requests")
        tolerance, share = AGREEMENT[self.bench.precision]
        wrong = [
            (given, right)
            for given, right in zip(answers, expected, strict=True)
            if right.keys() - given.keys() or not self.agrees(given, right, tolerance)
        ]
        if len(wrong) > round(share * len(expected)):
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
