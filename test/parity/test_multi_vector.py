"""The task multi-vector gives the vectors of sentence-transformers' MultiVectorEncoder."""

import json

import pytest
from oracle import FP32_TOLERANCE

from harness.directories import compile_command, compile_directory, save_small_model, update_json
from harness.retrievers import (
    MODEL_CONFIG,
    multi_vector_error,
    save_colbert,
    save_pylate,
    save_stanford,
)

FIXED = {"strategy": "fixed", "length": 16}


def assert_vectors(kiln, directory, *flags):
    artifact = compile_directory(kiln, directory, *flags)
    assert multi_vector_error(kiln, artifact, directory) <= FP32_TOLERANCE


@pytest.fixture(scope="module")
def artifact(kiln, tmp_path_factory):
    return compile_directory(kiln, save_pylate(tmp_path_factory.mktemp("pylate")))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("modernbert", {"query_expansion": FIXED, "document_length": 40}),
        ("mpnet", {"query_expansion": FIXED, "prompts": {"query": "who "}}),
        (
            "bert",
            {
                "query_expansion": {"strategy": "min", "length": 12, "attend": True, "token": "x"},
                "query_length": 30,
                "document_length": 20,
                "mask": {"skiplist_words": [",", "a", "none"], "skiplist_tasks": "query"},
            },
        ),
        pytest.param("deberta-v2", {"document_length": 20}, marks=pytest.mark.full),
    ],
)
def test_the_layout_of_sentence_transformers(kiln, tmp_path, family, settings):
    assert_vectors(kiln, save_colbert(tmp_path, family, **settings))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model_type": ..., "skiplist_words": ["a"], "prompts": {"query": "who "}},
        {"truncate_dim": 4, "query_length": 24, "document_length": 30},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_the_layout_of_pylate(kiln, artifact, tmp_path, settings):
    directory = save_pylate(tmp_path, **settings)
    binding = ("--model_name_or_path", directory)
    assert multi_vector_error(kiln, artifact, directory, *binding) <= FP32_TOLERANCE


def test_attention_to_the_expansion_is_compiled(kiln, artifact, tmp_path):
    directory = save_pylate(tmp_path, attend_to_expansion_tokens=True)
    binding = ("--model_name_or_path", directory)
    kiln.fails("run", "-p", artifact, "--input", "-", *binding, saying="no attention to a query")
    assert_vectors(kiln, directory)


@pytest.mark.parametrize(
    ("metadata", "flags"),
    [
        ({}, ("-O0",)),
        ({"query_maxlen": 12, "doc_maxlen": 30, "mask_punctuation": False, "dim": 10}, ()),
    ],
)
def test_the_layout_of_stanford(kiln, tmp_path, metadata, flags):
    assert_vectors(kiln, save_stanford(tmp_path, **metadata), *flags)


def test_verify_and_profile(kiln, artifact):
    assert "agrees" in kiln("verify", "-p", artifact).stdout
    assert "attention" in kiln("profile", "-p", artifact).stdout


def test_a_query_needs_room_for_its_expansion(kiln, artifact):
    rows = [{"text": "who", "prompt_name": "query"}]
    (answer,) = kiln.answer(artifact, rows, "--max_seq_length", 8, status=2)
    assert "expands a query to 16 tokens" in answer["error"]


def test_what_is_not_supported_is_named(kiln, tmp_path):
    directory = save_colbert(tmp_path / "masked", "deberta-v2", query_expansion=FIXED)
    kiln.fails(*compile_command(directory), saying="query expansion")

    directory = save_colbert(tmp_path / "kept", mask={"keep_only_token_ids": [7]})
    kiln.fails(*compile_command(directory), saying="keep_only_token_ids")
    output = ("-o", tmp_path / "a.pef")
    kiln.fails("compile", "--model_name_or_path", directory, *output, saying="--inference")

    directory = save_pylate(tmp_path / "pylate")
    update_json(directory / MODEL_CONFIG, query_expansion={"strategy": "other", "length": 4})
    kiln.fails(*compile_command(directory), saying=[MODEL_CONFIG, json.dumps("other")])

    plain = save_small_model(tmp_path / "plain", "feature-extraction")
    kiln.fails(*compile_command(plain, "--task_name", "multi-vector"), saying="no projection")


@pytest.mark.full
def test_colbert_v2(kiln, hub_model, tmp_path):
    directory = hub_model("colbert-ir/colbertv2.0")
    artifact = kiln.compile(directory, tmp_path / "colbert.pef")
    assert multi_vector_error(kiln, artifact, directory) <= FP32_TOLERANCE
