"""Zero-shot classification gives the pipeline's scores, through every interface."""

import json

import pytest
import transformers
from oracle import FP32_TOLERANCE

from harness.answers import write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.server import serving
from harness.texts import assert_same, varied_texts, write_table

TASK = "zero-shot-classification"
TEXTS = varied_texts(3, longest=8)
LABELS = ["engine", "first program", "ada", "1843"]
SETTINGS = [
    {"candidate_labels": LABELS},
    {"candidate_labels": LABELS, "multi_label": True},
    {"candidate_labels": "engine, ada ,,who", "hypothesis_template": "it is {{{0}}} or {0}"},
    {"candidate_labels": ["engine"]},
]


def save_nli(directory, *labels):
    names = {"id2label": dict(enumerate(labels)), "label2id": {n: i for i, n in enumerate(labels)}}
    return save_checkpoint(random_model(task="text-classification", layers=1, **names), directory)


def ranking(result):
    return {"labels": result["labels"], "scores": result["scores"]}


@pytest.fixture(scope="module")
def nli(tmp_path_factory):
    return save_nli(tmp_path_factory.mktemp("nli"), "contradiction", "Entailment", "neutral")


@pytest.fixture(scope="module")
def artifact(kiln, nli):
    """It is compiled as a plain text classifier."""
    return kiln.compile(nli, nli / "nli.pef")


@pytest.fixture(scope="module")
def reference(nli):
    return transformers.pipeline(TASK, model=str(nli))


def test_rows_of_a_text_classifier(kiln, artifact, reference):
    rows = [{"text": text, **settings} for text in TEXTS for settings in SETTINGS]
    expected = [ranking(reference(text, **settings)) for text in TEXTS for settings in SETTINGS]
    *answers, plain = kiln.answer(artifact, [*rows, {"text": TEXTS[0]}])
    assert_same([ranking(answer) for answer in answers], expected, FP32_TOLERANCE)
    assert len(plain["logits"]) == 3
    [best] = kiln.answer(artifact, rows[:1], "--top_k", 2, "--task_name", TASK)
    assert best["labels"] == expected[0]["labels"][:2]
    with serving(kiln, artifact) as server:
        status, served = server("/predict", rows)
    assert status == 200
    assert_same([ranking(answer) for answer in served], expected, FP32_TOLERANCE)


def test_tables(kiln, artifact, reference, tmp_path):
    header = ["text", "candidate_labels", "multi_label"]
    cells = [[TEXTS[0], json.dumps(LABELS), "True"], [TEXTS[1], ",".join(LABELS), ""]]
    rows = [
        {"review": TEXTS[0], "candidate_labels": LABELS, "multi_label": True},
        {"review": TEXTS[1], "candidate_labels": LABELS},
    ]
    expected = [reference(TEXTS[0], LABELS, multi_label=True), reference(TEXTS[1], LABELS)]
    for given in [
        [write_table(tmp_path / "a.csv", header, cells)],
        [write_lines(tmp_path / "a.jsonl", rows), "--text_column_names", "review"],
    ]:
        lines = kiln("run", "-p", artifact, "--input", *given).stdout.splitlines()
        found = [ranking(json.loads(line)) for line in lines]
        assert_same(found, [ranking(result) for result in expected], FP32_TOLERANCE)


def test_bad_rows(kiln, artifact, classifier_artifact):
    good = {"text": "ada", "candidate_labels": LABELS}
    bad = {
        "takes 1 to": {"candidate_labels": []},
        "candidate_labels": {"candidate_labels": None},
        "needs one {}": {"hypothesis_template": "no label"},
        "brace doubled": {"hypothesis_template": "{} {name}"},
        "true or false": {"multi_label": 2},
        "no `text_pair`": {"text_pair": "engine"},
        "leaves no room": {"candidate_labels": ["a " * 600]},
    }
    rows = [good | change for change in bad.values()]
    answers = kiln.answer(artifact, rows, "--task_name", TASK, status=None)
    for saying, answer in zip(bad, answers, strict=True):
        assert saying in answer["error"]
    [answer] = kiln.answer(classifier_artifact, [good], status=None)
    assert "natural language inference" in answer["error"]


def test_pipeline(kiln, package, tmp_path):
    directory = save_nli(tmp_path, "entailment", "not_entailment")
    options = {"accelerator": "bettertransformer", "trust_remote_code": True}
    ours = package.pipeline(TASK, model=str(directory), **options)
    assert "--trust_remote_code" in kiln("inspect", "-p", ours.model.path).stdout
    theirs = transformers.pipeline(TASK, model=str(directory))
    assert ours.model.info["task"] == TASK
    for settings in SETTINGS:
        assert_same(ours(TEXTS, **settings), theirs(TEXTS, **settings), FP32_TOLERANCE)
    # Only the text is truncated, though the hypothesis takes more than half of the room.
    long, labels = " ".join(varied_texts(80)), ["who " * 300, "ada"]
    assert_same(ours(long, labels), theirs(long, labels), FP32_TOLERANCE)
    with pytest.raises(package.BadInputError, match="candidate_labels"):
        ours(TEXTS[0])
    with pytest.raises(package.BadInputError, match="accelerator"):
        package.pipeline(TASK, model=str(directory), accelerator="ort")


def test_pipeline_of_an_artifact_or_a_model_in_memory(package, artifact, reference):
    for model in [str(artifact), reference.model]:
        found = package.pipeline(TASK, model=model)(TEXTS[0], LABELS)
        assert_same(found, reference(TEXTS[0], LABELS), FP32_TOLERANCE)


@pytest.mark.full
def test_bart_large_mnli(kiln, hub_model, tmp_path):
    directory = hub_model("facebook/bart-large-mnli")
    rows = [
        {"text": "One day I will see the world.", "candidate_labels": ["travel", "cooking", "art"]},
        {
            "text": "My phone broke, and I need it fixed today!",
            "candidate_labels": ["urgent", "phone", "tablet"],
            "hypothesis_template": "This is about {}.",
            "multi_label": True,
        },
    ]
    artifact = kiln.compile(directory, tmp_path / "bart.pef", "--task_name", TASK)
    answers = kiln.answer(artifact, rows)
    reference = transformers.pipeline(TASK, model=str(directory))
    expected = [ranking(reference(row.pop("text"), **row)) for row in rows]
    assert_same([ranking(answer) for answer in answers], expected, FP32_TOLERANCE)
    assert answers[0]["labels"][0] == "travel"
