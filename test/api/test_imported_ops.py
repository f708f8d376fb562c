"""Each op of the importer gives PyTorch's results and gradients, and no padding that matters is
removed."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

from harness import aten_cases
from harness.artifact import read_program
from harness.aten_cases import WIDTH, Case, positions
from harness.loops import assert_close, assert_same_gradients

# Reading the mask is what makes an input a padding mask.
POOLED = {"pooled": lambda m, x, real: (x * real[..., None]).sum(1)}


def batch(lengths):
    x = torch.randn(len(lengths), max(lengths), WIDTH, generator=torch.Generator().manual_seed(1))
    return {"x": x, "mask": torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]}


EXAMPLE, INPUTS = batch([7, 4, 5]), batch([3, 19, 18, 11, 1])


def at_real_tokens(output):
    mask = INPUTS["mask"]
    return output[mask] if output.shape[:2] == mask.shape else output


def compare(package, functions):
    """Returns the artifact."""
    eager = Case(POOLED | functions)
    fast = package.optimize(copy.deepcopy(eager), example_inputs=EXAMPLE)
    results = []
    for module in fast, eager:
        outputs = {name: at_real_tokens(output) for name, output in module(**INPUTS).items()}
        generator = torch.Generator().manual_seed(0)
        terms = (x * torch.randn(x.shape, generator=generator) for x in outputs.values())
        sum(term.mean() for term in terms).backward()
        results.append(outputs)
    assert_close(*results)
    assert_same_gradients(fast, eager)
    (artifact,) = fast.kiln_artifacts
    return artifact


@pytest.fixture
def compile_file(kiln, tmp_path):
    """Compiles a program that plain `torch.export` wrote, so that nothing checks it on the way."""

    def compile_file(module, *flags, inputs=EXAMPLE, decomposes=False, **options):
        dynamic = dict.fromkeys([0, 1], torch.export.Dim.AUTO)
        program = torch.export.export(
            module, (), inputs, dynamic_shapes=dict.fromkeys(inputs, dynamic)
        )
        torch.export.save(
            program.run_decompositions() if decomposes else program, tmp_path / "a.pt2"
        )
        files = "--exported_program", tmp_path / "a.pt2", "-o", tmp_path / "a.pef"
        result = kiln("compile", "--inference", "-O1", *files, *flags, **options)
        return result if options else tmp_path / "a.pef"

    return compile_file


def explain(kiln, artifact):
    return kiln("inspect", artifact, "--explain").stdout


@pytest.mark.parametrize("group", ["ELEMENTWISE", "SHAPES", "REDUCTIONS", "OTHER_ATTENTIONS"])
def test_ops_match_without_their_padding(package, group):
    artifact = compare(package, getattr(aten_cases, group))
    assert not read_program(artifact)[0]["model"]["signature"].get("padding_reason")


def test_attention_is_fused_whatever_its_mask_and_bias(package, kiln):
    explanation = explain(kiln, compare(package, aten_cases.FUSED_ATTENTIONS))
    assert "attention=fused" in explanation and "attention=unfused" not in explanation


def test_ops_match_with_their_padding(package):
    compare(package, aten_cases.PADDED | aten_cases.FUSED_ATTENTIONS)


@pytest.mark.parametrize("name", aten_cases.PADDED)
def test_padding_that_matters_is_computed(package, compile_file, name):
    module = Case(POOLED | {"y": aten_cases.PADDED[name]})
    model = package.load(compile_file(module))
    assert "aten_cases.py" in model.info["signature"]["padding_reason"]
    found = torch.from_numpy(model(**INPUTS)["y"])
    assert_close(at_real_tokens(found), at_real_tokens(module(**INPUTS)["y"]))


def test_a_program_in_core_aten(package, compile_file):
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, dropout=0, batch_first=True)
    inputs = {"src": INPUTS["x"], "src_key_padding_mask": ~INPUTS["mask"]}
    found = package.load(compile_file(layer, inputs=inputs, decomposes=True))(**inputs)["output"]
    assert_close(at_real_tokens(torch.from_numpy(found)), at_real_tokens(layer(**inputs)))


def mean(x):
    return x.mean(-1, keepdim=True)


NORMS = {
    "layer norm": lambda m, x: m.w * (x - mean(x)) / (x.var(-1, False, True) + 1e-5).sqrt() + m.b,
    "by moments": lambda m, x: m.b + (c := x - mean(x)) * (mean(c * c) + 1e-12).rsqrt() * m.w,
    "rms norm": lambda m, x: x * (mean(x**2) + 1e-6) ** -0.5 * (1 + m.w),
    "unbiased": lambda m, x: (x - mean(x)) / (x.var(-1, keepdim=True) + 1e-5).sqrt(),
    "epsilon outside": lambda m, x: x / (mean(x**2).sqrt() + 1e-6),
}


@pytest.mark.parametrize("name", NORMS)
def test_only_a_true_norm_is_recognized(package, compile_file, tmp_path, name):
    module = Case({"y": lambda m, x, _: NORMS[name](m, x)})
    artifact = compile_file(module, "--dump-ir", tmp_path / "ir")
    assert_close(torch.from_numpy(package.load(artifact)(**INPUTS)["y"]), module(**INPUTS)["y"])
    graph = (tmp_path / "ir/00-frontend.mlir").read_text()
    assert ("graph.layer_norm" in graph) == (name in ("layer norm", "by moments"))
    assert ("graph.rms_norm" in graph) == (name == "rms norm")


def changed_through_a_reshape(m, x, _):
    y = x.clone()
    y.reshape(x.shape[0], -1, 2, 4).add_(1)
    return y


REFUSED = {
    "Kiln does not have this op": lambda m, x, _: x.sort(-1).values,
    "combines the sequences of a batch": lambda m, x, _: x - x.mean((0, 1)),
    "only its strides tell": changed_through_a_reshape,
    "rounds to 16 bits": lambda m, x, _: x.half().float(),
    "pads only with a constant": lambda m, x, _: nn.functional.pad(x, (1, 1), "reflect"),
    "has only self-attention": lambda m, x, _: (x @ x[:, 1:].mT).softmax(-1) @ x[:, 1:],
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_op_the_module_and_the_line(compile_file, words):
    module = Case({"y": REFUSED[words]})
    holder = Case({"y": lambda m, x, mask: m.inner(x, mask)["y"]})
    holder.inner = module
    message = compile_file(holder, status=2).stderr
    assert words in message
    assert words.startswith("only") or ("aten." in message and " in inner (" in message)


def test_a_table_of_positions_limits_the_length(package, compile_file):
    module = Case({"y": lambda m, x, _: x + nn.functional.embedding(positions(x) + 550, m.table)})
    assert package.load(compile_file(module)).info["max_seq_length"] == 50
    assert "at most 50 positions" in compile_file(module, "--max_seq_length", 51, status=2).stderr


def test_a_computed_index_out_of_range_gives_nan(package, compile_file):
    module = Case({"y": lambda m, x, mask: nn.functional.embedding(x[..., 0].long(), m.table)})
    found = package.load(compile_file(module))(**INPUTS | {"x": 9 * INPUTS["x"]})["y"]
    is_outside = module.first(9 * INPUTS["x"])[..., 0].long() < 0
    assert is_outside.any()
    assert np.array_equal(np.isnan(found).all(-1), is_outside.numpy())


def test_a_branch_on_the_length_holds_only_on_its_side(package, compile_file):
    module = Case({"y": lambda m, x, _: x * 2 if x.shape[1] % 4 == 3 else x})
    model = package.load(compile_file(module))
    assert_close(torch.from_numpy(model(**INPUTS)["y"]), module(**INPUTS)["y"])
    with pytest.raises(package.BadInputError, match="8"):
        model(**batch([8, 2]))


def test_a_rule_freezes_a_parameter_that_no_layer_owns(package, tmp_path):
    rules = tmp_path / "rules.json"
    rules.write_text(
        json.dumps({"version": 1, "rules": [{"match": "**", "op": "parameter", "freeze": True}]})
    )
    fast = package.optimize(Case({"y": lambda m, x, _: x * m.w}), decisions=rules)
    fast(**INPUTS)["y"].sum().backward()
    assert fast.w.grad is None and fast.first.weight.grad.any()
