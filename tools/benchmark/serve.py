"""A peer's process: answers questions, one line of JSON for another, as `kiln run --input -` does.

A line with `requests`, `batch_size` and `as_written` is a whole job, and gets a list of answers.
This file imports no more than a deployment would, since `start` counts its imports.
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

from benchmark import answering
from benchmark.answering import Answer, Request
from benchmark.peers import Forward, Logits, Setup


class Batcher:
    """Pads encodings into batches, and spreads those over the streams."""

    def __init__(self, forward: Forward, setup: Setup) -> None:
        self.forward = forward
        self.streams = ThreadPoolExecutor(setup.streams) if setup.streams > 1 else None

    def run_batch(self, windows: list[Any], least_width: int) -> Logits:
        ids = np.zeros((len(windows), max(least_width, *map(len, windows))), np.int64)
        mask = np.zeros_like(ids)
        for row, window in enumerate(windows):
            ids[row, : len(window)] = window.ids
            mask[row, : len(window)] = 1
        return self.forward(ids, mask)

    def run(self, encodings: list[Any], batch_size: int, padded_to: int = 0) -> list[Logits]:
        """Each encoding's output. With `padded_to`, the batches follow the order of the input."""
        # Longest first: little padding, and the streams finish together.
        order = encodings if padded_to else sorted(encodings, key=len, reverse=True)
        batches = [order[i : i + batch_size] for i in range(0, len(order), batch_size)]
        spread = self.streams.map if self.streams else map
        results = spread(lambda batch: self.run_batch(batch, padded_to), batches)
        rows = (row for result in results for row in result)
        outputs = {id(encoding): row for encoding, row in zip(order, rows, strict=True)}
        return [outputs[id(encoding)] for encoding in encodings]


class Pipeline:
    def __init__(self, forward: Forward, setup: Setup) -> None:
        self.batcher = Batcher(forward, setup)
        self.tokenizer = answering.load_tokenizer(setup.model)

    def answer(
        self, requests: list[Request], batch_size: int = 1, as_written: bool = False
    ) -> list[Answer]:
        groups = answering.split_into_windows(self.tokenizer, requests)
        windows = [window for group in groups for window in group]
        logits = iter(self.batcher.run(windows, batch_size, as_written * answering.MAX_LENGTH))
        return [
            answering.choose_answer(request["context"], group, [next(logits) for _ in group])
            for request, group in zip(requests, groups, strict=True)
        ]


def serve(make_pipeline: Callable[[Forward, Setup], Any]) -> None:
    peer, model, export, precision, streams, threads = sys.argv[1:]
    # What the libraries print must not pass for an answer.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    setup = Setup(Path(model), Path(export), precision, int(streams), int(threads))
    pipeline = make_pipeline(importlib.import_module(f"benchmark.peers.{peer}").load(setup), setup)
    for line in sys.stdin:
        job = json.loads(line)
        reply = pipeline.answer(**job) if "requests" in job else pipeline.answer([job])[0]
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(Pipeline)
