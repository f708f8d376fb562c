"""Fine-tuning BERT-base on SQuAD: batch 32, with dropout, clipping and AdamW."""

from dataclasses import replace

from benchmark import machine
from benchmark.bench import Bench, hub_model
from benchmark.report import Table
from benchmark.training import batches
from benchmark.training.step import (
    BERT_BASE,
    PEAK_TARGET,
    Workload,
    compare_with_fp32,
    measure_step,
)

PRECISIONS = ("fp32", "bf16", "int16")
MEMORY_TARGET = 0.5


def workload(bench: Bench) -> Workload:
    return Workload(
        name="finetune",
        source=hub_model(BERT_BASE),
        architecture="BertForQuestionAnswering",
        targets=(1.3, 1.5),
        examples=32,
        make_batch=lambda model, count: batches.questions(model, count, bench.scratch),
        as_written_size=8,
        sizes=(1, 2, 4, 8),
    )


def run(bench: Bench) -> list[Table]:
    if bench.precision == "int16":
        targets = machine.int16_targets(1.4, 1.15)
        return [compare_with_fp32(bench, replace(workload(bench), targets=targets))]
    table = measure_step(bench, replace(workload(bench), peak_target=PEAK_TARGET))
    table.compare_memory("as written", "the script's", MEMORY_TARGET)
    return [table]
