"""With dropout off, gradients and ten AdamW steps agree with float64 PyTorch for every head."""

import losses
import numpy as np
import pytest
import torch
from oracle import BF16_FACTOR, Batch
from trainee import HEADS, LONGEST, assert_same_gradients, slow

HEADS_AND_LEVELS = [(head, level) for head in HEADS for level in ("-O2", "-O0")]
# A compile takes seconds, so the usual run leaves out some that differ little from the others.
USUAL = [
    case
    if case == ("bert-qa", "-O0") or (case[1] == "-O2" and "bidirectional" not in case[0])
    else slow(*case)
    for case in HEADS_AND_LEVELS
]


def compiled(trainee, level):
    """Leaves the default out, so that tests share the default artifact."""
    return trainee.compile(*([] if level == "-O2" else [level]))


@pytest.mark.parametrize(("head", "level"), USUAL)
def test_gradients(trainee_for, head, level):
    trainee = trainee_for(head)
    trainee.assert_gradients(compiled(trainee, level))


@pytest.mark.parametrize(("head", "level"), USUAL)
def test_ten_steps(trainee_for, head, level):
    trainee = trainee_for(head)
    log, weights = trainee.take_steps(compiled(trainee, level))
    right_log, right = trainee.expected_steps()
    assert right_log[:5, 1].min() > losses.MAX_NORM, "clipping must take part"
    np.testing.assert_allclose(log, right_log, rtol=losses.STEP_TOLERANCE)
    zero = losses.vanishing(trainee.expected()[1])
    losses.assert_close(trainee.change(weights), trainee.change(right), losses.STEP_TOLERANCE, zero)


@pytest.mark.parametrize(
    ("head", "level"),
    [
        case if case in [("bert-qa", "-O2"), ("bert-clm", "-O2")] else slow(*case)
        for case in HEADS_AND_LEVELS
    ],
)
def test_the_longest_sequences(trainee_for, head, level):
    trainee = trainee_for(head)
    trainee.assert_gradients(compiled(trainee, level), LONGEST)


@pytest.mark.full
@pytest.mark.parametrize("head", ["bert-qa", "bert-clm"])
def test_lengths_around_every_block_size(trainee_for, head):
    trainee = trainee_for(head)
    for lengths in [range(2, 71), [n + step for n in (96, 128, 256) for step in (-1, 0, 1)]]:
        trainee.assert_gradients(trainee.compile(), Batch(["1" * n for n in lengths]))


@pytest.mark.parametrize("labelled", [1, 0.41])
def test_many_labelled_rows_in_one_call(trainee_for, labelled):
    """The vocabulary's projection takes 512 rows at a time. These fill three such windows, and
    two of the four that the budget has."""
    trainee = trainee_for("bert-mlm")
    count = (trainee.tensors(LONGEST, labelled)["labels"] != losses.IGNORED).sum()
    assert 1100 < count < 1536 if labelled == 1 else 512 < count < 600
    trainee.assert_gradients(trainee.compile(compiler={"token_budget": 2048}), LONGEST, labelled)


def test_a_micro_batch_without_labels(trainee_for):
    trainee = trainee_for("bert-mlm")
    tensors = trainee.tensors(Batch(["1" * 512] * 5))
    tensors["labels"][:4] = losses.IGNORED
    found = trainee.gradients(trainee.compile(compiler={"token_budget": 2048}), tensors)
    assert_same_gradients(found, losses.torch_gradients(trainee.model, tensors))


def test_positions_outside_the_row_are_clamped(trainee_for):
    trainee = trainee_for("bert-qa")
    tensors = trainee.tensors()
    tensors["start_positions"][[2, 3]] = -7, 1000
    tensors["end_positions"][[1, 2, 4]] = tensors["input_ids"].shape[1]
    found = trainee.gradients(trainee.compile(), tensors)
    assert_same_gradients(found, losses.torch_gradients(trainee.model, tensors))


@pytest.mark.parametrize("head", ["bert-qa", "distilbert-qa", "bert-mlm", "distilbert-mlm"])
def test_the_padding_row_learns_only_as_a_tied_output(trainee_for, head):
    trainee = trainee_for(head)
    name = f"{trainee.model.base_model_prefix}.embeddings.word_embeddings.weight"
    row = trainee.gradients(trainee.compile(), trainee.tensors())[1][name][0]
    right = trainee.expected()[1][name][0]
    assert right.any() == (trainee.task != "squad")
    assert losses.norm(row - right) <= losses.GRADIENT_TOLERANCE * losses.norm(right)


@pytest.mark.parametrize(
    ("head", "precision"),
    [
        case if case in [("bert-qa", "bf16"), ("bert-clm", "fp16")] else slow(*case)
        for case in [(head, precision) for head in HEADS for precision in ("bf16", "fp16")]
    ],
)
def test_16_bit_gradients(trainee_for, head, precision):
    trainee = trainee_for(head)
    right = trainee.expected()[1]
    zero = losses.vanishing(right)
    autocast = trainee.expected(autocast={"bf16": torch.bfloat16, "fp16": torch.float16}[precision])
    allowed = losses.errors(autocast[1], right, zero)
    found = trainee.gradients(trainee.compile(f"--{precision}"), trainee.tensors())[1]
    errors = losses.errors(found, right, zero)
    assert not {n: e / allowed[n] for n, e in errors.items() if not e <= BF16_FACTOR * allowed[n]}
    assert max(errors.values()) > losses.GRADIENT_TOLERANCE, "nothing was rounded"
