"""Embeddings are those of sentence-transformers, as lines and as a matrix that can be resumed."""

import json
import shutil

import numpy as np
import pytest
import scipy.stats
import torch
from oracle import FP32_TOLERANCE, distance
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from trainee import slow

from harness.answers import write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.interrupts import kill_after
from harness.texts import varied_texts, write_table

TEXTS = ["", "a " * 40, *varied_texts(30)]
ROWS = [{"text": text} for text in TEXTS]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A directory that sentence-transformers did not write."""
    model = random_model(task="feature-extraction", layers=1)
    return save_checkpoint(model, tmp_path_factory.mktemp("encoder"))


def sentence_model(encoder, pooling="mean", after=(), length=512, **settings):
    first = modules.Transformer(str(encoder), max_seq_length=length)
    return SentenceTransformer(modules=[first, modules.Pooling(72, pooling), *after], **settings)


@pytest.fixture(scope="module")
def directory(encoder, tmp_path_factory):
    torch.manual_seed(0)
    plain = modules.Dense(37, 21, bias=False, activation_function=torch.nn.Identity())
    after = [modules.Dense(72, 37), plain, modules.Normalize()]
    prompts = {"prompts": {"query": "what is "}, "default_prompt_name": "query"}
    path = tmp_path_factory.mktemp("sentences")
    sentence_model(encoder, "mean", after, 19, **prompts).save(str(path), create_model_card=False)
    return path


@pytest.fixture(scope="module")
def artifact(kiln, directory, tmp_path_factory):
    return kiln.compile(directory, tmp_path_factory.mktemp("embedder") / "a.pef")


def embed(kiln, artifact, *flags):
    return np.array([line["embedding"] for line in kiln.answer(artifact, ROWS, *flags)], np.float32)


@pytest.mark.parametrize("prompt", [None, "", "who "])
def test_modules_length_and_prompt_of_a_directory(kiln, directory, artifact, prompt):
    expected = SentenceTransformer(str(directory)).encode(TEXTS, prompt=prompt)
    found = embed(kiln, artifact, *([] if prompt is None else ["--prompt", prompt]))
    assert found.shape == expected.shape and distance(found, expected) <= FP32_TOLERANCE


def test_dense_modules_are_bound_too(kiln, directory, artifact):
    assert (embed(kiln, artifact, "--model_name_or_path", directory) == embed(kiln, artifact)).all()


@pytest.mark.parametrize(
    ("pooling", "level"),
    [
        case if case in [("cls", "-O2"), ("max", "-O0")] else slow(*case)
        for case in [
            (p, o)
            for p in ("cls", "max", "mean", "mean_sqrt_len_tokens", "lasttoken")
            for o in ("-O2", "-O0")
        ]
    ],
)
def test_the_older_spelling_of_a_directory(kiln, encoder, tmp_path, pooling, level):
    directory = shutil.copytree(encoder, tmp_path / "model")
    listed = [("", "Transformer"), ("1_Pooling", "Pooling")]
    key = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}.get(pooling, pooling)
    (directory / "1_Pooling").mkdir()
    for name, contents in {
        "modules.json": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (path, kind) in enumerate(listed)
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 72, f"pooling_mode_{key}": True},
        "sentence_bert_config.json": {"max_seq_length": 33, "do_lower_case": True},
        "tokenizer_config.json": {"tokenizer_class": "BertTokenizer", "do_lower_case": False},
    }.items():
        (directory / name).write_text(json.dumps(contents))
    found = embed(kiln, kiln.compile(directory, tmp_path / "a.pef", level))
    assert distance(found, SentenceTransformer(str(directory)).encode(TEXTS)) <= FP32_TOLERANCE


@pytest.mark.full
def test_flags_choose_the_pooling(kiln, encoder, directory, tmp_path):
    def compiled(source, *flags):
        return kiln.compile(source, tmp_path / "a.pef", *flags)

    expected = sentence_model(encoder).encode(TEXTS)
    assert distance(embed(kiln, compiled(encoder)), expected) <= FP32_TOLERANCE
    expected = sentence_model(encoder, "cls", [modules.Normalize()]).encode(TEXTS)
    found = embed(kiln, compiled(encoder, "--pooling", "cls", "--normalize"))
    assert distance(found, expected) <= FP32_TOLERANCE
    assert "embedding" in kiln("verify", "-p", tmp_path / "a.pef").stdout

    model = SentenceTransformer(str(directory))
    del model[-1]
    found = embed(kiln, compiled(directory, "--normalize", "False"))
    assert distance(found, model.encode(TEXTS)) <= FP32_TOLERANCE

    tokens = model.encode(TEXTS, output_value="token_embeddings")
    lines = kiln.answer(compiled(directory, "--pooling", "none"), ROWS)
    for line, right in zip(lines, tokens, strict=True):
        assert distance(np.array(line["embedding"]), right.numpy()) <= FP32_TOLERANCE
    command = ("run", "-p", tmp_path / "a.pef", "--input", "-", "--output", tmp_path / "a.npy")
    kiln.fails(*command, saying="with pooling")


@pytest.mark.parametrize(
    ("file", "change", "saying"),
    [
        (
            "1_Pooling/config.json",
            {"pooling_mode": "weightedmean"},
            '1_Pooling/config.json: pooling_mode is "weightedmean"',
        ),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, "pooling_mode"),
        ("2_Dense/config.json", {"in_features": 5}, "in_features"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.Softmax"}, "Softmax"),
        ("2_Dense/config.json", {"bias": "yes"}, "bias"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "default_prompt_name"),
    ],
)
def test_an_unsupported_module_is_named(kiln, directory, tmp_path, file, change, saying):
    copy = shutil.copytree(directory, tmp_path / "model")
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | change))
    command = ("compile", "--inference", "--model_name_or_path", copy, "-o", tmp_path / "a.pef")
    kiln.fails(*command, saying=saying)


def test_flags_that_contradict_the_artifact(kiln, artifact):
    command = ("run", "-p", artifact, "--input", "-")
    kiln(*command, "--pooling", "mean", "--normalize")
    kiln.fails(*command, "--pooling", "cls", saying="--pooling cls")
    kiln.fails(*command, "--normalize", "False", saying="--normalize false")
    kiln.fails(*command, "--top_k", 2, saying="--top_k")


def test_similarity_is_scored(kiln, directory, artifact, tmp_path):
    first, second, scores = varied_texts(30), varied_texts(30, seed=1), np.arange(30) % 11 / 2
    rows = zip(first, second, scores, strict=True)
    file = write_table(tmp_path / "a.csv", ["sentence1", "sentence2", "label"], rows)
    model = SentenceTransformer(str(directory))
    cosines = (model.encode(first).astype(float) * model.encode(second)).sum(1)
    found = json.loads(kiln("run", "-p", artifact, "--do_eval", "--validation_file", file).stdout)
    for name, measure in [("pearson", scipy.stats.pearsonr), ("spearmanr", scipy.stats.spearmanr)]:
        assert found[f"eval_{name}"] == pytest.approx(measure(cosines, scores).statistic, abs=1e-3)


WITH_A_BAD_ROW = [*ROWS[:2], {"txet": "a"}, *ROWS[2:]]


@pytest.fixture
def matrix_job(kiln, artifact, tmp_path):
    """A command whose third line is bad, its output, and the bytes of that output."""
    lines = write_lines(tmp_path / "in.jsonl", WITH_A_BAD_ROW)
    output = tmp_path / "out.npy"
    command = ("run", "-p", artifact, "--input", lines, "--output", output)
    kiln.fails(*command, saying=["in.jsonl:3", "a row of NaN"])
    return command, output, output.read_bytes()


def test_a_matrix_holds_the_lines_and_nan_for_bad_ones(kiln, artifact, matrix_job):
    matrix = np.load(matrix_job[1])
    assert matrix.dtype == np.float32 and np.isnan(matrix[2]).all()
    assert (np.delete(matrix, 2, axis=0) == embed(kiln, artifact)).all()


def cut_short(kiln, command, output, size):
    """Leaves what a run that was killed after `size` bytes would have."""
    whole, partial = output.stat().st_size, output.with_suffix(".npy.partial")
    output.unlink()
    kill_after(kiln, command, WITH_A_BAD_ROW, lambda: partial.stat().st_size == whole)
    partial.write_bytes(partial.read_bytes()[:size])


@pytest.mark.parametrize("size", [0, 50, 128, 128 + 84 * 3, 128 + 84 * 20 + 7, 128 + 84 * 33])
def test_resume_gives_the_same_bytes(kiln, matrix_job, size):
    command, output, whole = matrix_job
    cut_short(kiln, command, output, size)
    kiln.fails(*command, "--resume", saying="1 bad line")
    assert output.read_bytes() == whole and not output.with_suffix(".npy.partial").exists()


def test_resume_refuses_the_matrix_of_another_job(kiln, matrix_job, tmp_path):
    command, output, _ = matrix_job
    cut_short(kiln, command, output, 128 + 84 * 20)
    kept = output.with_suffix(".npy.partial").read_bytes()
    for rows in (ROWS[:5], ROWS):
        other = write_lines(tmp_path / "other.jsonl", rows)
        kiln.fails(*command, "--resume", "--input", other, saying="not produced from the same row")
    assert output.with_suffix(".npy.partial").read_bytes() == kept
