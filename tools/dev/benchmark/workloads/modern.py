"""ModernBERT-base with fresh heads: classifying SST-2, and a step of fine-tuning on SQuAD."""

import dataclasses
from collections.abc import Iterator

from benchmark.bench import Bench, hub_model
from benchmark.inference.throughput import TextTask, TextThroughput
from benchmark.report import Table
from benchmark.training.step import measure_step
from benchmark.workloads import classify, finetune

INFERENCE_TARGETS, TRAINING_TARGETS = (1.3,), (1.7,)


class ModernClassification(TextTask):
    MODEL, ARCHITECTURE = "answerdotai/ModernBERT-base", "ModernBertForSequenceClassification"


def run(bench: Bench) -> Iterator[Table]:
    task = ModernClassification(bench)
    throughput = TextThroughput(task, classify.read_texts(bench), cls_only=False)
    table = throughput.run("modern classify", "texts", INFERENCE_TARGETS, [])
    yield dataclasses.replace(table, peak_fractions=())
    step = dataclasses.replace(
        finetune.workload(bench),
        name="modern finetune",
        source=hub_model(task.MODEL),
        architecture="ModernBertForQuestionAnswering",
        targets=TRAINING_TARGETS,
    )
    yield dataclasses.replace(measure_step(bench, step), peak_fractions=())
