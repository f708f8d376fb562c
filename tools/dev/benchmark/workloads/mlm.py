"""Masked language modelling with BERT-base on WikiText-2: 16 blocks of 128, accumulated twice."""

from benchmark.bench import Bench, hub_model
from benchmark.report import Table
from benchmark.training import batches
from benchmark.training.step import BERT_BASE, PEAK_TARGET, Workload, measure_step


def run(bench: Bench) -> list[Table]:
    workload = Workload(
        name="mlm",
        source=hub_model(BERT_BASE),
        architecture="BertForMaskedLM",
        targets=(1.4, 1.7),
        examples=32,
        make_batch=lambda model, count: batches.blocks(model, count, 128, masked=True),
        as_written_size=16,
        sizes=(2, 4, 8, 16),
        peak_target=PEAK_TARGET,
    )
    return [measure_step(bench, workload)]
