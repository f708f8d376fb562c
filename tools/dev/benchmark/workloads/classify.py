"""Throughput on SST-2's development set, from text to labels."""

from benchmark.bench import Bench, data_file
from benchmark.inference.metrics import accuracy
from benchmark.inference.throughput import AS_WRITTEN_BATCH, TextTask, TextThroughput
from benchmark.report import Table

PRECISIONS = ("fp32", "bf16", "int16", "int8")
TARGETS = (1.3, 1.5)
LABELS = {"0": "NEGATIVE", "1": "POSITIVE"}


class TextClassification(TextTask):
    MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def read_rows(bench: Bench) -> list[list[str]]:
    rows = data_file("sst2/dev.tsv").read_text().splitlines()[1:]
    return [row.split("\t") for row in rows][:: 20 if bench.quick else 1]


def read_texts(bench: Bench) -> list[str]:
    return [text for text, _ in read_rows(bench)]


def run(bench: Bench) -> list[Table]:
    rows = read_rows(bench)
    texts = [text for text, _ in rows]
    throughput = TextThroughput(TextClassification(bench), texts, cls_only=True)
    script = throughput.as_written("The pipeline as written", AS_WRITTEN_BATCH)
    metric = accuracy([LABELS[label] for _, label in rows])
    return [throughput.run("classify", "texts", TARGETS, script, metric)]
