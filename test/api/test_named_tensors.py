"""Every command either runs an imported model on its tensors, or says why it cannot."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from oracle import FP32_TOLERANCE, distance

from harness.exported import CLASSES, VOCABULARY, Tagger, compile_module, padded_batch
from harness.signals import randomize, run_tensors

FLAGS = ("--inference", "--max_seq_length", 24)
# These take several calls, and one sequence has no real token.
LENGTHS = [9, 24, 1, 0, 17, 5, 13, 2, 20, 7, 11]


@pytest.fixture(scope="module")
def build(kiln, package, tmp_path_factory):
    def build(*flags, **decisions):
        path = tmp_path_factory.mktemp("tagger") / "a.pef"
        example = padded_batch([5, 3])
        return compile_module(kiln, Tagger(), example, path, *FLAGS, *flags, **decisions)

    return build


@pytest.fixture(scope="module")
def artifact(build):
    return build(token_budget=32)


def assert_matches(found, batch):
    with torch.no_grad():
        expected = Tagger()(**batch)
    real = batch["attention_mask"].bool().numpy()
    assert found.keys() == expected.keys()
    assert distance(found["logits"][real], expected["logits"].numpy()[real]) <= FP32_TOLERANCE
    assert not found["logits"][~real].any()
    rows = real.any(1)
    assert distance(found["pooled"][rows], expected["pooled"].numpy()[rows]) <= FP32_TOLERANCE


def test_outputs(kiln, package, artifact):
    batch = padded_batch(LENGTHS)
    found = run_tensors(kiln, artifact, batch)
    assert_matches(found, batch)
    assert not found["pooled"][LENGTHS.index(0)].any()
    model = package.load(artifact, threads=1)
    for name, tensor in model(**batch).items():
        np.testing.assert_array_equal(tensor, found[name])
    full = padded_batch([6, 6])
    assert_matches(model(**full | {"attention_mask": None}), full)


def test_computed_padding_may_lie_anywhere(kiln, build):
    batch = padded_batch([9, 4, 7])
    batch["attention_mask"] = batch["attention_mask"].flip(1)
    batch["attention_mask"][0, 3] = 0
    padded = build(unpad=False)
    assert_matches(run_tensors(kiln, padded, batch), batch)
    assert "padding\n  computed: " in kiln("inspect", "-p", padded, "--explain").stdout


def test_an_output_whose_length_has_an_offset(kiln, package, tmp_path):
    class Strided(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv1d(3, 5, kernel_size=4, stride=2)

        def forward(self, samples):
            return self.conv(samples.transpose(1, 2)).relu()

    module = randomize(Strided())
    example = {"samples": torch.randn(2, 12, 3)}
    model = package.load(compile_module(kiln, module, example, tmp_path / "a.pef", *FLAGS))
    samples = torch.randn(4, 21, 3)
    found, expected = model(samples=samples)["output"], module(samples).detach().numpy()
    assert found.shape == expected.shape
    assert distance(found, expected) <= FP32_TOLERANCE
    with pytest.raises(package.BadInputError, match=r"too short|does not hold for the length"):
        model(samples=samples[:, :3].contiguous())


@pytest.mark.parametrize("mesh", [("--data-parallel", "-ws", 2), ("--tensor-parallel", 2)])
@pytest.mark.full
def test_ranks(kiln, build, mesh):
    batch = padded_batch(LENGTHS)
    assert_matches(run_tensors(kiln, build(*mesh, token_budget=32), batch), batch)


def test_description(kiln, package, artifact):
    signature = package.load(artifact).info["signature"]
    shapes = {one["name"]: one["shape"] for one in signature["inputs"] + signature["outputs"]}
    assert shapes["input_ids"] == ["batch", "length"]
    assert shapes["logits"] == ["batch", "length", CLASSES]
    assert (signature["mask"], signature["real_value"]) == ("attention_mask", 1)
    inspected = json.loads(kiln("inspect", "-p", artifact, "--json").stdout)
    assert inspected["model"]["signature"] == signature
    assert "input_ids: integer [batch, length]" in kiln("inspect", "-p", artifact).stdout
    assert "padding\n  removed" in kiln("inspect", "-p", artifact, "--explain").stdout


def test_bad_tensors(package, artifact):
    model, batch = package.load(artifact), padded_batch([4, 2])
    for saying, change in {
        "has no input 'labels'": {"labels": batch["input_ids"]},
        "features is missing": {"features": None},
        "knows only 0 to 699": {"input_ids": batch["input_ids"] + VOCABULARY},
        "pad on the right": {"attention_mask": batch["attention_mask"].flip(1)},
        "must have .batch, length, 16.": {"features": batch["features"][:1]},
        "takes at most 24": padded_batch([25]),
    }.items():
        with pytest.raises(package.BadInputError, match=saying):
            model(**batch | change)


def test_profile_and_verify(kiln, artifact, tmp_path):
    def flops(*flags):
        command = ("profile", "-p", artifact, "--steps", 1, "-b", 2, "--json", "-")
        return json.loads(kiln(*command, *flags).stdout)["total"]["flops"]

    safetensors.torch.save_file(padded_batch([6, 6]), tmp_path / "in.safetensors")
    given = flops("--input_tensors", tmp_path / "in.safetensors")
    assert 0 < given == flops("--max_seq_length", 6) < flops()
    assert "agrees with the reference" in kiln("verify", "-p", artifact).stdout


@pytest.mark.full
def test_tune(kiln, artifact):
    flags = ("--exported_program", artifact.with_suffix(".pt2"), *FLAGS, "--time_budget", "20s")
    assert json.loads(kiln("tune", *flags).stdout)["version"] == 1


def test_padded_tensors_of_a_model_with_a_task(kiln, package, tiny_classifier, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_classifier)
    batch = padded_batch([7, 3])
    batch = {"input_ids": batch["input_ids"] % 50, "attention_mask": batch["attention_mask"]}
    directory = ("--model_name_or_path", tiny_classifier)
    artifact = compile_module(kiln, model, batch, tmp_path / "a.pef", *FLAGS, *directory)
    loaded = package.load(artifact)
    assert (
        distance(loaded(**batch)["logits"], model(**batch).logits.detach().numpy())
        <= FP32_TOLERANCE
    )
    for saying, change in {
        "ones, and then zeros": {"attention_mask": batch["attention_mask"].flip(1)},
        "without position_ids": {"position_ids": batch["input_ids"] % 7},
    }.items():
        with pytest.raises(package.BadInputError, match=saying):
            loaded(**batch | change)
    kiln.fails("run", "-p", artifact, "--input", "-", *directory, saying="cannot bind")


def test_what_needs_a_task_is_refused(kiln, package, artifact, tiny_bert, tmp_path):
    run = ("run", "-p", artifact)
    tensors = ("--input_tensors", tmp_path / "in", "--output_tensors", tmp_path / "out")
    safetensors.torch.save_file(padded_batch([6, 6]), tmp_path / "in")
    kiln.fails(*run, "--input", "-", saying="takes only named tensors")
    kiln.fails("serve", "-p", artifact, "--port", 0, saying="takes only named tensors")
    kiln.fails(*run, "--do_train", *tensors[:2], saying="no loss to train with", cwd=tmp_path)
    kiln.fails(*run, *tensors, "--model_name_or_path", tiny_bert, saying="cannot bind")
    kiln.fails(*run, *tensors, "--tokenizer_name", tiny_bert, saying="has no meaning")
    kiln.fails(*run, *tensors, "--max_seq_length", 5, saying="--max_seq_length is 5")
    with pytest.raises(package.BadInputError, match="takes only named tensors"):
        package.load(artifact).answer({"text": "a"})
