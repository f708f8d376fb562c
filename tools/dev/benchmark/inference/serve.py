"""A baseline's process for question answering. Like `kiln run --input -`, it serves JSON Lines.

A line with `requests`, `batch_size` and `as_written` is a whole job, and gets a list of answers.
This file imports no more than a deployment would, because the workload `start` times its imports.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.baselines import Array, Forward, Inputs, Setup
from benchmark.inference import question_answering
from benchmark.inference.question_answering import Answer, Request


def pad(windows: list[Any], min_width: int = 0) -> Inputs:
    ids = np.zeros((len(windows), max(min_width, *map(len, windows))), np.int64)
    mask = np.zeros_like(ids)
    for row, window in enumerate(windows):
        ids[row, : len(window)] = window.ids
        mask[row, : len(window)] = 1
    return {"input_ids": ids, "attention_mask": mask}


class Streams:
    """Cuts work into batches, and spreads those over the streams."""

    def __init__(self, setup: Setup) -> None:
        self.spread = ThreadPoolExecutor(setup.streams).map if setup.streams > 1 else map

    def run(self, work: Callable[[list[Any]], Any], items: list[Any], size: int) -> list[Any]:
        batches = [items[i : i + size] for i in range(0, len(items), size)]
        return [result for results in self.spread(work, batches) for result in results]


class Batcher:
    """Runs encodings in padded batches."""

    def __init__(self, forward: Forward, setup: Setup) -> None:
        self.forward, self.streams = forward, Streams(setup)

    def run_batch(self, windows: list[Any], min_width: int) -> Array:
        """Start and end logits are stacked in the last dimension."""
        outputs = self.forward(pad(windows, min_width))
        return np.stack(outputs, -1) if len(outputs) > 1 else outputs[0]

    def run(self, encodings: list[Any], batch_size: int, padded_to: int = 0) -> list[Array]:
        """Each encoding's output. With `padded_to`, the batches follow the order of the input."""
        # Longest first: little padding, and the streams finish together.
        order = encodings if padded_to else sorted(encodings, key=len, reverse=True)
        rows = self.streams.run(lambda batch: self.run_batch(batch, padded_to), order, batch_size)
        outputs = {id(encoding): row for encoding, row in zip(order, rows, strict=True)}
        return [outputs[id(encoding)] for encoding in encodings]


class Pipeline:
    def __init__(self, baseline: Any, setup: Setup) -> None:
        self.batcher = Batcher(baseline.load(setup), setup)
        self.tokenizer = question_answering.load_tokenizer(setup.model)

    def answer(
        self, requests: list[Request], batch_size: int = 1, as_written: bool = False
    ) -> list[Answer]:
        groups = question_answering.split_into_windows(self.tokenizer, requests)
        windows = [window for group in groups for window in group]
        logits = iter(
            self.batcher.run(windows, batch_size, as_written * question_answering.MAX_LENGTH)
        )
        return [
            question_answering.choose_answer(
                request["context"], group, [next(logits) for _ in group]
            )
            for request, group in zip(requests, groups, strict=True)
        ]


def serve(make_pipeline: Callable[[Any, Setup], Any]) -> None:
    """`make_pipeline` takes the baseline's module."""
    baseline, model, export, precision, streams, threads = sys.argv[1:]
    # What the libraries print must not be mistaken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    setup = Setup(Path(model), Path(export), precision, int(streams), int(threads))
    pipeline = make_pipeline(importlib.import_module(f"benchmark.baselines.{baseline}"), setup)
    for line in sys.stdin:
        job = json.loads(line)
        reply = pipeline.answer(**job) if "requests" in job else pipeline.answer([job])[0]
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(Pipeline)
