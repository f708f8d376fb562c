"""A plain reference for training examples on `tokenizers`, by the rules of `run_qa.py`,
`run_mlm.py` and `run_clm.py`."""

import random
import re

from harness.answers import padded_windows, random_questions


def random_texts(count, blank=0.2, seed=0):
    draw = random.Random(seed)
    contexts = (row["context"] for row in random_questions(count, longest=20, seed=seed))
    return [draw.choice(["", " "]) if draw.random() < blank else text for text in contexts]


def write_texts(path, texts):
    path.write_text("".join(text + "\n" for text in texts))
    return path


def located_questions(count, longest=120):
    """Flat rows whose answers are at their offsets: words, and now and then parts of words."""
    draw, rows = random.Random(0), random_questions(count, longest)
    for index, row in enumerate(rows):
        words = list(re.finditer(r"\S+", row["context"]))
        first = draw.choice([0, len(words) - 1, *draw.choices(range(len(words)), k=4)])
        start, end = words[first].start(), draw.choice(words[first : first + 6]).end()
        start += index % 5 == 0 and len(words[first][0]) > 1
        row["answers"] = {"text": [row["context"][start:end]], "answer_start": [start]}
    return rows


def answer_features(tokenizer, rows, length, stride):
    """Padded tensors with a row for each window. An answer that is not in it is at 0."""
    import numpy as np

    batch = padded_windows(tokenizer, rows, length, stride)
    spans = []
    for window, row in enumerate(batch["overflow_to_sample_mapping"]):
        answers, offsets = rows[row]["answers"], batch["offset_mapping"][window]
        context = [token for token, part in enumerate(batch.sequence_ids(window)) if part == 1]
        starts = ends = []
        if answers["text"]:
            begin = answers["answer_start"][0]
            starts = [t for t in context if offsets[t][0] <= begin]
            ends = [t for t in context if offsets[t][1] >= begin + len(answers["text"][0])]
        spans.append((starts[-1], ends[0]) if starts and ends else (0, 0))
    names = ("input_ids", "token_type_ids", "attention_mask")
    positions = dict(zip(("start_positions", "end_positions"), np.array(spans).T, strict=True))
    return {name: batch[name] for name in names} | positions


def blocks(tokenizer, texts, length):
    """The ids of each block. What is left of every thousand texts is dropped."""
    found = []
    for first in range(0, len(texts), 1000):
        ids = [token for text in tokenizer(texts[first : first + 1000]).input_ids for token in text]
        found += [ids[start : start + length] for start in range(0, len(ids) - length + 1, length)]
    return found
