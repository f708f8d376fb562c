"""Artifacts for AArch64 give PyTorch's logits under qemu. See microkernels/Replay.cpp."""

import shutil
import struct
import subprocess

import numpy as np
import pytest
from oracle import FP32_TOLERANCE, distance, of_lengths, torch_logits
from quantized import SHARE_OF_NOISE, assert_int16_noise, in_int8, in_int16, size_of
from trainee import slow

from harness.artifact import read_program

pytestmark = pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")

BATCH = of_lengths([67, 1, 7, 16])
BASE, PAGE, SCRIPT_BYTES = 1 << 28, 1 << 16, 1 << 16


def load_elf(code):
    """Its loadable segments, each at its address."""
    [first], [count] = struct.unpack_from("<Q", code, 32), struct.unpack_from("<H", code, 56)
    image = bytearray()
    for index in range(count):
        kind, _, offset, address, _, size = struct.unpack_from("<IIQQQQ", code, first + 56 * index)
        if kind == 1:
            image[address:] = bytes(address - len(image)) + code[offset : offset + size]
    return image


def replay(runner, program, segments, rows, inputs):
    """The first output of "forward", as floats."""
    memory = bytearray(SCRIPT_BYTES)

    def place(contents, alignment=PAGE):
        memory.extend(bytes(-len(memory) % alignment))
        memory.extend(contents)
        return len(memory) - len(contents)

    code = place(load_elf(segments["Code"]))
    starts = {"Weights": place(segments["Weights"]), "Arena": place(bytes(program["arena_bytes"]))}
    scratch = place(bytes(program["scratch_bytes"] + PAGE))
    [entry] = [entry for entry in program["entry_points"] if entry["role"] == "Forward"]

    def offset_of(index):
        return starts[program["buffers"][index]["storage"]] + program["buffers"][index]["offset"]

    def value_of(kind, value):
        if kind == "Rows":
            return rows[program["spaces"][value]["name"]]
        return BASE + offset_of(value) if kind == "Buffer" else value

    for port in entry["inputs"]:
        values, start = inputs[port["name"]].astype(np.int32).tobytes(), offset_of(port["buffer"])
        memory[start : start + len(values)] = values
    script = [BASE + scratch]
    for launch in entry["launches"]:
        arguments = np.array([value_of(**argument) for argument in launch["arguments"]]).tobytes()
        script += [BASE + code + program["kernels"][launch["kernel"]]["address"]]
        script += [BASE + place(arguments, 8)]
    struct.pack_into(f"<{1 + len(script)}q", memory, 0, len(memory), *script)
    after = subprocess.run(runner, input=memory, stdout=subprocess.PIPE, check=True).stdout
    output = entry["outputs"][0]["buffer"]
    count = program["buffers"][output]["size"] // 4
    return np.frombuffer(after, np.float32, count, offset_of(output))


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        ("aarch64", "fp32"),
        ("neoverse-n1", "int8"),
        slow("aarch64", "int8"),
        ("aarch64", "int16"),
        slow("aarch64,x86-64-v4", "int16"),
        ("aarch64,x86-64-v4", "fp32"),
        slow("aarch64,x86-64-v4", "int8"),
        slow("neoverse-n1,x86-64-v4", "int8"),
    ],
)
def test_logits(kiln, bert, target, precision):
    artifact = bert.compile("--target", target, "--precision", precision)
    tensors, real = BATCH.tensors(bert.model.config), BATCH.mask == 1
    ends = real.sum(1).cumsum()
    inputs = {name: values[real] for name, values in tensors.items()}
    inputs["position_ids"] = np.nonzero(real)[1]
    inputs["sequence_spans"] = np.stack([ends - real.sum(1), ends], 1)

    # The baseline CPU has no dot product.
    cpu = "cortex-a53" if target.startswith("aarch64") else "neoverse-n1"
    runner = ["qemu-aarch64", "-cpu", cpu, kiln.path.parent.parent / "test/microkernels/replay"]
    program, segments = read_program(artifact, variant=-1)
    rows = {"tokens": ends[-1], "sequences": len(ends)}
    logits = replay(runner, program, segments, rows, inputs).reshape(-1, 2)[: ends[-1]].T

    exact = bert.expected(BATCH)[:, real]
    if precision == "fp32":
        assert distance(logits, exact) <= FP32_TOLERANCE
    elif precision == "int16":
        assert_int16_noise(
            logits, exact, torch_logits(in_int16(bert.model, BATCH.mask), tensors)[:, real]
        )
    else:
        rounded = torch_logits(in_int8(bert.model, narrow_sums="x86" in target), tensors)[:, real]
        assert size_of(logits - rounded) <= SHARE_OF_NOISE * size_of(rounded - exact)
