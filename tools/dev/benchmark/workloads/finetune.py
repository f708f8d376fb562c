"""Fine-tuning BERT-base on SQuAD: batch 32, with dropout, clipping and AdamW."""

from benchmark.bench import Bench, hub_model
from benchmark.report import Table
from benchmark.training import batches
from benchmark.training.step import BERT_BASE, Workload, measure_step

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
    table = measure_step(bench, workload(bench))
    table.compare_memory("as written", "the script's", MEMORY_TARGET)
    return [table]
