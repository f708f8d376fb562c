"""Throughput on every 40th question of SQuAD's development set, from text to answers."""

import json
from contextlib import closing
from typing import Any

from benchmark.bench import Bench, data_file
from benchmark.flops import encoder_flops
from benchmark.inference.question_answering import Request, load_tokenizer, split_into_windows
from benchmark.inference.task import EAGER, Contest
from benchmark.inference.throughput import Race, Screening
from benchmark.report import Entry, Table
from benchmark.server import Server

PRECISIONS = ("fp32", "bf16", "int8")
TARGETS, INT8_TARGETS = (1.1, 1.25), (1.1, 1.3)
AS_WRITTEN_BATCH = 32


def read_questions(step: int) -> list[Request]:
    articles = json.loads(data_file("squad/dev-v1.1.json").read_bytes())["data"]
    return [
        {"question": question["question"], "context": paragraph["context"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ][::step]


def as_written(race: Race, windows: list[list[Any]]) -> float:
    """Every padded window costs the same, so one batch stands for all."""
    chosen = [i for i in race.everything if len(windows[i]) == 1][:AS_WRITTEN_BATCH]
    with closing(Server(race.contest.command(EAGER))) as server:
        race.seconds(server, chosen[:2], batch_size=AS_WRITTEN_BATCH, as_written=True)
        seconds = race.seconds(server, chosen, batch_size=AS_WRITTEN_BATCH, as_written=True)
    return len(race.requests) / (seconds / len(chosen) * sum(map(len, windows)))


def run(bench: Bench) -> list[Table]:
    requests = read_questions(400 if bench.quick else 40)
    contest = Contest(bench)
    windows = split_into_windows(load_tokenizer(contest.model), requests)
    flops = [sum(encoder_flops(contest.model, len(w)) for w in group) for group in windows]
    screening = Screening(4, [1], [4]) if bench.quick else Screening(8, [1, 2, 4], [2, 8])
    race = Race(contest, requests, flops, screening)

    scripts = []
    if bench.precision != "int8" and bench.times_script:
        scripts = [Entry("PyTorch as written", "as written", "batches of 32, padded to 384")]
        with scripts[0].attempt():
            scripts[0].estimate = as_written(race, windows)
    targets = INT8_TARGETS if bench.precision == "int8" else TARGETS
    table = race.run("squad", "questions", targets, scripts)
    table.notes.append("An estimate is scaled from the screening or, as written, from one batch.")
    return [table]
