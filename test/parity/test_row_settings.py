"""The flags and row fields that choose a text's prompt, its truncation and its vector's size."""

import json

import numpy as np
import pytest

from harness.answers import write_lines
from harness.directories import (
    TEXT_ROWS,
    TEXTS,
    compile_directory,
    field,
    load_model,
    row_logits,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
)
from harness.texts import varied_texts


@pytest.fixture(scope="module")
def embedder(kiln, tmp_path_factory):
    from sentence_transformers.sentence_transformer.modules import Normalize

    root = tmp_path_factory.mktemp("embedder")
    encoder = save_small_model(root / "encoder", "feature-extraction")
    model = sentence_transformer(encoder, after=[Normalize()], max_seq_length=24)
    model.prompts = {"query": "what is ", "document": "the "}
    return model, compile_directory(kiln, save_sentence_model(model, root / "model"), "-O1")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_flags_and_fields_are_those_of_encode(kiln, embedder, tmp_path):
    model, artifact = embedder
    expected = model.encode(TEXTS, prompt_name="query", truncate_dim=5)
    flags = ("--prompt_name", "query", "--dimensions", 5)
    assert_close(field(kiln, artifact, "embedding", TEXT_ROWS, *flags), expected)
    rows = [row | {"prompt_name": "query", "dimensions": 5} for row in TEXT_ROWS]
    other = ("--prompt_name", "document", "--dimensions", 9)
    assert_close(field(kiln, artifact, "embedding", rows, *other), expected)
    unit = field(kiln, artifact, "embedding", [row | {"normalize": True} for row in rows])
    assert_close(unit, expected / np.linalg.norm(expected, axis=1, keepdims=True))

    path, matrix = write_lines(tmp_path / "a.jsonl", rows), tmp_path / "a.npy"
    kiln("run", "-p", artifact, "--input", path, "--output", matrix, *flags)
    assert_close(np.load(matrix), expected)
    kiln.fails("run", "-p", artifact, "--input", path, "--output", matrix, saying="--dimensions")
    assert np.isnan(np.load(matrix)).all()


def test_a_column_is_a_setting_unless_the_text_is_named(kiln, embedder, tmp_path):
    model, artifact = embedder
    path = tmp_path / "a.csv"
    path.write_text("text,dimensions,prompt_name\nwho,3,query\nada,,\n")

    def vectors(*flags):
        lines = kiln("run", "-p", artifact, "--input", path, *flags).stdout.splitlines()
        return [json.loads(line)["embedding"] for line in lines]

    first, second = vectors()
    assert_close(first, model.encode("who", prompt_name="query", truncate_dim=3))
    assert_close(second, model.encode("ada"))
    assert_close(vectors("--text_column_names", "text"), model.encode(["who", "ada"]))


def test_what_cannot_be_followed_is_refused(kiln, embedder, classifier_artifact):
    run = ("run", "-p", embedder[1], "--input", "-")
    kiln.fails(*run, "--prompt_name", "other", saying="'document'")
    kiln.fails(*run, "--prompt_name", "query", "--prompt", "a", saying="only one")
    kiln.fails(*run, "--dimensions", 25, saying="only 24")
    kiln.fails("run", "-p", classifier_artifact, "--input", "-", "--dimensions", 1, saying="drop")
    for setting in [{"dimensions": 1.5}, {"max_length": 25}, {"max_active_dims": 3}]:
        kiln.fails(*run, input=json.dumps({"text": "a", **setting}), saying=next(iter(setting)))


def test_a_row_chooses_its_truncation_and_its_answer_reports_it(
    kiln, tiny_classifier, classifier_artifact
):
    model = load_model(tiny_classifier, "text-classification")
    text = "who wrote the first program"
    rows = [{"text": text, "max_length": 5, "truncation_direction": d} for d in ("right", "Left")]
    answers = kiln.answer(classifier_artifact, [*rows, {"text": text, "max_length": 7}])
    kept = [{"text": t} for t in ("who wrote the", "the first program", text)]
    assert_close([a["logits"] for a in answers], row_logits(model, tiny_classifier, kept))
    assert [answer.get("truncated") for answer in answers] == [True, True, None]
    strict = json.dumps(rows[0] | {"truncate": False})
    kiln.fails("run", "-p", classifier_artifact, "--input", "-", input=strict, saying="5 tokens")


def test_a_very_long_text_is_cut_as_if_all_of_it_were_tokenized(
    kiln, tiny_classifier, classifier_artifact
):
    long, longer = " é".join(varied_texts(400)), " ".join(varied_texts(900, seed=1))
    rows = [{"text": text} for text in (long, " " * 50_000 + long, "a" * 50_000 + " " + long)]
    rows += [{"text": a, "text_pair": b} for a, b in [(long, longer), (longer, long), ("a", long)]]
    model = load_model(tiny_classifier, "text-classification")
    found = field(kiln, classifier_artifact, "logits", rows, "--max_seq_length", 32)
    assert_close(found, row_logits(model, tiny_classifier, rows, max_length=32))
