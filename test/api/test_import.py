"""`kiln.compile` and `kiln.profile` take any module with `example_inputs`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from harness.loops import assert_close, text_batch, tiny_bert
from harness.random_modules import RandomModule

WITHOUT_TRANSFORMERS = """
import sys
sys.modules["transformers"] = None
import kiln, torch
module, x = torch.nn.Linear(8, 3), torch.ones(2, 5, 8)
print(kiln.compile(module, example_inputs=(x,))(input=x)["output"].shape)
kiln.optimize(module)(x).sum().backward()
print(module.bias.grad.tolist())
"""


class Pair(nn.Module):
    def __init__(self, function=torch.tanh):
        super().__init__()
        self.layer, self.dropout, self.function = nn.Linear(6, 4), nn.Dropout(), function

    def forward(self, X, factor=1.0):  # noqa: N803
        y = self.dropout(self.layer(X)) * factor
        return y, self.function(y)


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("example", [[5], [3, 2, 3]], ids=["one sequence", "square"])
def test_the_artifact_takes_other_sizes_than_the_example(package, time_first, example):
    module = RandomModule(1, time_first=time_first, pooling="none", layers=1)
    model = package.compile(module, example_inputs=module.batch(example)[0])
    inputs, real = module.batch([11, 2, 7, 11], seed=1)
    assert_close(
        torch.from_numpy(model(**inputs)["output"]), torch.where(real, module(**inputs), 0)
    )


@pytest.mark.parametrize("attention", ["module", "matmul"])
@pytest.mark.parametrize(("mask", "real_value"), [("attention_mask", 1), ("padding_mask", 0)])
def test_the_polarity_of_a_causal_models_mask(package, attention, mask, real_value):
    """Later keys are hidden whichever way the mask is read."""
    style = {"visible": "causal", "attention": attention, "mask_input": mask, "mask": "added"}
    module = RandomModule(0, pooling="none", layers=1, **style)
    signature = package.compile(module, example_inputs=module.batch([5, 3])[0]).info["signature"]
    assert (signature["real_value"], signature["padding_reason"]) == (real_value, "")


def test_a_tuple_of_arguments_and_a_tuple_of_results(package, tmp_path):
    module, x = Pair().bfloat16().train(), torch.randn(3, 7, 6)
    package.compile(module, tmp_path / "a.pef", example_inputs=(torch.ones(2, 4, 6), 2.0))
    assert module.training and module.layer.weight.dtype == torch.bfloat16
    found = package.load(tmp_path / "a.pef")(X=x)
    expected = module.float().eval()(x, 2.0)
    assert_close([torch.from_numpy(found[f"output_{i}"]) for i in range(2)], list(expected))


def test_a_model_of_transformers_with_example_inputs_is_imported(package):
    module = tiny_bert("text-classification").eval()
    model = package.compile(module, example_inputs=text_batch([4, 6]), max_seq_length=32)
    assert model.info["signature"]["mask"] == "attention_mask"
    assert model.info["max_seq_length"] == 32
    batch = text_batch([9, 2, 30])
    assert_close(torch.from_numpy(model(**batch)["logits"]), module(**batch).logits)


def test_a_plain_module_needs_no_transformers(package):
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    command = [sys.executable, "-c", WITHOUT_TRANSFORMERS]
    output = subprocess.check_output(command, env=environment, text=True)
    assert output.splitlines() == ["(2, 5, 3)", "[10.0, 10.0, 10.0]"]


@pytest.mark.parametrize(
    ("function", "flags", "words"),
    [
        (torch.lgamma, {}, r"lgamma(.|\n)*test_import\.py"),
        (lambda y: y.mean(), {}, "mean"),
        (lambda y: y if y.sum() > 0 else -y, {}, r"cannot export(.|\n)*test_import\.py"),
        (lambda y: y * (1 + torch.compiler.is_exporting()), {}, "computes something other"),
        (lambda y: y * (1 + torch.compiler.is_exporting()), {"bf16": True}, "something other"),
        (lambda y: object(), {}, "not a tensor"),
        (torch.tanh, {"training": True}, "kiln.optimize"),
        (torch.tanh, {"task": "squad"}, "no task"),
    ],
)
def test_refusals_give_the_cause_and_write_nothing(package, tmp_path, function, flags, words):
    with pytest.raises(package.BadInputError, match=words):
        package.compile(
            Pair(function), tmp_path / "a.pef", example_inputs=(torch.ones(2, 4, 6),), **flags
        )
    assert not list(tmp_path.iterdir())


def test_a_profile_names_the_modules(package, tmp_path):
    module = RandomModule(1, layers=1)
    inputs, _ = module.batch([11, 2, 7])
    profile = package.profile(module, example_inputs=inputs, steps=2, html=tmp_path / "a.html")
    assert "Time by module" in str(profile) and "attention" in str(profile)
    assert "layers.0.up" in repr(profile.data)
    assert (tmp_path / "a.html").stat().st_size


class RowByRow(nn.Module):
    """Its loop fixes the batch size in an export."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 4)

    def forward(self, x):
        return torch.cat([self.layer(row - row.mean(1, keepdim=True)) for row in x.split(1)])


def test_a_module_that_exports_only_for_one_batch_size_takes_any(package):
    module, example, x = RowByRow(), torch.randn(2, 4, 6), torch.randn(5, 7, 6)
    found = package.compile(module, example_inputs=(example,))(x=x)["output"]
    assert_close(torch.from_numpy(found), module(x))
    assert_close(package.optimize(module, (example,))(x), module(x))
