"""Published checkpoints give their reference library's outputs, and their published figures."""

import json
import random

import numpy as np
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance
from sentence_transformers import CrossEncoder

from harness.texts import assert_same, write_table
from harness.training import read_json

pytestmark = pytest.mark.full

MODERNBERT = "answerdotai/ModernBERT-base"
ODD_TEXTS = [
    "  Leading and trailing spaces  ",
    "Tabs\tand\nnew lines in São Paulo",
    "ÉCOLE naïve coöperate ﬁnal Ｗｉｄｅ",
    "Emoji 😀👍🏽 in Zürich",
    "Москва, القاهرة, दिल्ली, 서울",
    "a" * 120,
    "Dr. O'Neil's e-mail: neil@example.org (1,234.50 $)",
]


@pytest.fixture(scope="module")
def texts(kiln_data):
    """A hundred: reviews, posts, questions in German and Chinese, and two long paragraphs."""

    def paragraphs(name):
        return [p for article in read_json(kiln_data / name)["data"] for p in article["paragraphs"]]

    def questions(name):
        return [qa["question"] for paragraph in paragraphs(name) for qa in paragraph["qas"]]

    reviews = [row.split("\t")[0] for row in (kiln_data / "sst2/dev.tsv").read_text().splitlines()]
    posts = [
        " ".join(line.split("\t")[0] for line in block.splitlines())
        for block in (kiln_data / "wnut17/dev.conll").read_text().strip().split("\n\n")
    ]
    draw = random.Random(0)
    found = ODD_TEXTS + [p["context"] for p in paragraphs("squad/dev-v1.1.json")[:2]]
    found += draw.sample(reviews, 15) + draw.sample(posts, 26)
    found += draw.sample(questions("squad/dev-v1.1.json"), 26)
    for language in ("de", "zh"):
        found += draw.sample(questions(f"xquad/xquad.{language}.json"), 12)
    assert len(found) == 100
    return found


@pytest.fixture
def compiled(kiln, hub_model, tmp_path):
    """compiled(name): the checkpoint's directory, and its artifact."""

    def compile_model(name):
        return hub_model(name), kiln.compile(hub_model(name), tmp_path / "model.pef")

    return compile_model


def evaluate(kiln, artifact, file):
    return json.loads(kiln("run", "-p", artifact, "--do_eval", "--validation_file", file).stdout)


def test_sst2(kiln, compiled, kiln_data):
    _, artifact = compiled("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    assert evaluate(kiln, artifact, kiln_data / "sst2/dev.tsv")["eval_accuracy"] == 794 / 872


def test_stsb(kiln, compiled, kiln_data):
    _, artifact = compiled("sentence-transformers/all-MiniLM-L6-v2")
    results = evaluate(kiln, artifact, kiln_data / "stsb/dev.csv")
    assert results["eval_samples"] == 1500 and round(results["eval_spearmanr"], 4) == 0.8672


def test_entities(kiln, compiled, texts):
    directory, artifact = compiled("dslim/bert-base-NER")
    pipeline = transformers.pipeline(
        "token-classification", directory, aggregation_strategy="simple"
    )
    expected = [{"entities": entities} for entities in pipeline(texts)]
    assert sum(len(line["entities"]) for line in expected) > 50
    assert_same(kiln.answer(artifact, [{"text": text} for text in texts]), expected, FP32_TOLERANCE)


def test_reranker(kiln, compiled, texts):
    directory, artifact = compiled("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = list(zip(texts, texts[:50] + texts[:50], strict=True))
    # Its config names the identity as its activation, so a score is the logit.
    scores = CrossEncoder(str(directory)).predict(pairs, batch_size=1).tolist()
    expected = [{"label": "LABEL_0", "score": score, "logits": [score]} for score in scores]
    rows = [{"text": text, "text_pair": pair} for text, pair in pairs]
    assert_same(kiln.answer(artifact, rows), expected, FP32_TOLERANCE)


@pytest.mark.parametrize(
    "name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", MODERNBERT]
)
def test_masks(kiln, compiled, texts, name):
    directory, artifact = compiled(name)
    mask = "[MASK]" if name == MODERNBERT else "<mask>"
    masked = [f"{text[: len(text) // 2]} {mask} {text[len(text) // 2 :]}" for text in texts]
    expected = [
        {"predictions": [{key: p[key] for key in ("token", "token_str", "score")} for p in ranked]}
        for ranked in transformers.pipeline("fill-mask", directory)(masked)
    ]
    assert_same(kiln.answer(artifact, [{"text": t} for t in masked]), expected, FP32_TOLERANCE)


def test_mpnet_embeddings(kiln, compiled, texts):
    from sentence_transformers import SentenceTransformer

    directory, artifact = compiled("sentence-transformers/all-mpnet-base-v2")
    # The last is longer than the directory's limit of 384 tokens.
    texts = [*texts, " ".join(texts)]
    found = [line["embedding"] for line in kiln.answer(artifact, [{"text": t} for t in texts])]
    expected = SentenceTransformer(str(directory)).encode(texts, batch_size=1)
    # The elements of a unit vector are a hundred times smaller than logits.
    assert distance(np.array(found), expected) <= FP32_TOLERANCE / 100


def test_modernbert_embeds_its_longest_text(kiln, hub_model, kiln_data, tmp_path):
    directory = hub_model(MODERNBERT)
    text = (kiln_data / "wikitext2/test.txt").read_text()[:60000]
    flags = ("--task_name", "feature-extraction", "--pooling", "mean")
    [found] = kiln.answer(kiln.compile(directory, tmp_path / "a.pef", *flags), [{"text": text}])
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    ids = tokenizer(text, truncation=True, return_tensors="pt").input_ids
    assert ids.shape == (1, 8192)
    with torch.inference_mode():
        states = transformers.AutoModel.from_pretrained(directory)(ids).last_hidden_state
    assert distance(np.array(found["embedding"]), states[0].double().mean(0).numpy()) <= 1e-4


def test_a_short_fine_tune_on_sst2(kiln, hub_model, kiln_data, tmp_path):
    names = ["negative", "positive"]
    files = {}
    for part in ("train", "dev"):
        rows = (
            row.split("\t") for row in (kiln_data / f"sst2/{part}.tsv").read_text().splitlines()
        )
        named = [(text, names[int(label)]) for text, label in list(rows)[1:]]
        files[part] = write_table(tmp_path / f"{part}.csv", ["sentence", "label"], named)
    model = ("--model_name_or_path", hub_model("distilbert/distilbert-base-uncased"))
    task = ("--task_name", "text-classification", "--max_seq_length", 128, "-b", 32)
    train, artifact, out = ("--train_file", files["train"]), tmp_path / "a.pef", tmp_path / "out"
    kiln("compile", *model, *task, *train, "-o", artifact)
    steps = ("--do_train", "--max_steps", 300, "--output_dir", out)
    kiln("run", "-p", artifact, *steps, *train, "--do_eval", "--validation_file", files["dev"])
    assert read_json(out / "eval_results.json")["eval_accuracy"] > 0.86
    answers = transformers.pipeline("text-classification", out)(["a dull mess", "a lovely film"])
    assert [answer["label"] for answer in answers] == names
