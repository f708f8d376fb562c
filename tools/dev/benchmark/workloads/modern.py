"""ModernBERT-base and DeBERTa-v3-base: classifying SST-2, and a step of fine-tuning on SQuAD."""

import dataclasses
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmark.bench import Bench, cached, hub_model
from benchmark.inference.throughput import TextTask, TextThroughput
from benchmark.report import Table
from benchmark.training.step import BERT_BASE, measure_step
from benchmark.workloads import classify, finetune

INFERENCE_TARGETS, TRAINING_TARGETS = (1.3,), (1.7,)

DEBERTA_V3_BASE = {
    "model_type": "deberta-v2",
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "vocab_size": 128100,
    "max_position_embeddings": 512,
    "relative_attention": True,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": "p2c|c2p",
    "max_relative_positions": -1,
    "position_biased_input": False,
    "type_vocab_size": 0,
    "layer_norm_eps": 1e-7,
}


class ModernClassification(TextTask):
    MODEL, ARCHITECTURE = "answerdotai/ModernBERT-base", "ModernBertForSequenceClassification"


class DebertaClassification(TextTask):
    """All its weights are fresh, and its tokenizer is BERT's."""

    ARCHITECTURE = "DebertaV2ForSequenceClassification"

    @classmethod
    def source(cls) -> Path:
        def write(directory: Path) -> None:
            shutil.copy(hub_model(BERT_BASE) / "tokenizer.json", directory)
            tokenizer = {"tokenizer_class": "BertTokenizer", "model_max_length": 512}
            (directory / "tokenizer_config.json").write_text(json.dumps(tokenizer))
            (directory / "config.json").write_text(json.dumps(DEBERTA_V3_BASE))

        return cached("deberta", (DEBERTA_V3_BASE, BERT_BASE), write)


def measure(bench: Bench, name: str, task: TextTask, cls_only: bool) -> Iterator[Table]:
    throughput = TextThroughput(task, classify.read_texts(bench), cls_only)
    table = throughput.run(f"{name} classify", "texts", INFERENCE_TARGETS, [])
    yield dataclasses.replace(table, peak_fractions=())
    step = dataclasses.replace(
        finetune.workload(bench),
        name=f"{name} finetune",
        source=task.source(),
        architecture=task.ARCHITECTURE.replace("SequenceClassification", "QuestionAnswering"),
        targets=TRAINING_TARGETS,
    )
    yield dataclasses.replace(measure_step(bench, step), peak_fractions=())


def run(bench: Bench) -> Iterator[Table]:
    # ModernBERT's classifier takes the mean of all tokens, and DeBERTa's takes the first.
    yield from measure(bench, "modern", ModernClassification(bench), cls_only=False)
    yield from measure(bench, "modern deberta", DebertaClassification(bench), cls_only=True)
