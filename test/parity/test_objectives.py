"""Class weights, label smoothing and early stopping."""

import numpy as np
import pytest
import torch
import transformers
from sklearn.utils.class_weight import compute_class_weight

from harness.answers import write_lines
from harness.directories import load_model, save_small_model
from harness.fine_tuning import (
    NO_DROPOUT,
    assert_same_losses,
    classifier_losses,
    decisions,
    distinct_texts,
    labelled_texts,
    train,
    trainer_losses,
)
from harness.training import checkpoint_steps, logged, read_json, weights

TASK = "text-classification"
ROWS = labelled_texts()
BALANCED = compute_class_weight("balanced", classes=np.arange(3), y=[r["label"] for r in ROWS])


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("base"), TASK, num_labels=3, **NO_DROPOUT)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("data") / "rows.jsonl", ROWS)


def pytorch_loss(weights, smoothing):
    loss = torch.nn.CrossEntropyLoss(torch.tensor(weights).float(), label_smoothing=smoothing)
    return lambda outputs, labels, **_: loss(outputs.logits.flatten(0, -2), labels.flatten())


@pytest.mark.parametrize(
    ("flag", "weights", "smoothing"),
    [("balanced", BALANCED, 0), ("0.5,0,3", [0.5, 0, 3], 0), ("0.5,0,3", [0.5, 0, 3], 0.2)],
)
def test_class_weights_over_several_micro_batches(
    kiln, base, data, tmp_path, flag, weights, smoothing
):
    loss = pytorch_loss(weights, smoothing)
    expected = classifier_losses(load_model(base, TASK), base, ROWS, 8, loss=loss)
    flags = ("--class_weights", flag, "--label_smoothing_factor", smoothing, "--max_seq_length", 16)
    small = decisions(base.parent / "small.json", token_budget=16)
    assert_same_losses(train(kiln, base, data, tmp_path, *flags, *small), expected)


def test_label_smoothing_is_the_trainers_and_counts_in_evaluation(kiln, base, data, tmp_path):
    model = load_model(base, TASK)
    expected = classifier_losses(model, base, ROWS, 8, label_smoothing_factor=0.1)
    flags = ("--label_smoothing_factor", 0.1, "--do_eval", "--validation_file", data)
    assert_same_losses(train(kiln, base, data, tmp_path, *flags), expected)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    outputs = model(**tokenizer([row["text"] for row in ROWS], padding=True, return_tensors="pt"))
    loss = pytorch_loss([1, 1, 1], 0.1)(outputs, torch.tensor([row["label"] for row in ROWS]))
    assert read_json(tmp_path / "eval_results.json")["eval_loss"] == pytest.approx(
        loss.item(), abs=1e-4
    )


def test_weighted_and_smoothed_tags_on_two_tensor_ranks(kiln, tmp_path):
    task = "token-classification"
    base = save_small_model(tmp_path / "base", task, heads=2, num_labels=4, **NO_DROPOUT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    sentences = [text.split() for text in distinct_texts(16)]
    rows = [{"tokens": words, "tags": [len(word) % 4 for word in words]} for words in sentences]
    features = [
        {**tokenizer(" ".join(row["tokens"])), "labels": [-100, *row["tags"], -100]} for row in rows
    ]
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    loss = pytorch_loss([1, 2, 0.5, 4], 0.3)
    expected = trainer_losses(load_model(base, task), features, collator, 8, loss)
    flags = (
        "--class_weights",
        "1,2,0.5,4",
        "--label_smoothing_factor",
        0.3,
        "--tensor_parallel",
        2,
    )
    rule = decisions(tmp_path / "rule.json", {"match": "classifier", "shard": "vocab"})
    data = write_lines(tmp_path / "rows.jsonl", rows)
    assert_same_losses(train(kiln, base, data, tmp_path / "out", *flags, *rule), expected)


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (("--class_weights", "1,2"), "each of the 3 classes"),
        (("--class_weights", "1,-2,3"), "from 0 up"),
        (("--class_weights", "1,x,2,3"), "each of the 3 classes"),
        (("--early_stopping_patience", 2), "--eval_strategy"),
        (("--label_smoothing_factor", 0.1, "--task_name", "squad"), "squad does not have"),
    ],
)
def test_flags_that_cannot_be_followed(kiln, base, data, tmp_path, flags, saying):
    given = ("--model_name_or_path", base, "--train_file", data, "--output_dir", tmp_path)
    kiln.fails("run", "--do_train", *given, *flags, saying=saying)


def test_early_stopping_and_its_resumption(kiln, base, data, tmp_path):
    """Some validation labels are wrong, so their loss falls at first and then rises."""
    noisy = [row | {"label": 2} if index in (0, 1) else row for index, row in enumerate(ROWS)]
    flags = ("--validation_file", write_lines(tmp_path / "dev.jsonl", noisy), "--max_steps", 200)
    flags += ("--eval_steps", 2, "--save_steps", 2, "--learning_rate", 3e-3)
    flags += ("--early_stopping_patience", 3, "--load_best_model_at_end")
    train(kiln, base, data, tmp_path / "whole", *flags)
    scores = logged(tmp_path / "whole", "eval_loss")
    best = min(scores, key=scores.get)
    assert 2 < best == max(scores) - 3 * 2 < 100
    assert weights(tmp_path / "whole") == weights(tmp_path / f"whole/checkpoint-{best}")

    for step in (best + 2, max(scores)):
        resumed = ("--resume_from_checkpoint", tmp_path / f"whole/checkpoint-{step}")
        train(kiln, base, data, tmp_path / str(step), *flags, *resumed)
        assert logged(tmp_path / str(step), "eval_loss") == scores
        assert weights(tmp_path / str(step)) == weights(tmp_path / "whole")
    assert checkpoint_steps(tmp_path / str(max(scores))) == []
