"""Logits agree with PyTorch's for each family, size, optimisation level, target and precision."""

import itertools

import pytest
from oracle import LONG, SHORT, of_lengths

from harness import cpu

TARGETS = ["generic", "x86-64-v3", "host"]
MODELS = [(family, hidden) for family in ("bert", "distilbert") for hidden in (72, 776)]


def flags(level="-O2", target="host"):
    """Leaves the defaults out, so that tests share the default artifact."""
    return ([] if level == "-O2" else [level]) + ([] if target == "host" else ["--target", target])


def fp32_case(model, level, target):
    """Usually each model runs by default, and the first at every level and for every target."""
    is_usual = model == MODELS[0] or (level, target) == ("-O2", "host")
    return pytest.param(*model, level, target, marks=() if is_usual else pytest.mark.full)


@pytest.mark.parametrize(
    ("family", "hidden", "level", "target"),
    [fp32_case(*case) for case in itertools.product(MODELS, ["-O0", "-O2"], TARGETS)],
)
def test_fp32(oracle_for, family, hidden, level, target):
    if target == "x86-64-v3" and not cpu.has("avx2"):
        pytest.skip("needs AVX2")
    oracle = oracle_for(family, hidden)
    oracle.assert_fp32(oracle.compile(*flags(level, target)), [SHORT, LONG])


@pytest.mark.parametrize("level", ["-O1", "-O3"])
def test_other_levels(bert, level):
    bert.assert_fp32(bert.compile(level))


def test_lengths_around_every_block_size(bert):
    edges = [edge + step for edge in (96, 128, 256, 384, 511) for step in (-1, 0, 1)]
    bert.assert_fp32(bert.compile(), [of_lengths(range(1, 71)), of_lengths(edges)])


@pytest.mark.full
@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_every_length(oracle_for, family):
    oracle = oracle_for(family)
    batches = [of_lengths(range(first, first + 32)) for first in range(1, 513, 32)]
    oracle.assert_fp32(oracle.compile(), batches)


@pytest.mark.parametrize(("family", "hidden"), MODELS)
def test_bf16(oracle_for, family, hidden):
    oracle = oracle_for(family, hidden)
    oracle.assert_bf16(oracle.compile("--bf16"))


@pytest.mark.parametrize(
    ("level", "target"), [("-O2", "host"), ("-O0", "host"), ("-O2", "generic")]
)
def test_bf16_on_long_sequences(bert, level, target):
    bert.assert_bf16(bert.compile("--bf16", *flags(level, target)), LONG)
