"""What is particular to DeBERTa: its forms of attention, its convolution and its checkpoints."""

import json

import checks
import losses
import numpy as np
import pytest
from heads import Subject
from oracle import Batch
from safetensors.numpy import load_file, save_file
from trainee import assert_same_gradients, slow

from harness.answers import run_tensors
from harness.checkpoints import edit_config

ABSOLUTE = {"position_biased_input": True, "type_vocab_size": 2}
FORMS = {
    "v2": ("mlm", {"conv_kernel_size": 3, "conv_act": "gelu", "legacy": False}),
    "own projections": ("mlm", ABSOLUTE | {"share_att_key": False, "embedding_size": 40}),
    "queries alone": (
        "tags",
        {"pos_att_type": "c2p", "position_buckets": -1, "norm_rel_ebd": "none"},
    ),
    "keys alone": ("tags", {"pos_att_type": "P2C ", "position_buckets": 7, "conv_kernel_size": 5}),
    # The reference scales the scores for the terms, although it adds none.
    "no terms": ("classes", ABSOLUTE | {"relative_attention": False, "norm_rel_ebd": "none"}),
}


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("v2", ()),
        ("own projections", ()),
        *(slow(form, ()) for form in ("queries alone", "keys alone", "no terms")),
        *(slow(form, ("-O0",)) for form in FORMS),
        slow("v2", ("--tensor-parallel", 2)),
        slow("own projections", ("--tensor-parallel", 2)),
    ],
)
def test_forms(kiln, tmp_path, form, flags):
    head, settings = FORMS[form]
    Subject(kiln, "deberta-v2", head, tmp_path, heads=4, **settings).assert_training(*flags)


def test_wide_terms_are_computed_a_few_heads_at_a_time(kiln, tmp_path):
    buckets = {"position_buckets": 32, "max_relative_positions": 100}
    subject = Subject(kiln, "deberta-v2", "tags", tmp_path, heads=4, **buckets)
    subject.assert_inference("--dump-ir", tmp_path / "ir")
    [split] = (tmp_path / "ir").glob("*-split-heads.mlir")
    assert split.read_text().count("graph.attention") == 2 * 2


@pytest.mark.parametrize("flags", [(), slow(("-O0",)), slow(("--tensor-parallel", 2))])
def test_each_text_gets_the_terms_of_all_its_distances(kiln, tmp_path, flags):
    """Only those are computed. Holes in a mask make a text reach further than it has tokens."""
    sizes = {"position_buckets": 128, "max_relative_positions": 200, "max_position_embeddings": 230}
    subject = Subject(kiln, "deberta-v2", "tags", tmp_path, heads=4, **sizes)
    masks = ["1" * length for length in (3, 230, 1, 17, 97, 48, 150, 33)]
    masks += ["11" + "0" * 120 + "111", "0" * 70 + "1" * 30]
    tensors = checks.labelled(subject, Batch([mask.ljust(230, "0") for mask in masks]))
    artifact = subject.compile("--max_seq_length", 230, *flags)
    found = checks.run_gradients(kiln, artifact, tensors, tmp_path)
    assert_same_gradients(found, losses.torch_gradients(subject.model, tensors))


def test_dropout_of_the_relative_embeddings(kiln, tmp_path):
    """A step has one mask, so the micro-batches do not matter, and it has the configured rate."""
    rates = {"hidden_dropout_prob": 0.4, "norm_rel_ebd": "none", "position_buckets": -1}
    subject = Subject(kiln, "deberta-v2", "tags", tmp_path, layers=1, **rates)
    (tmp_path / "d.json").write_text('{"version": 1, "compiler": {"token_budget": 131}}')
    tensors = checks.labelled(subject)
    whole, split, unfused = (
        checks.run_gradients(kiln, subject.compile(*flags), tensors, tmp_path)
        for flags in [(), ("--decisions", tmp_path / "d.json"), ("-O0",)]
    )
    assert_same_gradients(split, whole)
    assert_same_gradients(unfused, whole)
    # Of these 8,640 elements, the share that is dropped has a deviation of 0.005.
    gradient = whole[1]["deberta.encoder.rel_embeddings.weight"]
    assert (gradient == 0).mean() == pytest.approx(0.4, abs=0.03)


def test_a_checkpoint_as_it_is_published(kiln, tmp_path):
    """It has tables that nothing reads, and the older spelling of the config."""
    subject = Subject(kiln, "deberta-v2", "tags", tmp_path, max_position_embeddings=64)
    artifact = subject.compile("--inference")
    edit_config(subject.directory, {"pos_att_type": "p2c|c2p"}, removed=("pooler_hidden_size",))
    weights = load_file(subject.directory / "model.safetensors")
    for name in ("position_embeddings.weight", "word_embeddings._weight"):
        weights[f"deberta.embeddings.{name}"] = np.ones((64, 72), np.float32)
    save_file(weights, subject.directory / "model.safetensors")
    tensors, bind = subject.inputs(), ("--model_name_or_path", subject.directory)
    subject.assert_outputs(run_tensors(kiln, artifact, tensors, tmp_path, *bind), tensors)

    default = kiln.compile(subject.directory, tmp_path / "default.pef")
    assert "up to 64 tokens" in kiln("inspect", default).stdout


def test_a_convolution_refuses_a_mask_with_holes(kiln, tmp_path):
    subject = Subject(kiln, "deberta-v2", "tags", tmp_path, layers=1, conv_kernel_size=3)
    save_file(Batch(["1101"]).tensors(subject.model.config), tmp_path / "in.safetensors")
    files = ("--input_tensors", tmp_path / "in.safetensors", "--output_tensors", tmp_path / "out")
    kiln.fails("run", "-p", subject.compile("--inference"), *files, saying="convolution")


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"pos_att_type": None}, "pos_att_type"),
        ({"pos_att_type": [1]}, "pos_att_type"),
        ({"position_buckets": 2}, "position_buckets"),
        ({"position_buckets": 256, "max_relative_positions": 100}, "position_buckets"),
        ({"max_relative_positions": 10**5}, "max_relative_positions"),
        ({"conv_kernel_size": 4}, "conv_kernel_size"),
        ({"conv_kernel_size": 3, "conv_groups": 2}, "conv_groups"),
        ({"attention_head_size": 32}, "attention_head_size"),
        ({"pooler_hidden_size": 32}, "pooler_hidden_size"),
    ],
)
def test_what_it_does_not_follow_is_named(kiln, tmp_path, config, saying):
    usual = {"model_type": "deberta-v2", "relative_attention": True, "pos_att_type": "c2p"}
    (tmp_path / "config.json").write_text(json.dumps(usual | config))
    flags = ("--task_name", "fill-mask", "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--config_name", tmp_path, *flags, saying=saying)
