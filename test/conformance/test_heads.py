"""In fp32, every head gives PyTorch's outputs, gradients and steps on every back end."""

import json

import checks
import losses
import pytest
from heads import LENGTH, PAIRS, Subject
from oracle import Batch
from trainee import assert_same_gradients, slow, usually

# No width is a multiple of a warp, and the inner one is odd, so no access of it is a vector.
SMALL = {"hidden": 24, "heads": 2, "layers": 1, "inner": 37}


@pytest.mark.parametrize(
    ("family", "head"),
    usually(
        ("bert", "spans"),
        ("roberta", "clm"),
        ("bert", "classes"),
        ("mpnet", "tags"),
        ("modernbert", "classes"),
        ("deberta-v2", "tags"),
        ("gte", "tags"),
        ("gemma3_text", "classes"),
        among=[pair for pair in PAIRS if pair[1] != "states"],
    ),
)
def test_outputs_gradients_and_ten_steps(backend, tmp_path, family, head):
    subject = Subject(backend, family, head, tmp_path, **SMALL)
    subject.assert_training()
    checks.assert_ten_steps(subject)


@pytest.mark.parametrize(("family", "head"), usually(("bert", "states"), among=PAIRS))
def test_inference(backend, tmp_path, family, head):
    Subject(backend, family, head, tmp_path, **SMALL).assert_inference()


@pytest.mark.parametrize("pooling", ["mean", slow("cls")])
@checks.usually_on_cuda
def test_embeddings(backend, kiln, tmp_path, pooling):
    """test/parity holds the CPU's pooling to sentence-transformers."""
    subject = Subject(backend, "bert", "states", tmp_path, **SMALL)
    flags = ("--pooling", pooling, "--normalize")
    texts = [{"text": "who wrote the first program " * count} for count in (1, 9, 0)]
    found = backend.answer(subject.compile("--inference", *flags), texts)
    right = kiln.answer(
        kiln.compile(subject.directory, tmp_path / "reference", "-O0", *flags), texts
    )
    for line, right_line in zip(found, right, strict=True):
        assert line["embedding"] == pytest.approx(right_line["embedding"], abs=1e-5)


@pytest.mark.parametrize("head", ["spans", slow("mlm"), slow("clm"), slow("classes")])
@checks.usually_on_cuda
def test_unoptimised(backend, tmp_path, head):
    Subject(backend, "bert", head, tmp_path, **SMALL).assert_training("-O0")


@checks.usually_on_cuda
def test_a_vocabulary_wider_than_a_block_in_windows(backend, tmp_path):
    """Of the loss's two windows of 512 rows, the second is empty."""
    subject = Subject(backend, "bert", "mlm", tmp_path, vocab_size=4099, **SMALL)
    (tmp_path / "wide.json").write_text('{"version": 1, "compiler": {"token_budget": 600}}')
    artifact = subject.compile("--decisions", tmp_path / "wide.json")
    tensors = checks.labelled(subject, checks.FEW_TOKENS)
    found = checks.run_gradients(backend, artifact, tensors, tmp_path)
    assert_same_gradients(found, losses.torch_gradients(subject.model, tensors))


@pytest.mark.parametrize("hidden", [260, slow(1032), slow(2054)])
def test_wide_rows(backend, tmp_path, hidden):
    """On a GPU the first width takes three warps, and the others several vectors per thread."""
    subject = Subject(backend, "bert", "tags", tmp_path, **SMALL | {"hidden": hidden})
    tensors = checks.labelled(subject, checks.FEW_TOKENS)
    found = checks.run_gradients(backend, subject.compile(), tensors, tmp_path)
    assert_same_gradients(found, losses.torch_gradients(subject.model, tensors))


def test_dropout_has_the_same_masks_everywhere_and_under_recomputation(backend, kiln, tmp_path):
    subject = Subject(backend, "bert", "mlm", tmp_path, dropout=0.2, **SMALL | {"layers": 2})
    tensors = checks.labelled(subject, Batch(["1" * 70, "1101", "1"]))
    artifacts = subject.compile(), subject.compile("--gradient_checkpointing")
    stored, recomputed = (checks.run_gradients(backend, a, tensors, tmp_path) for a in artifacts)

    model = ("--model_name_or_path", subject.directory, "--max_seq_length", LENGTH)
    kiln("compile", *model, "-O1", "-o", tmp_path / "reference")
    right = checks.run_gradients(kiln, tmp_path / "reference", tensors, tmp_path)
    without = losses.torch_gradients(subject.model, tensors)
    assert stored[0] == pytest.approx(right[0], rel=losses.LOSS_TOLERANCE)
    assert stored[0] != pytest.approx(without[0], rel=1e-3)
    zero = losses.vanishing(without[1])
    losses.assert_close(stored[1], right[1], losses.GRADIENT_TOLERANCE, zero)

    def count_launches(artifact):
        entries = json.loads(backend("inspect", artifact, "--json").stdout)["entry_points"]
        return sum(len(entry["launches"]) for entry in entries)

    assert count_launches(artifacts[1]) > count_launches(artifacts[0])
    losses.assert_identical(recomputed[1], stored[1])


@pytest.mark.parametrize("flags", [(), slow(("--shard-optimizer",))])
def test_a_mesh_of_two_by_two(backend, tmp_path, flags):
    """This is also the usual test of the masked language model's head."""
    subject = Subject(backend, "bert", "mlm", tmp_path, **SMALL | {"inner": 38})
    mesh = ("--tensor-parallel", 2, "--data-parallel", "-ws", 2, *flags)
    subject.assert_training(*mesh)
    checks.assert_ten_steps(subject, *mesh)
    if backend.gpu:
        assert {event["device"] for event in backend.gpu.events("collective")} == {0, 1, 2, 3}
