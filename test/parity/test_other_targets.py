"""Targets that this CPU may be unable to execute: their loops, layouts and weights."""

import json

import pytest
from oracle import LONG, SHORT

from harness import cpu


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_avx512_loops(bert, tile_model, level):
    bert.assert_fp32(bert.compile(level, "--target", "x86-64-v4", *tile_model), [SHORT, LONG])


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("target", ["x86-64-v4", "znver4", "sapphirerapids"])
def test_avx512_loops_in_bf16(bert, tile_model, level, target):
    bert.assert_bf16(bert.compile(level, "--bf16", "--target", target, *tile_model))


@pytest.mark.parametrize(
    ("target", "precision", "feature"),
    [
        ("x86-64-v4", "fp32", "avx512f"),
        ("sapphirerapids", "bf16", "avx512bf16"),
        ("znver5", "fp16", "avx512f"),
        ("aarch64", "bf16", None),
    ],
)
def test_compiles_with_weights_on_any_machine(kiln, bert, target, precision, feature):
    artifact = bert.compile("--target", target, "--precision", precision)
    described = json.loads(kiln("inspect", artifact, "--json").stdout)["target"]
    assert described["name"] == target
    assert feature in described["features"] if feature else described["features"] == []


def test_the_host_multiplies_bf16_only_where_that_is_faster(kiln, tiny_bert, tmp_path):
    # On the Intel cores that have avx512_fp16, vdpbf16ps is slower than fp32 arithmetic.
    has_slow_dot = cpu.is_intel() and cpu.has("avx512_fp16")
    is_native = cpu.has("amx_bf16") or (cpu.has("avx512_bf16") and not has_slow_dot)
    model = ("--model_name_or_path", tiny_bert, "-o", tmp_path / "a.pef")
    remarks = kiln("compile", "--inference", *model, "--bf16").stderr
    assert ("computed in fp32" not in remarks) == is_native


def test_unknown_target(kiln, tiny_bert, tmp_path):
    model = ("--model_name_or_path", tiny_bert, "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--inference", *model, "--target", "znver", saying="Did you mean 'znver")
