"""int8 follows docs/precision.md on every microkernel, and calibration tames outliers."""

import json

import pytest
import torch
from oracle import SHORT, Oracle
from quantized import assert_int8, polynomial_gelu, size_of
from trainee import slow

from harness.answers import write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.training import labelled_questions

INT8 = ("--precision", "int8")
# Here all else stays fp32.
AVX2 = ("--target", "x86-64-v3")


def decide(directory, *rules):
    (directory / "rules.json").write_text(json.dumps({"version": 1, "rules": rules}))
    return "--decisions", directory / "rules.json"


@pytest.mark.parametrize(
    ("hidden", "flags"),
    [(72, AVX2), (72, (*AVX2, "-O0")), (72, ("--target", "generic")), slow(776, AVX2)],
)
def test_logits(oracle_for, hidden, flags):
    oracle = oracle_for("bert", hidden)
    assert_int8(oracle, oracle.compile(*INT8, *flags), narrow_sums="generic" not in flags)


@pytest.mark.parametrize(
    ("target", "feature"),
    [
        ("alderlake", "avxvnni"),
        slow("skylake-avx512", "avx512bw"),
        ("cascadelake", "avx512vnni"),
        ("sapphirerapids", "amx-int8"),
    ],
)
def test_other_microkernels(kiln, bert, tile_model, tmp_path, target, feature):
    rules = decide(tmp_path, {"match": "**.layer.*", "op": "linear", "precision": "int8"})
    artifact = bert.compile("--target", target, *rules, *tile_model)
    assert_int8(bert, artifact, narrow_sums=feature == "avx512bw")
    described = kiln("inspect", bert.compile("--target", target, *rules, "--no-weights"), "--json")
    assert feature in json.loads(described.stdout)["target"]["features"]


def test_only_an_artifact_that_calls_a_microkernel_needs_its_feature(kiln, bert):
    artifact = bert.compile("--target", "sapphirerapids", "--no-weights")
    features = json.loads(kiln("inspect", artifact, "--json").stdout)["target"]["features"]
    assert not [name for name in features if "amx" in name or "vnni" in name]


def test_16_bit_accumulators_never_overflow(kiln, tmp_path):
    """Nearly all of a token's bytes are the greatest, and a row's weights are nearly equal."""
    model = random_model(hidden_act="relu")
    for layer in model.bert.encoder.layer:
        layer.intermediate.dense.weight.data *= 1e-3
        layer.intermediate.dense.bias.data[:] = 1
        weight = layer.output.dense.weight.data
        weight[:] = weight[:, :1] * (1 + weight / 10)
    oracle = Oracle(kiln, save_checkpoint(model, tmp_path))
    assert_int8(oracle, oracle.compile(*INT8, *AVX2))


def test_the_polynomial_is_close_to_gelu():
    x = torch.linspace(-30, 30, 60_001, dtype=torch.float64)
    assert (polynomial_gelu(x) - torch.nn.functional.gelu(x)).abs().max() < 2e-4


def test_rebinding_quantises_again(bert, tmp_path):
    other = random_model(seed=5)
    flags = ("--model_name_or_path", save_checkpoint(other, tmp_path))
    assert_int8(bert, bert.compile(*INT8, *AVX2), *flags, model=other)


def test_smoothing(bert, tmp_path):
    smoothing = {"0": 3, "71": 16}
    rules = decide(tmp_path, {"match": "**.layer.*", "smoothing": smoothing})
    assert_int8(bert, bert.compile(*INT8, *AVX2, *rules), smoothing=smoothing)


def test_verify(kiln, bert):
    assert "agrees" in kiln("verify", "-p", bert.compile(*INT8)).stdout


@pytest.mark.full
def test_two_tensor_ranks(kiln, oracle_for):
    artifact = oracle_for("bert", 776).compile(*INT8, "--tensor-parallel", 2)
    assert "agrees" in kiln("verify", "-p", artifact).stdout


@pytest.mark.parametrize(
    ("flags", "rule", "saying"),
    [
        ((*INT8, "--inference", "False"), None, "int8 is for inference"),
        ((*INT8, "--target", "cuda:sm_80"), None, "only CPUs have int8"),
        ((), {"smoothing": {"1": 2}}, "its precision is not int8"),
        (INT8, {"smoothing": {"72": 2}}, "only the channels 0 to 71"),
        (("--calibration_file", "texts.jsonl"), None, "needs --precision int8"),
        ((*INT8, "--calibration_file", "missing.jsonl"), None, "missing.jsonl"),
    ],
)
def test_refusals(kiln, bert, tmp_path, flags, rule, saying):
    rules = decide(tmp_path, {"match": "**.layer.0.intermediate", **rule}) if rule else ()
    command = ("compile", "--inference", "--model_name_or_path", bert.directory, *AVX2)
    kiln.fails(*command, "-o", tmp_path / "out/a.pef", *flags, *rules, saying=saying)
    assert not list(tmp_path.glob("out/*"))


def test_calibration(kiln, tmp_path):
    """One channel of the first feed-forward is 200 times too large, and its weight as small."""
    model = random_model(hidden_act="relu")
    layer = model.bert.encoder.layer[0]
    layer.intermediate.dense.weight.data[5] *= 200
    layer.intermediate.dense.bias.data[5] *= 200
    layer.output.dense.weight.data[:, 5] /= 200
    oracle = Oracle(kiln, save_checkpoint(model, tmp_path / "model"))
    sample = write_lines(tmp_path / "sample.jsonl", labelled_questions(20))
    plain = oracle.compile(*INT8, *AVX2)
    calibrated = oracle.compile(*INT8, *AVX2, "--calibration_file", sample)

    def error_of(artifact):
        return size_of(oracle.run(artifact, SHORT) - oracle.expected(SHORT))

    assert error_of(calibrated) < error_of(plain) / 3
    written = calibrated.with_suffix(".int8.json")
    assert sorted(calibrated.parent.iterdir()) == [written, calibrated]
    modules = [rule["match"] for rule in json.loads(written.read_text())["rules"]]
    assert "bert.encoder.layer.0.output.dense" in modules
    assert error_of(oracle.compile(*INT8, *AVX2, "--decisions", written)) == error_of(calibrated)
