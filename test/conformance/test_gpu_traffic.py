"""What a GPU does to move fewer bytes keeps the model as accurate as PyTorch's autocast."""

import json

import checks
import losses
import pytest
import torch
from heads import Subject
from oracle import of_lengths
from trainee import assert_same_gradients, slow

from harness.answers import run_tensors

SIZES = {"hidden": 64, "heads": 2, "layers": 2, "inner": 40}


def rule(scratch, **settings):
    path = scratch / "rule.json"
    path.write_text(json.dumps({"version": 1, "rules": [{"match": "**", **settings}]}))
    return "--decisions", path


def forward(kiln, artifact):
    entries = json.loads(kiln("inspect", artifact, "--json").stdout)["entry_points"]
    return next(entry for entry in entries if entry["name"] == "forward")


@pytest.mark.parametrize(
    ("family", "precision"), [("bert", "bf16"), ("modernbert", "fp16"), slow("qwen3", "bf16")]
)
def test_a_residual_stream_in_16_bits(cuda, tmp_path, family, precision):
    subject = Subject(cuda, family, "tags", tmp_path, **SIZES)
    flags = rule(tmp_path, residual=precision)
    narrow = checks.assert_rounded_outputs(subject, precision, *flags)
    checks.assert_rounded_gradients(subject, precision, *flags, batch=checks.FEW_TOKENS)

    def count_bytes(artifact):
        return sum(launch["bytes"] for launch in forward(cuda, artifact)["launches"])

    wide = subject.compile("--inference", "--precision", precision)
    assert count_bytes(narrow) < count_bytes(wide)


def test_an_approximate_gelu_is_pytorchs_tanh_form(backend, tmp_path):
    subject = Subject(backend, "bert", "tags", tmp_path, **SIZES | {"layers": 1})
    subject.model.bert.encoder.layer[0].intermediate.intermediate_act_fn = torch.nn.GELU("tanh")
    subject.assert_training(*rule(tmp_path, approximate_gelu=True))


@pytest.mark.parametrize("settings", [{"approximate_gelu": True}, {"residual": "bf16"}], ids=str)
def test_verify_allows_for_the_decisions_in_fp32(cuda, tmp_path, settings):
    subject = Subject(cuda, "bert", "tags", tmp_path, **SIZES | {"layers": 1, "hidden": 16})
    artifact = subject.compile("--inference", *rule(tmp_path, **settings))
    assert "agrees" in cuda("verify", "-p", artifact).stdout


@pytest.mark.parametrize("function", ["gelu", "relu", slow("gelu_new")])
def test_cublas_applies_the_activation(cuda, tmp_path, function):
    subject = Subject(cuda, "bert", "tags", tmp_path, hidden_act=function, **SIZES | {"layers": 1})
    flags = rule(tmp_path, approximate_gelu=True) if function == "gelu" else ()
    artifact = checks.assert_rounded_outputs(subject, "fp16", *flags)
    assert b"matmul_activation" in artifact.read_bytes()
    if not cuda.gpu:
        return
    assert not [event for event in cuda.gpu.events("kernel") if event["name"] == "generic_40"]

    # The activation must also follow a bias whose epilogue cuBLASLt refuses.
    tensors = checks.FEW_TOKENS.tensors(subject.model.config)
    usual = run_tensors(cuda, artifact, tensors, tmp_path)["logits"]
    cuda.gpu.env["KILN_STANDIN_BIAS_COLUMNS"] = 1 << 20
    assert (run_tensors(cuda, artifact, tensors, tmp_path)["logits"] == usual).all()


def test_a_padded_vocabulary(cuda, tmp_path):
    """The loss has two windows, and the bias is too wide to be summed with them."""
    sizes = {"hidden": 16, "heads": 2, "layers": 1, "inner": 16}
    subject = Subject(cuda, "bert", "mlm", tmp_path, vocab_size=8195, **sizes)
    (tmp_path / "wide.json").write_text('{"version": 1, "compiler": {"token_budget": 600}}')
    flags = ("--decisions", tmp_path / "wide.json")
    checks.assert_rounded_gradients(subject, "fp16", *flags, batch=checks.FEW_TOKENS)
    if cuda.gpu:
        shapes = [event["shape"] for event in cuda.gpu.events("matmul")]
        assert {shape.index(8256) for shape in shapes if 8256 in shape} == {0, 1, 2}

    # Of two micro-batches, one has no label and so skips every window.
    tensors = checks.labelled(subject, of_lengths([125] * 5))
    tensors["labels"][1:] = losses.IGNORED
    tensors["labels"][0, 20:] = losses.IGNORED
    found = checks.run_gradients(cuda, subject.compile(*flags), tensors, tmp_path)
    assert_same_gradients(found, losses.torch_gradients(subject.model, tensors))


def test_bind_pads_the_vocabulary_for_inference(cuda, kiln, tmp_path):
    """test/parity holds the CPU's loss to PyTorch."""
    sizes = {"hidden": 16, "heads": 2, "layers": 1, "inner": 16}
    subject = Subject(cuda, "bert", "clm", tmp_path, vocab_size=1027, **sizes)
    (tmp_path / "dev.txt").write_text("who wrote the first program " * 8)
    flags = ("--do_eval", "--validation_file", tmp_path / "dev.txt", "--block_size", 16)
    on_cpu = kiln.compile(subject.directory, tmp_path / "reference")
    right = json.loads(kiln("run", "-p", on_cpu, *flags).stdout)
    found = json.loads(cuda("run", "-p", subject.compile("--inference"), *flags).stdout)
    assert found["eval_loss"] == pytest.approx(right["eval_loss"], rel=losses.LOSS_TOLERANCE)
    if cuda.gpu:
        assert any(1088 in event["shape"] for event in cuda.gpu.events("matmul"))


def test_a_padded_shard_of_a_vocabulary(cuda, tmp_path):
    sizes = {"hidden": 16, "heads": 2, "layers": 1, "inner": 16}
    subject = Subject(cuda, "bert", "mlm", tmp_path, vocab_size=2053, **sizes)
    tensors = checks.labelled(subject, checks.FEW_TOKENS)
    found = checks.run_gradients(cuda, subject.compile("--tensor-parallel", 2), tensors, tmp_path)
    assert_same_gradients(found, losses.torch_gradients(subject.model, tensors))
    if cuda.gpu:
        assert any(1088 in event["shape"] for event in cuda.gpu.events("matmul"))


@pytest.mark.parametrize("precision", ["bf16", slow("fp16")])
def test_activations_are_all_reduced_in_16_bits(cuda, tmp_path, precision):
    subject = Subject(cuda, "bert", "tags", tmp_path, **SIZES | {"layers": 1, "inner": 72})
    flags = ("--tensor-parallel", 2)
    checks.assert_rounded_gradients(subject, precision, *flags, batch=checks.FEW_TOKENS)
    assert b"narrow_collectives" in subject.compile("--precision", precision, *flags).read_bytes()
    if cuda.gpu:
        events = [event for event in cuda.gpu.events("collective") if event["device"] == 0]
        # Two in `forward`, and two in each direction in `accumulate`.
        assert sum(event["bytes"] == 2 * event["count"] for event in events) == 6
