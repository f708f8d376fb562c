"""`kiln run` with other weights or another tokenizer, and flags that contradict the artifact."""

import json
import shutil

import pytest

from harness.answers import random_questions
from harness.checkpoints import random_model, save_checkpoint

ROWS = random_questions(6)


@pytest.fixture(scope="module")
def tuned(kiln, tmp_path_factory):
    """A checkpoint with other weights than tiny_bert, and the answers of its own artifact."""
    directory = save_checkpoint(random_model("bert", seed=1), tmp_path_factory.mktemp("tuned"))
    return directory, kiln.answer(kiln.compile(directory, directory / "own.pef"), ROWS)


@pytest.fixture
def cased(tiny_bert, tmp_path):
    shutil.copy(tiny_bert / "vocab.txt", tmp_path)
    shutil.copy(tiny_bert / "config.json", tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    return tmp_path


def test_binds_another_checkpoint(kiln, tiny_artifact, tuned):
    directory, expected = tuned
    assert kiln.answer(tiny_artifact, ROWS) != expected
    assert kiln.answer(tiny_artifact, ROWS, "--model_name_or_path", directory) == expected


def test_the_directory_of_the_compile_may_change_or_go(kiln, tiny_bert, tuned, tmp_path):
    directory = shutil.copytree(tiny_bert, tmp_path / "model")
    artifact = kiln.compile(directory, tmp_path / "a.pef")
    original = kiln.answer(artifact, ROWS)
    shutil.copy(tuned[0] / "model.safetensors", directory)
    assert kiln.answer(artifact, ROWS, "--model_name_or_path", directory) == tuned[1]
    shutil.rmtree(directory)
    names = ("--model_name_or_path", directory, "--tokenizer_name", directory)
    assert kiln.answer(artifact, ROWS, *names) == original


def test_an_artifact_without_weights(kiln, tiny_bert, tuned, tmp_path):
    artifact = kiln.compile(tiny_bert, tmp_path / "a.pef", "--no-weights")
    kiln.fails("run", "-p", artifact, "--input", "-", saying="--model_name_or_path")
    assert kiln.answer(artifact, ROWS, "--model_name_or_path", tuned[0]) == tuned[1]


def test_another_tokenizer(kiln, tiny_artifact, cased):
    shouted, unknown = ({"question": q, "context": "ada wrote it"} for q in ("WHO", "[UNK]"))
    found = kiln.answer(tiny_artifact, [shouted], "--tokenizer_name", cased)
    assert found == kiln.answer(tiny_artifact, [unknown])
    assert found != kiln.answer(tiny_artifact, [shouted])


def test_contradictions_give_the_compile_command(kiln, tiny_artifact, tiny_distilbert, cased):
    for flags, words in [
        (["--max_seq_length", 400], "--max_seq_length 400"),
        (["--task_name", "squad_v2"], "--task_name squad_v2"),
        (["--model_name_or_path", tiny_distilbert], tiny_distilbert),
        (["--tokenizer_name", cased, "--do_lower_case"], "cased"),
    ]:
        kiln.fails(
            "run", "-p", tiny_artifact, "--input", "-", *flags, saying=[words, "kiln compile"]
        )
