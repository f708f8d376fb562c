"""Embedders and rerankers train as in sentence-transformers, which loads what Kiln saves."""

import json
import random

import numpy as np
import pytest
import torch
from oracle import FP32_TOLERANCE
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.cross_encoder import losses as reranker_losses
from sentence_transformers.sentence_transformer import evaluation, losses, modules

from harness.answers import write_lines
from harness.directories import save_sentence_model, save_small_model, sentence_transformer
from harness.fine_tuning import (
    NO_DROPOUT,
    assert_same_losses,
    decisions,
    distinct_texts,
    sentence_losses,
    text_tuples,
    train,
)
from harness.training import checkpoint_steps, logged, read_json, weights

WIDTH = 24
TRIPLETS = ("anchor", "positive", "negative_1", "negative_2")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("encoder"), "feature-extraction", **NO_DROPOUT)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reranker")
    return save_small_model(directory, "text-classification", num_labels=1, **NO_DROPOUT)


def scored_pairs(count=22):
    """Some scores are equal."""
    pairs = text_tuples(count, ("sentence1", "sentence2"))
    return [pair | {"score": index * 7 % 5 / 4} for index, pair in enumerate(pairs)]


def teacher_rows(count=22):
    vectors = np.random.default_rng(0).normal(size=(count, WIDTH)).round(3).tolist()
    rows = text_tuples(count, ("sentence1", "sentence2"))
    return [row | {"label": vector} for row, vector in zip(rows, vectors, strict=True)]


# The last batch of each epoch is short.
CASES = {
    "mnrl": (losses.MultipleNegativesRankingLoss, text_tuples(22, TRIPLETS)),
    "cosent": (losses.CoSENTLoss, scored_pairs()),
    "cosine": (losses.CosineSimilarityLoss, scored_pairs()),
    "mse": (losses.MSELoss, teacher_rows()),
}


def embeddings(kiln, model, texts):
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    process = kiln("run", "--model_name_or_path", model, "--input", "-", input=lines)
    return np.array([json.loads(line)["embedding"] for line in process.stdout.splitlines()])


def assert_saved_as(kiln, directory, expected):
    """Both libraries read the directory as the model that the reference trained."""
    texts = distinct_texts(5, seed=9)
    found = SentenceTransformer(str(directory)).encode(texts)
    np.testing.assert_allclose(found, expected.encode(texts), atol=10 * FP32_TOLERANCE)
    np.testing.assert_allclose(embeddings(kiln, directory, texts), found, atol=FP32_TOLERANCE)


@pytest.mark.parametrize("dims", [(), (24, 16, 5)], ids=["whole", "matryoshka"])
@pytest.mark.parametrize("name", CASES)
def test_each_loss_in_one_call_in_several_and_on_two_ranks(kiln, encoder, tmp_path, name, dims):
    make, rows = CASES[name]
    model = SentenceTransformer(str(encoder))
    loss = losses.MatryoshkaLoss(model, make(model), dims) if dims else make(model)
    expected = sentence_losses(model, loss, rows, batch_size=8)

    data = write_lines(tmp_path / "rows.jsonl", rows)
    # An embedder's artifact takes any loss, so that these runs share three compiles.
    flags = ["--task_name", "feature-extraction", "--max_seq_length", 32]
    small = decisions(encoder.parent / "small.json", token_budget=32)
    for index, mesh in enumerate([("-b", 8), ("-b", 8, *small), ("-b", 4, "-ws", 2, *small)]):
        artifact, output = encoder.parent / f"{index}.pef", tmp_path / str(index)
        if not artifact.exists():
            kiln("compile", "--model_name_or_path", encoder, *flags, *mesh, "-o", artifact)
        chosen = ("--loss", name, *(("--matryoshka_dims", *dims) if dims else ()))
        assert_same_losses(train(kiln, encoder, data, output, "-p", artifact, *chosen), expected)


def test_two_tensor_ranks_and_gradient_accumulation(kiln, tmp_path):
    base = save_small_model(tmp_path / "base", "feature-extraction", heads=2, **NO_DROPOUT)
    rows = text_tuples(20)
    model = SentenceTransformer(str(base))
    loss = losses.MultipleNegativesRankingLoss(model)
    expected = sentence_losses(model, loss, rows, 4, gradient_accumulation_steps=2)
    flags = ("-b", 4, "--gradient_accumulation_steps", 2, "--tensor_parallel", 2)
    found = train(kiln, base, write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "out", *flags)
    assert_same_losses(found, expected)
    assert_saved_as(kiln, tmp_path / "out", model)


@pytest.mark.parametrize("lora", [False, True], ids=["whole", "merged-lora"])
def test_a_directory_keeps_its_modules_and_trains_them(kiln, encoder, tmp_path, lora):
    torch.manual_seed(0)
    after = [modules.Dense(WIDTH, 10), modules.Normalize()]
    base = tmp_path / "base"
    save_sentence_model(sentence_transformer(encoder, "cls", after), base)
    rows, output = text_tuples(16), tmp_path / "out"
    data = write_lines(tmp_path / "rows.jsonl", rows)
    if not lora:
        model = SentenceTransformer(str(base))
        expected = sentence_losses(model, losses.MultipleNegativesRankingLoss(model), rows, 8)
        assert_same_losses(train(kiln, base, data, output), expected)
        return assert_saved_as(kiln, output, model)
    train(kiln, base, data, output, "--use_peft", "--merge_adapter", "--lora_alpha", 64)
    assert (output / "checkpoint-10/adapter_config.json").exists()
    assert not (output / "adapter_config.json").exists()
    adapted = SentenceTransformer(str(output / "checkpoint-10"))
    assert_saved_as(kiln, output, adapted)
    assert_saved_as(kiln, output / "checkpoint-10", adapted)
    moved = adapted.encode(["ada wrote"]) - SentenceTransformer(str(base)).encode(["ada wrote"])
    assert abs(moved).max() > 100 * FP32_TOLERANCE


def test_the_pooling_flags_and_the_length_are_saved(kiln, encoder, tmp_path):
    rows = text_tuples(16)
    model = sentence_transformer(encoder, "max", [modules.Normalize()])
    model.max_seq_length = 7
    expected = sentence_losses(model, losses.MultipleNegativesRankingLoss(model), rows, 8)
    flags = ("--pooling", "max", "--normalize", "--max_seq_length", 7)
    found = train(kiln, encoder, write_lines(tmp_path / "a.jsonl", rows), tmp_path / "out", *flags)
    assert_same_losses(found, expected)
    assert_saved_as(kiln, tmp_path / "out", model)


def test_dropout_is_the_same_when_a_micro_batch_is_computed_again(kiln, tmp_path):
    base = save_small_model(tmp_path / "base", "feature-extraction")
    data = write_lines(tmp_path / "rows.jsonl", text_tuples(16))
    whole = train(kiln, base, data, tmp_path / "whole", "--max_seq_length", 16)
    small = ("--max_seq_length", 16, *decisions(tmp_path / "small.json", token_budget=16))
    assert_same_losses(train(kiln, base, data, tmp_path / "split", *small), whole)

    resumed = ("--resume_from_checkpoint", tmp_path / "first/checkpoint-3")
    train(kiln, base, data, tmp_path / "first", *small, "--save_steps", 3)
    train(kiln, base, data, tmp_path / "second", *small, *resumed, "--threads", 3)
    assert weights(tmp_path / "second") == weights(tmp_path / "split")
    other = ("--do_train", "--train_file", data, "--matryoshka_dims", 8, *resumed, *small)
    kiln.fails(
        "run", "--model_name_or_path", base, *other, "--output_dir", tmp_path / "x", saying="--loss"
    )


def test_a_batch_holds_no_text_twice(kiln, encoder, tmp_path):
    """Neighbours share their positive, so the even rows make one batch and the odd the next."""
    rows = text_tuples(16)
    for even, odd in zip(rows[::2], rows[1::2], strict=True):
        odd["positive"] = even["positive"]
    model = SentenceTransformer(str(encoder))
    loss = losses.MultipleNegativesRankingLoss(model)
    expected = sentence_losses(model, loss, rows[::2] + rows[1::2], 8)
    found = train(kiln, encoder, write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "out")
    assert_same_losses(found, expected)


def test_retrieval_metrics(kiln, encoder, tmp_path):
    rows = text_tuples(40, ("anchor", "positive", "negative"))
    rows[1]["anchor"] = rows[0]["anchor"]
    rows[3]["positive"] = rows[2]["positive"]
    data = write_lines(tmp_path / "rows.jsonl", rows)
    flags = ("--validation_file", data, "--eval_steps", 5, "--save_steps", 5)
    train(kiln, encoder, data, tmp_path / "out", *flags, "--load_best_model_at_end")

    relevant = {}
    for row in rows:
        relevant.setdefault(row["anchor"], set()).add(row["positive"])
    corpus = {row[column]: row[column] for row in rows for column in ("positive", "negative")}
    evaluator = evaluation.InformationRetrievalEvaluator({q: q for q in relevant}, corpus, relevant)
    expected = evaluator(SentenceTransformer(str(tmp_path / "out")))
    found = read_json(tmp_path / "out/eval_results.json")
    for metric in ("ndcg@10", "mrr@10", "recall@1", "recall@10"):
        assert 0 < found[f"eval_{metric}"] == pytest.approx(expected[f"cosine_{metric}"])
    assert found["eval_ndcg@10"] == max(logged(tmp_path / "out", "eval_ndcg@10").values())
    assert checkpoint_steps(tmp_path / "out") == [5, 10]


def test_correlation_and_distance_from_the_teacher(kiln, encoder, tmp_path):
    def evaluate(rows):
        data = write_lines(tmp_path / "rows.jsonl", rows)
        command = ("run", "--model_name_or_path", encoder, "--do_eval", "--validation_file", data)
        return json.loads(kiln(*command).stdout)

    model, pairs, taught = SentenceTransformer(str(encoder)), scored_pairs(), teacher_rows()
    columns = [[row[key] for row in pairs] for key in pairs[0]]
    expected = evaluation.EmbeddingSimilarityEvaluator(*columns)(model)
    found = evaluate(pairs)
    assert found["eval_spearmanr"] == pytest.approx(expected["spearman_cosine"], abs=1e-4)
    assert found["eval_pearson"] == pytest.approx(expected["pearson_cosine"], abs=1e-4)
    errors = [model.encode([r["sentence1"], r["sentence2"]]) - r["label"] for r in taught]
    assert evaluate(taught)["eval_mse"] == pytest.approx(np.square(errors).mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "flags", "saying"),
    [
        (scored_pairs(), ("--loss", "mnrl"), "matching pair"),
        (text_tuples(8), ("--loss", "cosent"), "`score`"),
        (scored_pairs(), ("--loss", "mse"), "teacher's vector"),
        ([r | {"score": 5} for r in scored_pairs()], ("--loss", "cosine"), "no cosine can reach"),
        ([r | {"label": [1, 2]} for r in teacher_rows()], ("--loss", "mse"), "needs 24"),
        ([r | {"negative": " "} for r in text_tuples(8)], (), "is empty"),
        (text_tuples(8), ("--matryoshka_dims", "25,8"), "only 24"),
        (text_tuples(8), ("--class_weights", "balanced"), "--class_weights"),
        ([{"text": "ada", "label": 1}], (), "--task_name text-classification"),
    ],
)
def test_data_that_does_not_suit_the_loss(kiln, encoder, tmp_path, rows, flags, saying):
    artifact = encoder.parent / "plain.pef"
    if not artifact.exists():
        kiln("compile", "--model_name_or_path", encoder, "-O0", "-o", artifact)
    data = (
        "--train_file",
        write_lines(tmp_path / "rows.jsonl", rows),
        "--output_dir",
        tmp_path / "o",
    )
    kiln.fails("run", "-p", artifact, "--do_train", *data, *flags, saying=saying)


@pytest.mark.parametrize("tokens", [2048, 32])
def test_a_reranker_with_in_batch_negatives(kiln, reranker, tmp_path, tokens):
    """With three triplets in a batch, the four sampled negatives are all that there are."""
    rows = text_tuples(12, ("anchor", "positive", "negative"))
    model = CrossEncoder(str(reranker))
    expected = sentence_losses(model, reranker_losses.MultipleNegativesRankingLoss(model), rows, 3)
    data, output = write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "out"
    budget = ("--max_seq_length", 32, *decisions(tmp_path / "a.json", token_budget=tokens))
    flags = ("--loss", "mnrl", "--do_eval", "--validation_file", data, "-b", 3, *budget)
    assert_same_losses(train(kiln, reranker, data, output, *flags), expected)

    trained = CrossEncoder(str(output))
    scores = [
        trained.predict([(r["anchor"], r[c]) for r in rows]) for c in ("positive", "negative")
    ]
    wins = (scores[0] > scores[1]).mean()
    found = read_json(output / "eval_results.json")
    assert found["eval_recall@1"] == pytest.approx(wins)
    assert found["eval_ndcg@10"] == pytest.approx(wins + (1 - wins) / np.log2(3))


def test_a_reranker_learns_a_teachers_scores(kiln, reranker, tmp_path):
    rows, model = scored_pairs(), CrossEncoder(str(reranker))
    expected = sentence_losses(model, reranker_losses.MSELoss(model), rows, 8)
    data = write_lines(tmp_path / "rows.jsonl", rows)
    assert_same_losses(train(kiln, reranker, data, tmp_path / "out", "--loss", "mse"), expected)
    given = ("--model_name_or_path", reranker, "--do_train", "--train_file", data)
    kiln.fails("run", *given, "--loss", "cosent", saying="--task_name feature-extraction")


def test_a_scored_pair_has_no_negatives(kiln, reranker, tmp_path):
    """Another column is not a text just because its name starts with "negative"."""

    def evaluate(rows):
        data = write_lines(tmp_path / "rows.jsonl", rows)
        command = ("run", "--model_name_or_path", reranker, "--do_eval", "--validation_file", data)
        return json.loads(kiln(*command).stdout)["eval_loss"]

    rows = scored_pairs()
    voted = [row | {"negative_votes": index or None} for index, row in enumerate(rows)]
    assert evaluate(voted) == evaluate(rows)


def test_an_embedders_training_can_be_verified_and_profiled(kiln, encoder, tmp_path):
    given = ("--model_name_or_path", encoder, "--do_train", "--max_seq_length", 32)
    assert "agrees in the gradients" in kiln("verify", *given).stdout
    data = write_lines(tmp_path / "rows.jsonl", text_tuples(8))
    assert "encoder.layer" in kiln("profile", *given, "--train_file", data, "--steps", 1).stdout


def squad_pairs(path):
    paragraphs = [one for article in read_json(path)["data"] for one in article["paragraphs"]]
    return [
        {"anchor": asked["question"], "positive": paragraph["context"]}
        for paragraph in paragraphs
        for asked in paragraph["qas"]
    ]


@pytest.mark.full
def test_distilbert_learns_to_retrieve_contexts(kiln, hub_model, kiln_data, tmp_path):
    """sentence-transformers reaches 0.6523 by this recipe, with its NoDuplicatesBatchSampler."""
    rows = random.Random(0).sample(squad_pairs(kiln_data / "squad/train-v1.1.json"), 2000)
    dev = write_lines(tmp_path / "dev.jsonl", squad_pairs(kiln_data / "squad/dev-v1.1.json"))
    data = ("--train_file", write_lines(tmp_path / "train.jsonl", rows), "--validation_file", dev)
    model = ("--model_name_or_path", hub_model("distilbert/distilbert-base-uncased"))
    recipe = ("--max_seq_length", 128, "-b", 32, "--num_train_epochs", 1, "--warmup_steps", 0.1)
    steps = ("--do_train", "--do_eval", "--output_dir", tmp_path / "out")
    results = json.loads(kiln("run", *model, *data, *recipe, *steps).stdout)
    assert results["eval_ndcg@10"] == pytest.approx(0.6523, abs=0.01)
