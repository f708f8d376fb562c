"""Throughput on both sentences of each pair in STS-B's development set, from text to a matrix."""

import csv
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.bench import Bench, data_file, execute
from benchmark.inference.metrics import spearman
from benchmark.inference.question_answering import Answer
from benchmark.inference.throughput import AS_WRITTEN_BATCH, TextTask, TextThroughput
from benchmark.report import Table

PRECISIONS = ("fp32", "bf16", "int16", "int8")
TARGETS, INT8_TARGETS = (1.2, 1.4), (1.2, 1.5)


class SentenceEmbedding(TextTask):
    MODEL = "sentence-transformers/all-MiniLM-L6-v2"

    def answers_in(self, reply: Any) -> list[Answer]:
        return [{"embedding": row} for row in np.load(reply).tolist()]

    def kiln_job(self, lines: Path) -> tuple[list[Answer], float]:
        matrix = self.bench.scratch / "embeddings.npy"
        start = time.perf_counter()
        execute(self.bench.kiln("run", "-p", self.artifact, "--input", lines, "--output", matrix))
        seconds = time.perf_counter() - start
        return self.answers_in(matrix), seconds

    def agrees(self, given: Answer, right: Answer, tolerance: float) -> bool:
        return math.dist(given["embedding"], right["embedding"]) <= tolerance


def run(bench: Bench) -> list[Table]:
    with data_file("stsb/dev.csv").open(newline="") as file:
        pairs = list(csv.reader(file))[:: 20 if bench.quick else 1]
    texts = [text for pair in pairs for text in pair[:2]]
    throughput = TextThroughput(SentenceEmbedding(bench), texts, cls_only=False)
    targets = INT8_TARGETS if bench.precision == "int8" else TARGETS
    script = throughput.as_written("sentence-transformers", AS_WRITTEN_BATCH)
    metric = spearman([float(pair[2]) for pair in pairs])
    return [throughput.run("embed", "texts", targets, script, metric)]
