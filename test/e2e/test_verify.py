"""`kiln verify`: it accepts correct artifacts, and finds the module with an injected fault."""

import re
import shutil

import pytest
from safetensors.numpy import load_file, save_file


def scale_tensor(checkpoint, name, factor):
    tensors = load_file(checkpoint / "model.safetensors")
    tensors[name] = tensors[name] * factor
    save_file(tensors, checkpoint / "model.safetensors")


def test_a_correct_artifact_passes_and_nothing_is_left_behind(kiln, tiny_artifact, tmp_path):
    report = kiln("verify", "-p", tiny_artifact, env={"TMPDIR": tmp_path}).stdout
    # At least the two norms of each of the two layers, and the logits.
    assert int(re.search(r"agrees with the reference in all (\d+) outputs", report)[1]) >= 5
    assert list(tmp_path.iterdir()) == []
    assert kiln("test", tiny_artifact, "--threads", 1).stdout == report


@pytest.mark.parametrize(
    "flags",
    [["--bf16"], ["--no-weights"], ["--max_seq_length", "16", "--target", "generic"]],
    ids=" ".join,
)
def test_other_builds_pass(kiln, tiny_distilbert, tmp_path, flags):
    artifact = kiln.compile(tiny_distilbert, tmp_path / "a.pef", *flags)
    assert "agrees" in kiln("verify", "-p", artifact).stdout


def test_random_weights_are_reproduced_from_the_compile_seed(kiln, tiny_bert, tmp_path):
    artifact = tmp_path / "a.pef"
    kiln("compile", "--inference", "--config_name", tiny_bert, "--seed", 7, "-o", artifact)
    assert "agrees" in kiln("verify", "-p", artifact, "--seed", 8).stdout


@pytest.mark.parametrize(("precision", "factor"), [("fp32", 1.001), ("bf16", 1.5)])
def test_the_first_module_that_differs_is_named(kiln, tiny_bert, tmp_path, precision, factor):
    checkpoint = shutil.copytree(tiny_bert, tmp_path / "model")
    artifact = kiln.compile(checkpoint, tmp_path / "a.pef", "--precision", precision)
    module = "bert.encoder.layer.1.attention.output.LayerNorm"
    scale_tensor(checkpoint, f"{module}.weight", factor)
    kiln.fails("verify", "-p", artifact, saying=f"first at {module}:layer_norm", status=1)


def test_a_value_that_is_not_finite_never_passes(kiln, tiny_bert, tmp_path):
    checkpoint = shutil.copytree(tiny_bert, tmp_path / "model")
    scale_tensor(checkpoint, "qa_outputs.bias", float("nan"))
    artifact = kiln.compile(checkpoint, tmp_path / "a.pef")
    kiln.fails("verify", "-p", artifact, saying="inf", status=1)


def test_a_checkpoint_that_has_moved(kiln, tiny_bert, tiny_distilbert, tmp_path):
    checkpoint = shutil.copytree(tiny_bert, tmp_path / "model")
    artifact = kiln.compile(checkpoint, tmp_path / "a.pef")
    shutil.rmtree(checkpoint)
    verify = ["verify", "-p", artifact]
    kiln.fails(*verify, saying="--model_name_or_path", env={"HF_HUB_OFFLINE": "1"})
    kiln.fails(*verify, "--model_name_or_path", tiny_distilbert, saying="different config")
    assert "agrees" in kiln(*verify, "--model_name_or_path", tiny_bert).stdout


@pytest.mark.parametrize(
    "flags",
    [
        ["--ckpt_ratio", "0.5"],
        pytest.param(["--bf16"], marks=pytest.mark.full),
        pytest.param(["--fp16", "--task_name", "fill-mask"], marks=pytest.mark.full),
    ],
    ids=" ".join,
)
def test_a_training_artifact_has_its_gradients_compared(kiln, tiny_bert, tmp_path, flags):
    artifact = tmp_path / "a.pef"
    kiln(
        "compile", "--model_name_or_path", tiny_bert, "--max_seq_length=48", *flags, "-o", artifact
    )
    report = kiln("verify", "-p", artifact).stdout
    assert int(re.search(r"in the gradients of all (\d+) modules", report)[1]) >= 21


def test_a_fault_that_only_gradients_show(kiln, tiny_bert, tmp_path):
    checkpoint = shutil.copytree(tiny_bert, tmp_path / "model")
    kiln("compile", "--model_name_or_path", checkpoint, "-o", tmp_path / "a.pef")
    # Scaling the query up and the key down leaves the attention scores bit-identical.
    attention = "bert.encoder.layer.1.attention.self"
    for part in ("weight", "bias"):
        scale_tensor(checkpoint, f"{attention}.query.{part}", 2)
        scale_tensor(checkpoint, f"{attention}.key.{part}", 0.5)
    saying = f"gradients, first at {attention}.key"
    kiln.fails("verify", tmp_path / "a.pef", saying=saying, status=1)
