"""`tools/gpu-check --static`: the limits on a step, and the counting on code with known answers."""

import os
import subprocess

import pytest
from trainee import slow

from gpu_check.assembler import assemble, resident_warps
from gpu_check.sass import TileCost, parse_kernel, tile_cost
from gpu_check.static import Step, examine, report

MMA, EX2, COPY, ADD = "HMMA.16816.F32 R0, R1, R2, R0", "MUFU.EX2 R0, R1", "LDGSTS.E [R0]", "FADD R0"


@pytest.fixture
def static(kiln, repository, nvidia_tools):
    def run(*flags):
        command = [repository / "tools/gpu-check", "--static", *flags]
        env = os.environ | {"KILN_BIN": str(kiln.path.parent)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def test_bert_large_trains_within_its_limits(kiln, nvidia_tools, tmp_path):
    """With dropout and heads of 64. The instructions include the branches for masks."""
    step = examine(kiln.path, tmp_path, "bert-large", "training", 90)
    assert len(step.launches["accumulate"]) <= 650
    assert step.planned_bytes("accumulate") <= 52e9
    (forward,) = step.attentions("forward").values()
    (backward,) = step.attentions("backward").values()
    assert forward.with_masks <= 750
    assert backward.with_masks <= 2200
    # A matmul of a tile is 32 HMMA. There are two forward and at least five backward, so fewer
    # would mean that the count missed a loop.
    assert forward.mma >= 2 * 32
    assert backward.mma >= 5 * 32


@pytest.mark.parametrize("target", [None, "sm_90a", slow("sm_75"), slow("sm_86")])
def test_no_kernel_spills(static, target):
    process = static(*(("--target", f"cuda:{target}") if target else ()))
    assert process.returncode == 0, process.stderr
    assert process.stdout.count(f"on {target or 'sm_90'}, 8,192 tokens") == 4
    assert process.stdout.count("Occupancy") == 4


def test_a_target_must_be_a_gpu(static):
    process = static("--target", "host")
    assert process.returncode == 2
    assert "cuda:sm_90" in process.stderr


def test_a_spill_is_reported(nvidia_tools, tmp_path, capsys):
    """Sixty-four values are live at once, which `crowded` has too few registers for."""
    loads = "".join(f"ld.volatile.global.b32 %r{i}, [%rd0+{4 * i}];" for i in range(64))
    stores = "".join(f"st.volatile.global.b32 [%rd0+{4 * i}], %r{63 - i};" for i in range(64))
    body = f".reg .b32 %r<64>; .reg .b64 %rd0; ld.param.u64 %rd0, [data]; {loads} {stores}"
    ptx = tmp_path / "two.ptx"
    ptx.write_text(
        ".version 7.8\n.target sm_90\n.address_size 64\n"
        f".visible .entry crowded(.param .u64 data) .maxnreg 32 {{ {body} }}\n"
        f".visible .entry roomy(.param .u64 data) {{ {body} }}\n"
    )
    _, resources = assemble(ptx, 90)
    assert resources["crowded"].spill_bytes >= 4 * 32
    assert resources["roomy"].registers > 64
    assert not report("A model", Step(90, {"forward": []}, resources, {}))
    assert capsys.readouterr().err == "tools/gpu-check: A model: the kernel crowded spills\n"


@pytest.mark.parametrize(
    ("sm", "threads", "registers", "shared_bytes", "warps"),
    [
        pytest.param(90, 256, 32, 0, 64, id="full"),
        pytest.param(90, 128, 168, 0, 12, id="registers"),
        pytest.param(90, 128, 169, 0, 8, id="one register more"),
        pytest.param(90, 32, 16, 0, 32, id="blocks"),
        pytest.param(86, 128, 32, 49 << 10, 8, id="shared memory"),
        pytest.param(86, 128, 32, 50 << 10, 4, id="with the driver's share"),
        pytest.param(75, 768, 32, 0, 24, id="whole blocks"),
    ],
)
def test_occupancy(sm, threads, registers, shared_bytes, warps):
    assert resident_warps(sm, threads, registers, shared_bytes) == warps


def cost_of(*lines):
    """A line that ends in a colon is a label."""
    listing = (line if line.endswith(":") else f"   /*0000*/   {line} ;" for line in lines)
    return tile_cost(parse_kernel("\n".join(listing)))


def scores(tiles, others=0):
    """96 instructions for each tile, and some others."""
    return [MMA] * int(64 * tiles) + [EX2] * int(32 * tiles) + [ADD] * others


def test_the_steady_state_copies_and_skips_the_mask():
    copy = ["@P0 BRA `(.L1)", COPY, COPY, ".L1:"]
    mask = ["@P1 BRA `(.L2)", *[ADD] * 50, ".L2:"]
    work = ["@P2 BRA `(.L3)", *scores(1), EX2, EX2, *mask, ".L3:"]
    cost = cost_of(*scores(1), ".L0:", *copy, *work, "@P3 BRA `(.L0)", ADD, "EXIT")
    assert cost == TileCost(3 + 1 + 98 + 1 + 1, 104 + 50, 64)


@pytest.mark.parametrize("tiles", [0.5, 2, 4])
def test_an_iteration_is_scaled_to_one_tile(tiles):
    cost = cost_of(".L0:", *scores(tiles, others=7), "@P0 BRA `(.L0)", "EXIT")
    assert cost == TileCost(96 + 8 / tiles, 96 + 8 / tiles, 64)


def test_a_separate_loop_for_the_edges_is_left_out():
    edges = [".L0:", COPY, *scores(1, others=50), "@P0 BRA `(.L0)"]
    steady = [".L1:", COPY, *scores(1), "@P0 BRA `(.L1)"]
    assert cost_of(*edges, *steady, "EXIT") == TileCost(98, 98, 64)


def test_a_nested_loop_pays_for_the_copies_around_it():
    inner = [".L1:", *scores(0.5), "@P0 BRA `(.L1)"]
    assert cost_of(".L0:", COPY, *inner, "@P1 BRA `(.L0)", "EXIT") == TileCost(102, 102, 64)


def test_the_slow_path_of_a_diverged_warp_is_no_loop():
    slow_path = [".L1:", ADD, "BRA `(.L0)"]
    assert cost_of(".L0:", *scores(1), "BRA.DIV UR4, `(.L1)", "EXIT", *slow_path) is None
