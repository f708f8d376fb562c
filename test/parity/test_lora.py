"""LoRA trains as in PEFT, which loads the adapter that Kiln saves."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE
from safetensors.numpy import load_file

from harness.answers import write_lines
from harness.checkpoints import AUTO_CLASSES, random_model, save_checkpoint
from harness.directories import (
    add_adapter,
    load_model,
    rewrite_tensors,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
)
from harness.fine_tuning import (
    NO_DROPOUT,
    assert_same_losses,
    classifier_losses,
    decisions,
    distinct_texts,
    labelled_texts,
    train,
)
from harness.resources import measure
from harness.training import labelled_questions, read_json

TASK = "text-classification"
ROWS = labelled_texts()
PEFT = ("--use_peft", "--lora_r", 4, "--lora_alpha", 32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("data") / "rows.jsonl", ROWS)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("base"), "bert", **NO_DROPOUT)


def save_classifier(directory, family, **settings):
    sizes = {"hidden": 24, "heads": 2, "inner": 40}
    model = random_model(family, **sizes, task=TASK, num_labels=3, **settings)
    return save_checkpoint(model, directory)


def with_peft(base, adapter, task=TASK, **options):
    return peft.PeftModel.from_pretrained(load_model(base, task), adapter, **options)


def adapter_tensors(directory):
    return load_file(directory / "adapter_model.safetensors")


def torch_logits(model, checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    with torch.no_grad():
        texts = distinct_texts(4, seed=5)
        rows = [model.eval()(**tokenizer(text, return_tensors="pt")).logits[0] for text in texts]
    return np.stack(rows)


def assert_answers_as(kiln, directory, model, checkpoint):
    lines = "".join(json.dumps({"text": text}) + "\n" for text in distinct_texts(4, seed=5))
    process = kiln("run", "--model_name_or_path", directory, "--input", "-", input=lines)
    found = [json.loads(line)["logits"] for line in process.stdout.splitlines()]
    np.testing.assert_allclose(found, torch_logits(model, checkpoint), atol=FP32_TOLERANCE)


def peft_losses(kiln, base, data, directory, *flags):
    """PEFT's losses, from the initial values that Kiln draws for these flags."""
    train(kiln, base, data, directory, *flags, "--max_steps", 1, "--learning_rate", 0)
    model = with_peft(base, directory, is_trainable=True)
    assert adapter_tensors(directory).keys() == peft.get_peft_model_state_dict(model).keys()
    return classifier_losses(model, base, ROWS, 8)


def test_ten_steps_in_one_call_in_several_and_on_two_ranks(kiln, base, data, tmp_path):
    flags = (*PEFT, "--lora_target_modules", "query", "value", "dense", "--max_seq_length", 16)
    expected = peft_losses(kiln, base, data, tmp_path / "start", *flags)
    small = decisions(tmp_path / "small.json", token_budget=16)
    meshes = [
        (),
        (*small, "--gradient_checkpointing"),
        (*small, "-b", 4, "-ws", 2, "--shard_optimizer"),
        ("--tensor_parallel", 2),
        ("-O0",),
    ]
    for index, mesh in enumerate(meshes):
        assert_same_losses(train(kiln, base, data, tmp_path / str(index), *flags, *mesh), expected)


def test_int16_follows_peft_as_closely_as_fp16(kiln, base, data, tmp_path):
    """The frozen weights are quantized once for each of the two passes."""
    flags = (*PEFT, "--max_seq_length", 16)
    expected = peft_losses(kiln, base, data, tmp_path / "start", *flags)
    errors = {
        name: np.subtract(
            train(kiln, base, data, tmp_path / name, *flags, "--precision", name), expected
        )
        for name in ("int16", "fp16")
    }
    assert 0 < np.linalg.norm(errors["int16"]) <= np.linalg.norm(errors["fp16"])


DISTILBERT = {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}
GPT2 = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0, "pad_token_id": 0}
RELATIVE = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["c2p", "p2c"]}
full = pytest.mark.full


@pytest.mark.parametrize(
    ("family", "settings", "targets"),
    [
        ("distilbert", DISTILBERT, ()),
        ("roberta", NO_DROPOUT, ("all-linear",)),
        ("modernbert", {"pad_token_id": 0}, ()),
        ("deberta-v2", NO_DROPOUT | RELATIVE, ()),
        ("qwen3", {"num_key_value_heads": 1, "head_dim": 12, "pad_token_id": 0}, ()),
        pytest.param("mpnet", NO_DROPOUT, (), marks=full),
        # These two have no front end. GPT-2 stores its weights transposed.
        pytest.param(
            "albert", {"embedding_size": 16, "classifier_dropout_prob": 0}, (), marks=full
        ),
        ("gpt2", GPT2, ("c_attn", "c_proj")),
    ],
)
def test_other_families(kiln, data, tmp_path, family, settings, targets):
    base = save_classifier(tmp_path / "base", family, **settings)
    flags = (
        *PEFT,
        "--max_seq_length",
        32,
        *(("--lora_target_modules", *targets) if targets else ()),
    )
    expected = peft_losses(kiln, base, data, tmp_path / "start", *flags)
    output = tmp_path / "out"
    assert_same_losses(train(kiln, base, data, output, *flags, "--merge_adapter"), expected)
    adapted = with_peft(base, output / "checkpoint-10")
    assert_answers_as(kiln, output / "checkpoint-10", adapted, base)
    merged = torch_logits(load_model(output, TASK), base)
    np.testing.assert_allclose(merged, torch_logits(adapted, base), atol=FP32_TOLERANCE)


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_the_defaults_are_those_of_peft(kiln, data, tmp_path, family):
    base = save_classifier(tmp_path / "base", family)
    train(kiln, base, data, tmp_path / "out", "--use_peft", "--max_steps", 1, "--learning_rate", 0)
    targets = ["q_lin", "v_lin"] if family == "distilbert" else None
    config = peft.LoraConfig(task_type="SEQ_CLS", target_modules=targets)
    model = peft.get_peft_model(load_model(base, TASK), config)
    expected, found = peft.get_peft_model_state_dict(model), adapter_tensors(tmp_path / "out")
    assert {n: t.shape for n, t in found.items()} == {n: t.shape for n, t in expected.items()}
    saved = peft.PeftConfig.from_pretrained(tmp_path / "out")
    for key in ("r", "lora_alpha", "lora_dropout", "target_modules", "task_type"):
        assert getattr(saved, key) == getattr(model.peft_config["default"], key)
    drawn = np.concatenate([tensor for name, tensor in found.items() if "lora_A" in name])
    assert 0.95 < abs(drawn).max() * 24**0.5 <= 1
    assert abs(drawn).mean() * 24**0.5 == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("task", ["squad", "token-classification", "fill-mask"])
def test_peft_loads_the_adapter_of_each_task(kiln, tmp_path, task):
    base = save_small_model(tmp_path / "base", task)
    texts = distinct_texts(8)
    tagged = [{"tokens": t.split(), "tags": [len(w) % 2 for w in t.split()]} for t in texts]
    rows = {"squad": labelled_questions(8), "token-classification": tagged}
    data = write_lines(tmp_path / "rows.jsonl", rows.get(task, [{"text": text} for text in texts]))
    lines = ("--line_by_line", "--validation_split_percentage", 0) if task == "fill-mask" else ()
    train(kiln, base, data, tmp_path / "out", *PEFT, *lines, "--merge_adapter")
    inputs = {"input_ids": torch.tensor([[2, 70, 71, 72, 3]])}
    adapted = peft.AutoPeftModel.from_pretrained(tmp_path / "out/checkpoint-10") if lines else None
    adapted = adapted or with_peft(base, tmp_path / "out/checkpoint-10", task)
    with torch.no_grad():
        found, before = (load_model(d, task)(**inputs)[0] for d in (tmp_path / "out", base))
        np.testing.assert_allclose(found, adapted(**inputs)[0], atol=FP32_TOLERANCE)
    assert abs(found - before).max() > 100 * FP32_TOLERANCE


def test_training_goes_on_from_an_adapter_of_peft(kiln, base, data, tmp_path):
    settings = {"r": 3, "lora_alpha": 5, "use_rslora": True, "rank_pattern": {"key": 2}}
    model = add_adapter(
        load_model(base, TASK), task_type="SEQ_CLS", target_modules=["key", "value"], **settings
    )
    model.save_pretrained(tmp_path / "adapter")
    model = with_peft(base, tmp_path / "adapter", is_trainable=True)
    expected = classifier_losses(model, base, ROWS, 8)
    found = train(kiln, tmp_path / "adapter", data, tmp_path / "out", "--use_peft")
    assert_same_losses(found, expected)
    assert_answers_as(kiln, tmp_path / "out", with_peft(base, tmp_path / "out"), base)
    assert read_json(tmp_path / "out/adapter_config.json")["base_model_name_or_path"] == str(base)

    command = (
        "run",
        "--model_name_or_path",
        tmp_path / "adapter",
        "--do_train",
        "--train_file",
        data,
    )
    kiln.fails(*command, "--use_peft", "--lora_r", 16, saying="has the rank")
    plain = tmp_path / "plain.pef"
    kiln("compile", "--model_name_or_path", base, "--use_peft", "-o", plain)
    kiln.fails(
        *command, "-p", plain, "--output_dir", tmp_path / "x", saying="cannot go on training"
    )


def test_decisions_choose_module_by_module(kiln, base, data, tmp_path):
    rules = decisions(
        tmp_path / "rules.json",
        {"match": "bert.encoder.layer.0", "lora": {"r": 2, "alpha": 6}},
        {"match": "**.layer.0.intermediate", "lora": False},
        {"match": "**.layer.1.attention.self.key", "lora": {"r": 5}},
        {"match": "**.layer.1.output.LayerNorm", "freeze": False},
    )
    expected = peft_losses(kiln, base, data, tmp_path / "start", *rules)
    assert_same_losses(train(kiln, base, data, tmp_path / "out", *rules), expected)
    tensors = adapter_tensors(tmp_path / "out")
    assert sorted(len(t) for name, t in tensors.items() if "lora_A" in name) == [2, 2, 2, 2, 2, 5]
    assert any(name.endswith("layer.1.output.LayerNorm.bias") for name in tensors)
    given = ("--model_name_or_path", base, "--do_train", "--max_seq_length", 32)
    assert "agrees in the gradients" in kiln("verify", *given, *rules).stdout


def test_a_layer_that_the_checkpoint_lacks_is_saved_with_the_labels(kiln, tmp_path):
    """A masked language model has no pooler."""
    base, output = save_small_model(tmp_path / "base", "fill-mask"), tmp_path / "out"
    rows = [row | {"label": ["bad", "good", "odd"][row["label"]]} for row in ROWS]
    train(kiln, base, write_lines(tmp_path / "rows.jsonl", rows), output, *PEFT)
    classifier = getattr(transformers, AUTO_CLASSES[TASK]).from_pretrained(base, num_labels=3)
    assert_answers_as(kiln, output, peft.PeftModel.from_pretrained(classifier, output), base)
    answer = kiln("run", "--model_name_or_path", output, "--input", "-", input='{"text": "ada"}')
    assert json.loads(answer.stdout)["label"] in ("bad", "good", "odd")


def test_a_classifier_on_an_embedder_stays_a_classifier(kiln, data, tmp_path):
    encoder, output = save_small_model(tmp_path / "encoder", "feature-extraction"), tmp_path / "out"
    base = save_sentence_model(sentence_transformer(encoder), tmp_path / "base")
    train(kiln, base, data, output, *PEFT, "--task_name", TASK)
    classifier = getattr(transformers, AUTO_CLASSES[TASK]).from_pretrained(base, num_labels=3)
    assert_answers_as(kiln, output, peft.PeftModel.from_pretrained(classifier, output), base)


def test_dropout_and_exact_resumption(kiln, base, data, tmp_path):
    flags = (*PEFT, "--lora_target_modules", "all-linear", "--save_steps", 4)
    plain = train(kiln, base, data, tmp_path / "plain", *flags)
    flags += ("--lora_dropout", 0.3, "--report_to", "tensorboard")
    dropped = train(kiln, base, data, tmp_path / "whole", *flags)
    # B starts as zeros, so the first step cannot feel the dropout.
    assert dropped[0] == plain[0]
    assert abs(dropped[-1] - plain[-1]) > 1e-3
    resumed = ("--resume_from_checkpoint", tmp_path / "whole/checkpoint-4", "--threads", 3)
    assert train(kiln, base, data, tmp_path / "resumed", *flags, *resumed) == dropped
    found, expected = (
        tmp_path / name / "adapter_model.safetensors" for name in ("resumed", "whole")
    )
    assert found.read_bytes() == expected.read_bytes()
    moments = load_file(tmp_path / "whole/checkpoint-4/optimizer.safetensors")
    assert all("lora_" in name or "classifier" in name for name in moments)


def test_a_changed_base_model_is_noticed(kiln, base, data, tmp_path):
    own, artifact = shutil.copytree(base, tmp_path / "base"), tmp_path / "a.pef"
    kiln("compile", "--model_name_or_path", own, *PEFT, "-o", artifact)
    train(kiln, own, data, tmp_path / "first", *PEFT, "--save_steps", 4)
    name = "bert.encoder.layer.0.output.dense.weight"
    rewrite_tensors(own, lambda tensors: tensors | {name: 2 * tensors[name]})
    command = ("run", "--do_train", "--train_file", data, "--output_dir", tmp_path / "out")
    kiln.fails(*command, "-p", artifact, "--merge_adapter", saying="no longer has the weights")
    with pytest.raises(AssertionError, match="started from other weights"):
        resumed = ("--resume_from_checkpoint", tmp_path / "first/checkpoint-4")
        train(kiln, own, data, tmp_path / "out", *PEFT, *resumed)


def test_frozen_weights_are_packed_once_and_halved_in_bf16(kiln, base, tmp_path):
    def compile_lora(*flags):
        given = ("--model_name_or_path", base, *PEFT, "--dump_ir", tmp_path / "ir")
        kiln("compile", *given, *flags, "-o", tmp_path / "a.pef")
        (plan,) = (tmp_path / "ir").glob("*-plan-memory.mlir")
        return plan.read_text()

    plan = compile_lora()
    assert "dense.weight.gradient" not in plan
    assert "dense.weight.master" not in plan
    assert "query.weight.qkv.bound" in plan
    held = [line for line in compile_lora("--bf16").splitlines() if "dense.weight.bound" in line]
    assert held and all("xbf16" in line for line in held)


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (("--lora_r", 4), "need --use_peft"),
        (("--merge_adapter",), "add --use_peft"),
        (("--use_peft", "--lora_target_modules", "q_proj"), "query, key, value, dense"),
        (("--use_peft", "--lora_target_modules", "word_embeddings"), "no linear layer"),
    ],
)
def test_flags_that_cannot_be_followed(kiln, base, data, tmp_path, flags, saying):
    given = ("--model_name_or_path", base, "--train_file", data, "--output_dir", tmp_path)
    kiln.fails("run", "--do_train", *given, *flags, saying=saying)


@full
def test_bert_large_fits_in_3_gib(kiln, kiln_data, tmp_path):
    given = (
        "--config_name",
        kiln_data / "bert-large-uncased",
        "--task_name",
        "squad",
        "--use_peft",
    )
    data = ("--data_dir", kiln_data / "squad", "--max_steps", 2, "--output_dir", tmp_path)
    limits = ("--max_seq_length", 384, "--memory_budget", "3GiB")
    status, peak, _, messages = measure(kiln, "run", "--do_train", *given, *data, *limits)
    assert status == 0, messages
    assert peak <= 3 << 30
