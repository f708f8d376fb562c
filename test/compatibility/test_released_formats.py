"""Artifacts, checkpoints and decision files of every released format give the release's results.

make_fixture.py writes the archives, and describes what they hold.
"""

import json
import platform
import shutil
import tarfile
from pathlib import Path

import pytest
from oracle import FP32_TOLERANCE
from safetensors.numpy import load_file

from harness.artifact import read_program, write_program

ARCHIVES = sorted(Path(__file__).parent.glob("format*.tar.gz"))
MODEL_ARCHIVES = sorted(Path(__file__).parent.glob("format*-models.tar.xz"))

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def stored_models(archives):
    for path in archives:
        with tarfile.open(path) as archive:
            names = [name for name in archive.getnames() if "/" not in name]
        yield from (pytest.param((path, name), id=f"{path.name}-{name}") for name in names)


@pytest.fixture(params=list(stored_models(MODEL_ARCHIVES)))
def stored_model(request, kiln, tmp_path):
    """One model's directory. Skips the test if this CPU cannot run its artifact."""
    archive, name = request.param
    shutil.unpack_archive(archive, tmp_path)
    description = json.loads(kiln("inspect", tmp_path / name / "model.pef", "--json").stdout)
    if missing := description["target"]["missing_features"]:
        pytest.skip(f"this CPU lacks {missing}")
    return tmp_path / name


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


def assert_resumes(kiln, stored, *flags):
    data = ("--train_file", "questions.jsonl", "--doc_stride", 8, "-b", 2, *flags)
    steps = ("--max_steps", 4, "--learning_rate", 0.01)
    directories = ("--resume_from_checkpoint", "trained/checkpoint-2", "--output_dir", "resumed")
    kiln("run", "-p", "training.pef", "--do_train", *data, *steps, *directories, cwd=stored)
    resumed, unbroken = (stored / name / "model.safetensors" for name in ("resumed", "trained"))
    assert resumed.read_bytes() == unbroken.read_bytes()


def test_training_resumes_to_the_same_bits(kiln, stored):
    assert_resumes(kiln, stored)


def test_training_resumes_if_the_tokenizer_lists_no_token_types(kiln, tmp_path):
    """DistilBERT's lists none, but the checksum of release 0.1.0's examples covers the types."""
    shutil.unpack_archive(ARCHIVES[0], tmp_path)
    tokenizer = shutil.copytree(tmp_path / "trained/checkpoint-2", tmp_path / "tokenizer")
    (tokenizer / "tokenizer_config.json").write_text('{"tokenizer_class": "DistilBertTokenizer"}')
    assert_resumes(kiln, tmp_path, "--tokenizer_name", tokenizer)


def read_result(path, score):
    """A result file as a value to compare. `score` is applied to each score of an answer."""
    if path.suffix == ".safetensors":
        return {name: (t.dtype, t.shape, t.tobytes()) for name, t in load_file(path).items()}
    if path.name == "trainer_state.json":
        history = json.loads(path.read_text())["log_history"]
        # A step that overflowed has no gradient norm.
        return [(line["loss"], line.get("grad_norm")) for line in history if "loss" in line]

    def with_scores(fields):
        return {key: score(value) if key == "score" else value for key, value in fields.items()}

    return [json.loads(line, object_hook=with_scores) for line in path.read_text().splitlines()]


def assert_stored_results(kiln, stored_model):
    """Only scores are approximate: the runtime computes them, with the C library's `exp`."""
    for name, arguments in json.loads((stored_model / "commands.json").read_text()).items():
        output = stored_model / "out"
        output.mkdir()
        kiln("run", "-p", "model.pef", *arguments, cwd=stored_model)
        results = sorted((stored_model / "expected" / name).iterdir())
        assert results
        for path in results:
            expected = read_result(path, lambda score: pytest.approx(score, rel=FP32_TOLERANCE))
            assert read_result(output / path.name, float) == expected, f"{name}: {path.name}"
        shutil.rmtree(output)


def test_each_kind_of_model_gives_the_same_bits(kiln, stored_model):
    assert_stored_results(kiln, stored_model)


@pytest.mark.parametrize("stored_model", list(stored_models(MODEL_ARCHIVES[-1:])), indirect=True)
def test_names_and_recorded_flags_do_not_steer_a_run(kiln, stored_model):
    artifact = stored_model / "model.pef"
    program, _ = read_program(artifact)
    program["provenance"] |= {"flags": [], "settings": [], "modules": []}
    entries = program["entry_points"]
    ports = [port for e in entries for side in ("inputs", "outputs") for port in e.get(side, [])]
    for index, table in enumerate([*entries, *ports, *program["spaces"], *program["buffers"]]):
        table["name"] = f"x{index}"
    write_program(artifact, program)

    description = json.loads(kiln("inspect", artifact, "--json").stdout)
    assert not description["flags"]
    assert description["entry_points"][0]["name"] == "x0"
    assert_stored_results(kiln, stored_model)


def test_each_kind_of_model_is_explained_and_profiled(kiln, stored_model):
    artifact = stored_model / "model.pef"
    assert "precision=" in kiln("inspect", artifact, "--explain").stdout
    assert json.loads(kiln("inspect", artifact, "--dump-decisions", "-").stdout)["rules"]
    profile = kiln("profile", "-p", artifact, "--steps", 1, "--json", "-").stdout
    assert json.loads(profile)["total"]["flops"] > 0


def test_each_format_has_both_archives():
    assert ARCHIVES
    assert [path.name.replace("-models.tar.xz", ".tar.gz") for path in MODEL_ARCHIVES] == [
        path.name for path in ARCHIVES
    ]
