"""The two passes under `kiln.optimize`, called directly on memory that the test owns."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from losses import GRADIENT_TOLERANCE
from oracle import FP32_TOLERANCE, distance

from harness.exported import CLASSES, Tagger, compile_module, padded_batch
from harness.passes import Passes, random_seeds
from harness.standins import StandIns

FLAGS = ("--autograd", "--no_weights", "--max_seq_length", 24)
# With a budget of 32 tokens these take four calls. One sequence has no real token.
LENGTHS = [9, 24, 1, 0, 17, 5, 13, 2, 20, 7, 11]


def build(kiln, module, path, *flags, **decisions):
    example = padded_batch([5, 3])
    example["features"].requires_grad_()
    return compile_module(kiln, module, example, path, *FLAGS, *flags, **decisions)


def state_of(module):
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def assert_matches_pytorch(step, module, batch, keeps_padding=False):
    outputs, seeds, found = step
    features = batch["features"].clone().requires_grad_()
    expected = module(**batch | {"features": features})
    real = batch["attention_mask"].bool() | keeps_padding
    expected["logits"] = expected["logits"] * real[..., None]
    expected["pooled"] = expected["pooled"] * real.any(1, keepdim=True)
    for name, tensor in expected.items():
        assert distance(outputs[name], tensor.detach().numpy()) <= FP32_TOLERANCE, name
    leaves = {"features": features, **dict(module.named_parameters())}
    loss = sum((expected[name] * torch.from_numpy(seed)).sum() for name, seed in seeds.items())
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    assert found.keys() == leaves.keys()
    # The gradient of the keys' bias is zero but for rounding, so all are measured together.
    ours = np.concatenate([found[name].ravel() for name in leaves])
    theirs = torch.cat([gradient.ravel() for gradient in gradients]).numpy()
    assert np.linalg.norm(ours - theirs) <= GRADIENT_TOLERANCE * np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def artifact(kiln, package, tmp_path_factory):
    return build(kiln, Tagger(), tmp_path_factory.mktemp("passes") / "a.pef", token_budget=32)


def test_gradients(artifact):
    passes = Passes(artifact, state_of(Tagger()))
    for names in [("logits", "pooled"), ("pooled",), ("logits",)]:
        batch = padded_batch(LENGTHS)
        assert_matches_pytorch(passes.step(batch, names), Tagger(), batch)


@pytest.mark.parametrize("classes", [7, CLASSES])
def test_computed_padding(kiln, package, classes, tmp_path):
    module, batch = Tagger(classes=classes), padded_batch([9, 4, 7])
    artifact = build(kiln, module, tmp_path / "a.pef", unpad=False)
    assert ("gradient_rows" in kiln("inspect", "-p", artifact).stdout) == (classes == CLASSES)
    passes = Passes(artifact, state_of(module))
    for keeps_padding in [False, True]:
        step = passes.step(batch, keeps_padding=keeps_padding)
        assert_matches_pytorch(step, module, batch, keeps_padding)


def test_large_outputs_reuse_their_memory(artifact):
    passes = Passes(artifact, state_of(Tagger()))
    first, _ = passes.forward(padded_batch([24] * 8))
    kept, address = first["logits"].copy(), first["logits"].ctypes.data
    second, _ = passes.forward(padded_batch([24] * 8, seed=1))
    np.testing.assert_array_equal(first["logits"], kept)
    del first, second
    third, _ = passes.forward(padded_batch([24, 0] + [3] * 6))
    assert third["logits"].ctypes.data == address
    assert not third["logits"][1].any()
    assert not third["logits"][2:, 3:].any()


def test_recomputation_is_exact(kiln, package, tmp_path):
    module, batch = Tagger(dropout=0.3).train(), padded_batch(LENGTHS)
    roomy = build(kiln, module, tmp_path / "a.pef", token_budget=32)
    least = json.loads(kiln("inspect", "-p", roomy, "--json").stdout)["memory"]["total_bytes"]
    tight = build(kiln, module, tmp_path / "b.pef", "--memory_budget", least, token_budget=32)

    passes = Passes(roomy, state_of(module))
    outputs, activations = passes.forward(batch, seed=5)
    other, _ = passes.forward(batch, seed=6)
    assert not np.array_equal(outputs["logits"], other["logits"])
    seeds = random_seeds(outputs)
    expected = passes.backward(activations, seeds)

    one_stream = Passes(tight, state_of(module))
    overtaken = one_stream.forward(batch, seed=5)[1]
    for found in [
        passes.backward(activations, seeds),
        passes.backward(passes.forward(batch, seed=5, keeps_activations=False)[1], seeds),
        one_stream.backward(one_stream.forward(batch, seed=5)[1], seeds),
        one_stream.backward(overtaken, seeds),
    ]:
        np.testing.assert_equal(found, expected)


def test_misuse(kiln, package, artifact, tmp_path):
    passes, batch = Passes(artifact, state_of(Tagger())), padded_batch([4, 2])
    outputs, activations = passes.forward(batch)
    for saying, call in {
        "addresses of weights": lambda: passes.native.forward(batch, [], 0, False, True),
        "a multiple of 64": lambda: passes.native.backward(
            activations, {}, passes.weights, [4] * len(passes.weights)
        ),
        "no output 'loss'": lambda: passes.backward(activations, {"loss": outputs["pooled"]}),
        "has the shape": lambda: passes.backward(activations, {"logits": outputs["pooled"]}),
        "another model": lambda: Passes(artifact, state_of(Tagger())).backward(activations, {}),
        "neither run nor train": lambda: package.load(artifact),
    }.items():
        with pytest.raises(package.BadInputError, match=saying):
            call()
    for command in [("run", "--input", "-"), ("run", "--do_train"), ("profile",), ("verify",)]:
        kiln.fails(*command, "-p", artifact, saying="neither run nor train", cwd=tmp_path)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_on_a_gpu(kiln, package, precision, tmp_path):
    """The number of classes is odd, so the head's matmuls are padded."""
    machine, batch = StandIns(kiln, tmp_path / "log"), padded_batch([9, 0, 14, 12])
    flags = ("--target", "cuda:sm_80", "--precision", precision)
    modules = [Tagger(classes=CLASSES + 1) for _ in range(4)]
    artifact = build(kiln, modules[0], tmp_path / "a.pef", *flags, token_budget=32)
    for step, module in enumerate(modules):
        for parameter in module.head.parameters():
            parameter.data *= 2**step

    job = artifact, {name: t.numpy() for name, t in batch.items()}, list(map(state_of, modules))
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment = os.environ | {name: str(value) for name, value in machine.env.items()} | paths
    command = [sys.executable, "-m", "harness.passes"]
    steps = pickle.loads(subprocess.check_output(command, input=pickle.dumps(job), env=environment))
    assert machine.events("graph")
    assert not [event for event in machine.events("matmul") if CLASSES + 1 in event["shape"]]
    first_outputs, _, first_gradients = steps[0]
    assert first_outputs["logits"].any()
    for index, (step, module) in enumerate(zip(steps, modules, strict=True)):
        # Doubling is exact in any precision, so this shows that rounded weights follow the masters.
        outputs, _, gradients = step
        np.testing.assert_array_equal(outputs["logits"], 2**index * first_outputs["logits"])
        np.testing.assert_array_equal(gradients["head.weight"], first_gradients["head.weight"])
        if precision == "fp32":
            assert_matches_pytorch(step, module, batch)
