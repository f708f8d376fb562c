"""The runtime builds for AArch64, and under qemu it answers as on this machine."""

import subprocess

import pytest
from oracle import FP32_TOLERANCE, distance, kiln_logits, of_lengths

from harness.answers import random_questions
from harness.command import Kiln

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def arm(repository, tmp_path_factory):
    """`kiln` for AArch64, on an emulated CPU with the baseline instruction set."""
    if (repository / ".toolchain").exists():
        pytest.skip("the libraries for AArch64 come from apt")
    for command in (
        "tools/setup --aarch64",
        "cmake --preset aarch64",
        "ninja -C build-aarch64 -j $(nproc) kiln",
    ):
        subprocess.run(command, shell=True, cwd=repository, check=True)
    script = tmp_path_factory.mktemp("arm") / "kiln"
    qemu = f"qemu-aarch64 -cpu cortex-a53 -L '{repository}/.aarch64/sysroot'"
    script.write_text(f"#!/bin/sh\nexec {qemu} '{repository}/build-aarch64/bin/kiln' \"$@\"\n")
    script.chmod(0o755)
    return Kiln(script)


def test_logits(arm, bert):
    batch = of_lengths([67, 1, 7, 16])
    tensors = batch.tensors(bert.model.config)
    logits = kiln_logits(arm, bert.compile("--target", "aarch64"), tensors, "--threads", 2)
    assert distance(logits, bert.expected(batch)) <= FP32_TOLERANCE
    assert distance(logits, bert.run(bert.compile(), batch)) <= FP32_TOLERANCE


def test_answers(kiln, arm, tiny_bert, tiny_artifact, tmp_path):
    artifact = kiln.compile(tiny_bert, tmp_path / "arm.pef", "--target", "aarch64")
    rows = random_questions(4)
    rows.append({"question": "Où est Zoë?", "context": "Zoë est à Besançon, 北京 ou Αθήνα."})
    expected = kiln.answer(tiny_artifact, rows)
    assert arm.answer(artifact, rows) == [pytest.approx(e, abs=FP32_TOLERANCE) for e in expected]


def test_code_for_another_cpu_is_refused(arm, bert):
    command = ("run", "--input", "-", "-p")
    arm.fails(*command, bert.compile(), saying="x86", status=None)
    with_dot_product = bert.compile("--target", "neoverse-n1", "--precision", "int8")
    arm.fails(*command, with_dot_product, saying="dotprod", status=None)
