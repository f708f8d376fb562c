"""A checkpoint gives the same model however its tensors are named and stored."""

import json
import shutil

import numpy as np
import pytest
import torch
from oracle import SHORT, Oracle
from safetensors.torch import load_file, save, save_file

from harness.checkpoints import save_checkpoint

WEIGHTS = "model.safetensors"


@pytest.fixture
def directory(bert, tmp_path):
    return shutil.copytree(bert.directory, tmp_path / "model")


def rewrite(directory, change):
    save_file(change(load_file(directory / WEIGHTS)), directory / "new", {"format": "pt"})
    (directory / "new").replace(directory / WEIGHTS)


def compile_command(directory):
    return (
        "compile",
        "--inference",
        "--model_name_or_path",
        directory,
        "-o",
        directory / "model.pef",
    )


def assert_same_model(kiln, bert, directory):
    artifact = kiln.compile(directory, directory / "model.pef", "--max_seq_length", 512)
    np.testing.assert_array_equal(bert.run(artifact, SHORT), bert.run(bert.compile(), SHORT))


def with_old_names(tensors):
    return {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in tensors.items()
    }


def without_prefix(tensors):
    return {name.removeprefix("bert."): tensor for name, tensor in tensors.items()}


def with_extras(tensors):
    return tensors | {
        "bert.embeddings.position_ids": torch.arange(512)[None],
        "bert.pooler.dense.weight": torch.ones(72, 72),
        "cls.predictions.bias": torch.ones(124),
    }


@pytest.mark.parametrize("change", [with_old_names, without_prefix, with_extras])
def test_names(kiln, bert, directory, change):
    rewrite(directory, change)
    assert_same_model(kiln, bert, directory)


def test_unaligned_data(kiln, bert, directory):
    whole = save(load_file(directory / WEIGHTS))
    length = int.from_bytes(whole[:8], "little")
    header, data = whole[8 : 8 + length] + b" ", whole[8 + length :]
    assert len(header) % 2 == 1
    (directory / WEIGHTS).write_bytes(len(header).to_bytes(8, "little") + header + data)
    assert_same_model(kiln, bert, directory)


def test_shards(kiln, bert, tmp_path):
    directory = save_checkpoint(bert.model, tmp_path / "sharded", max_shard_size="200KB")
    index = json.loads((directory / "model.safetensors.index.json").read_text())
    assert len(set(index["weight_map"].values())) > 2
    assert_same_model(kiln, bert, directory)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_storage(kiln, directory, dtype):
    rewrite(directory, lambda tensors: {name: tensor.to(dtype) for name, tensor in tensors.items()})
    oracle = Oracle(kiln, directory)
    oracle.assert_fp32(oracle.compile())


def test_a_missing_head_is_drawn_with_a_warning(kiln, bert, directory):
    rewrite(directory, lambda tensors: {k: v for k, v in tensors.items() if "qa_outputs" not in k})
    messages = kiln(*compile_command(directory)).stderr
    assert "warning" in messages
    assert "qa_outputs" in messages
    # 72 normalised values against weights of deviation 0.02.
    assert 0.05 < bert.run(directory / "model.pef", SHORT)[:, SHORT.mask == 1].std() < 0.5


def test_any_other_missing_tensor_is_an_error(kiln, directory):
    name = "bert.encoder.layer.1.output.dense.bias"
    rewrite(directory, lambda tensors: {k: v for k, v in tensors.items() if k != name})
    kiln.fails(*compile_command(directory), saying=name)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("qa_outputs.weight", (3, 72)), ("bert.encoder.layer.0.output.dense.weight", (136, 72))],
)
def test_a_wrong_shape_is_an_error(kiln, directory, name, shape):
    rewrite(directory, lambda tensors: tensors | {name: torch.ones(shape)})
    kiln.fails(*compile_command(directory), saying=name)
