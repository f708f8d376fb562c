"""Models of images and sound give the same logits in other precisions, on meshes and on a GPU."""

import numpy as np
import pytest
import torch
import transformers
from oracle import BF16_FACTOR, FP32_TOLERANCE, distance

from harness.signals import (
    edit_json,
    run_tensors,
    run_torch,
    save_vit,
    save_wav2vec2,
    save_whisper,
    sound,
    write_sound,
)
from harness.standins import StandIns

pytestmark = pytest.mark.full


@pytest.fixture(scope="module", params=["vit", "wav2vec2", "whisper"])
def case(request, tmp_path_factory):
    """A directory, its model, inputs for it, and flags for its compile."""
    directory, random = tmp_path_factory.mktemp(request.param), np.random.default_rng(0)
    if request.param == "vit":
        pixels = random.standard_normal((3, 3, 21, 28), np.float32)
        return directory, save_vit(directory), {"pixel_values": pixels}, ()
    if request.param == "wav2vec2":
        samples = random.standard_normal((2, 777), np.float32)
        return (
            directory,
            save_wav2vec2(directory)[0],
            {"input_values": samples},
            ("--max_seq_length", 50),
        )
    tensors = {
        "input_features": random.standard_normal((3, 17, 200), np.float32),
        "decoder_input_ids": random.integers(256, size=(3, 3)),
    }
    return directory, save_whisper(directory)[0], tensors, ("-b", 2)


def error_of(kiln, case, artifact, *flags, **options):
    directory, model, tensors, own_flags = case
    kiln.compile(directory, artifact, *own_flags, *flags)
    logits = run_tensors(kiln, artifact, tensors, **options)["logits"]
    return distance(logits, run_torch(model, tensors).logits.numpy())


@pytest.mark.parametrize("flags", [("-O0",), ("--tensor-parallel", 2)], ids=["plain", "sharded"])
def test_other_programs(kiln, case, tmp_path, flags):
    assert error_of(kiln, case, tmp_path / "a.pef", *flags) <= FP32_TOLERANCE


def test_gpu(kiln, case, tmp_path):
    gpu = StandIns(kiln, tmp_path / "log")
    error = error_of(kiln, case, tmp_path / "a.pef", "--target", "cuda:sm_80", env=gpu.env)
    assert error <= FP32_TOLERANCE
    assert gpu.events("matmul")


def test_bf16(kiln, case, tmp_path):
    _, model, tensors, _ = case
    with torch.autocast("cpu", torch.bfloat16):
        rounded = run_torch(model, tensors).logits.float().numpy()
    allowed = BF16_FACTOR * distance(rounded, run_torch(model, tensors).logits.numpy())
    assert FP32_TOLERANCE < error_of(kiln, case, tmp_path / "a.pef", "--bf16") <= allowed
    kiln("verify", "-p", tmp_path / "a.pef")


@pytest.mark.parametrize(
    "flags",
    [("-b", 1), ("--tensor-parallel", 2), ("--target", "cuda:sm_80")],
    ids=["one slot", "sharded", "gpu"],
)
def test_beams_move_the_caches_of_any_program(kiln, tmp_path, flags):
    save_whisper(tmp_path)
    edit_json(tmp_path / "generation_config.json", max_new_tokens=9, num_beams=5)
    clips = [sound(1, seed=seed) for seed in range(2)]
    rows = [write_sound(tmp_path / f"{i}.wav", c, subtype="FLOAT") for i, c in enumerate(clips)]
    expected = transformers.pipeline("automatic-speech-recognition", str(tmp_path))(clips)
    env = StandIns(kiln, tmp_path / "log").env if "--target" in flags else None
    answers = kiln.answer(kiln.compile(tmp_path, tmp_path / "a.pef", *flags), rows, env=env)
    assert [{"text": answer["text"]} for answer in answers] == expected
