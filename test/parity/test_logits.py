"""Logits agree with PyTorch's for each family, size, optimisation level, target and precision."""

from pathlib import Path

import pytest
from oracle import LONG, SHORT, of_lengths

HAS_AVX2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
TARGETS = [
    "generic",
    pytest.param("x86-64-v3", marks=pytest.mark.skipif(not HAS_AVX2, reason="needs AVX2")),
    "host",
]
MODELS = [(family, hidden) for family in ("bert", "distilbert") for hidden in (72, 776)]


def flags(level="-O2", target="host"):
    """Leaves the defaults out, so that tests share the default artifact."""
    return ([] if level == "-O2" else [level]) + ([] if target == "host" else ["--target", target])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(("family", "hidden"), MODELS)
def test_fp32(oracle_for, family, hidden, level, target):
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
