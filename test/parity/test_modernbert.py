"""What is particular to ModernBERT: its config in both versions, its window and its initializer."""

import json
import shutil

import numpy as np
import pytest
from heads import Subject
from oracle import Batch
from safetensors.numpy import load_file, save_file
from trainee import slow

from harness.answers import run_tensors
from harness.checkpoints import edit_config

BIASES = ("norm_bias", "attention_bias", "mlp_bias", "classifier_bias")
OTHER_SETTINGS = dict.fromkeys(BIASES, True) | {
    "decoder_bias": False,
    "classifier_pooling": "cls",
    "hidden_activation": "silu",
    "classifier_activation": "relu",
    "norm_eps": 1e-3,
}


@pytest.mark.parametrize("head", ["mlm", slow("classes")])
def test_each_setting_away_from_its_default(kiln, tmp_path, head):
    Subject(kiln, "modernbert", head, tmp_path, **OTHER_SETTINGS).assert_training()


def test_a_config_of_version_4_gives_the_same_model(kiln, tmp_path):
    older = {"global_attn_every_n_layers": 2, "global_rope_theta": 500.0, "local_rope_theta": 30.0}
    subject = Subject(kiln, "modernbert", "tags", tmp_path, layers=3, layer_types=None, **older)
    newer = shutil.copytree(subject.directory, tmp_path / "newer")
    edit_config(newer, {}, removed=older)
    edit_config(subject.directory, older, removed=("layer_types", "rope_parameters"))
    subject.assert_inference()

    tensors, artifact = subject.inputs(), subject.compile("--inference")
    bound = run_tensors(kiln, artifact, tensors, tmp_path, "--model_name_or_path", newer)
    subject.assert_outputs(bound, tensors)
    edit_config(subject.directory, {"local_rope_theta": 31.0})
    rebind = ("--model_name_or_path", subject.directory, "--input", "-")
    kiln.fails("run", "-p", artifact, *rebind, saying="rope_parameters")


def test_a_mask_with_holes_is_refused(kiln, tmp_path):
    subject = Subject(kiln, "modernbert", "tags", tmp_path)
    save_file(Batch(["1101"]).tensors(subject.model.config), tmp_path / "in.safetensors")
    files = ("--input_tensors", tmp_path / "in.safetensors", "--output_tensors", tmp_path / "out")
    kiln.fails("run", "-p", subject.compile("--inference"), *files, saying="sliding window")


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "rope_scaling"),
        ({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "rope_type"),
        ({"rope_parameters": {"full_attention": {"type": "dynamic"}}}, "type"),
        ({"rope_parameters": {"sliding_attention": {"partial_rotary_factor": 0.5}}}, "partial"),
        ({"rope_parameters": {"rope_theta": 100.0}}, "rope_parameters"),
        ({"rope_parameters": [1]}, "rope_parameters"),
        ({"global_rope_theta": "large"}, "rope_theta"),
        ({"local_rope_theta": None}, "rope_theta"),
        ({"global_attn_every_n_layers": 0}, "global_attn_every_n_layers"),
        ({"layer_types": ["full_attention"]}, "each of the 22 layers"),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers"),
        ({"hidden_size": 36}, "even size"),
        ({"initializer_cutoff_factor": 0}, "initializer_cutoff_factor"),
    ],
)
def test_what_it_does_not_follow_is_named(kiln, tmp_path, config, saying):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "modernbert"} | config))
    flags = ("--task_name", "fill-mask", "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--config_name", tmp_path, *flags, saying=saying)


def test_random_weights_have_the_distributions_of_transformers(kiln, tmp_path):
    subject = Subject(kiln, "modernbert", "tags", tmp_path, num_labels=40)
    artifact, output = tmp_path / "fresh.pef", tmp_path / "saved"
    kiln("compile", "--config_name", subject.directory, "--max_seq_length", 8, "-o", artifact)
    batch = Batch(["111"]).tensors(subject.model.config) | {"labels": np.zeros((1, 3), int)}
    save_file(batch, tmp_path / "batch.safetensors")
    steps = ("--do_train", "--max_steps", 1, "--learning_rate", 0, "--output_dir", output)
    kiln("run", "-p", artifact, "--input_tensors", tmp_path / "batch.safetensors", *steps)

    found = load_file(output / "model.safetensors")
    right = type(subject.model)(subject.model.config).state_dict()
    assert found.keys() == right.keys()
    for name, tensor in right.items():
        if tensor.ndim == 1:
            np.testing.assert_array_equal(found[name], tensor, name)
            continue
        # Each has over 2,000 elements, so its deviation is within 2 % and its extreme within 1 %.
        assert found[name].std() == pytest.approx(float(tensor.std()), rel=0.1), name
        assert abs(found[name]).max() == pytest.approx(float(tensor.abs().max()), rel=0.05), name


def test_short_texts_keep_the_usual_micro_batch(kiln, tmp_path):
    """300 rows of 10 tokens make three calls of at most 1,024 tokens, although two would fit."""
    subject = Subject(kiln, "modernbert", "tags", tmp_path, layers=1)
    artifact = kiln.compile(subject.directory, tmp_path / "long.pef")
    assert "8192 tokens" in kiln("inspect", artifact).stdout
    save_file(Batch(["1" * 10] * 300).tensors(subject.model.config), tmp_path / "in.safetensors")
    files = ("--input_tensors", tmp_path / "in.safetensors", "--output_tensors", tmp_path / "out")
    times = kiln("run", "-p", artifact, *files, "--threads", 1, env={"KILN_LAUNCH_TIMES": 1}).stderr
    [attention] = [line.split() for line in times.splitlines() if "attention" in line]
    assert attention[2] == "3"


@pytest.mark.parametrize("flags", [(), pytest.param(("--inference",), marks=pytest.mark.full)])
def test_verify_at_the_default_length(kiln, tmp_path, flags):
    subject = Subject(kiln, "modernbert", "tags", tmp_path)
    kiln("compile", "--model_name_or_path", subject.directory, "-o", tmp_path / "a.pef", *flags)
    assert "agrees" in kiln("verify", "-p", tmp_path / "a.pef").stdout
