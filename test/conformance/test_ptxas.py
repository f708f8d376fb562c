"""NVIDIA's assembler takes every kernel of BERT-large, without spills, onto the tensor cores."""

import json

import pytest
from heads import DEBERTA_V3
from trainee import slow

from gpu_check.assembler import MULTIPROCESSORS, assemble, extract_ptx
from gpu_check.sass import disassemble
from gpu_check.static import CONFIGS

pytestmark = pytest.mark.usefixtures("nvidia_tools")

ARCHITECTURES = tuple(MULTIPROCESSORS)
USUAL = [(75, "fp16", "squad", "inference"), (80, "bf16", "fill-mask", "training")]


def compile_ptx(kiln, scratch, sm, *flags, **changes):
    (scratch / "config.json").write_text(json.dumps(CONFIGS["bert-large"] | changes))
    model = ("--config_name", scratch, "--no_weights", "--target", f"cuda:sm_{sm}")
    kiln("compile", *model, "-o", scratch / "a.pef", *flags)
    return extract_ptx(scratch / "a.pef")


def assert_assembles(ptx, sm):
    cubin, kernels = assemble(ptx, sm)
    assert not [name for name, resources in kernels.items() if resources.spills]

    on_tensor_cores = {
        name for name, code in disassemble(cubin).items() if any(op.is_mma for op in code)
    }
    assert all(name.startswith("attention") for name in on_tensor_cores)
    return on_tensor_cores, {name for name in kernels if name.startswith("attention")}


@pytest.mark.parametrize(
    ("sm", "precision", "task", "phase"),
    [
        case if case in USUAL else slow(*case)
        for case in [
            (sm, precision, task, phase)
            for sm in ARCHITECTURES
            for precision in (("fp32", "fp16") if sm == 75 else ("fp32", "bf16", "fp16"))
            for task in ("squad", "fill-mask")
            for phase in ("training", "inference")
        ]
    ],
)
def test_bert_large(kiln, tmp_path, sm, precision, task, phase):
    flags = ("--precision", precision, "--task_name", task, f"--inference={phase == 'inference'}")
    on_tensor_cores, fused = assert_assembles(compile_ptx(kiln, tmp_path, sm, *flags), sm)
    assert fused
    assert on_tensor_cores == (fused if precision != "fp32" else set())
    assert any("grad" in name for name in fused) == (phase == "training")


@pytest.mark.parametrize("precision", ["bf16", slow("fp32")])
def test_relative_terms(kiln, tmp_path, precision):
    """Their gradient takes the general kernels, with the most registers of all."""
    flags = ("--precision", precision, "--task_name", "squad")
    ptx = compile_ptx(kiln, tmp_path, 80, *flags, model_type="deberta-v2", **DEBERTA_V3)
    assert any("grad" in name for name in assert_assembles(ptx, 80)[1])


@pytest.mark.full
@pytest.mark.parametrize("heads", [8, 32])
@pytest.mark.parametrize("unpad", [True, False])
def test_the_other_head_sizes(kiln, tmp_path, heads, unpad):
    """Causal and with dropout, which take the most registers. A later device's driver assembles
    the same PTX."""
    (tmp_path / "d.json").write_text(json.dumps({"version": 1, "compiler": {"unpad": unpad}}))
    flags = ("--bf16", "--task_name", "causal-lm", "--decisions", tmp_path / "d.json")
    changes = {"num_attention_heads": heads, "num_hidden_layers": 1, "is_decoder": True}
    ptx = compile_ptx(kiln, tmp_path, 80, *flags, **changes)
    for sm in ARCHITECTURES[1:]:
        on_tensor_cores, fused = assert_assembles(ptx, sm)
        assert on_tensor_cores == fused != set()
