"""`tools/bench` scores each program's answers, and charts the scores of narrow precisions."""

import math
from xml.etree import ElementTree

import pytest

from benchmark import chart
from benchmark.inference import metrics
from benchmark.report import Entry, Table, as_json


def test_f1_takes_the_best_answer_without_case_punctuation_or_articles():
    f1 = metrics.squad_f1([["Paris", "The Eiffel tower"], ["in 1843"], ["Ada"]])
    answers = [{"answer": text} for text in ("an Eiffel Tower!", "1843", "")]
    assert f1.score(answers) == pytest.approx(100 * (1 + 2 / 3 + 0) / 3)


def test_accuracy_counts_the_right_labels():
    answers = [{"label": label} for label in "aabb"]
    assert metrics.accuracy(list("abbb")).score(answers) == 75


def test_spearman_pairs_consecutive_embeddings():
    angles = [0, 0.1, 2, 2.5, 1, 2]
    answers = [{"embedding": [math.cos(angle), math.sin(angle)]} for angle in angles]
    assert metrics.spearman([5, 1, 2]).score(answers) == pytest.approx(50)


def test_the_chart_puts_precisions_side_by_side_and_scores_the_narrow_ones():
    def table(workload, precision, score):
        entries = [
            Entry("Kiln", "kiln", rounds=[3], score=score),
            Entry("OpenVINO", "peer", rounds=[2], score=score - 1),
        ]
        return Table(workload, precision, "texts/s", (), entries, metric="F1", reference_score=90)

    tables = [table("image", "fp32", 60), table("squad", "int8", 80), table("squad", "fp32", 70)]
    machine = {"cores": 2, "processor": "A <new> CPU"}
    drawn = chart.draw([{"machine": machine, "results": list(map(as_json, tables))}])

    exact = ["texts/s", "Kiln", "3", "OpenVINO", "2"]
    narrow = ["texts/s", "F1 (fp32: 90.00)", "Kiln", "3", "80.00", "OpenVINO", "2", "79.00"]
    texts = [element.text for element in ElementTree.fromstring(drawn).findall("{*}text")]
    assert texts[1:] == [
        "2 cores of A <new> CPU",
        *("squad, fp32", *exact),
        *("squad, int8", *narrow),
        *("image, fp32", *exact),
    ]
