"""A plain reference for question answering: windows by `tokenizers`, spans by the rules of
`run_qa.py`, and SQuAD's metrics by `transformers`."""

import json
import random
from types import SimpleNamespace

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


def run_tensors(kiln, artifact, inputs, folder, *flags):
    from safetensors.numpy import load_file, save_file

    files = folder / "in.safetensors", folder / "out.safetensors"
    save_file(inputs, files[0])
    kiln("run", "-p", artifact, "--input_tensors", files[0], "--output_tensors", files[1], *flags)
    return load_file(files[1])


def windows_with_logits(kiln, artifact, checkpoint, rows, folder, length, stride):
    """For each row, a list of (context offsets by token, start logits, end logits)."""
    import transformers

    batch = transformers.AutoTokenizer.from_pretrained(checkpoint)(
        [row["question"] for row in rows],
        [row["context"] for row in rows],
        truncation="only_second",
        max_length=length,
        stride=stride,
        padding="max_length",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        return_tensors="np",
    )
    names = ("input_ids", "token_type_ids", "attention_mask")
    logits = run_tensors(kiln, artifact, {name: batch[name] for name in names}, folder)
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


def squad_v1_metrics(rows, predictions):
    from transformers.data.metrics.squad_metrics import compute_exact, compute_f1, get_tokens

    def mean_of_best(measure):
        best = [max(measure(t, predictions[r["id"]]) for t in r["answers"]["text"]) for r in rows]
        return 100 * sum(best) / len(rows)

    # In version 1.1 two answers without words share no word.
    f1 = mean_of_best(lambda gold, text: compute_f1(gold, text) if get_tokens(gold) else 0)
    return {"exact_match": mean_of_best(compute_exact), "f1": f1}


def squad_v2_metrics(rows, predictions, null_odds):
    from transformers.data.metrics.squad_metrics import squad_evaluate

    examples = [
        SimpleNamespace(qas_id=row["id"], answers=[{"text": t} for t in row["answers"]["text"]])
        for row in rows
    ]
    return squad_evaluate(examples, predictions, null_odds, float("inf"))
