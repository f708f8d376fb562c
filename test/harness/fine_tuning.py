"""Trains with `kiln run` and with the reference libraries on the same batches: those in the order
of the file. The libraries are imported on demand."""

import json
import random
import tempfile

from harness.checkpoints import WORDS
from harness.training import logged

STEPS = 10
LEARNING_RATE = 1e-3
# The losses are near 1, and ten steps of fp32 rounding stay well within this.
LOSS_TOLERANCE = 1e-4
IN_ORDER = ("--train_sampling_strategy", "sequential", "--logging_steps", 1, "--max_steps", STEPS)
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def distinct_texts(count, seed=0, longest=12):
    draw = random.Random(seed)
    texts = {}
    while len(texts) < count:
        texts[" ".join(draw.choices(WORDS, k=draw.randint(3, longest)))] = None
    return list(texts)


def labelled_texts(count=24, classes=3):
    """The first class is the most frequent by far."""
    labels = [max(0, index % (classes + 2) - 2) for index in range(count)]
    return [{"text": t, "label": c} for t, c in zip(distinct_texts(count), labels, strict=True)]


def text_tuples(count, columns=("anchor", "positive"), seed=0):
    texts = iter(distinct_texts(count * len(columns), seed))
    return [{column: next(texts) for column in columns} for _ in range(count)]


def decisions(path, *rules, **compiler):
    """Writes a decision file, and returns its flags."""
    path.write_text(json.dumps({"version": 1, "compiler": compiler, "rules": list(rules)}))
    return "--decisions", path


def train(kiln, model, data, output, *flags, **options):
    """Ten steps without an artifact. Returns their losses. Later flags override the earlier."""
    given = ("--model_name_or_path", model, "--train_file", data, "--output_dir", output)
    rate = ("--learning_rate", LEARNING_RATE)
    kiln("run", "--do_train", *given, *IN_ORDER, *rate, *flags, **options)
    return losses_in(output)


def losses_in(directory):
    return list(logged(directory, "loss").values())


def _arguments(directory, batch_size, settings):
    return {
        "output_dir": directory,
        "per_device_train_batch_size": batch_size,
        "learning_rate": LEARNING_RATE,
        "max_steps": STEPS,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
        "use_cpu": True,
    } | settings


def _losses(trainer):
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def trainer_losses(model, features, collator, batch_size, loss=None, **settings):
    """The losses that the Trainer logs. `loss` is its `compute_loss_func`."""
    import transformers

    with tempfile.TemporaryDirectory() as directory:
        arguments = transformers.TrainingArguments(
            **_arguments(directory, batch_size, settings),
            train_sampling_strategy="sequential",
            remove_unused_columns=False,
        )
        return _losses(
            transformers.Trainer(
                model, arguments, collator, train_dataset=features, compute_loss_func=loss
            )
        )


def classifier_losses(model, checkpoint, rows, batch_size, **settings):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    features = [{**tokenizer(row["text"]), "labels": row["label"]} for row in rows]
    collator = transformers.DataCollatorWithPadding(tokenizer)
    return trainer_losses(model, features, collator, batch_size, **settings)


def sentence_losses(model, loss, rows, batch_size, **settings):
    """The same for a SentenceTransformer or a CrossEncoder."""
    import datasets
    import sentence_transformers as st
    import torch

    def in_order(dataset, batch_size, drop_last, **_):
        return st.DefaultBatchSampler(
            torch.utils.data.SequentialSampler(dataset), batch_size, drop_last
        )

    kind = "CrossEncoder" if isinstance(model, st.CrossEncoder) else "SentenceTransformer"
    with tempfile.TemporaryDirectory() as directory:
        arguments = getattr(st, f"{kind}TrainingArguments")(
            **_arguments(directory, batch_size, settings), batch_sampler=in_order
        )
        dataset = datasets.Dataset.from_list(rows)
        return _losses(getattr(st, f"{kind}Trainer")(model, arguments, dataset, loss=loss))


def assert_same_losses(found, expected):
    import numpy as np

    assert len(expected) == STEPS
    np.testing.assert_allclose(found, expected, rtol=0, atol=LOSS_TOLERANCE)
