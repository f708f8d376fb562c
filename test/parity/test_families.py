"""Each text family with each head gives PyTorch's outputs and gradients."""

import json

import numpy as np
import pytest
from heads import FAMILIES, PAIRS, Subject
from trainee import usually

from harness.answers import run_tensors


@pytest.mark.parametrize(
    ("family", "head", "level"),
    usually(
        ("bert", "classes", "-O2"),
        ("distilbert", "several", "-O2"),
        ("roberta", "score", "-O2"),
        ("xlm-roberta", "clm", "-O2"),
        ("mpnet", "tags", "-O2"),
        ("modernbert", "classes", "-O2"),
        ("modernbert", "spans", "-O0"),
        ("deberta-v2", "spans", "-O2"),
        ("deberta-v2", "classes", "-O0"),
        ("nomic_bert", "mlm", "-O2"),
        ("gte", "classes", "-O2"),
        ("qwen3", "classes", "-O2"),
        ("qwen3", "spans", "-O0"),
        ("gemma3_text", "clm", "-O2"),
        among=[(*pair, o) for pair in PAIRS for o in ("-O2", "-O0") if pair[1] != "states"],
    ),
)
def test_training(kiln, tmp_path, family, head, level):
    Subject(kiln, family, head, tmp_path).assert_training(level)


@pytest.mark.parametrize(
    ("family", "head", "level"),
    usually(
        ("camembert", "spans", "-O2"),
        ("electra", "mlm", "-O2"),
        ("electra", "classes", "-O0"),
        ("mpnet", "states", "-O2"),
        ("modernbert", "mlm", "-O2"),
        ("deberta-v2", "mlm", "-O2"),
        ("gte", "mlm", "-O2"),
        ("qwen3", "tags", "-O2"),
        ("gemma3_text", "score", "-O2"),
        among=[(*pair, level) for pair in PAIRS for level in ("-O2", "-O0")],
    ),
)
def test_inference(kiln, tmp_path, family, head, level):
    Subject(kiln, family, head, tmp_path).assert_inference(level)


@pytest.mark.parametrize(
    ("family", "head"),
    usually(
        ("mpnet", "classes"),
        ("modernbert", "tags"),
        ("deberta-v2", "tags"),
        ("qwen3", "clm"),
        among=PAIRS,
    ),
)
def test_two_tensor_ranks(kiln, tmp_path, family, head):
    subject = Subject(kiln, family, head, tmp_path, heads=4)
    check = subject.assert_inference if head == "states" else subject.assert_training
    check("--tensor-parallel", 2)


@pytest.mark.full
def test_electra_with_embeddings_as_wide_as_its_layers(kiln, tmp_path):
    Subject(kiln, "electra", "mlm", tmp_path, embedding_size=72).assert_training()


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("roberta", "classes"),
        ("bert", "several"),
        ("mpnet", "tags"),
        ("modernbert", "classes"),
        ("deberta-v2", "classes"),
        ("gte", "tags"),
        ("qwen3", "tags"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--gradient_checkpointing",), ("--bf16",)])
def test_dropout_survives_pruning_and_recomputation(kiln, tmp_path, family, head, flags):
    """`verify` compares with -O0, which neither prunes nor recomputes, under the same masks."""
    subject = Subject(kiln, family, head, tmp_path, dropout=0.2)
    assert "gradients of all" in kiln("verify", "-p", subject.compile(*flags)).stdout


@pytest.mark.parametrize(
    ("family", "precision"),
    usually(
        ("deberta-v2", "int8"),
        ("qwen3", "bf16"),
        ("modernbert", "int16"),
        among=[(f, p) for f in FAMILIES for p in ("bf16", "fp16", "int16", "int8")],
    ),
)
def test_narrow_precisions_agree_with_fp32(kiln, tmp_path, family, precision):
    subject = Subject(kiln, family, "classes", tmp_path)
    assert (
        "agrees"
        in kiln("verify", "-p", subject.compile("--inference", "--precision", precision)).stdout
    )


@pytest.mark.full
def test_a_dropout_that_is_called_twice_draws_two_masks(kiln, tmp_path):
    subject = Subject(kiln, "roberta", "classes", tmp_path, classifier_dropout=0.5)
    tensors = {"input_ids": np.array([[5, 6, 7]]), "labels": np.array([1])}
    outputs = run_tensors(kiln, subject.compile(), tensors, tmp_path)
    first, second = (outputs[f"grad.classifier.{n}.weight"].any(0) for n in ("dense", "out_proj"))
    assert all(0.25 < mask.mean() < 0.75 for mask in (first, second, first == second))


def test_roberta_has_fewer_positions_than_rows(kiln, tmp_path):
    config = {"model_type": "roberta", "max_position_embeddings": 514}
    (tmp_path / "config.json").write_text(json.dumps(config))
    command = ("compile", "--config_name", tmp_path, "--task_name", "mlm", "-o", tmp_path / "a.pef")
    kiln.fails(*command, "--max_seq_length", 513, saying="at most 512")


@pytest.mark.parametrize(
    ("config", "flags", "saying"),
    [
        ({"model_type": "gpt2", "architectures": ["GPT2Stack"]}, (), ["GPT2Stack", "causal-lm"]),
        ({"architectures": ["BertForMultipleChoice"]}, (), ["BertForMultipleChoice", "fill-mask"]),
        ({"architectures": ["BertModel"]}, ("--pooling", "none"), "--inference"),
        ({"model_type": "mpnet"}, ("--task_name", "clm"), "no causal form"),
        ({"model_type": "mpnet", "relative_attention_num_buckets": 8}, (), "num_buckets"),
        ({"model_type": "roberta", "pad_token_id": None}, (), "pad_token_id"),
        ({"id2label": {"0": "a", "2": "b"}}, ("--task_name", "text-classification"), "id2label"),
        ({"problem_type": "ranking"}, ("--task_name", "text-classification"), "problem_type"),
        ({}, ("--task_name", "squad", "--num_labels", 3), "--num_labels is for classification"),
        ({}, ("--task_name", "squad", "--pooling", "cls"), "--pooling is for feature-extraction"),
    ],
)
def test_what_cannot_be_compiled_is_named(kiln, tmp_path, config, flags, saying):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"} | config))
    kiln.fails(
        "compile", "--config_name", tmp_path, "-o", tmp_path / "a.pef", *flags, saying=saying
    )
