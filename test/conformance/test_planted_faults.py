"""The suite notices mistakes that are planted in a copy of the hand-written kernels."""

import re
import shutil
import subprocess

import checks
import pytest
from backends import Backend

pytestmark = pytest.mark.full

# What notices each: the interpreter's words, the self-check's, or the comparison of gradients.
RACE, SELF_CHECK, GRADIENTS = "race", "fused attention", r"assert not \{'"
FAULTS = {
    "no barrier before a tile is read": (
        "Tiles.h",
        "      __syncthreads();\n      if (first",
        "      if (first",
        RACE,
    ),
    "no barrier between two streams": (
        "AttentionBackward.h",
        "with.\n    __syncthreads();",
        "with.",
        RACE,
    ),
    "no barrier between two strips": ("Attention.h", "with.\n    __syncthreads();", "with.", RACE),
    "no barrier before a tile is staged again": (
        "OutputTile.h",
        "    }\n    __syncthreads();\n  }",
        "    }\n  }",
        RACE,
    ),
    "an early read after cp.async": ("Tiles.h", "wait_group 0", "wait_group 1", "cp.async"),
    "the causal edge off by one": (
        "Heads.h",
        "endOfKeys(query + 1)",
        "endOfKeys(query + 2)",
        GRADIENTS,
    ),
    "a tile's row off by one": (
        "Tiles.h",
        "addressOf(row + step, column)",
        "addressOf((row + step + 1) % tileRows, column)",
        SELF_CHECK,
    ),
    "the dropout's position off by one": (
        "AttentionOperands.h",
        "all.length + key);",
        "all.length + key + 1);",
        GRADIENTS,
    ),
    "no proxy fence before wgmma": (
        "WarpgroupTile.h",
        "fence.proxy.async.shared::cta;",
        "",
        "fence.proxy",
    ),
    "a wrong swizzle for wgmma": ("WarpgroupTile.h", "% 8 * 16", "% 4 * 16", SELF_CHECK),
    "no wait for wgmma": (
        "WarpgroupTile.h",
        r"\n\twgmma.wait_group.sync.aligned 0;",
        "",
        SELF_CHECK,
    ),
    "a chunk's end off by one": (
        "Scatter.h",
        "chunk + scatterChunk,",
        "chunk + scatterChunk + 1,",
        GRADIENTS,
    ),
    "swapped halves of an operand": (
        "TensorCores.h",
        '"r"(bottom[0].first), "r"(top[1].first)',
        '"r"(top[1].first), "r"(bottom[0].first)',
        SELF_CHECK,
    ),
    "swapped tiles in a gradient": (
        "AttentionBackward.h",
        "(dV, weights, gradient)",
        "(dV, weights, queries)",
        SELF_CHECK,
    ),
    "swapped query and key in the dropout": (
        "AttentionBackward.h",
        "note.dropoutSeed, strip.row(half))",
        "strip.dropoutSeed(strip.row(half)), firstQuery + column)",
        GRADIENTS,
    ),
}


def build_kernels(kiln, repository, scratch, file, right, wrong):
    """The bitcode of kernels/cuda with one change, from the compiler and flags of the build."""
    directory = shutil.copytree(repository / "kernels/cuda", scratch / "kernels/cuda")
    source = (directory / file).read_text()
    assert source.count(right) == 1
    (directory / file).write_text(source.replace(right, wrong))
    cache = (kiln.path.parent.parent / "CMakeCache.txt").read_text()
    clang = re.search(r"^KILN_CLANG:FILEPATH=(.*)", cache, re.MULTILINE)[1]
    flags = (f"@{directory}/compile_flags.txt", "-I", scratch, "-emit-llvm", "-c")
    subprocess.run(
        [clang, *flags, directory / "Kernels.cpp", "-o", scratch / "kernels.bc"], check=True
    )
    return scratch / "kernels.bc"


def prepare_check(kiln, repository, scratch, *change, dropout=0.0, size=64, sm=80):
    """A case of test_fused_attention, with the changed kernels."""
    bitcode = build_kernels(kiln, repository, scratch, *change)
    cuda = Backend(kiln, scratch, sm=sm, flags=("--tile_model", bitcode))
    subject = checks.attention_subject(cuda, scratch, size, head="clm", dropout=dropout)
    subject.compile("--precision", "fp16")
    return lambda: checks.assert_rounded_gradients(subject, "fp16")


def test_a_harmless_change_passes(kiln, repository, tmp_path):
    prepare_check(
        kiln, repository, tmp_path, "Heads.h", "(query + 1)", "(1 + query)", dropout=0.1
    )()


@pytest.mark.parametrize("fault", FAULTS)
def test_fault(kiln, repository, tmp_path, fault):
    *change, noticed_by = FAULTS[fault]
    # Only the largest heads stream twice in one kernel.
    form = {"dropout": 0.1 * ("dropout" in fault), "size": 128 if "streams" in fault else 64}
    sm = "90a" if "wgmma" in fault else 80
    check = prepare_check(kiln, repository, tmp_path, *change, **form, sm=sm)
    with pytest.raises(AssertionError, match=noticed_by):
        check()
