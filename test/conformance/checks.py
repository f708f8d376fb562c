"""The comparisons that the suite makes. Planted faults must fail these very ones."""

import copy
import json
from unittest import mock

import losses
import numpy as np
import pytest
import torch
from heads import Subject
from oracle import BF16_FACTOR, distance, of_lengths
from safetensors.numpy import load_file, save_file
from trainee import slow

from harness.answers import run_tensors

# TensorFloat-32 has fp16's precision.
AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16, "tf32": torch.float16}
# Three tiles of 64 keys, one that is exactly full, one key past a warp's 16, and a lone token.
ACROSS_TILES = of_lengths([131, 64, 17, 1])
FEW_TOKENS = of_lengths([19, 2, 7])

# For what test/parity already covers on a CPU.
usually_on_cuda = pytest.mark.parametrize("backend", [slow("cpu"), "cuda"], indirect=True)


def labelled(subject, batch=None):
    tensors = subject.tensors_of(batch) if batch else subject.inputs()
    return tensors | subject.labels(tensors["attention_mask"])


def run_gradients(kiln, artifact, tensors, scratch):
    outputs = run_tensors(kiln, artifact, tensors, scratch)
    found = {n.removeprefix("grad."): t for n, t in outputs.items() if n.startswith("grad.")}
    return outputs["loss"].item(), found


def attention_subject(backend, scratch, size, head="tags", **settings):
    sizes = {"hidden": 2 * size, "heads": 2, "layers": 1, "inner": 40}
    return Subject(backend, "bert", head, scratch, **sizes, **settings)


def autocast_errors_with_dropout(model, tensors, precision, zero):
    """Each gradient's error under PyTorch's autocast. PyTorch cannot draw Kiln's masks, so this is
    the mean over several masks of its own."""
    model = copy.deepcopy(model).train()

    def errors_with(seed):
        def gradients(autocast):
            generator = torch.Generator().manual_seed(seed)

            # PyTorch's own masks may depend on the element type.
            def dropout(values, p, *_, **__):
                return values * (torch.rand(values.shape, generator=generator) >= p) / (1 - p)

            with mock.patch("torch.nn.functional.dropout", dropout):
                return losses.torch_gradients(model, tensors, autocast)[1]

        return losses.errors(gradients(AUTOCAST[precision]), gradients(None), zero)

    draws = [errors_with(seed) for seed in range(8)]
    return {name: np.mean([errors[name] for errors in draws]) for name in draws[0]}


def assert_rounded_gradients(subject, precision, *flags, batch=ACROSS_TILES):
    """Each gradient is about as close to the exact one as it is under PyTorch's autocast."""
    tensors = labelled(subject, batch)
    right = losses.torch_gradients(subject.model, tensors)[1]
    zero = losses.vanishing(right)
    if subject.dropout:
        allowed = autocast_errors_with_dropout(subject.model, tensors, precision, zero)
        # Unfused attention draws its masks with other code. test_heads.py holds a GPU's masks to
        # the CPU's, and test/parity those to PyTorch.
        right = run_gradients(subject.kiln, subject.compile("-O0"), tensors, subject.scratch)[1]
    else:
        autocast = losses.torch_gradients(subject.model, tensors, AUTOCAST[precision])[1]
        allowed = losses.errors(autocast, right, zero)

    artifact = subject.compile("--precision", precision, *flags)
    found = run_gradients(subject.kiln, artifact, tensors, subject.scratch)[1]
    errors = losses.errors(found, right, zero)
    assert not {n: e / allowed[n] for n, e in errors.items() if not e <= BF16_FACTOR * allowed[n]}
    assert max(errors.values()) > losses.GRADIENT_TOLERANCE, "nothing was rounded"


def assert_rounded_outputs(subject, precision, *flags, name="logits"):
    tensors = subject.inputs()
    real = tensors["attention_mask"] == 1

    def compute(autocast):
        with torch.inference_mode(), torch.autocast("cpu", AUTOCAST[precision], enabled=autocast):
            outputs = subject.model(**{n: torch.from_numpy(t) for n, t in tensors.items()})
        return outputs[name].double().numpy()[real]

    artifact = subject.compile("--inference", "--precision", precision, *flags)
    found = run_tensors(subject.kiln, artifact, tensors, subject.scratch)[name][real]
    assert distance(found, compute(False)) <= BF16_FACTOR * distance(compute(True), compute(False))
    return artifact


def assert_ten_steps(subject, *flags):
    tensors, output = labelled(subject, FEW_TOKENS), subject.scratch / "trained"
    save_file(tensors, subject.scratch / "batch.safetensors")
    subject.kiln(
        *("run", "-p", subject.compile(*flags), "--do_train", "--output_dir", output),
        *("--input_tensors", subject.scratch / "batch.safetensors", "--logging_steps", 1),
        *("--max_steps", losses.STEPS, *losses.STEP_FLAGS),
    )
    history = json.loads((output / "trainer_state.json").read_text())["log_history"]
    log = [(line["loss"], line["grad_norm"]) for line in history if "loss" in line]
    right_log, right = losses.torch_steps(subject.model, tensors)
    assert right_log[0, 1] > losses.MAX_NORM, "clipping must take part"
    np.testing.assert_allclose(log, right_log, rtol=losses.STEP_TOLERANCE)

    start = losses.weights_of(subject.model)
    found, right = (
        {name: tensor - start[name] for name, tensor in weights.items()}
        for weights in (load_file(output / "model.safetensors"), right)
    )
    zero = losses.vanishing(losses.torch_gradients(subject.model, tensors)[1])
    losses.assert_close(found, right, losses.STEP_TOLERANCE, zero)


def fused_launches(gpu):
    """The launches of the model's own attention on tensor cores, as "forward", "queries" or "keys".
    The self-check's have one head, and the tests' models more."""
    return {
        event["name"].rpartition("_")[2] if "grad" in event["name"] else "forward"
        for event in gpu.events("kernel")
        if event["mma"] and event["grid"][0] > 1
    }
