"""A plain reference for question answering: windows by `tokenizers`, spans by the rules of
`run_qa.py`, and metrics by those of SQuAD's scripts."""

import json
import math
import random
import re
import string
from collections import Counter
from statistics import fmean, harmonic_mean

from harness.checkpoints import WORDS


def random_questions(count, longest=120, seed=0):
    """Flat rows whose gold answers are words of their contexts."""
    draw = random.Random(seed)
    words = [*WORDS, "Café", "😀", "1843,", "(x)", "中文"]
    rows = []
    for index in range(count):
        context = " ".join(draw.choices(words, k=draw.randint(1, longest)))
        texts = [" ".join(draw.choices(context.split(), k=draw.randint(1, 4))) for _ in range(2)]
        question = " ".join(draw.choices(WORDS, k=draw.randint(1, 8))) + "?"
        rows.append(
            {
                "id": f"q{index}",
                "question": question,
                "context": context,
                "answers": {"text": texts},
            }
        )
    return rows


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_tensors(kiln, artifact, inputs, directory, *flags):
    from safetensors.numpy import load_file, save_file

    files = directory / "in.safetensors", directory / "out.safetensors"
    save_file(inputs, files[0])
    kiln("run", "-p", artifact, "--input_tensors", files[0], "--output_tensors", files[1], *flags)
    return load_file(files[1])


def padded_windows(tokenizer, rows, length, stride):
    return tokenizer(
        [row["question"].lstrip() for row in rows],
        [row["context"] for row in rows],
        truncation="only_second",
        max_length=length,
        stride=stride,
        padding="max_length",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        return_tensors="np",
    )


def windows_with_logits(kiln, artifact, checkpoint, rows, directory, length, stride):
    """For each row, a list of (context offsets by token, start logits, end logits)."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    batch = padded_windows(tokenizer, rows, length, stride)
    names = ("input_ids", "token_type_ids", "attention_mask")
    logits = run_tensors(kiln, artifact, {name: batch[name] for name in names}, directory)
    windows = [[] for _ in rows]
    for index, row in enumerate(batch["overflow_to_sample_mapping"]):
        real = batch["attention_mask"][index].sum()
        offsets = batch["offset_mapping"][index].tolist()
        context = {t: offsets[t] for t, part in enumerate(batch.sequence_ids(index)) if part == 1}
        starts, ends = logits["start_logits"][index], logits["end_logits"][index]
        windows[row].append((context, starts[:real], ends[:real]))
    return windows


def ranked_spans(windows, n_best, longest, no_answer):
    """The n best as (start logit, end logit, first code point, end code point), best first."""

    def score(span):
        return span[0] + span[1]

    spans = [
        (starts[first], ends[last], context[first][0], context[last][1])
        for context, starts, ends in windows
        for first in starts.argsort()[::-1][:n_best]
        for last in ends.argsort()[::-1][:n_best]
        if first in context and last in context and 0 <= last - first < longest
    ]
    nulls = [min(((s[0], e[0], 0, 0) for _, s, e in windows), key=score)] if no_answer else []
    ranked = sorted(spans + nulls, key=score, reverse=True)[:n_best]
    return ranked + [null for null in nulls if null not in ranked]


def answer_words(text):
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(the|an?)\b", " ", bare).split()


def answer_scores(row, text, no_answer):
    """Exact match and F1 against the best gold answer."""
    words, golds = answer_words(text), [answer_words(gold) for gold in row["answers"]["text"]]
    if no_answer:
        golds = [gold for gold in golds if gold]
        if not golds:
            return {"exact": not words, "f1": not words}

    def f1(gold):
        shared = (Counter(gold) & Counter(words)).total()
        return harmonic_mean([shared / len(words), shared / len(gold)]) if shared else 0

    return {"exact": words in golds, "f1": max(map(f1, golds))}


def squad_v1_metrics(rows, texts):
    scores = [answer_scores(row, texts[row["id"]], no_answer=False) for row in rows]
    exact, f1 = (100 * fmean(score[name] for score in scores) for name in ("exact", "f1"))
    return {"exact_match": exact, "f1": f1}


def squad_v2_metrics(rows, texts, null_odds):
    scores = {row["id"]: answer_scores(row, texts[row["id"]], no_answer=True) for row in rows}
    answerable = {row["id"] for row in rows if row["answers"]["text"]}
    parts = {"": set(scores), "HasAns_": answerable, "NoAns_": set(scores) - answerable}
    metrics = {f"{prefix}total": len(ids) for prefix, ids in parts.items()}

    def total_at(threshold, name):
        """Every answer whose null odds pass the threshold is withdrawn."""
        given = {key for key in scores if null_odds[key] <= threshold}
        silent = sum(key not in given or not texts[key] for key in parts["NoAns_"])
        return silent + math.fsum(scores[key][name] for key in answerable & given)

    for name in ("exact", "f1"):
        for prefix, ids in parts.items():
            metrics[prefix + name] = 100 * fmean(scores[key][name] for key in ids)
        totals = {
            limit: total_at(limit, name) for limit in sorted([-math.inf, *null_odds.values()])
        }
        best = max(totals, key=totals.get)
        metrics[f"best_{name}"] = 100 * totals[best] / len(rows)
        metrics[f"best_{name}_thresh"] = best if best > -math.inf else 0
    return metrics
