"""Texts and tables for the tasks that take plain text."""

import csv
import random

from harness.checkpoints import WORDS


def varied_texts(count, seed=0, longest=12):
    """Known words, words of several tokens, punctuation, and characters outside the vocabulary."""
    draw = random.Random(seed)
    words = [*WORDS, "Ada", "kilns", "1843", "café", "x-ray", "it's", "(so)", "中文", "😀", "!"]
    return [" ".join(draw.choices(words, k=draw.randint(1, longest))) for _ in range(count)]


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def mark_truncated(answers, tokenizer, texts, length):
    """The answers as Kiln gives them, with a mark on those whose text exceeds `length` tokens."""
    return [
        answer | {"truncated": True} if len(tokenizer(text).input_ids) > length else answer
        for answer, text in zip(answers, texts, strict=True)
    ]


def assert_same(found, expected, tolerance):
    """Compares JSON values, whose numbers may differ by `tolerance`."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert_same(found[key], value, tolerance)
    elif isinstance(expected, list):
        assert len(found) == len(expected), (found, expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, str):
        assert found == expected
    else:
        assert abs(found - expected) <= tolerance, (found, expected)
