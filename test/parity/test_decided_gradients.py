"""Decisions and threads keep training's results: bit for bit, or up to rounding."""

import json

import losses
import pytest
from trainee import LONGEST, RAGGED, slow

from harness.corpus import random_texts, write_texts

LAYER_0 = "bert.encoder.layer.0"
RECOMPUTING = {
    "ratio": (["--ckpt_ratio", 0.5], {}),
    "all": (["--gradient_checkpointing"], {}),
    "rule": ([], {"rules": [{"match": "**.layer.1", "recompute": True}]}),
}
EXACT = {
    "unpruned": {"compiler": {"prune": False}},
    "padded": {"compiler": {"unpad": False}},
    "unfused_attention": {"rules": [{"match": "**", "attention": "unfused"}]},
    "separate_qkv": {"rules": [{"match": "**", "fuse_qkv": False}]},
    "separate_epilogues": {"rules": [{"match": "**", "fuse_epilogue": False}]},
    "row_major": {"rules": [{"match": "**", "layout": "row_major"}]},
}


def launches(kiln, artifact):
    entries = json.loads(kiln("inspect", artifact, "--json").stdout)["entry_points"]
    return next(len(entry["launches"]) for entry in entries if entry["name"] == "accumulate")


@pytest.mark.parametrize(
    ("head", "how", "precision"),
    [
        ("bert-mlm", "ratio", ()),
        slow("bert-mlm", "rule", ()),
        *(slow(head, "all", ()) for head in ("bert-qa", "distilbert-qa", "bert-mlm", "bert-clm")),
        slow("bert-mlm", "all", ("--bf16",)),
    ],
)
def test_recomputation_changes_no_bit(kiln, trainee_for, head, how, precision):
    trainee = trainee_for(head, dropout=True)
    flags, decisions = RECOMPUTING[how]
    artifacts = trainee.compile(*precision), trainee.compile(*precision, *flags, **decisions)
    assert launches(kiln, artifacts[1]) > launches(kiln, artifacts[0])
    stored, recomputed = (trainee.gradients(each, trainee.tensors()) for each in artifacts)
    assert recomputed[0] == stored[0]
    losses.assert_identical(recomputed[1], stored[1])


@pytest.mark.parametrize(
    ("head", "dropout", "flags"),
    [
        ("bert-mlm", True, ()),
        slow("distilbert-qa", True, ()),
        slow("bert-clm", False, ()),
        slow("bert-qa", False, ("-O0",)),
        ("bert-qa", False, ("--bf16",)),
    ],
)
def test_thread_count_changes_no_bit(trainee_for, head, dropout, flags):
    trainee = trainee_for(head, dropout)
    artifact, tensors = trainee.compile(*flags), trainee.tensors(LONGEST)
    loss, gradients = trainee.gradients(artifact, tensors, "--threads", 1)
    log, weights = trainee.take_steps(artifact, "--threads", 1)
    for threads in (2, 3):
        other_loss, other_gradients = trainee.gradients(artifact, tensors, "--threads", threads)
        assert other_loss == loss
        losses.assert_identical(other_gradients, gradients)
        other_log, other_weights = trainee.take_steps(artifact, "--threads", threads)
        assert other_log.tolist() == log.tolist()
        losses.assert_identical(other_weights, weights)


@pytest.mark.parametrize("head", ["bert-mlm", slow("distilbert-qa"), slow("bert-clm")])
@pytest.mark.parametrize(
    "decisions",
    [{"compiler": {"token_budget": 512}}, slow({"compiler": {"opt_level": 0}})],
    ids=["token_budget", "unoptimised"],
)
def test_other_micro_batches_have_the_same_dropout(trainee_for, head, decisions):
    trainee = trainee_for(head, dropout=True)
    artifacts = trainee.compile(), trainee.compile(**decisions)
    usual, other = (trainee.gradients(each, trainee.tensors(LONGEST)) for each in artifacts)
    assert other[0] == pytest.approx(usual[0], rel=losses.LOSS_TOLERANCE)
    zero = losses.vanishing(trainee.expected()[1])
    losses.assert_close(other[1], usual[1], losses.GRADIENT_TOLERANCE, zero)


def test_accumulation_changes_only_rounding(trainee_for, tmp_path):
    """The lines differ in length and in labels, and the last batch of each epoch is short."""
    trainee = trainee_for("bert-mlm", dropout=True)
    file = write_texts(tmp_path / "train.txt", random_texts(29, blank=0))
    data = ("--train_file", file, "--line_by_line", "--validation_split_percentage", 0)

    def train(size, steps):
        batch = ("--per_device_train_batch_size", size, "--gradient_accumulation_steps", steps)
        _, log, weights = trainee.train(trainee.compile(), *data, *batch, *losses.STEP_FLAGS)
        return log, trainee.change(weights)

    whole, parts = train(12, 1), train(3, 4)
    assert len(whole[0]) == 9
    assert parts[0] == pytest.approx(whole[0], rel=losses.LOSS_TOLERANCE)
    zero = losses.vanishing(trainee.expected()[1])
    losses.assert_close(parts[1], whole[1], losses.STEP_TOLERANCE, zero)


@pytest.mark.parametrize(
    ("head", "name"),
    [
        case if case == ("bert-mlm", "unpruned") else slow(*case)
        for case in [(head, name) for head in ("bert-qa", "bert-mlm", "bert-clm") for name in EXACT]
    ],
)
def test_exact_decision(trainee_for, head, name):
    trainee = trainee_for(head)
    for batch in (RAGGED, LONGEST):
        trainee.assert_gradients(trainee.compile(**EXACT[name]), batch)


@pytest.mark.parametrize(
    "frozen",
    [
        ("bert.embeddings", LAYER_0),
        slow((f"{LAYER_0}.attention.self.value", "bert.encoder.layer.1.output", "qa_outputs")),
        slow(("bert.embeddings", f"{LAYER_0}.attention.self.key")),
    ],
    ids=["lower_layers", "scattered", "no_gradient_of_the_keys"],
)
def test_freeze(trainee_for, frozen):
    trainee = trainee_for("bert-qa")
    artifact = trainee.compile(rules=[{"match": module, "freeze": True} for module in frozen])
    right = {n: t for n, t in trainee.expected()[1].items() if not n.startswith(frozen)}
    zero = losses.vanishing(right)
    found = trainee.gradients(artifact, trainee.tensors())[1]
    losses.assert_close(found, right, losses.GRADIENT_TOLERANCE, zero)

    change = trainee.change(trainee.take_steps(artifact)[1])
    still = change.keys() - right.keys()
    assert still and not any(change[name].any() for name in still)
    expected = trainee.change(trainee.expected_steps(frozen)[1])
    losses.assert_close(change, expected, losses.STEP_TOLERANCE, zero | still)
