"""Every field of config.json that changes the mathematics is followed, or refused by name."""

import json
import shutil

import pytest
import torch
from oracle import LONG, SHORT, Oracle, of_lengths

from harness.checkpoints import random_model, save_checkpoint


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("bert", "hidden_act", "gelu_new"),
        ("bert", "hidden_act", "gelu_pytorch_tanh"),
        ("bert", "hidden_act", "relu"),
        ("bert", "hidden_act", "silu"),
        ("bert", "layer_norm_eps", 1e-3),
        ("bert", "type_vocab_size", 1),
        ("distilbert", "activation", "relu"),
        ("distilbert", "sinusoidal_pos_embds", True),
    ],
)
def test_field_is_followed(oracle_for, family, key, value):
    oracle = oracle_for(family, **{key: value})
    oracle.assert_fp32(oracle.compile())


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_decoder_is_causal(oracle_for, level):
    oracle = oracle_for(is_decoder=True)
    oracle.assert_fp32(oracle.compile(level), [SHORT, LONG])


def test_overrides_apply_to_a_checkpoint(bert, oracle_for):
    artifact = bert.compile("--config_overrides", "hidden_act=relu,layer_norm_eps=0.001")
    oracle_for(hidden_act="relu", layer_norm_eps=1e-3).assert_fp32(artifact)


def test_few_positions(oracle_for):
    oracle = oracle_for(max_position_embeddings=41)
    oracle.assert_fp32(oracle.compile(), [of_lengths([41, 5])])


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_large_mean_before_a_norm(kiln, tmp_path, level):
    # The mean square is 4096 times the variance, so subtracting the squared mean from it would
    # lose 12 bits; the values themselves lose only 6.
    model = random_model()
    model.bert.encoder.layer[0].attention.output.dense.bias.data += 64
    model.bert.encoder.layer[1].output.dense.bias.data -= 64
    oracle = Oracle(kiln, save_checkpoint(model, tmp_path / "model"), torch.float64)
    oracle.assert_fp32(oracle.compile(level))


def test_large_scores_and_activations_stay_finite(kiln, tmp_path):
    model = random_model(layers=1)
    layer = model.bert.encoder.layer[0]
    # A key's bias cancels in softmax, but takes scores past the range of exp.
    layer.attention.self.key.bias.data += 24
    layer.intermediate.dense.bias.data[:2] = torch.tensor([120.0, -120.0])
    oracle = Oracle(kiln, save_checkpoint(model, tmp_path / "model"), torch.float64)
    oracle.assert_fp32(oracle.compile())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("position_embedding_type", "relative_key"),
        ("hidden_act", "laplace"),
        ("pruned_heads", {"0": [1]}),
        ("num_attention_heads", 5),
        ("num_hidden_layers", "two"),
        ("model_type", 7),
    ],
)
def test_an_unsupported_field_is_named(kiln, tiny_bert, tmp_path, key, value):
    directory = shutil.copytree(tiny_bert, tmp_path / "model")
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps({**config, key: value}))
    artifact = tmp_path / "model.pef"
    kiln.fails(
        "compile", "--inference", "--model_name_or_path", directory, "-o", artifact, saying=key
    )
    assert not artifact.exists()
