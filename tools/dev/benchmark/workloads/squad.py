"""Throughput on every 40th question of SQuAD's development set, from text to answers."""

import json
from contextlib import closing
from typing import Any

from benchmark.bench import Bench, data_file
from benchmark.flops import encoder_flops
from benchmark.inference.metrics import squad_f1
from benchmark.inference.question_answering import Request, load_tokenizer, split_into_windows
from benchmark.inference.task import EAGER, InferenceTask
from benchmark.inference.throughput import SearchSpace, Throughput
from benchmark.report import Entry, Table
from benchmark.server import Server

PRECISIONS = ("fp32", "bf16", "int16", "int8")
TARGETS, INT8_TARGETS = (1.1, 1.25), (1.1, 1.3)
AS_WRITTEN_BATCH = 32


def read_questions(step: int) -> list[tuple[Request, list[str]]]:
    """Each request with its right answers."""
    articles = json.loads(data_file("squad/dev-v1.1.json").read_bytes())["data"]
    return [
        (
            {"question": question["question"], "context": paragraph["context"]},
            [answer["text"] for answer in question["answers"]],
        )
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ][::step]


def as_written(throughput: Throughput, windows: list[list[Any]]) -> float:
    """Every padded window costs the same, so the time of one batch is extrapolated."""
    chosen = [i for i in throughput.all_indices if len(windows[i]) == 1][:AS_WRITTEN_BATCH]
    with closing(Server(throughput.task.command(EAGER))) as server:
        throughput.ask(server, chosen[:2], batch_size=AS_WRITTEN_BATCH, as_written=True)
        _, seconds = throughput.ask(server, chosen, batch_size=AS_WRITTEN_BATCH, as_written=True)
    return len(throughput.requests) / (seconds / len(chosen) * sum(map(len, windows)))


def run(bench: Bench) -> list[Table]:
    questions = read_questions(400 if bench.quick else 40)
    requests = [request for request, _ in questions]
    task = InferenceTask(bench)
    windows = split_into_windows(load_tokenizer(task.model), requests)
    flops = [sum(encoder_flops(task.model, len(w)) for w in group) for group in windows]
    search_space = SearchSpace(4, [1], [4]) if bench.quick else SearchSpace(8, [1, 2, 4], [2, 8])
    throughput = Throughput(task, requests, flops, search_space)

    scripts = []
    if not bench.precision.startswith("int") and bench.times_script:
        scripts = [Entry("PyTorch as written", "as written", "batches of 32, padded to 384")]
        with scripts[0].attempt():
            scripts[0].estimate = as_written(throughput, windows)
    targets = INT8_TARGETS if bench.precision == "int8" else TARGETS
    metric = squad_f1([answers for _, answers in questions])
    table = throughput.run("squad", "questions", targets, scripts, metric)
    if bench.precision != "int16":
        table.notes.append("Estimates are extrapolated from the tuning sample, or from one batch.")
    return [table]
