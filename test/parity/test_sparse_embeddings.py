"""The task sparse-embedding gives the vectors of sentence-transformers' SparseEncoder."""

import json
import shutil

import pytest
from oracle import FP32_TOLERANCE

from harness.directories import compile_command, compile_directory, save_small_model, update_json
from harness.retrievers import MODEL_CONFIG, save_splade, sparse_error

TASK = ("--task_name", "sparse-embedding")
POOLING_CONFIG = "1_SpladePooling/config.json"


@pytest.fixture(scope="module")
def splade(tmp_path_factory):
    return save_splade(tmp_path_factory.mktemp("splade"), prompts={"query": "who: "})


@pytest.fixture(scope="module")
def artifact(kiln, splade):
    return compile_directory(kiln, splade)


@pytest.fixture
def directory(splade, tmp_path):
    return shutil.copytree(splade, tmp_path / "model")


@pytest.mark.parametrize("fields", [{}, {"max_active_dims": 5}, {"prompt_name": "query"}], ids=str)
def test_fields_of_a_row(kiln, artifact, splade, fields):
    assert sparse_error(kiln, artifact, splade, **fields) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    ("family", "pooling", "flags"),
    [
        ("distilbert", ("sum", "relu"), ()),
        ("modernbert", ("max", "log1p_relu"), ("-O0",)),
        pytest.param("mpnet", ("sum", "log1p_relu"), ("-O0",), marks=pytest.mark.full),
        pytest.param("deberta-v2", ("max", "relu"), (), marks=pytest.mark.full),
        pytest.param("roberta", ("max", "relu"), ("--tensor_parallel", 2), marks=pytest.mark.full),
    ],
)
def test_families_and_poolings(kiln, tmp_path, family, pooling, flags):
    directory = save_splade(tmp_path, family, pooling)
    # A sum adds up the errors of a few hundred tokens.
    tolerance = FP32_TOLERANCE * (1 if pooling[0] == "max" else 16)
    assert sparse_error(kiln, compile_directory(kiln, directory, *flags), directory) <= tolerance


def test_a_bound_directory_brings_its_defaults(kiln, artifact, directory):
    update_json(directory / MODEL_CONFIG, max_active_dims=3, default_prompt_name="query")
    binding = ("--model_name_or_path", directory)
    assert sparse_error(kiln, artifact, directory, *binding) <= FP32_TOLERANCE
    update_json(directory / POOLING_CONFIG, activation_function="log1p_relu")
    kiln.fails("run", "-p", artifact, "--input", "-", *binding, saying="log1p_relu")


def test_the_logits_of_a_batch_are_never_held(kiln, tmp_path):
    vocabulary, tokens = 30522, 1024
    directory = save_small_model(tmp_path / "mlm", "fill-mask", vocab_size=vocabulary)
    artifact = compile_directory(kiln, directory, *TASK)
    memory = json.loads(kiln("inspect", artifact, "--json").stdout)["memory"]
    assert memory["arena_bytes"] < 4 * vocabulary * tokens / 6
    # More texts than one call has rows for.
    texts = [f"who wrote {number}" for number in range(80)]
    assert (
        sparse_error(kiln, artifact, directory, texts=texts, max_active_dims=None) <= FP32_TOLERANCE
    )


def test_verify_and_profile(kiln, artifact):
    assert "agrees" in kiln("verify", "-p", artifact).stdout
    assert "cls.predictions" in kiln("profile", "-p", artifact).stdout


@pytest.mark.parametrize(
    ("index", "kind", "saying"),
    [(0, "Router", "inference-free"), (1, "SparseAutoEncoder", "SpladePooling")],
)
def test_other_modules_are_refused(kiln, directory, index, kind, saying):
    listed = json.loads((directory / "modules.json").read_text())
    listed[index]["type"] = f"sentence_transformers.sparse_encoder.modules.{kind}"
    (directory / "modules.json").write_text(json.dumps(listed))
    kiln.fails(*compile_command(directory), saying=[kind, saying])


def test_what_the_task_lacks_is_refused(kiln, artifact, splade, tmp_path):
    output = ("-o", tmp_path / "a.pef")
    kiln.fails("compile", "--model_name_or_path", splade, *output, saying="--inference")
    kiln.fails(*compile_command(splade, "--pooling", "mean"), saying="--pooling")
    (answer,) = kiln.answer(artifact, [{"text": "a", "max_active_dims": 0}], status=2)
    assert "max_active_dims" in answer["error"]


@pytest.mark.full
def test_a_real_masked_language_model(kiln, hub_model, tmp_path):
    directory = hub_model("distilbert/distilbert-base-uncased")
    artifact = kiln.compile(directory, tmp_path / "splade.pef", *TASK)
    assert sparse_error(kiln, artifact, directory) <= FP32_TOLERANCE
