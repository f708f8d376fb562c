"""The command line has PyTorch export an architecture that has no front end."""

import json
import math
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance

from harness.answers import run_tensors, write_lines
from harness.checkpoints import AUTO_CLASSES, VOCABULARY, edit_config
from harness.directories import (
    PAIR_ROWS,
    TEXT_ROWS,
    TEXTS,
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
from harness.texts import varied_texts
from harness.training import logged, read_json, weights

NO_PYTHON = {"KILN_PYTHON": "/nonexistent/python"}
LABELS = {0: "neg", 1: "pos"}
SEP = VOCABULARY.index("[SEP]")
BART = {
    **{"decoder_layers": 1, "decoder_attention_heads": 3, "init_std": 0.2},
    **{"encoder_ffn_dim": 40, "decoder_ffn_dim": 40},
    **{"pad_token_id": 0, "eos_token_id": SEP, "decoder_start_token_id": SEP},
}


def save_albert(directory, task, **settings):
    return save_small_model(directory, task, "albert", embedding_size=16, **settings)


@pytest.fixture(scope="module")
def albert(tmp_path_factory):
    directory = tmp_path_factory.mktemp("albert") / "model"
    return save_albert(directory, "text-classification", id2label=LABELS, classifier_dropout_prob=0)


def assert_classifies(kiln, artifact, directory):
    expected = row_logits(load_model(directory, "text-classification"), directory, PAIR_ROWS)
    answers = kiln.answer(artifact, PAIR_ROWS, env=NO_PYTHON)
    assert distance(np.array([a["logits"] for a in answers]), np.array(expected)) <= FP32_TOLERANCE


def test_a_classifier_is_exported_once_and_runs_without_python(kiln, albert, tmp_path):
    directory = shutil.copytree(albert, tmp_path / "model")
    command = ("compile", "--inference", "--model_name_or_path", directory)
    command += ("--artifact_cache", tmp_path / "cache")
    artifact = kiln(*command).stdout.splitlines()[-1]
    assert_classifies(kiln, artifact, directory)
    described = json.loads(kiln("inspect", artifact, "--json").stdout)["model"]
    assert described["architecture"] == "AlbertForSequenceClassification"
    assert (described["labels"], described["random_parameters"]) == (["neg", "pos"], [])

    assert kiln(*command, env=NO_PYTHON).stdout.strip() == artifact
    rewrite_tensors(directory, lambda tensors: {name: 2 * x for name, x in tensors.items()})
    kiln.fails(*command, env=NO_PYTHON, status=1, saying="PyTorch must export")


def test_training_follows_pytorch_and_saves_a_model_that_it_loads(kiln, albert, tmp_path):
    rows = [{"text": text, "label": LABELS[i % 2]} for i, text in enumerate(TEXTS)]
    data = ("--train_file", write_lines(tmp_path / "train.jsonl", rows))
    artifact, saved, steps, rate = tmp_path / "a.pef", tmp_path / "saved", 4, 1e-3
    kiln("compile", "--model_name_or_path", albert, *data, "-b", len(rows), "-o", artifact)
    flags = ("--max_steps", steps, "--logging_steps", 1, "--output_dir", saved)
    flags += ("--learning_rate", rate, "--lr_scheduler_type", "constant", "--max_grad_norm", 0)
    train = ("run", "-p", artifact, "--do_train", *data, *flags)
    kiln(*train, "--save_steps", 2, env=NO_PYTHON)

    model = load_model(albert, "text-classification")
    batch = transformers.AutoTokenizer.from_pretrained(albert)(
        TEXTS, padding=True, return_tensors="pt"
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=0)
    for step in range(1, steps + 1):
        loss = model(**batch, labels=torch.arange(len(rows)) % 2).loss
        assert abs(logged(saved, "loss")[step] - loss.item()) <= FP32_TOLERANCE
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    trained, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        saved, output_loading_info=True
    )
    assert not any(loading.values())
    with torch.no_grad():
        assert distance(trained(**batch).logits.numpy(), model(**batch).logits.numpy()) <= (
            FP32_TOLERANCE
        )

    # A run resumes exactly, but not from a checkpoint whose config may give another function.
    resume = (*train, "--output_dir", tmp_path / "resumed")
    resume += ("--resume_from_checkpoint", checkpoint := saved / "checkpoint-2")
    edit_config(checkpoint, {"a_new_key": 1})
    kiln.fails(*resume, saying="a_new_key")
    edit_config(checkpoint, {}, removed=["a_new_key"])
    kiln(*resume)
    assert weights(tmp_path / "resumed") == weights(saved)


def reference_perplexity(directory, texts, block):
    """As run_clm.py computes it."""
    model = load_model(directory, "causal-lm")
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    ids = [token for text in texts for token in tokenizer(text)["input_ids"]]
    blocks = torch.tensor(ids[: len(ids) // block * block]).view(-1, block)
    with torch.no_grad():
        return math.exp(model(input_ids=blocks, labels=blocks).loss.item())


def assert_perplexity(kiln, model, texts, block, tmp_path):
    artifact = kiln.compile(model, tmp_path / "a.pef")
    data = write_lines(tmp_path / "dev.jsonl", [{"text": text} for text in texts])
    flags = ("--validation_file", data, "--block_size", block, "--output_dir", tmp_path / "out")
    kiln("run", "-p", artifact, "--do_eval", *flags)
    found = read_json(tmp_path / "out/eval_results.json")["perplexity"]
    assert abs(math.log(found / reference_perplexity(model, texts, block))) <= FP32_TOLERANCE


def test_gpt2_has_the_perplexity_of_pytorch(kiln, tmp_path):
    directory = save_small_model(tmp_path / "model", "causal-lm", "gpt2", n_positions=64)
    update_json(directory / "tokenizer_config.json", model_input_names=["input_ids"])
    assert_perplexity(kiln, directory, varied_texts(20), 32, tmp_path)


@pytest.mark.full
def test_distilgpt2_has_the_perplexity_of_pytorch(kiln, hub_model, repository, tmp_path):
    name = "distilbert/distilgpt2"
    hub_model(name)
    texts = (repository / "LICENSE").read_text().split("\n\n") * 4
    assert_perplexity(kiln, name, texts, 256, tmp_path)


def test_bart_classifies_from_its_last_token(kiln, tmp_path):
    directory = save_small_model(tmp_path / "model", "text-classification", "bart", **BART)
    update_json(directory / "tokenizer_config.json", model_input_names=["input_ids"])
    assert_classifies(kiln, compile_directory(kiln, directory), directory)


@pytest.mark.parametrize(
    "task",
    ["image-feature-extraction", pytest.param("image-classification", marks=pytest.mark.full)],
)
def test_dinov2_takes_the_size_that_its_processor_gives(kiln, tmp_path, task):
    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2}
    config = transformers.Dinov2Config(**sizes, image_size=40, patch_size=8, initializer_range=0.2)
    classifies = task == "image-classification"
    kind = transformers.Dinov2ForImageClassification if classifies else transformers.Dinov2Model
    model = kind(config).eval()
    model.save_pretrained(directory := tmp_path / "model")
    processor = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 28}}
    processor |= {"do_center_crop": True, "crop_size": {"height": 24, "width": 24}}
    (directory / "preprocessor_config.json").write_text(json.dumps(processor))

    pixels = torch.randn(5, 3, 24, 24)
    artifact = compile_directory(kiln, directory)
    found = run_tensors(kiln, artifact, {"pixel_values": pixels.numpy()}, tmp_path)
    with torch.no_grad():
        expected = model(pixel_values=pixels)
    assert set(found) == set(expected)
    for name, value in expected.items():
        assert distance(found[name], value.numpy()) <= FP32_TOLERANCE


@pytest.mark.full
@pytest.mark.parametrize("task", ["squad", "token-classification", "fill-mask"])
def test_a_head_on_tokens_matches_pytorch_and_trains(kiln, tmp_path, task):
    directory = save_albert(tmp_path / "model", task)
    kiln("compile", "--model_name_or_path", directory, "-o", artifact := tmp_path / "a.pef")
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    inputs = {name: x.numpy() for name, x in batch.items()}
    found = run_tensors(kiln, artifact, inputs, tmp_path)
    real = inputs["attention_mask"] == 1
    with torch.no_grad():
        for name, value in load_model(directory, task)(**batch).items():
            assert distance(found[name][real], value.numpy()[real]) <= FP32_TOLERANCE
    assert "agree" in kiln("verify", "-p", artifact).stdout


@pytest.mark.full
def test_an_embedder_keeps_its_own_modules(kiln, tmp_path):
    from sentence_transformers.sentence_transformer import modules

    encoder = save_albert(tmp_path / "encoder", "feature-extraction")
    model = sentence_transformer(encoder, after=[modules.Dense(24, 8), modules.Normalize()])
    artifact = compile_directory(kiln, save_sentence_model(model, tmp_path / "model"))
    found = field(kiln, artifact, "embedding", TEXT_ROWS)
    assert distance(found, model.encode(TEXTS)) <= FP32_TOLERANCE


def test_a_missing_head_is_marked_as_random(kiln, tmp_path):
    directory = save_albert(tmp_path / "model", "feature-extraction")
    command = compile_command(directory, "--task_name", "text-classification", "--num_labels", 3)
    assert "newly initialized from seed 42" in kiln(*command).stderr
    described = json.loads(kiln("inspect", command[-1], "--json").stdout)["model"]
    assert sorted(described["random_parameters"]) == ["classifier.bias", "classifier.weight"]
    kiln.fails("run", "-p", command[-1], "--input", "-", input='{"text": "a"}\n', saying="noise")


@pytest.mark.full
@pytest.mark.parametrize(
    ("change", "flags", "saying"),
    [
        (lambda d: rewrite_tensors(d, lambda t: dict(sorted(t.items())[1:])), (), "lacks 'albert."),
        (lambda d: edit_config(d, {"architectures": ["MineForMaskedLM"]}), (), "--task_name"),
        (lambda d: edit_config(d, {"model_type": "unheard_of"}), (), "knows that type"),
        (lambda d: None, ("--num_labels", 3), "--ignore_mismatched_sizes"),
        (lambda d: None, ("--config_overrides", "hiden_act=relu"), "no key 'hiden_act'"),
        (lambda d: None, ("--max_seq_length", 513), "at most 512"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(kiln, albert, tmp_path, change, flags, saying):
    change(directory := shutil.copytree(albert, tmp_path / "model"))
    command = compile_command(directory, *flags)
    kiln.fails(*command, saying=saying)
    assert not command[-1].exists()


@pytest.mark.full
def test_a_config_alone_gives_random_weights_and_takes_overrides(kiln, albert, tmp_path):
    flags = ("--config_overrides", "num_hidden_layers=1,hidden_size=12", "--inference")
    kiln("compile", "--config_name", albert, *flags, "-o", artifact := tmp_path / "a.pef")
    config = transformers.AutoConfig.from_pretrained(albert, num_hidden_layers=1, hidden_size=12)
    model = getattr(transformers, AUTO_CLASSES["text-classification"]).from_config(config)
    described = json.loads(kiln("inspect", artifact, "--json").stdout)["model"]
    assert described["parameters"] == model.num_parameters()
    assert np.isfinite(field(kiln, artifact, "logits", TEXT_ROWS)).all()


OWN_CODE = """
import pathlib
import torch
import transformers

pathlib.Path({marker!r}).touch()


class Own(transformers.AlbertForSequenceClassification):
    def forward(self, input_ids, attention_mask, token_type_ids):
        result = super().forward(input_ids, attention_mask, token_type_ids)
        return {{"logits": {logits}}}
"""


def with_own_code(albert, tmp_path, logits):
    directory = shutil.copytree(albert, tmp_path / "model")
    code = OWN_CODE.format(marker=str(tmp_path / "ran"), logits=logits)
    (directory / "own.py").write_text(code)
    edit_config(directory, {"auto_map": {"AutoModelForSequenceClassification": "own.Own"}})
    return directory


def test_a_directory_s_code_runs_only_if_it_is_trusted(kiln, albert, tmp_path):
    directory = with_own_code(albert, tmp_path, "2 * result.logits")
    plain = field(kiln, compile_directory(kiln, directory), "logits", TEXT_ROWS)
    assert not (tmp_path / "ran").exists()
    artifact = compile_directory(kiln, directory, "--trust_remote_code")
    assert (tmp_path / "ran").exists()
    assert distance(field(kiln, artifact, "logits", TEXT_ROWS), 2 * plain) <= FP32_TOLERANCE


def test_an_export_that_differs_from_its_module_is_refused(kiln, albert, tmp_path):
    logits = "result.logits * (1.001 if torch.compiler.is_exporting() else 1)"
    command = compile_command(with_own_code(albert, tmp_path, logits), "--trust_remote_code")
    kiln.fails(*command, saying="`logits` differs by 1.0e-03")
    assert not command[-1].exists()


def test_what_is_missing_is_named(kiln, albert, tmp_path):
    command = compile_command(albert)
    saying = ["model_type 'albert'", "pip install torch transformers", "KILN_PYTHON"]
    kiln.fails(*command, env=NO_PYTHON, status=1, saying=[*saying, "cannot be run"])
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    kiln.fails(*command, env={"KILN_PYTHON": bare}, status=1, saying=[*saying, "No module named"])
    kiln.fails(*command, env={"KILN_PYTHON": "false"}, status=1, saying="ended with status 1")


def test_audio_is_refused(kiln, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "hubert"}))
    command = ("compile", "--inference", "--config_name", tmp_path, "-o", tmp_path / "a.pef")
    task = ("--task_name", "automatic-speech-recognition")
    kiln.fails(*command, *task, env=NO_PYTHON, saying="no speech recognition")
