"""Every mesh gives what one process gives."""

import functools
import itertools
import json

import losses
import pytest
from meshes import LENGTH, Sharer, assert_same_training, mesh_flags

from harness.answers import random_questions, write_lines
from harness.corpus import random_texts, write_texts
from harness.training import labelled_questions

# An epoch is three steps of 4 examples and one of 1, which leaves a replica without any.
EXAMPLES, GLOBAL_BATCH = 13, 4
# No number of ranks divides this vocabulary, and its loss is taken a window at a time.
SETTINGS = {"squad": {}, "fill-mask": {"vocab_size": 5003}, "causal-lm": {"is_decoder": True}}


@pytest.fixture(scope="module")
def sharer_for(kiln, tmp_path_factory):
    @functools.cache
    def make(task):
        sharer = Sharer(kiln, tmp_path_factory.mktemp(task), task, **SETTINGS[task])
        if task == "squad":
            file = write_lines(sharer.scratch / "data.jsonl", labelled_questions(EXAMPLES))
            reading = ("--doc_stride", 8)
        else:
            file = write_texts(sharer.scratch / "data.txt", random_texts(EXAMPLES, blank=0))
            reading = ("--line_by_line",)
        data = ("--train_file", file, "--validation_file", file, *reading)
        sharer.steps = (*data, "--max_steps", losses.STEPS, *losses.STEP_FLAGS)
        sharer.trained = sharer.train(sharer.alone, *sharer.steps, "-b", GLOBAL_BATCH)
        return sharer

    return make


OPTIMIZER, RECOMPUTE = "--shard-optimizer", "--gradient_checkpointing"
QUICK = [
    ("squad", 2, 1, ()),
    ("squad", 1, 2, ()),
    ("fill-mask", 2, 2, (OPTIMIZER, RECOMPUTE)),
]
ALL = [
    (task, *mesh, flags)
    for task, mesh, flags in itertools.product(
        ["squad", "fill-mask"],
        [(2, 1), (1, 2), (2, 2), (3, 1)],
        [(), (OPTIMIZER,), (RECOMPUTE,), (OPTIMIZER, RECOMPUTE)],
    )
] + [("causal-lm", 2, 2, ("-O0",)), ("squad", 1, 4, (OPTIMIZER,))]


@pytest.mark.parametrize(
    ("task", "tensor", "data", "flags"),
    [pytest.param(*case, marks=() if case in QUICK else pytest.mark.full) for case in ALL],
    ids=lambda value: " ".join(value) if isinstance(value, tuple) else None,
)
def test_logits_gradients_and_ten_steps(sharer_for, task, tensor, data, flags):
    sharer = sharer_for(task)
    artifact = sharer.compile(*mesh_flags(tensor, data), *flags)
    sharer.assert_outputs(artifact)
    found = sharer.train(artifact, *sharer.steps, "-b", GLOBAL_BATCH // data)
    assert_same_training(found, sharer.trained)


def test_the_shipped_file_is_the_usual_plan(kiln, sharer_for):
    sharer = sharer_for("fill-mask")
    plans = [
        json.loads(kiln("inspect", "--json", sharer.compile("--inference", *flags)).stdout)["mesh"]
        for flags in [("--decisions", "tensor_parallel.json"), ("--n-chips", 2)]
    ]
    assert plans[0] == plans[1]
    shares = {tensor["name"]: tensor["share"] for tensor in plans[0]["sharded_parameters"]}
    layer = "bert.encoder.layer.1"
    assert shares["bert.embeddings.word_embeddings.weight"] == [2502, 72]
    assert shares["cls.predictions.bias"] == [2502]
    assert shares[f"{layer}.attention.self.key.weight"] == [36, 72]
    assert shares[f"{layer}.attention.output.dense.weight"] == [72, 36]
    assert shares[f"{layer}.intermediate.dense.weight"] == [66, 72]
    assert shares[f"{layer}.output.dense.weight"] == [72, 66]
    assert len(shares) == 2 + 2 * 10


def test_lines_keep_their_order_and_weights_can_be_bound(kiln, sharer_for):
    sharer = sharer_for("squad")
    artifact = sharer.compile("--inference", "--no-weights", *mesh_flags(2, 2))
    questions = [
        {key: row[key] for key in ("id", "question", "context")} for row in random_questions(150)
    ]
    flags = (
        "--model_name_or_path",
        sharer.directory,
        "--doc_stride",
        4,
        "--max_seq_length",
        LENGTH,
    )
    expected = kiln.answer(sharer.alone, questions, *flags)
    for line in expected:
        line["score"] = pytest.approx(line["score"], abs=1e-4)
    assert kiln.answer(artifact, questions, *flags) == expected


@pytest.mark.parametrize("precision", ["--bf16", pytest.param("--fp16", marks=pytest.mark.full)])
def test_verify_runs_on_a_mesh(kiln, sharer_for, precision):
    artifact = sharer_for("squad").compile(precision, *mesh_flags(2, 2))
    assert "agrees in the gradients" in kiln("verify", artifact).stdout
