"""Scores a workload's answers against the labels of its data set."""

import re
import statistics
import string
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.stats

from benchmark.inference.question_answering import Answer


class Metric(NamedTuple):
    name: str
    # Takes the answers to all requests, and returns a percentage.
    score: Callable[[list[Answer]], float]


def count_words(text: str) -> Counter[str]:
    """SQuAD compares answers without case, punctuation and articles."""
    bare = text.lower().translate(dict.fromkeys(map(ord, string.punctuation)))
    return Counter(re.sub(r"\b(a|an|the)\b", " ", bare).split())


def squad_f1(right_answers: list[list[str]]) -> Metric:
    def overlap(given: Counter[str], right: Counter[str]) -> float:
        return 2 * (given & right).total() / max(given.total() + right.total(), 1)

    def score(answers: list[Answer]) -> float:
        return 100 * statistics.fmean(
            max(overlap(count_words(answer["answer"]), count_words(text)) for text in texts)
            for answer, texts in zip(answers, right_answers, strict=True)
        )

    return Metric("F1", score)


def accuracy(labels: list[str]) -> Metric:
    def score(answers: list[Answer]) -> float:
        pairs = zip(answers, labels, strict=True)
        return 100 * statistics.fmean(answer["label"] == label for answer, label in pairs)

    return Metric("accuracy", score)


def spearman(similarities: list[float]) -> Metric:
    """For embeddings of unit length, of which each two in turn are a pair."""

    def score(answers: list[Answer]) -> float:
        embeddings = np.array([answer["embedding"] for answer in answers])
        cosines = (embeddings[::2] * embeddings[1::2]).sum(1)
        return 100 * float(scipy.stats.spearmanr(cosines, similarities).statistic)

    return Metric("Spearman", score)
