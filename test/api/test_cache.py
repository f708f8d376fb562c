"""Python's cache gives an artifact again only for the same inputs, and only if it is whole."""

import json
import os
import shutil

import pytest

from harness.answers import random_questions, write_lines
from harness.checkpoints import random_model, save_checkpoint

ROWS = random_questions(3)


@pytest.fixture
def other_bert(tmp_path):
    return save_checkpoint(random_model(seed=1), tmp_path / "other")


def overwrite_unnoticed(path, contents):
    """Keeps the size and the time."""
    before = path.stat()
    assert len(contents) == before.st_size
    path.write_bytes(contents)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_contents_and_flags_decide(package, tiny_bert, other_bert, tmp_path):
    directory = shutil.copytree(tiny_bert, tmp_path / "model")
    first = package.compile(directory)
    made = first.path.stat().st_mtime_ns
    (directory / "notes.txt").write_text("The compiler does not read this.")
    os.utime(directory / "config.json")
    assert package.compile(directory).path.stat().st_mtime_ns == made
    assert package.compile(directory, max_seq_length=99).info["max_seq_length"] == 99

    weights = "model.safetensors"
    overwrite_unnoticed(directory / weights, (other_bert / weights).read_bytes())
    expected = package.load(first, model_name_or_path=other_bert).answer(ROWS)
    second = package.compile(directory)
    assert second.answer(ROWS) == expected != first.answer(ROWS)
    vocabulary = directory / "vocab.txt"
    overwrite_unnoticed(vocabulary, vocabulary.read_bytes().replace(b"\nada\n", b"\neve\n"))
    assert package.compile(directory).path != second.path


def test_the_files_of_flags_count(package, tmp_path):
    directory = save_checkpoint(random_model(layers=1), tmp_path / "model")
    rules = tmp_path / "rules.json"
    rules.write_text(json.dumps({"version": 1, "compiler": {"token_budget": 600}}))
    first = package.compile(directory, decisions=rules)
    overwrite_unnoticed(rules, rules.read_bytes().replace(b"600", b"700"))
    assert package.compile(directory, decisions=rules).path != first.path

    sample = write_lines(tmp_path / "sample.jsonl", [{"question": "who", "context": "ada wrote"}])
    flags = {"precision": "int8", "calibration_file": sample}
    try:
        first = package.compile(directory, **flags)
    except package.BadInputError as error:
        if "faster in int8" not in str(error):
            raise
        pytest.skip("this CPU has no int8 instructions")
    overwrite_unnoticed(sample, sample.read_bytes().replace(b"ada", b"eve"))
    assert package.compile(directory, **flags).path != first.path


def test_it_follows_the_hub_and_works_offline(package, hub, other_bert, monkeypatch):
    first = package.compile(hub.name)
    hub.publish(other_bert)
    second = package.compile(hub.name)
    expected = package.load(first, model_name_or_path=other_bert).answer(ROWS)
    assert second.answer(ROWS) == expected != first.answer(ROWS)

    made = second.path.stat().st_mtime_ns
    hub.intercept = lambda _: (503, {})
    assert package.compile(hub.name).path.stat().st_mtime_ns == made
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert package.compile(hub.name).path.stat().st_mtime_ns == made
    assert not hub.requests


def test_a_damaged_entry_is_compiled_again(package, tiny_bert):
    path = package.compile(tiny_bert).path
    whole = path.read_bytes()
    middle = len(whole) * 3 // 4
    for damaged in whole[:100], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]:
        path.write_bytes(damaged)
        assert package.compile(tiny_bert).path.read_bytes() == whole


def test_a_model_outlives_its_path(package, tiny_bert, tiny_artifact, other_bert, tmp_path):
    first = package.compile(tiny_bert, tmp_path / "x.pef")
    second = package.compile(other_bert, tmp_path / "x.pef")
    expected = package.load(tiny_artifact).answer(ROWS)
    assert first.answer(ROWS) == expected != second.answer(ROWS)
    first.close()
    assert first.answer(ROWS) == package.load(first, threads=1).answer(ROWS) == expected
