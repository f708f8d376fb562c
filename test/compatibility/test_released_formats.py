"""Artifacts, checkpoints and decision files of every released format still open, whole."""

import json
import platform
import shutil
from pathlib import Path

import pytest
from oracle import FP32_TOLERANCE

ARCHIVES = sorted(Path(__file__).parent.glob("format*.tar.gz"))

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_stored_answers(kiln, artifact, stored):
    answers = kiln.answer(artifact, read_lines(stored / "questions.jsonl"), "--doc_stride", 8)
    # A later compiler may sum in another order, within the logits' tolerance.
    expected = read_lines(stored / "answers.jsonl")
    for line in expected:
        line["score"] = pytest.approx(line["score"], rel=FP32_TOLERANCE)
    assert answers == expected


def test_inference_artifact(kiln, stored):
    assert_stored_answers(kiln, stored / "inference.pef", stored)


def test_checkpoint_and_decisions_compile(kiln, stored):
    flags = (
        "--max_seq_length",
        32,
        "--target",
        "generic",
        "--decisions",
        stored / "decisions.json",
    )
    assert_stored_answers(
        kiln, kiln.compile(stored / "trained", stored / "new.pef", *flags), stored
    )


def test_training_resumes_to_the_same_bits(kiln, stored):
    data = ("--train_file", "questions.jsonl", "--doc_stride", 8, "-b", 2)
    steps = ("--max_steps", 4, "--learning_rate", 0.01)
    folders = ("--resume_from_checkpoint", "trained/checkpoint-2", "--output_dir", "resumed")
    kiln("run", "-p", "training.pef", "--do_train", *data, *steps, *folders, cwd=stored)
    resumed, unbroken = (stored / name / "model.safetensors" for name in ("resumed", "trained"))
    assert resumed.read_bytes() == unbroken.read_bytes()
