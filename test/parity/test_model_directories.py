"""A directory that `transformers` loads gives that model's answers, or an error."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, SHORT, distance
from trainee import slow

from harness.answers import run_tensors
from harness.checkpoints import VOCABULARY, save_checkpoint
from harness.directories import (
    PAIR_ROWS,
    TEXT_ROWS,
    compile_command,
    compile_directory,
    field,
    load_model,
    rewrite_tensors,
    row_logits,
    save_small_model,
    small_model,
    update_json,
)
from harness.signals import save_wav2vec2
from harness.texts import write_table

TASK = "text-classification"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("classifier"), TASK)


@pytest.fixture(scope="module")
def artifact(kiln, original):
    return compile_directory(kiln, original)


@pytest.fixture
def directory(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def assert_logits(kiln, artifact, directory, *flags, **tokenizing):
    expected = row_logits(load_model(directory, TASK), directory, PAIR_ROWS, **tokenizing)
    assert distance(field(kiln, artifact, "logits", PAIR_ROWS, *flags), expected) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("auto_map", {"AutoModelForSequenceClassification": "own.Model"}),
        ("quantization_config", {"quant_method": "fp8"}),
        ("is_causal", True),
        ("transformers_weights", "other.safetensors"),
        ("per_layer_config", {"0": {"hidden_act": "relu"}}),
    ],
)
def test_a_refused_key_is_named_with_its_file_and_value(kiln, artifact, directory, key, value):
    update_json(directory / "config.json", **{key: value})
    saying = [directory / "config.json", f"{key} is {json.dumps(value, separators=(',', ':'))}"]
    kiln.fails(*compile_command(directory), saying=saying)
    kiln.fails(
        "run", "-p", artifact, "--input", "-", "--model_name_or_path", directory, saying=saying
    )


def test_a_class_of_the_user_names_no_task(kiln, directory):
    update_json(directory / "config.json", architectures=["PooledBertForSequenceClassification"])
    kiln.fails(*compile_command(directory), saying=["PooledBert", "--task_name"])


def test_an_audio_classifier_is_no_recognizer(kiln, tmp_path):
    model, _ = save_wav2vec2(tmp_path / "model")
    transformers.Wav2Vec2ForSequenceClassification(model.config).save_pretrained(tmp_path / "model")
    kiln.fails(*compile_command(tmp_path / "model"), saying="Wav2Vec2ForSequenceClassification")


def test_keys_that_nothing_reads_may_hold_anything(kiln, artifact, directory):
    update_json(directory / "config.json", limits=[float("inf"), float("-inf")], note="NaN")
    assert "-Infinity" in (directory / "config.json").read_text()
    assert_logits(kiln, artifact, directory, "--model_name_or_path", directory)
    assert_logits(kiln, compile_directory(kiln, directory), directory)


def test_a_synonym_replaces_its_key(kiln, tmp_path):
    directory = save_small_model(tmp_path / "model", TASK, "distilbert")
    update_json(directory / "config.json", num_attention_heads=2)
    assert_logits(kiln, compile_directory(kiln, directory), directory)


def test_the_tokenizer_limit_cuts_text_and_not_tensors(kiln, artifact, directory, tmp_path):
    update_json(directory / "tokenizer_config.json", model_max_length=8)
    own = compile_directory(kiln, directory)
    assert_logits(kiln, own, directory)
    assert_logits(kiln, own, directory, "--max_seq_length", 20, max_length=20)
    assert_logits(kiln, artifact, directory, "--model_name_or_path", directory)
    assert_logits(kiln, artifact, directory, "--tokenizer_name", directory)
    assert "cut at 8 tokens" in kiln("inspect", own).stdout

    ids = np.arange(5, 65).reshape(2, 30)
    with torch.no_grad():
        expected = load_model(directory, TASK)(torch.from_numpy(ids)).logits.numpy()
    found = run_tensors(kiln, own, {"input_ids": ids}, tmp_path)["logits"]
    assert distance(found, expected) <= FP32_TOLERANCE


@pytest.mark.parametrize("wrapper", ["_orig_mod.", "module.", "module._orig_mod."])
def test_the_names_of_a_wrapped_model(kiln, artifact, original, directory, wrapper):
    rewrite_tensors(directory, lambda tensors: {wrapper + k: v for k, v in tensors.items()})
    assert_logits(kiln, artifact, original, "--model_name_or_path", directory)


def test_a_tensor_that_the_model_has_no_place_for(kiln, directory):
    name = "bert.encoder.layer.0.attention.self.query.lora_A"
    rewrite_tensors(directory, lambda tensors: tensors | {name: torch.ones(2, 24)})
    kiln.fails(*compile_command(directory), saying=name)


def test_the_config_decides_how_many_layers_are_read(kiln, directory):
    update_json(directory / "config.json", num_hidden_layers=1)
    assert_logits(kiln, compile_directory(kiln, directory), directory)


def assert_vocabulary_logits(kiln, artifact, directory, tmp_path, *flags):
    model = load_model(directory, "fill-mask")
    inputs = SHORT.tensors(model.config)
    with torch.no_grad():
        expected = model(**{k: torch.from_numpy(v) for k, v in inputs.items()}).logits.numpy()
    found = run_tensors(kiln, artifact, inputs, tmp_path, *flags)["logits"]
    assert distance(found[SHORT.mask == 1], expected[SHORT.mask == 1]) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    ("family", "says_tied"),
    [
        ("bert", True),
        ("distilbert", False),
        *(slow(family, True) for family in ("distilbert", "roberta", "electra", "mpnet")),
    ],
)
def test_a_stored_decoder_is_used(kiln, tmp_path, family, says_tied):
    directory = save_small_model(tmp_path / "model", "fill-mask", family, tie_word_embeddings=False)
    update_json(directory / "config.json", tie_word_embeddings=says_tied)
    untied = compile_directory(kiln, directory)
    assert_vocabulary_logits(kiln, untied, directory, tmp_path)

    tied = save_small_model(tmp_path / "tied", "fill-mask", family, seed=1)
    assert_vocabulary_logits(kiln, untied, tied, tmp_path, "--model_name_or_path", tied)
    command = ("run", "-p", compile_directory(kiln, tied), "--input", "-")
    kiln.fails(*command, "--model_name_or_path", directory, saying="tie_word_embeddings=false")


def test_a_bound_checkpoint_brings_its_labels(kiln, original, directory):
    update_json(directory / "config.json", id2label={0: "sad", 1: "glad"})
    named = compile_directory(kiln, directory)
    assert set(field(kiln, named, "label", TEXT_ROWS)) <= {"sad", "glad"}
    found = field(kiln, named, "label", TEXT_ROWS, "--model_name_or_path", original)
    assert set(found) <= {"LABEL_0", "LABEL_1"}


def test_a_tokenizer_larger_than_the_vocabulary(kiln, artifact, original, directory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    tokenizer.add_special_tokens({"bos_token": "[BOS]"})
    tokenizer.save_pretrained(directory)
    assert_logits(kiln, artifact, original, "--model_name_or_path", directory)

    tokenizer.add_tokens(["kilns"])
    tokenizer.save_pretrained(directory)
    saying = f"has {len(VOCABULARY) + 2} ids"
    kiln.fails(*compile_command(directory), saying=saying)
    kiln.fails(
        "run", "-p", artifact, "--input", "-", "--model_name_or_path", directory, saying=saying
    )


@pytest.fixture(scope="module")
def headless(tmp_path_factory):
    return save_checkpoint(small_model("feature-extraction"), tmp_path_factory.mktemp("headless"))


def test_a_random_head_does_not_answer(kiln, artifact, original, headless, tmp_path):
    untrained = compile_directory(kiln, headless, "--task_name", TASK)
    table = write_table(tmp_path / "a.csv", ["text", "label"], [("a", 0), ("the", 1)])
    saying = ["'classifier.weight'", "noise"]
    kiln.fails("run", "-p", untrained, "--input", "-", saying=saying)
    kiln.fails("run", "-p", untrained, "--do_eval", "--validation_file", table, saying=saying)
    kiln.fails(
        "run", "-p", artifact, "--input", "-", "--model_name_or_path", headless, saying=saying
    )
    kiln.fails("serve", "-p", untrained, "--port", 0, saying=saying)
    assert_logits(kiln, untrained, original, "--model_name_or_path", original)

    fresh = tmp_path / "fresh.pef"
    kiln("compile", "--inference", "--config_name", original, "-o", fresh)
    assert field(kiln, fresh, "logits", TEXT_ROWS).shape == (len(TEXT_ROWS), 2)


@pytest.mark.parametrize("mesh", [(), slow(("--tensor-parallel", 2))])
def test_a_run_draws_a_random_head_from_its_seed(kiln, tmp_path, mesh):
    headless = save_small_model(tmp_path / "headless", "feature-extraction", heads=2)
    table = write_table(tmp_path / "a.csv", ["text", "label"], [("a", 0), ("the", 1)])
    artifact = tmp_path / "train.pef"
    source = ("--model_name_or_path", headless)
    kiln("compile", *source, "--task_name", TASK, "--seed", 1, *mesh, "-o", artifact)

    def head(*flags):
        training = ("--do_train", "--train_file", table, "--max_steps", 1, "--learning_rate", 0)
        output = ("--output_dir", tmp_path / "tuned", "--overwrite_output_dir")
        kiln("run", "-p", artifact, *training, *output, *flags)
        return load_model(tmp_path / "tuned", TASK).classifier.weight.detach().clone()

    assert torch.equal(head(), head("--seed", 1))
    assert not torch.equal(head(), head("--seed", 2))
    assert torch.equal(head("--seed", 2), head("--seed", 2, *source))
