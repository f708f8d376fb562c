"""int16 follows docs/precision.md on every microkernel, in training too, and never overflows."""

import json

import losses
import numpy as np
import pytest
import torch
from meshes import mesh_flags
from oracle import BF16_FACTOR, Oracle, distance, of_lengths
from quantized import assert_int16
from trainee import LONGEST, RAGGED, slow

from harness.answers import run_tensors
from harness.checkpoints import random_model, save_checkpoint

INT16 = ("--precision", "int16")


def inspect(kiln, artifact):
    return json.loads(kiln("inspect", artifact, "--json").stdout)


def precisions_of(kiln, artifact, op="linear"):
    modules = inspect(kiln, artifact)["modules"]
    return {m["path"]: m["settings"]["precision"]["value"] for m in modules if m["op"] == op}


@pytest.mark.parametrize(
    ("hidden", "flags"), [(72, ()), (72, ("-O0",)), (72, ("--target", "generic")), slow(776, ())]
)
def test_logits(oracle_for, hidden, flags):
    oracle = oracle_for("bert", hidden)
    assert_int16(oracle, oracle.compile(*INT16, *flags), is_fused="-O0" not in flags)


@pytest.mark.parametrize(
    ("target", "feature"),
    [slow("alderlake", "avxvnni"), slow("skylake-avx512", "avx512bw"), ("znver4", "avx512vnni")],
)
def test_other_microkernels(kiln, bert, tile_model, target, feature):
    assert_int16(bert, bert.compile(*INT16, "--target", target, *tile_model))
    described = inspect(kiln, bert.compile(*INT16, "--target", target, "--no-weights"))
    assert feature in described["target"]["features"]


def test_rebinding_quantizes_again(bert, tmp_path):
    other = random_model(seed=5)
    flags = ("--model_name_or_path", save_checkpoint(other, tmp_path))
    assert_int16(bert, bert.compile(*INT16), *flags, model=other)


def test_verify(kiln, bert):
    assert "agrees" in kiln("verify", "-p", bert.compile(*INT16)).stdout


@pytest.mark.full
@pytest.mark.parametrize("phase", [(), ("--inference",)], ids=["training", "inference"])
def test_two_tensor_ranks(kiln, tmp_path, phase):
    model = ("--model_name_or_path", save_checkpoint(random_model(heads=4), tmp_path / "model"))
    kiln("compile", *model, *phase, *INT16, *mesh_flags(2, 1), "-o", tmp_path / "a.pef")
    assert "agree" in kiln("verify", "-p", tmp_path / "a.pef").stdout


def test_a_gpu_refuses_it(kiln, bert, tmp_path):
    command = ("compile", "--model_name_or_path", bert.directory, "-o", tmp_path / "a.pef")
    kiln.fails(*command, *INT16, "--target", "cuda:sm_80", saying="only CPUs have int16")


@pytest.mark.parametrize(
    ("head", "batch", "flags"),
    [
        ("bert-qa", RAGGED, ()),
        ("bert-qa", LONGEST, ()),
        ("bert-mlm", RAGGED, ()),
        slow("bert-qa", RAGGED, ("-O0",)),
        slow("bert-qa", RAGGED, ("--target", "generic")),
        slow("bert-qa", RAGGED, ("--gradient_checkpointing",)),
        slow("bert-qa", RAGGED, mesh_flags(1, 2)),
        slow("bert-clm", RAGGED, ()),
    ],
)
def test_gradients_are_about_as_exact_as_in_fp16(trainee_for, head, batch, flags):
    """fp16 has the eleven bits of tf32."""
    trainee = trainee_for(head)
    right = trainee.expected(batch)[1]
    zero = losses.vanishing(right)
    allowed = losses.errors(trainee.expected(batch, autocast=torch.float16)[1], right, zero)
    found = trainee.gradients(trainee.compile(*INT16, *flags), trainee.tensors(batch))[1]
    errors = losses.errors(found, right, zero)
    assert not {n: e / allowed[n] for n, e in errors.items() if not e <= BF16_FACTOR * allowed[n]}
    assert max(errors.values()) > losses.GRADIENT_TOLERANCE, "nothing was rounded"


def test_a_vocabulary_is_trained_in_fp32(kiln, trainee_for):
    precisions = precisions_of(kiln, trainee_for("bert-mlm").compile(*INT16))
    assert precisions.pop("cls.predictions.decoder") == "fp32"
    assert set(precisions.values()) == {"int16"}


def test_attention_does_not_overflow(kiln, tmp_path):
    """Every query equals every key, and every value is the greatest. So each product of a query and
    a key, and each weighted sum, is as large as its scales allow."""
    model = random_model(layers=1)
    attention = model.bert.encoder.layer[0].attention.self
    for linear in (attention.query, attention.key, attention.value):
        linear.weight.data *= 1e-6
        linear.bias.data[:] = 3
    oracle = Oracle(kiln, save_checkpoint(model, tmp_path / "model"))
    rules = {"version": 1, "rules": [{"match": "**", "op": "attention", "precision": "int16"}]}
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    artifact = oracle.compile("--decisions", tmp_path / "rules.json")
    assert precisions_of(kiln, artifact, "attention") == {
        "bert.encoder.layer.0.attention.self": "int16"
    }
    # Equal weights all round the same way, by up to a half in 2^19 / length.
    batch = of_lengths([49, 64, 333, 511, 512])
    logits = oracle.expected(batch)
    assert distance(oracle.run(artifact, batch), logits) <= 512 / 2**20 * np.abs(logits).max()


class Projection(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.linear = torch.nn.Linear(*weight.shape[::-1], bias=False)
        self.linear.weight.data = torch.from_numpy(weight)

    def forward(self, x):
        return {"y": self.linear(x)}


def hard_vectors(k, random):
    """Vectors whose product with themselves comes close to the accumulator's limit. In some, all
    elements are equal, so that they all round the same way."""
    vectors = []
    for count in {1, 2, 3, k // 2, *range(max(k - 60, 0), k + 1), *random.integers(k + 1, size=30)}:
        vectors.append((np.arange(k) < count) * random.choice([-1.0, 1.0], k))
    vectors += [random.standard_normal(k) ** power for power in (1, 3, 9) for _ in range(8)]
    return np.stack(vectors) * 10.0 ** random.uniform(-6, 6, (len(vectors), 1))


@pytest.mark.parametrize("k", [7, 3072, 65536, slow(768), slow(1000), slow(1 << 20)])
def test_no_accumulator_overflows(kiln, tmp_path, k):
    """Every row of the weight is also an input: as it is, negated, and so small that its squares
    underflow. An overflow would be an error of twice the product of the norms."""
    weight = hard_vectors(k, np.random.default_rng(k)).astype(np.float32)
    x = np.concatenate([weight, -weight, weight * np.float32(1e-19)])
    exported, artifact = tmp_path / "a.pt2", tmp_path / "a.pef"
    torch.export.save(torch.export.export(Projection(weight), (torch.ones(1, k),)), exported)
    kiln("compile", "--inference", "--exported_program", exported, *INT16, "-o", artifact)
    found = run_tensors(kiln, artifact, {"x": x}, tmp_path)["y"]

    x, weight = x.astype(np.float64), weight.astype(np.float64)
    # Each element moves by at most half a step, which is at most a 32767th of its row's norm, or
    # else the smallest step.
    norms = [np.linalg.norm(matrix, axis=1) for matrix in (x, weight)]
    moves = [np.maximum(norm / 32767, 2.0**-61) * k**0.5 / 2 for norm in norms]
    bound = np.outer(norms[0] + moves[0], norms[1] + moves[1]) - np.outer(*norms)
    errors = np.abs(found - x @ weight.T)
    assert (errors <= bound + 2.0**-21 * np.outer(*norms)).all()
    assert precisions_of(kiln, artifact) == {"linear": "int16"}
