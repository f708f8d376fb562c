"""A peer's process: answers questions, one line of JSON for another, as `kiln run --input -` does.

A line with `requests`, `batch_size` and `as_written` is a whole job, and gets a list of answers.
This file imports no more than a deployment would, since `start` counts its imports.
"""

import importlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmark import answering
from benchmark.answering import Answer, Request
from benchmark.peers import Forward, Logits, Setup


class Pipeline:
    def __init__(self, forward: Forward, setup: Setup) -> None:
        self.forward = forward
        self.tokenizer = answering.load_tokenizer(setup.model)
        self.streams = ThreadPoolExecutor(setup.streams) if setup.streams > 1 else None

    def run_batch(self, windows: list[Any], least_width: int) -> Logits:
        ids = np.zeros((len(windows), max(least_width, *map(len, windows))), np.int64)
        mask = np.zeros_like(ids)
        for row, window in enumerate(windows):
            ids[row, : len(window)] = window.ids
            mask[row, : len(window)] = 1
        return self.forward(ids, mask)

    def answer(
        self, requests: list[Request], batch_size: int = 1, as_written: bool = False
    ) -> list[Answer]:
        groups = answering.split_into_windows(self.tokenizer, requests)
        windows = [window for group in groups for window in group]
        if not as_written:
            # Longest first: little padding, and the streams finish together.
            windows.sort(key=len, reverse=True)
        width = answering.MAX_LENGTH if as_written else 0
        batches = [windows[i : i + batch_size] for i in range(0, len(windows), batch_size)]
        spread = self.streams.map if self.streams else map
        results = spread(lambda batch: self.run_batch(batch, width), batches)
        rows = (row for result in results for row in result)
        logits = {id(window): row for window, row in zip(windows, rows, strict=True)}
        return [
            answering.choose_answer(request["context"], group, [logits[id(w)] for w in group])
            for request, group in zip(requests, groups, strict=True)
        ]


def main(peer: str, model: str, export: str, precision: str, streams: str, threads: str) -> None:
    # What the libraries print must not pass for an answer.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    setup = Setup(Path(model), Path(export), precision, int(streams), int(threads))
    pipeline = Pipeline(importlib.import_module(f"benchmark.peers.{peer}").load(setup), setup)
    for line in sys.stdin:
        job = json.loads(line)
        reply = pipeline.answer(**job) if "requests" in job else pipeline.answer([job])[0]
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
