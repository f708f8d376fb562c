"""Architectures that the importer has no knowledge of give PyTorch's outputs and gradients.

Each has a row in docs/models.md. With KILN_WRITE_DOCS=1 the test writes its row there.
"""

import copy
import os
import re

import pytest
import torch

from harness.architectures import ARCHITECTURES, random_inputs, tiny_model
from harness.artifact import read_program
from harness.loops import assert_close, assert_same_gradients

QUICK = {"bart", "deberta-v2", "dinov2", "hubert", "llama", "mobilebert", "modernbert", "roberta"}
QUICK |= {"siglip_vision_model", "t5", "tapas"}
HEADER = (
    "| `model_type` | Outputs and gradients | Padding | Attention |\n| --- | --- | --- | --- |\n"
)


def outputs_of(result, inputs):
    """The tensors of a result, with zeros at the padded positions."""
    tensors = {name: torch.as_tensor(value) for name, value in result.items()}
    mask = inputs.get("attention_mask")
    return {
        name: tensor * mask[..., None] if mask is not None and tensor.ndim == 3 else tensor
        for name, tensor in tensors.items()
    }


def compare(package, eager):
    """Returns the artifact for inference."""
    example, inputs = random_inputs(eager, [7, 4, 5]), random_inputs(eager, [3, 37, 18, 36])
    flags = {"max_seq_length": 16000} if "input_values" in inputs else {}
    compiled = package.compile(eager, example_inputs=example, **flags)
    fast = package.optimize(copy.deepcopy(eager), example_inputs=example)
    results = []
    for module in fast, eager:
        cache = {"use_cache": False} if getattr(eager.config, "use_cache", False) else {}
        outputs = outputs_of(module(**inputs, **cache), inputs)
        generator = torch.Generator().manual_seed(0)
        terms = (x * torch.randn(x.shape, generator=generator) for x in outputs.values())
        sum(term.sum() / term.numel() ** 0.5 for term in terms).backward()
        results.append(outputs)
    assert_close(*results)
    assert_close(outputs_of(compiled(**inputs), inputs), results[1])
    assert_same_gradients(fast, eager)
    return compiled.path


def describe(package, kiln, name):
    try:
        artifact = compare(package, tiny_model(name))
    except package.BadInputError as error:
        op = re.search(r"cannot import aten\.(\w+).*Kiln does not have this op", str(error))
        assert op, error
        return f"refused: `{op[1]}` | |"
    signature = read_program(artifact)[0]["model"]["signature"]
    has_mask = any(operand["name"] == "attention_mask" for operand in signature["inputs"])
    padding = (
        "none" if not has_mask else "computed" if signature.get("padding_reason") else "removed"
    )
    kernels = [kernel["name"] for kernel in read_program(artifact)[0]["kernels"]]
    is_unfused = "attention=unfused" in kiln("inspect", artifact, "--explain").stdout
    is_fused = any(kernel.startswith("attention") for kernel in kernels)
    attention = "unfused" if is_unfused else "fused" if is_fused else "none"
    return f"match | {padding} | {attention}"


def write_row(page, row):
    before, _, rest = page.read_text().partition(HEADER)
    table, _, after = rest.partition("\n\n")
    rows = {line.split("`")[1]: line for line in [*table.splitlines(), row] if line}
    page.write_text(before + HEADER + "\n".join(rows[key] for key in sorted(rows)) + "\n\n" + after)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else [pytest.mark.full]) for n in ARCHITECTURES]
)
def test_an_architecture_does_what_the_docs_say(package, kiln, repository, name):
    row = f"| `{name}` | {describe(package, kiln, name)} |"
    page = repository / "docs/models.md"
    if os.environ.get("KILN_WRITE_DOCS"):
        write_row(page, row)
    assert row in page.read_text().splitlines()
