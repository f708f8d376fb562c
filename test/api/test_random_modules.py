"""However a transformer is written, the importer computes it and fuses its attention."""

import copy

import pytest
import torch

from harness.artifact import read_program
from harness.loops import assert_close, assert_same_gradients
from harness.random_modules import RandomModule

QUICK_SEEDS, ALL_SEEDS = 6, 200


def seeds():
    return [
        pytest.param(seed, marks=[] if seed < QUICK_SEEDS else [pytest.mark.full])
        for seed in range(ALL_SEEDS)
    ]


@pytest.mark.parametrize("seed", seeds())
def test_outputs_and_gradients_match_and_attention_is_fused(package, kiln, seed):
    eager = RandomModule(seed)
    print(eager.style)
    example, _ = eager.batch([9, 5, 7, 2])
    inputs, real = eager.batch([4, 21, 1, 13, 20], seed=1)
    is_float = inputs["x"].is_floating_point()
    example["x"].requires_grad_(is_float)
    fast = package.optimize(copy.deepcopy(eager), example_inputs=example)

    results = []
    for module in fast, eager:
        x = inputs["x"].clone().requires_grad_(is_float)
        output = module(**inputs | {"x": x})
        output = output if module is fast else torch.where(real, output, 0)
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(seed))
        (output * weights).mean().backward()
        results.append((output, x.grad))
    assert_close(*results)
    assert_same_gradients(fast, eager)

    (artifact,) = fast.kiln_artifacts
    program, _ = read_program(artifact)
    assert not program["model"]["signature"].get("padding_reason")
    explanation = kiln("inspect", artifact, "--explain").stdout
    assert "attention=fused" in explanation and "attention=unfused" not in explanation
    assert any(kernel["name"].startswith("attention") for kernel in program["kernels"])
