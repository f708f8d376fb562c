"""A LoRA adapter, alone or beside its base model's weights, gives the answers of the PeftModel."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance
from sentence_transformers import SentenceTransformer
from trainee import slow

from harness.answers import run_tensors
from harness.directories import (
    PAIR_ROWS,
    TEXT_ROWS,
    TEXTS,
    add_adapter,
    compile_command,
    compile_directory,
    field,
    load_model,
    rewrite_tensors,
    row_logits,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
    update_json,
)
from harness.signals import save_vit

TASK = "text-classification"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("base"), TASK)


@pytest.fixture(scope="module")
def artifact(kiln, base):
    return compile_directory(kiln, base)


def save_adapter(base, directory, **settings):
    """Returns the logits of the PeftModel, which differ from its base model's."""
    plain = row_logits(load_model(base, TASK), base, PAIR_ROWS)
    adapted = add_adapter(load_model(base, TASK), **settings)
    adapted.save_pretrained(directory)
    expected = np.array(row_logits(adapted, base, PAIR_ROWS))
    assert distance(expected, plain) > 50 * FP32_TOLERANCE
    return expected


@pytest.mark.parametrize(
    "settings",
    [
        {"task_type": "SEQ_CLS"},
        {"task_type": "SEQ_CLS", "bias": "all", "modules_to_save": ["LayerNorm", "pooler"]},
        {"target_modules": "all-linear", "use_rslora": True},
        {"target_modules": ["query", "dense", "word_embeddings"], "use_dora": True},
        {"target_modules": r".*\.1\..*(key|value)", "lora_bias": True, "bias": "all"},
        {"rank_pattern": {r"0\.attention.self.query": 5}, "alpha_pattern": {"value": 11}},
        {"layers_to_transform": [1], "modules_to_save": ["LayerNorm", "pooler"]},
        {"target_modules": ["dense"], "exclude_modules": ["pooler.dense"], "bias": "lora_only"},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_an_adapter_is_merged_when_bound(kiln, base, artifact, tmp_path, settings):
    expected = save_adapter(base, tmp_path, **settings)
    found = field(kiln, artifact, "logits", PAIR_ROWS, "--model_name_or_path", tmp_path)
    assert distance(found, expected) <= FP32_TOLERANCE


def test_an_adapter_beside_the_weights(kiln, base, tmp_path):
    directory = shutil.copytree(base, tmp_path / "model")
    expected = save_adapter(base, directory, task_type="SEQ_CLS")
    update_json(directory / "adapter_config.json", base_model_name_or_path="moved/away")
    found = field(kiln, compile_directory(kiln, directory), "logits", PAIR_ROWS)
    assert distance(found, expected) <= FP32_TOLERANCE


@pytest.mark.parametrize("family", ["roberta", slow("distilbert"), slow("electra")])
def test_an_adapter_alone_brings_its_task_and_its_head(kiln, tmp_path, family):
    base = save_small_model(tmp_path / "base", "fill-mask", family)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=5)
    adapted = add_adapter(model, task_type="SEQ_CLS", target_modules="all-linear")
    adapted.save_pretrained(tmp_path / "adapter", safe_serialization=family != "roberta")
    artifact = compile_directory(kiln, tmp_path / "adapter")
    found = field(kiln, artifact, "logits", PAIR_ROWS)
    assert distance(found, row_logits(adapted, base, PAIR_ROWS)) <= FP32_TOLERANCE
    assert json.loads(kiln("inspect", "--json", artifact).stdout)["model"]["adapter_base"] == str(
        base
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["word_embeddings"]},
        slow({"target_modules": ["decoder"], "lora_bias": True}),
        slow({"modules_to_save": ["word_embeddings"]}),
        slow({"modules_to_save": ["cls"]}),
    ],
)
def test_an_adapter_changes_one_side_of_a_tie(kiln, tmp_path, settings):
    base = save_small_model(tmp_path / "base", "fill-mask")
    adapted = add_adapter(load_model(base, "fill-mask"), **settings)
    adapted.save_pretrained(tmp_path / "adapter")
    ids = np.arange(5, 65).reshape(2, 30)
    found = run_tensors(
        kiln, compile_directory(kiln, tmp_path / "adapter"), {"input_ids": ids}, tmp_path
    )
    expected = adapted(input_ids=torch.from_numpy(ids)).logits.detach().numpy()
    assert distance(found["logits"], expected) <= FP32_TOLERANCE


def test_an_adapter_of_a_convolution(kiln, tmp_path):
    save_vit(tmp_path / "base")
    model = transformers.ViTForImageClassification.from_pretrained(tmp_path / "base")
    adapted = add_adapter(model, target_modules=["projection", "v_proj"], use_dora=True)
    adapted.save_pretrained(tmp_path / "adapter")
    pixels = np.random.default_rng(0).normal(size=(2, 3, 21, 28)).astype(np.float32)
    artifact = compile_directory(kiln, tmp_path / "adapter")
    found = run_tensors(kiln, artifact, {"pixel_values": pixels}, tmp_path)["logits"]
    expected = adapted(pixel_values=torch.from_numpy(pixels)).logits.detach().numpy()
    assert distance(found, expected) <= FP32_TOLERANCE


def test_an_adapter_of_a_sentence_transformer(kiln, tmp_path):
    model = sentence_transformer(save_small_model(tmp_path / "base", "feature-extraction"), "max")
    targets = ["query", "dense"]
    model.add_adapter(peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False))
    directory = save_sentence_model(model, tmp_path / "adapter")
    found = field(kiln, compile_directory(kiln, directory), "embedding", TEXT_ROWS)
    assert distance(found, SentenceTransformer(str(directory)).encode(TEXTS)) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("peft_type", "PREFIX_TUNING"),
        ("init_lora_weights", "pissa"),
        ("layer_replication", [[0, 2], [1, 2]]),
        ("a_setting_of_a_later_release", 1),
        ("r", 4),
        ("use_dora", True),
        ("target_modules", ["query"]),
        ("exclude_modules", ".*value"),
        ("layers_to_transform", 0),
        ("base_model_name_or_path", "./moved/away"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(kiln, base, tmp_path, key, value):
    save_adapter(base, tmp_path / "adapter")
    update_json(tmp_path / "adapter/adapter_config.json", **{key: value})
    kiln.fails(*compile_command(tmp_path / "adapter"), saying=["adapter_config.json", f"{key} is"])


def test_an_adapter_of_another_model(kiln, base, tmp_path):
    save_adapter(base, tmp_path / "adapter")
    weights = (tmp_path / "adapter", "adapter_model.safetensors")

    def rename(tensors):
        return {name.replace("encoder", "transformer"): value for name, value in tensors.items()}

    rewrite_tensors(weights[0], rename, weights[1])
    kiln.fails(*compile_command(tmp_path / "adapter"), saying="which the model lacks")
